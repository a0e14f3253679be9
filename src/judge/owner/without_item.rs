//! Handles workers that hold an item or a draft without naming it on their command line.
//!
//! Such a worker can only own entries that were made after it started, but a clock jump shifts
//! start times. A launcher in back-off always holds one item, and a writer one draft. If no entry
//! is new enough for one of them, the clock has jumped, and it may own any entry.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::context::{Evidence, OwnerJudge};
use crate::layout::{Family, Role};
use crate::model::{Leftover, Owner, RunProcess, RunProcesses};
use crate::sys::Process;

pub(super) struct WorkersWithoutItem<'a> {
    /// The pid of each worker that names no item, and the process whose start is the earliest time
    /// of its claim: the worker itself, or its claimer script. `None` after a clock jump, when the
    /// worker may hold any item.
    workers: Vec<(u32, Option<&'a Process>)>,
    writers_without_draft: Vec<u32>,
}

impl WorkersWithoutItem<'_> {
    pub fn evidence_for_claim(&self, claim: &Leftover) -> Evidence {
        possible_owners(self.workers.iter().filter(|(_, since)| {
            since.is_none_or(|since| !since.started_clearly_after(claim.stamp.changed))
        }))
    }

    /// Protects an item that a move left under a temporary name, after a clock jump. Renaming it back would update its ctime. It would
    /// then look like the launcher's item, and the launcher's real item would look like an orphan.
    pub fn evidence_for_parked_claim(&self) -> Evidence {
        possible_owners(self.workers.iter().filter(|(_, since)| since.is_none()))
    }

    pub fn lacks_its_draft(&self, process: &Process) -> bool {
        self.writers_without_draft.contains(&process.pid)
    }
}

fn possible_owners<'a>(workers: impl Iterator<Item = &'a (u32, Option<&'a Process>)>) -> Evidence {
    let pids: Vec<u32> = workers.map(|(pid, _)| *pid).collect();
    if pids.is_empty() {
        Evidence::NotApplicable
    } else {
        Evidence::MayHaveOwner(Owner::Possible(pids))
    }
}

/// Whether each process can be matched to a separate entry that was made after it started.
fn each_has_an_entry(mut holders: Vec<&Process>, entries: &[&Leftover]) -> bool {
    holders.sort_by_key(|process| Reverse(process.started));
    let entries_since_start = |process: &Process| {
        entries.iter().filter(|entry| !process.started_clearly_after(entry.stamp.changed)).count()
    };
    holders
        .iter()
        .enumerate()
        .all(|(younger_count, process)| entries_since_start(process) > younger_count)
}

impl OwnerJudge<'_> {
    pub(super) fn workers_without_item(&self, leftovers: &[Leftover]) -> WorkersWithoutItem<'_> {
        let RunProcesses { table, members, .. } = self.processes;
        let naming = self.facts.naming.values().flatten().filter_map(|pid| table.get(*pid));
        let with_item =
            members.iter().filter(|member| member.item.is_some()).map(|member| &member.process);
        let pids_with_item: HashSet<u32> = naming
            .chain(with_item)
            .flat_map(|process| std::iter::once(process).chain(table.ancestors(process)))
            .map(|process| process.pid)
            .collect();
        let takes_items = |member: &&RunProcess| match member.role {
            Role::Launcher | Role::Worker => true,
            Role::Claimer => member.above.is_empty(),
            _ => false,
        };
        let workers = || {
            members
                .iter()
                .filter(takes_items)
                .filter(|member| !pids_with_item.contains(&member.process.pid))
        };
        let claimer_of = |member: &RunProcess| {
            self.processes.below(member.process.pid).find(|below| below.role == Role::Claimer)
        };
        let is_in_back_off =
            |member: &&RunProcess| member.role == Role::Launcher && claimer_of(member).is_none();
        let in_family = |family| leftovers.iter().filter(move |found| found.family == family);
        let is_named = |found: &Leftover| {
            self.facts.naming.contains_key(&found.path)
                || self.facts.naming.contains_key(&found.own_path())
        };
        // An item that a running claimer may just have taken cannot belong to a launcher in
        // back-off, so it must not hide a clock jump.
        let claimers: Vec<&RunProcess> = workers().filter_map(claimer_of).collect();
        let may_be_just_claimed = |found: &Leftover| {
            claimers
                .iter()
                .any(|claimer| !claimer.process.started_clearly_after(found.stamp.changed))
        };
        let items: Vec<&Leftover> = in_family(Family::Claim)
            .filter(|found| !is_named(found) && !may_be_just_claimed(found))
            .collect();
        let clock_is_consistent = each_has_an_entry(
            workers().filter(is_in_back_off).map(|member| &member.process).collect(),
            &items,
        );
        let earliest_claim = |member| {
            (clock_is_consistent || !is_in_back_off(&member))
                .then(|| &claimer_of(member).unwrap_or(member).process)
        };

        let writers = || {
            members
                .iter()
                .filter(|member| member.role == Role::Writer)
                .map(|member| &member.process)
        };
        let have_drafts =
            each_has_an_entry(writers().collect(), &in_family(Family::Draft).collect::<Vec<_>>());
        WorkersWithoutItem {
            workers: workers().map(|member| (member.process.pid, earliest_claim(member))).collect(),
            writers_without_draft: writers()
                .filter(|_| !have_drafts)
                .map(|process| process.pid)
                .collect(),
        }
    }
}

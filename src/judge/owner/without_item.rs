//! Workers that hold an item or a draft which no command line names.
//!
//! Start times tell which entries can be theirs, and a step of the clock moves start times. But a
//! launcher in back-off holds one item, and a writer one draft. If the clock leaves such a process
//! none, the clock is wrong, and any may be its own.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::context::{Evidence, OwnerJudge};
use crate::layout::{Family, Role};
use crate::model::{Leftover, Owner, RunProcess, RunProcesses};
use crate::sys::Process;

pub(super) struct WorkersWithoutItem<'a> {
    /// Each worker that names no item, with the process from whose start it may hold one: itself,
    /// or its claim. None if it may hold any.
    takers: Vec<(u32, Option<&'a Process>)>,
    writers_without_draft: Vec<u32>,
}

impl WorkersWithoutItem<'_> {
    pub fn of_claim(&self, claim: &Leftover) -> Evidence {
        possibly(self.takers.iter().filter(|(_, since)| {
            since.is_none_or(|since| !since.started_clearly_after(claim.stamp.changed))
        }))
    }

    /// Giving a claimed item its own name back renews its ctime. It would then pass for the item of a
    /// launcher that the clock has left none, and that launcher's own for an orphan.
    pub fn of_parked_claim(&self) -> Evidence {
        possibly(self.takers.iter().filter(|(_, since)| since.is_none()))
    }

    pub fn lacks_its_draft(&self, process: &Process) -> bool {
        self.writers_without_draft.contains(&process.pid)
    }
}

fn possibly<'a>(takers: impl Iterator<Item = &'a (u32, Option<&'a Process>)>) -> Evidence {
    let pids: Vec<u32> = takers.map(|(pid, _)| *pid).collect();
    if pids.is_empty() { Evidence::NotApplicable } else { Evidence::Owner(Owner::Possible(pids)) }
}

/// Whether each process can have an entry of its own that was made after it started.
fn each_has_one(mut holders: Vec<&Process>, entries: &[&Leftover]) -> bool {
    holders.sort_by_key(|process| Reverse(process.started));
    let possible = |process: &Process| {
        entries.iter().filter(|entry| !process.started_clearly_after(entry.stamp.changed)).count()
    };
    holders.iter().enumerate().all(|(younger, process)| possible(process) > younger)
}

impl OwnerJudge<'_> {
    pub(super) fn workers_without_item(&self, leftovers: &[Leftover]) -> WorkersWithoutItem<'_> {
        let RunProcesses { table, members, .. } = self.processes;
        let naming = self.facts.naming.values().flatten().filter_map(|pid| table.get(*pid));
        let with_item =
            members.iter().filter(|member| member.item.is_some()).map(|member| &member.process);
        let accounted: HashSet<u32> = naming
            .chain(with_item)
            .flat_map(|process| std::iter::once(process).chain(table.ancestors(process)))
            .map(|process| process.pid)
            .collect();
        let takes_items = |member: &&RunProcess| match member.role {
            Role::Launcher | Role::Worker => true,
            Role::Claimer => member.above.is_empty(),
            _ => false,
        };
        let takers = || {
            members
                .iter()
                .filter(takes_items)
                .filter(|member| !accounted.contains(&member.process.pid))
        };
        let claim_of = |member: &RunProcess| {
            self.processes.below(member.process.pid).find(|below| below.role == Role::Claimer)
        };
        let backs_off =
            |member: &&RunProcess| member.role == Role::Launcher && claim_of(member).is_none();
        let of_family = |family| leftovers.iter().filter(move |found| found.family == family);
        let is_named = |found: &Leftover| {
            self.facts.naming.contains_key(&found.path)
                || self.facts.naming.contains_key(&found.own_path())
        };
        // What a claim has just taken cannot show that the clock suits a launcher in back-off.
        let claims: Vec<&RunProcess> = takers().filter_map(claim_of).collect();
        let may_be_in_a_claim = |found: &Leftover| {
            claims.iter().any(|claim| !claim.process.started_clearly_after(found.stamp.changed))
        };
        let items: Vec<&Leftover> = of_family(Family::Claim)
            .filter(|found| !is_named(found) && !may_be_in_a_claim(found))
            .collect();
        let clock_fits = each_has_one(
            takers().filter(backs_off).map(|member| &member.process).collect(),
            &items,
        );
        let since = |member| {
            (clock_fits || !backs_off(&member)).then(|| &claim_of(member).unwrap_or(member).process)
        };

        let writers = || {
            members
                .iter()
                .filter(|member| member.role == Role::Writer)
                .map(|member| &member.process)
        };
        let have_drafts =
            each_has_one(writers().collect(), &of_family(Family::Draft).collect::<Vec<_>>());
        WorkersWithoutItem {
            takers: takers().map(|member| (member.process.pid, since(member))).collect(),
            writers_without_draft: writers()
                .filter(|_| !have_drafts)
                .map(|process| process.pid)
                .collect(),
        }
    }
}

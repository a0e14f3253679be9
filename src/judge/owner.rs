//! Whether a lock, a claimed item or a draft still has an owner, and on what evidence.

use std::time::Duration;

use super::unnamed::UnnamedHolders;
use crate::base::text;
use crate::base::time::{self, Period};
use crate::layout::{Clock, Family, Layout, LeftoverRule, Stage};
use crate::model::{
    Environment, Leftover, LeftoverVerdict, Options, Owner, OwnerFacts, RunProcesses, Waiver,
    shown_command,
};

/// How long a lock or draft is kept when its owner cannot be checked.
const UNSEEN_OWNER_GRACE: Duration = Duration::from_secs(600);
const CRITICAL_AFTER: Duration = Duration::from_secs(600);

pub(crate) fn stale_after(layout: &Layout, options: &Options, found: &Leftover) -> Duration {
    let chosen = match found.family {
        Family::Lock => options.lock_stale_after,
        Family::Claim => options.orphan_after,
        Family::Draft => None,
    };
    let by_rule = found.rule(layout).map(|rule| rule.stale_after(found.family));
    chosen.or(by_rule).unwrap_or_default()
}

/// What one source of evidence says of an owner.
pub(super) enum Sign {
    /// It has one, or may have.
    Owner(Owner),
    /// This source would show an owner, and shows none.
    Missing(String),
    /// This source does not apply.
    Silent,
}

pub(crate) struct OwnerJudge<'a> {
    pub layout: &'a Layout,
    pub options: &'a Options,
    pub environment: &'a Environment,
    pub processes: &'a RunProcesses,
    pub facts: &'a OwnerFacts,
}

impl OwnerJudge<'_> {
    /// `all` are the leftovers of the whole run, among which a worker's own item may be.
    pub fn judge(&self, leftovers: &[Leftover], all: &[Leftover]) -> Vec<LeftoverVerdict> {
        let unnamed = self.unnamed_holders(all);
        leftovers.iter().map(|found| self.judge_one(found, &unnamed)).collect()
    }

    fn judge_one(&self, found: &Leftover, unnamed: &UnnamedHolders<'_>) -> LeftoverVerdict {
        let (rule, now) = (found.rule(self.layout), self.facts.now);
        let of_rule =
            |period: fn(&LeftoverRule) -> Option<Period>| rule.and_then(period).map(Duration::from);
        let mut stale_after = stale_after(self.layout, self.options, found);
        let mut repair_after = of_rule(|rule| rule.repair_after).unwrap_or_default();
        let critical_after =
            self.options.lock_critical_after.or(of_rule(|rule| rule.critical_after));
        let critical_after = critical_after.unwrap_or(CRITICAL_AFTER.max(stale_after * 2));
        let clock = rule.map_or(Clock::Mtime, |rule| rule.clock);
        let mut dated = match (found.family, clock) {
            (Family::Claim, Clock::Mtime) => found
                .stamp
                .arrived(found.born, self.facts.folders_modified.get(found.folder()).copied()),
            _ => found.dated,
        };
        // If a worker in sight held it, no worker out of sight does.
        let was_own_workers = self.facts.held_by_own_workers.contains(&found.path);
        let out_of_sight =
            self.environment.why_out_of_sight(&self.processes.table).filter(|_| !was_own_workers);
        let owner = match (found.made_by_doctor, self.facts.other_doctor) {
            (true, true) => Owner::Live("another doctor holds it".to_owned()),
            (true, false) => {
                (stale_after, repair_after, dated) =
                    (Duration::ZERO, Duration::ZERO, dated.min(now));
                Owner::Gone("a doctor was killed while it held this lock".to_owned())
            }
            _ => self.owner(found, stale_after, unnamed, out_of_sight.clone()),
        };
        let is_out_of_sight = matches!(owner, Owner::Unseen(_));
        // No age shows that the owner of such an entry is gone.
        let owner = match owner {
            Owner::Unseen(why) if rule.is_some_and(|rule| rule.long_lived) => Owner::Undecided(why),
            owner => owner,
        };
        // A move keeps the mtime and a link the atime too, so only the ctime tells of those.
        let may_be_fresh = match clock {
            Clock::Mtime | Clock::NewestInside => {
                found.family != Family::Lock && matches!(owner, Owner::Unseen(_))
            }
            Clock::Atime => !matches!(owner, Owner::Gone(_)),
            Clock::Ctime | Clock::ParentMtime => false,
        };
        if may_be_fresh {
            dated = dated.max(found.stamp.changed);
        }
        match owner {
            Owner::Unseen(_) if found.family != Family::Claim => {
                stale_after = stale_after.max(UNSEEN_OWNER_GRACE)
            }
            // Its holder's clock may be slow.
            Owner::Unrecorded if out_of_sight.is_some() => {
                repair_after = repair_after.max(UNSEEN_OWNER_GRACE)
            }
            // `recover` says at once why it leaves an item.
            Owner::Undecided(_)
                if found.family == Family::Claim && matches!(self.facts.waiver, Waiver::All) =>
            {
                stale_after = Duration::ZERO
            }
            _ => {}
        }
        // What cannot be undone always waits for its age.
        let is_recoverable = out_of_sight.is_none()
            && !rule.is_some_and(LeftoverRule::deletes)
            && (self.all_evidence_is_against(found, &owner)
                || (was_own_workers && matches!(owner, Owner::Gone(_))));
        if (is_recoverable && self.facts.waiver.covers(found))
            || matches!(self.facts.waiver, Waiver::Ages)
        {
            (stale_after, repair_after) = (Duration::ZERO, Duration::ZERO);
        }
        let ahead = time::age(now, dated);
        LeftoverVerdict {
            found: found.clone(),
            owner,
            age: time::age(dated, now),
            is_dated_by_claim: dated != found.stamp.modified,
            is_recoverable,
            is_out_of_sight,
            was_interrupted: self.facts.waiver.was_interrupted(found),
            ahead: (found.family == Family::Lock && ahead > time::CLOCK_TOLERANCE).then_some(ahead),
            stale_after,
            repair_after,
            critical_after,
        }
    }

    /// Whether the rule or the layout has evidence of owners, and all of it shows none.
    fn all_evidence_is_against(&self, found: &Leftover, owner: &Owner) -> bool {
        let (rule, knows_workers) = (found.rule(self.layout), !self.layout.workers.is_empty());
        let names_its_owner = found.names_a_pid()
            || rule.is_some_and(|rule| {
                rule.owner.has_it_open || rule.owner.holds_lock || !rule.owner.works_with.is_empty()
            });
        match owner {
            // That no process names an item says little of workers that the layout cannot recognise.
            Owner::Gone(_) => knows_workers || names_its_owner,
            Owner::Unrecorded => {
                knows_workers
                    && self.processes.members.is_empty()
                    && rule.is_some_and(|rule| rule.repair.is_some())
            }
            _ => false,
        }
    }

    /// A sign of life outweighs a doubt, and a doubt outweighs any number of absences.
    fn owner(
        &self,
        found: &Leftover,
        window: Duration,
        unnamed: &UnnamedHolders<'_>,
        out_of_sight: Option<String>,
    ) -> Owner {
        let rule = found.rule(self.layout);
        let doubt = found
            .doubt
            .iter()
            .map(|cause| Sign::Owner(Owner::Undecided(format!("it cannot be examined: {cause}"))));
        let mut signs: Vec<Sign> = doubt
            .chain(found.holders.iter().map(|reading| self.by_holder(found, reading, rule)))
            .collect();
        signs.extend([
            self.by_open_file(found, rule),
            self.by_kernel_lock(found, rule),
            self.by_file_in_use(found, rule),
            self.by_script(found, rule, unnamed),
            self.by_name(found),
            self.by_unplaced_script(found, rule),
        ]);
        signs.extend(
            rule.and_then(|rule| rule.undecided.clone())
                .map(|why| Sign::Owner(Owner::Undecided(why))),
        );
        if found.family == Family::Claim {
            signs.extend([
                self.by_record(found, window),
                self.by_log(found, window),
                self.by_kept_worker(found),
            ]);
            // An item that always says whose it is belongs to no other worker.
            let says_whose = found.names_a_pid()
                && rule.is_some_and(|rule| rule.pid_sources().any(|source| source.is_certain()));
            signs.extend((!says_whose).then(|| unnamed.of_claim(found)));
        } else if found.own_name.is_some()
            && matches!(self.layout.queue_of(found.folder()), Some((_, Stage::InProgress)))
        {
            signs.push(unnamed.of_parked_claim());
        }
        let (mut absences, mut owners) = (Vec::new(), Vec::new());
        for sign in signs {
            match sign {
                Sign::Owner(owner) => owners.push(owner),
                Sign::Missing(absence) => absences.push(absence),
                Sign::Silent => {}
            }
        }
        let weight = |owner: &Owner| match owner {
            Owner::Live(_) => 0,
            Owner::LiveUntied(_) => 1,
            Owner::Possible(_) => 2,
            _ => 3,
        };
        if let Some(owner) = owners.into_iter().min_by_key(weight) {
            return owner;
        }
        let elsewhere = found.holders().find_map(|holder| holder.other_host.as_ref());
        let why_unseen = elsewhere.map(|host| format!("it is on {host}")).or(out_of_sight);
        match why_unseen.map(|why| format!("its owner cannot be checked from here ({why})")) {
            _ if absences.is_empty() && elsewhere.is_none() => Owner::Unrecorded,

            Some(why) => Owner::Unseen(why),
            None => {
                absences.dedup();
                absences.truncate(text::MOST_LISTED);
                Owner::Gone(absences.join("; "))
            }
        }
    }

    pub(super) fn describe(&self, pid: u32) -> String {
        self.processes.table.get(pid).map_or_else(
            || format!("pid {pid}"),
            |process| {
                let command = self.environment.secrets.mask(&shown_command(process));
                let age = time::rounded(time::age(process.started, self.facts.now));
                let state = if process.is_suspended { "suspended, started" } else { "started" };
                format!("pid {pid} (`{command}`, {state} {age} ago)")
            },
        )
    }
}

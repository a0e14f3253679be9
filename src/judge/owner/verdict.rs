//! Combines the evidence about an entry's owner, and works out how old the entry must be for a repair.

use std::time::{Duration, SystemTime};

use super::context::{Evidence, OwnerJudge};
use super::without_item::WorkersWithoutItem;
use crate::base::{text, time};
use crate::layout::{Clock, Family, Layout, LeftoverRule, Role};
use crate::model::{Leftover, LeftoverVerdict, Options, Owner, SkipMinimumAge};

/// How long a lock or draft is kept when its owner cannot be checked.
const UNSEEN_OWNER_GRACE: Duration = Duration::from_secs(600);
const CRITICAL_AFTER: Duration = Duration::from_secs(600);

/// The age from which an entry with no owner is reported. The operator's choice overrides the layout's.
pub(crate) fn stale_after(layout: &Layout, options: &Options, found: &Leftover) -> Duration {
    let chosen = match found.family {
        Family::Lock => options.lock_stale_after,
        Family::Claim => options.orphan_after,
        Family::Draft => None,
    };
    let by_rule = found.rule(layout).map(|rule| rule.stale_after(found.family));
    chosen.or(by_rule).unwrap_or_default()
}

/// The minimum ages at which an entry is reported and repaired.
#[derive(Default)]
struct MinimumAges {
    report: Duration,
    repair: Duration,
}

impl OwnerJudge<'_> {
    /// Judges `leftovers`. `all` is every leftover of the run, which is needed to match items to
    /// the live workers that name none.
    pub fn judge(&self, leftovers: &[Leftover], all: &[Leftover]) -> Vec<LeftoverVerdict> {
        let without_item = self.workers_without_item(all);
        leftovers.iter().map(|found| self.judge_one(found, &without_item)).collect()
    }

    fn judge_one(
        &self,
        found: &Leftover,
        without_item: &WorkersWithoutItem<'_>,
    ) -> LeftoverVerdict {
        let rule = found.rule(self.layout);
        let now = self.facts.now;
        let stale_after = stale_after(self.layout, self.options, found);
        // If a keeper saw its own worker hold the entry, no worker on another host can hold it.
        let was_held_by_own_worker = self.facts.held_by_own_workers.contains(&found.key());
        let share = self.facts.shared_devices.get(&found.stamp.id.device);
        let why_hidden = self
            .environment
            .why_workers_are_hidden(&self.processes.table)
            .or_else(|| share.map(|kind| format!("it is on {kind}")))
            .filter(|_| !was_held_by_own_worker);

        let is_dead_doctors_lock = found.made_by_doctor && !self.facts.other_doctor;
        let mut may_only_be_awaited = false;
        let (owner, unchecked) = if is_dead_doctors_lock {
            (Owner::Gone("a doctor was killed while it held this lock".to_owned()), None)
        } else if found.made_by_doctor {
            (Owner::Live("another doctor holds it".to_owned()), None)
        } else {
            let evidence = self.all_evidence(found, stale_after, without_item);
            let unchecked = evidence.iter().find_map(|answer| match answer {
                Evidence::Unchecked(what) => Some(what.clone()),
                _ => None,
            });
            let signs =
                evidence.iter().filter(|answer| matches!(answer, Evidence::MayHaveOwner(_)));
            may_only_be_awaited = signs.count() == 1 && self.has_older_looping_worker(found);
            (combine(evidence, found, why_hidden.as_deref()), unchecked)
        };
        let is_out_of_sight = matches!(owner, Owner::Unseen(_));
        let owner = match owner {
            // A long-lived entry, such as a daemon's pid file, is old even when its owner is alive.
            Owner::Unseen(why) if rule.is_some_and(|rule| rule.long_lived) => Owner::Undecided(why),
            owner => owner,
        };

        // Deletions are irreversible, so recover does not skip their minimum age.
        let may_skip_minimum_age = why_hidden.is_none()
            && !rule.is_some_and(LeftoverRule::deletes)
            && (self.is_proved_ownerless(found, &owner)
                || (was_held_by_own_worker && matches!(owner, Owner::Gone(_))));
        let skips_minimum_age = is_dead_doctors_lock
            || (may_skip_minimum_age && self.facts.skip_minimum_age.covers(found))
            || match self.facts.skip_minimum_age {
                SkipMinimumAge::Always => true,
                SkipMinimumAge::IfNoOwnerSeen => {
                    why_hidden.is_none()
                        && matches!(owner, Owner::Gone(_) | Owner::Unrecorded | Owner::Undecided(_))
                }
                _ => false,
            };
        let minimum = match skips_minimum_age {
            true => MinimumAges::default(),
            false => self.minimum_ages(found, &owner, stale_after, why_hidden.is_some()),
        };

        let since = self.age_counts_from(found, &owner);
        let since = if is_dead_doctors_lock { since.min(now) } else { since };
        let ahead = time::age(now, since);
        let critical_after = self
            .options
            .lock_critical_after
            .or(rule.and_then(|rule| rule.critical_after).map(Duration::from));
        LeftoverVerdict {
            found: found.clone(),
            owner,
            unchecked,
            age: time::age(since, now),
            outlasts_stuck_after: time::age(since, now) >= self.options.stuck_after,
            may_only_be_awaited,
            is_dated_by_claim: since != found.stamp.modified,
            may_skip_minimum_age,
            is_out_of_sight,
            was_interrupted: self.facts.skip_minimum_age.was_interrupted(found),
            has_timed_out: self.facts.skip_minimum_age.has_timed_out(found),
            ahead: (found.family == Family::Lock && ahead > time::CLOCK_TOLERANCE).then_some(ahead),
            stale_after: minimum.report,
            repair_after: minimum.repair,
            critical_after: critical_after.unwrap_or(CRITICAL_AFTER.max(stale_after * 2)),
        }
    }

    /// A script that does one move holds the lock or soon gives up. One that loops over items can wait forever.
    fn has_older_looping_worker(&self, lock: &Leftover) -> bool {
        let Some(rule) = lock.rule(self.layout).filter(|rule| !rule.long_lived) else {
            return false;
        };
        let is_for_all_items = rule.path.iter().all(|path| path.literal().is_some());
        let older = self.processes.members.iter().filter(|member| {
            rule.owner.workers.contains(&self.layout.workers[member.kind].name)
                && !member.process.started_clearly_after(lock.stamp.modified)
        });
        let may_wait = older.map(|member| {
            matches!(member.role, Role::Worker | Role::Helper) && !member.process.is_suspended
        });
        lock.family == Family::Lock
            && is_for_all_items
            && !lock.names_a_pid()
            && may_wait.reduce(|one, other| one && other) == Some(true)
    }

    fn minimum_ages(
        &self,
        found: &Leftover,
        owner: &Owner,
        stale_after: Duration,
        workers_are_hidden: bool,
    ) -> MinimumAges {
        let repair_after = found.rule(self.layout).and_then(|rule| rule.repair_after);
        let mut ages = MinimumAges {
            report: stale_after,
            repair: repair_after.map(Duration::from).unwrap_or_default(),
        };
        let has_own_age = found.rule(self.layout).is_some_and(|rule| rule.stale_after.is_some());
        match owner {
            // A record has no age of its own: other workers keep its file fresh.
            Owner::Gone(_) if found.record.is_some() && found.names_a_pid() && !has_own_age => {
                ages.report = Duration::ZERO
            }
            Owner::Undecided(_) if found.record.is_some() && !has_own_age => {
                ages.report = Duration::ZERO
            }
            Owner::Unseen(_) if found.family != Family::Claim => {
                ages.report = ages.report.max(UNSEEN_OWNER_GRACE)
            }
            // A slow clock on the holder's host would make the entry seem old.
            Owner::Unrecorded if workers_are_hidden => {
                ages.repair = ages.repair.max(UNSEEN_OWNER_GRACE)
            }
            // No holder that is about to be written would decide it.
            Owner::Undecided(_)
                if found.family == Family::Lock
                    && found.rule(self.layout).is_some_and(|rule| rule.undecided.is_some()) =>
            {
                ages.report = Duration::ZERO
            }
            // With no worker at work, nobody is about to write its holder into it.
            Owner::Undecided(_)
                if found.family == Family::Lock
                    && self.layout.is_pipeline()
                    && !self.layout.workers.is_empty()
                    && !workers_are_hidden
                    && self.processes.members.is_empty()
                    && self.processes.unplaced.is_empty() =>
            {
                ages.report = Duration::ZERO
            }
            // recover reports at once why it leaves an item alone.
            Owner::Undecided(_)
                if found.family == Family::Claim
                    && matches!(self.facts.skip_minimum_age, SkipMinimumAge::IfOwnerGone) =>
            {
                ages.report = Duration::ZERO
            }
            _ => {}
        }
        ages
    }

    fn age_counts_from(&self, found: &Leftover, owner: &Owner) -> SystemTime {
        let clock = found.rule(self.layout).map_or(Clock::Mtime, |rule| rule.clock);
        let since = match (found.family, clock) {
            (Family::Claim, Clock::Mtime) => found
                .stamp
                .arrived(found.born, self.facts.folders_modified.get(found.folder()).copied()),
            _ => found.dated,
        };
        // A rename keeps the mtime, and a hard link keeps the atime too. Only the ctime shows that a hidden owner just did either.
        let may_be_fresh = match clock {
            Clock::Mtime | Clock::NewestInside => {
                found.family != Family::Lock && matches!(owner, Owner::Unseen(_))
            }
            Clock::Atime => !matches!(owner, Owner::Gone(_)),
            Clock::Ctime | Clock::ParentMtime => false,
        };
        if may_be_fresh { since.max(found.stamp.changed) } else { since }
    }

    /// Whether the layout gives a reliable way to see an owner, and it shows none. Only then may a minimum age be skipped.
    fn is_proved_ownerless(&self, found: &Leftover, owner: &Owner) -> bool {
        let rule = found.rule(self.layout);
        let layout_lists_workers = !self.layout.workers.is_empty();
        let shows_its_owner = found.names_a_pid()
            || rule.is_some_and(|rule| {
                rule.owner.has_it_open || rule.owner.holds_lock || !rule.owner.works_with.is_empty()
            });
        match owner {
            // With no list of workers, a process could hold the item without naming it.
            Owner::Gone(_) => layout_lists_workers || shows_its_owner,
            Owner::Unrecorded => {
                layout_lists_workers
                    && self.processes.members.is_empty()
                    && rule.is_some_and(|rule| rule.repair.is_some())
            }
            _ => false,
        }
    }
}

/// A live owner outranks a doubt, and a doubt outranks any number of sources that show no owner.
fn combine(evidence: Vec<Evidence>, found: &Leftover, why_hidden: Option<&str>) -> Owner {
    let mut owners = Vec::new();
    let mut no_owner_reasons = Vec::new();
    for answer in evidence {
        match answer {
            Evidence::MayHaveOwner(owner) => owners.push(owner),
            Evidence::NoOwner(checked) => no_owner_reasons.push(checked),
            Evidence::Unchecked(_) | Evidence::NotApplicable => {}
        }
    }
    let rank = |owner: &Owner| match owner {
        Owner::Live(_) => 0,
        Owner::PidAlive(_) => 1,
        Owner::Possible(_) => 2,
        _ => 3,
    };
    if let Some(owner) = owners.into_iter().min_by_key(rank) {
        return owner;
    }
    let unseen =
        |why: &str| Owner::Unseen(format!("its owner cannot be checked from here ({why})"));
    if let Some(host) = found.holders().find_map(|holder| holder.other_host.as_ref()) {
        return unseen(&format!("it is on {host}"));
    }
    if no_owner_reasons.is_empty() {
        return match found.holders().any(|holder| holder.is_garbled) {
            true => Owner::Undecided("its pid file holds text that is not a bare pid".to_owned()),
            false => Owner::Unrecorded,
        };
    }
    no_owner_reasons.dedup();
    no_owner_reasons.truncate(text::MOST_LISTED);
    why_hidden.map_or_else(|| Owner::Gone(no_owner_reasons.join("; ")), unseen)
}

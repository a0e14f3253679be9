//! A lock has outlived its holder, or is held for very long.

use super::{Check, Need, leftover};
use crate::base::{Severity, text, time};
use crate::layout::{Family, Layout};
use crate::model::{Action, Finding, LeftoverVerdict, Outcome, Owner, Snapshot, codes};

pub(super) struct Locks;

impl Check for Locks {
    fn id(&self) -> &str {
        "locks"
    }

    fn title(&self) -> &str {
        "stale locks"
    }

    fn explanation(&self) -> &str {
        "Looks at: each lock's age and its holder, which is the pid that it names, or a script that \
         takes this lock and is older than it. With no live holder it is a warning after 30 s, and \
         critical after 10 min.\n\
         Why it matters: a killed worker cannot drop its lock, and every other worker then gives up.\n\
         Repair: `--fix` and `health heal` remove a stale lock. One with a live holder, or dated in \
         the future, is only reported."
    }

    fn applies_to(&self, layout: &Layout) -> bool {
        !layout.locks.is_empty()
    }

    fn needs(&self) -> Option<Need> {
        Some(Need::OnlyLocks)
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        let mut outcome = leftover::searched(snapshot, Family::Lock);
        for lock in snapshot.leftovers(Family::Lock) {
            if let (Owner::Undecided(cause), true) = (&lock.owner, lock.age >= lock.stale_after) {
                outcome.leave_undecided(format!("{}: {cause}", text::of_path(&lock.found.path)));
            }
            outcome.findings.extend(finding(snapshot, lock));
        }
        outcome
    }
}

fn finding(snapshot: &Snapshot, lock: &LeftoverVerdict) -> Option<Finding> {
    let (path, age) = (text::of_path(&lock.found.path), time::rounded(lock.age));
    let is_critical = lock.age >= lock.critical_after;
    if let Some(ahead) = lock.ahead {
        let message = format!("{path} is dated {} into the future", time::rounded(ahead));
        let advice = "correct the clock skew between this host and the one that made the lock; \
                      remove the lock by hand if no worker is running";
        return Some(leftover::about(lock, codes::LOCK_FROM_FUTURE, message).advice(advice));
    }
    if lock.is_abandoned() {
        let mut finding =
            leftover::about(lock, codes::STALE_LOCK, format!("stale lock: {path} is {age} old"));
        if is_critical {
            finding.severity = Severity::Critical;
        }
        let action = Action::RemoveLock(lock.found.clone());
        return Some(leftover::with_repair(
            snapshot,
            lock,
            finding,
            action,
            format!("remove {path}"),
        ));
    }
    let held = format!("{path} has been held for {age}");
    match lock.owner {
        Owner::Live(_) if lock.found.rule(snapshot.layout())?.long_lived => None,
        Owner::Live(_) if is_critical => {
            let advice =
                "look at the holder: resume it if it is stopped, or end it and run `health heal`";
            Some(leftover::about(lock, codes::LOCK_HELD_TOO_LONG, held).advice(advice))
        }
        Owner::Live(_) if lock.age >= lock.stale_after => {
            Some(leftover::about(lock, codes::LOCK_HELD, held))
        }
        Owner::Unseen(_)
            if lock.age >= lock.found.rule(snapshot.layout())?.stale_after(Family::Lock) =>
        {
            let message =
                format!("{held}, and is kept until it is {} old", time::rounded(lock.stale_after));
            Some(leftover::about(lock, codes::LOCK_UNVERIFIED, message))
        }
        _ => None,
    }
}

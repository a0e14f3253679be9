//! A lock has outlived its holder, or is held for very long.

use std::time::Duration;

use super::{Check, Need, leftover};
use crate::base::{Severity, text, time};
use crate::layout::{Family, Layout};
use crate::model::{
    Action, Finding, HealthCommand, Leftover, LeftoverVerdict, MoveReason, Outcome, Owner,
    Snapshot, WorkerRow, codes,
};

pub(super) struct Locks;

impl Check for Locks {
    fn id(&self) -> &str {
        "locks"
    }

    fn title(&self) -> &str {
        "stale locks"
    }

    fn good_news(&self) -> &str {
        "no stale locks"
    }

    fn explanation(&self) -> &str {
        "Looks at: each lock's age and its holder, which is the pid that it names, or a script that \
         takes this lock and is older than it. With no live holder it is a warning after 30 s, and \
         critical after 10 min.\n\
         Why it matters: a killed worker cannot drop its lock, and every other worker then gives up.\n\
         Repair: `--fix` and `health heal` remove a stale lock. One with a live holder, or dated in \
         the future, is only reported. `health heal --break PATH` removes one that cannot be judged."
    }

    fn applies_to(&self, layout: &Layout) -> bool {
        !layout.locks.is_empty()
    }

    fn needs(&self) -> Option<Need> {
        Some(Need::OnlyLocks)
    }

    fn is_part_of_sweep(&self) -> bool {
        true
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        let mut outcome = leftover::search_outcome(snapshot, Family::Lock);
        for lock in snapshot.leftovers(Family::Lock) {
            if lock.is_undecided() {
                outcome.leave_undecided(format!("{}: {}", lock.found.shown(), lock.evidence()));
            }
            // The clock may just have jumped back. A live holder will then release the lock soon.
            outcome.wants_another_look |=
                lock.ahead.is_some() && matches!(lock.owner, Owner::Live(_));
            outcome.findings.extend(finding(snapshot, lock));
        }
        outcome
    }
}

fn removal(lock: &Leftover) -> String {
    let result = lock.unfinished_result.as_deref().map(text::of_path);
    let result = result.map(|result| format!(", and set {result} aside, as it may be cut off"));
    format!("remove {}{}", lock.shown(), result.unwrap_or_default())
}

fn finding(snapshot: &Snapshot, lock: &LeftoverVerdict) -> Option<Finding> {
    let path = lock.found.shown();
    let age = time::rounded(lock.age);
    let rule = lock.found.rule(snapshot.layout())?;
    let is_critical = lock.age >= lock.critical_after;
    let lock_finding = |code, message| leftover::finding(lock, code, message);
    let with_break_advice = |finding: Finding, advice: &str| {
        finding.advice_to_use(advice, Some(HealthCommand::BreakLock(lock.found.key())))
    };
    let break_advice = "if you know that its holder is gone, break it";
    let time_until = |until: Duration| {
        time::rounded(Duration::from_secs(until.saturating_sub(lock.age).as_secs() + 1))
    };
    let held = format!("{path} has been held for {age}");
    if rule.stays {
        let note = lock_finding(codes::LOCK_HELD, format!("{path} is held"));
        return matches!(lock.owner, Owner::Live(_))
            .then(|| leftover::with_advice(snapshot, &lock.found, note));
    }
    if let Some(ahead) = lock.ahead {
        let message = format!("{path} is dated {} into the future", time::rounded(ahead));
        let advice = "correct the clock skew between this host and the one that made the lock; if no worker is running, break it";
        return Some(with_break_advice(lock_finding(codes::LOCK_FROM_FUTURE, message), advice));
    }
    Some(match lock.owner {
        _ if lock.is_stale() => {
            let message = match lock.found.record {
                Some(_) => format!("stale lock: {path} {}", lock.age_phrase()),
                None => format!("stale lock: {path} is {age} old"),
            };
            let mut finding = lock_finding(codes::STALE_LOCK, message);
            if is_critical {
                finding.severity = Severity::Critical;
            }
            let (action, description) =
                leftover::rewrite(snapshot, &lock.found, MoveReason::Orphaned).unwrap_or_else(
                    || (Action::RemoveLock(lock.found.clone()), removal(&lock.found)),
                );
            let finding = leftover::with_repair(snapshot, lock, finding, action, description);
            if finding.action.is_none() || lock.is_abandoned() {
                return Some(finding);
            }
            let advice = format!(
                "its holder may only be busy, so `--fix` waits {} more; {break_advice}",
                time_until(lock.repair_after)
            );
            with_break_advice(Finding { action: None, ..finding }, &advice)
        }
        _ if lock.is_undecided() && lock.found.holds_item.is_some() => {
            lock_finding(codes::LOCK_UNDECIDED, format!("{held}, and is left alone"))
                .advice("move its items out of it, and it can be removed")
        }
        _ if lock.is_undecided() && rule.undecided.is_some() => {
            leftover::undecided_by_rule(snapshot, &lock.found, codes::LOCK_UNDECIDED)
        }
        _ if lock.is_undecided() => with_break_advice(
            lock_finding(codes::LOCK_UNDECIDED, format!("{held}, and its holder cannot be judged")),
            break_advice,
        ),
        Owner::Live(_) | Owner::PidAlive(_) if rule.long_lived => return None,
        // A marker is held for as long as its item takes.
        Owner::Live(_) if lock.found.is_claim() => return None,
        Owner::Live(_) if is_critical => lock_finding(codes::LOCK_HELD_TOO_LONG, held).advice(
            "look at the holder: resume it if it is stopped, or end it and run `health heal`",
        ),
        Owner::PidAlive(_) if is_critical => with_break_advice(
            lock_finding(codes::LOCK_HELD_TOO_LONG, held),
            &format!("that pid may belong to an unrelated process; {break_advice}"),
        ),
        Owner::Live(_)
            if snapshot.may_be_blocked_by(lock)
                && WorkerRow::count_running(&snapshot.workers) > 1 =>
        {
            with_break_advice(
                lock_finding(
                    codes::LOCK_MAY_BLOCK,
                    format!(
                        "{held}, and names no holder, so the workers may all be waiting for it"
                    ),
                ),
                "let them write their pid into the lock, and it goes at once the next time; if they are all waiting, break it",
            )
        }
        Owner::Live(_) | Owner::PidAlive(_) if lock.age >= lock.stale_after => {
            lock_finding(codes::LOCK_HELD, held)
        }
        Owner::Unseen(_) if lock.age >= rule.stale_after(Family::Lock) => with_break_advice(
            lock_finding(
                codes::LOCK_UNVERIFIED,
                format!("{held}, and is kept until it is {} old", time::rounded(lock.stale_after)),
            ),
            break_advice,
        ),
        // This kind of lock never records its holder, so a missing one is normal.
        Owner::Unrecorded if rule.owner.pid_file.is_none() => return None,
        Owner::Gone(_) | Owner::Unseen(_) | Owner::Unrecorded => {
            let message = format!(
                "{path} shows no holder, but is only {age} old; it {} in {}",
                if rule.repair.is_some() { "can go" } else { "counts as stale" },
                time_until(lock.stale_after.max(lock.repair_after))
            );
            lock_finding(codes::LOCK_YOUNG, message)
        }
        _ => return None,
    })
}

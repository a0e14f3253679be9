//! Chooses the report's `Next:` command, the one that helps the run most.

use super::Doctor;
use super::commands::{blocking_locks, skips_minimum_ages};
use crate::base::Severity;
use crate::layout::Family;
use crate::model::codes::{self, Code};
use crate::model::{HealthCommand, LeftoverVerdict, Report, RunState, Snapshot};

/// Findings whose suggested command is safe to paste, most urgent first. A lock that cannot be
/// judged is left out: only the operator can know whether it is safe to break.
const SAFE_SUGGESTIONS: [&Code; 4] =
    [codes::WORKER_SUSPENDED, codes::WORKER_STUCK, codes::FAILURE_STREAK, codes::NO_WORKER];

impl Doctor {
    pub(super) fn set_next_command(&self, report: &mut Report, snapshot: &Snapshot) {
        let faults = || {
            report.findings().filter(|finding| {
                finding.severity > Severity::Info && finding.code != codes::REQUIREMENT_UNMET.name
            })
        };
        let command_for = |code: &Code| {
            report
                .findings()
                .filter(|finding| finding.code == code.name)
                .find_map(|finding| finding.repair.as_ref()?.command.clone())
        };
        let checks = || report.checks.iter().filter(|check| self.options.selects(&check.id));
        let can_fix = checks()
            .flat_map(|check| &check.findings)
            .any(|finding| finding.action.is_some() && finding.severity > Severity::Info);
        let fixes_all = can_fix && faults().all(|finding| finding.action.is_some());

        let may_skip_minimum_age = |verdict: &&LeftoverVerdict| {
            let check = if verdict.found.family == Family::Lock {
                codes::STALE_LOCK
            } else {
                codes::ORPHAN
            }
            .check;
            verdict.may_skip_minimum_age
                && self.options.selects(check)
                && verdict.found.rule(snapshot.layout()).is_some_and(|rule| rule.repair.is_some())
        };
        let recoverable = || {
            snapshot
                .leftovers(Family::Claim)
                .chain(snapshot.leftovers(Family::Lock))
                .filter(may_skip_minimum_age)
        };
        let fix_would_wait = recoverable().any(|verdict| !verdict.is_abandoned());
        let has_orphans = checks()
            .flat_map(|check| &check.findings)
            .any(|finding| finding.code == codes::ORPHAN.name && finding.action.is_some());
        let needs_recovery = report.run_state == Some(RunState::Stalled)
            && (fix_would_wait || (has_orphans && !fixes_all));

        let damage = [codes::STATE_MISSING, codes::STATE_UNREADABLE, codes::STATE_INVALID];
        let restore = faults()
            .filter(|finding| finding.action.is_none())
            .filter(|finding| damage.iter().any(|code| finding.code == code.name))
            .find_map(|finding| finding.repair.as_ref()?.command.clone())
            .or_else(|| {
                [codes::TORN_QUEUE, codes::DONE_LIST_LOST].into_iter().find_map(command_for)
            });
        let line = |command| self.command_line(&snapshot.run, &command);
        // A keeper begins with a recovery, but gives up at once on what it cannot repair.
        let keep_again = codes::KEEPER_LOST
            .into_iter()
            .find_map(command_for)
            .filter(|_| super::recover::beyond_repair(report).is_none() && !snapshot.has_failed());
        // If the operator's selection leaves out the locks, a repair that they block needs more checks.
        let past_a_lock = checks()
            .flat_map(|check| &check.findings)
            .filter(|_| !self.options.selects(codes::STALE_LOCK.check))
            .find(|finding| blocking_locks(snapshot, [*finding]).next().is_some())
            .and_then(|finding| finding.repair.as_ref()?.command.clone());
        let mut repairs_all = false;
        let next = if snapshot.facts.keeper.is_alive {
            let needs_attention =
                faults().next().is_some() || report.run_state == Some(RunState::Stalled);
            line(HealthCommand::Log).filter(|_| needs_attention)
        } else if restore.is_some() {
            restore
        } else if keep_again.is_some() {
            repairs_all = true;
            keep_again
        } else if past_a_lock.is_some() {
            past_a_lock
        } else if needs_recovery || can_fix {
            repairs_all = true;
            line(if needs_recovery || skips_minimum_ages(snapshot) {
                HealthCommand::Recover { only: None }
            } else {
                HealthCommand::Fix { only: None }
            })
        } else {
            // Do not suggest a new worker while a finding is critical: the worker would fail.
            let has_critical = faults().any(|finding| finding.severity == Severity::Critical);
            SAFE_SUGGESTIONS
                .into_iter()
                .filter(|code| *code != codes::NO_WORKER || !has_critical)
                .find_map(command_for)
        };
        report.next_makes_repairs = repairs_all && next.is_some();
        report.next = next;
    }
}

//! The one command that helps a run most.

use super::Doctor;
use crate::base::Severity;
use crate::layout::Family;
use crate::model::codes::{self, Code};
use crate::model::{HealthCommand, LeftoverVerdict, Report, RunState, Snapshot};

/// Findings whose own command is safe to paste, most pressing first. That of a lock which cannot be
/// judged is not: it needs the operator's knowledge.
const AFTER_REPAIRS: [&Code; 4] =
    [codes::WORKER_SUSPENDED, codes::WORKER_STUCK, codes::FAILURE_STREAK, codes::NO_WORKER];

impl Doctor {
    pub(super) fn set_next_command(&self, report: &mut Report, snapshot: &Snapshot) {
        let faults = || {
            report.findings().filter(|finding| {
                finding.severity > Severity::Info && finding.code != codes::REQUIREMENT_UNMET.name
            })
        };
        let of = |code: &Code| {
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

        let is_recoverable = |judged: &&LeftoverVerdict| {
            let check =
                if judged.found.family == Family::Lock { codes::STALE_LOCK } else { codes::ORPHAN }
                    .check;
            judged.is_recoverable
                && self.options.selects(check)
                && judged.found.rule(snapshot.layout()).is_some_and(|rule| rule.repair.is_some())
        };
        let recoverable = || {
            snapshot
                .leftovers(Family::Claim)
                .chain(snapshot.leftovers(Family::Lock))
                .filter(is_recoverable)
        };
        let fix_would_wait = recoverable().any(|judged| !judged.is_abandoned());
        let has_orphans = checks()
            .flat_map(|check| &check.findings)
            .any(|finding| finding.code == codes::ORPHAN.name && finding.action.is_some());
        let needs_recovery = report.run_state == Some(RunState::Stalled)
            && (fix_would_wait || (has_orphans && !fixes_all));

        let restore = [codes::STATE_MISSING, codes::STATE_UNREADABLE, codes::STATE_INVALID]
            .into_iter()
            .find_map(of);
        let line = |command| self.command_line(&snapshot.run, &command);
        let mut repairs_all = false;
        let next = if snapshot.facts.has_keeper {
            let needs_attention =
                faults().next().is_some() || report.run_state == Some(RunState::Stalled);
            line(HealthCommand::Log).filter(|_| needs_attention)
        } else if restore.is_some() {
            restore
        } else if needs_recovery || can_fix {
            repairs_all = true;
            line(if needs_recovery {
                HealthCommand::Recover
            } else {
                HealthCommand::Fix { only: None }
            })
        } else {
            // A new worker would fail on whatever is critical.
            let has_critical = faults().any(|finding| finding.severity == Severity::Critical);
            AFTER_REPAIRS
                .into_iter()
                .filter(|code| *code != codes::NO_WORKER || !has_critical)
                .find_map(of)
        };
        report.next_makes_repairs = repairs_all && next.is_some();
        report.next = next;
    }
}

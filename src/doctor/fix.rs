//! Diagnoses, repairs, and diagnoses again.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use super::Doctor;
use crate::base::Error;
use crate::base::text::MOST_LISTED;
use crate::layout::Family;
use crate::model::{RepairOutcome, RepairReport, Report, Run};
use crate::observe::{Observer, Scope};
use crate::repairs::journal::Operation;
use crate::repairs::{self, Consent, Phase, Repairer, Step};
use crate::sys::{interrupt, progress};

/// Removing a stale lock can reveal more to repair, so a fix plans a second time.
const ROUNDS: usize = 2;

impl Doctor {
    /// Diagnoses, repairs at once, and diagnoses again.
    pub fn fix(&self, run: &Run) -> Result<Report, Error> {
        self.fix_with(run, &mut |_| Ok(()))
    }

    /// Asks `consent` before the repairs.
    pub(crate) fn fix_with(&self, run: &Run, consent: Consent<'_>) -> Result<Report, Error> {
        if run.outside_journal.is_some() {
            self.tidy_data_folder();
        }
        self.repair(self.observer(run)?, Operation::Fix, &HashSet::new(), consent)
    }

    /// Adds the repairs that a fix would make.
    pub(crate) fn with_plan(&self, report: Report) -> Report {
        self.with_steps(report, Scope::Everything, RepairOutcome::Planned, None)
    }

    pub(super) fn plan(
        &self,
        report: &Report,
        scope: Scope,
        planned: &mut HashSet<PathBuf>,
    ) -> BTreeMap<Phase, Vec<Step>> {
        repairs::plan(report.checks.iter().filter(|check| self.selects(&check.id, scope)), planned)
    }

    fn with_steps(
        &self,
        report: Report,
        scope: Scope,
        outcome: RepairOutcome,
        reason: Option<String>,
    ) -> Report {
        let phases = self.plan(&report, scope, &mut HashSet::new());
        let repairs = phases.values().flatten().map(|step| step.report(outcome, reason.clone()));
        Report { repairs: repairs.collect(), ..report }
    }

    /// Asks `consent` once for each plan, unless all its paths are already in `agreed`.
    pub(super) fn repair(
        &self,
        observer: Observer<'_>,
        operation: Operation,
        agreed: &HashSet<PathBuf>,
        consent: Consent<'_>,
    ) -> Result<Report, Error> {
        let scope = if operation == Operation::Heal { Scope::Locks } else { Scope::Everything };
        if !observer.run.is_trusted() {
            return self.examine(&observer, scope);
        }
        let mut repairer = match Repairer::begin(observer.clone(), operation) {
            Err(Error::Refused(reason)) => {
                let report = self.examine(&observer, scope)?;
                return Ok(self.with_steps(report, scope, RepairOutcome::Deferred, Some(reason)));
            }
            repairer => repairer?,
        };
        let mut planned = HashSet::new();
        let mut agreed = agreed.clone();
        let mut repairs = Vec::new();

        let mut report = self.examine(&repairer.observer, scope)?;
        // After the first change, a signal stops further repairs, but completed ones are still
        // reported.
        let mut signal_guard = None;
        for _ in 0..ROUNDS {
            for folder in take_upset_by_a_lock_removal(&mut repairs) {
                planned.remove(&folder);
                agreed.insert(folder);
            }
            let phases = self.plan(&report, scope, &mut planned);
            if phases.is_empty() || interrupt::check().is_err() {
                break;
            }
            let is_agreed = phases.values().flatten().all(|step| agreed.contains(&step.subject()));
            let answer = if is_agreed { Ok(()) } else { consent(&described(&phases)) };
            let mut abort_error = answer.err();
            for (phase, steps) in phases {
                match abort_error.take().map_or_else(interrupt::check, Err) {
                    Ok(()) => {
                        signal_guard.get_or_insert_with(interrupt::SignalGuard::begin);
                        repairs.extend(progress::during("repairing", || {
                            repairer.apply(phase, &steps)
                        }));
                    }
                    Err(cause) if signal_guard.is_none() => return Err(cause),
                    Err(cause) => {
                        repairs.extend(steps.iter().map(|step| {
                            step.report(RepairOutcome::Deferred, Some(cause.to_string()))
                        }));
                        abort_error = Some(cause);
                    }
                }
            }
            match self.examine(&repairer.observer, scope) {
                Err(Error::Interrupted(_)) => {}
                again => report = again?,
            }
        }
        Ok(with_signals_exit_code(report.with_repairs(repairs)))
    }
}

/// Removing a lock changes the folder around it, so a step for that folder must be planned again.
fn take_upset_by_a_lock_removal(repairs: &mut Vec<RepairReport>) -> Vec<PathBuf> {
    let applied = repairs.iter().filter(|repair| repair.outcome == RepairOutcome::Applied);
    let locks = applied
        .filter_map(|repair| repair.target.as_ref())
        .filter(|found| found.family == Family::Lock);
    let changed: HashSet<PathBuf> = locks.map(|lock| lock.folder().to_owned()).collect();
    let upset = repairs.extract_if(.., |repair| {
        repair.outcome == RepairOutcome::NotNeeded
            && repair.target.as_ref().is_some_and(|found| changed.contains(&found.key()))
    });
    upset.filter_map(|repair| Some(repair.target?.key())).collect()
}

pub(super) fn with_signals_exit_code(report: Report) -> Report {
    Report {
        exit_code: interrupt::check()
            .map_or_else(|signal| signal.exit_code(), |()| report.exit_code),
        ..report
    }
}

/// Describes a plan, listing only the first few steps of each phase.
pub(super) fn described(phases: &BTreeMap<Phase, Vec<Step>>) -> Vec<String> {
    phases
        .values()
        .flat_map(|steps| first_few(steps.iter().map(|step| step.description.clone())))
        .collect()
}

pub(super) fn first_few(
    steps: impl ExactSizeIterator<Item = String>,
) -> impl Iterator<Item = String> {
    let more = steps.len().saturating_sub(MOST_LISTED);
    steps.take(MOST_LISTED).chain((more > 0).then(|| format!("do {more} more of that kind")))
}

//! Diagnoses, repairs, and diagnoses again.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use super::Doctor;
use crate::base::Error;
use crate::model::{RepairOutcome, Report, Run};
use crate::observe::{Observer, Scope};
use crate::repairs::journal::Occasion;
use crate::repairs::{self, Consent, Phase, Repairer, Step};
use crate::sys::{interrupt, progress};

/// A repair can uncover what a stale lock hid, so a fix plans a second time.
const ROUNDS: usize = 2;

impl Doctor {
    /// Diagnoses, repairs at once, and diagnoses again.
    pub fn fix(&self, run: &Run) -> Result<Report, Error> {
        self.fix_with(run, &mut |_| Ok(()))
    }

    /// Asks `consent` before each phase of repairs.
    pub(crate) fn fix_with(&self, run: &Run, consent: Consent<'_>) -> Result<Report, Error> {
        self.repair(self.observer(run)?, Scope::Everything, consent)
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

    pub(super) fn repair(
        &self,
        observer: Observer<'_>,
        scope: Scope,
        consent: Consent<'_>,
    ) -> Result<Report, Error> {
        let occasion = if scope == Scope::Locks { Occasion::Heal } else { Occasion::Fix };
        let mut repairer = match Repairer::begin(observer.clone(), occasion) {
            Err(Error::Refused(reason)) => {
                let report = self.examine(&observer, scope)?;
                return Ok(self.with_steps(report, scope, RepairOutcome::Deferred, Some(reason)));
            }
            repairer => repairer?,
        };
        let (mut planned, mut repairs) = (HashSet::new(), Vec::new());
        let mut report = self.examine(&repairer.observer, scope)?;
        // From the first change on, a signal ends the repairs but not their report.
        let mut deferral = None;
        for _ in 0..ROUNDS {
            let phases = self.plan(&report, scope, &mut planned);
            if phases.is_empty() || interrupt::check().is_err() {
                break;
            }
            for (phase, steps) in phases {
                let descriptions: Vec<String> =
                    steps.iter().map(|step| step.description.clone()).collect();
                match interrupt::check().and_then(|()| consent(&descriptions)) {
                    Ok(()) => {
                        deferral.get_or_insert_with(interrupt::Deferral::begin);
                        repairs.extend(progress::during("repairing", || {
                            repairer.apply(phase, &steps)
                        }));
                    }
                    Err(stop) if deferral.is_none() => return Err(stop),
                    Err(stop) => {
                        repairs.extend(steps.iter().map(|step| {
                            step.report(RepairOutcome::Deferred, Some(stop.to_string()))
                        }))
                    }
                }
            }
            match self.examine(&repairer.observer, scope) {
                Err(Error::Interrupted(_)) => {}
                again => report = again?,
            }
        }
        let report = report.with_repairs(repairs);
        Ok(Report {
            exit_code: interrupt::check()
                .map_or_else(|signal| signal.exit_code(), |()| report.exit_code),
            ..report
        })
    }
}

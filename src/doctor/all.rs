//! Examines many runs in parallel, with one process scan and one round of probes.

use std::collections::HashSet;
use std::path::PathBuf;

use super::batches::RunToRepair;
use super::{Doctor, fix};
use crate::base::Error;
use crate::model::{RepairOutcome, Report, Reports, Run, SCHEMA_VERSION};
use crate::observe::{CommonScan, FoundRuns, Observer, Scope};
use crate::repairs::Consent;
use crate::repairs::journal::Operation;
use crate::sys::{interrupt, parallel, progress};

impl Doctor {
    pub(crate) fn diagnose_all(&self, found: FoundRuns) -> Result<Reports, Error> {
        self.examine_all(&Vec::from_iter(found), None)
    }

    /// Reports the run as `unknown` if its diagnosis panics or fails, so that a server keeps
    /// running.
    #[cfg(feature = "network")]
    pub(crate) fn diagnose_or_unknown(&self, run: &Run) -> Result<Report, Error> {
        Error::catching_panics(|| self.diagnose(run))
            .or_else(|error| failure_as_unknown(run, error))
    }

    /// Diagnoses all runs, asks `consent` once for all their plans, and repairs them one by one.
    pub(crate) fn fix_all(&self, found: FoundRuns, consent: Consent<'_>) -> Result<Reports, Error> {
        self.examine_all(&Vec::from_iter(found), Some(consent))
    }

    pub(super) fn examine_all(
        &self,
        found: &[(PathBuf, Result<Run, Error>)],
        consent: Option<Consent<'_>>,
    ) -> Result<Reports, Error> {
        self.validate_selection()?;
        let probed = self.probe_targets()?;
        let scan = CommonScan::default();
        let examined: Vec<Result<_, Error>> = progress::during("examining the runs", || {
            parallel::map_waiting(found.iter().collect(), |(path, run)| match run {
                Err(cause) => Ok((Report::unexamined(path, cause), None)),
                Ok(run) => {
                    let examined = Error::catching_panics(|| {
                        let environment = self.environment(run, probed.clone())?;
                        let observer =
                            Observer::new(&*self.system, run, &self.options, environment);
                        let with_common_scan = Observer {
                            common_scan: Some(&scan),
                            readers: Default::default(),
                            ..observer.clone()
                        };
                        Ok((self.examine(&with_common_scan, Scope::Everything)?, Some(observer)))
                    });
                    examined.or_else(|error| Ok((failure_as_unknown(run, error)?, None)))
                }
            })
        });
        let (mut runs, observers): (Vec<Report>, Vec<_>) =
            examined.into_iter().collect::<Result<_, Error>>()?;
        if let Some(consent) = consent {
            self.repair_each(&mut runs, observers, consent)?;
        }
        let dependencies = Result::as_ref(&probed).cloned().unwrap_or_default();
        Ok(Reports { schema_version: SCHEMA_VERSION, runs, dependencies })
    }

    fn repair_each(
        &self,
        runs: &mut [Report],
        observers: Vec<Option<Observer<'_>>>,
        consent: Consent<'_>,
    ) -> Result<(), Error> {
        let with_run_path = |plan: &[String], path: &str| {
            plan.iter().map(|step| format!("{step}, in {path}")).collect::<Vec<_>>()
        };
        let mut to_repair = Vec::new();
        let mut whole_plan = Vec::new();
        for (report, observer) in runs.iter_mut().zip(observers) {
            let mut agreed = HashSet::new();
            let plan = self.plan(report, Scope::Everything, &mut agreed);
            whole_plan.extend(with_run_path(&fix::described(&plan), &report.path));
            to_repair.extend(observer.filter(|_| !plan.is_empty()).map(|observer| RunToRepair {
                report,
                observer,
                plan,
                agreed,
            }));
        }
        if !to_repair.is_empty() {
            consent(&whole_plan)?;
        }
        // After the first change, a signal stops further repairs, but completed ones are still
        // reported.
        let mut signal_guard = None;
        for RunToRepair { report, observer, agreed, .. } in
            self.repair_in_batches(to_repair, &mut signal_guard)?
        {
            let mut consent = |plan: &[String]| consent(&with_run_path(plan, &report.path));
            let operation =
                if observer.run.swept.is_some() { Operation::Sweep } else { Operation::Fix };
            let mut repaired = match interrupt::check()
                .and_then(|()| self.repair(observer, operation, &agreed, &mut consent))
            {
                Err(Error::Interrupted(_)) if signal_guard.is_some() => break,
                repaired => repaired?,
            };
            repaired.repairs.splice(
                ..0,
                report.repairs.drain(..).filter(|repair| repair.outcome == RepairOutcome::Applied),
            );
            *report = repaired;
            if !report.repairs.is_empty() {
                signal_guard.get_or_insert_with(interrupt::SignalGuard::begin);
            }
        }
        Ok(())
    }
}

/// A failure in one run must not hide the others. Bad usage and signals still end the call.
fn failure_as_unknown(run: &Run, error: Error) -> Result<Report, Error> {
    match error {
        Error::Failed(_) => Ok(Report::unexamined(run.path(), &error)),
        other => Err(other),
    }
}

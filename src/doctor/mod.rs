//! `diagnose` and `fix`: all that a front end or an embedding program calls.

mod config;
mod open;
mod probe;

#[cfg(test)]
pub(crate) use config::Config;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::base::Error;
use crate::base::spelling::suggestion;
use crate::checks::{self, Check, invariant};
use crate::layout::Family;
use crate::model::probe::ProbeResults;
use crate::model::{
    Action, CheckReport, CheckStatus, Environment, Finding, LeftoverVerdict, Options, Outcome,
    RepairOutcome, Report, Reports, Run, SCHEMA_VERSION, Snapshot,
};
use crate::observe::{CommonScan, FoundRuns, Observer, Scope};
use crate::repairs::journal::Occasion;
use crate::repairs::{self, Consent, Repairer};
use crate::sys::{interrupt, parallel, progress};

/// A repair can uncover what a stale lock hid, so a fix plans a second time.
const ROUNDS: usize = 2;

/// How long a mismatch is watched before it is left undecided.
const MISMATCH_WATCH_TIME: Duration = Duration::from_secs(2);

/// How long a run is watched that seems right, but has not been caught at rest.
const BUSY_RUN_WATCH_TIME: Duration = Duration::from_millis(600);

/// Examines and repairs runs.
pub struct Doctor {
    options: Options,
    checks: Vec<Box<dyn Check>>,
    scope: Scope,
}

impl Doctor {
    /// A doctor with the built-in checks.
    pub fn new(options: Options) -> Self {
        Self { checks: checks::registry(&options), options, scope: Scope::Everything }
    }

    /// One that looks at locks and at nothing else.
    pub(crate) fn for_locks(mut options: Options) -> Self {
        options.only = vec![checks::locks::ID.to_owned()];
        let mut doctor = Self::new(options);
        doctor.checks.retain(|check| check.id() != invariant::ID);
        Self { scope: Scope::Locks, ..doctor }
    }

    /// Adds a check of your own, after the built-in ones.
    ///
    /// ```
    /// use run_health::{Check, Doctor, Finding, Options, Outcome, Run, Severity, Snapshot};
    ///
    /// struct NoFailures;
    ///
    /// impl Check for NoFailures {
    ///     fn id(&self) -> &str {
    ///         "no-failures"
    ///     }
    ///
    ///     fn title(&self) -> &str {
    ///         "failed topics"
    ///     }
    ///
    ///     fn examine(&self, snapshot: &Snapshot) -> Outcome {
    ///         let Some(failed) = snapshot.items("topics/failed") else {
    ///             return Outcome::unknown("topics/failed cannot be read");
    ///         };
    ///         let message = |name: &std::ffi::OsStr| format!("{} failed", name.display());
    ///         failed.map(|name| Finding::new("failed-topic", Severity::Warn, message(name))).collect()
    ///     }
    /// }
    ///
    /// let doctor = Doctor::new(Options::default()).register(NoFailures);
    /// let report = doctor.diagnose(&Run::open("testdata/healthy")?)?;
    ///
    /// let findings = &report.check("no-failures").unwrap().findings;
    /// assert_eq!(findings[0].message, "T003__p2__refunds-by-region.md failed");
    /// assert_eq!(report.exit_code, 1);
    /// # Ok::<(), run_health::Error>(())
    /// ```
    #[must_use]
    pub fn register(mut self, check: impl Check + 'static) -> Self {
        self.checks.push(Box::new(check));
        self
    }

    /// Examines the run, and writes nothing.
    pub fn diagnose(&self, run: &Run) -> Result<Report, Error> {
        let environment = self.environment(run)?;
        self.examine(run, Observer::new(run, &self.options, environment, self.scope))
    }

    /// Diagnoses, repairs at once, and diagnoses again.
    pub fn fix(&self, run: &Run) -> Result<Report, Error> {
        self.fix_with(run, &mut |_| Ok(()))
    }

    /// Adds the repairs that a fix would make.
    pub(crate) fn with_plan(&self, report: Report) -> Report {
        self.with_steps(report, RepairOutcome::Planned, None)
    }

    /// Side by side, with one process scan and one round of probes.
    pub(crate) fn diagnose_all(&self, found: FoundRuns) -> Result<Reports, Error> {
        self.examine_all(found, None)
    }

    /// Then repairs those that need it, one after the other.
    pub(crate) fn fix_all(&self, found: FoundRuns, consent: Consent<'_>) -> Result<Reports, Error> {
        self.examine_all(found, Some(consent))
    }

    fn examine_all(
        &self,
        found: FoundRuns,
        mut consent: Option<Consent<'_>>,
    ) -> Result<Reports, Error> {
        self.validate_selection()?;
        let (probed, scan) = (self.probe()?, CommonScan::new());
        let examine = |(path, run): (PathBuf, Result<Run, Error>)| match run {
            Err(cause) => Ok((Report::unexamined(&path, cause.to_string()), None)),
            Ok(run) => {
                let environment = self.environment_with(&run, probed.clone())?;
                let observer = Observer::new(&run, &self.options, environment.clone(), self.scope);
                Ok((
                    self.examine(&run, observer.with_common_scan(&scan))?,
                    Some((run, environment)),
                ))
            }
        };
        let examined: Vec<Result<_, Error>> = progress::during("examining the runs", || {
            parallel::map_waiting(found.into_iter().collect(), examine)
        });
        let mut runs = Vec::new();
        for result in examined {
            let (report, subject) = result?;
            let has_work =
                || !repairs::plan(self.selected(&report), &mut HashSet::new()).is_empty();
            runs.push(match consent.as_mut().zip(subject).filter(|_| has_work()) {
                None => report,
                Some((consent, (run, environment))) => {
                    let in_run = |plan: &[String]| {
                        plan.iter()
                            .map(|step| format!("{step}, in {}", report.path))
                            .collect::<Vec<_>>()
                    };
                    self.fix_in(&run, environment, &mut |plan| consent(&in_run(plan)))?
                }
            });
        }
        Ok(Reports {
            schema_version: SCHEMA_VERSION,
            runs,
            dependencies: Result::as_ref(&probed).cloned().unwrap_or_default(),
        })
    }

    fn with_steps(
        &self,
        mut report: Report,
        outcome: RepairOutcome,
        reason: Option<String>,
    ) -> Report {
        let phases = repairs::plan(self.selected(&report), &mut HashSet::new());
        report.repairs =
            phases.values().flatten().map(|step| step.report(outcome, reason.clone())).collect();
        report
    }

    fn selected<'a>(&'a self, report: &'a Report) -> impl Iterator<Item = &'a CheckReport> {
        report.checks.iter().filter(|check| self.options.selects(&check.id))
    }

    /// Asks `consent` before each kind of repair.
    pub(crate) fn fix_with(&self, run: &Run, consent: Consent<'_>) -> Result<Report, Error> {
        self.fix_in(run, self.environment(run)?, consent)
    }

    fn fix_in(
        &self,
        run: &Run,
        environment: Arc<Environment>,
        consent: Consent<'_>,
    ) -> Result<Report, Error> {
        let occasion = if self.scope == Scope::Locks { Occasion::Heal } else { Occasion::Fix };
        let mut repairer = match Repairer::begin(run, &self.options, environment.clone(), occasion)
        {
            Err(Error::Refused(reason)) => {
                let report =
                    self.examine(run, Observer::new(run, &self.options, environment, self.scope))?;
                return Ok(self.with_steps(report, RepairOutcome::Deferred, Some(reason)));
            }
            repairer => repairer?,
        };
        let report = self.repair(run, &mut repairer, consent);
        repairer.finish();
        report
    }

    fn repair(
        &self,
        run: &Run,
        repairer: &mut Repairer<'_>,
        consent: Consent<'_>,
    ) -> Result<Report, Error> {
        let (mut planned, mut repairs) = (HashSet::new(), Vec::new());
        let mut report = self.examine(run, repairer.observer(self.scope))?;
        for _ in 0..ROUNDS {
            let phases = repairs::plan(self.selected(&report), &mut planned);
            if phases.is_empty() {
                break;
            }
            for (phase, steps) in phases {
                consent(&steps.iter().map(|step| step.description.clone()).collect::<Vec<_>>())?;
                repairs.extend(progress::during("repairing", || repairer.apply(phase, &steps))?);
            }
            report = self.examine(run, repairer.observer(self.scope))?;
        }
        Ok(Report { repairs, ..report })
    }

    pub(crate) fn validate_selection(&self) -> Result<(), Error> {
        let known = || self.checks.iter().map(|check| check.id());
        let mut named = self.options.only.iter().chain(&self.options.skip);
        named.find(|id| !known().any(|known_id| known_id == *id)).map_or(Ok(()), |id| {
            Err(Error::Usage(format!("there is no check `{id}`{}", suggestion(id, known()))))
        })
    }

    fn environment(&self, run: &Run) -> Result<Arc<Environment>, Error> {
        self.validate_selection()?;
        self.environment_with(run, self.probe()?)
    }

    fn environment_with(
        &self,
        run: &Run,
        probed: Arc<Result<ProbeResults, Error>>,
    ) -> Result<Arc<Environment>, Error> {
        let mut environment = Environment { probed, ..Environment::read(run, &self.options) };
        if self.options.selects(checks::CONNECTOR) {
            environment = environment.with_smoke_test(run, &self.options)?;
        }
        Ok(Arc::new(environment))
    }

    /// The inner error is a reason for `unknown`.
    fn probe(&self) -> Result<Arc<Result<ProbeResults, Error>>, Error> {
        let targets =
            self.options.targets.as_ref().filter(|_| self.options.selects(checks::DEPENDENCIES));
        match targets.map_or_else(|| Ok(ProbeResults::default()), crate::probe::probe) {
            Err(error @ Error::Interrupted(_)) => Err(error),
            probed => Ok(Arc::new(probed)),
        }
    }

    fn examine(&self, run: &Run, observer: Observer<'_>) -> Result<Report, Error> {
        let mut observer =
            progress::during("running external checks", || observer.with_external_checks())?;
        let listed = self.checks.iter().filter_map(|check| match check.applies_to(run.layout()) {
            true => Some((&**check, None)),
            false => self.options.only.iter().any(|id| id == check.id()).then(|| {
                (
                    &**check,
                    Some(Outcome::skipped(
                        "the layout and the configuration give it nothing to look at",
                    )),
                )
            }),
        });
        let mut outcomes: Vec<(&dyn Check, Option<Outcome>)> = listed.collect();
        let is_open = |outcome: &Option<Outcome>| {
            outcome.as_ref().is_none_or(|outcome| outcome.wants_another_look)
        };
        let is_made =
            |check: &dyn Check| check.id() == invariant::ID || self.options.selects(check.id());
        let mut counters = None;
        let snapshot = progress::during("examining the run", || {
            loop {
                let snapshot = observer.look();
                for (check, outcome) in outcomes
                    .iter_mut()
                    .filter(|(check, outcome)| is_made(*check) && is_open(outcome))
                {
                    outcome
                        .insert(check.examine(&snapshot))
                        .findings
                        .retain(|found| !self.options.ignore.contains(&found.code));
                    if check.id() == invariant::ID {
                        counters = snapshot.queue_state.counters(run.layout()).cloned();
                    }
                }
                let any_open =
                    outcomes.iter().any(|(check, outcome)| is_made(*check) && is_open(outcome));
                let mut so_far = outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref());
                let watch_time = if so_far.all(Outcome::is_clean) {
                    BUSY_RUN_WATCH_TIME
                } else {
                    MISMATCH_WATCH_TIME
                };
                match observer.pause(watch_time).filter(|_| any_open) {
                    Some(pause) => interrupt::sleep(pause)?,
                    None => return Ok::<_, Error>(snapshot),
                }
            }
        })?;
        let checks: Vec<CheckReport> = outcomes
            .into_iter()
            .filter_map(|(check, outcome)| self.line(&snapshot, check, outcome))
            .collect();
        let is_broken = checks
            .iter()
            .any(|check| check.id == invariant::ID && check.status == CheckStatus::Critical);
        Ok(Report::new(&snapshot, checks, counters.filter(|_| is_broken), self.options.fail_on))
    }

    /// The check's line in the report. A broken sum has one even if it was not asked for.
    fn line(
        &self,
        snapshot: &Snapshot,
        check: &dyn Check,
        outcome: Option<Outcome>,
    ) -> Option<CheckReport> {
        let (id, run) = (check.id(), &snapshot.run);
        let mut outcome = match outcome {
            Some(outcome) if self.options.selects(id) || !outcome.findings.is_empty() => outcome,
            _ if self.options.lists(id) => Outcome::skipped("it is on the list to skip"),
            _ => return None,
        };
        // These repairs take the pipeline's locks, so a stale one has to go first.
        let takes_locks = |finding: &Finding| {
            matches!(finding.action.as_deref(), Some(Action::Requeue(_) | Action::RebuildCounters))
        };
        let is_blocked = outcome.findings.iter().any(takes_locks)
            && snapshot.leftovers(Family::Lock).any(LeftoverVerdict::is_abandoned);
        let ids = if is_blocked { format!("{},{id}", checks::locks::ID) } else { id.to_owned() };
        let mut flags = ["--fix", "--only", &ids].map(String::from).to_vec();
        flags.extend(self.options.flags_to_repeat());
        let command = run.command(&[], &flags);
        let repairs = outcome.findings.iter_mut().filter_map(|finding| finding.repair.as_mut());
        repairs
            .filter(|repair| repair.auto && repair.command.is_none())
            .for_each(|repair| repair.command.clone_from(&command));
        Some(CheckReport::new(id, checks::title_for(check, run.layout()), outcome))
    }
}

//! Reads a run repeatedly until every check has decided or the time limit is reached.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::commands::{blocking_locks, skips_minimum_ages};
use super::{Doctor, untrusted};
use crate::base::{Error, time};
use crate::checks::{self, Check, Need};
use crate::judge::History;
use crate::model::probe::ProbeResults;
use crate::model::{
    CheckReport, Environment, HealthCommand, Origin, Outcome, Report, Run, SkipMinimumAge,
    SmokeTest, Snapshot, codes,
};
use crate::observe::{Observer, ScanIf, Scope, external};
use crate::sys::progress;

/// How long a mismatch is watched before it is left undecided.
const MISMATCH_WATCH_TIME: Duration = Duration::from_secs(2);

/// The upper limit of that time, for runs that are slow to read.
const MAX_MISMATCH_WATCH_TIME: Duration = Duration::from_secs(10);

/// How long to watch a run that has no findings but keeps changing while it is read.
const BUSY_RUN_WATCH_TIME: Duration = Duration::from_millis(600);

/// A wall clock that gains more than this on the monotonic clock during a look has jumped.
const CLOCK_JUMP_THRESHOLD: Duration = Duration::from_secs(1);

/// The probe results. An error becomes the reason for an `unknown` status.
pub(super) type Probed = Arc<Result<ProbeResults, Error>>;

/// The state of one check during a diagnosis.
struct Attempt<'a> {
    check: &'a dyn Check,
    /// `None` until the check has run.
    outcome: Option<Outcome>,
    is_selected: bool,
}

impl Attempt<'_> {
    fn is_pending(&self) -> bool {
        (self.is_selected || self.check.always_runs())
            && self.outcome.as_ref().is_none_or(|outcome| outcome.wants_another_look)
    }
}

impl Doctor {
    /// Examines the run, and writes nothing.
    pub fn diagnose(&self, run: &Run) -> Result<Report, Error> {
        self.examine(&self.observer(run)?, Scope::Everything)
    }

    /// Runs the probes and the smoke test, if a selected check needs them.
    pub(super) fn observer<'a>(&'a self, run: &'a Run) -> Result<Observer<'a>, Error> {
        self.validate_selection()?;
        let environment = self.environment(run, self.probe_targets()?)?;
        let observer = Observer::new(&*self.system, run, &self.options, environment);
        Ok(match run.origin {
            Origin::Guessed(_) => {
                Observer { skip_minimum_age: SkipMinimumAge::IfNoOwnerSeen, ..observer }
            }
            _ => observer,
        })
    }

    /// Runs the probes, but never the paid smoke test.
    pub(super) fn observer_without_smoke_test<'a>(
        &'a self,
        run: &'a Run,
    ) -> Result<Observer<'a>, Error> {
        self.validate_selection()?;
        let smoke = SmokeTest::NotRun("only `health RUN --smoke` runs it".to_owned());
        let environment = Environment {
            probed: self.probe_targets()?,
            smoke,
            ..Environment::read(&*self.system, run, &self.options)
        };
        Ok(Observer::new(&*self.system, run, &self.options, Arc::new(environment)))
    }

    pub(super) fn environment(&self, run: &Run, probed: Probed) -> Result<Arc<Environment>, Error> {
        let mut environment =
            Environment { probed, ..Environment::read(&*self.system, run, &self.options) };
        if self.needs(Need::SmokeTest) {
            environment = environment.with_smoke_test(&*self.system, run, &self.options)?;
        }
        Ok(Arc::new(environment))
    }

    pub(super) fn probe_targets(&self) -> Result<Probed, Error> {
        let targets = self.options.targets.as_ref().filter(|_| self.needs(Need::Probes));
        match targets.map_or_else(
            || Ok(ProbeResults::default()),
            |targets| crate::probe::probe(targets, self.options.shows_stderr_of_checks),
        ) {
            Err(error @ Error::Interrupted(_)) => Err(error),
            probed => Ok(Arc::new(probed)),
        }
    }

    /// Whether to run this check and its repairs. `heal` ignores `--only`.
    pub(super) fn selects(&self, id: &str, scope: Scope) -> bool {
        match scope {
            Scope::Locks => !self.options.skips(id),
            Scope::Everything => self.options.selects(id),
        }
    }

    /// A check that does not apply is listed only if it was asked for by name.
    fn attempts(&self, run: &Run, scope: Scope) -> Vec<Attempt<'_>> {
        const NOTHING_DEFINED: &str =
            "neither the layout nor the configuration defines anything for this check";
        let layout = run.layout();
        // A gate that cannot fail must not pass. Other layouts may be mixed under one `--all`.
        let checks_nothing = scope == Scope::Everything
            && matches!(run.origin, Origin::Own | Origin::Unconfirmed)
            && !self.checks.iter().any(|it| self.options.selects(it.id()) && it.applies_to(layout));
        let checks = self.checks.iter().map(Box::as_ref);
        let checks = checks
            .filter(|check| scope == Scope::Everything || check.needs() == Some(Need::OnlyLocks));
        let attempts = checks.filter_map(|check| {
            let is_named =
                scope == Scope::Locks || self.options.only.iter().any(|id| id == check.id());
            let outcome = match check.applies_to(layout) {
                true => None,
                false if is_named && checks_nothing => Some(Outcome::unknown(NOTHING_DEFINED)),
                false if is_named => Some(Outcome::skipped(NOTHING_DEFINED)),
                false => return None,
            };
            Some(Attempt { check, outcome, is_selected: self.selects(check.id(), scope) })
        });
        attempts.collect()
    }

    pub(super) fn examine(&self, observer: &Observer<'_>, scope: Scope) -> Result<Report, Error> {
        self.examine_with_snapshot(observer, scope).map(|(report, _)| report)
    }

    /// Like `examine`, but also returns the last snapshot.
    pub(super) fn examine_with_snapshot(
        &self,
        observer: &Observer<'_>,
        scope: Scope,
    ) -> Result<(Report, Snapshot), Error> {
        let mut attempts = self.attempts(observer.run, scope);
        let mismatch = crate::observe::mismatch(observer.system, observer.run);
        // Run no checks on a folder that does not fit the layout, so that nothing in it is
        // repaired.
        attempts.retain(|_| mismatch.as_ref().is_none_or(|mismatch| mismatch.has_own_files));
        let counts_workers = attempts
            .iter()
            .any(|attempt| attempt.check.needs() == Some(Need::Workers) && attempt.is_pending());
        let external = progress::during("running external checks", || {
            self.run_external_checks(observer, scope)
        })?;
        let snapshot = progress::during("examining the run", || {
            self.look_until_decided(observer, scope, &external, &mut attempts)
        })?;
        // Reads that timed out were treated as unreadable files, so the findings may be false.
        if observer.system.is_unresponsive(observer.run.path()) {
            let path = observer.run.path();
            return Ok((Report::unexamined(path, &Error::Unresponsive(path.to_owned())), snapshot));
        }
        let broken_counters = attempts
            .iter_mut()
            .find_map(|attempt| attempt.outcome.as_mut()?.broken_counters.take());
        let checks =
            attempts.into_iter().filter_map(|attempt| self.check_report(&snapshot, attempt, scope));
        let checks = mismatch
            .map(|mismatch| CheckReport::of_folder(mismatch.reason))
            .into_iter()
            .chain(checks);
        let mut checks: Vec<CheckReport> =
            checks.chain(untrusted::layout_check(observer.run)).collect();
        if !self.options.ignores(codes::SHARING_ASSUMED) {
            super::sharing::note_assumed_sharing(&mut checks, &snapshot);
        }
        let mut report = Report::new(&snapshot, checks, broken_counters, self.options.fail_on);
        report.workers =
            counts_workers.then(|| crate::model::WorkerRow::count_running(&snapshot.workers));
        if scope == Scope::Everything {
            self.set_next_command(&mut report, &snapshot);
        }
        if !observer.run.is_trusted() {
            report.next = self.next_for_untrusted(&report, observer.run);
            report.next_makes_repairs = false;
            report.is_guess = matches!(observer.run.origin, Origin::Guessed(_));
        }
        if let Some(swept) = &observer.run.swept {
            self.restrict_to_sweep(&mut report, &snapshot, swept);
        }
        Ok((report, snapshot))
    }

    fn run_external_checks(
        &self,
        observer: &Observer<'_>,
        scope: Scope,
    ) -> Result<Arc<HashMap<String, Outcome>>, Error> {
        let selected = self
            .options
            .external
            .iter()
            .filter(|check| scope == Scope::Everything && self.options.selects(&check.id));
        let outcomes = selected.map(|check| {
            Ok((
                check.id.clone(),
                external::outcome(
                    check,
                    observer.run,
                    &self.options,
                    &observer.environment.secrets,
                )?,
            ))
        });
        outcomes.collect::<Result<_, Error>>().map(Arc::new)
    }

    /// Returns the last snapshot.
    fn look_until_decided(
        &self,
        observer: &Observer<'_>,
        scope: Scope,
        external: &Arc<HashMap<String, Outcome>>,
        attempts: &mut [Attempt<'_>],
    ) -> Result<Snapshot, Error> {
        let system = observer.system;
        let run = observer.run;
        let lists_workers = scope == Scope::Everything
            && (self.needs(Need::Workers) || !run.layout().queues.is_empty());
        let mut scan_if =
            if lists_workers { ScanIf::LeftoversOrWorkers } else { ScanIf::Leftovers };
        let mut history = History::new(system.monotonic());
        let mut first_look_took = None;
        // The workers are listed only until a look includes a process scan, because listing can
        // take a CPU sample.
        let mut workers = Arc::default();
        let mut has_listed_workers = !lists_workers;
        let mut clock_jump_retries = 3;
        loop {
            let wall_clock_before = system.now();
            let monotonic_before = system.monotonic();
            let facts = observer.look(scope, scan_if);

            if !has_listed_workers {
                workers = Arc::new(crate::workers::of_run(system, run, &self.options, &facts));
                has_listed_workers = facts.has_scanned;
            }
            let snapshot = history.judge_with(
                run,
                &self.options,
                facts,
                Arc::clone(&workers),
                external.clone(),
            );
            // Timestamps from before and after a clock jump cannot be compared, so look again.
            let expected = wall_clock_before + (system.monotonic() - monotonic_before);
            if clock_jump_retries > 0 && time::age(expected, system.now()) > CLOCK_JUMP_THRESHOLD {
                clock_jump_retries -= 1;
                has_listed_workers = !lists_workers;
                continue;
            }

            for attempt in attempts.iter_mut().filter(|attempt| attempt.is_pending()) {
                let outcome = attempt.outcome.insert(attempt.check.examine(&snapshot));
                outcome.findings.retain(|found| !self.options.ignore.contains(&found.code));
            }
            let is_clean = attempts
                .iter()
                .filter_map(|attempt| attempt.outcome.as_ref())
                .all(Outcome::is_clean);
            // Start the time limit after the first look, which is slow on a large run. Later looks
            // are slow too, so the limit grows to give them as many chances of a stable reading.
            let took = *first_look_took.get_or_insert_with(|| history.restart(system.monotonic()));
            let limit = match is_clean {
                true => BUSY_RUN_WATCH_TIME,
                false => (2 * took).clamp(MISMATCH_WATCH_TIME, MAX_MISMATCH_WATCH_TIME),
            };
            // The first look may have skipped the process scan, so a second one is always allowed.
            let pause = match scan_if {
                ScanIf::Always => history.pause(system.monotonic(), limit),
                _ => Some(Duration::ZERO),
            };
            match pause.filter(|_| attempts.iter().any(Attempt::is_pending)) {
                Some(pause) => system.sleep(pause)?,
                None => return Ok(snapshot),
            }
            scan_if = ScanIf::Always;
        }
    }

    /// A check that always runs is reported if it found something or could not decide, even if it was not selected.
    fn check_report(
        &self,
        snapshot: &Snapshot,
        attempt: Attempt<'_>,
        scope: Scope,
    ) -> Option<CheckReport> {
        let Attempt { check, outcome, is_selected } = attempt;
        let mut outcome = match outcome {
            Some(outcome)
                if is_selected || !outcome.findings.is_empty() || outcome.undecided.is_some() =>
            {
                outcome
            }
            _ if scope == Scope::Locks || self.options.lists(check.id()) => {
                Outcome::skipped("it is on the list to skip")
            }
            _ => return None,
        };
        let fix = self.fix_command(snapshot, check, &outcome);
        for finding in &mut outcome.findings {
            let Some(repair) = finding.repair.as_mut().filter(|repair| repair.command.is_none())
            else {
                continue;
            };
            let command = if repair.auto { Some(&fix) } else { finding.suggested.as_deref() };
            repair.command = command.and_then(|command| self.command_line(&snapshot.run, command));
        }
        untrusted::restrict(&mut outcome, &snapshot.run);
        let [title, good_news] = [check.title(), check.good_news()]
            .map(|words| checks::worded(words, snapshot.layout()));
        Some(CheckReport { good_news, ..CheckReport::new(check.id(), title, outcome) })
    }

    /// The command that applies this check's repairs. If a dead worker's lock blocks them, it removes that too.
    fn fix_command(
        &self,
        snapshot: &Snapshot,
        check: &dyn Check,
        outcome: &Outcome,
    ) -> HealthCommand {
        let blocking: Vec<_> = blocking_locks(snapshot, &outcome.findings).collect();
        let is_blocked = !blocking.is_empty();
        let lock_checks =
            self.checks.iter().filter(|other| is_blocked && other.needs() == Some(Need::OnlyLocks));
        let ids = lock_checks.map(|other| other.id()).chain([check.id()]);
        let only = Some(ids.map(String::from).collect());
        match blocking.iter().all(|lock| lock.is_abandoned()) && !skips_minimum_ages(snapshot) {
            true => HealthCommand::Fix { only },
            false => HealthCommand::Recover { only },
        }
    }
}

//! One round of a rehearsal.

use std::collections::HashSet;
use std::time::Duration;

use super::requeues::Requeues;
use super::{Baseline, RoundError, blame};
use crate::base::{Error, Severity, text, time};
use crate::doctor::{Doctor, Finder};
use crate::judge::History;
use crate::layout::Family;
use crate::model::{
    Leftover, Rehearsal, RehearsalReport, RepairOutcome, RepairReport, Report, Run, SkipMinimumAge,
    Snapshot, codes,
};
use crate::observe::{Observer, ScanIf, Scope, mismatch, search_runs};
use crate::repairs::journal::Operation;
use crate::sys::ChildProcesses;
use crate::workers::scratch::{self, Contents, Difference, Scratch};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// The history is reset after this long, because no real diagnosis keeps one for longer.
const MAX_HISTORY: Duration = Duration::from_secs(7);
/// After a kill, the workers get three times the undisturbed round's duration, plus this.
const SPARE_TIME: Duration = Duration::from_secs(10);

const CANNOT_BE_RUN: &str = "cannot be run (it starts in a scratch folder, so give absolute paths)";

pub(super) struct Round<'a> {
    doctor: &'a Doctor,
    plan: &'a Rehearsal,
    report: &'a mut RehearsalReport,
    run: Run,
    requeues: Requeues,
    /// Processes that the setup left running, such as a server. Declared before `scratch`, so that
    /// they are killed before their folder is removed.
    setup_processes: ChildProcesses,
    scratch: Scratch,
}

/// Returns the exit codes, or `None` on a timeout.
fn wait_for(
    doctor: &Doctor,
    limit: Duration,
    mut codes: impl FnMut() -> Option<Vec<i32>>,
) -> Result<Option<Vec<i32>>, Error> {
    let began = doctor.system.monotonic();
    loop {
        match codes() {
            None if doctor.system.monotonic() - began < limit => {
                doctor.system.sleep(POLL_INTERVAL)?
            }
            codes => return Ok(codes),
        }
    }
}

/// Runs one command. Returns its processes, and an error message if it failed.
fn run_command(
    doctor: &Doctor,
    scratch: &Scratch,
    name: &str,
    line: &str,
    limit: Duration,
) -> Result<(ChildProcesses, Option<String>), Error> {
    let mut started = scratch.start(name, line, 1)?;
    let failure = match wait_for(doctor, limit, || started.exit_codes())?.as_deref() {
        Some([0]) => None,
        Some([126 | 127]) => Some(CANNOT_BE_RUN.to_owned()),
        Some(codes) => Some(format!("exited with {}", text::listed(codes))),
        None => Some(format!("did not end within {}", time::exact(limit))),
    };
    Ok((started, failure.map(|failure| format!("--{name} {failure}{}", scratch.last_words(name)))))
}

/// Opens the scratch folder as the run. If it is not a run and contains exactly one, opens that
/// one.
fn find_run(
    doctor: &Doctor,
    finder: &Finder,
    plan: &Rehearsal,
    scratch: &Scratch,
) -> Result<Run, Error> {
    let mut run = finder.open(&scratch.folder.join(plan.run.clone().unwrap_or_default()))?;
    if plan.run.is_none() && mismatch(&*doctor.system, &run).is_some() {
        let below =
            search_runs(finder, std::slice::from_ref(&scratch.folder)).into_values().flatten();
        if let Ok([only]) = <[Run; 1]>::try_from(below.collect::<Vec<_>>()) {
            run = only;
        }
    }
    if !run.path().starts_with(&scratch.folder) {
        return Err(Error::Usage(format!(
            "--run must lie in the scratch folder, and {} does not",
            text::of_path(run.path())
        )));
    }
    run.outside_journal = run.outside_journal.map(|_| scratch.journal());
    Ok(run)
}

impl<'a> Round<'a> {
    pub fn set_up(
        doctor: &'a Doctor,
        finder: &Finder,
        plan: &'a Rehearsal,
        report: &'a mut RehearsalReport,
    ) -> Result<Self, Error> {
        let scratch = Scratch::new()?;
        let (setup_processes, failure) =
            run_command(doctor, &scratch, "setup", &plan.setup, plan.timeout)?;
        failure.map_or(Ok(()), |failure| Err(Error::Usage(failure)))?;
        let run = find_run(doctor, finder, plan, &scratch)?;
        Ok(Self {
            doctor,
            plan,
            report,
            requeues: Requeues::new(&Contents::of(run.path())),
            run,
            setup_processes,
            scratch,
        })
    }

    pub fn keep(mut self) -> String {
        self.setup_processes.kill();
        self.scratch.keep()
    }

    fn now(&self) -> Duration {
        self.doctor.system.monotonic()
    }

    fn observer(&self, skip_minimum_age: SkipMinimumAge) -> Observer<'_> {
        Observer { skip_minimum_age, ..self.doctor.observer_without_probes(&self.run) }
    }

    fn start_workers(&self) -> Result<ChildProcesses, Error> {
        self.scratch.start("work", &self.plan.work, self.plan.workers)
    }

    pub fn undisturbed(&mut self) -> Result<Baseline, RoundError> {
        let mut workers = self.start_workers()?;
        let began = self.now();
        self.look_until(&mut workers, began + self.plan.timeout, None)?;
        let took = self.now() - began;
        let codes = workers.exit_codes().filter(|_| workers.have_ended());
        let failure = match &codes {
            None => Some(format!(
                "did not end within {}; a worker must end when no work is left",
                time::exact(self.plan.timeout)
            )),
            Some(codes) => {
                codes.iter().all(|code| [126, 127].contains(code)).then(|| CANNOT_BE_RUN.to_owned())
            }
        };
        if let Some(failure) = failure {
            return Err(Error::Usage(format!(
                "--work {failure}{}",
                self.scratch.last_words("work")
            ))
            .into());
        }
        let (report, snapshot) = self.examine()?;
        if let Some(failure) = self.find_failure(&report, None)? {
            return Err(blame::undisturbed_end(failure, &report, &snapshot).into());
        }
        Ok(Baseline { took, contents: Contents::of(self.run.path()), progress: report.progress })
    }

    pub fn killed(&mut self, baseline: &Baseline, seed: u64) -> Result<(), RoundError> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut workers = self.start_workers()?;
        let began = self.now();
        self.look_until(&mut workers, began + baseline.took.mul_f64(random.f64() * 0.85), None)?;
        // Locks and temporary files are short-lived, so half of the kills come right after a file
        // change.
        self.await_changes(
            if random.bool() { random.usize(1..=4) } else { 0 },
            baseline.took / 10,
        )?;
        let mut has_left_something = false;
        let kills_one_first = self.plan.workers > 1
            && seed % 2 == 1
            && workers.kill_one(random.usize(..self.plan.workers));
        if kills_one_first {
            self.report.single_kills += 1;
            has_left_something = self.recover_beside(&mut workers, baseline)?;
        }
        self.report.kills += usize::from(workers.kill() || kills_one_first);
        drop(workers);
        let (has_left_more, obstacle) = self.recover()?;
        has_left_something |= has_left_more;

        let mut workers = self.start_workers()?;
        let limit = baseline.took * 3 + SPARE_TIME;
        let has_ended =
            wait_for(self.doctor, limit, || workers.have_ended().then(Vec::new))?.is_some();
        drop(workers);
        let (report, snapshot) = self.examine()?;
        let failure = match has_ended {
            true => self.find_failure(&report, Some(baseline))?,
            false => Some(format!("the workers did not end within {}", time::rounded(limit))),
        };
        let differences = Contents::of(self.run.path()).differences(&baseline.contents);
        let left = differences
            .iter()
            .filter(|(how, _)| *how == Difference::Left)
            .map(|(_, path)| text::of_path(path));
        self.report.kills_with_leftovers += usize::from(has_left_something || failure.is_some());
        if let Some(failure) = self.requeues.with_wrong_result(&differences) {
            return Err(failure.into());
        }
        let Some(failure) = failure else {
            self.report.left_behind.extend(left);
            return Ok(());
        };
        // A lock that stays keeps the workers from any item.
        let is_unblocked = snapshot.leftovers(Family::Lock).next().is_none() && has_ended;
        if let Some(failure) = self.requeues.not_taken(&differences).filter(|_| is_unblocked) {
            return Err(failure.into());
        }
        let failure = blame::after_kill(failure, &report, &snapshot, &differences);
        Err(obstacle.into_iter().fold(failure, blame::with_obstacle).into())
    }

    /// After one worker was killed: recovers the run while the others work, and lets them go on for a while.
    fn recover_beside(
        &mut self,
        workers: &mut ChildProcesses,
        baseline: &Baseline,
    ) -> Result<bool, RoundError> {
        let left = self.observer(SkipMinimumAge::Never).read(Scope::Everything).leftovers;
        self.look_until(workers, self.now() + baseline.took / 10, Some(&left))?;
        let (has_left_something, _) = self.recover()?;
        self.look_until(workers, self.now() + baseline.took / 4, Some(&left))?;
        Ok(has_left_something)
    }

    /// Examines the live run with no minimum ages, until the workers exit or `end` is reached.
    /// Fails if the layout would repair anything, other than what was there when a worker was killed.
    fn look_until(
        &mut self,
        workers: &mut ChildProcesses,
        end: Duration,
        at_the_kill: Option<&[Leftover]>,
    ) -> Result<(), RoundError> {
        let is_new = |found: &Leftover| {
            at_the_kill.into_iter().flatten().all(|left| left.key() != found.key())
        };
        let mut history = History::new(self.now());
        let mut since = self.now();
        let mut previous_targets: Vec<Leftover> = Vec::new();
        while self.now() < end && !workers.have_ended() {
            if self.now() - since > MAX_HISTORY {
                history = History::new(self.now());
                since = self.now();
            }
            let facts =
                self.observer(SkipMinimumAge::Always).look(Scope::Everything, ScanIf::Always);
            let snapshot = history.judge(&self.run, &self.doctor.options, facts);
            self.report.looks += 1;
            let findings = self.doctor.findings_in(&snapshot);
            let repair_targets = || {
                findings
                    .iter()
                    .filter_map(|finding| Some((finding, finding.action.as_ref()?.target()?)))
            };
            // A repair checks its entry again before acting, so only an entry flagged twice in a
            // row counts.
            if let Some((finding, found)) = repair_targets().find(|(_, found)| {
                is_new(found)
                    && previous_targets.iter().any(|previous| previous.is_unchanged_in(found))
            }) {
                return Err(blame::live_work(finding, found, &snapshot).into());
            }
            let is_about_counters =
                |code: &str| [codes::COUNTER_DRIFT.name, codes::BROKEN_SUM.name].contains(&code);
            if let Some(finding) = findings
                .iter()
                .find(|finding| at_the_kill.is_none() && is_about_counters(&finding.code))
            {
                return Err(blame::live_counter(finding, &snapshot).into());
            }
            previous_targets = repair_targets().map(|(_, found)| found.clone()).collect();
            self.doctor.system.sleep(POLL_INTERVAL.min(end.saturating_sub(self.now())))?;
        }
        Ok(())
    }

    fn await_changes(&self, mut changes: usize, limit: Duration) -> Result<(), Error> {
        let end = self.now() + limit;
        let mut last_hash = scratch::hash_of_names(self.run.path());
        while changes > 0 && self.now() < end {
            self.doctor.system.sleep(Duration::from_micros(200))?;
            let hash = scratch::hash_of_names(self.run.path());
            changes -= usize::from(std::mem::replace(&mut last_hash, hash) != hash);
        }
        Ok(())
    }

    /// Returns whether the kill left anything behind, and the first repair that failed or was
    /// deferred.
    fn recover(&mut self) -> Result<(bool, Option<RepairReport>), Error> {
        let observer = self.observer(SkipMinimumAge::IfOwnerGone);
        let has_leftovers = !observer.read(Scope::Everything).leftovers.is_empty();
        let report =
            self.doctor.repair(observer, Operation::Recover, &HashSet::new(), &mut |_| Ok(()))?;
        let has_left_something = has_leftovers || !report.repairs.is_empty();
        for repair in
            report.repairs.iter().filter(|repair| repair.outcome == RepairOutcome::Applied)
        {
            let rule = repair
                .target
                .as_ref()
                .map_or_else(|| "counters".to_owned(), |found| found.rule_place());
            *self.report.repairs.entry(rule).or_default() += 1;
            let claims = repair.target.iter().filter(|found| found.family == Family::Claim);
            claims.for_each(|claim| self.requeues.note(claim));
        }
        let is_blocked = |repair: &RepairReport| {
            matches!(repair.outcome, RepairOutcome::Deferred | RepairOutcome::Failed)
        };
        Ok((has_left_something, report.repairs.into_iter().find(is_blocked)))
    }

    /// No worker is running, so minimum ages are skipped.
    fn examine(&self) -> Result<(Report, Snapshot), Error> {
        self.doctor.examine_with_snapshot(&self.observer(SkipMinimumAge::Always), Scope::Everything)
    }

    fn find_failure(
        &self,
        report: &Report,
        baseline: Option<&Baseline>,
    ) -> Result<Option<String>, Error> {
        let undecided = report
            .checks
            .iter()
            .filter(|check| check.is_undecided)
            .find_map(|check| check.reason.as_ref());
        let worst = report
            .worst_finding()
            .filter(|finding| finding.severity > Severity::Info)
            .map(|finding| &finding.message);
        if let Some(why) = worst.or(undecided) {
            return Ok(Some(format!("the run is not healthy: {why}")));
        }
        let both =
            report.progress.as_ref().zip(baseline.and_then(|baseline| baseline.progress.as_ref()));
        if let Some((now, baseline)) = both
            .filter(|(now, baseline)| now.left() > baseline.left() || now.total < baseline.total)
        {
            return Ok(Some(format!(
                "{} of {} items have ended, but {} of {} did in the undisturbed round",
                now.finished(),
                now.total,
                baseline.finished(),
                baseline.total
            )));
        }
        let Some(verify) = &self.plan.verify else { return Ok(None) };
        Ok(run_command(self.doctor, &self.scratch, "verify", verify, self.plan.timeout)?.1)
    }
}

//! One round of a rehearsal.

use std::collections::HashSet;
use std::time::Duration;

use super::{Baseline, Stop, blame};
use crate::base::{Error, Severity, text, time};
use crate::doctor::{Doctor, Finder};
use crate::judge::History;
use crate::model::{
    Leftover, Rehearsal, RehearsalReport, RepairOutcome, RepairReport, Report, Run, SkipMinimumAge,
    Snapshot, codes,
};
use crate::observe::{Observer, ScanIf, Scope, mismatch, search_runs};
use crate::repairs::journal::Operation;
use crate::sys::ChildProcesses;
use crate::workers::scratch::{self, Contents, Difference, Scratch};

const POLL: Duration = Duration::from_millis(10);
/// No diagnosis remembers its looks for longer.
const LONGEST_HISTORY: Duration = Duration::from_secs(7);
/// Beyond three times the undisturbed round, how long the workers may take after a kill.
const SPARE_TIME: Duration = Duration::from_secs(10);

const CANNOT_BE_RUN: &str = "cannot be run (it starts in a scratch folder, so give absolute paths)";

pub(super) struct Round<'a> {
    doctor: &'a Doctor,
    plan: &'a Rehearsal,
    report: &'a mut RehearsalReport,
    run: Run,
    /// What the setup has left running, such as a server. It ends before its folder goes.
    of_setup: ChildProcesses,
    scratch: Scratch,
}

/// Returns the exit codes, or none after `limit`.
fn wait_for(
    doctor: &Doctor,
    limit: Duration,
    mut codes: impl FnMut() -> Option<Vec<i32>>,
) -> Result<Option<Vec<i32>>, Error> {
    let began = doctor.system.monotonic();
    loop {
        match codes() {
            None if doctor.system.monotonic() - began < limit => doctor.system.sleep(POLL)?,
            codes => return Ok(codes),
        }
    }
}

/// Runs one command. With it comes what went wrong, in words that can follow its name.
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

/// The scratch folder itself, unless that is no run and exactly one lies below it.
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
        let (of_setup, failure) =
            run_command(doctor, &scratch, "setup", &plan.setup, plan.timeout)?;
        failure.map_or(Ok(()), |failure| Err(Error::Usage(failure)))?;
        Ok(Self {
            doctor,
            plan,
            report,
            run: find_run(doctor, finder, plan, &scratch)?,
            of_setup,
            scratch,
        })
    }

    pub fn keep(mut self) -> String {
        self.of_setup.kill();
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

    pub fn undisturbed(&mut self) -> Result<Baseline, Stop> {
        let mut workers = self.start_workers()?;
        let began = self.now();
        self.look_until(&mut workers, began + self.plan.timeout)?;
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
        if let Some(failure) = self.what_is_amiss(&report, None)? {
            return Err(blame::undisturbed_end(failure, &report, &snapshot).into());
        }
        Ok(Baseline { took, contents: Contents::of(self.run.path()), progress: report.progress })
    }

    pub fn killed(&mut self, usual: &Baseline, seed: u64) -> Result<(), Stop> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut workers = self.start_workers()?;
        let began = self.now();
        self.look_until(&mut workers, began + usual.took.mul_f64(random.f64() * 0.85))?;
        // A lock or a draft exists for moments only, so half of the kills follow a change at once.
        self.await_changes(if random.bool() { random.usize(1..=4) } else { 0 }, usual.took / 10)?;
        self.report.kills += usize::from(workers.kill());
        drop(workers);
        let (has_left_something, obstacle) = self.recover()?;

        let mut workers = self.start_workers()?;
        let limit = usual.took * 3 + SPARE_TIME;
        let has_ended =
            wait_for(self.doctor, limit, || workers.have_ended().then(Vec::new))?.is_some();
        drop(workers);
        let (report, snapshot) = self.examine()?;
        let failure = match has_ended {
            true => self.what_is_amiss(&report, Some(usual))?,
            false => Some(format!("the workers did not end within {}", time::rounded(limit))),
        };
        let differences = Contents::of(self.run.path()).differences(&usual.contents);
        let left = differences
            .iter()
            .filter(|(how, _)| *how == Difference::Left)
            .map(|(_, path)| text::of_path(path));
        self.report.kills_with_leftovers += usize::from(has_left_something || failure.is_some());
        let Some(failure) = failure else {
            self.report.left_behind.extend(left);
            return Ok(());
        };
        let failure = blame::after_kill(failure, &report, &snapshot, &differences);
        Err(obstacle.into_iter().fold(failure, blame::with_obstacle).into())
    }

    /// Looks with all ages at zero, until the workers have ended or it is `end`.
    fn look_until(&mut self, workers: &mut ChildProcesses, end: Duration) -> Result<(), Stop> {
        let mut history = History::new(self.now());
        let mut since = self.now();
        let mut wanted_before: Vec<Leftover> = Vec::new();
        while self.now() < end && !workers.have_ended() {
            if self.now() - since > LONGEST_HISTORY {
                history = History::new(self.now());
                since = self.now();
            }
            let facts =
                self.observer(SkipMinimumAge::Always).look(Scope::Everything, ScanIf::Always);
            let snapshot = history.judge(&self.run, &self.doctor.options, facts);
            self.report.looks += 1;
            let findings = self.doctor.findings_in(&snapshot);
            let wanted = || {
                findings
                    .iter()
                    .filter_map(|finding| Some((finding, finding.action.as_ref()?.target()?)))
            };
            // A repair judges its entry a second time.
            if let Some((finding, found)) =
                wanted().find(|(_, found)| wanted_before.contains(found))
            {
                return Err(blame::live_work(finding, found, &snapshot).into());
            }
            let is_about_counters =
                |code: &str| [codes::COUNTER_DRIFT.name, codes::BROKEN_SUM.name].contains(&code);
            if let Some(finding) = findings.iter().find(|finding| is_about_counters(&finding.code))
            {
                return Err(blame::live_counter(finding, &snapshot).into());
            }
            wanted_before = wanted().map(|(_, found)| found.clone()).collect();
            self.doctor.system.sleep(POLL.min(end.saturating_sub(self.now())))?;
        }
        Ok(())
    }

    fn await_changes(&self, mut changes: usize, limit: Duration) -> Result<(), Error> {
        let end = self.now() + limit;
        let mut names = scratch::hash_of_names(self.run.path());
        while changes > 0 && self.now() < end {
            self.doctor.system.sleep(Duration::from_micros(200))?;
            let now = scratch::hash_of_names(self.run.path());
            changes -= usize::from(std::mem::replace(&mut names, now) != now);
        }
        Ok(())
    }

    /// Returns whether there was anything to look at, and a repair that could not be made.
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
        }
        let is_unmade = |repair: &RepairReport| {
            matches!(repair.outcome, RepairOutcome::Deferred | RepairOutcome::Failed)
        };
        Ok((has_left_something, report.repairs.into_iter().find(is_unmade)))
    }

    /// No worker runs, so nothing need wait for its age.
    fn examine(&self) -> Result<(Report, Snapshot), Error> {
        self.doctor.examine_with_snapshot(&self.observer(SkipMinimumAge::Always), Scope::Everything)
    }

    fn what_is_amiss(
        &self,
        report: &Report,
        usual: Option<&Baseline>,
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
        let both = report.progress.as_ref().zip(usual.and_then(|usual| usual.progress.as_ref()));
        if let Some((now, usual)) =
            both.filter(|(now, usual)| now.left() > usual.left() || now.total < usual.total)
        {
            return Ok(Some(format!(
                "{} of {} items have ended, and not {} of {}",
                now.finished(),
                now.total,
                usual.finished(),
                usual.total
            )));
        }
        let Some(verify) = &self.plan.verify else { return Ok(None) };
        Ok(run_command(self.doctor, &self.scratch, "verify", verify, self.plan.timeout)?.1)
    }
}

//! What must hold of a doctor's work, judged by what the simulation knows to be true.

use std::io;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use super::job::Job;
use super::pipeline::{Pipeline, described};
use super::scripts::{CLAIM_LOCK, STATE, STATE_LOCK, Script, at, id};
use crate::base::{Error, Severity};
use crate::doctor::Doctor;
use crate::model::{Finding, Lifetime, Options, RepairOutcome, Report, Run, codes};
use crate::sys::Removal;
use crate::tests::memory::files::{Change, parent};
use crate::tests::memory::system::{Call, InMemory, Machine};
use crate::tests::memory::{Memory, World, run};

const FOLDERS: [&str; 4] = ["pending", "in-progress", "done", "failed"];
const COUNTERS: [&str; 6] = [
    "topics_pending",
    "topics_in_progress",
    "topics_done",
    "topics_failed",
    "topics_total",
    "findings_passed",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Breach {
    /// A row of "What cannot be decided" in `docs/safety.md`.
    StatedLimit(&'static str),
    Fault(String),
}

pub fn require(holds: bool, breach: impl FnOnce() -> String) -> Result<(), Breach> {
    if holds { Ok(()) } else { Err(Breach::Fault(breach())) }
}

#[derive(Debug, Clone)]
pub enum Command {
    Diagnose,
    Heal,
    Fix,
    Recover,
    Retry,
    /// What a keeper does once these workers have died.
    Keep(Vec<Lifetime>),
}

pub static RUN: LazyLock<Run> = LazyLock::new(|| run("ultra-analyzer"));

pub fn doctor<M: Machine>(system: &InMemory<M>) -> Doctor {
    system.doctor(Options { reads_plugin_root: false, ..Options::default() })
}

impl Command {
    pub fn run<M: Machine>(&self, system: &InMemory<M>) -> Result<Report, Error> {
        let doctor = doctor(system);
        match self {
            Self::Diagnose => doctor.diagnose(&RUN),
            Self::Heal => doctor.heal(&RUN),
            Self::Fix => doctor.fix(&RUN),
            Self::Recover => doctor.recover(&RUN, 0),
            Self::Retry => doctor.retry(&RUN, &[], None),
            Self::Keep(ended_workers) => doctor.repair_for_keeper(doctor.keeper_observer(
                &RUN,
                ended_workers.clone(),
                None,
            )?),
        }
    }
}

pub fn topics<'a>(pipeline: &'a Pipeline, folder: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    pipeline.world.files.inside(&at(&format!("topics/{folder}"))).map(|(name, _)| id(name))
}

fn recorded(pipeline: &Pipeline) -> [i64; 6] {
    COUNTERS.map(|counter| pipeline.split_at_counter(counter).1)
}

/// Each counter's error once the workers have ended what they are doing, if no dead lock stops them.
fn drift(pipeline: &Pipeline) -> [i64; 6] {
    let mut later = Pipeline { trace: None, ..pipeline.clone() };
    for lock in
        [STATE_LOCK, CLAIM_LOCK].map(at).into_iter().filter(|lock| pipeline.owner(lock).is_none())
    {
        let _ = later.world.change(&Change::Remove(lock, Removal::Tree), 0);
    }
    later.run_out(true);
    let [pending, claimed, done, failed] = FOLDERS.map(|folder| topics(&later, folder).count());
    let passed = topics(&later, "done")
        .filter(|id| later.world.files.has(&at(&format!("validation/findings/{id}.json"))));
    let (counted, recorded) =
        ([pending, claimed, done, failed, later.outcomes.len(), passed.count()], recorded(&later));
    std::array::from_fn(|place| recorded[place] - counted[place] as i64)
}

fn each_item_exists_once(pipeline: &Pipeline) -> Result<(), Breach> {
    let mut ids: Vec<&str> = FOLDERS.iter().flat_map(|folder| topics(pipeline, folder)).collect();
    ids.sort_unstable();
    let expected = (1..=pipeline.outcomes.len()).map(|number| format!("T{number:03}"));
    require(expected.eq(ids.iter().copied()), || format!("an item is lost or doubled: {ids:?}"))
}

/// What is true and has no repair: a streak of failed topics, and the finding of a failed topic
/// whose agent was killed before its verdict.
fn is_true(pipeline: &Pipeline, finding: &Finding) -> bool {
    let has = |path: String| pipeline.world.files.has(&at(&path));
    let is_unvalidated = |id: &str| {
        finding.message.starts_with(&format!("findings/{id}.md "))
            && has(format!("findings/{id}.md"))
            && !has(format!("validation/findings/{id}.json"))
    };
    finding.code == codes::FAILURE_STREAK.name
        || (finding.code == codes::NO_VERDICT.name
            && topics(pipeline, "failed").any(is_unvalidated))
}

fn alarm(pipeline: &Pipeline, report: &Report) -> Option<String> {
    let found = report
        .findings()
        .find(|finding| finding.severity > Severity::Info && !is_true(pipeline, finding))
        .map(|finding| &finding.message);
    let repair = report
        .repairs
        .iter()
        .find(|repair| repair.outcome == RepairOutcome::Applied && repair.id != "retry-item");
    found.or(repair.map(|repair| &repair.description)).cloned()
}

/// Follows one call of a doctor.
#[derive(Clone, Default, Hash)]
pub struct Witness {
    /// How many there had been when it took the state lock that it holds.
    faults_before: Option<u32>,
    /// From before the first move of an item under the present locks.
    drift_before_moves: Option<[i64; 6]>,
    rewritten: [bool; 6],
    /// Its calls since a `stat` has shown it a dead lock.
    calls_since_dead_lock: Option<u32>,
    /// The first and the last time that it has seen a script which a step of the clock has misdated.
    saw_misdated: Option<(Duration, Duration)>,
}

impl Witness {
    /// The breach is a stated limit if a misdated script has been at work for so long.
    fn within_limits(&self, breach: Breach, seconds: u64) -> Breach {
        match self.saw_misdated {
            Some((first, last)) if (last - first).as_secs() >= seconds => {
                Breach::StatedLimit("the clock steps forward under a script that names no item")
            }
            _ => breach,
        }
    }

    pub fn judge_report(
        &self,
        pipeline: &Pipeline,
        report: &Result<Report, Error>,
    ) -> Result<(), Breach> {
        no_alarm_on_a_sound_run(pipeline, report).map_err(|breach| self.within_limits(breach, 0))
    }

    /// Carries the call out, and fails if it has done harm.
    pub fn call<T>(
        &mut self,
        pipeline: &mut Pipeline,
        doctor: u32,
        call: Call<'_>,
        make: impl FnOnce(&mut World) -> io::Result<T>,
    ) -> Result<io::Result<T>, Breach> {
        let is_misdated = |job: &Job| {
            job.seems_younger
                && !job.holds.is_empty()
                && matches!(job.script, Script::Claim | Script::State(..))
        };
        if matches!(call, Call::Processes(_)) && pipeline.jobs.iter().any(is_misdated) {
            let now = pipeline.world.elapsed;
            self.saw_misdated = Some((self.saw_misdated.map_or(now, |(first, _)| first), now));
        }
        self.follow(pipeline, doctor, call, make).map_err(|breach| self.within_limits(breach, 3))
    }

    fn follow<T>(
        &mut self,
        pipeline: &mut Pipeline,
        doctor: u32,
        call: Call<'_>,
        make: impl FnOnce(&mut World) -> io::Result<T>,
    ) -> Result<io::Result<T>, Breach> {
        let is_dead_lock = |path| {
            pipeline
                .world
                .files
                .get(path)
                .is_ok_and(|node| pipeline.dead_locks.contains(&node.stamp))
        };
        self.calls_since_dead_lock = match call {
            Call::Stat(path) if is_dead_lock(path) => Some(0),
            _ => self.calls_since_dead_lock.map(|calls| calls + 1),
        };
        let change = match call {
            Call::Change(change) if change.paths().any(|path| !path.contains("/.health")) => change,
            _ => {
                if pipeline.trace.is_some() && is_worth_telling(call) {
                    pipeline.note(|| format!("doctor {doctor}: {call:?}"));
                }
                return Ok(make(&mut pipeline.world));
            }
        };
        let (owner, before) = (
            change.paths().find_map(|path| Some((path, pipeline.owner(path)?.pid))),
            recorded(pipeline),
        );
        let moves_item = matches!(change, Change::Rename(from, to, _) if to.ends_with(".md") && parent(from) != parent(to));
        if moves_item && self.drift_before_moves.is_none() {
            self.drift_before_moves = Some(drift(pipeline));
        }
        let made = make(&mut pipeline.world);
        if made.is_err() {
            return Ok(made);
        }
        pipeline.note(|| format!("doctor {doctor}: {}", described(change)));
        if let Some((path, pid)) =
            owner.filter(|(path, _)| change.taken() == Some(path) || path.ends_with(".d"))
        {
            if path.ends_with(".lock.d") && matches!(self.calls_since_dead_lock, Some(0..=2)) {
                return Err(Breach::StatedLimit(
                    "a lock is cleared by hand and taken anew between two calls",
                ));
            }
            if has_a_later_orphan_for_its_own(pipeline, pid) {
                return Err(Breach::StatedLimit(
                    "the clock steps forward under a launcher in back-off, and a later claim is an orphan",
                ));
            }
            return Err(Breach::Fault(format!("{path} was taken from {pid}, which is alive")));
        }
        each_item_exists_once(pipeline)?;
        if change.given() == Some(&at(STATE)) {
            let after = recorded(pipeline);
            self.rewritten = std::array::from_fn(|place| before[place] != after[place]);
        }
        if change.given() == Some(&at(STATE_LOCK)) {
            self.faults_before = Some(pipeline.faults);
        }
        if change.taken() == Some(&at(STATE_LOCK)) {
            self.counters_stay_true(pipeline)?;
        }
        Ok(made)
    }

    /// A move keeps true counters true, and what a rebuild sets is true.
    fn counters_stay_true(&mut self, pipeline: &Pipeline) -> Result<(), Breach> {
        let must_be_true =
            match (self.drift_before_moves.take(), std::mem::take(&mut self.rewritten)) {
                (Some(before), _) => [before == [0; 6]; 6],
                (None, rewritten) => rewritten,
            };
        if self.faults_before.take() != Some(pipeline.faults) || !must_be_true.contains(&true) {
            return Ok(());
        }
        let drift = drift(pipeline);
        let wrong = (0..6).find(|place| must_be_true[*place] && drift[*place] != 0);
        wrong.map_or(Ok(()), |place| {
            Err(Breach::Fault(format!(
                "after this repair, {} ends up off by {}",
                COUNTERS[place], drift[place]
            )))
        })
    }
}

fn has_a_later_orphan_for_its_own(pipeline: &Pipeline, pid: u32) -> bool {
    let backs_off =
        |job: &Job| job.script == Script::Launcher && job.seems_younger && !job.has_child();
    let launcher = pipeline.world.processes.iter().find(|process| process.pid == pid).unwrap();
    let folder = at("topics/in-progress");
    pipeline.job(pid).is_some_and(backs_off)
        && pipeline.world.files.inside(&folder).any(|(name, node)| {
            pipeline.owner(&format!("{folder}/{name}")).is_none()
                && !launcher.started_clearly_after(node.stamp.changed)
        })
}

fn is_worth_telling(call: Call<'_>) -> bool {
    match call {
        Call::List(path, _) => path.contains("/topics/"),
        Call::Read(path) => path.ends_with(STATE),
        Call::Stat(path) => path.ends_with(".lock.d"),
        Call::Processes(_) | Call::Sleep(_) => true,
        Call::DoctorLock | Call::Change(_) => false,
    }
}

fn no_alarm_on_a_sound_run(
    pipeline: &Pipeline,
    report: &Result<Report, Error>,
) -> Result<(), Breach> {
    let alarm = report
        .as_ref()
        .map_or_else(|error| Some(error.to_string()), |report| alarm(pipeline, report))
        .filter(|_| pipeline.faults == 0);
    alarm.map_or(Ok(()), |alarm| Err(Breach::Fault(format!("an alarm on a sound run: {alarm}"))))
}

/// The faults have stopped. Once the workers have ended and ages have passed, one fix lets new ones finish the run.
pub fn one_fix_is_enough(pipeline: &mut Pipeline) -> Result<(), Breach> {
    pipeline.run_out(false);
    pipeline.world.processes.clear();
    pipeline.world.elapsed += Duration::from_secs(86_400);
    let doctor = |command: Command, pipeline: &mut Pipeline| {
        let memory =
            Memory { machine: Arc::new(Mutex::new(pipeline.world.clone())), ..Memory::default() };
        let report = command.run(&memory).map_err(|error| Breach::Fault(error.to_string()))?;
        pipeline.world = memory.world().clone();
        Ok(report)
    };
    let first = doctor(Command::Fix, pipeline)?;
    no_alarm_on_a_sound_run(pipeline, &Ok(first))?;
    let report = doctor(Command::Fix, pipeline)?;
    let left = alarm(pipeline, &report);
    require(left.is_none(), || format!("one fix was not enough: {left:?}"))?;
    pipeline.start_launcher(u32::MAX);
    pipeline.run_out(false);
    is_worked_off(pipeline)
}

pub fn is_worked_off(pipeline: &Pipeline) -> Result<(), Breach> {
    each_item_exists_once(pipeline)?;
    let left: Vec<&str> = FOLDERS[..2].iter().flat_map(|folder| topics(pipeline, folder)).collect();
    require(left.is_empty(), || format!("the run ends with {left:?} left"))?;
    require(drift(pipeline) == [0; 6], || {
        format!("the run ends with {COUNTERS:?} off by {:?}", drift(pipeline))
    })
}

/// The breach, and the last steps before it.
pub fn told(breach: &Breach, pipeline: &Pipeline) -> String {
    let (trace, lines) =
        (pipeline.trace.as_deref().unwrap_or_default(), super::setting("SIM_TRACE", 60) as usize);
    format!("{breach:?}\n{}", trace[trace.len().saturating_sub(lines)..].join("\n"))
}

//! The real keeper in a seeded run, where it starts and stops simulated workers.
//!
//! Up to two more workers run that it did not start. The faults last two minutes, and a killed keeper gets a
//! successor. Half of the runs have an outage: a usage limit, a lost login, silent agents or bare failures. Half of
//! those also have a topic that always fails. The keeper's child processes, signals and own files are modelled
//! here, and `tests/suite/keep.rs` tries them for real. No run is on NFS.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fastrand::Rng;

use super::invariants::{self, Breach, RUN, require};
use super::job::Job;
use super::pipeline::Pipeline;
use super::scripts::{CLAIM_LOCK, Outcome, STATE_LOCK, Script, at};
use super::seeded::{Seat, Simulation};
use crate::base::{Error, time};
use crate::doctor::{KeepFrontEnd, KeeperUpdate};
use crate::model::{Event, KeepOptions, KeeperStatus, Lifetime, WorkerRow};
use crate::observe::KeeperRecord;
use crate::sys::{Stamp, Stat, System};
use crate::tests::memory::system::InMemory;
use crate::workers::{Ended, KeeperStore, Pool, UnreadOutput};

pub const TIME_OF_FAULTS: Duration = Duration::from_secs(120);
pub const LONGEST_RUN: Duration = Duration::from_secs(4 * 3600);

#[derive(Default)]
pub struct Keeping {
    /// How often the keepers have told of each kind.
    pub events: BTreeMap<String, usize>,
    /// What its agents print when they fail.
    message: &'static str,
    /// The index of a topic that fails at every try.
    bad_topic: Option<usize>,
    sessions: usize,
    /// It stays if a keeper is killed.
    log_offset: Option<u64>,
    /// Of the present keeper.
    own_sessions: Vec<usize>,
    /// For each of its stops that left no process at all, how many faults there had been.
    stops: Vec<Option<u32>>,
    /// Whether it has ended a worker of a sound run, and has not said that it pauses.
    has_stopped_sound_work: bool,
}

impl Keeping {
    /// Gives half of the runs an outage among `outcomes`, and half of those a bad topic at its start.
    pub fn with_outage(outcomes: &mut [Outcome], random: &mut Rng) -> Self {
        let (outcome, message) = match random.u8(..8) {
            0 => (Outcome::Failed, ""),
            1 => (Outcome::Failed, "You've hit your limit · resets in 3m"),
            2 => (Outcome::Failed, "Not logged in · Please run /login"),
            3 => (Outcome::Silent, ""),
            _ => return Self::default(),
        };
        let first = random.usize(..outcomes.len());
        outcomes.iter_mut().skip(first).take(12).for_each(|end| *end = outcome);
        let bad_topic = random.bool().then_some(first);
        bad_topic.inspect(|index| outcomes[*index] = Outcome::Failed);
        Self { message, bad_topic, ..Self::default() }
    }
}

fn keeping(simulation: &mut Simulation) -> &mut Keeping {
    simulation.keeping.as_mut().unwrap()
}

struct SimulatedPool {
    system: InMemory<Seat>,
    /// The session and the start of each worker whose launcher was alive when it was last tended.
    members: Vec<(usize, SystemTime)>,
    ended: Vec<(usize, SystemTime)>,
}

fn in_session(pipeline: &Pipeline, session: usize) -> impl Iterator<Item = &Job> {
    pipeline.jobs.iter().filter(move |job| job.session == Some(session))
}

fn is_launcher(job: &&Job) -> bool {
    job.script == Script::Launcher
}

impl SimulatedPool {
    /// Lets the others go on for a moment. A keeper that has been killed does no more.
    fn is_alive(&self) -> bool {
        self.system.sleep(Duration::from_millis(1)).is_ok()
    }
}

impl Pool for SimulatedPool {
    fn workers(&self) -> Vec<(String, u32)> {
        let pipeline = &self.system.machine.lock().pipeline;
        let pid =
            |session| in_session(pipeline, session).find(is_launcher).map_or(0, |job| job.pid);
        self.members.iter().map(|(session, _)| (format!("keep-{session}"), pid(*session))).collect()
    }

    fn worker_of(&self, pid: u32) -> Option<String> {
        let session = self.system.machine.lock().pipeline.job(pid)?.session?;
        self.members.iter().any(|(own, _)| session == *own).then(|| format!("keep-{session}"))
    }

    /// Whatever fails while there are faults, fails with the run's message.
    fn unread_output(&self) -> Vec<UnreadOutput> {
        let mut simulation = self.system.machine.lock();
        let written = simulation.pipeline.world.now();
        let has_faults = simulation.pipeline.world.elapsed < TIME_OF_FAULTS;
        let message = keeping(&mut simulation).message;
        let output = |(session, _): &(usize, SystemTime)| UnreadOutput {
            worker: format!("keep-{session}"),
            text: if has_faults { message.to_owned() } else { String::new() },
            written,
        };
        self.members.iter().map(output).collect()
    }

    fn mark_read(&mut self, _: &str) {}

    fn start(&mut self, _: Command, _: &HashSet<&str>) -> io::Result<(String, u32)> {
        if !self.is_alive() {
            return Err(io::ErrorKind::Other.into());
        }
        let simulation = &mut *self.system.machine.lock();
        let Keeping { sessions, own_sessions, .. } = keeping(simulation);
        *sessions += 1;
        own_sessions.push(*sessions);
        let (session, pipeline) = (*sessions, &mut simulation.pipeline);
        let pid = pipeline.start_launcher(u32::MAX);
        pipeline.job_mut(pid).session = Some(session);
        let process = pipeline.world.processes.iter_mut().find(|process| process.pid == pid);
        process.unwrap().parent = Some(self.system.pid);
        self.members.push((session, pipeline.world.now()));
        let (alive, wanted) =
            (pipeline.jobs.iter().filter(is_launcher).count(), simulation.workers);
        let within = require(alive <= wanted, || format!("{alive} workers run, and not {wanted}"));
        simulation.breach = simulation.breach.take().or(within.err());
        Ok((format!("keep-{session}"), pid))
    }

    fn tend(&mut self) -> Vec<Ended> {
        let pipeline = &self.system.machine.lock().pipeline;
        let has_ended = |(session, _): &mut (usize, SystemTime)| {
            in_session(pipeline, *session).find(is_launcher).is_none()
        };
        let ended: Vec<_> = self.members.extract_if(.., has_ended).collect();
        self.ended.extend(&ended);
        let told = |(session, started)| Ended {
            was_killed: false,
            id: format!("keep-{session}"),
            exit_code: Some(if pipeline.faults == pipeline.silent_agents { 0 } else { 137 }),
            lifetime: Lifetime::new(started..=pipeline.world.now(), false),
        };
        ended.into_iter().map(told).collect()
    }

    fn forget_empty_sessions(&mut self) {
        let pipeline = &self.system.machine.lock().pipeline;
        self.ended.retain(|(session, _)| in_session(pipeline, *session).next().is_some());
    }

    /// As if no process heeded the first signal.
    fn stop(&mut self, _: Option<&str>) -> Vec<Lifetime> {
        if !self.is_alive() {
            return Vec::new();
        }
        self.forget_empty_sessions();
        let stopped: Vec<_> = self.members.drain(..).chain(self.ended.drain(..)).collect();
        let is_stopped = |job: &Job| stopped.iter().any(|(own, _)| job.session == Some(*own));
        let Simulation { pipeline, keeping: Some(keeping), .. } = &mut *self.system.machine.lock()
        else {
            unreachable!()
        };
        if pipeline.jobs.iter().any(is_stopped) {
            let has_item = |job: &Job| matches!(job.script, Script::Agent(..)) && is_stopped(job);
            keeping.has_stopped_sound_work |=
                pipeline.faults == 0 && pipeline.jobs.iter().any(has_item);
            pipeline.kill(is_stopped);
        }
        keeping.stops.push(pipeline.jobs.is_empty().then_some(pipeline.faults));
        let now = pipeline.world.now();
        let lifetime = |(_, started)| Lifetime::new(started..=now, true);
        stopped.into_iter().map(lifetime).collect()
    }

    fn settle(&self, _: &[WorkerRow]) {}
}

struct SimulatedStore(InMemory<Seat>);

impl KeeperStore for SimulatedStore {
    fn begin(&self, log_offset: u64) -> Result<Option<KeeperRecord>, Error> {
        let mut simulation = self.0.machine.lock();
        let stored = &mut keeping(&mut simulation).log_offset;
        let killed = stored.replace(stored.unwrap_or(log_offset));
        Ok(killed.map(|log_offset| KeeperRecord {
            machine_id: None,
            process: None,
            pid: 1,
            host: String::new(),
            log_offset,
        }))
    }

    fn end(&mut self) -> Result<(), Error> {
        self.0.sleep(Duration::ZERO)?;
        keeping(&mut self.0.machine.lock()).log_offset = None;
        Ok(())
    }

    fn append(&self, _: &Event) -> io::Result<()> {
        Ok(())
    }

    fn save_status(&self, _: &KeeperStatus) -> Result<(), Error> {
        Ok(())
    }

    fn save_copy(&self, _: &std::path::Path, _: &[u8], _: Stat) -> io::Result<()> {
        Ok(())
    }

    fn is_asked_to_stop(&self) -> bool {
        false
    }
}

pub struct KeeperEnd {
    exit_code: Result<u8, Error>,
    last_words: String,
    began_after_faults: bool,
}

pub fn keep(system: &InMemory<Seat>) -> KeeperEnd {
    let seat: &Arc<Seat> = &system.machine;
    let (workers, began_after_faults) = {
        let mut simulation = seat.lock();
        let Keeping { own_sessions, stops, .. } = keeping(&mut simulation);
        (*own_sessions, *stops) = Default::default();
        (simulation.workers, simulation.faults.are_over(&simulation.pipeline))
    };
    let options = KeepOptions {
        command: vec!["worker".into()],
        pause: Duration::from_secs(20),
        ..KeepOptions::new(workers)
    };
    let mut last_words = String::new();
    let on_update = &mut |news: KeeperUpdate<'_>| {
        let KeeperUpdate::Event(event) = news else { return };
        let mut simulation = seat.lock();
        simulation.pipeline.note(|| format!("keeper {}: {}", system.pid, event.message));
        // What made topics fail in a row has passed by then.
        if event.kind == "trying" && simulation.pipeline.world.elapsed > TIME_OF_FAULTS {
            let bad_topic = keeping(&mut simulation).bad_topic;
            let outcome =
                |index| if Some(index) == bad_topic { Outcome::Failed } else { Outcome::Done };
            let outcomes = &mut simulation.pipeline.outcomes;
            *outcomes = (0..outcomes.len()).map(outcome).collect();
        }
        let keeping = keeping(&mut simulation);
        let cause = event.cause.map(|cause| format!(" for {cause:?}")).unwrap_or_default();
        *keeping.events.entry(format!("keepers told of `{}`{cause}", event.kind)).or_default() += 1;
        keeping.has_stopped_sound_work &=
            !["paused", "trial-failed"].contains(&event.kind.as_str());
        last_words.clone_from(&event.message);
    };
    let pool = SimulatedPool { system: system.clone(), members: Vec::new(), ended: Vec::new() };
    let report = invariants::doctor(system).keep_pool(
        &RUN,
        &options,
        KeepFrontEnd { consent: &mut |_| Ok(()), on_update, warn: |_| () },
        Box::new(pool),
        &|| Ok(Box::new(SimulatedStore(system.clone()))),
    );
    KeeperEnd { exit_code: report.map(|report| report.exit_code), last_words, began_after_faults }
}

fn is_from_the_future(pipeline: &Pipeline, lock: &Stamp) -> bool {
    let is_there = |path| pipeline.world.files.get(&at(path)).is_ok_and(|node| node.stamp == *lock);
    [STATE_LOCK, CLAIM_LOCK].into_iter().any(is_there)
        && lock.modified > pipeline.world.now() + time::CLOCK_TOLERANCE
}

/// For a keeper that was not killed. Says whether it has seen the run through.
pub fn judge(simulation: &mut Simulation, end: KeeperEnd) -> Result<bool, Breach> {
    let Simulation { pipeline, keeping: Some(keeping), .. } = simulation else { unreachable!() };
    let mut left = keeping.own_sessions.iter().flat_map(|own| in_session(pipeline, *own));
    require(left.next().is_none(), || "a keeper has left a worker behind".to_owned())?;
    require(!keeping.has_stopped_sound_work, || "a keeper has ended sound work".to_owned())?;
    let Ok(exit_code @ (0 | 1)) = end.exit_code else {
        if pipeline.dead_locks.iter().any(|lock| is_from_the_future(pipeline, lock)) {
            return Err(Breach::StatedLimit("the clock steps back over a dead lock"));
        }
        let KeeperEnd { exit_code, last_words, began_after_faults } = end;
        let why = || format!("a keeper ended with {exit_code:?} for no fault: {last_words}");
        return require(pipeline.faults > 0 && !began_after_faults, why).map(|()| false);
    };
    // It stops its workers once to finish, and once more as it ends. What happens between is beyond it.
    if keeping.stops.iter().rev().nth(1) != Some(&Some(pipeline.faults)) {
        return Ok(false);
    }
    let has_failures = invariants::topics(pipeline, "failed").next().is_some();
    require(exit_code == u8::from(has_failures), || format!("a keeper exits {exit_code}"))?;
    invariants::is_worked_off(pipeline).map(|()| true)
}

//! What goes wrong in a seeded run.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::pipeline::Pipeline;
use super::scripts::{CLAIM_LOCK, STATE_LOCK, Script, at};
use super::seeded::uneven;
use crate::model::Lifetime;
use crate::sys::Removal;
use crate::tests::memory::files::Change;
use crate::tests::memory::shifted;
use crate::tests::memory::system::Call;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    WorkerKills,
    DoctorKills,
    SecondDoctor,
    Suspensions,
    /// Other programs take the pids of dead workers.
    ReusedPids,
    ClockSteps,
    FailedWrites,
    /// The doctors are on another host, and the run is on NFS.
    StaleCaches,
    /// `requeue.sh`, which leaves `findings_passed` too high.
    Requeues,
    /// An operator's `rmdir` of a dead lock.
    LocksClearedByHand,
    /// The doctors have a pid namespace of their own, and are given no flag.
    Sandbox,
}

use Fault::*;

pub const ALL: [Fault; 11] = [
    WorkerKills,
    DoctorKills,
    SecondDoctor,
    Suspensions,
    ReusedPids,
    ClockSteps,
    FailedWrites,
    StaleCaches,
    Requeues,
    LocksClearedByHand,
    Sandbox,
];

pub struct Faults {
    /// The kinds that this run has, and how often each has struck.
    pub counts: BTreeMap<Fault, usize>,
    pub ended_workers: Vec<Lifetime>,
    pub have_stopped: bool,
    suspended_until: BTreeMap<u32, Duration>,
}

impl Faults {
    /// A run has only some kinds, since one fault can hide another.
    pub fn choose(random: &mut Rng) -> Self {
        let mut kinds: Vec<Fault> = ALL
            .into_iter()
            .filter(|kind| *kind != Sandbox)
            .filter(|kind| {
                random.u8(..10)
                    < match kind {
                        WorkerKills => 7,
                        StaleCaches => 2,
                        _ => 3,
                    }
            })
            .collect();
        // Out of sight, only ages tell. That they mislead if a worker stands still or the clock steps is a stated limit.
        let misleads_ages = |kind: &Fault| matches!(kind, Suspensions | ClockSteps);
        if kinds.contains(&StaleCaches) {
            kinds.retain(|kind| !misleads_ages(kind));
        } else if !kinds.iter().any(misleads_ages) && random.clone().bool() {
            kinds.push(Sandbox);
        }
        let counts = kinds
            .into_iter()
            .map(|kind| (kind, usize::from(matches!(kind, SecondDoctor | StaleCaches | Sandbox))))
            .collect();
        Self {
            counts,
            ended_workers: Vec::new(),
            have_stopped: false,
            suspended_until: BTreeMap::new(),
        }
    }

    pub fn has(&self, kind: Fault) -> bool {
        self.counts.contains_key(&kind)
    }

    /// A script that was suspended can outlast the time of faults, and then wait for a dead lock that may be its own.
    pub fn are_over(&self, pipeline: &Pipeline) -> bool {
        self.have_stopped && (!self.has(Suspensions) || pipeline.jobs.is_empty())
    }

    fn strikes(&mut self, kind: Fault, random: &mut Rng, one_in: u32) -> bool {
        let count =
            self.counts.get_mut(&kind).filter(|_| !self.have_stopped && random.u32(..one_in) == 0);
        count.map(|count| *count += 1).is_some()
    }

    pub fn not_before(&self, pid: u32, due: Duration) -> Duration {
        self.suspended_until.get(&pid).map_or(due, |until| due.max(*until))
    }

    pub fn resume_due(&mut self, pipeline: &mut Pipeline) {
        self.suspended_until
            .retain(|pid, until| *until > pipeline.world.elapsed && pipeline.job(*pid).is_some());
        for process in &mut pipeline.world.processes {
            process.is_suspended = self.suspended_until.contains_key(&process.pid);
        }
    }

    /// At any moment.
    pub fn strike(&mut self, pipeline: &mut Pipeline, random: &mut Rng) {
        if let Some((pid, worker)) = random.choice(&pipeline.jobs).map(|job| (job.pid, job.worker))
        {
            if self.strikes(WorkerKills, random, 3) {
                let (started, reach) = (
                    pipeline.world.processes.iter().map(|process| process.started).min(),
                    random.u8(..4),
                );
                pipeline.kill(|job| {
                    [job.pid == pid, job.pid == pid, job.worker == worker, true][usize::from(reach)]
                });
                self.ended_workers.extend(
                    started.map(|started| {
                        Lifetime::new(started..=pipeline.world.now(), random.bool())
                    }),
                );
            } else if self.strikes(Suspensions, random, 4) {
                let until = pipeline.world.elapsed + uneven(random, Duration::from_secs(900));
                pipeline.fault(|| format!("the worker of {pid} is suspended until {until:?}"));
                self.suspended_until.extend(
                    pipeline
                        .jobs
                        .iter()
                        .filter(|job| job.worker == worker)
                        .map(|job| (job.pid, until)),
                );
            }
        }
        if pipeline.world.processes.len() < 60 && self.strikes(ReusedPids, random, 2) {
            for _ in 0..5 {
                pipeline.add_process(None, &["sleep".to_owned()]);
            }
        }
        if pipeline.world.clock_offset.abs() < 20_000 && self.strikes(ClockSteps, random, 6) {
            let step =
                random.choice([2, 5, 60, 3600]).unwrap() * if random.bool() { 1 } else { -1 };
            pipeline.note(|| format!("the clock steps by {step} s"));
            pipeline.world.clock_offset += step;
            pipeline.jobs.iter_mut().for_each(|job| job.seems_younger |= step > 0);
            pipeline
                .world
                .processes
                .iter_mut()
                .for_each(|process| process.started = shifted(process.started, step));
        }
        let done = pipeline
            .world
            .files
            .inside(&at("topics/done"))
            .map(|(name, _)| at(&format!("topics/done/{name}")));
        let done = random.choice(
            done.filter(|topic| topic.len() < 150 && !topic.contains("-tmp.")).collect::<Vec<_>>(),
        );
        if let Some(topic) = done.filter(|_| self.strikes(Requeues, random, 6)) {
            pipeline.fault(|| "requeue.sh is called".to_owned());
            pipeline.start(Script::Requeue(topic), None);
        }
    }

    /// Just before a doctor's call. Gives the fault by which that call is not made.
    pub fn at_call(
        &mut self,
        pipeline: &mut Pipeline,
        random: &mut Rng,
        call: Call<'_>,
    ) -> Option<Fault> {
        for lock in [STATE_LOCK, CLAIM_LOCK]
            .into_iter()
            .filter(|_| self.has(LocksClearedByHand))
            .map(at)
            .collect::<Vec<_>>()
        {
            let is_dead = pipeline
                .world
                .files
                .get(&lock)
                .is_ok_and(|node| pipeline.dead_locks.contains(&node.stamp));
            if is_dead
                && self.strikes(
                    LocksClearedByHand,
                    random,
                    if matches!(call, Call::Change(_)) { 4 } else { 1000 },
                )
            {
                pipeline.fault(|| format!("{lock} is cleared by hand"));
                pipeline.world.change(&Change::Remove(lock, Removal::EmptyFolder), 0).unwrap();
            }
        }
        let is_change = matches!(call, Call::Change(_));
        let fault = [DoctorKills, FailedWrites]
            .into_iter()
            .find(|kind| is_change && self.strikes(*kind, random, 40))?;
        pipeline.fault(|| format!("{fault:?} strikes the doctor's next call"));
        Some(fault)
    }

    /// How long a doctor is suspended before this call.
    pub fn stall(&mut self, pipeline: &mut Pipeline, random: &mut Rng, call: Call<'_>) -> Duration {
        let one_in = if matches!(call, Call::Change(_) | Call::Processes(_)) { 60 } else { 2000 };
        if !self.strikes(Suspensions, random, one_in) {
            return Duration::ZERO;
        }
        let length = uneven(random, Duration::from_secs(100));
        pipeline.note(|| format!("the doctor is suspended for {length:?}"));
        length
    }
}

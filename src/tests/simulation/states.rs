//! The states of a small world, each made once, with the steps that lead from one to another.

use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::invariants::{self, Breach, Witness};
use super::pipeline::{Pipeline, described};
use crate::base::Error;
use crate::model::Report;
use crate::tests::memory::World;
use crate::tests::memory::files::{Change, fingerprint};
use crate::tests::memory::system::{Call, ScanStep, Wanted};

pub const DOCTOR: u32 = 2;
/// Any sleep may take longer than it asks. This long a one ends a wait, which could else have a hundred looks.
const SHORTEST_SLEEP: Duration = Duration::from_millis(2100);

pub type Id = usize;

/// What leads from one state to another.
#[derive(Debug, Clone)]
enum Event {
    Step(u32),
    /// A worker with all that it has started.
    Kill(u32),
    /// With the change that it makes, if any.
    Doctor(Option<Change>),
}

impl Event {
    fn apply(&self, pipeline: &mut Pipeline) {
        match self {
            Self::Step(pid) => pipeline.step(*pid),
            Self::Kill(worker) => pipeline.kill(|job| job.worker == *worker),
            Self::Doctor(Some(change)) => {
                pipeline.note(|| format!("doctor: {}", described(change)))
            }
            Self::Doctor(None) => {}
        }
    }
}

/// Steps take no time.
#[derive(Debug, Clone, Copy, Default)]
pub struct Timing {
    /// How much later the doctor starts, so that a repair need not wait for an age.
    pub age: Duration,
    /// Whether the doctor's second look comes at once. Then a diagnosis can have three, and else two.
    pub has_three_looks: bool,
    /// If not, all files and processes of the workers bear one time.
    pub workers_clock_runs: bool,
}

impl Timing {
    pub fn of(self, call: Call<'_>) -> Duration {
        match call {
            Call::Sleep(duration) if !(duration.is_zero() && self.has_three_looks) => {
                duration.max(SHORTEST_SLEEP)
            }
            _ => Duration::ZERO,
        }
    }
}

pub fn changes_the_world(call: Call<'_>) -> bool {
    matches!(call, Call::Change(_) | Call::Processes(ScanStep::List | ScanStep::Read))
}

/// Stands for what a read would tell the doctor, and for no more.
fn answer(world: &World, call: Call<'_>) -> u64 {
    match call {
        Call::Read(path) => fingerprint(world.files.get(path).ok()),
        Call::Stat(path) => fingerprint(world.files.get(path).ok().map(|node| {
            (node.stamp.id, node.stamp.modified, node.stamp.changed, node.content.len())
        })),
        Call::List(path, Wanted(wanted)) => {
            let names = world.files.inside(path).filter(|(name, _)| wanted(name.as_ref()));
            names.fold(world.files.has(path).into(), |sum, (name, _)| fingerprint((sum, name)))
        }
        Call::Processes(ScanStep::HasPid(pid)) => {
            world.processes.iter().any(|process| process.pid == pid).into()
        }
        _ => 0,
    }
}

pub struct State {
    pub pipeline: Pipeline,
    witness: Witness,
    /// The first way to it.
    from: Option<(Id, Event)>,
    next: Option<Vec<Id>>,
    is_judged: bool,
}

#[derive(Default)]
pub struct States {
    pub all: Vec<State>,
    pub timing: Timing,
    by_fingerprint: HashMap<u64, Id>,
    after_calls: HashMap<(u64, Id), (u64, Id)>,
    good_endings: HashSet<u64>,
}

impl States {
    pub fn new(first: Pipeline, timing: Timing) -> Self {
        let first = if timing.workers_clock_runs { first } else { first.just_made() };
        let mut states = Self { timing, ..Self::default() };
        states.add(first, Witness::default(), None);
        states
    }

    fn add(&mut self, pipeline: Pipeline, witness: Witness, from: Option<(Id, Event)>) -> Id {
        let print = fingerprint((pipeline.fingerprint(), &witness));
        *self.by_fingerprint.entry(print).or_insert_with(|| {
            self.all.push(State { pipeline, witness, from, next: None, is_judged: false });
            self.all.len() - 1
        })
    }

    fn copy(&self, id: Id) -> (Pipeline, Witness) {
        (self.all[id].pipeline.clone(), self.all[id].witness.clone())
    }

    pub fn aged(&mut self, id: Id) -> Id {
        let (mut pipeline, witness) = self.copy(id);
        pipeline.world.elapsed += self.timing.age * self.timing.workers_clock_runs.into();
        self.add(pipeline, witness, Some((id, Event::Doctor(None))))
    }

    /// Where one step of a worker leads, or the one kill.
    pub fn next(&mut self, id: Id) -> &[Id] {
        if self.all[id].next.is_none() {
            let (pipeline, witness) = self.copy(id);
            let victims =
                pipeline.jobs.iter().filter(|job| job.pid == job.worker && pipeline.faults == 0);
            // The workers are alike, so the first may as well begin.
            let most = if pipeline.jobs.iter().all(|job| job.is_new()) { 1 } else { usize::MAX };
            let steps = pipeline.runnable().take(most).map(Event::Step);
            let next = steps.chain(victims.map(|job| Event::Kill(job.pid))).map(|event| {
                let mut later = pipeline.clone();
                event.apply(&mut later);
                self.add(later, witness.clone(), Some((id, event)))
            });
            self.all[id].next = Some(next.collect());
        }
        self.all[id].next.as_deref().unwrap()
    }

    /// What the doctor is told, and the state after its call.
    pub fn call(&mut self, id: Id, call: Call<'_>, name: u64) -> (u64, Id) {
        let takes_time = self.timing.workers_clock_runs && !self.timing.of(call).is_zero();
        if !changes_the_world(call) && !takes_time {
            return (answer(&self.all[id].pipeline.world, call), id);
        }
        if !self.after_calls.contains_key(&(name, id)) {
            let after = self.change(id, call);
            self.after_calls.insert((name, id), after);
        }
        self.after_calls[&(name, id)]
    }

    fn change(&mut self, id: Id, call: Call<'_>) -> (u64, Id) {
        let (mut pipeline, mut witness) = self.copy(id);
        pipeline.world.elapsed += self.timing.of(call);
        let make = |world: &mut World| match call {
            Call::Change(change) => world.change(change, DOCTOR).map(|()| 0),
            Call::Processes(ScanStep::List) => {
                world.list_pids(DOCTOR);
                Ok(0)
            }
            Call::Processes(_) => {
                Ok(world.read_listed_processes(DOCTOR).iter().fold(0, |sum, process| {
                    fingerprint((sum, process.pid, process.started, &process.arguments))
                }))
            }
            _ => Ok(0),
        };
        let made = witness.call(&mut pipeline, DOCTOR, call, make);
        let made = made.unwrap_or_else(|breach| self.fail(id, &breach));
        let change = if let Call::Change(change) = call { Some(change.clone()) } else { None };
        let after = self.add(pipeline, witness, Some((id, Event::Doctor(change))));
        (fingerprint(made.map_err(|error| error.kind())), after)
    }

    /// The report must raise no false alarm, and one fix must be enough once the workers have run to their ends.
    pub fn judge_end(&mut self, id: Id, report: &Result<Report, Error>) {
        let State { pipeline, witness, is_judged, .. } = &mut self.all[id];
        let mut judged = witness.judge_report(pipeline, report);
        if !std::mem::replace(is_judged, true) {
            let mut pipeline = pipeline.clone();
            pipeline.run_out(false);
            if self.good_endings.insert(pipeline.fingerprint_at_rest()) {
                judged = judged.and(invariants::one_fix_is_enough(&mut pipeline));
            }
        }
        judged.unwrap_or_else(|breach| self.fail(id, &breach));
    }

    /// Panics with the steps that lead to the state.
    fn fail(&self, id: Id, breach: &Breach) -> ! {
        let from = |id: Id| self.all[id].from.as_ref();
        let steps: Vec<_> = std::iter::successors(from(id), |(before, _)| from(*before)).collect();
        let mut traced = Pipeline { trace: Some(Vec::new()), ..self.copy(0).0 };
        for (before, event) in steps.into_iter().rev() {
            traced = Pipeline { trace: traced.trace, ..self.copy(*before).0 };
            event.apply(&mut traced);
        }
        panic!("{}", invariants::told(breach, &traced))
    }
}

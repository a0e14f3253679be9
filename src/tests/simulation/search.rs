//! Tries the interleavings of a small world in turn: two workers, one kill and one doctor.
//!
//! The doctor is the real code, whose state is its stack and cannot be copied, as a model checker such as
//! stateright needs. So each interleaving is run from the start. Two are the same if the doctor has had the same
//! answers and the world is in the same state, and steps that its next call cannot see are put off until one can.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::invariants::{self, Breach, Command, Witness};
use super::pipeline::{Grain, Pipeline};
use super::scripts::Outcome;
use crate::tests::memory::World;
use crate::tests::memory::files::fingerprint;
use crate::tests::memory::system::{Call, InMemory, Machine};

/// Any sleep may take longer than it asks. This long a one lets a wait have three looks, and not a hundred.
const SHORTEST_SLEEP: Duration = Duration::from_millis(2100);
const DOCTOR: u32 = 2;

#[derive(Debug, Clone)]
pub struct Search {
    pub command: Command,
    pub topics: &'static [Outcome],
    pub grain: Grain,
    /// The doctor starts in each state that the workers can reach. This is how often they then get a turn
    /// between two of its calls, before they all run to their ends.
    pub turns: u32,
    pub longest_turn: usize,
}

#[derive(Debug, Clone, Copy)]
pub enum Event {
    Step(u32),
    /// A worker with all that it has started.
    Kill(u32),
}

/// What happens before which of the doctor's calls.
pub type Schedule = Vec<(usize, Vec<Event>)>;

#[derive(Debug, Default)]
pub struct Tally {
    pub starting_states: usize,
    pub interleavings: usize,
}

fn apply(pipeline: &mut Pipeline, event: Event) {
    match event {
        Event::Step(pid) => pipeline.step(pid),
        Event::Kill(worker) => pipeline.kill(|job| job.worker == worker),
    }
}

/// Each other state that the workers can reach in so many steps, with a shortest way to it.
fn reachable(from: &Pipeline, most_steps: usize) -> Vec<(Pipeline, u64, Vec<Event>)> {
    let (mut found, mut seen) =
        (vec![(from.clone(), 0, Vec::new())], HashSet::from([from.fingerprint()]));
    let mut next = 0;
    while let Some((state, _, way)) =
        found.get(next).filter(|(.., way)| way.len() < most_steps).cloned()
    {
        let workers = state.jobs.iter().filter(|job| job.pid == job.worker && state.faults == 0);
        // The two workers are alike, so the first may as well begin.
        let events = state.runnable().take(if state.jobs.iter().all(|job| job.is_new()) {
            1
        } else {
            usize::MAX
        });
        for event in events.map(Event::Step).chain(workers.map(|job| Event::Kill(job.pid))) {
            let mut later = state.clone();
            apply(&mut later, event);
            let print = later.fingerprint();
            if seen.insert(print) {
                found.push((later, print, [&way[..], &[event]].concat()));
            }
        }
        next += 1;
    }
    found.split_off(1)
}

/// Stands for what the call would tell the doctor.
fn answer(world: &World, call: Call<'_>) -> u64 {
    let node = |path| fingerprint(world.files.get(path).ok());
    match call {
        Call::Stat(path) | Call::Read(path) => node(path),
        Call::List(path) => world
            .files
            .inside(path)
            .fold(world.files.has(path).into(), |sum, (name, _)| fingerprint((sum, name))),
        Call::Processes => world.processes.iter().fold(0, |sum, process| {
            fingerprint((sum, process.pid, process.started, &process.arguments))
        }),
        Call::Change(change) => change.paths().fold(0, |sum, path| fingerprint((sum, node(path)))),
        Call::DoctorLock | Call::Sleep(_) => 0,
    }
}

/// What is known across interleavings.
#[derive(Default)]
struct Frontier {
    waiting: VecDeque<Schedule>,
    /// By the doctor's answers so far and the world's state. The first to get there has the most turns left.
    seen: HashSet<u64>,
}

struct Interleaving {
    search: Search,
    pipeline: Pipeline,
    witness: Witness,
    schedule: Schedule,
    calls: usize,
    answers: u64,
    breach: Option<Breach>,
    frontier: Frontier,
    /// For the state with this fingerprint.
    turns: (u64, Vec<(Pipeline, u64, Vec<Event>)>),
}

impl Interleaving {
    /// Notes the interleavings that differ from this one by a turn before this call.
    fn branch(&mut self, call: Call<'_>, own_answer: u64) {
        let (print, Frontier { waiting, seen }) = (self.pipeline.fingerprint(), &mut self.frontier);
        seen.insert(fingerprint((self.answers, print)));
        if self.turns.0 != print {
            self.turns = (print, reachable(&self.pipeline, self.search.longest_turn));
        }
        let affects_workers = matches!(call, Call::Change(change) if change.paths().any(|path| !path.contains("/.health")));
        for (later, print, way) in &self.turns.1 {
            if (affects_workers || answer(&later.world, call) != own_answer)
                && seen.insert(fingerprint((self.answers, print)))
            {
                waiting.push_back([&self.schedule[..], &[(self.calls, way.clone())]].concat());
            }
        }
    }
}

impl Machine for Mutex<Interleaving> {
    fn call<T>(
        &self,
        call: Call<'_>,
        make: impl FnOnce(&mut World) -> io::Result<T>,
    ) -> io::Result<T> {
        let own = &mut *self.lock().unwrap();
        if own.breach.is_some() {
            return Err(io::ErrorKind::Other.into());
        }
        own.calls += 1;
        let events = own
            .schedule
            .iter()
            .filter(|(call, _)| *call == own.calls)
            .flat_map(|(_, events)| events);
        events.for_each(|event| apply(&mut own.pipeline, *event));
        if own.schedule.len() <= own.search.turns as usize {
            let own_answer = answer(&own.pipeline.world, call);
            if own.schedule.iter().all(|(call, _)| *call < own.calls) {
                own.branch(call, own_answer);
            }
            own.answers = fingerprint((own.answers, own_answer));
        }
        if let Call::Sleep(duration) = call {
            own.pipeline.world.elapsed +=
                if duration.is_zero() { duration } else { duration.max(SHORTEST_SLEEP) };
        }
        own.witness.call(&mut own.pipeline, DOCTOR, call, make).unwrap_or_else(|breach| {
            own.breach = Some(breach);
            Err(io::ErrorKind::Other.into())
        })
    }

    fn peek<T>(&self, look: impl FnOnce(&World) -> T) -> T {
        look(&self.lock().unwrap().pipeline.world)
    }
}

impl Search {
    fn world(&self) -> Pipeline {
        let mut pipeline = Pipeline::new(self.topics, self.grain);
        pipeline.start_launcher(self.topics.len() as u32 - 1);
        pipeline.start_launcher(self.topics.len() as u32 - 1);
        pipeline
    }

    /// The first entry of the schedule comes before the doctor's start.
    fn run(
        &self,
        mut pipeline: Pipeline,
        schedule: Schedule,
        frontier: &mut Frontier,
    ) -> (Pipeline, Result<(), Breach>) {
        schedule[0].1.iter().for_each(|event| apply(&mut pipeline, *event));
        let (witness, lent) = (Witness::new(&pipeline), std::mem::take(frontier));
        let interleaving = Interleaving {
            search: self.clone(),
            pipeline,
            witness,
            schedule,
            calls: 0,
            answers: 0,
            breach: None,
            frontier: lent,
            turns: Default::default(),
        };
        let system =
            InMemory { machine: Arc::new(Mutex::new(interleaving)), pid: DOCTOR, cache: None };
        let report = self.command.run(&system);
        let ended = Arc::into_inner(system.machine).unwrap().into_inner().unwrap();
        *frontier = ended.frontier;
        let result =
            ended.breach.map_or_else(|| ended.witness.judge_report(&ended.pipeline, &report), Err);
        (ended.pipeline, result)
    }

    /// Panics with its trace if an invariant breaks.
    pub fn replay(&self, schedule: Schedule) {
        let world = Pipeline { trace: Some(Vec::new()), ..self.world() };
        let (mut pipeline, result) = Self { turns: 0, ..self.clone() }.run(
            world,
            schedule.clone(),
            &mut Frontier::default(),
        );
        if let Err(breach) = result.and_then(|()| invariants::one_fix_is_enough(&mut pipeline)) {
            panic!(
                "{self:?} with the schedule {schedule:?}: {}",
                invariants::told(&breach, &pipeline)
            );
        }
    }

    pub fn explore(&self) -> Tally {
        let world = self.world();
        let starts =
            reachable(&world, usize::MAX).into_iter().map(|(.., way)| way).chain([Vec::new()]);
        let mut frontier =
            Frontier { waiting: starts.map(|way| vec![(0, way)]).collect(), ..Frontier::default() };
        let (mut tally, mut endings) =
            (Tally { starting_states: frontier.waiting.len(), interleavings: 0 }, HashMap::new());
        while let Some(schedule) = frontier.waiting.pop_front() {
            let (mut pipeline, result) = self.run(world.clone(), schedule.clone(), &mut frontier);
            pipeline.run_out(false);
            let ends_well = *endings
                .entry(pipeline.fingerprint_at_rest())
                .or_insert_with(|| invariants::one_fix_is_enough(&mut pipeline).is_ok());
            if result.is_err() || !ends_well {
                self.replay(schedule);
                panic!("{result:?} did not happen again in a replay");
            }
            tally.interleavings += 1;
        }
        tally
    }
}

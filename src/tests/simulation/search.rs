//! Tests the interleavings of a small world: its workers, one kill and one doctor.
//!
//! The doctor's state is its stack, which a model checker such as stateright cannot copy. So the search runs it from
//! the start for each sequence of answers that its calls can get, beside the set of all states that fit them. With
//! two workers and a whole diagnosis those sequences are too many, so the workers' steps are bounded there.

use std::sync::{Arc, Mutex};

use super::explorer::{Explorer, each_run};
use super::invariants::Command;
use super::pipeline::{Grain, Pipeline};
use super::possible::{Bound, Possible};
use super::scripts::Outcome;
use super::states::{DOCTOR, States, Timing};
use crate::model::RepairOutcome;
use crate::tests::memory::system::InMemory;

#[derive(Debug, Clone)]
pub struct Search {
    pub command: Command,
    pub workers: usize,
    pub topics: &'static [Outcome],
    pub grain: Grain,
    /// The doctor starts in each state that the workers can reach. With no bound, they may then do anything between any two of its calls.
    pub bound: Option<Bound>,
    pub timing: Timing,
}

#[derive(Debug, Default)]
pub struct Tally {
    pub states: usize,
    pub runs: usize,
    pub runs_with_repairs: usize,
}

impl Search {
    fn states(&self) -> States {
        let mut pipeline = Pipeline::new(self.topics, self.grain);
        for _ in 0..self.workers {
            pipeline.start_launcher((self.topics.len() + 1 - self.workers) as u32);
        }
        States::new(pipeline, self.timing)
    }

    /// Panics with a trace if an invariant breaks.
    pub fn explore(&self) -> Tally {
        let mut states = self.states();
        let starts = Possible::with_later(vec![Possible { state: 0, turns: 0 }], &mut states, None);
        let aged = |start: Possible| Possible { state: states.aged(start.state), ..start };
        let starts: Vec<Possible> = starts.into_iter().map(aged).collect();
        let mut tally = Tally::default();
        let explorer = Explorer::new(states, starts, self.bound);
        let system = InMemory {
            machine: Arc::new(Mutex::new(explorer)),
            pid: DOCTOR,
            cache: None,
            is_sandboxed: false,
        };
        each_run(
            &system.machine,
            || self.command.run(&system),
            |states, report, ends| {
                ends.iter().for_each(|end| states.judge_end(end.state, &report));
                let mut repairs = report.iter().flat_map(|report| &report.repairs);
                tally.runs += 1;
                tally.runs_with_repairs +=
                    usize::from(repairs.any(|repair| repair.outcome == RepairOutcome::Applied));
            },
        );
        tally.states = system.machine.lock().unwrap().states.all.len();
        tally
    }
}

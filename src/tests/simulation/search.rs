//! Tests the interleavings of a small world: its workers, one kill and one doctor.

use std::fmt;
use std::sync::{Arc, Mutex};

use super::explorer::{Explorer, each_run};
use super::invariants::Command;
use super::pipeline::{Grain, Pipeline};
use super::possible::{Bound, Possible};
use super::scripts::Outcome;
use super::states::{DOCTOR, States, Timing};
use crate::base::Error;
use crate::model::{RepairOutcome, Report};
use crate::tests::memory::system::InMemory;

/// The doctor starts in each state that the workers can reach. This is what they do then.
#[derive(Debug, Clone, Copy)]
pub enum Reach {
    /// Anything, between any two of its calls.
    Everything,
    /// The same, with no use of what the doctor says that it keeps.
    EverythingUnmerged,
    Within(Bound),
}

#[derive(Debug, Clone)]
pub struct Search {
    pub command: Command,
    pub workers: usize,
    pub topics: &'static [Outcome],
    pub grain: Grain,
    pub reach: Reach,
    pub timing: Timing,
}

#[derive(Default)]
pub struct Tally {
    pub starting_states: usize,
    pub states: usize,
    /// Those that it has said it keeps.
    pub states_of_the_doctor: usize,
    pub runs: usize,
    pub reports: usize,
    pub reports_with_repairs: usize,
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { starting_states, states, states_of_the_doctor, runs, reports, .. } = self;
        write!(out, "{starting_states} starts, {states} states of the world and ")?;
        write!(out, "{states_of_the_doctor} of the doctor, {runs} runs, {reports} reports, ")?;
        write!(out, "{} with repairs", self.reports_with_repairs)
    }
}

impl Search {
    fn states(&self) -> States {
        let mut pipeline = Pipeline::new(self.topics, self.grain);
        for _ in 0..self.workers {
            pipeline.start_launcher((self.topics.len() + 1 - self.workers) as u32);
        }
        States::new(pipeline, self.timing)
    }

    /// Panics with a trace if an invariant breaks. `visit` gets each report, with each state in which it is given.
    pub fn explore(&self, mut visit: impl FnMut(&Result<Report, Error>, &Pipeline)) -> Tally {
        let mut states = self.states();
        let starts = Possible::with_later(vec![Possible::from((0, 0))], &mut states, None);
        let aged = |start: Possible| Possible { state: states.aged(start.state), ..start };
        let starts: Vec<Possible> = starts.into_iter().map(aged).collect();
        let bound = if let Reach::Within(bound) = self.reach { Some(bound) } else { None };
        let explorer = Explorer::new(states, bound, matches!(self.reach, Reach::Everything));
        let system = InMemory {
            machine: Arc::new(Mutex::new(explorer)),
            pid: DOCTOR,
            cache: None,
            is_sandboxed: false,
        };
        let mut tally = Tally { starting_states: starts.len(), ..Tally::default() };
        let run = || self.command.run(&system);
        each_run(&system.machine, starts, run, |explorer, report, ends| {
            for end in ends.iter().map(|possible| possible.state) {
                explorer.states.judge_end(end, &report);
                visit(&report, &explorer.states.all[end].pipeline);
            }
            let mut repairs = report.iter().flat_map(|report| &report.repairs);
            tally.reports += 1;
            tally.reports_with_repairs +=
                usize::from(repairs.any(|repair| repair.outcome == RepairOutcome::Applied));
        });
        let explorer = system.machine.lock().unwrap();
        Tally {
            states: explorer.states.all.len(),
            states_of_the_doctor: explorer.merged_count,
            runs: explorer.run_count,
            ..tally
        }
    }
}

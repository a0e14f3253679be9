//! The searches that are made.
//!
//! The doctor starts in each state that the workers can reach. They may take steps, or be killed, between any two
//! of its calls.
//!
//! | World | Commands | Interleavings | Time |
//! |---|---|---|---|
//! | two or three topics | `heal` | all | short |
//! | one worker and one topic | `--fix`, `recover`, `retry` | all | short |
//! | two topics | all but `heal` | one turn of the workers: up to 8 steps in a diagnosis, and else 3 | long |
//! | three topics; or two, with a step for each system call | `recover` | the workers stand still | long |
//!
//! Steps take no time, and a sleep takes at least 2.1 s. In short time, a diagnosis has at most two looks, and all
//! files and processes of the workers bear one time. In long time it has three, and their times follow the
//! doctor's sleeps. Other timings are left to the seeded runs.

use std::time::Duration;

use rayon::prelude::*;

use super::invariants::Command::{self, Diagnose, Fix, Heal, Recover, Retry};
use super::pipeline::Grain;
use super::possible::Bound;
use super::scripts::Outcome::{Done, Failed, Requeue};
use super::search::Search;
use super::states::Timing;
use crate::model::Lifetime;
use crate::tests::memory::start;

/// Every lock is old enough to be removed, if its owner has gone.
const SHORT: Timing =
    Timing { age: Duration::from_secs(31), has_three_looks: false, workers_clock_runs: false };
const LONG: Timing = Timing { has_three_looks: true, workers_clock_runs: true, ..SHORT };

const SMALL: Search = Search {
    command: Recover,
    workers: 2,
    topics: &[Done, Failed],
    grain: Grain::Move,
    bound: None,
    timing: SHORT,
};

fn within(turns: usize, steps_in_a_turn: usize) -> Search {
    Search { bound: Some(Bound { turns, steps_in_a_turn }), timing: LONG, ..SMALL }
}

/// As if a worker had died that lived all the while.
fn keep() -> Command {
    let span = start()..=start() + Duration::from_secs(3600);
    Command::Keep(vec![Lifetime::new(span, false)])
}

fn explore(searches: Vec<Search>) {
    searches.into_iter().par_bridge().for_each(|search| {
        let tally = search.explore();
        println!("{search:?}: {tally:?}");
        assert!(tally.runs_with_repairs > 0 || matches!(search.command, Diagnose));
    });
}

#[test]
fn a_recovery_from_each_state_of_a_small_world() {
    explore(vec![Search { topics: &[Done, Done], ..within(0, 0) }]);
}

#[test]
fn every_interleaving_of_a_heal() {
    explore(vec![Search { command: Heal, ..SMALL }]);
}

#[test]
#[ignore = "takes minutes"]
fn long_search_beside_one_worker() {
    let alone = |command, topics| Search { command, workers: 1, topics, ..SMALL };
    explore(vec![alone(Recover, &[Done]), alone(Fix, &[Requeue]), alone(Retry, &[Failed])]);
}

#[test]
#[ignore = "takes minutes"]
fn long_search_of_other_worlds() {
    let three = &[Done, Requeue, Failed];
    explore(vec![
        Search { command: Heal, topics: three, ..SMALL },
        Search { topics: three, ..within(0, 0) },
        Search { topics: &[Done, Done], ..within(1, 3) },
        Search { command: Fix, ..within(1, 3) },
        Search { command: Retry, ..within(1, 3) },
        Search { command: keep(), ..within(1, 3) },
        Search { command: Diagnose, topics: &[Done, Done], ..within(1, 8) },
        Search { topics: &[Done, Done], grain: Grain::Call, ..within(0, 0) },
    ]);
}

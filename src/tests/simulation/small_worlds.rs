//! The searches that are made.

use std::collections::HashSet;
use std::time::Duration;

use rayon::prelude::*;

use super::invariants::Command::{self, Diagnose, Fix, Heal, Recover, Retry};
use super::pipeline::Grain;
use super::possible::Bound;
use super::printed::fingerprint_of;
use super::scripts::Outcome::{Done, Failed, Requeue};
use super::search::{Reach, Search};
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
    reach: Reach::Everything,
    timing: SHORT,
};

fn within(turns: usize, steps_in_a_turn: usize) -> Search {
    Search { reach: Reach::Within(Bound { turns, steps_in_a_turn }), timing: LONG, ..SMALL }
}

/// As if a worker had died that lived all the while.
fn keep() -> Command {
    let span = start()..=start() + Duration::from_secs(3600);
    Command::Keep(vec![Lifetime { span, was_stopped: false }])
}

fn explore(searches: Vec<Search>) {
    searches.into_iter().par_bridge().for_each(|search| {
        let tally = search.explore(|_, _| ());
        println!("{search:?}: {tally}");
        assert!(tally.reports_with_repairs > 0 || matches!(search.command, Diagnose));
    });
}

fn merging_loses_nothing(search: &Search) {
    let [merged, unmerged] = [Reach::Everything, Reach::EverythingUnmerged].map(|reach| {
        let mut ends = HashSet::new();
        let tally = Search { reach, ..search.clone() }.explore(|report, pipeline| {
            ends.insert((fingerprint_of(report), pipeline.fingerprint()));
        });
        println!(
            "{:?} {reach:?}: {} pairs of a report and a state; {tally}",
            search.command,
            ends.len()
        );
        ends
    });
    assert!(merged.len() > 100 && merged == unmerged, "{search:?}");
}

#[test]
fn a_recovery_from_each_state_of_a_small_world() {
    explore(vec![Search { topics: &[Done, Done], ..within(0, 0) }]);
}

#[test]
fn every_interleaving_of_a_heal_ends_the_same_with_and_without_merging() {
    merging_loses_nothing(&Search { command: Heal, ..SMALL });
}

#[test]
#[ignore = "takes minutes"]
fn long_search_with_and_without_merging() {
    for (command, topics) in [(Recover, &[Done]), (Fix, &[Requeue]), (Retry, &[Failed])] {
        merging_loses_nothing(&Search { command, workers: 1, topics, ..SMALL });
    }
}

#[test]
#[ignore = "takes half an hour"]
fn long_search_of_two_topics() {
    explore(vec![SMALL]);
}

#[test]
#[ignore = "takes minutes"]
fn long_search_of_other_worlds() {
    let three = &[Done, Requeue, Failed];
    let mut searches = vec![
        Search { command: Heal, topics: three, reach: Reach::EverythingUnmerged, ..SMALL },
        Search { topics: three, ..within(0, 0) },
        Search { topics: &[Done, Done], ..within(1, 3) },
        Search { command: Fix, ..within(1, 3) },
        Search { command: Retry, ..within(1, 3) },
        Search { command: keep(), ..within(1, 3) },
        Search { command: Diagnose, topics: &[Done, Done], ..within(1, 8) },
        Search { topics: &[Done, Done], grain: Grain::Call, ..within(0, 0) },
    ];
    let alone = |command, topics| Search { command, workers: 1, topics, timing: LONG, ..SMALL };
    searches.extend([Diagnose, Heal, Fix, Recover, keep()].map(|command| alone(command, &[Done])));
    searches.push(alone(Retry, &[Failed]));
    explore(searches);
}

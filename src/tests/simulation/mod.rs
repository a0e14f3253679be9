//! The real judge, checks, planner and repairs beside simulated workers. `scripts/simulate` makes the long runs.

mod explorer;
mod faults;
mod invariants;
mod job;
mod keeper;
mod pipeline;
mod possible;
mod real_scripts;
mod scripts;
mod search;
mod seeded;
mod small_worlds;
mod states;

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::memory::files::Change;
use invariants::Breach;
use seeded::Starter;

const STATED_LIMIT: &str = "ended at a stated limit";

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().expect(name))
}

/// Panics with the seed and a trace at the first fault.
fn simulate(
    starter: Starter,
    seeds: impl IntoParallelIterator<Item = u64>,
) -> BTreeMap<String, usize> {
    let counts = seeds.into_par_iter().panic_fuse().flat_map_iter(|seed| {
        let ended = seeded::simulate(seed, starter, false);
        let limit = match ended.breach {
            Some(Breach::StatedLimit(limit)) => Some((format!("{STATED_LIMIT}: {limit}"), 1)),
            Some(fault) => {
                let told =
                    invariants::told(&fault, &seeded::simulate(seed, starter, true).pipeline);
                panic!(
                    "SIM_FIRST_SEED={seed} SIM_SEEDS=1, with the {starter:?} and {:?}: {told}",
                    ended.faults.counts
                );
            }
            None => None,
        };
        let faults =
            ended.faults.counts.into_iter().map(|(fault, count)| (format!("{fault:?}"), count));
        let own = [
            ("seeds", 1),
            ("commands", ended.commands),
            ("sound runs", usize::from(ended.pipeline.faults == 0)),
        ];
        let events = ended.keeping.into_iter().flat_map(|keeping| keeping.events);
        faults.chain(own.map(|(name, count)| (name.to_owned(), count))).chain(events).chain(limit)
    });
    let mut sums = BTreeMap::new();
    for (name, count) in counts.collect::<Vec<_>>() {
        *sums.entry(name).or_default() += count;
    }
    println!("{sums:#?}");
    let limited = sums.iter().filter(|(name, _)| name.starts_with(STATED_LIMIT));
    let limited: usize = limited.map(|(_, count)| count).sum();
    // Such a seed tests nothing after that point.
    assert!(
        2 * limited <= sums["seeds"] || sums["seeds"] == 1,
        "most seeds ended at a stated limit"
    );
    sums
}

#[test]
fn seeded_runs() {
    let first = setting("SIM_FIRST_SEED", 0);
    simulate(Starter::Operator, first..first + setting("SIM_SEEDS", 6));
}

#[test]
fn kept_runs() {
    let first = setting("SIM_FIRST_SEED", 0);
    simulate(Starter::Keeper, first..first + setting("SIM_SEEDS", 4));
}

#[test]
fn seeds_that_have_found_faults() {
    let seeds = [
        84,   // An NFS client's cache showed a new lock as the dead one.
        1754, // The clock stepped within a look.
        4055, // The model gave a draft a name that was in use.
        4351, // A parked item was renamed beside a launcher that the clock had misdated.
        5845, // The clock stepped back under a live lock.
        7236, // A parked topic had a finding, and no verdict.
    ];
    assert_eq!(simulate(Starter::Operator, seeds).keys().find(|name| name.contains("limit")), None);
}

#[test]
fn a_keeper_waits_out_a_lock_from_the_future() {
    let mut simulations = (0..).map(|seed| seeded::Simulation::new(seed, Starter::Keeper, false));
    let mut simulation =
        simulations.find(|one| !one.faults.has(faults::Fault::SecondDoctor)).unwrap();
    simulation.faults.counts.clear();
    let (pipeline, lock) = (&mut simulation.pipeline, scripts::at(scripts::CLAIM_LOCK));
    pipeline.world.change(&Change::MakeFolder(lock.clone()), 0).unwrap();
    pipeline.dead_locks.push(pipeline.world.files.get(&lock).unwrap().stamp);
    pipeline.world.clock_offset -= 900;
    pipeline.fault(|| "a dead lock".to_owned());
    let breach = seeded::play(simulation, Starter::Keeper).breach;
    assert!(breach.is_none(), "{breach:?}");
}

#[test]
fn a_keeper_finishes_when_only_a_bad_topic_is_left() {
    assert!(simulate(Starter::Keeper, [327, 431]).contains_key("keepers told of `finished`"));
}

#[test]
fn a_keeper_finishes_once_a_long_suspension_has_ended() {
    assert_eq!(simulate(Starter::Keeper, [1295]).get("keepers told of `finished`"), Some(&1));
}

#[test]
fn a_seed_gives_the_same_run_again() {
    let has_two_doctors = |seed: &u64| seeded::faults_of(*seed).has(faults::Fault::SecondDoctor);
    let seed = (0..).find(has_two_doctors).unwrap();
    let [one, other] =
        [(); 2].map(|()| seeded::simulate(seed, Starter::Operator, true).pipeline.trace.unwrap());
    assert!(one.len() > 100 && one == other);
}

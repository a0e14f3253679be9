//! Rebuilds the counters from the files, also while workers run.
//!
//! The locks alone are not enough: a release moves its file with no lock, and adds to the counter
//! later. So under the locks the files are counted first, and the processes looked at after. A
//! move that the count has seen then shows as a live script, and the rebuild waits.

use std::time::{Duration, Instant};

use super::held::{self, Held};
use super::{Applied, Operation, Stop, state_file};
use crate::Snapshot;
use crate::base::text;
use crate::judge::{self, Motion, Reading, Recorded};
use crate::layout::{Layout, Stage};
use crate::observe::{self, Observer, Scope};
use crate::snapshot::Flow;
use crate::sys::interrupt;

const PAUSE: Duration = Duration::from_millis(15);

pub(super) fn rebuild(operation: &mut Operation<'_>) -> Applied {
    let layout = operation.run.layout();
    let mut observer = operation.observer(Scope::Everything).for_repair();
    let mut changes = Vec::new();
    let obstacle = loop {
        let seen = observer.look();
        if let Some(advice) = judge::why_no_rebuild(&seen) {
            break Stop::Deferred(advice);
        }
        let readings: Vec<Reading> =
            seen.books.tallies.iter().map(|tally| tally.reading.clone()).collect();
        if !readings.iter().any(|reading| is_off(layout, reading)) {
            break Stop::NotNeeded;
        }
        // Looking first keeps the workers' locks free while there is no chance.
        let motion = observer.motion(&seen.flow, &seen.crew, &seen.leftovers, true);
        let has_chance =
            settable(layout, &readings, &motion).iter().any(|reading| is_off(layout, reading));
        if has_chance && under_locks(operation, &mut observer, &seen, &mut changes)? {
            break Stop::NotNeeded;
        }
        if observer.pause(held::PATIENCE).is_none() {
            let cause =
                Some(motion.cause()).filter(|cause| !cause.is_empty()).unwrap_or(seen.books.cause);
            break Stop::Deferred(format!("no safe moment came: {cause}"));
        }
        interrupt::sleep(PAUSE)?;
    };
    match obstacle {
        _ if changes.is_empty() => Err(obstacle),
        Stop::Deferred(reason) => {
            Err(Stop::Deferred(format!("only {} could be set; {reason}", changes.join(", "))))
        }
        _ => Ok(Some(format!("rebuild the counters from the files: {}", changes.join(", ")))),
    }
}

fn is_off(layout: &Layout, reading: &Reading) -> bool {
    reading.rebuilt(layout).is_some() && !reading.agrees()
}

/// The counters that no move under way will change. Those in a sum go together or not at all.
fn settable<'a>(layout: &Layout, readings: &'a [Reading], motion: &Motion) -> Vec<&'a Reading> {
    let is_still = |name: &str| {
        let mut sums = layout.sums.iter().filter(|sum| sum.names().any(|own| own == name));
        !motion.touches(name) && sums.all(|sum| !sum.names().any(|other| motion.touches(other)))
    };
    let still = readings.iter().filter(|reading| !motion.has_writer && is_still(&reading.name));
    still.filter(|reading| reading.rebuilt(layout).is_some()).collect()
}

/// Whether the verdicts that were read for `earlier` still hold for `later`.
fn same_done_items(earlier: &Flow, later: &Flow) -> bool {
    let mut queues = earlier.queues.iter().zip(&later.queues);
    queues.all(|(earlier, later)| earlier.at(Stage::Done) == later.at(Stage::Done))
}

/// Adds what it sets to `changes`, and returns whether every counter is now true.
fn under_locks(
    operation: &mut Operation<'_>,
    observer: &mut Observer<'_>,
    seen: &Snapshot,
    changes: &mut Vec<String>,
) -> Result<bool, Stop> {
    let layout = operation.run.layout();
    let _held = Held::take(operation.run, Instant::now() + held::PATIENCE)?;
    let flow = observe::read_flow(operation.run, Scope::Everything);
    let motion = observer.motion(&flow, &observer.scan(), &[], true);
    let Some(state) = flow.state.present().filter(|_| same_done_items(&seen.flow, &flow)) else {
        return Ok(false);
    };
    let readings = judge::readings(layout, &flow, seen.results.as_ref());
    let mut set = settable(layout, &readings, &motion);
    let still_off = |reading: &Reading| {
        is_off(layout, reading) && set.iter().all(|own| own.name != reading.name)
    };
    let is_complete = !readings.iter().any(still_off);
    if set.iter().any(|reading| is_off(layout, reading)) {
        set.retain(|reading| is_off(layout, reading) || reading.recorded == Recorded::Missing);
        let numbers = set
            .iter()
            .filter_map(|reading| Some((reading.name.as_str(), reading.rebuilt(layout)?)));
        let described: Vec<String> =
            set.iter().filter_map(|reading| reading.change(layout)).collect();
        let evidence = format!(
            "counted under the locks, with no move under way: {}",
            text::joined(&described, ", ")
        );
        state_file::set_counters(operation, state, &numbers.collect::<Vec<_>>(), evidence)?;
        changes.extend(described);
    }
    Ok(is_complete)
}

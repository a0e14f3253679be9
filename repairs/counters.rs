//! Rebuilds the counters from the files, even while workers are running.
//!
//! The locks alone are not enough: a release moves its file without a lock and increments the
//! counter later. So the rebuild takes the locks, counts the files, and then scans the processes.
//! If the count included an unfinished move, the scan finds that move's script and the rebuild
//! waits.

use super::outcome::{Applied, NotApplied};
use super::pipeline_locks::{self, PipelineLocks};
use super::repairer::Repairer;
use super::state_file::{self, NewState};
use crate::base::text;
use crate::judge::{self, History, MovesUnderWay};
use crate::layout::{Layout, Stage};
use crate::model::{CounterReading, QueueState, Recorded, Snapshot};
use crate::observe::{Observer, ScanIf, Scope};

pub(super) fn rebuild(repairer: &mut Repairer<'_>) -> Applied {
    let layout = repairer.layout();
    let Observer { system, run, options, .. } = repairer.observer;
    let mut history = History::new(system.monotonic());
    let mut changes = Vec::new();

    let obstacle = loop {
        let snapshot =
            history.judge(run, options, repairer.observer.look(Scope::Everything, ScanIf::Always));
        if let Some(advice) = judge::why_no_rebuild(&snapshot) {
            break NotApplied::Deferred(advice);
        }
        let readings: Vec<CounterReading> = snapshot
            .counter_verdicts
            .counters
            .iter()
            .map(|verdict| verdict.reading.clone())
            .collect();
        if !readings.iter().any(|reading| is_wrong(layout, reading)) {
            break NotApplied::NotNeeded;
        }
        // Check without the locks first, so that a hopeless attempt does not block the workers.
        let facts = &snapshot.facts;
        let mut moves = history.moves_under_locks(
            &snapshot,
            &facts.queue_state,
            &facts.processes,
            facts.changes,
        );
        moves.allow_for_lock_holders(&snapshot.leftovers);
        let can_succeed =
            settable(layout, &readings, &moves).iter().any(|reading| is_wrong(layout, reading));
        match can_succeed
            .then(|| rebuild_under_locks(repairer, &mut history, &snapshot, &mut changes))
        {
            Some(Ok(true)) => break NotApplied::NotNeeded,
            Some(Err(error)) => break error,
            Some(Ok(false)) | None => {}
        }
        let Some(pause) = history.pause(system.monotonic(), pipeline_locks::LOCK_WAIT_TIMEOUT)
        else {
            let cause = Some(moves.cause())
                .filter(|cause| !cause.is_empty())
                .unwrap_or(snapshot.counter_verdicts.cause);
            break NotApplied::Deferred(format!("no safe moment came: {cause}"));
        };
        if let Err(signal) = system.sleep(pause) {
            break NotApplied::Deferred(signal.to_string());
        }
    };
    if changes.is_empty() {
        return Err(obstacle);
    }
    match obstacle {
        NotApplied::NotNeeded => {
            Ok(Some(format!("rebuild the counters from the files: {}", changes.join(", "))))
        }
        NotApplied::Deferred(_) | NotApplied::Interrupted(_) => Err(NotApplied::Deferred(format!(
            "only {} could be set; {obstacle}",
            changes.join(", ")
        ))),
        _ => Err(NotApplied::Failed(format!("{} was set; {obstacle}", changes.join(", ")))),
    }
}

fn is_wrong(layout: &Layout, reading: &CounterReading) -> bool {
    reading.rebuilt(layout).is_some() && !reading.agrees()
}

/// The counters that no move in progress will change. The terms of a sum are set together or not at
/// all.
fn settable<'a>(
    layout: &Layout,
    readings: &'a [CounterReading],
    moves: &MovesUnderWay,
) -> Vec<&'a CounterReading> {
    let is_still = |name: &str| {
        let mut sums = layout.sums.iter().filter(|sum| sum.names().any(|term| term == name));
        !moves.touches(name) && sums.all(|sum| !sum.names().any(|other| moves.touches(other)))
    };
    let still = readings.iter().filter(|reading| !moves.has_writer && is_still(&reading.name));
    still.filter(|reading| reading.rebuilt(layout).is_some()).collect()
}

/// Whether the verdicts that were read for `earlier` still hold for `later`.
fn same_done_items(earlier: &QueueState, later: &QueueState) -> bool {
    let mut queues = earlier.queues.iter().zip(&later.queues);
    queues.all(|(earlier, later)| earlier.at(Stage::Done).eq(later.at(Stage::Done)))
}

/// Sets the counters that are safe to set, and appends a description of each to `changes`. Returns
/// whether all counters are now correct.
fn rebuild_under_locks(
    repairer: &mut Repairer<'_>,
    history: &mut History,
    snapshot: &Snapshot,
    changes: &mut Vec<String>,
) -> Result<bool, NotApplied> {
    let layout = repairer.layout();
    let _locks = PipelineLocks::take(&repairer.folder)?;
    let queue_state = repairer.observer.read(Scope::Everything);
    let processes = repairer.observer.scan();
    let change_facts =
        repairer.observer.change_facts_with(&queue_state, snapshot.facts.changes.recently_done);
    let moves = history.moves_under_locks(snapshot, &queue_state, &processes, change_facts);
    let Some(state) = queue_state
        .state
        .present()
        .filter(|_| same_done_items(&snapshot.facts.queue_state, &queue_state))
    else {
        return Ok(false);
    };
    let readings = judge::readings(layout, &queue_state, snapshot.facts.results.as_ref());
    // These items are either lost or in the middle of a move. The next attempt will tell which.
    if !repairer.observer.options.accept_loss
        && judge::counted_without_file(layout, &Vec::from_iter(&readings)) > 0
    {
        return Ok(false);
    }
    let mut to_set = settable(layout, &readings, &moves);
    let stays_wrong = |reading: &CounterReading| {
        is_wrong(layout, reading) && to_set.iter().all(|settable| settable.name != reading.name)
    };
    let is_complete = !readings.iter().any(stays_wrong);
    if to_set.iter().any(|reading| is_wrong(layout, reading)) {
        to_set.retain(|reading| is_wrong(layout, reading) || reading.recorded == Recorded::Missing);
        let numbers = to_set
            .iter()
            .filter_map(|reading| Some((reading.name.as_str(), reading.rebuilt(layout)?)));
        let described: Vec<String> =
            to_set.iter().filter_map(|reading| reading.change(layout)).collect();
        let evidence = format!(
            "counted under the locks, with no move under way: {}",
            text::joined(&described, ", ")
        );
        NewState::with_counters(repairer, state, &numbers.collect::<Vec<_>>(), evidence)?
            .commit(repairer)?;
        changes.extend(described);
        state_file::sync(&repairer.folder)?;
    }
    Ok(is_complete)
}

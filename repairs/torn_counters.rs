//! Replaces a torn state file that held only counters.
//!
//! Workers cannot get past such a file, so this does not wait for them. If a move is under way, a
//! counter may be a step off, which a rebuild then corrects.

use std::time::Duration;

use serde_json::Map;

use super::outcome::{Applied, NotApplied};
use super::pipeline_locks::PipelineLocks;
use super::repairer::Repairer;
use super::state_file::{self, NewState};
use crate::base::{text, time};
use crate::judge::{self, History};
use crate::observe::state::LARGEST_STATE;
use crate::observe::{Observer, ScanIf, Scope};
use crate::sys::Scan;

/// How long a worker that is out of sight may take to write the file in place.
const UNSEEN_WRITE: Duration = Duration::from_secs(30);

pub(super) fn write_anew(repairer: &mut Repairer<'_>) -> Applied {
    let Observer { system, run, options, .. } = repairer.observer;
    let state = state_file::layout_of(run)?;
    let file = state.file.path();
    let facts = repairer.observer.look(Scope::Everything, ScanIf::Leftovers);
    let snapshot = History::new(system.monotonic()).judge(run, options, facts);
    if let Some(advice) = judge::why_queues_are_incomplete(&snapshot) {
        return Err(NotApplied::Deferred(advice));
    }

    let _locks = PipelineLocks::take(&repairer.folder)?;
    // Read before the test, so that the commit notices any write that follows the test.
    let old = system.bytes_and_stat(&run.path().join(file), LARGEST_STATE).required();
    let queue_state = repairer.observer.read(Scope::Everything);
    let is_torn = queue_state.state.cause().is_some_and(|cause| state.can_be_written_anew(cause));
    let (old, stat) = old.ok().filter(|_| is_torn).ok_or(NotApplied::NotNeeded)?;
    if time::age(stat.stamp.modified, system.now()) < UNSEEN_WRITE
        && let Some(why) =
            snapshot.facts.environment.why_workers_are_hidden(&system.processes(Scan::All))
    {
        return Err(NotApplied::Deferred(format!("a worker may be writing it unseen: {why}")));
    }
    let remains = state.format.remains(&old);
    let mut numbers = Vec::new();
    for reading in judge::readings_of(&Map::new(), run.layout(), &queue_state, None) {
        let counted = reading.counted.map_err(|problem| NotApplied::Deferred(problem.into()))?;
        let counter = &run.layout().counters[reading.counter];
        // A higher number is the evidence of a loss, or that it counts something else.
        let recorded = remains.iter().find(|(field, _)| *field == counter.name);
        let most_excess = if reading.is_total { Some(0) } else { counter.most_excess };
        let kept = recorded
            .and_then(|(_, number)| *number)
            .filter(|number| most_excess.is_some_and(|most| number - counted.low > most.into()));
        numbers.push((&*counter.name, kept.unwrap_or(counted.low)));
    }
    let new = state.format.of_numbers(&state.counters, &numbers);
    let counts = text::joined(numbers.iter().map(|(name, count)| format!("{name} {count}")), ", ");
    let evidence = format!("it was torn, and held only counters; they are now {counts}");
    NewState::prepare(repairer, file, Some((&old, stat.stamp)), &new, None, evidence)?
        .commit(repairer)?;
    state_file::sync(&repairer.folder)?;
    Ok(Some(format!("write {} anew from the files: {counts}", state.file)))
}

//! Replaces a torn state file that held only counters.
//!
//! Workers cannot get past such a file, so this does not wait for them. If a move is under way, a
//! counter may be a step off, which a rebuild then corrects.

use serde_json::Map;

use super::outcome::{Applied, NotApplied};
use super::pipeline_locks::PipelineLocks;
use super::repairer::Repairer;
use super::state_file::{self, NewState};
use crate::base::text;
use crate::judge::{self, History};
use crate::observe::state::LARGEST_STATE;
use crate::observe::{Observer, ScanIf, Scope};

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
    let mut numbers = Vec::new();
    for reading in judge::readings_of(&Map::new(), run.layout(), &queue_state, None) {
        let counted = reading.counted.map_err(|problem| NotApplied::Deferred(problem.into()))?;
        numbers.push((&*run.layout().counters[reading.counter].name, counted.low));
    }
    let new = state.format.of_numbers(&state.counters, &numbers);
    let counts = text::joined(numbers.iter().map(|(name, count)| format!("{name} {count}")), ", ");
    let evidence = format!("it was torn, and held only counters; the files give {counts}");
    NewState::prepare(repairer, file, Some((&old, stat.stamp)), &new, None, evidence)?
        .commit(repairer)?;
    state_file::sync(&repairer.folder)?;
    Ok(Some(format!("write {} anew from the files: {counts}", state.file)))
}

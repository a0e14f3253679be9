//! Makes an item that never moves pending again, by taking away the files that say otherwise.

use std::path::{Path, PathBuf};

use super::cleanup::{Cleared, clear};
use super::item_log;
use super::locks::Locks;
use super::outcome::{Applied, NotApplied};
use super::pipeline_locks::PipelineLocks;
use super::repairer::Repairer;
use super::shift::Shift;
use super::state_file::{self, NewState};
use crate::judge::OwnerGone;
use crate::layout::{Queue, Stage};
use crate::model::{FailedItem, MoveReason};
use crate::sys::names;

/// The failure's mark comes last, so that a kill leaves the item failed.
fn marks_of(queue: &Queue, failed: &Path) -> Vec<PathBuf> {
    let id = queue.mark_at(failed).map(|mark| names::from_bytes(mark.id)).unwrap_or_default();
    let stages = [Stage::InProgress, Stage::Failed].into_iter();
    let stages = stages.filter(|stage| *stage == Stage::Failed || queue.stays(*stage));
    let paths = stages.filter_map(|stage| queue.item_path(stage));
    paths.flat_map(|path| path.paths_for(&id)).chain([failed.to_owned()]).collect()
}

/// A marker goes after its unfinished result, since nothing else shows that the result is in doubt.
pub(super) fn clear_with_results(repairer: &mut Repairer<'_>, locks: &[OwnerGone]) -> Vec<Cleared> {
    let mut take_result = |lock: &OwnerGone| {
        let Some(result) = &lock.found().unfinished_result else { return Ok(()) };
        repairer.folder.confirm_unchanged(lock.found())?;
        let evidence =
            format!("it was written under {}: {}", lock.found().shown(), lock.evidence());
        repairer.set_aside(result, evidence)
    };
    let taken: Vec<Cleared> = locks.iter().map(&mut take_result).collect();
    let ready = locks.iter().zip(&taken).filter(|(_, taken)| taken.is_ok());
    let ready: Vec<OwnerGone> = ready.map(|(lock, _)| lock.clone()).collect();
    let mut cleared = clear::<Locks>(repairer, &ready).into_iter();
    taken.into_iter().map(|taken| taken.and_then(|()| cleared.next().unwrap_or(Ok(())))).collect()
}

pub(super) fn retry(
    repairer: &mut Repairer<'_>,
    failed: &FailedItem<'_>,
    reason: MoveReason,
    evidence: String,
) -> Applied {
    let folder = repairer.folder.clone();
    let layout = repairer.layout();
    let queue = &layout.queues[failed.item.queue];
    let _locks = PipelineLocks::take(&folder)?;
    if !folder.has(&failed.path) {
        return Err(NotApplied::NotNeeded);
    }
    for path in marks_of(queue, &failed.path).into_iter().filter(|path| folder.has(path)) {
        repairer.set_aside(&path, evidence.clone())?;
    }
    if let Some(mut shift) = Shift::begin(&folder)? {
        shift.add(1, false, |counter| {
            let is_pending = queue.pending.iter().any(|pending| counter.counts_in(pending.path()));
            i64::from(is_pending) - i64::from(counter.counts(layout, &failed.path))
        });
        let numbers = shift.numbers();
        if !numbers.is_empty() {
            let state = NewState::with_counters(repairer, &shift.state, &numbers, evidence)?;
            state.for_move().commit(repairer)?;
            state_file::sync(&folder)?;
        }
    }
    item_log::append(&folder, [(failed.item.id.clone(), reason)]).map(|()| None)
}

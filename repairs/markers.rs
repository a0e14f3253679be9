//! Makes an item that never moves pending again, by taking away the files that say otherwise.

use std::path::{Path, PathBuf};

use super::cleanup::{BATCH, Cleared, clear};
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
use crate::sys::{interrupt, names};

/// The failure's mark comes last, so that a kill leaves the item failed.
fn marks_of(queue: &Queue, failed: &Path) -> Vec<PathBuf> {
    let id = queue.mark_at(failed).map(|mark| names::from_bytes(mark.id)).unwrap_or_default();
    let stages = [Stage::InProgress, Stage::Failed].into_iter();
    let stages = stages.filter(|stage| *stage == Stage::Failed || queue.stays(*stage));
    let paths = stages.filter_map(|stage| queue.item_path(stage));
    let others = paths.flat_map(|path| path.paths_for(&id)).filter(|path| path != failed);
    others.chain([failed.to_owned()]).collect()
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

/// A failed item, with the evidence for the journal.
pub(super) type Retried<'a> = (&'a FailedItem<'a>, String);

/// Returns one result for each item. Errors in `items` are passed through.
pub(super) fn retry(
    repairer: &mut Repairer<'_>,
    items: &[Result<Retried<'_>, NotApplied>],
    reason: MoveReason,
) -> Vec<Applied> {
    let mut results = Vec::new();
    for batch in items.chunks(BATCH) {
        let ready: Vec<&Retried<'_>> = batch.iter().flatten().collect();
        let mut done = retry_batch(repairer, &ready, reason).map(Vec::into_iter);
        results.extend(batch.iter().map(|item| {
            item.as_ref().map_err(NotApplied::clone)?;
            let done = done.as_mut().map_err(|error| error.clone())?;
            done.next().expect("each item has a result").map(|()| None)
        }));
    }
    results
}

fn retry_batch(
    repairer: &mut Repairer<'_>,
    items: &[&Retried<'_>],
    reason: MoveReason,
) -> Result<Vec<Cleared>, NotApplied> {
    if items.is_empty() {
        return Ok(Vec::new());
    }
    interrupt::check()?;
    let folder = repairer.folder.clone();
    let layout = repairer.layout();
    let queue_of = |failed: &FailedItem<'_>| &layout.queues[failed.item.queue];
    let locks = PipelineLocks::take(&folder)?;
    let marks = items.iter().map(|(failed, evidence)| {
        let marks = marks_of(queue_of(failed), &failed.path).into_iter();
        let marks = marks.filter(|path| folder.has(&failed.path) && folder.has(path));
        (marks.collect(), evidence.as_str())
    });
    let results = repairer.set_aside_each(&marks.collect::<Vec<_>>())?;
    let retried = items.iter().zip(&results).filter(|(_, result)| result.is_ok());
    let retried: Vec<&FailedItem<'_>> = retried.map(|((failed, _), _)| *failed).collect();
    if let Some(mut shift) = Shift::begin(&folder)? {
        for failed in &retried {
            shift.add(1, false, |counter| {
                let mut pending = queue_of(failed).pending.iter();
                let is_pending = pending.any(|pending| counter.counts_in(pending.path()));
                i64::from(is_pending) - i64::from(counter.counts(layout, &failed.path))
            });
        }
        let numbers = shift.numbers();
        if !numbers.is_empty() {
            let evidence = format!("{} made pending again", retried.len());
            let state = NewState::with_counters(repairer, &shift.state, &numbers, evidence)?;
            state.for_move().commit(repairer)?;
            state_file::sync(&folder)?;
        }
    }
    drop(locks);
    item_log::append(&folder, retried.iter().map(|failed| (failed.item.id.clone(), reason)))?;
    Ok(results)
}

//! How long pending items have waited with no worker taking any.

use std::time::SystemTime;

use super::queue_state::stamp_of;
use crate::layout::{Family, Queue, Stage};
use crate::model::{Folder, Folders, QueueState, Run};
use crate::sys::System;

/// Returns None if no item waits, if one is in progress, or if the pipeline says that none is due.
pub(crate) fn items_untaken_since(
    system: &dyn System,
    run: &Run,
    queue_state: &QueueState,
) -> Option<SystemTime> {
    let layout = run.layout();
    if queue_state.leftovers.iter().any(|found| found.family == Family::Claim)
        || queue_state.items_at(Stage::InProgress).next().is_some()
        || queue_state.has_failed(layout)
        || queue_state.is_waiting(layout)
    {
        return None;
    }
    let changed = |folder: &Folder| Some(stamp_of(system, run, folder)?.changed);
    let pending_since = |(queue, folders): (&Queue, &Folders)| {
        let item = folders
            .takeable(queue)
            .next()
            .filter(|_| queue_state.applies(queue.worked_when.as_ref()))?;
        let pending = folders.at(Stage::Pending);
        // Each claim changes such a folder, so new arrivals need not count as moves.
        let shows_claims = queue.target(Stage::InProgress).is_some();
        match shows_claims {
            true => pending
                .filter_map(|folder| {
                    Some(
                        system
                            .stamp(&run.path().join(folder.path_of(item.name)))
                            .present()?
                            .changed,
                    )
                })
                .max(),
            false => pending.filter_map(changed).max(),
        }
    };
    let since = layout.queues.iter().zip(&queue_state.queues).filter_map(pending_since).min()?;
    let later_stages = queue_state.folders().filter(|folder| folder.stage != Stage::Pending);
    later_stages.filter_map(changed).chain([since]).max()
}

//! Moves failed items back to pending.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::moves::{self, Movable, Move};
use super::outcome::NotApplied;
use super::repairer::Repairer;
use crate::base::text;
use crate::layout::{Layout, Stage};
use crate::model::{FailedItem, ItemId, MoveReason, RepairOutcome, RepairReport};
use crate::observe::Scope;
use crate::sys::{FileKind, interrupt};

/// Where it goes. None if its queue has no pending folder.
fn target(layout: &Layout, failed: &FailedItem<'_>, reason: MoveReason) -> Option<PathBuf> {
    let queue = &layout.queues[failed.item.queue];
    let name = failed.path.file_name()?;
    let name =
        if reason == MoveReason::Retried { queue.untagged_name(name) } else { name.to_owned() };
    Some(queue.target(Stage::Pending)?.join(name))
}

pub(crate) fn planned_retry(
    layout: &Layout,
    failed: &FailedItem<'_>,
    reason: MoveReason,
) -> RepairReport {
    let to = target(layout, failed, reason)
        .map_or_else(|| "pending".to_owned(), |to| text::of_path(&to));
    RepairReport {
        id: "retry-item".to_owned(),
        description: format!("move {} back to {to}", text::of_path(&failed.path)),
        outcome: RepairOutcome::Planned,
        reason: None,
        target: None,
    }
}

/// `why` goes into the journal.
pub(crate) fn retry(
    repairer: &mut Repairer<'_>,
    items: &[FailedItem<'_>],
    reason: MoveReason,
    why: &str,
) -> Vec<RepairReport> {
    let _signal_guard = interrupt::SignalGuard::begin();
    let layout = repairer.layout();
    let unlocked = repairer.remove_stale_locks();
    let queue_state = repairer.observer.read(Scope::Everything);
    let elsewhere = [Stage::Pending, Stage::InProgress, Stage::Done]
        .into_iter()
        .flat_map(|stage| queue_state.items_at(stage));
    let own_paths: HashSet<&Path> = items.iter().map(|failed| failed.path.as_path()).collect();
    let elsewhere =
        elsewhere.filter(|(_, folder, item)| !own_paths.contains(&*folder.path.join(item.name)));
    let mut taken: HashSet<ItemId> =
        elsewhere.map(|(queue, _, item)| ItemId::of(layout, queue, item.name)).collect();
    let plan = |failed: &FailedItem<'_>| {
        let refuse = |cause: &str| Err(NotApplied::Failed(cause.to_owned()));
        unlocked.clone()?;
        let kind = repairer.folder.stamp(&failed.path).ok_or(NotApplied::NotNeeded)?.kind;
        if let Some(problem) = queue_state.queues[failed.item.queue].unreadable() {
            return refuse(&problem.to_string());
        }
        let evidence = failed.reason().map_or_else(
            || why.to_owned(),
            |cause| format!("{why}; it had failed with {}", text::shortened(cause, 100)),
        );
        match target(layout, failed, reason) {
            None => refuse("its queue has no single folder `pending`"),
            _ if kind == FileKind::Symlink && layout.queues[failed.item.queue].refuses_symlinks => {
                refuse("it is a symlink, which would stop every claim")
            }
            _ if !taken.insert(failed.item.clone()) => {
                refuse("its id is in another folder too, so a retry would double the work")
            }
            Some(to) => Ok(Move {
                item: Movable::Failed { path: failed.path.clone(), evidence },
                to,
                reason,
            }),
        }
    };
    let planned: Vec<_> = items.iter().map(plan).collect();
    let results = items.iter().zip(moves::make(repairer, &planned));
    results
        .map(|(failed, result)| {
            super::outcome::with_outcome(planned_retry(layout, failed, reason), result)
        })
        .collect()
}

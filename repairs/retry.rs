//! Moves failed items back to pending.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::markers;
use super::moves::{self, Movable, Move};
use super::outcome::{NotApplied, with_outcome};
use super::records::{self, Subject, Target};
use super::repairer::Repairer;
use crate::base::text;
use crate::layout::{Layout, Stage};
use crate::model::{FailedItem, ItemId, MoveReason, RepairOutcome, RepairReport};
use crate::observe::Scope;
use crate::sys::{FileKind, interrupt};

/// The item's destination, or `None` if its queue has no pending folder.
fn target(layout: &Layout, failed: &FailedItem<'_>, reason: MoveReason) -> Option<PathBuf> {
    let queue = &layout.queues[failed.item.queue];
    if queue.is_by_path() {
        return queue.renamed_for(Stage::Pending, &failed.path);
    }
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
    let queue = &layout.queues[failed.item.queue];
    let path = text::of_path(&failed.path);
    let description = match queue.value_for(Stage::Pending) {
        Some(value) => format!("in {path}, set {} {} back to {value}", queue.noun, failed.item.id),
        None if queue.stays(Stage::Pending) => format!("set {path} aside"),
        None => {
            let to = target(layout, failed, reason)
                .map_or_else(|| "pending".to_owned(), |to| text::of_path(&to));
            format!("move {path} back to {to}")
        }
    };
    RepairReport {
        id: "retry-item".to_owned(),
        description,
        outcome: RepairOutcome::Planned,
        reason: None,
        target: None,
    }
}

/// `why` is recorded in the journal as evidence.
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
    let retried: HashSet<(&Path, Stage, &str)> = items
        .iter()
        .map(|failed| (failed.path.as_path(), failed.stage, &*failed.item.id))
        .collect();
    let elsewhere = elsewhere.filter_map(|(queue, folder, item)| {
        let id = ItemId::of(layout, queue, item.name);
        (!retried.contains(&(&*folder.path_of(item.name), folder.stage, &*id.id))).then_some(id)
    });
    let mut used_ids: HashSet<ItemId> = elsewhere.collect();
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
        let queue = &layout.queues[failed.item.queue];
        if !queue.can_move_to(Stage::Pending) {
            return refuse(match queue.has_folders() {
                true => "its queue has no single folder `pending`",
                false => {
                    "the layout does not show how to make it pending, so edit its file by hand"
                }
            });
        }
        if kind == FileKind::Symlink && queue.refuses_symlinks {
            return refuse("it is a symlink, which would stop every claim");
        }
        if !used_ids.insert(failed.item.clone()) {
            return refuse("its id is in another folder too, so a retry would double the work");
        }
        Ok(evidence)
    };
    let mut moves = Vec::new();
    let mut rewrites = Vec::new();
    let mut marked = Vec::new();
    let stays = |failed: &FailedItem<'_>| layout.queues[failed.item.queue].stays(Stage::Pending);
    for (failed, evidence) in items.iter().zip(items.iter().map(plan)) {
        let path = failed.path.clone();
        match target(layout, failed, reason) {
            _ if stays(failed) => marked.push(evidence.map(|evidence| (failed, evidence))),
            Some(to) => moves.push(evidence.map(|evidence| Move {
                item: Movable::Failed { path, evidence },
                to,
                reason,
            })),
            None => rewrites.push(evidence.map(|evidence| Target {
                subject: Subject::Failed {
                    file: path,
                    item: failed.item.clone(),
                    stage: failed.stage,
                    evidence,
                },
                reason,
            })),
        }
    }
    let mut moved = moves::apply(repairer, &moves).into_iter();
    let mut rewritten = records::apply(repairer, &rewrites).into_iter();
    let mut marked = markers::retry(repairer, &marked, reason).into_iter();
    let report = |failed: &FailedItem<'_>| {
        let result = match target(layout, failed, reason) {
            _ if stays(failed) => marked.next(),
            Some(_) => moved.next(),
            None => rewritten.next(),
        };
        with_outcome(planned_retry(layout, failed, reason), result.expect("each item has a result"))
    };
    items.iter().map(report).collect()
}

//! Moves orphans from in-progress back to pending, or to failed if they are being parked.

use super::moves::{self, Movable, Move};
use super::outcome::{Applied, NotApplied};
use super::plan::Step;
use super::repairer::Repairer;
use crate::base::time;
use crate::judge::OwnerGone;
use crate::layout::{RepairKind, Stage};
use crate::model::{Action, Leftover, MoveReason};
use crate::observe::Scope;

/// `targets[i]` is the item of `steps[i]`.
pub(super) fn requeue(
    repairer: &mut Repairer<'_>,
    steps: &[Step],
    targets: &[Leftover],
) -> Vec<Applied> {
    let layout = repairer.layout();
    let epoch = time::epoch_seconds(repairer.folder.system.now());
    let plan = |(step, proof): (&Step, Result<OwnerGone, NotApplied>)| {
        let Action::Requeue(found, reason) = &step.action else {
            return Err(NotApplied::NotNeeded);
        };
        let to_move =
            |to| Ok(Move { item: Movable::Orphan(Box::new(proof?)), to, reason: *reason });
        if let Some(RepairKind::Rename(_)) =
            found.rule(layout).and_then(|rule| rule.repair.as_ref())
        {
            let item = found.claimed_item.as_ref().filter(|_| reason.moves_to_failed());
            let failed = item
                .and_then(|item| layout.queues[item.queue].renamed_for(Stage::Failed, &found.path));
            return to_move(failed.unwrap_or_else(|| found.own_path()));
        }
        let name = found.own_name.as_deref().unwrap_or(found.name());
        let queue = &layout.queues[layout.queue_of(found.folder()).ok_or(NotApplied::NotNeeded)?.0];
        let (stage, name) = match reason {
            MoveReason::Orphaned => (Stage::Pending, queue.requeued_name(name, epoch)),
            MoveReason::Parked(_) | MoveReason::TimedOut => (Stage::Failed, name.to_owned()),
            _ => (Stage::Pending, name.to_owned()),
        };
        to_move(queue.target(stage).ok_or(NotApplied::NotNeeded)?.join(name))
    };
    let planned: Vec<_> =
        steps.iter().zip(repairer.judge_again(targets, Scope::Everything)).map(plan).collect();
    moves::apply(repairer, &planned)
}

//! Takes orphans out of in-progress: back to pending, or to failed if they are parked.

use super::moves::{self, Movable, Move};
use super::outcome::{Applied, NotApplied};
use super::plan::Step;
use super::repairer::Repairer;
use crate::base::time;
use crate::judge::OwnerGone;
use crate::model::{Action, Leftover, MoveReason};
use crate::observe::Scope;

/// `targets` has the item of each of the steps.
pub(super) fn requeue(
    repairer: &mut Repairer<'_>,
    steps: &[Step],
    targets: &[Leftover],
) -> Vec<Applied> {
    let (layout, epoch) = (repairer.layout(), time::epoch_seconds(repairer.folder.system.now()));
    let plan = |(step, proof): (&Step, Result<OwnerGone, NotApplied>)| {
        let Action::Requeue(found, reason) = &step.action else {
            return Err(NotApplied::NotNeeded);
        };
        let queue =
            &layout.queues[layout.queue_of(found.folder()).expect("the layout was validated").0];
        let (folder, name) = match reason {
            MoveReason::Orphaned => (&queue.pending, queue.requeued_name(found.name(), epoch)),
            MoveReason::Parked(_) => (&queue.failed, queue.own_name(found.name())),
            _ => (&queue.pending, queue.own_name(found.name())),
        };
        let to = folder.as_ref().expect("the layout was validated").path().join(name);
        Ok(Move { item: Movable::Orphan(Box::new(proof?)), to, reason: *reason })
    };
    let planned: Vec<_> =
        steps.iter().zip(repairer.judge_again(targets, Scope::Everything)).map(plan).collect();
    moves::make(repairer, &planned)
}

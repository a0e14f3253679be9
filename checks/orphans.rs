//! An item is in progress, and nobody works on it.

use std::collections::{BTreeSet, HashSet};

use super::{Check, leftover};
use crate::base::text;
use crate::layout::{Family, Layout, RepairKind, Stage};
use crate::model::{
    Action, Finding, HealthCommand, ItemId, LeftoverVerdict, MoveReason, Outcome, Owner, RunState,
    Snapshot, codes,
};
use crate::sys::FileKind;

pub(super) struct Orphans;

impl Check for Orphans {
    fn id(&self) -> &str {
        "orphans"
    }

    fn title(&self) -> &str {
        "orphaned {item}s"
    }

    fn good_news(&self) -> &str {
        "no orphaned {item}s"
    }

    fn explanation(&self) -> &str {
        "Looks at: each item in progress. It is an orphan if it is older than 30 min \
         (`--orphan-after`), no live process names it or may own it, and it has had no heartbeat in \
         that time.\n\
         Why it matters: no worker ever takes it again, so the run cannot finish.\n\
         Repair: `--fix` moves it back to pending with a retry tag, corrects the counters, and logs it. \
         One that is orphaned for the third time (`park_after`) goes to failed."
    }

    fn applies_to(&self, layout: &Layout) -> bool {
        !layout.claims.is_empty()
    }

    fn is_part_of_sweep(&self) -> bool {
        true
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        let mut outcome = leftover::search_outcome(snapshot, Family::Claim);
        let mut possibly_owned = Vec::new();
        let mut possible_owners = BTreeSet::<u32>::new();
        let mut other_ids = None;
        for claim in snapshot.leftovers(Family::Claim) {
            let path = claim.found.shown();
            let dated = claim.age_phrase();
            match &claim.owner {
                _ if claim.is_abandoned() => {
                    outcome.add(orphan(
                        snapshot,
                        claim,
                        other_ids.get_or_insert_with(|| ids_not_in_progress(snapshot)),
                    ));
                }
                Owner::Gone(_) | Owner::Unrecorded => {
                    outcome.add(unowned_but_too_young(snapshot, claim))
                }
                Owner::Possible(pids) => {
                    possible_owners.extend(pids);
                    possibly_owned.push(claim);
                }
                Owner::Undecided(why)
                    if claim
                        .found
                        .rule(snapshot.layout())
                        .is_some_and(|rule| rule.undecided.is_some()) =>
                {
                    outcome.leave_undecided(format!("{path}: {why}"));
                    let code = codes::ITEM_UNDECIDED;
                    outcome.add(leftover::undecided_by_rule(snapshot, &claim.found, code));
                }
                Owner::Live(_) if is_only_kept_by_a_bystander(snapshot, claim) => {
                    outcome.add(left_alone(claim))
                }
                _ if claim.is_undecided() => {
                    outcome.leave_undecided(format!(
                        "{path} may be an orphan, but {}",
                        claim.evidence()
                    ));
                    if let Owner::UndecidedRecord { worker, .. } = &claim.owner {
                        let forget = Some(HealthCommand::ForgetWorker(worker.clone()));
                        let note = leftover::finding(
                            claim,
                            codes::ITEM_UNDECIDED,
                            format!("{path} {dated}, and its owner cannot be judged"),
                        );
                        outcome.add(note.advice_to_use(
                            "if you know that this worker is gone, forget it",
                            forget,
                        ));
                    }
                }
                _ => {}
            }
        }
        // Each of these workers holds at most one item, so some of the items are orphans. There is
        // no way to tell which.
        if possibly_owned.len() > possible_owners.len() {
            outcome.wants_another_look = true;
            outcome.findings.extend(possibly_owned.into_iter().map(left_alone));
        }
        outcome
    }
}

fn left_alone(claim: &LeftoverVerdict) -> Finding {
    let message = format!("{} may be an orphan, and is left alone", claim.found.shown());
    leftover::finding(claim, codes::POSSIBLY_OWNED, message)
}

/// No worker runs, but some other script does, which may only be watching.
fn is_only_kept_by_a_bystander(snapshot: &Snapshot, claim: &LeftoverVerdict) -> bool {
    let members = &snapshot.facts.processes.members;
    !members.is_empty()
        && members.iter().all(|member| snapshot.layout().workers[member.kind].any_script)
        && snapshot.run_status.state != Some(RunState::Running)
        && claim.found.holders().all(|holder| {
            holder.pid.is_none_or(|pid| snapshot.facts.processes.table.get(pid).is_none())
        })
        && !snapshot.facts.owners.naming.contains_key(&claim.found.path)
}

fn unowned_but_too_young(snapshot: &Snapshot, claim: &LeftoverVerdict) -> Finding {
    let message = format!("{} has no live owner, but {}", claim.found.shown(), claim.age_phrase());
    let note = leftover::finding(claim, codes::UNOWNED_ITEM, message);
    if claim.found.rule(snapshot.layout()).is_none_or(|rule| rule.repair.is_none()) {
        return note;
    }
    let command = if claim.may_skip_minimum_age {
        HealthCommand::Recover { only: None }
    } else {
        HealthCommand::RequeueNow { check: codes::ORPHAN.check }
    };
    note.advice_to_use(
        "wait until it counts as an orphan, or, if you know that its worker is gone, recover the run",
        Some(command),
    )
}

/// Decides between requeueing and parking. An item that crashes its worker would return to the head
/// of the queue forever, so it is parked after `park_after` times.
fn move_reason(snapshot: &Snapshot, claim: &LeftoverVerdict, item: &ItemId) -> MoveReason {
    let queue = &snapshot.layout().queues[item.queue];
    let times_orphaned = snapshot
        .facts
        .releases
        .as_ref()
        .ok()
        .and_then(|releases| releases.orphanings.get(item).copied());
    match queue.park_after {
        _ if claim.has_timed_out && queue.can_move_to(Stage::Failed) => MoveReason::TimedOut,
        _ if claim.was_interrupted => MoveReason::Interrupted,
        Some(times) if times_orphaned.unwrap_or(0) + 1 >= times.get() => {
            MoveReason::Parked(times.get())
        }
        _ => MoveReason::Orphaned,
    }
}

/// The ids of the items that are not in progress, each with its queue's index.
fn ids_not_in_progress(snapshot: &Snapshot) -> HashSet<(usize, &[u8])> {
    let queues = snapshot.queues().enumerate();
    let ids = queues.flat_map(|(index, (queue, folders))| {
        let items = folders.items().filter(|(folder, _)| folder.stage != Stage::InProgress);
        items.map(move |(_, item)| (index, queue.id(item.name)))
    });
    ids.collect()
}

fn orphan(
    snapshot: &Snapshot,
    claim: &LeftoverVerdict,
    other_ids: &HashSet<(usize, &[u8])>,
) -> Finding {
    let found = &claim.found;
    let path = claim.found.shown();
    let message = format!("orphaned {}: {path} {}", snapshot.layout().noun(), claim.age_phrase());
    let finding = leftover::finding(claim, codes::ORPHAN, message);
    let repair = found.rule(snapshot.layout()).and_then(|rule| rule.repair.as_ref());
    let with_repair = |finding, action, description| {
        leftover::with_repair(snapshot, claim, finding, action, description)
    };
    if let Some(item) = found
        .claimed_item
        .as_ref()
        .filter(|item| repair.is_some() && other_ids.contains(&(item.queue, item.id.as_bytes())))
    {
        return finding.advice(format!(
            "keep one of the records with the id {}: a requeue would double the work",
            item.id
        ));
    }
    let reason = found
        .claimed_item
        .as_ref()
        .map_or(MoveReason::Orphaned, |item| move_reason(snapshot, claim, item));
    if let Some((action, description)) = leftover::rewrite(snapshot, found, reason) {
        return with_repair(finding, action, description);
    }
    if let Some(RepairKind::Rename(_)) = repair {
        let queue = found.claimed_item.as_ref().map(|item| &snapshot.layout().queues[item.queue]);
        let failed = queue.and_then(|queue| queue.renamed_for(Stage::Failed, &found.path));
        if let Some(failed) = failed.filter(|_| reason.moves_to_failed()) {
            let description = move_description(&path, &text::of_path(&failed), reason);
            return with_repair(finding, Action::Requeue(found.clone(), reason), description);
        }
        let name = text::of_path(&found.own_path());
        return match found.is_own_name_taken {
            true => finding.advice(format!("{name} exists beside it: keep one of the two")),
            false => with_repair(
                finding,
                Action::Requeue(found.clone(), reason),
                format!("rename {path} to {name}"),
            ),
        };
    }
    let mut description = format!("requeue {path}");
    let queue = snapshot
        .layout()
        .queue_of(found.folder())
        .filter(|(_, stage)| *stage == Stage::InProgress && found.record.is_none())
        .map(|(index, _)| index);
    let requeues = repair.is_some();
    if requeues && queue.is_none() {
        return finding.advice("its folder is no queue's `in_progress`: narrow the rule's `path`");
    }
    let reason = queue
        .and(found.item(snapshot.layout()))
        .map_or(reason, |item| move_reason(snapshot, claim, &item));
    let stage = if reason.moves_to_failed() { Stage::Failed } else { Stage::Pending };
    if let Some((index, folder)) = queue
        .filter(|_| requeues)
        .and_then(|index| Some((index, snapshot.facts.queue_state.queues[index].at(stage).next()?)))
    {
        let queue = &snapshot.layout().queues[index];
        let target = text::of_path(&folder.path);
        if other_ids.contains(&(index, queue.id(found.own_name.as_deref().unwrap_or(found.name()))))
        {
            return finding.advice("keep one of its two copies: its id is in another folder too, so a requeue would double the work");
        }
        if found.stamp.kind == FileKind::Symlink && queue.refuses_symlinks {
            return finding.advice(format!(
                "a symlink in {target} would stop every claim: put a copy of its target there"
            ));
        }
        if folder.is_symlink || folder.is_outside || folder.items().is_err() {
            return finding
                .advice(format!("make {target} a real, readable folder, so that it can go there"));
        }
        description = move_description(&path, &target, reason);
    }
    with_repair(finding, Action::Requeue(found.clone(), reason), description)
}

fn move_description(path: &str, target: &str, reason: MoveReason) -> String {
    match reason {
        MoveReason::TimedOut => format!("move {path} to {target}, as it took too long"),
        MoveReason::Parked(times) => format!(
            "park {path} in {target}, as it has been orphaned {}",
            text::counted(times as usize, "time")
        ),
        _ => format!("move {path} back to {target}"),
    }
}

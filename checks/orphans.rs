//! An item is in progress, and nobody works on it.

use std::collections::{BTreeSet, HashSet};

use super::{Check, leftover};
use crate::base::{text, time};
use crate::layout::{Family, Layout, Stage};
use crate::model::{Action, Finding, LeftoverVerdict, Outcome, Owner, Snapshot, codes};
use crate::sys::FileKind;

pub(super) struct Orphans;

impl Check for Orphans {
    fn id(&self) -> &str {
        "orphans"
    }

    fn title(&self) -> &str {
        "orphaned {item}s"
    }

    fn explanation(&self) -> &str {
        "Looks at: each item in progress. It is an orphan if it is older than 30 min \
         (`--orphan-after`), no live process names it or may own it, and it has had no heartbeat in \
         that time.\n\
         Why it matters: no worker ever takes it again, so the run cannot finish.\n\
         Repair: `--fix` moves it back to pending with a retry tag, corrects the counters, and logs it."
    }

    fn applies_to(&self, layout: &Layout) -> bool {
        !layout.claims.is_empty()
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        let mut outcome = leftover::searched(snapshot, Family::Claim);
        let (mut doubtful, mut possible_owners) = (Vec::new(), BTreeSet::<u32>::new());
        let mut elsewhere = None;
        for claim in snapshot.leftovers(Family::Claim) {
            let (path, age) = (text::of_path(&claim.found.path), time::rounded(claim.age));
            match &claim.owner {
                _ if claim.is_abandoned() => {
                    outcome.add(orphan(
                        snapshot,
                        claim,
                        elsewhere.get_or_insert_with(|| ids_elsewhere(snapshot)),
                    ));
                }
                Owner::Gone(_) => {
                    let message = format!("{path} has no live owner, but is only {age} old");
                    let now =
                        ["--fix", "--only", "orphans", "--orphan-after", "0s"].map(String::from);
                    let advice =
                        "wait, or use --orphan-after 0s if you know that its worker is gone";
                    let note = leftover::about(claim, codes::UNOWNED_ITEM, message);
                    outcome.add(note.advice_to_run(advice, snapshot.run.command(&[], &now)));
                }
                Owner::Possible(pids) => {
                    possible_owners.extend(pids);
                    doubtful.push(claim);
                }
                _ if claim.is_undecided() => {
                    outcome.leave_undecided(format!(
                        "{path} may be an orphan, but {}",
                        claim.evidence()
                    ));
                    if let Owner::UndecidedRecord { worker, .. } = &claim.owner {
                        let forget = snapshot
                            .run
                            .command(&["workers", "forget", "--run"], &[format!("--id={worker}")]);
                        let note = leftover::about(
                            claim,
                            codes::ITEM_UNDECIDED,
                            format!("{path} is {age} old, and its owner cannot be judged"),
                        );
                        outcome.add(note.advice_to_run(
                            "if you know that this worker is gone, forget it",
                            forget,
                        ));
                    }
                }
                _ => {}
            }
        }
        // Each of these workers holds one item at most, so the rest are orphans: but which?
        if doubtful.len() > possible_owners.len() {
            outcome.wants_another_look = true;
            outcome.findings.extend(doubtful.iter().map(|claim| {
                let message = format!(
                    "{} may be an orphan, and is left alone",
                    text::of_path(&claim.found.path)
                );
                leftover::about(claim, codes::POSSIBLY_OWNED, message)
            }));
        }
        outcome
    }
}

/// The ids of the items that are not in progress, each with its queue's index.
fn ids_elsewhere(snapshot: &Snapshot) -> HashSet<(usize, &[u8])> {
    let queues = snapshot.queues().enumerate();
    let ids = queues.flat_map(|(index, (queue, folders))| {
        let items = folders.items().filter(|(folder, _)| folder.stage != Stage::InProgress);
        items.map(move |(_, item)| (index, queue.id(&item.name)))
    });
    ids.collect()
}

fn orphan(
    snapshot: &Snapshot,
    claim: &LeftoverVerdict,
    elsewhere: &HashSet<(usize, &[u8])>,
) -> Finding {
    let (found, path) = (&claim.found, text::of_path(&claim.found.path));
    let message = format!(
        "orphaned {}: {path} is {} old",
        snapshot.layout().noun(),
        time::rounded(claim.age)
    );
    let finding = leftover::about(claim, codes::ORPHAN, message);
    let mut description = format!("requeue {path}");
    let queue = snapshot.layout().queue_of(found.folder()).map(|(index, _)| index);
    let requeues = found.rule(snapshot.layout()).is_some_and(|rule| rule.repair.is_some());
    if let Some((index, pending)) = queue.filter(|_| requeues).and_then(|index| {
        Some((index, snapshot.facts.queue_state.queues[index].at(Stage::Pending)?))
    }) {
        let (queue, target) = (&snapshot.layout().queues[index], text::of_path(&pending.path));
        if elsewhere.contains(&(index, queue.id(found.name()))) {
            return finding.advice("keep one of its two copies: its id is in another folder too, so a requeue would double the work");
        }
        if found.stamp.kind == FileKind::Symlink && queue.refuses_symlinks {
            return finding.advice(format!(
                "a symlink in {target} would stop every claim: put a copy of its target there"
            ));
        }
        if pending.is_symlink || pending.is_outside || pending.items().is_err() {
            return finding.advice(format!(
                "make {target} a real, readable folder, so that it can go back there"
            ));
        }
        description = format!("move {path} back to {target}");
    }
    leftover::with_repair(snapshot, claim, finding, Action::Requeue(found.clone()), description)
}

//! Items are lost or duplicated, workers will refuse them, or a write was interrupted.

use std::path::PathBuf;

use foldhash::{HashMap, HashSet, HashSetExt};
use indicatif::BinaryBytes;

use super::{Check, leftover};
use crate::base::{Fact, text, time};
use crate::judge;
use crate::layout::{self, Family, Layout, Stage};
use crate::model::{
    Action, DamagedFile, Finding, Folder, Folders, HealthCommand, LeftoverVerdict, MissingItems,
    Outcome, RunState, Snapshot, codes,
};
use crate::sys::{Entry, FileKind, parallel};

pub(super) struct Queue;

impl Check for Queue {
    fn id(&self) -> &str {
        "queue"
    }

    fn title(&self) -> &str {
        "queue integrity"
    }

    fn good_news(&self) -> &str {
        "no {item} is doubled, or known to be lost"
    }

    fn explanation(&self) -> &str {
        "Looks at: items that the manifest counts and no folder holds, ids in two places, symlinks and \
         names that workers refuse, done items with no finding, and files of an interrupted write.\n\
         Why it matters: true counters can still hide a lost or doubled item, and one symlink stops \
         every claim.\n\
         Repair: `--fix` sets drafts aside in `.health/` or deletes them, as the layout says, and gives a half-moved item its name back. \
         With `--accept-loss` it writes off lost items in the manifest. The rest is by hand."
    }

    fn applies_to(&self, layout: &Layout) -> bool {
        !layout.queues.is_empty() || !layout.drafts.is_empty()
    }

    fn is_part_of_sweep(&self) -> bool {
        true
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        let folders = snapshot.facts.queue_state.folders();
        let (mut outcome, notes) = parallel::join(
            folders.map(|folder| folder.readable_items().len()).sum(),
            || examine_items(snapshot),
            || done_without_finding(snapshot),
        );
        outcome.findings.extend(notes);
        let files = &snapshot.facts.files;
        let is_in_hand = snapshot.run_status.state == Some(RunState::Running)
            && files.stray_item.as_ref().is_some_and(|item| item.may_be_in_hand);
        if let Some(advice) = files.advice_on_stray_item().filter(|_| !is_in_hand) {
            outcome.leave_undecided(advice);
        }
        if let Some(draft) = snapshot.leftovers(Family::Draft).find(|draft| draft.is_undecided()) {
            outcome.leave_undecided(format!("{}: {}", draft.found.shown(), draft.evidence()));
        }
        let drafts = snapshot.leftovers(Family::Draft).filter(|draft| draft.is_stale());
        outcome.findings.extend(drafts.map(|draft| draft_finding(snapshot, draft)));
        outcome
    }
}

fn examine_items(snapshot: &Snapshot) -> Outcome {
    let mut outcome = leftover::search_outcome(snapshot, Family::Draft);
    for (index, (queue, folders)) in snapshot.queues().enumerate() {
        match folders.unreadable().filter(|_| !queue.has_folders()) {
            // A worker may be writing the file, or the layout may name the wrong field.
            Some(problem) => outcome.leave_undecided(problem),
            None => outcome.findings.extend(folders.0.iter().filter_map(unreadable_folder)),
        }
        outcome
            .findings
            .extend(folders.at(Stage::Pending).flat_map(|pending| refused_items(queue, pending)));
        for finding in duplicates(queue, folders).into_iter().chain(lost_items(snapshot, index)) {
            outcome.add_if_stable(snapshot.facts.is_stable, finding);
        }
    }
    let damaged = snapshot.facts.damaged_queue_files.iter();
    outcome.findings.extend(damaged.map(|file| damaged_file(snapshot.layout(), file)));
    outcome
}

fn damaged_file(layout: &Layout, file: &DamagedFile) -> Finding {
    let (shown, noun) = (text::of_path(&file.path), layout.noun());
    if let Some(count) = file.lost_entries {
        let items = text::counted(count, noun);
        let message = format!("{shown} is missing or empty, and a keeper saw {items} done in it");
        return codes::DONE_LIST_LOST.finding(message).path(&file.path).advice_to_use(
            "restore it, unless they are all to be done again",
            Some(HealthCommand::Restore),
        );
    }
    let message = format!("no {noun} can be counted or repaired until {shown} is whole");
    let finding = codes::TORN_QUEUE.finding(message).path(&file.path);
    let of_one_item =
        |queue: &&layout::Queue| queue.has_a_file_for_each_item() && queue.has_file(&file.path);
    match (&file.copy, layout.queues.iter().find(of_one_item)) {
        (Some(copy), _) => finding.advice_to_use(
            format!(
                "mend it by hand, or restore {}, which lacks what has happened since",
                text::of_path(copy)
            ),
            Some(HealthCommand::Restore),
        ),
        (None, Some(queue)) => finding.advice(format!(
            "write it anew like another {noun}'s, as `{}` to have it done again; or move it away to drop that {noun}",
            queue.pending.as_ref().map(ToString::to_string).unwrap_or_default()
        )),
        (None, None) if file.can_be_restored => finding.advice(
            "there is no copy of it, so mend it by hand, or give a backup to `health restore --checkpoint`",
        ),
        (None, None) => finding.advice("mend it by hand, or take it from a backup"),
    }
}

fn unreadable_folder(folder: &Folder) -> Option<Finding> {
    let finding = codes::UNREADABLE_QUEUE.finding(folder.items().err()?);
    Some(
        finding
            .path(&folder.path)
            .advice("make it a readable folder; nothing is rebuilt from it until then"),
    )
}

fn refused_items(queue: &layout::Queue, pending: &Folder) -> Vec<Finding> {
    let symlink = |path: PathBuf| {
        let message = format!("{} is a symlink, so no worker can claim", text::of_path(&path));
        let finding = codes::SYMLINK_IN_QUEUE.finding(message);
        finding.path(path).advice("replace the symlink with a copy of its target")
    };
    let mut findings = Vec::new();
    if queue.refuses_symlinks && pending.is_symlink {
        findings.push(symlink(pending.path.clone()));
    }
    for item in pending.readable_items() {
        if queue.refuses_symlinks && item.kind == FileKind::Symlink {
            findings.push(symlink(pending.path.join(item.name)));
        } else if let Some((verb, cause)) = why_refused(queue, item) {
            let path = pending.path.join(item.name);
            let message = format!("workers will {verb} {}", text::of_path(&path));
            let note = codes::REFUSED_NAME.finding(message).cause(cause);
            findings.push(note.path(path).advice(format!(
                "rename it, or move it away if it is not one of the {}s",
                queue.noun
            )));
        }
    }
    findings
}

fn why_refused(queue: &layout::Queue, item: Entry<'_>) -> Option<(&'static str, String)> {
    match &queue.takes {
        Some(takes) if !takes.matches(item.name) => {
            return Some(("never take", format!("its name does not match {takes}")));
        }
        Some(_) if matches!(item.kind, FileKind::Folder | FileKind::Special) => {
            return Some(("never take", format!("it is {}", item.kind.described())));
        }
        _ => {}
    }
    if let Some(longest) = queue.longest_name.filter(|longest| item.name.len() > *longest) {
        return Some(("refuse", format!("its name is over {longest} characters")));
    }
    let pattern = queue.refuses.iter().find(|pattern| pattern.matches(item.name))?;
    Some(("refuse", format!("its name matches {pattern}")))
}

fn duplicates(queue: &layout::Queue, folders: &Folders) -> Vec<Finding> {
    let mut ids =
        HashSet::with_capacity(folders.0.iter().map(|folder| folder.readable_items().len()).sum());
    let all_ids = folders.items().map(|(_, item)| queue.id(item.name));
    let mut paths_by_id: HashMap<&[u8], Vec<PathBuf>> =
        all_ids.filter(|id| !ids.insert(*id)).map(|id| (id, Vec::new())).collect();
    if !paths_by_id.is_empty() {
        for (folder, item) in folders.items() {
            if let Some(paths) = paths_by_id.get_mut(queue.id(item.name)) {
                paths.push(folder.path_of(item.name));
            }
        }
    }
    let mut sorted: Vec<_> = paths_by_id.into_iter().collect();
    sorted.sort_unstable();
    let findings = sorted.into_iter().map(|(id, mut paths)| {
        let places = paths.len();
        paths.dedup();
        let shown: Vec<String> = paths.iter().map(|path| text::of_path(path)).collect();
        let message = format!(
            "{} {} is in {} places: {}",
            queue.noun,
            text::of_bytes(id),
            places,
            text::listed(&shown)
        );
        let finding = codes::DUPLICATE_ITEM.finding(message).paths(paths);
        finding.advice("compare them, and move all but one out of the queue")
    });
    findings.collect()
}

fn lost_items(snapshot: &Snapshot, index: usize) -> Option<Finding> {
    let queue = &snapshot.layout().queues[index];
    let file = &queue.manifest.as_ref()?.file;
    if let Fact::Unreadable(cause) = &snapshot.facts.manifests[index] {
        let message = format!("{file} cannot be read, so a lost {} would go unnoticed", queue.noun);
        let finding = codes::UNREADABLE_MANIFEST.finding(message);
        return Some(finding.path(file.path()).cause(cause).advice("mend it by hand"));
    }
    let missing @ MissingItems { count, made, ids } = snapshot.missing[index].as_ref()?;
    let items = text::counted(*count, &queue.noun);
    let mut message = format!("{items} of the {made} in {file} cannot be found");
    if !ids.is_empty() {
        message += &format!(": {}", text::listed(ids));
    }
    let mut finding = codes::MISSING_ITEMS.finding(message).path(file.path());
    if ids.len() > text::MOST_LISTED {
        finding = finding.cause(format!("all missing ids: {}", ids.join(" ")));
    }
    Some(match judge::why_queues_are_incomplete(snapshot) {
        Some(advice) => finding.advice(advice),
        None if snapshot.facts.environment.accepts_loss => finding.repaired_by(
            Action::WriteOff { queue: index, missing: missing.clone() },
            format!("write off {items} in {file}"),
        ),
        None => finding.advice_to_use(
            "bring them back from a backup or write them again; if they were dropped on purpose, write them off",
            Some(HealthCommand::AcceptLoss),
        ),
    })
}

fn done_without_finding(snapshot: &Snapshot) -> Vec<Finding> {
    let note = |path: PathBuf| {
        let message = format!("{} is done, but has no finding", text::of_path(&path));
        let id = snapshot
            .main_queue()
            .zip(path.file_name())
            .map(|((queue, _), name)| queue.lasting_id(name));
        let command = id.map(|id| HealthCommand::RetryIds(vec![id]));
        codes::DONE_WITHOUT_FINDING
            .finding(message)
            .path(path)
            .advice_to_use("if its result is needed, try it again", command)
    };
    snapshot.done_without_finding().into_iter().map(note).collect()
}

fn draft_finding(snapshot: &Snapshot, draft: &LeftoverVerdict) -> Finding {
    let found = &draft.found;
    let path = draft.found.shown();
    let Some(own_name) = &found.own_name else {
        let size = found
            .tree_size
            .map(|tree_size| format!(" ({})", BinaryBytes(tree_size.bytes)))
            .unwrap_or_default();
        let finding = leftover::finding(
            draft,
            codes::STALE_DRAFT,
            format!("{path}{size} is left from an interrupted write"),
        );
        let (action, description) = match found.tree_size {
            Some(_) => (
                Action::Delete(found.clone()),
                format!("delete {path}{size}, which cannot be undone"),
            ),
            None => (Action::SetAside(found.clone()), format!("set {path} aside")),
        };
        let finding = leftover::with_repair(snapshot, draft, finding, action, description);
        if finding.action.is_none() || draft.is_abandoned() {
            return finding;
        }
        let wait = time::rounded(draft.repair_after.saturating_sub(draft.age));
        return Finding { action: None, ..finding }
            .advice(format!("it may still be of use, so `--fix` waits {wait} more"));
    };
    let finding = leftover::finding(
        draft,
        codes::HALF_MOVED_ITEM,
        format!("{path} is left from an interrupted move"),
    );
    let own_name = text::of_path(own_name.as_ref());
    if snapshot.facts.queue_state.has_item(&found.own_path()) {
        return finding.advice(format!("{own_name} exists beside it: keep one of the two"));
    }
    leftover::with_repair(
        snapshot,
        draft,
        finding,
        Action::GiveNameBack(found.clone()),
        format!("rename {path} to {own_name}"),
    )
}

//! Items are lost, doubled, or in a form that workers will not take; or a write was cut short.

use std::path::PathBuf;

use foldhash::{HashMap, HashSet, HashSetExt};
use indicatif::BinaryBytes;

use super::{Check, leftover};
use crate::base::{Fact, text, time};
use crate::layout::{self, Family, Layout, Manifest, Role, Stage};
use crate::model::{Action, Finding, Folder, Folders, LeftoverVerdict, Outcome, Snapshot, codes};
use crate::sys::{Entry, FileKind, parallel};

/// How many missing ids a finding names.
const MOST_IDS: usize = 100_000;

pub(super) struct Queue;

impl Check for Queue {
    fn id(&self) -> &str {
        "queue"
    }

    fn title(&self) -> &str {
        "queue integrity"
    }

    fn good_news(&self) -> &str {
        "no {item} is lost or doubled"
    }

    fn explanation(&self) -> &str {
        "Looks at: items that the manifest counts and no folder holds, ids in two places, symlinks and \
         names that workers refuse, done items with no finding, and files of an interrupted write.\n\
         Why it matters: true counters can still hide a lost or doubled item, and one symlink stops \
         every claim.\n\
         Repair: `--fix` sets drafts aside in `.health/` or deletes them, as the layout says, and gives a half-moved item its name back. \
         The rest is by hand."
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
            || of_the_items(snapshot),
            || done_without_finding(snapshot),
        );
        outcome.findings.extend(notes);
        let is_in_doubt = |draft: &&LeftoverVerdict| {
            draft.is_undecided()
                && (draft.found.doubt.is_some()
                    || draft.found.holders.iter().any(|reading| reading.holder.is_err()))
        };
        if let Some(draft) = snapshot.leftovers(Family::Draft).find(is_in_doubt) {
            outcome.leave_undecided(format!(
                "{}: {}",
                text::of_path(&draft.found.path),
                draft.evidence()
            ));
        }
        let drafts = snapshot.leftovers(Family::Draft).filter(|draft| draft.is_stale());
        outcome.findings.extend(drafts.map(|draft| interrupted(snapshot, draft)));
        outcome
    }
}

fn of_the_items(snapshot: &Snapshot) -> Outcome {
    let mut outcome = leftover::searched(snapshot, Family::Draft);
    let is_being_filled =
        snapshot.facts.processes.members.iter().any(|member| member.role == Role::Producer);
    for ((queue, folders), count) in snapshot.queues().zip(&snapshot.facts.manifests) {
        outcome.findings.extend(folders.0.iter().filter_map(unreadable));
        outcome
            .findings
            .extend(folders.at(Stage::Pending).flat_map(|pending| refused(queue, pending)));
        let (ids, doubled) = ids_and_doubles(queue, folders);
        let manifest =
            queue.manifest.as_ref().filter(|_| folders.unreadable().is_none() && !is_being_filled);
        let lost = manifest.and_then(|manifest| lost(queue, manifest, count, &ids));
        for finding in doubled.into_iter().chain(lost) {
            outcome.add_if_steady(snapshot.facts.steady, finding);
        }
    }
    outcome
}

fn unreadable(folder: &Folder) -> Option<Finding> {
    let finding = codes::UNREADABLE_QUEUE.finding(folder.items().err()?);
    Some(
        finding
            .path(&folder.path)
            .advice("make it a readable folder; nothing is rebuilt from it until then"),
    )
}

fn refused(queue: &layout::Queue, pending: &Folder) -> Vec<Finding> {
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
        } else if let Some((fate, cause)) = why_refused(queue, item) {
            let path = pending.path.join(item.name);
            let message = format!("workers will {fate} {}", text::of_path(&path));
            let note = codes::REFUSED_NAME.finding(message).cause(cause);
            findings.push(
                note.path(path)
                    .advice(format!("rename it, or move it away if it is no {}", queue.noun)),
            );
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

fn ids_and_doubles<'a>(
    queue: &layout::Queue,
    folders: &'a Folders,
) -> (HashSet<&'a [u8]>, Vec<Finding>) {
    let mut ids =
        HashSet::with_capacity(folders.0.iter().map(|folder| folder.readable_items().len()).sum());
    let all_ids = folders.items().map(|(_, item)| queue.id(item.name));
    let mut places: HashMap<&[u8], Vec<PathBuf>> =
        all_ids.filter(|id| !ids.insert(*id)).map(|id| (id, Vec::new())).collect();
    if !places.is_empty() {
        for (folder, item) in folders.items() {
            if let Some(paths) = places.get_mut(queue.id(item.name)) {
                paths.push(folder.path.join(item.name));
            }
        }
    }
    let mut places: Vec<_> = places.into_iter().collect();
    places.sort_unstable();
    let doubles = places.into_iter().map(|(id, paths)| {
        let shown: Vec<String> = paths.iter().map(|path| text::of_path(path)).collect();
        let message = format!(
            "{} {} is in {} places: {}",
            queue.noun,
            text::of_bytes(id),
            paths.len(),
            text::listed(&shown)
        );
        let finding = codes::DUPLICATE_ITEM.finding(message).paths(paths);
        finding.advice("compare them, and move all but one out of the queue")
    });
    (ids, doubles.collect())
}

fn lost(
    queue: &layout::Queue,
    manifest: &Manifest,
    count: &Fact<usize>,
    ids: &HashSet<&[u8]>,
) -> Option<Finding> {
    let file = &manifest.file;
    if let Fact::Unreadable(cause) = count {
        let message = format!("{file} cannot be read, so a lost {} would go unnoticed", queue.noun);
        let finding = codes::UNREADABLE_MANIFEST.finding(message);
        return Some(finding.path(file.path()).cause(cause).advice("mend it by hand"));
    }
    let count = *count.present()?;
    let id = |number: usize| {
        format!("{}{number:0width$}", manifest.id_prefix, width = manifest.id_digits.into())
    };
    // An id is its number, however many digits that is written with.
    let number_of = |id: &&[u8]| {
        str::from_utf8(id.strip_prefix(manifest.id_prefix.as_bytes())?).ok()?.parse::<usize>().ok()
    };
    let mut has = vec![false; count + 1];
    ids.iter()
        .filter_map(number_of)
        .filter(|number| *number <= count)
        .for_each(|number| has[number] = true);
    // The count may or may not include an item 0. Where the last number is the count, it does not.
    let last = if has[0] && !has[count] { count - 1 } else { count };
    let absent = || (1..=last).filter(|number| !has[*number]);
    // Where no id is a number, only the count can be compared.
    let is_numbered = ids.is_empty() || has.contains(&true);
    let lost = Some(if is_numbered { absent().count() } else { count.saturating_sub(ids.len()) })
        .filter(|lost| *lost > 0)?;
    let missing: Vec<String> = absent().take(MOST_IDS).map(id).collect();
    let message = format!(
        "{} of the {count} in {file} cannot be found: {}",
        text::counted(lost, &queue.noun),
        text::listed(&missing)
    );
    let finding = codes::MISSING_ITEMS.finding(message).path(file.path());
    let finding = if missing.len() > text::MOST_LISTED {
        finding.cause(format!("all missing ids: {}", missing.join(" ")))
    } else {
        finding
    };
    Some(finding.advice("bring them back from a backup or write them again; if they were dropped on purpose, lower the count"))
}

fn done_without_finding(snapshot: &Snapshot) -> Vec<Finding> {
    let findings =
        snapshot.facts.results.as_ref().and_then(|results| results.findings.as_ref().ok());
    let Some((findings, (queue, folders))) = findings.zip(snapshot.main_queue()) else {
        return Vec::new();
    };
    let ids: HashSet<&[u8]> = findings.iter().map(|file| queue.id(file.name)).collect();
    let done = folders
        .items()
        .filter(|(folder, item)| folder.stage == Stage::Done && !ids.contains(queue.id(item.name)));
    let notes = done.map(|(folder, item)| {
        let path = folder.path.join(item.name);
        let message = format!("{} is done, but has no finding", text::of_path(&path));
        codes::DONE_WITHOUT_FINDING
            .finding(message)
            .path(path)
            .advice("requeue it, if its result is needed")
    });
    notes.collect()
}

fn interrupted(snapshot: &Snapshot, draft: &LeftoverVerdict) -> Finding {
    let (found, path) = (&draft.found, text::of_path(&draft.found.path));
    let Some(own_name) = &found.own_name else {
        let size =
            found.bulk.map(|bulk| format!(" ({})", BinaryBytes(bulk.bytes))).unwrap_or_default();
        let finding = leftover::about(
            draft,
            codes::STALE_DRAFT,
            format!("{path}{size} is left from an interrupted write"),
        );
        let (action, description) = match found.bulk {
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
    let finding = leftover::about(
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

//! How long the journal keeps its entries.

use std::path::Path;
use std::time::Duration;

use super::{Change, JournalEntry, Operation, numbered_folders};
use crate::base::time;
use crate::layout::JOURNAL_FOLDER;
use crate::model::Run;
use crate::repairs::run_folder::RunFolder;
use crate::sys::read::MIB;
use crate::sys::{Removal, System};

/// An entry may hold the only copy of a file, so it is kept this long regardless of the limits.
pub(crate) const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);
const MAX_ENTRIES: usize = 50;
const MAX_BYTES: u64 = 64 * MIB;

/// Deletes old or routine entries that exceed the limits. Never deletes the newest entry.
pub(super) fn prune(folder: &RunFolder<'_>) {
    let mut bytes = 0;
    let entries = numbered_folders(folder.system, folder.run).unwrap_or_default();
    for (newer_entries, (_, path)) in entries.iter().rev().enumerate() {
        if newer_entries < MAX_ENTRIES && bytes <= MAX_BYTES {
            bytes += folder.writer.size_of_tree(path);
        }
        if newer_entries == 0 || (newer_entries < MAX_ENTRIES && bytes <= MAX_BYTES) {
            continue;
        }
        let entry = JournalEntry::read(folder.system, folder.run, path).ok().flatten();
        if entry.as_ref().is_some_and(is_routine)
            || is_old(folder.system, folder.run, path, entry.as_ref())
        {
            folder.discard(path);
        }
    }
}

/// Whether a keeper wrote the entry and set no file aside. A keeper can write hundreds of these in
/// a night.
fn is_routine(entry: &JournalEntry<'_>) -> bool {
    entry.header.occasion == Operation::Keep
        && entry
            .lines()
            .all(|line| line.is_ok_and(|line| !matches!(line.change, Change::SetAside { .. })))
}

fn is_old(system: &dyn System, run: &Run, path: &Path, entry: Option<&JournalEntry<'_>>) -> bool {
    let modified = || Some(system.stamp(&run.place_of(path)).present()?.modified);
    let written = entry.and_then(|entry| time::first_in(&entry.header.at)).or_else(modified);
    written.is_some_and(|at| time::age(at, system.now()) > KEPT_FOR)
}

/// Deletes a journal stored outside its run, if all its entries are old and the run's folder is
/// gone. If the entries do not record that folder, the path of `run` is used unless it is empty.
pub(crate) fn drop_if_orphaned(system: &dyn System, run: &Run) -> Option<()> {
    let (_, newest) = numbered_folders(system, run).ok()?.pop()?;
    let entry = JournalEntry::read(system, run, &newest).ok().flatten();
    let recorded = entry.as_ref().and_then(|entry| Some(entry.header.folder.as_ref()?.path()));
    let folder = recorded.unwrap_or_else(|| run.path().to_owned());
    let is_gone = folder.is_absolute() && system.stamp(&folder).is_absent();
    if !is_gone || !is_old(system, run, &newest, entry.as_ref()) {
        return None;
    }
    let journal = run.place_of(JOURNAL_FOLDER.as_ref());
    let parent = journal.parent()?;
    system
        .writer(parent.parent()?, None)
        .ok()?
        .remove(parent.file_name()?.as_ref(), Removal::Tree)
        .ok()
}

//! The journal in `<run>/.health/`: a folder for each fix, with its changes and what they replaced.

mod entries;
mod format;

pub(crate) use entries::{JournalEntry, numbered_folders};
pub(crate) use format::{Change, Occasion};

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::outcome::{NotApplied, failure_at};
use super::run_folder::RunFolder;
use crate::base::{text, time};
use crate::observe::{Scope, read_queue_state};
use crate::sys::read::MIB;
use crate::sys::{Access, Durability};
use format::{Header, JournalLine, VERSION};

const JOURNAL_FOLDER: &str = ".health/journal";
const CHANGES_FILE: &str = "changes.jsonl";
const MOST_ENTRIES: usize = 50;
const MOST_BYTES: u64 = 64 * MIB;

/// The number of items in each queue folder that can be read.
pub(super) fn item_counts(folder: &RunFolder<'_>) -> BTreeMap<String, usize> {
    let queue_state = read_queue_state(folder.system, folder.run, Scope::Everything);
    let counts = queue_state
        .folders()
        .filter_map(|folder| Some((text::of_path(&folder.path), folder.items().ok()?.len())));
    counts.collect()
}

/// A place in an entry's folder.
pub(super) struct Kept {
    pub name: String,
    pub path: PathBuf,
}

/// The entry of one fix. It is made with the first change.
pub(super) struct Journal<'a> {
    folder: RunFolder<'a>,
    occasion: Occasion,
    entry: Option<PathBuf>,
    files_kept: usize,
    is_reversible: bool,
}

impl<'a> Journal<'a> {
    pub fn new(folder: RunFolder<'a>, occasion: Occasion) -> Self {
        Self { folder, occasion, entry: None, files_kept: 0, is_reversible: false }
    }

    fn entry(&mut self) -> Result<PathBuf, NotApplied> {
        if let Some(entry) = &self.entry {
            return Ok(entry.clone());
        }
        let (folder, journal) = (&self.folder, Path::new(JOURNAL_FOLDER));
        folder.doctor_folder()?;
        folder.ensure_own_folder(journal)?;
        let mut entries = numbered_folders(folder.system, folder.run)
            .map_err(|cause| NotApplied::Failed(cause.into()))?;
        let last = entries.pop().map_or(0, |(number, _)| number);
        let entry = journal.join(format!("{:06}", last.saturating_add(1)));
        folder.writer.create_folder(&entry, Access::Usual).map_err(failure_at(&entry))?;
        let header = Header {
            version: VERSION,
            occasion: self.occasion,
            at: time::utc(folder.system.now()),
            pid: folder.system.host().doctor_pid,
        };
        append(folder, &entry, [header]).inspect_err(|_| folder.discard(&entry))?;
        journal.ancestors().try_for_each(|above| folder.sync_folder(above))?;
        Ok(self.entry.insert(entry).clone())
    }

    /// Is on disk when this returns.
    pub fn record(&mut self, changes: impl IntoIterator<Item = Change>) -> Result<(), NotApplied> {
        let entry = self.entry()?;
        let changes =
            changes.into_iter().inspect(|change| self.is_reversible |= change.is_reversible());
        add_to(&self.folder, &entry, changes)
    }

    /// A free name in the entry's folder.
    pub fn place_to_keep(&mut self, name: &OsStr) -> Result<Kept, NotApplied> {
        self.files_kept += 1;
        let name: String = name.to_string_lossy().chars().take(50).collect();
        let name = format!("{}-{name}", self.files_kept);
        Ok(Kept { path: self.entry()?.join(&name), name })
    }

    /// Returns the file's name. Its mode is 600, since a state file may be private.
    pub fn keep_bytes(&mut self, name: &str, bytes: &[u8]) -> Result<String, NotApplied> {
        let kept = self.place_to_keep(name.as_ref())?;
        let written =
            self.folder.writer.create_file(&kept.path, bytes, Access::Private, Durability::Synced);
        written.map_err(failure_at(&kept.path)).map(|()| kept.name)
    }

    /// The changes are made by now, so a failure here is no failure of theirs.
    pub fn close(&mut self) {
        let Some(entry) = self.entry.take() else { return };
        let items = if self.is_reversible { item_counts(&self.folder) } else { BTreeMap::new() };
        let _ = add_to(&self.folder, &entry, [Change::Finished { items }]);
        prune(&self.folder);
    }
}

pub(super) fn add_to(
    folder: &RunFolder<'_>,
    entry: &Path,
    changes: impl IntoIterator<Item = Change>,
) -> Result<(), NotApplied> {
    let at = time::utc(folder.system.now());
    append(folder, entry, changes.into_iter().map(|change| JournalLine { at: at.clone(), change }))
}

fn append(
    folder: &RunFolder<'_>,
    entry: &Path,
    lines: impl IntoIterator<Item = impl serde::Serialize>,
) -> Result<(), NotApplied> {
    let mut bytes = Vec::new();
    for line in lines {
        serde_json::to_writer(&mut bytes, &line).expect("a line has only plain data");
        bytes.push(b'\n');
    }
    let path = entry.join(CHANGES_FILE);
    folder
        .writer
        .append_lines(&path, &bytes, Access::Usual, Durability::Synced)
        .map_err(failure_at(&path))?;
    folder.sync_folder(entry)
}

/// Drops the oldest entries beyond the bounds, and never the newest.
fn prune(folder: &RunFolder<'_>) {
    let mut bytes = 0;
    let entries = numbered_folders(folder.system, folder.run).unwrap_or_default();
    for (newer, (_, entry)) in entries.iter().rev().enumerate() {
        bytes += folder.writer.size_of_tree(entry);
        if newer > 0 && (newer >= MOST_ENTRIES || bytes > MOST_BYTES) {
            folder.discard(entry);
        }
    }
}

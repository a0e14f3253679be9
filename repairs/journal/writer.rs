//! Writes one entry of the journal.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::entries::numbered_folders;
use super::format::{CHANGES_FILE, Change, Header, JournalLine, Operation, VERSION};
use super::retention;
use crate::base::{text, time};
use crate::observe::{Scope, read_queue_state};
use crate::repairs::outcome::{NotApplied, failure_at};
use crate::repairs::run_folder::RunFolder;
use crate::sys::{Access, Durability, Stat};

/// The number of items in each queue folder that can be read.
pub(in crate::repairs) fn item_counts(folder: &RunFolder<'_>) -> BTreeMap<String, usize> {
    let queue_state = read_queue_state(folder.system, folder.run, Scope::Everything);
    let counts = queue_state
        .folders()
        .filter_map(|folder| Some((text::of_path(&folder.path), folder.items().ok()?.len())));
    counts.collect()
}

/// The name and path of a backup in an entry's folder.
pub(in crate::repairs) struct Backup {
    pub name: String,
    pub path: PathBuf,
}

/// The indices of journal lines that are written, but whose changes may still fail.
#[must_use]
pub(in crate::repairs) struct Announced(pub Range<usize>);

/// The journal entry of one fix. Its folder is created on the first change.
pub(in crate::repairs) struct Journal<'a> {
    folder: RunFolder<'a>,
    header: Header,
    entry: Option<PathBuf>,
    backup_count: usize,
    /// With `Cached`, the caller must call `sync` between announcing a change and applying it.
    pub durability: Durability,
    /// `None` marks a retracted line.
    lines: Vec<Option<JournalLine>>,
}

impl<'a> Journal<'a> {
    pub fn new(folder: RunFolder<'a>, occasion: Operation) -> Self {
        let header = Header {
            version: VERSION,
            occasion,
            at: String::new(),
            pid: folder.system.host().doctor_pid,
            folder: folder
                .run
                .outside_journal
                .as_ref()
                .map(|_| folder.run.path().to_owned().into()),
        };
        Self {
            folder,
            header,
            entry: None,
            backup_count: 0,
            durability: Durability::Synced,
            lines: Vec::new(),
        }
    }

    fn entry(&mut self) -> Result<PathBuf, NotApplied> {
        if let Some(entry) = &self.entry {
            return Ok(entry.clone());
        }
        let folder = &self.folder;
        let journal = self.folder.journal_folder()?;
        let mut entries = numbered_folders(folder.system, folder.run)
            .map_err(|cause| NotApplied::Failed(cause.into()))?;
        let last = entries.pop().map_or(0, |(number, _)| number);
        let entry = journal.join(format!("{:06}", last.saturating_add(1)));
        folder.writer.create_folder(&entry, Access::Shared).map_err(failure_at(&entry))?;

        self.header.at = time::utc(folder.system.now());
        let written = append(folder, &entry, &encoded([&self.header]), self.durability);
        written
            .and_then(|()| {
                if self.durability == Durability::Synced {
                    sync_ancestors(folder, &entry)
                } else {
                    Ok(())
                }
            })
            .inspect_err(|_| folder.discard(&entry))?;
        Ok(self.entry.insert(entry).clone())
    }

    /// Writes the lines ahead of their changes. The caller must retract the line of a change that
    /// fails.
    pub fn announce(
        &mut self,
        changes: impl IntoIterator<Item = Change>,
    ) -> Result<Announced, NotApplied> {
        let entry = self.entry()?;
        let first = self.lines.len();
        self.lines.extend(timestamped(&self.folder, changes).map(Some));
        let lines = || self.lines[first..].iter().flatten();
        let written = restrict_readers(&self.folder, &entry, lines())
            .and_then(|()| append(&self.folder, &entry, &encoded(lines()), self.durability));
        written.inspect_err(|_| self.retract(first..self.lines.len()))?;
        Ok(Announced(first..self.lines.len()))
    }

    /// Syncs the lines announced as `Cached`. `synced` lists the devices already synced, so that
    /// one system call covers many journals.
    pub fn sync(&self, synced: &mut HashSet<u64>) -> Result<(), NotApplied> {
        let Some(entry) = &self.entry else { return Ok(()) };
        let device = self.folder.writer.stat(entry).map_err(failure_at(entry))?.stamp.id.device;
        if synced.contains(&device) || self.folder.writer.sync_filesystem(entry).is_ok() {
            synced.insert(device);
            return Ok(());
        }
        append(&self.folder, entry, b"", Durability::Synced)?;
        sync_ancestors(&self.folder, entry)
    }

    pub fn retract(&mut self, lines: Range<usize>) {
        // Keep the line of a move that failed halfway: its backup may be the only complete copy.
        let has_backup = |line: &JournalLine| match (&line.change, &self.entry) {
            (Change::SetAside { kept, .. } | Change::RemoveLock { kept, .. }, Some(entry)) => {
                self.folder.has(&entry.join(kept))
            }
            _ => false,
        };
        for line in
            self.lines[lines].iter_mut().filter_map(|line| line.take_if(|line| !has_backup(line)))
        {
            if let (Change::State { before, after, .. }, Some(entry)) = (&line.change, &self.entry)
            {
                before
                    .iter()
                    .chain([after])
                    .for_each(|copy| self.folder.discard(&entry.join(copy)));
            }
        }
    }

    /// Announces one change, calls `apply`, and retracts the line if that fails.
    pub fn record(
        &mut self,
        change: Change,
        apply: impl FnOnce() -> Result<(), NotApplied>,
    ) -> Result<(), NotApplied> {
        let Announced(line) = self.announce([change])?;
        apply().inspect_err(|_| self.retract(line))
    }

    /// Picks an unused name in the entry's folder.
    pub fn reserve_backup(&mut self, name: &OsStr) -> Result<Backup, NotApplied> {
        self.backup_count += 1;
        let name: String = name.to_string_lossy().chars().take(50).collect();
        let name = format!("{}-{name}", self.backup_count);
        Ok(Backup { path: self.entry()?.join(&name), name })
    }

    /// Saves `bytes` in the entry's folder with the permissions of `like`. Returns the backup's
    /// name.
    pub fn back_up_bytes(
        &mut self,
        name: &str,
        bytes: &[u8],
        like: Stat,
    ) -> Result<String, NotApplied> {
        let backup = self.reserve_backup(name.as_ref())?;
        let written = self.folder.writer.create_file(
            &backup.path,
            bytes,
            Access::Like(like),
            Durability::Synced,
        );
        written.map_err(failure_at(&backup.path)).map(|()| backup.name)
    }

    /// Drops the retracted lines, and deletes the entry if no line remains. Errors are ignored,
    /// because the changes have already been applied.
    pub fn close(&mut self) {
        let Some(entry) = self.entry.take() else { return };
        let applied = || self.lines.iter().flatten();
        if applied().next().is_none() {
            return self.folder.discard(&entry);
        }
        let is_reversible = applied().any(|line| line.change.is_reversible());
        let items = if is_reversible { item_counts(&self.folder) } else { BTreeMap::new() };
        let finished = encoded(timestamped(&self.folder, [Change::Finished { items }]));
        let _ = if self.lines.iter().all(Option::is_some) {
            append(&self.folder, &entry, &finished, self.durability)
        } else {
            let content = [encoded([&self.header]), encoded(applied()), finished].concat();
            rewrite(&self.folder, &entry, &content)
        };
        retention::prune(&self.folder);
    }
}

/// An entry quotes the log and the state file, and names or holds files from other folders. Only
/// users who can read all of those may read it.
fn restrict_readers<'a>(
    folder: &RunFolder<'_>,
    entry: &Path,
    lines: impl Iterator<Item = &'a JournalLine>,
) -> Result<(), NotApplied> {
    let layout = folder.run.layout();
    let files =
        layout.log.iter().map(|log| &log.file).chain(layout.state.iter().map(|state| &state.file));
    let mut quoted: BTreeSet<PathBuf> = files.map(|file| file.path().to_owned()).collect();
    quoted.extend(lines.filter_map(|line| Some(line.change.subject()?.parent()?.to_owned())));
    for path in [entry.to_owned(), entry.join(CHANGES_FILE)] {
        for quoted in &quoted {
            folder.writer.restrict_to_readers_of(&path, quoted).map_err(failure_at(&path))?;
        }
    }
    Ok(())
}

pub(in crate::repairs) fn add_to(
    folder: &RunFolder<'_>,
    entry: &Path,
    change: Change,
) -> Result<(), NotApplied> {
    append(folder, entry, &encoded(timestamped(folder, [change])), Durability::Synced)
}

fn timestamped(
    folder: &RunFolder<'_>,
    changes: impl IntoIterator<Item = Change>,
) -> impl Iterator<Item = JournalLine> {
    let at = time::utc(folder.system.now());
    changes.into_iter().map(move |change| JournalLine { at: at.clone(), change })
}

fn encoded(lines: impl IntoIterator<Item = impl serde::Serialize>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for line in lines {
        serde_json::to_writer(&mut bytes, &line).expect("a line has only plain data");
        bytes.push(b'\n');
    }
    bytes
}

fn append(
    folder: &RunFolder<'_>,
    entry: &Path,
    lines: &[u8],
    durability: Durability,
) -> Result<(), NotApplied> {
    let path = entry.join(CHANGES_FILE);
    folder
        .writer
        .append_lines(&path, lines, Access::Shared, durability)
        .map_err(failure_at(&path))?;
    if durability == Durability::Synced { folder.sync_folder(entry) } else { Ok(()) }
}

fn sync_ancestors(folder: &RunFolder<'_>, entry: &Path) -> Result<(), NotApplied> {
    let depth = if folder.run.outside_journal.is_some() { 1 } else { usize::MAX };
    entry.ancestors().skip(1).take(depth).try_for_each(|ancestor| folder.sync_folder(ancestor))
}

fn rewrite(folder: &RunFolder<'_>, entry: &Path, lines: &[u8]) -> Result<(), NotApplied> {
    let temp = folder.temp_entry_in(entry);
    let path = entry.join(CHANGES_FILE);
    folder
        .writer
        .create_file(&temp.path, lines, Access::Shared, Durability::Synced)
        .map_err(failure_at(&path))?;
    temp.replace(&path).and_then(|()| folder.sync_folder(entry))
}

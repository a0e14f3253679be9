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

/// A place in an entry's folder.
pub(in crate::repairs) struct Kept {
    pub name: String,
    pub path: PathBuf,
}

/// Lines that are on disk, for changes that may yet fail.
#[must_use]
pub(in crate::repairs) struct Announced(pub Range<usize>);

/// The entry of one fix. It is made with the first change.
pub(in crate::repairs) struct Journal<'a> {
    folder: RunFolder<'a>,
    header: Header,
    entry: Option<PathBuf>,
    files_kept: usize,
    /// With `Cached`, the caller syncs between announcing a change and making it.
    pub durability: Durability,
    /// None for a change that was announced and not made.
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
            files_kept: 0,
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
                    sync_folders_above(folder, &entry)
                } else {
                    Ok(())
                }
            })
            .inspect_err(|_| folder.discard(&entry))?;
        Ok(self.entry.insert(entry).clone())
    }

    /// The lines are on disk when this returns. Those of changes that then fail must be retracted.
    pub fn announce(
        &mut self,
        changes: impl IntoIterator<Item = Change>,
    ) -> Result<Announced, NotApplied> {
        let entry = self.entry()?;
        let first = self.lines.len();
        self.lines.extend(dated(&self.folder, changes).map(Some));
        let lines = || self.lines[first..].iter().flatten();
        let written = restrict(&self.folder, &entry, lines())
            .and_then(|()| append(&self.folder, &entry, &encoded(lines()), self.durability));
        written.inspect_err(|_| self.retract(first..self.lines.len()))?;
        Ok(Announced(first..self.lines.len()))
    }

    /// Makes the lines that were announced as `Cached` durable. `synced` has the devices of which
    /// all is durable by now, so that one call to the system serves many journals.
    pub fn sync(&self, synced: &mut HashSet<u64>) -> Result<(), NotApplied> {
        let Some(entry) = &self.entry else { return Ok(()) };
        let device = self.folder.writer.stat(entry).map_err(failure_at(entry))?.stamp.id.device;
        if synced.contains(&device) || self.folder.writer.sync_filesystem(entry).is_ok() {
            synced.insert(device);
            return Ok(());
        }
        append(&self.folder, entry, b"", Durability::Synced)?;
        sync_folders_above(&self.folder, entry)
    }

    pub fn retract(&mut self, lines: Range<usize>) {
        // A move that failed half way has left the only whole copy here.
        let holds_something = |line: &JournalLine| match (&line.change, &self.entry) {
            (Change::SetAside { kept, .. } | Change::RemoveLock { kept, .. }, Some(entry)) => {
                self.folder.has(&entry.join(kept))
            }
            _ => false,
        };
        for line in self.lines[lines]
            .iter_mut()
            .filter_map(|line| line.take_if(|line| !holds_something(line)))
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

    /// Announces one change, and retracts it if `make` does not make it.
    pub fn record(
        &mut self,
        change: Change,
        make: impl FnOnce() -> Result<(), NotApplied>,
    ) -> Result<(), NotApplied> {
        let Announced(line) = self.announce([change])?;
        make().inspect_err(|_| self.retract(line))
    }

    /// A free name in the entry's folder.
    pub fn place_to_keep(&mut self, name: &OsStr) -> Result<Kept, NotApplied> {
        self.files_kept += 1;
        let name: String = name.to_string_lossy().chars().take(50).collect();
        let name = format!("{}-{name}", self.files_kept);
        Ok(Kept { path: self.entry()?.join(&name), name })
    }

    /// Returns the copy's name. It is as private as the file that it is `like`.
    pub fn keep_bytes(
        &mut self,
        name: &str,
        bytes: &[u8],
        like: Stat,
    ) -> Result<String, NotApplied> {
        let kept = self.place_to_keep(name.as_ref())?;
        let written = self.folder.writer.create_file(
            &kept.path,
            bytes,
            Access::Like(like),
            Durability::Synced,
        );
        written.map_err(failure_at(&kept.path)).map(|()| kept.name)
    }

    /// Leaves only the changes that were made, and with none no entry. They are made by now, so a
    /// failure here is no failure of theirs.
    pub fn close(&mut self) {
        let Some(entry) = self.entry.take() else { return };
        let made = || self.lines.iter().flatten();
        if made().next().is_none() {
            return self.folder.discard(&entry);
        }
        let is_reversible = made().any(|line| line.change.is_reversible());
        let items = if is_reversible { item_counts(&self.folder) } else { BTreeMap::new() };
        let finished = encoded(dated(&self.folder, [Change::Finished { items }]));
        let _ = match self.lines.iter().all(Option::is_some) {
            true => append(&self.folder, &entry, &finished, self.durability),
            false => rewrite(
                &self.folder,
                &entry,
                &[encoded([&self.header]), encoded(made()), finished].concat(),
            ),
        };
        retention::prune(&self.folder);
    }
}

/// An entry quotes the log and the state file, and names or holds what lay in other folders. So it is no
/// more open than any of those.
fn restrict<'a>(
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
    append(folder, entry, &encoded(dated(folder, [change])), Durability::Synced)
}

fn dated(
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

fn sync_folders_above(folder: &RunFolder<'_>, entry: &Path) -> Result<(), NotApplied> {
    let depth = if folder.run.outside_journal.is_some() { 1 } else { usize::MAX };
    entry.ancestors().skip(1).take(depth).try_for_each(|above| folder.sync_folder(above))
}

fn rewrite(folder: &RunFolder<'_>, entry: &Path, lines: &[u8]) -> Result<(), NotApplied> {
    let draft = folder.draft_in(entry);
    let path = entry.join(CHANGES_FILE);
    folder
        .writer
        .create_file(&draft.path, lines, Access::Shared, Durability::Synced)
        .map_err(failure_at(&path))?;
    draft.replace(&path).and_then(|()| folder.sync_folder(entry))
}

//! The journal in `<run>/.health/`: a folder for each fix, with its changes and what they replaced.

mod entries;
mod format;

pub(crate) use entries::{JournalEntry, numbered_folders};
pub(crate) use format::{Change, Occasion};

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::WalkDir;

use super::{NotApplied, failure_at};
use crate::base::{text, time};
use crate::model::Run;
use crate::observe::{Scope, read_queue_state};
use crate::sys::read::{self, FileKind, MIB};
use crate::sys::write;
use format::{Header, JournalLine, VERSION};

const CHANGES_FILE: &str = "changes.jsonl";
const MOST_ENTRIES: usize = 50;
const MOST_BYTES: u64 = 64 * MIB;

fn journal_folder(run: &Run) -> PathBuf {
    run.doctor_folder().join("journal")
}

fn real_folder(folder: &Path) -> Result<(), NotApplied> {
    if folder.is_symlink() {
        return Err(failure_at(folder)(io::Error::other("it is a symlink")));
    }
    write::ensure_folder(folder).map_err(failure_at(folder))
}

/// The doctor's folder in the run, made if it is missing.
pub(super) fn doctor_folder(run: &Run) -> Result<PathBuf, NotApplied> {
    let folder = run.doctor_folder();
    real_folder(&folder)?;
    Ok(folder)
}

/// Clears what a killed doctor was writing. Only the doctor whose turn it is may call this.
pub(super) fn sweep_own_drafts(run: &Run) {
    let folder = run.doctor_folder();
    let is_draft =
        |name: &OsStr| name.as_encoded_bytes().starts_with(write::DRAFT_PREFIX.as_bytes());
    let drafts = (!folder.is_symlink()).then(|| read::entries(&folder, is_draft));
    for draft in drafts.iter().filter_map(|drafts| drafts.present()).flatten() {
        let path = folder.join(&draft.name);
        let _ = if draft.kind == FileKind::Folder {
            fs::remove_dir_all(path)
        } else {
            fs::remove_file(path)
        };
    }
}

/// The number of items in each queue folder that can be read.
pub(super) fn item_counts(run: &Run) -> BTreeMap<String, usize> {
    let queue_state = read_queue_state(run, Scope::Everything);
    let counts = queue_state
        .folders()
        .filter_map(|folder| Some((text::of_path(&folder.path), folder.items().ok()?.len())));
    counts.collect()
}

pub(super) struct Kept {
    pub name: String,
    pub path: PathBuf,
}

/// The entry of one operation. It is made with the first change.
pub(super) struct Journal<'a> {
    run: &'a Run,
    occasion: Occasion,
    folder: Option<PathBuf>,
    files_kept: usize,
    is_reversible: bool,
}

impl<'a> Journal<'a> {
    pub fn new(run: &'a Run, occasion: Occasion) -> Self {
        Self { run, occasion, folder: None, files_kept: 0, is_reversible: false }
    }

    fn folder(&mut self) -> Result<PathBuf, NotApplied> {
        if let Some(folder) = &self.folder {
            return Ok(folder.clone());
        }
        let (own, journal) = (doctor_folder(self.run)?, journal_folder(self.run));
        real_folder(&journal)?;
        let last = numbered_folders(self.run)
            .map_err(|cause| NotApplied::Failed(cause.into()))?
            .pop()
            .map_or(0, |(number, _)| number);
        let folder = journal.join(format!("{:06}", last.saturating_add(1)));
        fs::create_dir(&folder).map_err(failure_at(&folder))?;
        write::adopt(&folder);
        let header = Header {
            version: VERSION,
            occasion: self.occasion,
            at: time::utc(SystemTime::now()),
            pid: std::process::id(),
        };
        if let Err(stop) = append(&folder, [header]) {
            let _ = fs::remove_dir_all(&folder);
            return Err(stop);
        }
        for above in [&journal, &own, self.run.path()] {
            write::sync_folder(above).map_err(failure_at(above))?;
        }
        Ok(self.folder.insert(folder).clone())
    }

    /// Is on disk when this returns.
    pub fn record(&mut self, changes: impl IntoIterator<Item = Change>) -> Result<(), NotApplied> {
        let folder = self.folder()?;
        add_to(
            &folder,
            changes.into_iter().inspect(|change| self.is_reversible |= change.is_reversible()),
        )
    }

    /// A free name in the entry's folder.
    pub fn place_to_keep(&mut self, name: &OsStr) -> Result<Kept, NotApplied> {
        self.files_kept += 1;
        let name: String = name.to_string_lossy().chars().take(50).collect();
        let name = format!("{}-{name}", self.files_kept);
        Ok(Kept { path: self.folder()?.join(&name), name })
    }

    /// Returns the file's name. Its mode is 600, since a state file may be private.
    pub fn keep_bytes(&mut self, name: &str, bytes: &[u8]) -> Result<String, NotApplied> {
        let kept = self.place_to_keep(name.as_ref())?;
        let mut options = fs::File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.write(true).create_new(true).open(&kept.path);
        let written =
            file.and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()));
        written.map_err(failure_at(&kept.path))?;
        write::adopt(&kept.path);
        Ok(kept.name)
    }

    /// The changes are made by now, so a failure here is no failure of theirs.
    pub fn close(self) {
        let Some(folder) = &self.folder else { return };
        let items = if self.is_reversible { item_counts(self.run) } else { BTreeMap::new() };
        let _ = add_to(folder, [Change::Finished { items }]);
        prune(self.run);
    }
}

pub(super) fn add_to(
    folder: &Path,
    changes: impl IntoIterator<Item = Change>,
) -> Result<(), NotApplied> {
    let at = time::utc(SystemTime::now());
    append(folder, changes.into_iter().map(|change| JournalLine { at: at.clone(), change }))
}

fn append(
    folder: &Path,
    lines: impl IntoIterator<Item = impl serde::Serialize>,
) -> Result<(), NotApplied> {
    let mut bytes = Vec::new();
    for line in lines {
        serde_json::to_writer(&mut bytes, &line).expect("a line has only plain data");
        bytes.push(b'\n');
    }
    let path = folder.join(CHANGES_FILE);
    let file = write::append_lines(&path, &bytes);
    file.and_then(|file| file.sync_all())
        .and_then(|()| write::sync_folder(folder))
        .map_err(failure_at(&path))
}

/// Drops the oldest entries beyond the bounds, and never the newest.
fn prune(run: &Run) {
    let mut bytes = 0;
    for (newer, (_, folder)) in numbered_folders(run).unwrap_or_default().iter().rev().enumerate() {
        let files = WalkDir::new(folder).into_iter().flatten();
        bytes += files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum::<u64>();
        if newer > 0 && (newer >= MOST_ENTRIES || bytes > MOST_BYTES) {
            let _ = fs::remove_dir_all(folder);
        }
    }
}

//! Reads the journal.

use std::path::{Path, PathBuf};

use super::format::{Header, JournalLine, VERSION};
use super::{CHANGES_FILE, Change};
use crate::base::{Fact, ReadError, Unreadable, text};
use crate::layout::JOURNAL_FOLDER;
use crate::model::Run;
use crate::sys::read::MIB;
use crate::sys::{FileKind, Listing, System};

const LARGEST_ENTRY: u64 = 256 * MIB;

/// What one fix, heal or restore did.
pub(crate) struct JournalEntry {
    /// From the run's folder.
    pub folder: PathBuf,
    pub header: Header,
    pub changes: Vec<Change>,
    /// The time of each change, as it is stored.
    pub times: Vec<String>,
}

/// The entries' numbers and their folders from the run's, oldest first.
pub(crate) fn numbered_folders(
    system: &dyn System,
    run: &Run,
) -> Result<Vec<(u64, PathBuf)>, Unreadable> {
    let journal = run.place_of(JOURNAL_FOLDER.as_ref());
    if run.outside_journal.is_none()
        && (system.is_symlink(&journal) || system.is_symlink(&run.doctor_folder()))
    {
        return Err(ReadError::content("it lies behind a symlink").at(journal));
    }
    let entries =
        system.entries(&journal, |_| true).optional().map_err(|cause| cause.at(&journal))?;
    let folders =
        entries.iter().flat_map(Listing::iter).filter(|entry| entry.kind == FileKind::Folder);
    let numbered = folders.filter_map(|entry| {
        Some((entry.name.to_str()?.parse().ok()?, Path::new(JOURNAL_FOLDER).join(entry.name)))
    });
    let mut numbered: Vec<(u64, PathBuf)> = numbered.collect();
    numbered.sort_unstable();
    Ok(numbered)
}

impl JournalEntry {
    /// None for an entry that was cut short before its first line.
    pub fn read(system: &dyn System, run: &Run, folder: &Path) -> Result<Option<Self>, Unreadable> {
        let path = run.place_of(folder).join(CHANGES_FILE);
        let bytes = match system.bytes(&path, LARGEST_ENTRY) {
            Fact::Absent => return Ok(None),
            bytes => bytes.required(),
        };
        let entry = bytes.and_then(|bytes| Self::parse(folder, &text::decode(&bytes)));
        entry.map_err(|cause| cause.at(path))
    }

    fn parse(folder: &Path, content: &str) -> Result<Option<Self>, ReadError> {
        // A torn line is a change that was never made, since the line comes first.
        let whole = |line: &&str| serde_json::from_str::<serde::de::IgnoredAny>(line).is_ok();
        let mut lines = content.lines().filter(whole);
        let Some(first) = lines.next() else { return Ok(None) };
        let first: serde_json::Value = serde_json::from_str(first).map_err(ReadError::content)?;
        if first["version"] != VERSION {
            return Err(ReadError::Version {
                found: first["version"].to_string(),
                newest: VERSION,
            });
        }
        let changes = lines.map(|line| match serde_json::from_str::<JournalLine>(line) {
            Ok(line) if line.change.stays_inside() => Ok((line.change, line.at)),
            Ok(_) => Err(ReadError::content("it names a path outside the run")),
            Err(error) => Err(ReadError::content(error)),
        });
        let (changes, times) = changes.collect::<Result<_, _>>()?;
        Ok(Some(Self {
            folder: folder.to_owned(),
            header: serde_json::from_value(first).map_err(ReadError::content)?,
            changes,
            times,
        }))
    }

    /// False if its doctor is still at work or was killed, so that its last lines may not have come true.
    pub fn is_finished(&self) -> bool {
        self.changes.iter().any(|change| matches!(change, Change::Finished { .. }))
    }

    pub fn is_undone(&self) -> bool {
        self.changes.iter().any(|change| matches!(change, Change::Undone))
    }
}

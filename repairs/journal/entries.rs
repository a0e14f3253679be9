//! Reads the journal.

use std::path::{Path, PathBuf};

use serde::de::{DeserializeOwned, IgnoredAny};

use super::chunks::ChunkedFile;
use super::format::{CHANGES_FILE, Change, Header, JournalLine, VERSION};
use crate::base::{ReadError, Unreadable, json};
use crate::layout::JOURNAL_FOLDER;
use crate::model::Run;
use crate::sys::{FileKind, Listing, System};

/// Limits the array and object members in one line, because a line is parsed into memory whole.
const MAX_MEMBERS: usize = 100_000;

/// The record of one fix, heal or restore. Its lines are validated, but not kept in memory.
pub(crate) struct JournalEntry<'a> {
    /// Relative to the run's folder.
    pub folder: PathBuf,
    pub header: Header,
    /// False if the doctor is still running or was killed. The last changes may then not have been
    /// applied.
    pub is_finished: bool,
    pub has_begun_undo: bool,
    pub is_undone: bool,
    chunks: ChunkedFile<'a>,
    /// The number of lines in the first chunk that precede the changes.
    first_change: usize,
}

/// The number and the folder (relative to the run) of each entry, oldest first.
pub(crate) fn numbered_folders(
    system: &dyn System,
    run: &Run,
) -> Result<Vec<(u64, PathBuf)>, Unreadable> {
    let journal = run.place_of(JOURNAL_FOLDER.as_ref());
    if run.outside_journal.is_none()
        && (system.is_symlink(&journal) || system.is_symlink(&run.doctor_folder()))
    {
        return Err(ReadError::content("its path contains a symlink").at(journal));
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

/// Returns `None` for a torn line. Lines are written ahead of their changes, so that change was
/// never applied.
fn parse_line<T: DeserializeOwned>(line: &str) -> Option<Result<T, ReadError>> {
    let parsed = if json::has_more_members_than(line, MAX_MEMBERS) {
        Err(ReadError::Content(format!("a line has over {MAX_MEMBERS} values")))
    } else {
        serde_json::from_str(line).map_err(ReadError::content)
    };
    (parsed.is_ok() || serde_json::from_str::<IgnoredAny>(line).is_ok()).then_some(parsed)
}

fn parse_change(line: &str) -> Option<Result<JournalLine, ReadError>> {
    Some(parse_line(line)?.and_then(|line: JournalLine| match line.change.stays_inside() {
        true => Ok(line),
        false => Err(ReadError::content("it names a path outside the run")),
    }))
}

/// Returns the header and the number of lines up to and including it. Drops the chunks before it.
fn read_header(chunks: &mut ChunkedFile<'_>) -> Result<Option<(Header, usize)>, ReadError> {
    while let Some(range) = chunks.ranges.first() {
        let lines = chunks.lines(range)?;
        let mut complete =
            lines.iter().zip(1..).filter_map(|(line, end)| Some((parse_line(line)?, end)));
        let Some((first, end)) = complete.next() else {
            chunks.ranges.remove(0);
            continue;
        };
        let first: serde_json::Value = first?;
        if first["version"] != VERSION {
            let found = first["version"].to_string();
            return Err(ReadError::Version { found, newest: VERSION });
        }
        return Ok(Some((serde_json::from_value(first).map_err(ReadError::content)?, end)));
    }
    Ok(None)
}

impl<'a> JournalEntry<'a> {
    /// Returns `None` if the entry was cut short before its first line.
    pub fn read(
        system: &'a dyn System,
        run: &Run,
        folder: &Path,
    ) -> Result<Option<Self>, Unreadable> {
        let path = run.place_of(folder).join(CHANGES_FILE);
        let chunks = ChunkedFile::open(system, path.clone()).optional();
        let Some(mut chunks) = chunks.map_err(|cause| cause.at(&path))? else { return Ok(None) };
        let Some((header, first_change)) =
            read_header(&mut chunks).map_err(|cause| cause.at(&path))?
        else {
            return Ok(None);
        };
        let entry = Self {
            folder: folder.to_owned(),
            header,
            is_finished: false,
            has_begun_undo: false,
            is_undone: false,
            chunks,
            first_change,
        };
        let mut is_finished = false;
        let mut has_begun_undo = false;
        let mut is_undone = false;
        for line in entry.lines() {
            match line?.change {
                Change::Finished { .. } => is_finished = true,
                Change::UndoStarted => has_begun_undo = true,
                Change::Undone => is_undone = true,
                _ => {}
            }
        }
        Ok(Some(Self { is_finished, has_begun_undo, is_undone, ..entry }))
    }

    pub fn file(&self) -> &Path {
        &self.chunks.path
    }

    /// Reads the changes and their times from disk.
    pub fn lines(&self) -> impl DoubleEndedIterator<Item = Result<JournalLine, Unreadable>> {
        let chunk_lines = |(index, range)| {
            let (lines, failure) = match self.chunks.lines(range) {
                Ok(lines) => (lines, None),
                Err(cause) => (Vec::new(), Some(Err(cause))),
            };
            let lines = lines.into_iter().skip(if index == 0 { self.first_change } else { 0 });
            lines.filter_map(|line| parse_change(&line)).chain(failure)
        };
        let lines = self.chunks.ranges.iter().enumerate().flat_map(chunk_lines);
        lines.map(|line| line.map_err(|cause| cause.at(&self.chunks.path)))
    }
}

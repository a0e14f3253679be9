//! Reads the journal.

use std::path::{Path, PathBuf};

use serde::de::{DeserializeOwned, IgnoredAny};

use super::Change;
use super::format::CHANGES_FILE;
use super::format::{Header, JournalLine, VERSION};
use super::pieces::Pieces;
use crate::base::{ReadError, Unreadable, json};
use crate::layout::JOURNAL_FOLDER;
use crate::model::Run;
use crate::sys::{FileKind, Listing, System};

/// Of the lists and objects in one line, which is parsed whole.
const MOST_MEMBERS: usize = 100_000;

/// What one fix, heal or restore did. Its lines have been checked, and stay on disk.
pub(crate) struct JournalEntry<'a> {
    /// From the run's folder.
    pub folder: PathBuf,
    pub header: Header,
    /// False if its doctor is still at work or was killed, so that its last lines may not have come true.
    pub is_finished: bool,
    pub has_begun_undo: bool,
    pub is_undone: bool,
    pieces: Pieces<'a>,
    /// How many lines of the first piece come before the changes.
    first_change: usize,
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

/// None for a torn line. That is a change that was never made, since the line comes first.
fn parsed<T: DeserializeOwned>(line: &str) -> Option<Result<T, ReadError>> {
    let parsed = match json::has_more_members_than(line, MOST_MEMBERS) {
        true => Err(ReadError::Content(format!("a line has over {MOST_MEMBERS} values"))),
        false => serde_json::from_str(line).map_err(ReadError::content),
    };
    (parsed.is_ok() || serde_json::from_str::<IgnoredAny>(line).is_ok()).then_some(parsed)
}

fn change(line: &str) -> Option<Result<JournalLine, ReadError>> {
    Some(parsed(line)?.and_then(|line: JournalLine| match line.change.stays_inside() {
        true => Ok(line),
        false => Err(ReadError::content("it names a path outside the run")),
    }))
}

/// With the number of lines up to its end. The pieces before its own are dropped.
fn header(pieces: &mut Pieces<'_>) -> Result<Option<(Header, usize)>, ReadError> {
    while let Some(range) = pieces.ranges.first() {
        let lines = pieces.lines(range)?;
        let mut whole = lines.iter().zip(1..).filter_map(|(line, end)| Some((parsed(line)?, end)));
        let Some((first, end)) = whole.next() else {
            pieces.ranges.remove(0);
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
    /// None for an entry that was cut short before its first line.
    pub fn read(
        system: &'a dyn System,
        run: &Run,
        folder: &Path,
    ) -> Result<Option<Self>, Unreadable> {
        let path = run.place_of(folder).join(CHANGES_FILE);
        let pieces = Pieces::open(system, path.clone()).optional();
        let Some(mut pieces) = pieces.map_err(|cause| cause.at(&path))? else { return Ok(None) };
        let Some((header, first_change)) = header(&mut pieces).map_err(|cause| cause.at(&path))?
        else {
            return Ok(None);
        };
        let entry = Self {
            folder: folder.to_owned(),
            header,
            is_finished: false,
            has_begun_undo: false,
            is_undone: false,
            pieces,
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
        &self.pieces.path
    }

    /// The changes with their times, read anew.
    pub fn lines(&self) -> impl DoubleEndedIterator<Item = Result<JournalLine, Unreadable>> {
        let of_piece = |(place, range)| {
            let (lines, failure) = match self.pieces.lines(range) {
                Ok(lines) => (lines, None),
                Err(cause) => (Vec::new(), Some(Err(cause))),
            };
            let lines = lines.into_iter().skip(if place == 0 { self.first_change } else { 0 });
            lines.filter_map(|line| change(&line)).chain(failure)
        };
        let lines = self.pieces.ranges.iter().enumerate().flat_map(of_piece);
        lines.map(|line| line.map_err(|cause| cause.at(&self.pieces.path)))
    }
}

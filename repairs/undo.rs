//! Reverses the last fix's moves and counters, unless the run has moved on.

use std::path::{Path, PathBuf};

use super::journal::{self, Change, JournalEntry, Occasion};
use super::outcome::{NotApplied, failure_at};
use super::pipeline_locks::PipelineLocks;
use super::run_folder::RunFolder;
use super::{Consent, Repairer, state_file};
use crate::base::{Error, text};
use crate::judge::MovesUnderWay;
use crate::model::Run;
use crate::observe::Scope;
use crate::observe::state::LARGEST_STATE;
use crate::sys::System;

/// Paths are from the run's folder.
#[derive(Default, PartialEq)]
struct Reversal {
    moves: Vec<(PathBuf, PathBuf)>,
    state: Option<(PathBuf, Vec<u8>)>,
}

impl Reversal {
    fn described(&self) -> Vec<String> {
        let moves = self.moves.iter().map(|(from, to)| {
            format!("move {} back to {}", text::of_path(from), text::of_path(to))
        });
        let state = self
            .state
            .iter()
            .map(|(path, _)| format!("give {} its earlier content", text::of_path(path)));
        moves.chain(state).collect()
    }
}

/// Returns what it did: nothing, if there is no fix to undo.
pub(crate) fn undo(
    repairer: &mut Repairer<'_>,
    consent: Consent<'_>,
) -> Result<Vec<String>, Error> {
    let folder = &repairer.folder.clone();
    let Some(entry) = last_fix(folder.system, folder.run)?.filter(|entry| !entry.is_undone())
    else {
        return Ok(Vec::new());
    };
    let planned = reversal(folder, &entry)?;
    if planned == Reversal::default() {
        return Ok(Vec::new());
    }
    consent(&planned.described())?;
    repairer.remove_stale_locks()?;
    let _locks = PipelineLocks::take(&repairer.folder)?;
    let reversal = reversal(folder, &entry)?;
    let queue_state = repairer.observer.read(Scope::Everything);
    let under_way =
        MovesUnderWay::of(repairer.layout(), &queue_state, &repairer.observer.scan(), true).cause();
    if !under_way.is_empty() {
        return Err(moved_on(under_way));
    }
    carry_out(folder, &entry, &reversal)?;
    Ok(reversal.described())
}

/// A heal since then does not hide it.
fn last_fix(system: &dyn System, run: &Run) -> Result<Option<JournalEntry>, Error> {
    for (_, folder) in journal::numbered_folders(system, run)
        .map_err(|cause| Error::Refused(cause.into()))?
        .iter()
        .rev()
    {
        let entry = JournalEntry::read(system, run, folder)
            .map_err(|cause| Error::Refused(cause.into()))?;
        if let Some(entry) =
            entry.filter(|entry| matches!(entry.header.occasion, Occasion::Fix | Occasion::Restore))
        {
            return Ok(Some(entry));
        }
    }
    Ok(None)
}

fn moved_on(how: String) -> Error {
    Error::Refused(format!(
        "the run has moved on since the last fix, so nothing was changed: {how}"
    ))
}

/// Walks the changes backwards. One whose earlier form is on disk was never made, or is undone.
fn reversal(folder: &RunFolder<'_>, entry: &JournalEntry) -> Result<Reversal, Error> {
    let kept_at = |name: &str| entry.folder.join(name);
    let content = |path: &Path| {
        folder.stay_inside(path)?;
        let bytes = folder.system.bytes(&folder.run.path().join(path), LARGEST_STATE).required();
        bytes.map_err(|cause| Error::Refused(format!("{}: {cause}", text::of_path(path))))
    };
    let is_resumed = entry.changes.iter().any(|change| matches!(change, Change::UndoStarted));
    let mut reversal = Reversal::default();
    for change in entry.changes.iter().rev() {
        match change {
            Change::Move { from, to, .. } => {
                reversal.moves.extend(way_back(folder, to.path(), from.path())?)
            }
            Change::SetAside { path, kept, .. } if folder.has(&kept_at(kept)) => {
                reversal.moves.extend(way_back(folder, kept_at(kept), path.path())?);
            }
            Change::State { path, before: None, .. } => {
                return Err(Error::Refused(format!(
                    "there was no readable {path} before the last restore, so it cannot be undone"
                )));
            }
            Change::State { path, before: Some(before), after, .. } => {
                let current = reversal
                    .state
                    .as_ref()
                    .map_or_else(|| content(&path.path()), |(_, bytes)| Ok(bytes.clone()))?;
                let before = content(&kept_at(before))?;
                if current == content(&kept_at(after))? {
                    reversal.state = Some((path.path(), before));
                } else if current != before && !is_resumed {
                    return Err(moved_on(format!("{path} has changed")));
                }
            }
            Change::Finished { items } if !is_resumed => {
                let (now, noun) = (journal::item_counts(folder), folder.run.layout().noun());
                if let Some((folder, then)) =
                    items.iter().find(|(folder, then)| now.get(*folder) != Some(then))
                {
                    return Err(moved_on(format!(
                        "{folder} no longer holds {}",
                        text::counted(*then, noun)
                    )));
                }
            }
            _ => {}
        }
    }
    Ok(reversal)
}

fn way_back(
    folder: &RunFolder<'_>,
    from: PathBuf,
    to: PathBuf,
) -> Result<Option<(PathBuf, PathBuf)>, Error> {
    for path in [&from, &to] {
        folder.stay_inside(path.parent().unwrap_or(path))?;
    }
    match [&from, &to].map(|path| folder.has(path)) {
        [true, false] => Ok(Some((from, to))),
        [false, true] => Ok(None),
        [true, true] => Err(moved_on(format!("{} exists again", text::of_path(&to)))),
        [false, false] => Err(moved_on(format!("{} is no longer there", text::of_path(&from)))),
    }
}

fn carry_out(
    folder: &RunFolder<'_>,
    entry: &JournalEntry,
    reversal: &Reversal,
) -> Result<(), NotApplied> {
    let state = reversal.state.as_ref().map(|(path, bytes)| {
        Ok::<_, NotApplied>((path, state_file::draft(folder, path, bytes, None)?))
    });
    let state = state.transpose()?;
    journal::add_to(folder, &entry.folder, [Change::UndoStarted])?;
    for (from, to) in &reversal.moves {
        folder.move_entry(from, to).map_err(failure_at(to))?;
    }
    if let Some((path, draft)) = state {
        draft.replace(path)?;
    }
    journal::add_to(folder, &entry.folder, [Change::Undone])
}

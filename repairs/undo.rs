//! Reverses the last fix's moves and counters, unless the run has moved on.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::journal::{self, Change, JournalEntry, Occasion};
use super::pipeline_locks::{self, PipelineLocks};
use super::{Consent, NotApplied, Repairer, failure_at, state_file, stay_inside};
use crate::base::{Error, text};
use crate::judge::MovesUnderWay;
use crate::model::Run;
use crate::observe::state::LARGEST_STATE;
use crate::observe::{Scope, read_queue_state};
use crate::sys::{read, write};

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
    let run = repairer.run;
    let Some(entry) = last_fix(run)?.filter(|entry| !entry.is_undone()) else {
        return Ok(Vec::new());
    };
    let planned = reversal(run, &entry)?;
    if planned == Reversal::default() {
        return Ok(Vec::new());
    }
    consent(&planned.described())?;
    repairer.remove_stale_locks()?;
    let _locks = PipelineLocks::take(run, Instant::now() + pipeline_locks::LOCK_WAIT_TIMEOUT)?;
    let reversal = reversal(run, &entry)?;
    let queue_state = read_queue_state(run, Scope::Everything);
    let under_way = MovesUnderWay::of(
        run.layout(),
        &queue_state,
        &repairer.observer(Scope::Locks).scan(),
        true,
    )
    .cause();
    if !under_way.is_empty() {
        return Err(moved_on(under_way));
    }
    carry_out(run, &entry, &reversal)?;
    Ok(reversal.described())
}

/// A heal since then does not hide it.
fn last_fix(run: &Run) -> Result<Option<JournalEntry>, Error> {
    for (_, folder) in
        journal::numbered_folders(run).map_err(|cause| Error::Refused(cause.into()))?.iter().rev()
    {
        let entry = JournalEntry::read(folder).map_err(|cause| Error::Refused(cause.into()))?;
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
fn reversal(run: &Run, entry: &JournalEntry) -> Result<Reversal, Error> {
    let kept_at =
        |name: &str| entry.folder.strip_prefix(run.path()).unwrap_or(&entry.folder).join(name);
    let content = |path: &Path| {
        stay_inside(run, path)?;
        let bytes = read::bytes(&run.path().join(path), LARGEST_STATE).required();
        bytes.map_err(|cause| Error::Refused(format!("{}: {cause}", text::of_path(path))))
    };
    let is_resumed = entry.changes.iter().any(|change| matches!(change, Change::UndoStarted));
    let mut reversal = Reversal::default();
    for change in entry.changes.iter().rev() {
        match change {
            Change::Move { from, to, .. } => {
                reversal.moves.extend(way_back(run, to.path(), from.path())?)
            }
            Change::SetAside { path, kept, .. } if read::exists(&entry.folder.join(kept)) => {
                reversal.moves.extend(way_back(run, kept_at(kept), path.path())?);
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
                let now = journal::item_counts(run);
                if let Some((folder, then)) =
                    items.iter().find(|(folder, then)| now.get(*folder) != Some(then))
                {
                    return Err(moved_on(format!(
                        "{folder} no longer holds {}",
                        text::counted(*then, run.layout().noun())
                    )));
                }
            }
            _ => {}
        }
    }
    Ok(reversal)
}

fn way_back(run: &Run, from: PathBuf, to: PathBuf) -> Result<Option<(PathBuf, PathBuf)>, Error> {
    for path in [&from, &to] {
        stay_inside(run, path.parent().unwrap_or(path))?;
    }
    match [&from, &to].map(|path| read::exists(&run.path().join(path))) {
        [true, false] => Ok(Some((from, to))),
        [false, true] => Ok(None),
        [true, true] => Err(moved_on(format!("{} exists again", text::of_path(&to)))),
        [false, false] => Err(moved_on(format!("{} is no longer there", text::of_path(&from)))),
    }
}

fn carry_out(run: &Run, entry: &JournalEntry, reversal: &Reversal) -> Result<(), NotApplied> {
    let state = reversal.state.as_ref().map(|(path, bytes)| {
        Ok::<_, NotApplied>((path, state_file::draft(run, path, bytes, None)?))
    });
    let state = state.transpose()?;
    journal::add_to(&entry.folder, [Change::UndoStarted])?;
    for (from, to) in &reversal.moves {
        write::move_entry(&run.path().join(from), &run.path().join(to)).map_err(failure_at(to))?;
    }
    if let Some((path, draft)) = state {
        draft.replace(&run.path().join(path)).map_err(failure_at(path))?;
    }
    journal::add_to(&entry.folder, [Change::Undone])
}

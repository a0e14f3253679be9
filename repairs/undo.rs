//! Reverses the moves and counter changes of the last fix, unless the run has changed since. Also
//! restores the locks that a sweep removed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::journal::{self, Change, JournalEntry, Operation};
use super::outcome::{NotApplied, failure_at};
use super::pipeline_locks::{self, PipelineLocks};
use super::run_folder::RunFolder;
use super::state_file::NewContent;
use super::{Consent, Repairer};
use crate::base::{Error, Unreadable, text};
use crate::judge::History;
use crate::model::Snapshot;
use crate::observe::LARGEST_RECORD_FILE;
use crate::observe::{Observer, ScanIf, Scope};
use crate::sys::read::MIB;

/// The changes that undo a journal entry. Paths are relative to the run's folder.
#[derive(Default, PartialEq)]
struct Reversal {
    moves: Vec<(PathBuf, PathBuf)>,
    /// The backup and the original path of each lock that a sweep removed and nobody has recreated.
    locks: Vec<(PathBuf, PathBuf)>,
    /// The paths of those that a program has made anew.
    taken: Vec<PathBuf>,
    /// The files that were rewritten.
    contents: BTreeMap<PathBuf, Contents>,
}

#[derive(PartialEq)]
struct Contents {
    now: Vec<u8>,
    earlier: Vec<u8>,
}

impl Reversal {
    fn described(&self) -> Vec<String> {
        let locks =
            self.locks.iter().map(|(_, path)| format!("bring back {}", text::of_path(path)));
        let moves = self.moves.iter().map(|(from, to)| {
            format!("move {} back to {}", text::of_path(from), text::of_path(to))
        });
        let state = self
            .contents
            .keys()
            .map(|path| format!("restore the earlier content of {}", text::of_path(path)));
        let taken = self.taken.iter().map(|path| {
            format!("keep the new {}; the removed one stays in the journal", text::of_path(path))
        });
        moves.chain(state).chain(locks).chain(taken).collect()
    }
}

/// Returns a description of each change. There is none if there is no fix to undo.
pub(crate) fn undo(
    repairer: &mut Repairer<'_>,
    consent: Consent<'_>,
) -> Result<Vec<String>, Error> {
    let folder = &repairer.folder.clone();
    let Some((entry, planned)) = last_fix(folder)? else { return Ok(Vec::new()) };
    consent(&planned.described())?;
    let mut reversal = if planned.moves.is_empty() && planned.contents.is_empty() {
        journal::add_to(folder, &entry.folder, Change::UndoStarted)?;
        Reversal::default()
    } else {
        reverse_under_locks(repairer, &entry)?
    };
    // Restore locks last: they may be the pipeline's own, which the doctor held until now.
    reversal.locks.clear();
    reversal.taken = planned.taken;
    restore_locks(folder, planned.locks, &mut reversal)?;
    journal::add_to(folder, &entry.folder, Change::Undone)?;
    Ok(reversal.described())
}

fn reverse_under_locks(
    repairer: &mut Repairer<'_>,
    entry: &JournalEntry<'_>,
) -> Result<Reversal, Error> {
    let folder = &repairer.folder.clone();
    let layout = repairer.layout();
    repairer.remove_stale_locks()?;
    // If no worker moves items or rewrites files, there is nothing to wait for.
    let has_moves = layout.is_pipeline() || !layout.claims.is_empty();
    let quiet = has_moves.then(|| wait_until_quiet(&repairer.observer)).transpose()?;
    let _locks = PipelineLocks::take(folder)?;
    let reversal = reversal(folder, entry)?;
    if let Some((mut history, snapshot)) = quiet {
        let queue_state = repairer.observer.read(Scope::Everything);
        let processes = repairer.observer.scan();
        let changes =
            repairer.observer.change_facts_with(&queue_state, snapshot.facts.changes.recently_done);
        let under_way =
            history.moves_under_locks(&snapshot, &queue_state, &processes, changes).cause();
        if !under_way.is_empty() {
            return Err(moved_on(under_way));
        }
    }
    carry_out(folder, &repairer.observer, entry, &reversal)?;
    Ok(reversal)
}

/// Adds each lock to `done`, as restored or as taken by a program in the meantime.
fn restore_locks(
    folder: &RunFolder<'_>,
    locks: Vec<(PathBuf, PathBuf)>,
    done: &mut Reversal,
) -> Result<(), NotApplied> {
    for (kept, path) in locks {
        folder.ensure_folder(path.parent().unwrap_or(Path::new("")))?;
        match folder.move_entry(&kept, &path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => done.taken.push(path),
            moved => {
                moved.map_err(failure_at(&path))?;
                folder.sync_change(&path)?;
                done.locks.push((kept, path));
            }
        }
    }
    Ok(())
}

/// Waits for the files to stop changing. If workers may be hidden, that is the only evidence that
/// no move is in progress.
fn wait_until_quiet(observer: &Observer<'_>) -> Result<(History, Snapshot), Error> {
    let system = observer.system;
    let mut history = History::new(observer.system.monotonic());
    loop {
        let snapshot = history.judge(
            observer.run,
            observer.options,
            observer.look(Scope::Everything, ScanIf::Always),
        );
        let must_wait = !snapshot.facts.is_stable || history.awaits_stillness();
        match history
            .pause(system.monotonic(), pipeline_locks::LOCK_WAIT_TIMEOUT)
            .filter(|_| must_wait)
        {
            Some(pause) => system.sleep(pause)?,
            None => return Ok((history, snapshot)),
        }
    }
}

/// Finds the last fix, or `None` if it has nothing to reverse. Skips later heals, and fixes that
/// were killed before their first change.
fn last_fix<'a>(folder: &RunFolder<'a>) -> Result<Option<(JournalEntry<'a>, Reversal)>, Error> {
    for (_, path) in
        journal::numbered_folders(folder.system, folder.run).map_err(refused)?.iter().rev()
    {
        let entry = JournalEntry::read(folder.system, folder.run, path).map_err(refused)?;
        let Some(entry) = entry
            .filter(|entry| !matches!(entry.header.occasion, Operation::Heal | Operation::Undo))
        else {
            continue;
        };
        let reversal =
            if entry.is_undone { Reversal::default() } else { reversal(folder, &entry)? };
        if reversal != Reversal::default() {
            return Ok(Some((entry, reversal)));
        }
        if entry.is_finished || entry.has_begun_undo {
            break;
        }
    }
    Ok(None)
}

fn refused(cause: Unreadable) -> Error {
    Error::Refused(cause.into())
}

fn moved_on(how: String) -> Error {
    Error::Refused(format!(
        "the run has moved on since the last fix, so nothing was changed: {how}"
    ))
}

/// Walks the entry's changes backwards. Skips a change if the disk shows the state before it: it
/// was never applied, or is already undone.
fn reversal(folder: &RunFolder<'_>, entry: &JournalEntry<'_>) -> Result<Reversal, Error> {
    let backup_path = |name: &str| entry.folder.join(name);
    let content = |path: &Path| {
        folder.stay_inside(path)?;
        let bytes =
            folder.system.bytes(&folder.run.place_of(path), LARGEST_RECORD_FILE + MIB).required();
        bytes.map_err(|cause| Error::Refused(format!("{}: {cause}", text::of_path(path))))
    };
    let is_resumed = entry.has_begun_undo;
    let mut reversal = Reversal::default();
    let mut destinations = HashMap::new();
    let mut plan_move_back = |from: PathBuf, to: PathBuf| match destinations.get(&from) {
        // An item that made the same move twice is moved back once.
        Some(earlier) if *earlier == to => Ok(None),
        Some(_) => Err(Error::Refused(format!(
            "{} has two moves to {}, so nothing was changed",
            text::of_path(entry.file()),
            text::of_path(&from)
        ))),
        None => {
            reverse_move(folder, from, to).inspect(|reversed| destinations.extend(reversed.clone()))
        }
    };
    for line in entry.lines().rev() {
        match &line.map_err(refused)?.change {
            Change::Move { from, to, .. } => {
                reversal.moves.extend(plan_move_back(to.path(), from.path())?)
            }
            Change::SetAside { path, kept, .. } if folder.has(&backup_path(kept)) => {
                reversal.moves.extend(plan_move_back(backup_path(kept), path.path())?);
            }
            Change::RemoveLock { path, kept, .. }
                if entry.header.occasion == Operation::Sweep && folder.has(&backup_path(kept)) =>
            {
                match folder.has(&path.path()) {
                    true => reversal.taken.push(path.path()),
                    false => reversal.locks.push((backup_path(kept), path.path())),
                }
            }
            Change::State { path, before: None, .. } => {
                return Err(Error::Refused(format!(
                    "there was no readable {path} before the last restore, so it cannot be undone"
                )));
            }
            Change::State { path, before: Some(before), after, .. } => {
                let current = reversal
                    .contents
                    .get(&path.path())
                    .map(|contents| contents.earlier.clone())
                    .map_or_else(|| content(&path.path()), Ok)?;
                let before = content(&backup_path(before))?;
                if current == content(&backup_path(after))? {
                    reversal
                        .contents
                        .entry(path.path())
                        .or_insert(Contents { now: current, earlier: Vec::new() })
                        .earlier = before;
                } else if current != before && !is_resumed {
                    return Err(moved_on(format!("{path} has changed")));
                }
            }
            Change::Finished { items } if !is_resumed => {
                let now = journal::item_counts(folder);
                let noun = folder.run.layout().noun();
                if let Some((folder, recorded)) =
                    items.iter().find(|(folder, recorded)| now.get(*folder) != Some(recorded))
                {
                    return Err(moved_on(format!(
                        "{folder} no longer holds {}",
                        text::counted(*recorded, noun)
                    )));
                }
            }
            _ => {}
        }
    }
    Ok(reversal)
}

fn reverse_move(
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
    observer: &Observer<'_>,
    entry: &JournalEntry<'_>,
    reversal: &Reversal,
) -> Result<(), NotApplied> {
    let contents = reversal.contents.iter().map(|(path, Contents { now, earlier })| {
        NewContent::prepare(folder, path, Some(now), earlier, None)
    });
    let contents: Vec<NewContent<'_>> = contents.collect::<Result<_, _>>()?;
    for (_, to) in &reversal.moves {
        // The folder may be gone, since git drops empty folders.
        folder.ensure_folder(to.parent().unwrap_or(Path::new("")))?;
    }
    journal::add_to(folder, &entry.folder, Change::UndoStarted)?;
    let mut moved = 0;
    let change = || {
        for (from, to) in &reversal.moves {
            folder.move_entry(from, to).map_err(failure_at(to))?;
            moved += 1;
        }
        contents.into_iter().try_for_each(|content| content.put_in_place(folder, observer))
    };
    if let Err(error) = change() {
        reversal.moves[..moved]
            .iter()
            .rev()
            .for_each(|(from, to)| drop(folder.move_entry(to, from)));
        return Err(error);
    }
    let changed =
        reversal.moves.iter().flat_map(|(from, to)| [from, to]).chain(reversal.contents.keys());
    let folders: BTreeSet<&Path> = changed.filter_map(|path| path.parent()).collect();
    folders.into_iter().try_for_each(|path| folder.sync_folder(path))
}

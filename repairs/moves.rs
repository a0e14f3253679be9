//! Moves items between a queue's folders, updating the counters and logging each move.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::item_log;
use super::journal::{Announced, Change};
use super::outcome::{Applied, NotApplied, failure_at};
use super::pipeline_locks::{self, PipelineLocks};
use super::repairer::Repairer;
use super::run_folder::RunFolder;
use super::shift::Shift;
use super::state_file::{self, NewState};
use crate::base::text;
use crate::judge::OwnerGone;
use crate::model::MoveReason;

/// The maximum number of moves per acquisition of the locks.
const BATCH: usize = 1000;

/// An item that the doctor may move.
pub(super) enum Movable {
    Orphan(Box<OwnerGone>),
    /// No worker owns an item that has failed or is done.
    Failed {
        path: PathBuf,
        evidence: String,
    },
}

pub(super) struct Move {
    pub item: Movable,
    pub to: PathBuf,
    pub reason: MoveReason,
}

impl Move {
    fn from(&self) -> &Path {
        match &self.item {
            Movable::Orphan(orphan) => &orphan.found().path,
            Movable::Failed { path, .. } => path,
        }
    }

    fn route(&self) -> (&Path, &Path) {
        (self.from().parent().unwrap_or(Path::new("")), self.to.parent().unwrap_or(Path::new("")))
    }

    fn name_in_log(&self) -> String {
        let path = match &self.item {
            Movable::Orphan(orphan) => &orphan.found().own_path(),
            Movable::Failed { path, .. } => path,
        };
        text::of_path(path.file_name().unwrap_or_default().as_ref())
    }

    fn confirm(&self, folder: &RunFolder<'_>) -> Result<(), NotApplied> {
        match &self.item {
            Movable::Orphan(orphan) => folder.confirm_unchanged(orphan.found()),
            Movable::Failed { path, .. } => {
                folder.has(path).then_some(()).ok_or(NotApplied::NotNeeded)
            }
        }
    }

    fn change(&self) -> Change {
        let evidence = match &self.item {
            Movable::Orphan(orphan) => evidence_for(orphan, self.reason),
            Movable::Failed { evidence, .. } => evidence.clone(),
        };
        Change::Move { from: self.from().to_owned().into(), to: self.to.clone().into(), evidence }
    }
}

pub(super) fn evidence_for(orphan: &OwnerGone, reason: MoveReason) -> String {
    match reason {
        MoveReason::TimedOut => "the keeper ended its worker after --item-timeout".to_owned(),
        MoveReason::Interrupted => "the keeper stopped its worker".to_owned(),
        MoveReason::Parked(times) => format!(
            "it is parked, as it has been orphaned {}; {}",
            text::counted(times as usize, "time"),
            orphan.evidence()
        ),
        _ => orphan.evidence(),
    }
}

/// A move and its index in the results.
type IndexedMove<'a> = (usize, &'a Move);

/// Returns one result per move. Errors in `moves` are passed through.
pub(super) fn apply(
    repairer: &mut Repairer<'_>,
    moves: &[Result<Move, NotApplied>],
) -> Vec<Applied> {
    let mut results: Vec<Applied> = moves
        .iter()
        .map(|planned| planned.as_ref().map(|_| None).map_err(NotApplied::clone))
        .collect();
    let mut by_route = BTreeMap::<(&Path, &Path), Vec<IndexedMove<'_>>>::new();
    let system = repairer.folder.system;
    for (index, planned) in moves.iter().enumerate() {
        if let Ok(planned) = planned {
            by_route.entry(planned.route()).or_default().push((index, planned));
        }
    }
    for (route, moves) in by_route {
        let mut blocked = None;
        for (number, batch) in moves.chunks(BATCH).enumerate() {
            let pause = if number > 0 && repairer.observer.may_have_workers() {
                pipeline_locks::PAUSE_FOR_WORKERS
            } else {
                Default::default()
            };
            let ready =
                blocked.take().map_or_else(|| system.sleep(pause).map_err(NotApplied::from), Err);
            if let Err(error) =
                ready.and_then(|()| move_batch(repairer, route, batch, &mut results))
            {
                for (index, _) in batch {
                    results[*index] =
                        std::mem::replace(&mut results[*index], Ok(None)).and(Err(error.clone()));
                }
                blocked = Some(error);
            }
        }
    }
    results
}

/// An `Err` applies to the whole batch, and means that nothing moved. The error of a single move is
/// stored in `results`.
fn move_batch(
    repairer: &mut Repairer<'_>,
    route: (&Path, &Path),
    batch: &[IndexedMove<'_>],
    results: &mut [Applied],
) -> Result<(), NotApplied> {
    let folder = repairer.folder.clone();
    [route.0, route.1].into_iter().try_for_each(|path| folder.stay_inside(path))?;
    let locks = PipelineLocks::take(&folder)?;
    let mut confirmed = batch.to_vec();
    confirmed.retain(|(index, planned)| {
        planned.confirm(&folder).map_err(|error| results[*index] = Err(error)).is_ok()
    });
    if confirmed.is_empty() {
        return Ok(());
    }
    let mut new_state = shifted_counters(repairer, confirmed[0].1, confirmed.len())?;
    folder.ensure_folder(route.1)?;
    let Announced(lines) =
        repairer.journal.announce(confirmed.iter().map(|(_, planned)| planned.change()))?;
    let mut moved = Vec::new();
    for (line, &(index, planned)) in lines.zip(&confirmed) {
        match folder.move_entry(planned.from(), &planned.to) {
            Ok(()) => moved.push((line, (index, planned))),
            Err(error) => {
                repairer.journal.retract(line..line + 1);
                results[index] = Err(failure_at(&planned.to)(error));
            }
        }
    }
    let mut update_counters = || {
        [route.1, route.0].into_iter().try_for_each(|path| folder.sync_folder(path))?;
        if moved.len() < confirmed.len() {
            new_state = shifted_counters(repairer, confirmed[0].1, moved.len())?;
        }
        new_state.take().map(|state| state.commit(repairer)).transpose()
    };
    let synced = match update_counters() {
        Ok(committed) => committed.map_or(Ok(()), |()| state_file::sync(&folder)),
        Err(error) => {
            roll_back(repairer, &moved, results, &error);
            return Err(error);
        }
    };
    drop(locks);
    let logged = item_log::append(
        &folder,
        moved.iter().map(|(_, (_, planned))| (planned.name_in_log(), planned.reason)),
    );
    for (_, (index, planned)) in &moved {
        let describe_unlogged = |error| {
            format!(
                "move {} to {}, with no line in the log ({error})",
                text::of_path(planned.from()),
                text::of_path(route.1)
            )
        };
        results[*index] = synced.clone().map(|()| logged.as_ref().err().map(describe_unlogged));
    }
    Ok(())
}

/// Reverts the moves after the counter update has failed.
fn roll_back(
    repairer: &mut Repairer<'_>,
    moved: &[(usize, IndexedMove<'_>)],
    results: &mut [Applied],
    error: &NotApplied,
) {
    for (line, (index, planned)) in moved {
        if repairer.folder.move_entry(&planned.to, planned.from()).is_ok() {
            repairer.journal.retract(*line..line + 1);
        } else {
            let reason = format!("it was moved, but the counters were not corrected: {error}");
            results[*index] = Err(NotApplied::Failed(reason));
        }
    }
}

/// Prepares the counter update for `moved` items.
fn shifted_counters<'a>(
    repairer: &mut Repairer<'a>,
    first: &Move,
    moved: usize,
) -> Result<Option<NewState<'a>>, NotApplied> {
    let (from, to) = first.route();
    let layout = repairer.layout();
    let Some(mut shift) = Shift::begin(&repairer.folder)? else { return Ok(None) };
    let was_claimed = matches!(first.item, Movable::Orphan(_));
    shift.add(moved, was_claimed, |counter| {
        i64::from(counter.counts(layout, &first.to))
            - i64::from(counter.counts(layout, first.from()))
    });
    let numbers = shift.numbers();
    if numbers.is_empty() {
        return Ok(None);
    }
    let evidence = format!("{moved} moved from {} to {}", text::of_path(from), text::of_path(to));
    NewState::with_counters(repairer, &shift.state, &numbers, evidence)
        .map(|new| Some(new.for_move()))
}

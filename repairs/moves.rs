//! Moves items between a queue's folders, with the counter steps and the log line of each move.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::journal::{Announced, Change};
use super::outcome::{Applied, NotApplied, failure_at};
use super::pipeline_locks::{self, PipelineLocks};
use super::repairer::Repairer;
use super::run_folder::RunFolder;
use super::state_file::{self, NewState};
use crate::base::{Fact, ReadError, json, text, time};
use crate::judge::OwnerGone;
use crate::layout::Stage;
use crate::model::MoveReason;
use crate::observe::state;
use crate::sys::{Access, Durability};

/// How many moves are made under one taking of the locks.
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

    fn confirm(&self, folder: &RunFolder<'_>) -> Result<(), NotApplied> {
        match &self.item {
            Movable::Orphan(orphan) => folder.confirm_unchanged(orphan.found()),
            Movable::Failed { path, .. } => {
                folder.has(path).then_some(()).ok_or(NotApplied::NotNeeded)
            }
        }
    }

    fn change(&self) -> Change {
        let evidence = match (&self.item, self.reason) {
            (Movable::Orphan(_), MoveReason::Interrupted) => {
                "the keeper stopped its worker".to_owned()
            }
            (Movable::Orphan(orphan), MoveReason::Parked(times)) => {
                format!(
                    "it is parked, as it has been orphaned {}; {}",
                    text::counted(times as usize, "time"),
                    orphan.evidence()
                )
            }
            (Movable::Orphan(orphan), _) => orphan.evidence(),
            (Movable::Failed { evidence, .. }, _) => evidence.clone(),
        };
        Change::Move { from: self.from().to_owned().into(), to: self.to.clone().into(), evidence }
    }
}

/// A move, with its place among the results.
type Placed<'a> = (usize, &'a Move);

/// Gives a result for each. One that is an error already keeps that.
pub(super) fn make(
    repairer: &mut Repairer<'_>,
    moves: &[Result<Move, NotApplied>],
) -> Vec<Applied> {
    let mut results: Vec<Applied> = moves
        .iter()
        .map(|planned| planned.as_ref().map(|_| None).map_err(NotApplied::clone))
        .collect();
    let mut by_route = BTreeMap::<(&Path, &Path), Vec<Placed<'_>>>::new();
    let system = repairer.folder.system;
    for (place, planned) in moves.iter().enumerate() {
        if let Ok(planned) = planned {
            by_route.entry(planned.route()).or_default().push((place, planned));
        }
    }
    for (route, moves) in by_route {
        let mut blocked = None;
        for (number, batch) in moves.chunks(BATCH).enumerate() {
            let pause =
                if number == 0 { Default::default() } else { pipeline_locks::PAUSE_FOR_WORKERS };
            let ready =
                blocked.take().map_or_else(|| system.sleep(pause).map_err(NotApplied::from), Err);
            if let Err(stop) = ready.and_then(|()| move_batch(repairer, route, batch, &mut results))
            {
                for (place, _) in batch {
                    results[*place] =
                        std::mem::replace(&mut results[*place], Ok(None)).and(Err(stop.clone()));
                }
                blocked = Some(stop);
            }
        }
    }
    results
}

/// An error is for the whole batch, of which nothing has then moved. One of a single move goes into `results`.
fn move_batch(
    repairer: &mut Repairer<'_>,
    route: (&Path, &Path),
    batch: &[Placed<'_>],
    results: &mut [Applied],
) -> Result<(), NotApplied> {
    let folder = repairer.folder.clone();
    [route.0, route.1].into_iter().try_for_each(|path| folder.stay_inside(path))?;
    let locks = PipelineLocks::take(&folder)?;
    let mut due = batch.to_vec();
    due.retain(|(place, planned)| {
        planned.confirm(&folder).map_err(|stop| results[*place] = Err(stop)).is_ok()
    });
    if due.is_empty() {
        return Ok(());
    }
    let mut new_state = shifted_counters(repairer, due[0].1, due.len())?;
    folder.ensure_folder(route.1)?;
    let Announced(lines) =
        repairer.journal.announce(due.iter().map(|(_, planned)| planned.change()))?;
    let mut moved = Vec::new();
    for (line, &(place, planned)) in lines.zip(&due) {
        match folder.move_entry(planned.from(), &planned.to) {
            Ok(()) => moved.push((line, (place, planned))),
            Err(error) => {
                repairer.journal.retract(line..line + 1);
                results[place] = Err(failure_at(&planned.to)(error));
            }
        }
    }
    let mut count = || {
        [route.1, route.0].into_iter().try_for_each(|path| folder.sync_folder(path))?;
        if moved.len() < due.len() {
            new_state = shifted_counters(repairer, due[0].1, moved.len())?;
        }
        new_state.take().map(|state| state.commit(repairer)).transpose()
    };
    let synced = match count() {
        Ok(committed) => committed.map_or(Ok(()), |()| state_file::sync(&folder)),
        Err(stop) => {
            take_back(repairer, &moved, results, &stop);
            return Err(stop);
        }
    };
    drop(locks);
    let logged = log(repairer, moved.iter().map(|(_, (_, planned))| *planned));
    for (_, (place, planned)) in &moved {
        let without_line = |stop| {
            format!(
                "move {} to {}, with no line in the log ({stop})",
                text::of_path(planned.from()),
                text::of_path(route.1)
            )
        };
        results[*place] = synced.clone().map(|()| logged.as_ref().err().map(without_line));
    }
    Ok(())
}

/// For moves whose counters could not follow.
fn take_back(
    repairer: &mut Repairer<'_>,
    moved: &[(usize, Placed<'_>)],
    results: &mut [Applied],
    why: &NotApplied,
) {
    for (line, (place, planned)) in moved {
        if repairer.folder.move_entry(&planned.to, planned.from()).is_ok() {
            repairer.journal.retract(*line..line + 1);
        } else {
            let reason = format!("it was moved, but the counters were not corrected: {why}");
            results[*place] = Err(NotApplied::Failed(reason));
        }
    }
}

/// Steps, unlike a rebuild, stay right whatever other moves are under way.
fn shifted_counters<'a>(
    repairer: &mut Repairer<'a>,
    first: &Move,
    moved: usize,
) -> Result<Option<NewState<'a>>, NotApplied> {
    let layout = repairer.layout();
    let (from, to) = first.route();
    let Some(place) = &layout.state else { return Ok(None) };
    let state = state::read_state(repairer.folder.system, repairer.folder.run, place, None);
    if let Fact::Unreadable(cause @ ReadError::System(..)) = state {
        return Err(NotApplied::Failed(cause.at(place.file.path()).into()));
    }
    // A restore rebuilds the counters of a state file that is missing or damaged.
    let Some((state, counters)) = state
        .present()
        .and_then(|state| Some((state, json::object(&state.value, &place.counters)?)))
    else {
        return Ok(None);
    };
    let mut steps = Vec::new();
    for counter in &layout.counters {
        let counts = |item: &Path| i64::from(counter.counts(item));
        match (
            counts(&first.to) - counts(first.from()),
            counters.get(&counter.name).map_or(Some(0), json::integer),
        ) {
            (0, _) => {}
            (direction, Some(value)) => steps.push((counter.name.as_str(), value, direction)),
            (_, None) => return Ok(None),
        }
    }
    // A claim that was killed before its counter steps has nothing to take back. A release as failed
    // may still be alive, and will then make its step.
    let is_claimed = layout.queue_of(from).is_some_and(|(_, stage)| stage == Stage::InProgress);
    let lowered = steps.iter().filter(|(.., direction)| is_claimed && *direction < 0);
    let shift = lowered.map(|(_, value, _)| *value).fold(moved as i64, i64::min);
    if shift <= 0 || steps.is_empty() {
        return Ok(None);
    }
    let numbers: Vec<(&str, i64)> =
        steps.iter().map(|(name, value, direction)| (*name, value + direction * shift)).collect();
    let evidence = format!("{moved} moved from {} to {}", text::of_path(from), text::of_path(to));
    NewState::with_counters(repairer, state, &numbers, evidence).map(|new| Some(new.for_move()))
}

fn log<'a>(
    repairer: &Repairer<'_>,
    moved: impl ExactSizeIterator<Item = &'a Move>,
) -> Result<(), NotApplied> {
    let layout = repairer.layout();
    let Some(log) = layout.log.as_ref().filter(|_| moved.len() > 0) else {
        return Ok(());
    };
    repairer.folder.stay_inside(log.file.path())?;
    let now = time::utc(repairer.folder.system.now());
    let field = log.item_field.as_deref().unwrap_or(layout.noun());
    let lines = moved.map(|planned| {
let path = match &planned.item {
    Movable::Orphan(orphan) => &orphan.found().own_path(),
    Movable::Failed { path, .. } => path,
};
let name = text::of_path(path.file_name().unwrap_or_default().as_ref());
let (outcome, reason) = planned.reason.in_log(log);
        format!(
            "{}\n",
            serde_json::json!({&log.time_field: now, field: name, &log.outcome_field: outcome, &log.reason_field: reason})
        )
    });
    let lines: String = lines.collect();
    let appended = repairer.folder.writer.append_lines(
        log.file.path(),
        lines.as_bytes(),
        Access::Usual,
        Durability::Cached,
    );
    appended.map_err(failure_at(log.file.path()))
}

//! Moves orphans back to pending, with the counter steps and the log line of a requeue.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Repairer;
use super::journal::{Announced, Change};
use super::outcome::{Applied, NotApplied, failure_at};
use super::pipeline_locks::{self, PipelineLocks};
use super::state_file::{self, NewState};
use crate::base::{Fact, ReadError, json, text, time};
use crate::judge::OwnerGone;
use crate::model::Leftover;
use crate::observe::{Scope, state};
use crate::sys::{Access, Durability};

/// How many moves are made under one taking of the locks.
const BATCH: usize = 1000;

struct Move<'a> {
    /// Its place among the targets.
    place: usize,
    orphan: &'a OwnerGone,
    to: PathBuf,
}

impl Move<'_> {
    fn from(&self) -> &Path {
        &self.orphan.found().path
    }
}

pub(super) fn requeue(repairer: &mut Repairer<'_>, targets: &[Leftover]) -> Vec<Applied> {
    let judged = repairer.judge_again(targets, Scope::Everything);
    let mut results: Vec<Applied> = judged
        .iter()
        .map(|verdict| verdict.as_ref().map(|_| None).map_err(NotApplied::clone))
        .collect();
    let (layout, system) = (repairer.layout(), repairer.folder.system);
    let epoch = time::epoch_seconds(system.now());
    let mut by_route = BTreeMap::<(&Path, &Path), Vec<Move<'_>>>::new();
    for (place, orphan) in judged
        .iter()
        .enumerate()
        .filter_map(|(place, verdict)| Some((place, verdict.as_ref().ok()?)))
    {
        let from = orphan.found().folder();
        let queue = layout.queue_of(from).map(|(index, _)| &layout.queues[index]);
        let (queue, pending) = queue
            .and_then(|queue| Some((queue, queue.pending.as_ref()?.path())))
            .expect("the layout was validated");
        let to = pending.join(queue.requeued_name(orphan.found().name(), epoch));
        by_route.entry((from, pending)).or_default().push(Move { place, orphan, to });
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
                for planned in batch {
                    results[planned.place] =
                        std::mem::replace(&mut results[planned.place], Ok(None))
                            .and(Err(stop.clone()));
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
    batch: &[Move<'_>],
    results: &mut [Applied],
) -> Result<(), NotApplied> {
    let folder = repairer.folder.clone();
    folder.stay_inside(route.1)?;
    let locks = PipelineLocks::take(&folder)?;
    let mut due: Vec<&Move<'_>> = batch.iter().collect();
    due.retain(|planned| {
        folder
            .confirm_unchanged(planned.orphan.found())
            .map_err(|stop| results[planned.place] = Err(stop))
            .is_ok()
    });
    if due.is_empty() {
        return Ok(());
    }
    let mut new_state = shifted_counters(repairer, route, due.len())?;
    folder.ensure_folder(route.1)?;
    let Announced(lines) = repairer.journal.announce(due.iter().map(|planned| Change::Move {
        from: planned.from().to_owned().into(),
        to: planned.to.clone().into(),
        evidence: planned.orphan.evidence(),
    }))?;
    let mut moved = Vec::new();
    for (line, planned) in lines.zip(&due) {
        match folder.move_entry(planned.from(), &planned.to) {
            Ok(()) => moved.push((line, *planned)),
            Err(error) => {
                repairer.journal.retract(line..line + 1);
                results[planned.place] = Err(failure_at(&planned.to)(error));
            }
        }
    }
    let mut count = || {
        [route.1, route.0].into_iter().try_for_each(|path| folder.sync_folder(path))?;
        if moved.len() < due.len() {
            new_state = shifted_counters(repairer, route, moved.len())?;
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
    let found: Vec<&Leftover> = moved.iter().map(|(_, planned)| planned.orphan.found()).collect();
    let logged = log(repairer, &found);
    for (_, planned) in &moved {
        let without_line = |stop| {
            format!("move {} back, with no line in the log ({stop})", text::of_path(planned.from()))
        };
        results[planned.place] = synced.clone().map(|()| logged.as_ref().err().map(without_line));
    }
    Ok(())
}

/// For moves whose counters could not follow.
fn take_back(
    repairer: &mut Repairer<'_>,
    moved: &[(usize, &Move<'_>)],
    results: &mut [Applied],
    why: &NotApplied,
) {
    for (line, planned) in moved {
        if repairer.folder.move_entry(&planned.to, planned.from()).is_ok() {
            repairer.journal.retract(*line..line + 1);
        } else {
            let reason = format!("it was moved, but the counters were not corrected: {why}");
            results[planned.place] = Err(NotApplied::Failed(reason));
        }
    }
}

/// Steps, unlike a rebuild, stay right whatever other moves are under way.
fn shifted_counters<'a>(
    repairer: &mut Repairer<'a>,
    (from, to): (&Path, &Path),
    moved: usize,
) -> Result<Option<NewState<'a>>, NotApplied> {
    let layout = repairer.layout();
    let Some(place) = &layout.state else { return Ok(None) };
    let state = state::read_state(
        repairer.folder.system,
        &repairer.folder.run.path().join(place.file.path()),
    );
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
        let counts =
            |folder: &Path| i64::from(counter.files.iter().any(|counted| counted.path() == folder));
        match (
            counts(to) - counts(from),
            counters.get(&counter.name).map_or(Some(0), json::integer),
        ) {
            (0, _) => {}
            (direction, Some(value)) => steps.push((counter.name.as_str(), value, direction)),
            (_, None) => return Ok(None),
        }
    }
    // A claim that was killed before its counter steps has nothing to take back.
    let lowered = steps.iter().filter(|(.., direction)| *direction < 0);
    let shift = lowered.map(|(_, value, _)| *value).fold(moved as i64, i64::min);
    if shift <= 0 || steps.is_empty() {
        return Ok(None);
    }
    let numbers: Vec<(&str, i64)> =
        steps.iter().map(|(name, value, direction)| (*name, value + direction * shift)).collect();
    let evidence = format!("{moved} moved from {} to {}", text::of_path(from), text::of_path(to));
    NewState::with_counters(repairer, state, &numbers, evidence).map(Some)
}

fn log(repairer: &Repairer<'_>, moved: &[&Leftover]) -> Result<(), NotApplied> {
    let layout = repairer.layout();
    let Some(log) = layout.log.as_ref().filter(|_| !moved.is_empty()) else {
        return Ok(());
    };
    repairer.folder.stay_inside(log.file.path())?;
    let (now, field) = (
        time::utc(repairer.folder.system.now()),
        log.item_field.as_deref().unwrap_or(layout.noun()),
    );
    let lines = moved.iter().map(|found| {
        let name = text::of_path(found.own_name.as_deref().unwrap_or(found.name()).as_ref());
        format!(
            "{}\n",
            serde_json::json!({&log.time_field: now, field: name, &log.outcome_field: log.requeue_outcome, &log.reason_field: log.orphan_reason})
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

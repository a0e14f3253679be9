//! Moves orphans back to pending, with the counter steps and the log line of a requeue.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use super::journal::Change;
use super::pipeline_locks::{self, PipelineLocks};
use super::{Applied, NotApplied, Repairer, failure_at, state_file, stay_inside};
use crate::base::{json, text, time};
use crate::model::{Leftover, LeftoverVerdict};
use crate::observe::{Scope, state};
use crate::sys::{interrupt, write};

/// How many moves are made under one taking of the locks.
const BATCH: usize = 1000;

struct Move<'a> {
    /// Its place among the targets.
    place: usize,
    orphan: &'a LeftoverVerdict,
    to: PathBuf,
}

pub(super) fn requeue(repairer: &mut Repairer<'_>, targets: &[&Leftover]) -> Vec<Applied> {
    let judged = repairer.judge_again(targets, Scope::Everything);
    let mut results: Vec<Applied> = judged
        .iter()
        .map(|verdict| verdict.as_ref().map(|_| None).map_err(NotApplied::clone))
        .collect();
    let (layout, epoch) = (repairer.run.layout(), time::epoch_seconds(SystemTime::now()));
    let mut by_route = BTreeMap::<(&Path, &Path), Vec<Move<'_>>>::new();
    for (place, orphan) in judged
        .iter()
        .enumerate()
        .filter_map(|(place, verdict)| Some((place, verdict.as_ref().ok()?)))
    {
        let from = orphan.found.folder();
        let queue = layout.queue_of(from).map(|(index, _)| &layout.queues[index]);
        let (queue, pending) = queue
            .and_then(|queue| Some((queue, queue.pending.as_ref()?.path())))
            .expect("the layout was validated");
        let to = pending.join(queue.requeued_name(orphan.found.name(), epoch));
        by_route.entry((from, pending)).or_default().push(Move { place, orphan, to });
    }
    for (route, moves) in by_route {
        let mut blocked = None;
        for (number, batch) in moves.chunks(BATCH).enumerate() {
            let pause =
                if number == 0 { Default::default() } else { pipeline_locks::PAUSE_FOR_WORKERS };
            let ready = blocked
                .take()
                .map_or_else(|| interrupt::sleep(pause).map_err(NotApplied::from), Err);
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

/// An error is for the whole batch; one of a single move goes into `results`.
fn move_batch(
    repairer: &mut Repairer<'_>,
    (from, to): (&Path, &Path),
    batch: &[Move<'_>],
    results: &mut [Applied],
) -> Result<(), NotApplied> {
    let root = repairer.run.path();
    stay_inside(repairer.run, to)?;
    repairer.journal.record(batch.iter().map(|planned| Change::Move {
        from: planned.orphan.found.path.clone().into(),
        to: planned.to.clone().into(),
        evidence: format!(
            "{}; it was {} old",
            planned.orphan.evidence(),
            time::rounded(planned.orphan.age)
        ),
    }))?;
    write::ensure_folder(&root.join(to)).map_err(failure_at(to))?;
    let locks =
        PipelineLocks::take(repairer.run, Instant::now() + pipeline_locks::LOCK_WAIT_TIMEOUT)?;
    let mut moved = Vec::new();
    for planned in batch {
        let found = &planned.orphan.found;
        let rename = || {
            write::move_entry(&root.join(&found.path), &root.join(&planned.to))
                .map_err(failure_at(&planned.to))
        };
        match repairer.confirm_unchanged(found).and_then(|()| rename()) {
            Ok(()) => moved.push(found),
            Err(stop) => results[planned.place] = Err(stop),
        }
    }
    let synced = [to, from]
        .into_iter()
        .try_for_each(|folder| write::sync_folder(&root.join(folder)).map_err(failure_at(folder)));
    let counted = synced.and_then(|()| shift_counters(repairer, from, to, moved.len() as i64));
    drop(locks);
    if let Err(stop) = log(repairer, &moved) {
        for planned in batch.iter().filter(|planned| moved.contains(&&planned.orphan.found)) {
            results[planned.place] = Ok(Some(format!(
                "move {} back, with no line in the log ({stop})",
                text::of_path(&planned.orphan.found.path)
            )));
        }
    }
    counted.map_err(|stop| {
        NotApplied::Failed(format!("it was moved, but the counters were not corrected: {stop}"))
    })
}

/// Steps, unlike a rebuild, stay right whatever other moves are under way.
fn shift_counters(
    repairer: &mut Repairer<'_>,
    from: &Path,
    to: &Path,
    moved: i64,
) -> Result<(), NotApplied> {
    let layout = repairer.run.layout();
    let Some(place) = &layout.state else { return Ok(()) };
    let state = state::read_state(&repairer.run.path().join(place.file.path()));
    // A restore rebuilds the counters of a state file that cannot be read.
    let Some((state, counters)) = state
        .present()
        .and_then(|state| Some((state, json::object(&state.value, &place.counters)?)))
    else {
        return Ok(());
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
            (_, None) => return Ok(()),
        }
    }
    // A claim that was killed before its counter steps has nothing to take back.
    let lowered = steps.iter().filter(|(.., direction)| *direction < 0);
    let shift = lowered.map(|(_, value, _)| *value).fold(moved, i64::min);
    if shift <= 0 || steps.is_empty() {
        return Ok(());
    }
    let numbers: Vec<(&str, i64)> =
        steps.iter().map(|(name, value, direction)| (*name, value + direction * shift)).collect();
    let evidence = format!("{moved} moved from {} to {}", text::of_path(from), text::of_path(to));
    state_file::set_counters(repairer, state, &numbers, evidence)
}

fn log(repairer: &Repairer<'_>, moved: &[&Leftover]) -> Result<(), NotApplied> {
    let layout = repairer.run.layout();
    let Some(log) = layout.log.as_ref().filter(|_| !moved.is_empty()) else {
        return Ok(());
    };
    stay_inside(repairer.run, log.file.path())?;
    let (now, field) =
        (time::utc(SystemTime::now()), log.item_field.as_deref().unwrap_or(layout.noun()));
    let lines = moved.iter().map(|found| {
        let name = text::of_path(found.own_name.as_deref().unwrap_or(found.name()).as_ref());
        format!(
            "{}\n",
            serde_json::json!({"ts": now, field: name, "outcome": "requeue", "reason": "orphaned"})
        )
    });
    let lines: String = lines.collect();
    let appended =
        write::append_lines(&repairer.run.path().join(log.file.path()), lines.as_bytes());
    appended.map(drop).map_err(failure_at(log.file.path()))
}

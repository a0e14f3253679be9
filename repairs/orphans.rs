//! Moves orphans back to pending, with the counter steps and the log line of a requeue.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::journal::Change;
use super::outcome::{Applied, NotApplied, failure_at};
use super::pipeline_locks::{self, PipelineLocks};
use super::{Repairer, state_file};
use crate::base::{json, text, time};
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

/// An error is for the whole batch; one of a single move goes into `results`.
fn move_batch(
    repairer: &mut Repairer<'_>,
    (from, to): (&Path, &Path),
    batch: &[Move<'_>],
    results: &mut [Applied],
) -> Result<(), NotApplied> {
    repairer.folder.stay_inside(to)?;
    repairer.journal.record(batch.iter().map(|planned| Change::Move {
        from: planned.orphan.found().path.clone().into(),
        to: planned.to.clone().into(),
        evidence: planned.orphan.evidence(),
    }))?;
    repairer.folder.ensure_folder(to, Access::Usual)?;
    let locks = PipelineLocks::take(&repairer.folder)?;
    let mut moved = Vec::new();
    for planned in batch {
        let found = planned.orphan.found();
        let rename = || {
            repairer.folder.move_entry(&found.path, &planned.to).map_err(failure_at(&planned.to))
        };
        match repairer.confirm_unchanged(found).and_then(|()| rename()) {
            Ok(()) => moved.push(found),
            Err(stop) => results[planned.place] = Err(stop),
        }
    }
    let synced = [to, from].into_iter().try_for_each(|folder| repairer.folder.sync_folder(folder));
    let counted = synced.and_then(|()| shift_counters(repairer, from, to, moved.len() as i64));
    drop(locks);
    if let Err(stop) = log(repairer, &moved) {
        for planned in batch.iter().filter(|planned| moved.contains(&planned.orphan.found())) {
            results[planned.place] = Ok(Some(format!(
                "move {} back, with no line in the log ({stop})",
                text::of_path(&planned.orphan.found().path)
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
    let layout = repairer.layout();
    let Some(place) = &layout.state else { return Ok(()) };
    let state = state::read_state(
        repairer.folder.system,
        &repairer.folder.run.path().join(place.file.path()),
    );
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

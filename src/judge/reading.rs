//! Compares each counter with the files, and decides whether a rebuild of the counters is safe.

use std::path::PathBuf;

use foldhash::HashSet;
use serde_json::{Map, Value};

use crate::base::{Unreadable, text};
use crate::layout::{Counter, Family, Layout, Stage};
use crate::model::{
    CounterReading, Leftover, Matched, QueueState, Recorded, Results, Snapshot, Span,
};

/// Returns a reading for each counter that the files can confirm at present.
pub(crate) fn readings(
    layout: &Layout,
    queue_state: &QueueState,
    results: Option<&Results>,
) -> Vec<CounterReading> {
    let counters = queue_state.counters(layout);
    counters.map_or_else(Vec::new, |counters| readings_of(counters, layout, queue_state, results))
}

/// `counters` has the recorded values.
pub(crate) fn readings_of(
    counters: &Map<String, Value>,
    layout: &Layout,
    queue_state: &QueueState,
    results: Option<&Results>,
) -> Vec<CounterReading> {
    let applies = |counter: &Counter| queue_state.applies(counter.when.as_ref());
    let applicable = layout.counters.iter().enumerate().filter(|(_, counter)| applies(counter));
    let reading = |(index, counter): (usize, &Counter)| CounterReading {
        counter: index,
        name: counter.name.clone(),
        recorded: Recorded::of(counters, &counter.name),
        counted: match results.filter(|_| counter.passed_verdicts) {
            Some(results) => count_passed_verdicts(layout, queue_state, results),
            None if counter.files.is_empty() => count_matches(&queue_state.matched[index]),
            None => count_files(queue_state, counter),
        },
        is_total: layout.sums.iter().any(|sum| sum.total == counter.name)
            || (counter.undecided.is_none() && counts_a_whole_queue(layout, counter)),
    };
    applicable.map(reading).collect()
}

/// No move changes such a counter.
fn counts_a_whole_queue(layout: &Layout, counter: &Counter) -> bool {
    layout.queues.iter().any(|queue| {
        queue.pending.is_some()
            && queue.done.is_some()
            && queue.stages().all(|(_, folder)| {
                counter.files.iter().any(|counted| counted.path() == folder.path())
            })
    })
}

fn count_matches(matched: &Matched) -> Result<Span, Unreadable> {
    matched.unsearched.clone().map_or(Ok(Span::exactly(matched.paths.len() as i64)), Err)
}

fn count_files(queue_state: &QueueState, counter: &Counter) -> Result<Span, Unreadable> {
    let folders = queue_state.folders().filter(|folder| counter.counts_in(&folder.path));
    let counts = folders.map(|folder| folder.items().map(|items| items.len() as i64));
    counts.sum::<Result<i64, Unreadable>>().map(Span::exactly)
}

/// Counts the verdicts that passed. Only released items count, because the pipeline updates the
/// counter on release.
fn count_passed_verdicts(
    layout: &Layout,
    queue_state: &QueueState,
    results: &Results,
) -> Result<Span, Unreadable> {
    let main = layout.main_queue().expect("a layout with verdicts has a queue");
    let queue = &layout.queues[main];
    let folders = &queue_state.queues[main];
    let mut unreleased = HashSet::default();
    for folder in
        folders.0.iter().filter(|folder| !matches!(folder.stage, Stage::Done | Stage::Other))
    {
        unreleased.extend(folder.items()?.iter().map(|item| queue.id(item.name)));
    }
    let verdicts = results.verdicts.as_ref().map_err(Unreadable::clone)?;
    let mut count = Span::default();
    // Only the first file of an id counts. The files are sorted, so names that begin with the same
    // id are adjacent.
    let mut seen_ids: Vec<&[u8]> = Vec::new();
    for (file, passed) in verdicts.files.iter().zip(&verdicts.passed) {
        let id = queue.id(file.name);
        seen_ids.retain(|id| file.name.as_encoded_bytes().starts_with(id));
        if seen_ids.contains(&id) {
            continue;
        }
        seen_ids.push(id);
        if !unreleased.contains(id) {
            count.low += i64::from(*passed == Ok(true));
            count.high += i64::from(*passed != Ok(false));
        }
    }
    Ok(count)
}

/// Returns advice if items may exist that the queues do not show, or a queue lies outside the run.
pub(crate) fn why_queues_are_incomplete(snapshot: &Snapshot) -> Option<String> {
    for ((queue, folders), manifest) in snapshot.queues().zip(&snapshot.facts.manifests) {
        if let Some(problem) = folders.unreadable() {
            return Some(format!("make the queue readable first: {problem}"));
        }
        if let Some(folder) = folders.0.iter().find(|folder| folder.lost_its_parent) {
            let parent = text::of_path(folder.path.parent()?);
            return Some(format!(
                "bring back {parent}/ first: it is gone, and the counters are the only record of what it held"
            ));
        }
        if let Some(folder) = folders.0.iter().find(|folder| folder.is_outside) {
            let path = text::of_path(&folder.path);
            return Some(format!(
                "make {path} a real folder first: a symlink takes it out of the run"
            ));
        }
        if snapshot.holds(queue.filled_when.as_ref()) && manifest.present().is_none() {
            return Some(format!(
                "let the step that makes the {}s finish: with no manifest, the queue may be half filled",
                queue.noun
            ));
        }
    }
    snapshot.facts.files.advice_on_stray_item()
}

/// Returns advice if a rebuild would destroy evidence of a loss, or follow a symlink out of the
/// run.
pub(crate) fn why_no_rebuild(snapshot: &Snapshot) -> Option<String> {
    let readings = snapshot.counter_verdicts.counters.iter().map(|verdict| &verdict.reading);
    let mut lowered = readings.filter(|reading| {
        reading
            .rebuilt(snapshot.layout())
            .zip(reading.recorded.number())
            .is_some_and(|(new, old)| new < old)
    });
    why_queues_are_incomplete(snapshot)
        .or_else(|| lowered.find_map(|reading| why_not_lowered(snapshot, reading)))
        .or_else(|| why_not_written_off(snapshot))
}

fn why_not_lowered(snapshot: &Snapshot, reading: &CounterReading) -> Option<String> {
    let name = &reading.name;
    let excess = reading.recorded.number()? - reading.rebuilt(snapshot.layout())?;
    let most = snapshot.layout().counters[reading.counter].most_excess;
    if most.is_some_and(|most| excess > most.into()) && !snapshot.facts.environment.accepts_loss {
        return Some(format!(
            "{name} may count something else. If it counts these items, repair with --accept-loss, and if not, take it out of the layout"
        ));
    }
    if let Some(folder) = &snapshot.facts.queue_state.matched[reading.counter].missing_folder {
        let folder = text::of_path(folder);
        return Some(format!(
            "bring back {folder}/ first, or correct the layout: it is gone, and {name} is the only record of what it held"
        ));
    }
    let item = text::of_path(&uncounted_item(snapshot, reading)?);
    Some(format!(
        "correct the layout first: {name} does not count {item}, and a rebuild would write it off"
    ))
}

pub(crate) fn why_not_written_off(snapshot: &Snapshot) -> Option<String> {
    let lost =
        super::loss::lost_by_counters(snapshot.layout(), &snapshot.counter_verdicts.counters);
    (lost > 0 && !snapshot.facts.environment.accepts_loss).then(|| {
        format!(
            "the counters include {} with no file. Bring back the files or, to write them off, repair with --accept-loss",
            text::counted(lost, snapshot.layout().noun())
        )
    })
}

/// If the counter is a total, finds an item that it leaves out but another rule or folder shows.
fn uncounted_item(snapshot: &Snapshot, reading: &CounterReading) -> Option<PathBuf> {
    let layout = snapshot.layout();
    let queue_state = &snapshot.facts.queue_state;
    let counter = &layout.counters[reading.counter];
    let stages = || counter.files.iter().filter_map(|folder| layout.queue_of(folder.path()));
    let counts = |wanted| stages().any(|(_, stage)| stage == wanted);
    let (index, _) = stages()
        .next()
        .filter(|_| reading.is_total || (counts(Stage::Pending) && counts(Stage::Done)))?;
    let items = &layout.queues[index].items;
    let is_item = |found: &&Leftover| match found.family {
        Family::Claim => {
            items.matches(found.name())
                || found.rule(layout).is_some_and(|rule| rule.repair.is_some())
        }
        Family::Lock | Family::Draft => !items.is_any() && items.matches(found.name()),
    };
    let is_in_other_queue = |found: &&Leftover| {
        layout.queue_of(found.folder()).is_some_and(|(other, _)| other != index)
    };
    let leftover_items = queue_state
        .leftovers
        .iter()
        .filter(is_item)
        .filter(|found| !is_in_other_queue(found) && !counter.counts_in(found.folder()));
    let folder_items =
        queue_state.queues[index].items().filter(|(folder, _)| !counter.counts_in(&folder.path));
    leftover_items
        .map(|found| found.path.clone())
        .chain(folder_items.map(|(folder, item)| folder.path.join(item.name)))
        .next()
        .or_else(|| queue_state.queues[index].entry_in_place_of_items())
}

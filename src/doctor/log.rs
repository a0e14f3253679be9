//! Merges the pipeline's log, the journal and the workers' events into one timeline.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::ops::ControlFlow;
use std::time::{Duration, SystemTime};

use super::Doctor;
use super::workers::{self, HistoryEntry, Selection};
use crate::base::{Unreadable, json, text, time};
use crate::layout::{Layout, Stage};
use crate::model::{Event, EventKind, EventSource, ReleaseKind, Run};
use crate::observe::{keeper_events, releases_from, secrets_of};
use crate::repairs::journal::{Change, JournalEntry, JournalLine};

/// How many lines of the log, and of the journal, are buffered to sort out-of-order lines.
const SORTING_WINDOW: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Workers,
    Journal,
    Log,
}

/// Emits events in time order, and inserts a `gap` event where no item moved for a long time.
struct Timeline<'a> {
    /// Buffered events, ordered by second, rank, origin and arrival.
    buffer: BTreeMap<(u64, u8, Origin, usize), Event>,
    /// The unread journal events. One is buffered for each journal event that is emitted.
    journal: &'a mut dyn Iterator<Item = Event>,
    arrivals: usize,
    /// The time, in epoch seconds, of the last log line so far that a doctor wrote.
    last_doctor_line: Option<u64>,
    since: SystemTime,
    min_gap: Duration,
    last_move: Option<SystemTime>,
    visit: &'a mut dyn FnMut(Event) -> ControlFlow<()>,
}

impl Timeline<'_> {
    fn add(&mut self, origin: Origin, event: Event) {
        self.arrivals += 1;
        let second = time::epoch_seconds(event.at);
        let rank = rank(&event, self.last_doctor_line == Some(second));
        if event.kind == "crash" {
            // A worker may die in the second of its start.
            let this_second = (second, 0, Origin::Workers, 0)..(second + 1, 0, Origin::Workers, 0);
            let starts = self.buffer.extract_if(this_second, |_, earlier| earlier.kind == "start");
            let starts: Vec<_> = starts
                .map(|((.., arrival), start)| ((second, rank, origin, arrival), start))
                .collect();
            self.buffer.extend(starts);
        }
        self.buffer.insert((second, rank, origin, self.arrivals), event);
    }

    fn add_from_journal(&mut self, limit: usize) {
        for _ in 0..limit {
            let Some(event) = self.journal.next() else { break };
            self.add(Origin::Journal, event);
        }
    }

    /// Emits the oldest buffered event and returns its origin, or `None` if the buffer is empty.
    fn emit_oldest(&mut self) -> ControlFlow<(), Option<Origin>> {
        let Some(((_, _, origin, _), event)) = self.buffer.pop_first() else {
            return ControlFlow::Continue(None);
        };
        self.add_from_journal((origin == Origin::Journal).into());
        let previous_move = event.item.as_ref().and_then(|_| self.last_move.replace(event.at));
        if event.at >= self.since {
            if let Some(previous_move) = previous_move
                .filter(|previous_move| time::age(*previous_move, event.at) >= self.min_gap)
            {
                let message = format!(
                    "nothing moved for {}, since {}",
                    time::rounded(time::age(previous_move, event.at)),
                    time::local(previous_move)
                );
                (self.visit)(Event::new(
                    event.at,
                    EventSource::Doctor,
                    "health log",
                    "gap",
                    &message,
                ))?;
            }
            (self.visit)(event)?;
        }
        ControlFlow::Continue(Some(origin))
    }
}

impl Doctor {
    /// Calls `visit` for each event since `since`, oldest first, until it breaks. The log is read
    /// in bounded memory. Returns a message for each source that could not be read.
    pub fn log(
        &self,
        run: &Run,
        since: Option<SystemTime>,
        mut visit: impl FnMut(Event) -> ControlFlow<()>,
    ) -> Vec<String> {
        let mut problems = Vec::new();
        let selection = Selection { run: Some(run.clone()), ..Selection::default() };
        let history =
            workers::history(&selection, &mut |problem| problems.push(problem.to_owned()))
                .unwrap_or_default();
        problems.extend(self.timeline(
            run,
            history,
            since.unwrap_or(SystemTime::UNIX_EPOCH),
            0,
            &mut visit,
        ));
        problems
    }

    /// The log is read from byte `offset`.
    pub(super) fn timeline(
        &self,
        run: &Run,
        history: Vec<HistoryEntry>,
        since: SystemTime,
        offset: u64,
        visit: &mut dyn FnMut(Event) -> ControlFlow<()>,
    ) -> Vec<String> {
        let mut problems = Vec::new();
        let secrets = &secrets_of(&*self.system, Some(run));
        // Mask again: an older version, or a doctor with a different environment, may have stored a
        // secret.
        let masked = |event: Event| Event { message: secrets.mask(&event.message), ..event };
        let worker_events = self.events_of_workers(run, history, &mut problems);
        let entries = self.readable_entries(run, &mut problems);
        // A doctor's move is in both the journal and the log. Keep the journal's, which has more
        // detail.
        let hasher = RandomState::new();
        let move_key = |event: &Event, earlier: u64| {
            let second = time::epoch_seconds(event.at).saturating_sub(earlier);
            Some(hasher.hash_one((event.item.as_ref()?, second)))
        };
        let journal_events = || entries.iter().flat_map(|entry| events_of_entry(run, entry));
        let journalled: HashSet<u64> =
            journal_events().flatten().filter_map(|event| move_key(&event, 0)).collect();
        let is_journalled = |event: &Event| {
            (0..=2)
                .filter_map(|earlier| move_key(event, earlier))
                .any(|at| journalled.contains(&at))
        };
        let mut journal_error = None;
        let mut journal = journal_events()
            .filter_map(|event| event.map_err(|cause| journal_error = Some(cause)).ok())
            .map(masked);

        let min_gap = self.options.slow_after.max(Duration::from_secs(1));
        let mut timeline = Timeline {
            buffer: BTreeMap::new(),
            journal: &mut journal,
            arrivals: 0,
            last_doctor_line: None,
            since,
            min_gap,
            last_move: None,
            visit,
        };
        worker_events.into_iter().for_each(|event| timeline.add(Origin::Workers, masked(event)));
        timeline.add_from_journal(SORTING_WINDOW);
        let mut buffered_lines = 0;
        let mut flow = ControlFlow::Continue(None);
        let read = releases_from(&*self.system, run, secrets, offset, |release| {
            let is_by_doctor = matches!(release.kind, ReleaseKind::ByDoctor(_));
            if is_by_doctor {
                timeline.last_doctor_line = release.at.map(time::epoch_seconds);
            }
            if let Some(event) =
                Event::of_release(&release).filter(|event| !is_by_doctor || !is_journalled(event))
            {
                buffered_lines += 1;
                timeline.add(Origin::Log, event);
            }
            while buffered_lines > SORTING_WINDOW && flow.is_continue() {
                flow = timeline.emit_oldest();
                buffered_lines -= usize::from(flow == ControlFlow::Continue(Some(Origin::Log)));
            }
            flow.map_continue(drop)
        });
        problems.extend(read.err().map(String::from));
        while flow.is_continue() && !timeline.buffer.is_empty() {
            flow = timeline.emit_oldest();
        }
        problems.extend(journal_error.map(String::from));
        problems
    }

    fn readable_entries(&self, run: &Run, problems: &mut Vec<String>) -> Vec<JournalEntry<'_>> {
        let entries = self.journal(run).map_err(|error| problems.push(error.to_string()));
        let entries = entries.into_iter().flatten();
        entries
            .filter_map(|(_, entry)| entry.map_err(|cause| problems.push(cause.into())).ok())
            .collect()
    }

    fn events_of_workers(
        &self,
        run: &Run,
        history: Vec<HistoryEntry>,
        problems: &mut Vec<String>,
    ) -> Vec<Event> {
        let mut events = keeper_events(&*self.system, run)
            .map_err(|problem| problems.push(problem.into()))
            .unwrap_or_default();
        // Skip the exits of a keeper's workers, which are already among the keeper's events.
        let history = history
            .into_iter()
            .filter(|entry| !(entry.is_kept && entry.event.event == EventKind::Exit));
        events.extend(history.map(|HistoryEntry { id, event, .. }| {
            let kind = json::word(event.event);
            Event::new(
                event.at.0,
                EventSource::Workers,
                &id,
                &kind,
                &format!("worker {id}, {kind}: {}", event.detail),
            )
        }));
        events
    }
}

/// Orders the events within one second by cause and effect, since the journal and the log record
/// only whole seconds.
fn rank(event: &Event, follows_a_doctor: bool) -> u8 {
    match event.kind.as_str() {
        "started" => 0,
        _ if event.source == EventSource::Pipeline && !follows_a_doctor => 1,
        "crash" | "paused" => 2,
        "move" | "parked" | "repair" => 3,
        "finished" | "gave-up" | "stopped" => 5,
        _ => 4,
    }
}

fn events_of_entry(
    run: &Run,
    entry: &JournalEntry<'_>,
) -> impl Iterator<Item = Result<Event, Unreadable>> {
    let by = entry.header.occasion.command();
    let lines = entry.lines();
    lines.filter_map(move |line| line.map(|line| event_of_line(run, entry, by, &line)).transpose())
}

fn event_of_line(
    run: &Run,
    entry: &JournalEntry<'_>,
    by: &str,
    line: &JournalLine,
) -> Option<Event> {
    let caveat = match entry.is_finished {
        true => "",
        false => " (its doctor has not finished, so this may not have been done)",
    };
    let at = time::first_in(&line.at)?;
    let event = |by: &str, kind, message: String| {
        Event::new(at, EventSource::Doctor, by, kind, &(message + caveat))
    };
    if let Change::Move { from, to, evidence } = &line.change
        && let (from, to) = (from.path(), to.path())
        && let Some((queue, _)) =
            run.layout().queue_of(from.parent()?).filter(|_| from.parent() != to.parent())
    {
        let id = text::shortened(&run.layout().queues[queue].lasting_id(from.file_name()?), 255);
        let message = format!(
            "{id} went from {} to {}: {evidence}",
            text::of_path(from.parent()?),
            text::of_path(to.parent()?)
        );
        let has_failed =
            run.layout().queue_of(to.parent()?).is_some_and(|(_, stage)| stage == Stage::Failed);
        return Some(Event {
            item: Some(id),
            ..event(by, if has_failed { "parked" } else { "move" }, message)
        });
    }
    match &line.change {
        Change::Undone => Some(event(
            "health undo",
            "undo",
            format!("undid what `{by}` did at {}", entry.header.at),
        )),
        Change::State { is_part_of_move: true, .. } => None,
        change => {
            let (what, evidence) = change.described()?;
            let item = requeued_item(run.layout(), change);
            Some(Event { item, ..event(by, "repair", format!("{what}: {evidence}")) })
        }
    }
}

/// The item that a repair has given back, in a queue that has no folders.
fn requeued_item(layout: &Layout, change: &Change) -> Option<String> {
    let id = match change {
        Change::Move { from: path, .. } | Change::RemoveLock { path, .. } => {
            text::of_bytes(layout.mark_at(&path.path())?.1.id)
        }
        Change::State { item, .. } => item.clone()?,
        _ => return None,
    };
    Some(text::shortened(&id, 255))
}

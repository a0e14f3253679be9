//! One timeline of the pipeline's log, the journal and the workers' events.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::ops::ControlFlow;
use std::time::{Duration, SystemTime};

use super::Doctor;
use super::workers::{self, HistoryEntry, Selection};
use crate::base::{Unreadable, json, text, time};
use crate::model::{Event, EventKind, EventSource, ReleaseKind, Run};
use crate::observe::{keeper_events, releases_from, secrets_of};
use crate::repairs::journal::{Change, JournalEntry, JournalLine};

/// How many lines of the log, and of the journal, are held back, so that those that are out of order can be sorted in.
const SORTING_WINDOW: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Workers,
    Journal,
    Log,
}

/// Gives out events in order of time, and adds the gaps between the moves of items.
struct Timeline<'a> {
    /// By second, rank, origin and arrival.
    waiting: BTreeMap<(u64, u8, Origin, usize), Event>,
    /// Those that are not yet waiting. One comes in for each of them that goes out.
    journal: &'a mut dyn Iterator<Item = Event>,
    arrivals: usize,
    /// Its second, as far as the log has been read.
    last_line_of_a_doctor: Option<u64>,
    since: SystemTime,
    least_gap: Duration,
    last_move: Option<SystemTime>,
    visit: &'a mut dyn FnMut(Event) -> ControlFlow<()>,
}

impl Timeline<'_> {
    fn add(&mut self, origin: Origin, event: Event) {
        self.arrivals += 1;
        let second = time::epoch_seconds(event.at);
        let rank = rank(&event, self.last_line_of_a_doctor == Some(second));
        self.waiting.insert((second, rank, origin, self.arrivals), event);
    }

    fn add_from_journal(&mut self, most: usize) {
        for _ in 0..most {
            let Some(event) = self.journal.next() else { break };
            self.add(Origin::Journal, event);
        }
    }

    /// Returns the origin of the event, or none if none is left.
    fn give_oldest(&mut self) -> ControlFlow<(), Option<Origin>> {
        let Some(((_, _, origin, _), event)) = self.waiting.pop_first() else {
            return ControlFlow::Continue(None);
        };
        self.add_from_journal((origin == Origin::Journal).into());
        let before = event.item.as_ref().and_then(|_| self.last_move.replace(event.at));
        if event.at >= self.since {
            if let Some(before) =
                before.filter(|before| time::age(*before, event.at) >= self.least_gap)
            {
                let message = format!(
                    "nothing moved for {}, since {}",
                    time::rounded(time::age(before, event.at)),
                    time::utc(before)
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
    /// Gives `visit` the run's events since that time, oldest first, until it breaks. The log is read in
    /// bounded memory. Returns a line for each source that could not be read.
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
        // An earlier release, or a shell with other variables, may have stored a secret.
        let masked = |event: Event| Event { message: secrets.mask(&event.message), ..event };
        let others = self.events_of_workers(run, history, &mut problems);
        let entries = self.readable_entries(run, &mut problems);
        // The journal says more of a move than the line that the doctor gave the log.
        let hasher = RandomState::new();
        let moment = |event: &Event, earlier: u64| {
            let second = time::epoch_seconds(event.at).saturating_sub(earlier);
            Some(hasher.hash_one((event.item.as_ref()?, second)))
        };
        let of_journal = || entries.iter().flat_map(|entry| of_entry(run, entry));
        let journalled: HashSet<u64> =
            of_journal().flatten().filter_map(|event| moment(&event, 0)).collect();
        let is_journalled = |event: &Event| {
            (0..=2).filter_map(|earlier| moment(event, earlier)).any(|at| journalled.contains(&at))
        };
        let mut unread = None;
        let mut journal = of_journal()
            .filter_map(|event| event.map_err(|cause| unread = Some(cause)).ok())
            .map(masked);

        let least_gap = self.options.slow_after.max(Duration::from_secs(1));
        let mut timeline = Timeline {
            waiting: BTreeMap::new(),
            journal: &mut journal,
            arrivals: 0,
            last_line_of_a_doctor: None,
            since,
            least_gap,
            last_move: None,
            visit,
        };
        others.into_iter().for_each(|event| timeline.add(Origin::Workers, masked(event)));
        timeline.add_from_journal(SORTING_WINDOW);
        let mut held_back = 0;
        let mut flow = ControlFlow::Continue(None);
        let read = releases_from(&*self.system, run, secrets, offset, |release| {
            let is_the_doctors = matches!(release.kind, ReleaseKind::ByDoctor(_));
            if is_the_doctors {
                timeline.last_line_of_a_doctor = release.at.map(time::epoch_seconds);
            }
            if let Some(event) =
                Event::of_release(&release).filter(|event| !is_the_doctors || !is_journalled(event))
            {
                held_back += 1;
                timeline.add(Origin::Log, event);
            }
            while held_back > SORTING_WINDOW && flow.is_continue() {
                flow = timeline.give_oldest();
                held_back -= usize::from(flow == ControlFlow::Continue(Some(Origin::Log)));
            }
            flow.map_continue(drop)
        });
        problems.extend(read.err().map(String::from));
        while flow.is_continue() && !timeline.waiting.is_empty() {
            flow = timeline.give_oldest();
        }
        problems.extend(unread.map(String::from));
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
        // A keeper's own events have the ends of its workers.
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

/// The journal and the log have whole seconds, so the order within one follows cause and effect.
fn rank(event: &Event, follows_a_doctor: bool) -> u8 {
    match event.kind.as_str() {
        "started" => 0,
        _ if event.source == EventSource::Pipeline && !follows_a_doctor => 1,
        "crash" | "paused" => 2,
        "move" | "repair" => 3,
        "finished" | "gave-up" | "stopped" => 5,
        _ => 4,
    }
}

fn of_entry(
    run: &Run,
    entry: &JournalEntry<'_>,
) -> impl Iterator<Item = Result<Event, Unreadable>> {
    let by = entry.header.occasion.command();
    let lines = entry.lines();
    lines.filter_map(move |line| line.map(|line| of_line(run, entry, by, &line)).transpose())
}

fn of_line(run: &Run, entry: &JournalEntry<'_>, by: &str, line: &JournalLine) -> Option<Event> {
    let doubt = match entry.is_finished {
        true => "",
        false => " (its doctor has not finished, so this may not have been done)",
    };
    let at = time::first_in(&line.at)?;
    let event = |by: &str, kind, message: String| {
        Event::new(at, EventSource::Doctor, by, kind, &(message + doubt))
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
        return Some(Event { item: Some(id), ..event(by, "move", message) });
    }
    match &line.change {
        Change::Undone => Some(event(
            "health undo",
            "undo",
            format!("undid what `{by}` did at {}", entry.header.at),
        )),
        Change::State { is_part_of_move: true, .. } => None,
        change => change
            .described()
            .map(|(what, evidence)| event(by, "repair", format!("{what}: {evidence}"))),
    }
}

//! What each counter says, beside what the files say.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::span::Span;
use crate::Snapshot;
use crate::base::{json, text};
use crate::layout::{Counter, Layout, Stage};
use crate::observe::Results;
use crate::snapshot::QueueState;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Recorded {
    Missing,
    Number(i64),
    /// The JSON of a value that is no whole number.
    Odd(String),
}

impl Recorded {
    pub(super) fn of(counters: &Map<String, Value>, name: &str) -> Self {
        let Some(value) = counters.get(name) else {
            return Self::Missing;
        };
        let number = json::integer(value);
        number.map_or_else(|| Self::Odd(text::shortened(&value.to_string(), 40)), Self::Number)
    }

    /// The pipeline's scripts take a missing counter as 0.
    pub fn number(&self) -> Option<i64> {
        match self {
            Self::Missing => Some(0),
            Self::Number(number) => Some(*number),
            Self::Odd(_) => None,
        }
    }
}

impl std::fmt::Display for Recorded {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Missing => out.write_str("missing"),
            Self::Number(number) => number.fmt(out),
            Self::Odd(text) => text.fmt(out),
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct CounterReading {
    /// Its place among the layout's counters.
    pub counter: usize,
    pub name: String,
    pub recorded: Recorded,
    /// A range where some verdicts cannot be read. The error names what cannot be counted.
    pub counted: Result<Span, String>,
    pub is_total: bool,
}

impl CounterReading {
    /// Whether the recorded value is wrong in itself, whatever the files say.
    pub fn is_malformed(&self) -> bool {
        self.recorded.number().is_none() || (self.is_total && self.recorded == Recorded::Missing)
    }

    pub fn agrees(&self) -> bool {
        let both = self.counted.as_ref().ok().zip(self.recorded.number());
        !self.is_malformed() && both.is_some_and(|(counted, number)| counted.contains(number))
    }

    /// The value that the files confirm, if they confirm one.
    pub fn truth(&self) -> Option<i64> {
        self.counted.as_ref().ok()?.exact()
    }

    /// What a rebuild may set it to.
    pub fn rebuilt(&self, layout: &Layout) -> Option<i64> {
        self.truth().filter(|_| layout.counters[self.counter].advice.is_none())
    }

    /// A rebuild of it, in words.
    pub fn change(&self, layout: &Layout) -> Option<String> {
        let lost =
            self.unaccounted(layout.noun()).map_or_else(String::new, |lost| format!(" ({lost})"));
        Some(format!("{} {} → {}{lost}", self.name, self.recorded, self.rebuilt(layout)?))
    }

    /// For a total above the files: how many items a rebuild would write off.
    pub fn unaccounted(&self, noun: &str) -> Option<String> {
        let lost = usize::try_from(self.recorded.number()? - self.truth()?).ok()?;
        (self.is_total && lost > 0)
            .then(|| format!("{} unaccounted for", text::counted(lost, noun)))
    }
}

/// One for each counter that the files can confirm at present.
pub(crate) fn readings(
    layout: &Layout,
    queue_state: &QueueState,
    results: Option<&Results>,
) -> Vec<CounterReading> {
    let Some(counters) = queue_state.counters(layout) else {
        return Vec::new();
    };
    let applies = |counter: &Counter| queue_state.applies(counter.when.as_ref());
    let applying = layout.counters.iter().enumerate().filter(|(_, counter)| applies(counter));
    let reading = |(index, counter): (usize, &Counter)| CounterReading {
        counter: index,
        name: counter.name.clone(),
        recorded: Recorded::of(counters, &counter.name),
        counted: match results.filter(|_| counter.passed_verdicts) {
            Some(results) => passed_verdicts(layout, queue_state, results),
            None => files(queue_state, counter),
        },
        is_total: layout.sums.iter().any(|sum| sum.total == counter.name),
    };
    applying.map(reading).collect()
}

fn files(queue_state: &QueueState, counter: &Counter) -> Result<Span, String> {
    let folders = counter.files.iter().filter_map(|path| queue_state.folder(path.path()));
    let counts = folders.map(|folder| folder.items().map(|items| items.len() as i64));
    counts.sum::<Result<i64, String>>().map(Span::exactly)
}

/// The PASS of an item that is still on its way is counted when that item is released.
fn passed_verdicts(
    layout: &Layout,
    queue_state: &QueueState,
    results: &Results,
) -> Result<Span, String> {
    let (queue, folders) = (&layout.queues[0], &queue_state.queues[0]);
    let mut not_counted = HashSet::new();
    for folder in
        folders.0.iter().filter(|folder| !matches!(folder.stage, Stage::Done | Stage::Other))
    {
        not_counted.extend(folder.items()?.iter().map(|item| queue.id(&item.name)));
    }
    let mut count = Span::default();
    for verdict in results.verdicts.as_ref().map_err(String::clone)? {
        // Inserting also keeps a second file of the same id from counting.
        if not_counted.insert(queue.id(&verdict.file.name)) {
            count.low += i64::from(verdict.passed == Ok(true));
            count.high += i64::from(verdict.passed != Ok(false));
        }
    }
    Ok(count)
}

/// Advice in place of a rebuild, where one would bury evidence or reach outside the run.
pub(crate) fn why_no_rebuild(snapshot: &Snapshot) -> Option<String> {
    for ((queue, folders), manifest) in snapshot.queues().zip(&snapshot.manifests) {
        if let Some(problem) = folders.unreadable() {
            return Some(format!("make the queue readable first: {problem}"));
        }
        if let Some(folder) = folders.0.iter().find(|folder| folder.lost_its_parent) {
            let parent = text::of_path(folder.path.parent()?);
            return Some(format!(
                "bring back {parent}/, which is gone; until then the counters are the only record of it"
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
    None
}

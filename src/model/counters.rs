//! Each counter's recorded and counted value, and the verdicts on them.

use serde_json::{Map, Value};

use super::Span;
use crate::base::{Unreadable, json, text};
use crate::layout::Layout;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Recorded {
    Missing,
    Number(i64),
    /// The JSON text of a value that is not an integer.
    Odd(String),
}

impl Recorded {
    pub fn of(counters: &Map<String, Value>, name: &str) -> Self {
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
    /// The index into the layout's `counters`.
    pub counter: usize,
    pub name: String,
    pub recorded: Recorded,
    /// The count from the files: a range if some verdicts cannot be read. The error names what
    /// cannot be counted.
    pub counted: Result<Span, Unreadable>,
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

    /// The count from the files, if it is exact.
    pub fn truth(&self) -> Option<i64> {
        self.counted.as_ref().ok()?.exact()
    }

    /// The value that a rebuild would write. `None` if the count is not exact, or the layout leaves
    /// the counter alone.
    pub fn rebuilt(&self, layout: &Layout) -> Option<i64> {
        self.truth().filter(|_| layout.counters[self.counter].is_rebuilt())
    }

    /// Describes the change that a rebuild would make.
    pub fn change(&self, layout: &Layout) -> Option<String> {
        let lost =
            self.unaccounted(layout.noun()).map_or_else(String::new, |lost| format!(" ({lost})"));
        Some(format!("{} {} → {}{lost}", self.name, self.recorded, self.rebuilt(layout)?))
    }

    /// If a total exceeds the files, describes how many items a rebuild would write off.
    pub fn unaccounted(&self, noun: &str) -> Option<String> {
        let lost = usize::try_from(self.recorded.number()? - self.truth()?).ok()?;
        (self.is_total && lost > 0)
            .then(|| format!("{} unaccounted for", text::counted(lost, noun)))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CounterStatus {
    Right,
    Wrong,
    /// Moves under way can explain the difference. `seemed_right` is true if the counter matched in
    /// some look, or kept up with the files.
    Moving {
        seemed_right: bool,
    },
    /// The files cannot be counted.
    Uncounted,
}

#[derive(Debug, Clone)]
pub(crate) struct CounterVerdict {
    pub reading: CounterReading,
    pub status: CounterStatus,
}

#[derive(Debug)]
pub(crate) struct SumVerdict {
    /// The total, and then the parts.
    pub terms: Vec<(String, Recorded)>,
    pub status: CounterStatus,
}

#[derive(Debug, Default)]
pub(crate) struct CounterVerdicts {
    pub counters: Vec<CounterVerdict>,
    pub sums: Vec<SumVerdict>,
    /// Why the counters are still changing.
    pub cause: String,
}

//! Tells a wrong counter from one that a move has not reached yet.
//!
//! A counter's drift is the error that remains once all moves under way have ended. Healthy moves
//! do not change it, so each stable look narrows the same range. If that range excludes 0, the
//! counter is wrong.
//!
//! For example, `topics_done` and the files of `topics/done`, where a release moves its file first:
//!
//! | Look | Recorded | Files | Releases at work | Recorded minus files | Drift | All looks |
//! |---|---|---|---|---|---|---|
//! | 1 | 17 | 19 | 2 | -2 | -2 to 0 | -2 to 0: undecided |
//! | 2 | 18 | 20 | 1 | -2 | -2 to -1 | -2 to -1: wrong |
//!
//! Each release at work may still add 1. Had the second look found 20 and 20 with no release at
//! work, the range would have been 0 to 0, and the counter right.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::MovesUnderWay;
use crate::base::text;
use crate::layout::{Layout, Sum};
use crate::model::{
    CounterReading, CounterStatus, CounterVerdict, CounterVerdicts, QueueState, Recorded, Span,
    SumVerdict,
};

/// The evidence from the looks so far, keyed by the name of a counter or a sum.
#[derive(Debug, Default)]
pub(crate) struct CounterTracker {
    drift: HashMap<String, Span>,
    seemed_right: HashSet<String>,
    /// For each counter, the first value that was off by exactly the moves under way.
    first_explained_value: HashMap<String, i64>,
    cause: Option<String>,
}

impl CounterTracker {
    /// Adds one look and returns the verdicts. `moves` is `None` if the files changed during the
    /// look.
    pub fn enter(
        &mut self,
        layout: &Layout,
        queue_state: &QueueState,
        readings: Vec<CounterReading>,
        moves: Option<&MovesUnderWay>,
    ) -> CounterVerdicts {
        let Some(counters) = queue_state.counters(layout) else {
            return CounterVerdicts::default();
        };
        self.cause =
            moves.map(MovesUnderWay::cause).filter(|cause| !cause.is_empty()).or(self.cause.take());
        let verdicts: Vec<CounterVerdict> =
            readings.into_iter().map(|reading| self.judge_counter(reading, moves)).collect();
        let applies = |sum: &&Sum| {
            queue_state.applies(sum.when.as_ref())
                && !(sum.unless.is_some() && queue_state.applies(sum.unless.as_ref()))
        };
        let sums = layout.sums.iter().filter(applies);
        CounterVerdicts {
            sums: sums.map(|sum| self.judge_sum(sum, counters, &verdicts, moves)).collect(),
            counters: verdicts,
            cause: self.cause.clone().unwrap_or_else(|| "the files keep changing".to_owned()),
        }
    }

    fn known_drift(&self, name: &str) -> Span {
        self.drift.get(name).copied().unwrap_or(Span::ANY)
    }

    fn narrow(&mut self, name: &str, by: Span) {
        self.drift.insert(name.to_owned(), self.known_drift(name).narrowed_by(by));
    }

    fn status(&mut self, name: &str, agrees: bool, may_pass_at_once: bool) -> CounterStatus {
        if agrees {
            self.seemed_right.insert(name.to_owned());
        }
        let known_drift = self.known_drift(name);
        match (known_drift.contains(0), agrees) {
            (false, false) => CounterStatus::Wrong,
            (true, _) if known_drift.exact().is_some() => CounterStatus::Right,
            (true, true) if may_pass_at_once => CounterStatus::Right,
            (may_be_right, _) => CounterStatus::Moving {
                seemed_right: may_be_right && self.seemed_right.contains(name),
            },
        }
    }

    /// On a saturated run, some counter update is always pending. If a counter advances, and is off
    /// by exactly the pending updates both before and after, it is keeping up with the files.
    fn note_explained_value(&mut self, name: &str, value: i64) {
        if *self.first_explained_value.entry(name.to_owned()).or_insert(value) != value {
            self.seemed_right.insert(name.to_owned());
        }
    }

    fn judge_counter(
        &mut self,
        reading: CounterReading,
        moves: Option<&MovesUnderWay>,
    ) -> CounterVerdict {
        let status = match (&reading.counted, reading.recorded.number()) {
            (Err(_), _) => CounterStatus::Uncounted,
            (Ok(counted), Some(number)) if !reading.is_malformed() => {
                if let Some(moves) = moves {
                    let drift = Span::exactly(number) - *counted - moves.slack(&reading.name);
                    self.narrow(&reading.name, drift);
                    if drift.low == 0 || drift.high == 0 {
                        self.note_explained_value(&reading.name, number);
                    }
                }
                self.status(&reading.name, reading.agrees(), true)
            }
            _ => CounterStatus::Wrong,
        };
        CounterVerdict { reading, status }
    }

    fn judge_sum(
        &mut self,
        sum: &Sum,
        counters: &Map<String, Value>,
        verdicts: &[CounterVerdict],
        moves: Option<&MovesUnderWay>,
    ) -> SumVerdict {
        let verdict = |name: &str| verdicts.iter().find(|verdict| verdict.reading.name == name);
        // A claim can race ahead of a requeue's counter update. So a negative counter breaks the
        // sum only once it is confirmed wrong.
        let term = |name: &str| match (
            Recorded::of(counters, name),
            verdict(name).map(|verdict| verdict.status),
        ) {
            (Recorded::Number(negative @ ..0), Some(CounterStatus::Wrong)) => {
                (name.to_owned(), Recorded::Odd(negative.to_string()))
            }
            (recorded, _) => (name.to_owned(), recorded),
        };
        let terms: Vec<(String, Recorded)> = sum.names().map(term).collect();
        let numbers = terms.iter().map(|(_, recorded)| recorded.number().map(Span::exactly));
        let gap = total_minus_parts(numbers).filter(|_| terms[0].1 != Recorded::Missing);
        let Some(gap) = gap else {
            return SumVerdict { terms, status: CounterStatus::Wrong };
        };
        let key = text::joined(sum.names(), " ");
        let counted = |name: &str| verdict(name)?.reading.counted.as_ref().ok().copied();
        if let Some(moves) = moves {
            let slack = total_minus_parts(sum.names().map(|name| Some(moves.slack(name))));
            self.narrow(&key, gap - slack.unwrap_or(Span::ANY));
            let at_rest = |name: &str| Some(counted(name)? + self.known_drift(name));
            if let Some(gap_at_rest) = total_minus_parts(sum.names().map(at_rest)) {
                self.narrow(&key, gap_at_rest);
            }
        }
        // A move can hide a real gap, so a sum passes at once only if none of its counters is in
        // doubt.
        let mut term_verdicts = sum.names().filter_map(verdict);
        let terms_are_sound = term_verdicts.all(|verdict| {
            matches!(verdict.status, CounterStatus::Right | CounterStatus::Uncounted)
        });
        let seems_right = |name| {
            verdict(name).is_some_and(|verdict| {
                matches!(
                    verdict.status,
                    CounterStatus::Right | CounterStatus::Moving { seemed_right: true }
                )
            })
        };
        if sum.names().all(seems_right)
            && total_minus_parts(sum.names().map(counted)) == Some(Span::default())
        {
            self.seemed_right.insert(key.clone());
        }
        let status = self.status(&key, gap.contains(0), terms_are_sound);
        SumVerdict { terms, status }
    }
}

fn total_minus_parts(mut terms: impl Iterator<Item = Option<Span>>) -> Option<Span> {
    let total = terms.next()??;
    terms.try_fold(total, |rest, part| Some(rest - part?))
}

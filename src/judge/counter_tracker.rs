//! Tells a wrong counter from one that a move has not reached yet.
//!
//! A counter's drift is its error once all moves under way have ended. Healthy moves leave it as
//! it is, so each steady look narrows the same range. A range without 0 is a fault.
//!
//! For example, `topics_done` and the files of `topics/done`, where a release moves its file first:
//!
//! | Look | Recorded | Files | Releases at work | Recorded less files | Drift | All looks |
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

/// What the looks so far have shown, by the name of a counter or a sum.
#[derive(Debug, Default)]
pub(crate) struct CounterTracker {
    drift: HashMap<String, Span>,
    seemed_right: HashSet<String>,
    /// For each counter, the first value that was off by exactly the moves under way.
    accounted_at: HashMap<String, i64>,
    cause: Option<String>,
}

impl CounterTracker {
    /// `motion` is none unless the look was steady.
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

    fn known(&self, name: &str) -> Span {
        self.drift.get(name).copied().unwrap_or(Span::ANY)
    }

    fn narrow(&mut self, name: &str, by: Span) {
        self.drift.insert(name.to_owned(), self.known(name).narrowed_by(by));
    }

    fn status(&mut self, name: &str, agrees: bool, may_pass_at_once: bool) -> CounterStatus {
        if agrees {
            self.seemed_right.insert(name.to_owned());
        }
        let known = self.known(name);
        match (known.contains(0), agrees) {
            (false, false) => CounterStatus::Wrong,
            (true, _) if known.exact().is_some() => CounterStatus::Right,
            (true, true) if may_pass_at_once => CounterStatus::Right,
            (possible, _) => {
                CounterStatus::Moving { seemed_right: possible && self.seemed_right.contains(name) }
            }
        }
    }

    /// On a saturated run some step is always owed. A counter that advances, and is off by just
    /// those steps before and after, keeps pace with the files.
    fn note_accounted(&mut self, name: &str, value: i64) {
        if *self.accounted_at.entry(name.to_owned()).or_insert(value) != value {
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
                        self.note_accounted(&reading.name, number);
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
        // A claim can overtake a requeue's counter step, so -1 is a break only once it is confirmed.
        let term = |name: &str| match (
            Recorded::of(counters, name),
            verdict(name).map(|verdict| verdict.status),
        ) {
            (Recorded::Number(below @ ..0), Some(CounterStatus::Wrong)) => {
                (name.to_owned(), Recorded::Odd(below.to_string()))
            }
            (recorded, _) => (name.to_owned(), recorded),
        };
        let terms: Vec<(String, Recorded)> = sum.names().map(term).collect();
        let numbers = terms.iter().map(|(_, recorded)| recorded.number().map(Span::exactly));
        let gap = total_less_parts(numbers).filter(|_| terms[0].1 != Recorded::Missing);
        let Some(gap) = gap else {
            return SumVerdict { terms, status: CounterStatus::Wrong };
        };
        let key = text::joined(sum.names(), " ");
        let counted = |name: &str| verdict(name)?.reading.counted.as_ref().ok().copied();
        if let Some(moves) = moves {
            let slack = total_less_parts(sum.names().map(|name| Some(moves.slack(name))));
            self.narrow(&key, gap - slack.unwrap_or(Span::ANY));
            let at_rest = |name: &str| Some(counted(name)? + self.known(name));
            if let Some(gap_at_rest) = total_less_parts(sum.names().map(at_rest)) {
                self.narrow(&key, gap_at_rest);
            }
        }
        // A move can hide a real gap, so a sum over doubtful counters does not pass at once.
        let mut verdicts_of_terms = sum.names().filter_map(verdict);
        let sound = verdicts_of_terms.all(|verdict| {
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
            && total_less_parts(sum.names().map(counted)) == Some(Span::default())
        {
            self.seemed_right.insert(key.clone());
        }
        let status = self.status(&key, gap.contains(0), sound);
        SumVerdict { terms, status }
    }
}

fn total_less_parts(mut terms: impl Iterator<Item = Option<Span>>) -> Option<Span> {
    let total = terms.next()??;
    terms.try_fold(total, |rest, part| Some(rest - part?))
}

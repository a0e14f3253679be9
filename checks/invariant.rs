//! The counters do not add up. This is exit 12.

use super::{Check, counters};
use crate::base::text;
use crate::layout::Layout;
use crate::model::{CounterStatus, Finding, Outcome, Recorded, Snapshot, SumVerdict, codes};

pub(super) struct Invariant;

impl Check for Invariant {
    fn id(&self) -> &str {
        "invariant"
    }

    fn title(&self) -> &str {
        "counter sum"
    }

    fn good_news(&self) -> &str {
        "the counters add up"
    }

    fn explanation(&self) -> &str {
        "Looks at: whether each total is the sum of its parts. A missing part is 0; a missing total, \
         or a value that is no whole number, is a break. It is tested whatever `--only`, `--skip` and \
         `--fail-on` say, and a break is exit 12.\n\
         Why it matters: a broken sum means that a move was cut short, or that the file was edited.\n\
         Repair: `--fix` rebuilds the counters from the files, as for `counters`."
    }

    fn applies_to(&self, layout: &Layout) -> bool {
        !layout.sums.is_empty()
    }

    fn always_runs(&self) -> bool {
        true
    }

    fn is_part_of_sweep(&self) -> bool {
        true
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        if let Some(skipped) = super::skip_if_no_counters(snapshot) {
            return skipped;
        }
        let mut outcome = Outcome::pass();
        for sum in &snapshot.counter_verdicts.sums {
            match sum.status {
                CounterStatus::Wrong => {
                    outcome.add(broken(snapshot, sum));
                    outcome.broken_counters =
                        snapshot.facts.queue_state.counters(snapshot.layout()).cloned();
                }
                CounterStatus::Moving { seemed_right } => {
                    outcome.wants_another_look = true;
                    if !seemed_right {
                        outcome.leave_undecided(format!(
                            "{}; this may be temporary, since {}",
                            equation(sum),
                            snapshot.counter_verdicts.cause
                        ));
                    }
                }
                CounterStatus::Right | CounterStatus::Uncounted => {}
            }
        }
        outcome
    }
}

fn equation(sum: &SumVerdict) -> String {
    let (total, recorded) = &sum.terms[0];
    let parts = &sum.terms[1..];
    if let Some((name, odd)) = sum.terms.iter().find(|(_, value)| matches!(value, Recorded::Odd(_)))
    {
        return format!("{name} is {odd}, which is no whole number");
    }
    let sum_of_parts: i128 =
        parts.iter().filter_map(|(_, value)| value.number()).map(i128::from).sum();
    let names = text::joined(parts.iter().map(|(name, _)| name), " + ");
    format!("{total} is {recorded}, but {names} is {sum_of_parts}")
}

fn broken(snapshot: &Snapshot, sum: &SumVerdict) -> Finding {
    let message = format!("the counters do not add up: {}", equation(sum));
    let finding = codes::BROKEN_SUM.finding(message);
    let readings = snapshot.counter_verdicts.counters.iter().map(|verdict| &verdict.reading);
    let reading =
        |(name, _): &(String, Recorded)| readings.clone().find(|reading| reading.name == *name);
    match sum.terms.iter().map(reading).collect::<Option<Vec<_>>>() {
        Some(readings) => counters::with_rebuild(snapshot, finding, &readings),
        None => finding.advice("correct these counters with the pipeline's own tools: the files cannot confirm them all"),
    }
}

//! A counter differs from the files that it counts.

use super::Check;
use crate::base::text;
use crate::finding::Action;
use crate::judge::{self, Reading, Standing};
use crate::{Finding, Layout, Outcome, Severity, Snapshot};

pub(super) struct Counters;

impl Check for Counters {
    fn id(&self) -> &str {
        "counters"
    }

    fn title(&self) -> &str {
        "counter drift"
    }

    fn explanation(&self) -> &str {
        "Looks at: each counter that the files can confirm, beside the files. A difference counts \
         only when no move under way can explain it.\n\
         Why it matters: the pipeline decides by its counters when a step is over.\n\
         Repair: `--fix` sets the counters from the files, under the pipeline's locks and at a moment \
         when no worker owes a counter step. No other byte of the state file changes."
    }

    fn applies_to(&self, layout: &Layout) -> bool {
        !layout.counters.is_empty()
    }

    fn examine(&self, run: &Snapshot) -> Outcome {
        if let Some(skipped) = super::without_counters(run) {
            return skipped;
        }
        let mut outcome = Outcome::pass();
        for tally in &run.books.tallies {
            let reading = &tally.reading;
            match tally.standing {
                Standing::Right => {}
                Standing::Wrong => outcome.add(drift(run, reading)),
                Standing::Uncounted => outcome.leave_undecided(comparison(run, reading)),
                Standing::Moving { seemed_right } => {
                    outcome.wants_another_look = true;
                    if !seemed_right {
                        outcome.leave_undecided(format!(
                            "{}, but {}",
                            comparison(run, reading),
                            run.books.cause
                        ));
                    }
                }
            }
        }
        outcome
    }
}

fn comparison(run: &Snapshot, reading: &Reading) -> String {
    let files = &run.layout().counters[reading.counter].files;
    let counted = match (&reading.counted, &files[..]) {
        (Err(problem), _) => problem.clone(),
        (Ok(count), []) if count.low < count.high => {
            format!("the verdicts give {} to {}", count.low, count.high)
        }
        (Ok(count), []) => format!("the verdicts give {}", count.low),
        (Ok(count), [folder]) => format!("{folder} holds {}", count.low),
        (Ok(count), _) => format!("the queues hold {}", count.low),
    };
    format!("{} is {}, {counted}", reading.name, reading.recorded)
}

fn drift(run: &Snapshot, reading: &Reading) -> Finding {
    let message = format!("counter drift: {}", comparison(run, reading));
    let mut finding = Finding::new("counter-drift", Severity::Warn, message);
    if let Some(lost) = reading.unaccounted(run.layout().noun()) {
        finding = finding.cause(lost);
    }
    with_rebuild(run, finding, &[reading])
}

/// Adds the rebuild if it can set each of these counters, and advice if not.
pub(super) fn with_rebuild(run: &Snapshot, finding: Finding, readings: &[&Reading]) -> Finding {
    let finding = finding.paths(run.layout().state.iter().map(|state| state.file.path()));
    let by_layout = || {
        readings.iter().find_map(|reading| run.layout().counters[reading.counter].advice.as_ref())
    };
    if let Some(advice) =
        judge::why_no_rebuild(run).or_else(|| by_layout().map(|advice| run.run.advice(advice)))
    {
        return finding.advice(advice);
    }
    if readings.iter().any(|reading| reading.truth().is_none()) {
        return finding
            .advice("mend the verdicts that cannot be read; `--fix` can then count them");
    }
    let wrong = run.books.tallies.iter().filter(|tally| tally.standing == Standing::Wrong);
    let changes = wrong.filter_map(|tally| tally.reading.change(run.layout()));
    let description = match text::joined(changes, ", ") {
        changes if changes.is_empty() => "rebuild the counters from the files".to_owned(),
        changes => {
            format!("rebuild the counters from the files, which before any requeue give: {changes}")
        }
    };
    finding.repaired_by(Action::RebuildCounters, description)
}

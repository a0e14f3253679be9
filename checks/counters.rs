//! A counter differs from the files that it counts.

use super::Check;
use crate::base::document::Format;
use crate::base::text;
use crate::judge;
use crate::layout::{Counter, Family, Layout};
use crate::model::{
    Action, CounterReading, CounterStatus, Finding, HealthCommand, LeftoverVerdict, Outcome,
    Snapshot, codes,
};

pub(super) struct Counters;

impl Check for Counters {
    fn id(&self) -> &str {
        "counters"
    }

    fn title(&self) -> &str {
        "counter drift"
    }

    fn good_news(&self) -> &str {
        "the counters match the files"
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

    fn is_part_of_sweep(&self) -> bool {
        true
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        if let Some(skipped) = super::skip_if_no_counters(snapshot) {
            return skipped;
        }
        let mut outcome = Outcome::pass();
        let mut undecided = Vec::new();
        for verdict in &snapshot.counter_verdicts.counters {
            let reading = &verdict.reading;
            match verdict.status {
                CounterStatus::Right => {}
                CounterStatus::Wrong => {
                    match &snapshot.layout().counters[reading.counter].undecided {
                        Some(why) => undecided.push((comparison(snapshot, reading), why)),
                        None => outcome.add(drift(snapshot, reading)),
                    }
                }
                CounterStatus::Uncounted => outcome.leave_undecided(comparison(snapshot, reading)),
                CounterStatus::Moving { seemed_right } => {
                    outcome.wants_another_look = true;
                    if !seemed_right {
                        outcome.leave_undecided(format!(
                            "{}; this may be temporary, since {}",
                            comparison(snapshot, reading),
                            snapshot.counter_verdicts.cause
                        ));
                    }
                }
            }
        }
        if let Some((_, why)) = undecided.first() {
            let comparisons = undecided.iter().map(|(comparison, _)| comparison);
            outcome.leave_undecided(format!("{}; {why}", text::joined(comparisons, ", and ")));
        }
        outcome
    }
}

fn comparison(snapshot: &Snapshot, reading: &CounterReading) -> String {
    let Counter { files, matches, .. } = &snapshot.layout().counters[reading.counter];
    let counted = match (&reading.counted, &files[..]) {
        (Err(problem), _) => problem.to_string(),
        (Ok(count), []) if !matches.is_empty() => {
            format!("{} matches {}", text::joined(matches.iter(), " or "), count.low)
        }
        (Ok(count), []) if count.low < count.high => {
            format!("the verdicts give {} to {}", count.low, count.high)
        }
        (Ok(count), []) => format!("the verdicts give {}", count.low),
        (Ok(count), [folder]) if folder.to_string() == reading.name => {
            format!("the stage {folder} holds {}", count.low)
        }
        (Ok(count), [folder]) => format!("{folder} holds {}", count.low),
        (Ok(count), _) => format!("the queues hold {}", count.low),
    };
    let name = match &snapshot.layout().state {
        Some(state) if state.format == Format::Number => state.file.as_str(),
        _ => &reading.name,
    };
    format!("{name} is {}, but {counted}", reading.recorded)
}

fn drift(snapshot: &Snapshot, reading: &CounterReading) -> Finding {
    let message = format!("counter drift: {}", comparison(snapshot, reading));
    let mut finding = codes::COUNTER_DRIFT.finding(message);
    if let Some(lost) = reading.unaccounted(snapshot.layout().noun()) {
        finding = finding.cause(lost);
    }
    with_rebuild(snapshot, finding, &[reading])
}

/// Adds the rebuild as the repair if it can set all of these counters. Otherwise adds advice.
pub(super) fn with_rebuild(
    snapshot: &Snapshot,
    finding: Finding,
    readings: &[&CounterReading],
) -> Finding {
    let finding = finding.paths(snapshot.layout().state.iter().map(|state| state.file.path()));
    let layout_advice = || {
        readings
            .iter()
            .find_map(|reading| snapshot.layout().counters[reading.counter].advice.as_ref())
    };
    let obstacle = judge::why_no_rebuild(snapshot);
    let is_loss = obstacle.is_some() && obstacle == judge::why_not_written_off(snapshot);
    // `--accept-loss` does not help a counter that the layout leaves to the operator.
    match (obstacle, layout_advice().map(|advice| snapshot.run.advice(advice))) {
        (Some(obstacle), None) if is_loss => {
            return finding.advice_to_use(obstacle, Some(HealthCommand::AcceptLoss));
        }
        (_, Some(advice)) if is_loss => return finding.advice(advice),
        (Some(advice), _) | (None, Some(advice)) => return finding.advice(advice),
        (None, None) => {}
    }
    if readings.iter().any(|reading| reading.truth().is_none()) {
        return finding
            .advice("mend the verdicts that cannot be read; `--fix` can then count them");
    }
    let wrong = snapshot
        .counter_verdicts
        .counters
        .iter()
        .filter(|verdict| verdict.status == CounterStatus::Wrong);
    let changes = wrong.filter_map(|verdict| verdict.reading.change(snapshot.layout()));
    let may_requeue = snapshot.leftovers(Family::Claim).any(LeftoverVerdict::is_abandoned);
    let description = match text::joined(changes, ", ") {
        changes if changes.is_empty() => "rebuild the counters from the files".to_owned(),
        changes if may_requeue => {
            format!(
                "rebuild the counters from the files; before any orphan moves, they give: {changes}"
            )
        }
        changes => {
            format!("rebuild the counters from the files, which now give: {changes}")
        }
    };
    finding.repaired_by(Action::RebuildCounters, description)
}

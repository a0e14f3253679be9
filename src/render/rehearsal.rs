//! The text output of a rehearsal.

use super::text::{GREEN, RED, YELLOW};
use crate::base::text::{MOST_LISTED, counted, escaped, joined, listed};
use crate::model::{RehearsalFailure, RehearsalOutcome, RehearsalReport};

/// `again` is the command that repeats a failed round.
pub(crate) fn text(report: &RehearsalReport, again: &str) -> String {
    let (style, word) = match report.outcome {
        RehearsalOutcome::Passed => (GREEN, "passed"),
        RehearsalOutcome::Failed => (RED, "failed"),
        RehearsalOutcome::Unproved => (YELLOW, "proved nothing"),
    };
    let repairs =
        joined(report.repairs.iter().map(|(rule, count)| format!("{count} by {rule}")), ", ");
    let mut lines = vec![
        format!(
            "{} at live workers; {}, of which {} left something, and {} began with one worker beside live ones",
            counted(report.looks, "look"),
            counted(report.kills, "kill"),
            report.kills_with_leftovers,
            report.single_kills
        ),
        format!("Repairs: {}", if repairs.is_empty() { "none" } else { &repairs }),
    ];
    match &report.failure {
        Some(failure) => lines.extend(failure_lines(failure, again)),
        None if report.outcome == RehearsalOutcome::Unproved => {
            lines.push("No kill left anything that a rule matches. Give the workers more to do, or slower items, or try more rounds.".to_owned());
        }
        None if report.untried.is_empty() => {}
        None => lines.push(format!(
            "Not tried, as no kill left such an entry, or only one too young to `delete`: {}",
            report.untried.join(", ")
        )),
    }
    lines.extend(report.unlocked.iter().map(|file| {
        format!("Not proved: the layout names no `lock` for {file}, so a repair beside live workers can lose an update. If they take one, name it.")
    }));
    if !report.left_behind.is_empty() && report.failure.is_none() {
        let left: Vec<&String> = report.left_behind.iter().collect();
        lines.push(format!(
            "Left by kills and not repaired, though in nobody's way: {}",
            listed(&left)
        ));
    }
    let title = format!(
        "Rehearsal of {}, seed {}: {style}{word}{style:#}\n",
        escaped(&report.layout),
        report.seed
    );
    lines.iter().fold(title, |out, line| out + &escaped(line) + "\n")
}

fn failure_lines(failure: &RehearsalFailure, again: &str) -> Vec<String> {
    let round = if failure.round == 0 {
        "In the undisturbed round".to_owned()
    } else {
        format!("In round {}", failure.round)
    };
    let mut lines = vec![String::new(), format!("{round}, {}", failure.message)];
    let rule = failure.entry.as_ref().map(|_| failure.rule.as_deref().unwrap_or("none matches it"));
    for (label, value) in [
        ("Entry", failure.entry.as_deref()),
        ("Rule", rule),
        ("Cause", failure.cause.as_deref()),
        ("Mend", Some(&failure.mend)),
    ] {
        lines.extend(value.map(|value| format!("  {label}: {value}")));
    }
    lines.extend(
        (!failure.differences.is_empty())
            .then(|| "  Differences from the end of the undisturbed round:".to_owned()),
    );
    lines.extend(
        failure.differences.iter().take(MOST_LISTED).map(|difference| format!("    {difference}")),
    );
    lines.extend(
        failure
            .differences
            .len()
            .checked_sub(MOST_LISTED + 1)
            .map(|more| format!("    … and {} more", more + 1)),
    );
    lines.extend([
        format!("  Scratch folder, kept with the commands' output: {}", failure.folder),
        format!("  Again: {again}"),
    ]);
    lines
}

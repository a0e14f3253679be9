//! The text output of `health workers`.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::table::{cell, table};
use crate::base::json::word;
use crate::base::text::{counted, escaped, joined};
use crate::base::time::{Moment, age, rounded};
use crate::model::breaker::BreakerView;
use crate::model::{Activity, WorkerEnd, WorkerRow, WorkerState};
use crate::sys::clock;

fn ago(moment: Moment) -> String {
    format!("{} ago", rounded(age(moment.0, SystemTime::now())))
}

fn duration(row: &WorkerRow) -> String {
    let end =
        if row.activity == Activity::Dead { row.ended_at.or(row.last_heartbeat) } else { None };
    cell(row.started_at.map(|start| rounded(age(start.0, end.unwrap_or_else(clock::now).0))))
}

pub(crate) fn condition(row: &WorkerRow) -> String {
    match (row.end(), row.activity, row.state) {
        (Some(end), ..) => word(end),
        (_, Activity::Unknown, WorkerState::Healthy) | (_, Activity::Stuck, WorkerState::Stuck) => {
            word(row.activity)
        }
        (_, activity, state) => format!("{}, {}", word(activity), word(state)),
    }
}

pub(crate) fn evidence(row: &WorkerRow) -> String {
    row.resume_command().map_or_else(
        || row.evidence.clone(),
        |command| format!("{}. `{command}` lets it go on", row.evidence),
    )
}

/// A worker whose activity is unknown is not counted as healthy.
pub(super) fn state_word(row: &WorkerRow) -> String {
    if (row.activity, row.state) == (Activity::Unknown, WorkerState::Healthy) {
        word(row.activity)
    } else {
        word(row.state)
    }
}

pub(crate) fn totals(rows: &[WorkerRow]) -> String {
    let mut states = BTreeMap::<(WorkerState, String), usize>::new();
    let mut ends = BTreeMap::<WorkerEnd, usize>::new();
    rows.iter().for_each(|row| *states.entry((row.state, state_word(row))).or_default() += 1);
    rows.iter().filter_map(WorkerRow::end).for_each(|end| *ends.entry(end).or_default() += 1);
    let states = joined(states.iter().map(|((_, name), count)| format!("{count} {name}")), ", ");
    // `Terminated` sorts last, so the breakdown of how workers ended follows its count.
    let ends = joined(ends.iter().map(|(end, count)| format!("{count} {}", word(end))), ", ");
    match counted(rows.len(), "worker") {
        all if rows.is_empty() => all,
        all if ends.is_empty() => format!("{all}: {states}"),
        all => format!("{all}: {states} ({ends})"),
    }
}

pub(crate) fn list(rows: &[WorkerRow]) -> String {
    if rows.is_empty() {
        return format!("{}\n", totals(rows));
    }
    let lines = rows.iter().map(|row| {
        [
            row.id.clone(),
            cell(row.run.as_ref().or(row.repo.as_ref())),
            cell(row.task.clone().or(row.round.map(|round| format!("round {round}")))),
            condition(row),
            duration(row),
            row.active_children.to_string(),
            cell(row.last_activity.map(ago)),
        ]
    });
    let heading =
        ["WORKER", "RUN/REPO", "ROUND/TASK", "STATE", "DURATION", "BUSY", "LAST ACTIVITY"];
    let needing_attention =
        rows.iter().filter(|row| row.exit_code() > 0 || row.activity == Activity::Unknown);
    let reasons: String = needing_attention
        .map(|row| format!("{}: {}\n", escaped(&row.id), escaped(&evidence(row))))
        .collect();
    format!("{}\n{reasons}{}\n", table(heading, lines), totals(rows))
}

pub(crate) fn detail(row: &WorkerRow) -> String {
    let fields = [
        ("Worker", format!("{} ({}, {})", row.id, word(row.source), row.kind)),
        ("Run or repo", cell(row.run_path.as_ref().or(row.repo.as_ref()))),
        ("Task", cell(row.task.as_ref())),
        ("Round", cell(row.round)),
        ("Process", format!("{} on {}", cell(row.pid), row.host)),
        ("Liveness", word(row.liveness)),
        ("Activity", word(row.activity)),
        ("State", word(row.state)),
        ("Evidence", evidence(row)),
        ("Duration", duration(row)),
        ("Busy children", row.active_children.to_string()),
        ("Last activity", cell(row.last_activity.map(ago))),
        ("Last heartbeat", cell(row.last_heartbeat.map(ago))),
        ("Phase", cell(row.phase.as_ref())),
        ("Progress", cell(row.progress.map(|percent| format!("{percent}%")))),
        ("Nudges", row.nudges.to_string()),
        ("Escalations", row.escalations.to_string()),
        (
            "Breaker",
            cell(row.breaker.as_ref().map(|breaker| {
                format!(
                    "{}, {}",
                    word(breaker.state),
                    counted(breaker.failures as usize, "failure")
                )
            })),
        ),
    ];
    fields
        .iter()
        .map(|(name, value)| format!("{:16}{}\n", format!("{name}:"), escaped(value)))
        .collect()
}

pub(crate) fn breakers(breakers: &[BreakerView]) -> String {
    let lines = breakers.iter().map(|breaker| {
        [
            breaker.name.clone(),
            word(breaker.state),
            breaker.failures.to_string(),
            cell(breaker.last_trip.map(ago)),
        ]
    });
    table(["BREAKER", "STATE", "FAILURES", "LAST TRIP"], lines)
}

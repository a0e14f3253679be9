//! Workers for people.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::table::{cell, table};
use crate::base::json::word;
use crate::base::text::{counted, escaped, joined};
use crate::base::time::{Moment, age, rounded};
use crate::model::breaker::BreakerView;
use crate::model::{Activity, WorkerRow, WorkerState};
use crate::sys::clock;

fn ago(moment: Moment) -> String {
    format!("{} ago", rounded(age(moment.0, SystemTime::now())))
}

fn duration(row: &WorkerRow) -> String {
    let end =
        if row.activity == Activity::Dead { row.ended_at.or(row.last_heartbeat) } else { None };
    cell(row.started_at.map(|start| rounded(age(start.0, end.unwrap_or_else(clock::now).0))))
}

fn has_finished(row: &WorkerRow) -> bool {
    row.activity == Activity::Dead && row.exit_code == Some(0)
}

fn condition(row: &WorkerRow) -> String {
    match (row.activity, row.state) {
        (Activity::Unknown, WorkerState::Healthy) | (Activity::Stuck, WorkerState::Stuck) => {
            word(row.activity)
        }
        _ if has_finished(row) => "finished".to_owned(),
        (activity, state) => format!("{}, {}", word(activity), word(state)),
    }
}

fn evidence(row: &WorkerRow) -> String {
    row.resume_command().map_or_else(
        || row.evidence.clone(),
        |command| format!("{}. `{command}` lets it go on", row.evidence),
    )
}

pub(crate) fn totals(rows: &[WorkerRow]) -> String {
    let mut counts = BTreeMap::<(Activity, String), usize>::new();
    let name =
        |row: &WorkerRow| if has_finished(row) { condition(row) } else { word(row.activity) };
    rows.iter().for_each(|row| *counts.entry((row.activity, name(row))).or_default() += 1);
    let counts = joined(counts.iter().map(|((_, name), count)| format!("{count} {name}")), ", ");
    format!("{}{}{counts}", counted(rows.len(), "worker"), if rows.is_empty() { "" } else { ": " })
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
    let remarkable =
        rows.iter().filter(|row| row.exit_code() > 0 || row.activity == Activity::Unknown);
    let reasons: String = remarkable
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

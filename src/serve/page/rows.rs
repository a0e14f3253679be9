//! The status page's row for each run, with its expandable details.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;
use serde_json::{Value, json};

use super::chart::{Chart, chart};
use crate::base::text::{self, MOST_LISTED, escaped};
use crate::base::{Severity, json, time};
use crate::doctor::{Recent, Survey};
use crate::model::{
    Activity, CheckReport, Finding, KeeperState, Progress, Report, RunState, Status, WorkerEnd,
    WorkerRow, WorkerState, codes,
};
use crate::render::workers;

pub(super) const MAX_WORKERS: usize = 30;

#[derive(Serialize)]
pub(super) struct Row {
    pub needs_attention: bool,
    name: String,
    path: String,
    project: String,
    layout: String,
    step: Option<String>,
    status: Status,
    state: Option<RunState>,
    is_blocked: bool,
    keeper: Option<Value>,
    /// A one-line summary of the worst problem.
    remark: Option<String>,
    progress: Option<Progress>,
    time_left: Option<String>,
    next: Option<String>,
    findings: Vec<Value>,
    running: usize,
    crashed: usize,
    workers: Vec<Value>,
    more_workers: usize,
    events: Vec<Value>,
    omitted_events: usize,
    problems: Vec<String>,
    chart: Option<Chart>,
    has_earlier_ends: bool,
}

/// Runs that need attention come first, the worst at the top.
pub(super) fn rows(survey: &Survey) -> Vec<Row> {
    let projects = survey
        .recent
        .iter()
        .map(|recent| recent.project.as_path())
        .filter(|project| !project.as_os_str().is_empty());
    let common = projects.map(|project| project.parent().unwrap_or(project)).fold(
        None,
        |common: Option<&Path>, folder| {
            common.map_or(Some(folder), |common| {
                common.ancestors().find(|ancestor| folder.starts_with(ancestor))
            })
        },
    );
    let project = |recent: &Recent| {
        common
            .and_then(|common| recent.project.strip_prefix(common).ok())
            .unwrap_or(&recent.project)
            .to_owned()
    };
    // The dependencies are the same for all runs, and have a section of their own.
    let row = |(report, recent): (&Report, &Recent)| {
        row(&report.without_check(codes::DEPENDENCY_DOWN.check), recent, project(recent))
    };
    let mut rows: Vec<Row> = survey.reports.runs.iter().zip(&survey.recent).map(row).collect();
    rows.sort_by_key(|row| Reverse((row.needs_attention, row.status)));
    rows
}

fn display_text(raw: &str) -> String {
    escaped(&text::shortened(raw, 2000)).into_owned()
}

fn row(report: &Report, recent: &Recent, project: PathBuf) -> Row {
    let mut workers: Vec<&WorkerRow> = report.worker_rows.iter().collect();
    workers.sort_by_key(|row| Reverse((row.exit_code(), row.may_be_running())));
    let needs_attention = report.status != Status::Healthy
        || report.is_blocked
        || matches!(report.run_state, Some(RunState::Stalled | RunState::Failed));
    let undecided = || {
        report
            .checks
            .iter()
            .filter(|check| check.is_undecided)
            .find_map(|check| check.reason.as_ref())
    };
    let worst = |least| {
        report
            .worst_finding()
            .filter(|finding| finding.severity >= least)
            .map(|finding| &finding.message)
    };
    let remark = worst(Severity::Warn).or_else(undecided).or(worst(Severity::Info));
    let events = recent.events.iter().rev().map(|event| json!({"at": time::utc(event.at), "by": display_text(&event.by), "message": display_text(&event.message)}));
    Row {
        needs_attention,
        name: display_text(&report.run),
        path: display_text(&report.path),
        project: display_text(&text::of_path(&project)),
        layout: display_text(&report.layout),
        step: report.step.as_deref().map(display_text),
        status: report.status,
        state: report.run_state,
        is_blocked: report.is_blocked,
        keeper: keeper(report),
        remark: remark.filter(|_| needs_attention).map(|remark| display_text(remark)),
        progress: report.progress.clone(),
        time_left: report.time_left.map(time::rounded),
        next: report.next.clone(),
        findings: findings(report),
        running: WorkerRow::count_running(&report.worker_rows),
        crashed: workers.iter().filter(|row| row.has_ended_badly()).count(),
        more_workers: workers.len().saturating_sub(MAX_WORKERS),
        workers: workers.into_iter().take(MAX_WORKERS).map(worker).collect(),
        events: events.collect(),
        omitted_events: recent.omitted_events,
        problems: recent
            .problems
            .iter()
            .take(MOST_LISTED)
            .map(|problem| display_text(problem))
            .collect(),
        chart: chart(
            &recent.ends,
            (report.run_state == Some(RunState::Running)).then(SystemTime::now),
        ),
        has_earlier_ends: recent.has_earlier_ends,
    }
}

/// The keeper, if it is why the run stands still.
fn keeper(report: &Report) -> Option<Value> {
    let keeper = report.keeper.as_ref()?;
    let explains = match keeper.state {
        KeeperState::Paused => true,
        KeeperState::GaveUp | KeeperState::Gone => report.has_any(&codes::KEEPER_LOST),
        _ => false,
    };
    let message = keeper.message.as_deref().map(display_text);
    explains.then(|| json!({"state": keeper.state, "cause": keeper.cause, "message": message, "since": keeper.since, "until": keeper.until}))
}

/// The findings, worst first, with only a few for each code.
fn findings(report: &Report) -> Vec<Value> {
    let mut groups: Vec<&[Finding]> = report
        .checks
        .iter()
        .flat_map(|check| check.findings.chunk_by(|one, next| one.code == next.code))
        .collect();
    groups.sort_by_key(|group| Reverse(group.iter().map(|finding| finding.severity).max()));
    let listed = groups.into_iter().take(3 * MOST_LISTED).flat_map(|group| {
        let last = group.len().min(MOST_LISTED) - 1;
        (0..=last).map(move |index| {
            finding(report, &group[index], if index == last { group.len() - last - 1 } else { 0 })
        })
    });
    let undecided = |check: &CheckReport| {
        let message = format!("{}: {}", check.title, check.reason.as_deref().unwrap_or_default());
        json!({"key": check.id, "label": "unknown", "message": display_text(&message)})
    };
    report.checks.iter().filter(|check| check.is_undecided).map(undecided).chain(listed).collect()
}

/// Omits an automatic repair's command if the run's `next` command makes all repairs anyway.
fn finding(report: &Report, finding: &Finding, more: usize) -> Value {
    let repair = finding.repair.as_ref();
    let is_covered = repair.is_some_and(|repair| repair.auto) && report.next_makes_repairs;
    json!({
        "key": display_text(&format!("{} {}", finding.code, finding.paths.first().map_or("", String::as_str))),
        "label": json::word(finding.severity), "message": display_text(&finding.message), "cause": finding.cause.as_deref().map(display_text),
        "advice": repair.map(|repair| display_text(&repair.description)), "is_covered": is_covered,
        "command": repair.filter(|_| !is_covered).and_then(|repair| repair.command.as_ref()), "more": more,
    })
}

pub(super) fn worker(row: &WorkerRow) -> Value {
    let tone = match (row.end(), row.state, row.activity) {
        (Some(WorkerEnd::Finished | WorkerEnd::Stopped), ..) => "quiet",
        (Some(_), ..) | (_, WorkerState::Stuck | WorkerState::Failing, _) => "bad",
        (_, WorkerState::Healthy, Activity::Working | Activity::Idle) => "good",
        _ => "warn",
    };
    json!({
        "id": display_text(&row.id), "task": row.task.as_deref().map(display_text), "tone": tone,
        "condition": workers::condition(row), "evidence": display_text(&workers::evidence(row)),
    })
}

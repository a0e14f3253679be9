//! A row for each run, with what it opens to.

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
    Activity, CheckReport, Finding, Progress, Report, RunState, Status, WorkerEnd, WorkerRow,
    WorkerState, codes,
};
use crate::render::workers;

const MOST_WORKERS: usize = 30;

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
    /// The one line that says most of what is wrong.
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
    problems: Vec<String>,
    chart: Option<Chart>,
    has_earlier_ends: bool,
}

/// Those that need attention come first, the worst at the top.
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
                common.ancestors().find(|above| folder.starts_with(above))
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

fn shown(words: &str) -> String {
    escaped(&text::shortened(words, 2000)).into_owned()
}

fn row(report: &Report, recent: &Recent, project: PathBuf) -> Row {
    let mut workers: Vec<&WorkerRow> = report.worker_rows.iter().collect();
    workers.sort_by_key(|row| Reverse((row.exit_code(), row.may_be_running())));
    let needs_attention = report.status != Status::Healthy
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
    let events = recent.events.iter().rev().map(|event| json!({"at": time::utc(event.at), "by": shown(&event.by), "message": shown(&event.message)}));
    Row {
        needs_attention,
        name: shown(&report.run),
        path: shown(&report.path),
        project: shown(&text::of_path(&project)),
        layout: shown(&report.layout),
        step: report.step.as_deref().map(shown),
        status: report.status,
        state: report.run_state,
        remark: remark.filter(|_| needs_attention).map(|remark| shown(remark)),
        progress: report.progress.clone(),
        time_left: report.time_left.map(time::rounded),
        next: report.next.clone(),
        findings: findings(report),
        running: workers.iter().filter(|row| row.may_be_running()).count(),
        crashed: workers.iter().filter(|row| row.has_ended_badly()).count(),
        more_workers: workers.len().saturating_sub(MOST_WORKERS),
        workers: workers.into_iter().take(MOST_WORKERS).map(worker).collect(),
        events: events.collect(),
        problems: recent.problems.iter().take(MOST_LISTED).map(|problem| shown(problem)).collect(),
        chart: chart(
            &recent.ends,
            (report.run_state == Some(RunState::Running)).then(SystemTime::now),
        ),
        has_earlier_ends: recent.has_earlier_ends,
    }
}

/// The worst first, and a few of each kind.
fn findings(report: &Report) -> Vec<Value> {
    let mut kinds: Vec<&[Finding]> = report
        .checks
        .iter()
        .flat_map(|check| check.findings.chunk_by(|one, next| one.code == next.code))
        .collect();
    kinds.sort_by_key(|kind| Reverse(kind.iter().map(|finding| finding.severity).max()));
    let of_kind = kinds.into_iter().take(3 * MOST_LISTED).flat_map(|kind| {
        let last = kind.len().min(MOST_LISTED) - 1;
        (0..=last).map(move |place| {
            finding(report, &kind[place], if place == last { kind.len() - last - 1 } else { 0 })
        })
    });
    let undecided = |check: &CheckReport| {
        let message = format!("{}: {}", check.title, check.reason.as_deref().unwrap_or_default());
        json!({"key": check.id, "label": "unknown", "message": shown(&message)})
    };
    report.checks.iter().filter(|check| check.is_undecided).map(undecided).chain(of_kind).collect()
}

/// The command of an automatic repair makes only that one, so the run's own stands for them all.
fn finding(report: &Report, finding: &Finding, more: usize) -> Value {
    let repair = finding.repair.as_ref();
    let is_covered = repair.is_some_and(|repair| repair.auto) && report.next_makes_repairs;
    json!({
        "key": shown(&format!("{} {}", finding.code, finding.paths.first().map_or("", String::as_str))),
        "label": json::word(finding.severity), "message": shown(&finding.message), "cause": finding.cause.as_deref().map(shown),
        "advice": repair.map(|repair| shown(&repair.description)), "is_covered": is_covered,
        "command": repair.filter(|_| !is_covered).and_then(|repair| repair.command.as_ref()), "more": more,
    })
}

fn worker(row: &WorkerRow) -> Value {
    let tone = match (row.end(), row.state, row.activity) {
        (Some(WorkerEnd::Finished | WorkerEnd::Stopped), ..) => "quiet",
        (Some(_), ..) | (_, WorkerState::Stuck | WorkerState::Failing, _) => "bad",
        (_, WorkerState::Healthy, Activity::Working | Activity::Idle) => "good",
        _ => "warn",
    };
    json!({
        "id": shown(&row.id), "task": row.task.as_deref().map(shown), "tone": tone,
        "condition": workers::condition(row), "evidence": shown(&workers::evidence(row)),
    })
}

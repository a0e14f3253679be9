//! A run in one line.

use super::table::{cell, table};
use crate::base::json::word;
use crate::base::text::{counted, escaped};
use crate::model::{CheckStatus, Progress, RepairOutcome, Report, RunState, Status};

const BAR_WIDTH: usize = 10;

fn remark(report: &Report) -> Option<String> {
    let undecided = report.checks.iter().find(|check| check.status == CheckStatus::Unknown);
    let reason = undecided
        .filter(|_| report.status == Status::Unknown)
        .and_then(|check| check.reason.clone());
    reason.or_else(|| report.worst_finding().map(|finding| finding.message.clone()))
}

fn bar(progress: &Progress) -> String {
    let filled = (BAR_WIDTH * progress.finished()).checked_div(progress.total).unwrap_or(0);
    let failed =
        if progress.failed > 0 { format!(", {} failed", progress.failed) } else { String::new() };
    format!(
        "{}{} {}/{}{failed}",
        "█".repeat(filled),
        "░".repeat(BAR_WIDTH - filled),
        progress.finished(),
        progress.total
    )
}

fn columns(report: &Report) -> [String; 7] {
    [
        report.run.clone(),
        word(report.status),
        cell(report.run_state.map(word)),
        cell(report.step.as_ref()),
        cell(report.progress.as_ref().map(bar)),
        cell(report.workers),
        cell(remark(report)),
    ]
}

pub(crate) fn line(report: &Report) -> String {
    let [run, status, state, step, progress, workers, worst] = columns(report);
    escaped(&format!("{run}  {status}  {state}  {step}  {progress}  workers: {workers}  {worst}"))
        .into_owned()
}

/// A table of all runs. Runs that share a name are shown by their paths.
pub(crate) fn all(reports: &[Report]) -> String {
    let mut names = std::collections::HashMap::<&str, usize>::new();
    reports.iter().for_each(|report| *names.entry(&report.run).or_default() += 1);
    let relative_path = super::relative_path();
    let rows = reports.iter().map(|report| {
        let mut row = columns(report);
        if names[report.run.as_str()] > 1 {
            relative_path(&report.path).clone_into(&mut row[0]);
        }
        row
    });
    let repairs =
        reports.iter().flat_map(|report| report.repairs.iter().map(move |repair| (report, repair)));
    let repairs = repairs.filter(|(_, repair)| repair.outcome != RepairOutcome::NotNeeded).map(
        |(report, repair)| {
            let reason =
                repair.reason.as_ref().map_or_else(String::new, |reason| format!(" ({reason})"));
            format!(
                "{}\n",
                escaped(&format!(
                    "[{}] {}: {}{reason}",
                    word(repair.outcome),
                    report.run,
                    repair.description
                ))
            )
        },
    );
    let healthy = reports.iter().filter(|report| report.status == Status::Healthy).count();
    // Sound files alone must not read as if all were well.
    let stalled = reports.iter().filter(|report| report.run_state == Some(RunState::Stalled));
    let stalled = match stalled.count() {
        0 => String::new(),
        count => format!("; {count} stalled, with items left and no worker"),
    };
    let heading = ["RUN", "STATUS", "STATE", "STEP", "PROGRESS", "WORKERS", "WORST FINDING"];
    format!(
        "{}{}\n{}, {healthy} healthy{stalled}\n",
        repairs.collect::<String>(),
        table(heading, rows),
        counted(reports.len(), "run")
    )
}

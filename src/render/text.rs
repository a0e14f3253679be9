//! The text report. Colour codes are always written; the output layer strips them if needed.

use anstyle::{AnsiColor, Style};

use crate::base::text::{MOST_LISTED, counted, escaped, shortened};
use crate::base::{Severity, json, time};
use crate::model::{
    Action, CheckReport, CheckStatus, Finding, KeeperState, RepairOutcome, RepairReport, Report,
    RunState, Status,
};

pub(crate) const RED: Style = AnsiColor::Red.on_default().bold();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const BOLD: Style = Style::new().bold();

const INDENT: &str = "       ";
const MAX_CAUSE_LENGTH: usize = 2000;

pub(crate) fn report(report: &Report) -> String {
    let summary = &report.summary;
    let title = match report.is_guess {
        true => format!("health: {}, by a guessed layout", report.run),
        false => format!("{} health: {}", report.layout, report.run),
    };
    let mut out = format!("{BOLD}{}{BOLD:#}\n", escaped(&title));
    out += &format!("{}\n", verdict(report));
    out += &keeper_line(report).map(|line| format!("{}\n", escaped(&line))).unwrap_or_default();
    out += &format!(
        "Checked: {} / Passed: {} / Warn: {} / Critical: {}",
        summary.checked, summary.passed, summary.warn, summary.critical
    );
    for (label, count) in [("Skipped", summary.skipped), ("Unknown", summary.unknown)] {
        if count > 0 {
            out += &format!(" / {label}: {count}");
        }
    }
    out.push('\n');
    let sections = [
        ("REPAIRS", repairs(&report.repairs)),
        ("CRITICAL", findings(&report.checks, Severity::Critical)),
        ("WARN", findings(&report.checks, Severity::Warn)),
        ("UNKNOWN", reasons(&report.checks, CheckStatus::Unknown)),
        ("NOTES", findings(&report.checks, Severity::Info)),
        ("SKIPPED", reasons(&report.checks, CheckStatus::Skipped)),
        ("PASSED", passed(&report.checks)),
    ];
    for (name, body) in sections.iter().filter(|(_, body)| !body.is_empty()) {
        out += &format!("\n{BOLD}=== {name} ==={BOLD:#}\n{body}");
    }
    out + &next(report)
}

/// What the keeper is doing, or how it ended. The times are local.
pub(crate) fn keeper_line(report: &Report) -> Option<String> {
    let keeper = report.keeper.as_ref()?;
    let local = |time: &String| {
        time::first_in(time).map(|time| time::local_short(time, std::time::SystemTime::now()))
    };
    let since = local(&keeper.since)?;
    let state = match (keeper.state, keeper.until.as_ref().and_then(local)) {
        (KeeperState::Paused, Some(until)) => format!("paused until {until}"),
        (KeeperState::Paused, None) => format!("paused since {since}"),
        (KeeperState::Running, _) => format!("running since {since}"),
        (KeeperState::GaveUp, _) => format!("gave up at {since}"),
        (KeeperState::Finished, _) => format!("finished at {since}"),
        (KeeperState::Stopped, _) => format!("stopped at {since}"),
        (KeeperState::Gone, _) => {
            return Some(format!("Keeper: killed, or its machine went down; last seen at {since}"));
        }
    };
    let message = keeper.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
    let cause = keeper.cause.map(|cause| format!(" ({})", json::word(cause))).unwrap_or_default();
    Some(format!("Keeper: {state}{message}{cause}"))
}

/// Where the run stands, its status and its progress, in one line.
pub(crate) fn verdict(report: &Report) -> String {
    let is_stalled = report.run_state == Some(RunState::Stalled);
    let style = match report.status {
        Status::Healthy if !is_stalled => GREEN,
        Status::Unhealthy => RED,
        _ => YELLOW,
    };
    let workers = report
        .workers
        .or(report.run_state.map(|_| crate::model::WorkerRow::count_running(&report.worker_rows)));
    let parts = [
        report.run_state.map(|state| {
            if state == RunState::Unknown {
                "progress unknown".to_owned()
            } else {
                json::word(state)
            }
        }),
        // Sound files do not make a stalled run healthy.
        (!is_stalled || report.status != Status::Healthy).then(|| json::word(report.status)),
        report.step.as_ref().map(|step| format!("step {}", escaped(&shortened(step, 60)))),
        report.progress.as_ref().map(|items| {
            format!("{} done, {} failed, {} left", items.done, items.failed, items.left())
        }),
        workers.map(|count| counted(count, "worker")),
        report.time_left.map(|left| format!("about {} left", time::rounded(left))),
    ];
    let mut parts = parts.into_iter().flatten();
    let first = parts.next().unwrap_or_default();
    let rest: String = parts.map(|part| format!(" · {part}")).collect();
    format!("{style}{first}{style:#}{rest}")
}

pub(crate) fn next(report: &Report) -> String {
    report
        .next
        .as_ref()
        .map_or_else(String::new, |command| format!("\n{BOLD}Next:{BOLD:#} {}\n", escaped(command)))
}

/// Only the repairs, findings and undecided checks, with no headings.
pub(crate) fn brief(report: &Report) -> String {
    let by_severity = [Severity::Critical, Severity::Warn, Severity::Info]
        .map(|severity| findings(&report.checks, severity));
    repairs(&report.repairs)
        + &by_severity.concat()
        + &reasons(&report.checks, CheckStatus::Unknown)
}

pub(crate) fn healed(report: &Report) -> String {
    let text = brief(report) + &reasons(&report.checks, CheckStatus::Skipped);
    if text.is_empty() { "No stale locks.\n".to_owned() } else { text }
}

fn findings(checks: &[CheckReport], severity: Severity) -> String {
    let (style, label) = match severity {
        Severity::Critical => (RED, "CRIT"),
        Severity::Warn => (YELLOW, "WARN"),
        Severity::Info => (DIM, "NOTE"),
    };
    let mut out = String::new();
    for check in checks {
        let all: Vec<&Finding> =
            check.findings.iter().filter(|finding| finding.severity == severity).collect();
        for group in all.chunk_by(|one, next| one.code == next.code) {
            let shown = &group[..group.len().min(MOST_LISTED)];
            for (index, finding) in shown.iter().enumerate() {
                out += &format!("{style}[{label}]{style:#} {}\n", escaped(&finding.message));
                if let Some(cause) = &finding.cause {
                    out += &format!(
                        "{INDENT}Cause: {}\n",
                        escaped(&shortened(cause, MAX_CAUSE_LENGTH))
                    );
                }
                // Consecutive findings with the same repair show it once, after the last.
                if shown.get(index + 1).is_none_or(|next| repair(next) != repair(finding)) {
                    out += &repair(finding);
                }
            }
            out += &omitted_line(group.len());
        }
    }
    out
}

fn omitted_line(count: usize) -> String {
    match count.saturating_sub(MOST_LISTED) {
        0 => String::new(),
        more => format!("{INDENT}… and {more} more; --json lists them all\n"),
    }
}

fn repair(finding: &Finding) -> String {
    let Some(repair) = &finding.repair else {
        return String::new();
    };
    let description = escaped(&repair.description);
    let is_external = matches!(finding.action.as_deref(), Some(Action::Command { .. }));
    match repair.command.as_deref().map(escaped) {
        Some(command) if repair.auto && !is_external => format!("{INDENT}Repair: {command}\n"),
        Some(command) => format!("{INDENT}Repair: {description}\n{INDENT}        {command}\n"),
        None => format!("{INDENT}Repair: {description}\n"),
    }
}

pub(crate) fn reasons(checks: &[CheckReport], status: CheckStatus) -> String {
    let (style, label) =
        if status == CheckStatus::Skipped { (DIM, "SKIP") } else { (YELLOW, "UNKN") };
    let lines = checks
        .iter()
        .filter(|check| {
            check.status == status || (status == CheckStatus::Unknown && check.is_undecided)
        })
        .map(|check| {
            let reason = escaped(check.reason.as_deref().unwrap_or_default());
            format!("{style}[{label}]{style:#} {}: {reason}\n", escaped(&check.title))
        });
    lines.collect()
}

fn passed(checks: &[CheckReport]) -> String {
    let passed = checks.iter().filter(|check| check.status == CheckStatus::Pass);
    let line = |check: &CheckReport| {
        let notes = if check.findings.is_empty() { "" } else { " (see the notes)" };
        format!("{GREEN}✓{GREEN:#} {}{notes}\n", escaped(&check.good_news))
    };
    passed.map(line).collect()
}

fn repairs(repairs: &[RepairReport]) -> String {
    let mut out = String::new();
    for group in repairs.chunk_by(|one, next| (&one.id, one.outcome) == (&next.id, next.outcome)) {
        for repair in group.iter().take(MOST_LISTED) {
            let style = match repair.outcome {
                RepairOutcome::Applied => GREEN,
                RepairOutcome::Failed => RED,
                RepairOutcome::Deferred => YELLOW,
                _ => DIM,
            };
            out += &format!(
                "{style}[{}]{style:#} {}\n",
                json::word(repair.outcome),
                escaped(&repair.description)
            );
            if let Some(reason) = &repair.reason {
                out += &format!("{INDENT}Cause: {}\n", escaped(reason));
            }
        }
        out += &omitted_line(group.len());
    }
    out
}

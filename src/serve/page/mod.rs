//! The status page: its files, and the values that its templates show.

mod chart;
mod rows;

use std::cmp::Reverse;

use minijinja::value::Serde;
use serde_json::{Value, json};

use crate::base::{json, text};
use crate::doctor::Survey;
use crate::model::Status;
use crate::model::probe::{Health, ProbeResults};

pub(super) const SCRIPT: &str = concat!(include_str!("patch.js"), include_str!("page.js"));

/// A template whose name ends in `.html` escapes every value.
fn html(template: &str, values: &Value) -> String {
    minijinja::Environment::new()
        .render_named_str("page.html", template, Serde(values))
        .expect("the template is valid")
}

/// The whole page. `content` is given only if the client may see it.
pub(super) fn frame(
    content: Option<&str>,
    is_locked: bool,
    interval: std::time::Duration,
) -> String {
    let values = json!({"content": content, "is_locked": is_locked, "interval_ms": interval.as_millis() as u64, "style": include_str!("page.css")});
    html(include_str!("page.html"), &values)
}

/// The part of the page that changes.
pub(super) fn content(survey: &Survey) -> String {
    let runs = rows::rows(survey);
    let targets = targets(&survey.reports.dependencies);
    let attention = runs.iter().filter(|row| row.needs_attention).count();
    let failing = targets.iter().filter(|target| target["tone"] != "good").count();
    let mut loose: Vec<_> =
        survey.workers.workers.iter().filter(|row| row.run_path.is_none()).collect();
    loose.sort_by_key(|row| Reverse((row.exit_code(), row.may_be_running())));
    let troubled_workers = loose.iter().filter(|row| row.exit_code() > 0).count();
    let folders = text::listed(
        &survey.folders.iter().map(|folder| text::of_path(folder)).collect::<Vec<_>>(),
    );
    let headline = match (attention, runs.len()) {
        (_, 0) => format!("No run was found in {}", text::escaped(&folders)),
        (0, 1) => "The run needs no attention".to_owned(),
        (0, all) => format!("None of {all} needs attention"),
        (1, all) => format!("1 of {all} needs attention"),
        (some, all) => format!("{some} of {all} need attention"),
    };
    let tone = match survey.status {
        Status::Healthy if attention + troubled_workers == 0 && survey.lost.is_empty() => "good",
        Status::Unhealthy => "bad",
        _ => "warn",
    };
    let values = json!({
        "headline": headline, "tone": tone, "attention": attention, "lost": text::escaped(&text::listed(&survey.lost)),
        "runs": runs, "targets": targets, "failing": failing,
        "troubled_workers": troubled_workers, "more_workers": loose.len().saturating_sub(rows::MAX_WORKERS),
        "workers": loose.into_iter().take(rows::MAX_WORKERS).map(rows::worker).collect::<Vec<_>>(),
    });
    html(include_str!("content.html"), &values)
}

/// Lists each target once, even if several depend on it. Failing targets come first.
fn targets(probed: &ProbeResults) -> Vec<Value> {
    let mut all: Vec<_> = probed
        .results
        .iter()
        .flat_map(|result| result.flattened())
        .map(|(_, result)| result)
        .collect();
    let mut seen = std::collections::HashSet::new();
    all.retain(|result| {
        seen.insert((&result.target.id, &result.target.name, &result.target.endpoint))
    });
    all.sort_by_key(|result| (result.status == Health::Healthy, result.faults().next().is_none()));
    let target = |result: &crate::model::probe::ProbeResult| {
        let faults = result.faults().map(|(_, check)| json!({"message": text::escaped(&check.message), "advice": check.advice()}));
        let tone = match result.status {
            Health::Healthy => "good",
            Health::Degraded | Health::Unknown => "warn",
            _ => "bad",
        };
        json!({"name": text::escaped(&result.target.name), "status": json::word(result.status).to_lowercase(), "tone": tone, "faults": faults.collect::<Vec<_>>()})
    };
    all.into_iter().map(target).collect()
}

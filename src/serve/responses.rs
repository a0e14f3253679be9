//! Every answer, rendered once for each round of the loop.

use std::time::{Instant, SystemTime};

use axum::body::Bytes;
use minijinja::value::Serde;
use serde_json::json;

use crate::base::text::MOST_LISTED;
use crate::base::{json, time};
use crate::doctor::Survey;
use crate::model::probe::Dimension;
use crate::model::{SCHEMA_VERSION, Status};
use crate::render;

pub(super) struct Responses {
    pub made: Instant,
    pub checked_at: String,
    pub status: Status,
    pub runs: Bytes,
    pub workers: Bytes,
    pub dependencies: Bytes,
    pub capabilities: Bytes,
    pub metrics: Bytes,
    /// The part of the page that changes.
    pub content: Bytes,
}

/// A template whose name ends in `.html` escapes every value.
pub(super) fn html(template: &str, values: &serde_json::Value) -> String {
    let rendered =
        minijinja::Environment::new().render_named_str("page.html", template, Serde(values));
    rendered.expect("the template is valid")
}

impl Responses {
    pub fn of(survey: &Survey) -> Self {
        let (reports, workers, status) = (&survey.reports, &survey.workers, survey.status);
        let (checked_at, results) = (time::utc(SystemTime::now()), &reports.dependencies.results);
        let targets: Vec<_> = results.iter().flat_map(|result| result.flattened()).collect();
        let capabilities: Vec<_> = targets.iter().map(|(_, result)| json!({"target": result.target, "capability": result.checks.get(&Dimension::Capability)})).collect();
        let mut runs: Vec<_> = reports.runs.iter().collect();
        runs.sort_by_key(|report| std::cmp::Reverse(report.status));
        let values = json!({"status": status, "checked_at": checked_at, "runs": runs, "workers": workers.workers, "targets": targets, "most": MOST_LISTED});
        Self {
            made: Instant::now(),
            status,
            runs: json::pretty(reports).into(),
            workers: json::pretty(workers).into(),
            dependencies: json::pretty(&json!({"spec_version": "v1", "results": results})).into(),
            capabilities: json::pretty(
                &json!({"schema_version": SCHEMA_VERSION, "targets": capabilities}),
            )
            .into(),
            metrics: render::prometheus::metrics(
                &reports.runs,
                &workers.workers,
                &reports.dependencies,
            )
            .into(),
            content: html(include_str!("content.html"), &values).into(),
            checked_at,
        }
    }
}

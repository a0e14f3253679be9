//! The response bodies, rendered once for each snapshot.

use std::time::{Instant, SystemTime};

use axum::body::Bytes;
use serde_json::json;

use crate::base::{json, time};
use crate::doctor::Survey;
use crate::model::probe::Dimension;
use crate::model::{SCHEMA_VERSION, Status};
use crate::render;

pub(super) struct Responses {
    pub created: Instant,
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

impl Responses {
    pub fn of(survey: &Survey) -> Self {
        let reports = &survey.reports;
        let workers = &survey.workers;
        let status = survey.status;
        let checked_at = time::utc(SystemTime::now());
        let results = &reports.dependencies.results;
        let targets: Vec<_> = results.iter().flat_map(|result| result.flattened()).collect();
        let capabilities: Vec<_> = targets.iter().map(|(_, result)| json!({"target": result.target, "capability": result.checks.get(&Dimension::Capability)})).collect();

        Self {
            created: Instant::now(),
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
                render::prometheus::Destination::Server,
            )
            .into(),
            content: super::page::content(survey).into(),
            checked_at,
        }
    }
}

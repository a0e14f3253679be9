//! All runs, workers and dependencies at one time, for the servers.

use std::cmp::Reverse;

use super::{Doctor, RunSearch};
use crate::base::Error;
use crate::model::probe::Health;
use crate::model::{Reports, Status, WorkerListing, WorkerRow, WorkerSource};
use crate::workers::Selection;

pub(crate) struct Survey {
    pub reports: Reports,
    pub workers: WorkerListing,
    /// The worst of the runs and the dependencies.
    pub status: Status,
}

impl Doctor {
    pub(crate) fn survey(&self, search: &RunSearch) -> Result<Survey, Error> {
        let found = search.all()?;
        let selection =
            Selection { more_runs: found.keys().cloned().collect(), ..Selection::default() };
        let reports = self.diagnose_all(found)?;
        let of_dependencies = match reports.dependencies.worst() {
            Health::Healthy => Status::Healthy,
            Health::Degraded => Status::Degraded,
            Health::Unknown => Status::Unknown,
            _ => Status::Unhealthy,
        };
        let status =
            reports.runs.iter().map(|report| report.status).fold(of_dependencies, Status::max);
        Ok(Survey { reports, workers: WorkerListing::of(&selection, &self.options), status })
    }

    /// Newest first.
    pub(crate) fn registered_workers(&self, search: &RunSearch) -> Result<Vec<WorkerRow>, Error> {
        let more_runs = if search.folders.is_empty() {
            Vec::new()
        } else {
            search.all()?.into_keys().collect()
        };
        let mut rows =
            WorkerListing::of(&Selection { more_runs, ..Selection::default() }, &self.options)
                .workers;
        rows.retain(|row| row.source == WorkerSource::Registered && row.started_at.is_some());
        rows.sort_by_key(|row| Reverse(row.started_at));
        Ok(rows)
    }
}

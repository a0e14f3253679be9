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
    /// With no run nothing was examined, and the status is unknown: unless there are targets to
    /// probe, and there has never been a run.
    pub(crate) fn survey(
        &self,
        search: &RunSearch,
        has_had_runs: &mut bool,
    ) -> Result<Survey, Error> {
        let found = search.whatever_is_there();
        *has_had_runs |= found.values().any(Result::is_ok);
        let selection = Selection {
            more_runs: found.values().flatten().map(|run| run.path().to_owned()).collect(),
            ..Selection::default()
        };
        let reports = self.diagnose_all(found)?;
        let of_dependencies = match reports.dependencies.worst() {
            Health::Healthy => Status::Healthy,
            Health::Degraded => Status::Degraded,
            Health::Unknown => Status::Unknown,
            _ => Status::Unhealthy,
        };
        let is_silent =
            reports.runs.is_empty() && (*has_had_runs || reports.dependencies.results.is_empty());
        let least = if is_silent { Status::Unknown } else { Status::Healthy };
        let status = reports
            .runs
            .iter()
            .map(|report| report.status)
            .fold(of_dependencies.max(least), Status::max);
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

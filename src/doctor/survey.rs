//! One snapshot of all runs, workers and dependencies, for the servers.

use std::cmp::Reverse;
use std::path::PathBuf;

use super::{Doctor, Recent, RunSearch};
use crate::base::Error;
use crate::model::probe::Health;
use crate::model::{Reports, Run, SCHEMA_VERSION, Status, WorkerListing, WorkerRow, WorkerSource};
use crate::sys::parallel;
use crate::workers::Selection;

pub(crate) struct Survey {
    pub reports: Reports,
    /// One for each report, in the same order.
    pub recent: Vec<Recent>,
    /// Error messages for served folders or runs that have disappeared.
    pub lost: Vec<String>,
    /// The folders that were searched for runs.
    pub folders: Vec<PathBuf>,
    pub workers: WorkerListing,
    /// The worst of the runs and the dependencies.
    pub status: Status,
}

impl Doctor {
    /// If no run is found, the status is unknown, unless there are targets to probe and the server
    /// has never seen a run.
    pub(crate) fn survey(
        &self,
        search: &RunSearch,
        has_had_runs: &mut bool,
    ) -> Result<Survey, Error> {
        let found = search.all_that_exist();
        *has_had_runs |= found.values().any(Result::is_ok);
        let selection = Selection {
            more_runs: found.values().flatten().map(|run| run.path().to_owned()).collect(),
            ..Selection::default()
        };
        let found = Vec::from_iter(found);
        let reports = self.examine_all(&found, None)?;
        let recent = parallel::map_waiting(
            found.iter().zip(&reports.runs).collect(),
            |((_, run), report)| {
                let recent = |run| Error::catching_panics(|| Ok(self.recent(run, report))).ok();
                run.as_ref().ok().and_then(recent).unwrap_or_default()
            },
        );
        let mut lost = search.lost_folders();
        if lost.is_empty() && reports.runs.is_empty() && *has_had_runs {
            lost.push("its runs are no longer there".to_owned());
        }
        let dependency_status = match reports.dependencies.worst() {
            Health::Healthy => Status::Healthy,
            Health::Degraded => Status::Degraded,
            Health::Unknown => Status::Unknown,
            _ => Status::Unhealthy,
        };
        let lacks_runs =
            reports.runs.is_empty() && (*has_had_runs || reports.dependencies.results.is_empty());
        let best_possible = if lacks_runs { Status::Unknown } else { Status::Healthy };
        let status = reports
            .runs
            .iter()
            .map(|report| report.status)
            .fold(dependency_status.max(best_possible), Status::max);
        Ok(Survey {
            reports,
            recent,
            lost,
            folders: search
                .searched()
                .filter_map(|folder| std::path::absolute(folder).ok())
                .collect(),
            workers: WorkerListing::of(&selection, &self.options),
            status,
        })
    }

    /// The workers of all runs. If no folder was given, also the workers that belong to no run.
    pub(crate) fn all_workers(&self, search: &RunSearch) -> Result<WorkerListing, Error> {
        let mut listing = WorkerListing {
            schema_version: SCHEMA_VERSION,
            workers: Vec::new(),
            unreadable: Vec::new(),
        };
        if search.folders.is_empty() {
            listing = WorkerListing::of(&Selection::default(), &self.options);
            listing.workers.retain(|row| row.run_path.is_none());
        }
        let list_workers = |run: Result<Run, Error>| Ok::<_, Error>(self.workers_of(&run?));
        for result in parallel::map_waiting(search.all()?.into_values().collect(), list_workers) {
            match result {
                Ok(run_listing) => {
                    listing.workers.extend(run_listing.workers);
                    listing.unreadable.extend(run_listing.unreadable);
                }
                Err(error) => listing.unreadable.push(error.to_string()),
            }
        }
        Ok(listing)
    }

    pub(crate) fn workers_of(&self, run: &Run) -> WorkerListing {
        WorkerListing::of(
            &Selection { run: Some(run.clone()), ..Selection::default() },
            &self.options,
        )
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

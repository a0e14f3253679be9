//! Repairs many swept folders in batches, each with one process scan before it and one after.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use super::Doctor;
use crate::base::Error;
use crate::model::Report;
use crate::observe::{CommonScan, Observer, Scope};
use crate::repairs::journal::Operation;
use crate::repairs::{BatchMember, Phase, Repairer, Step, clear_batch, fits_a_batch};
use crate::sys::{interrupt, parallel, progress};

/// A batch syncs the whole filesystem, which is slow if it has other dirty data.
const MIN_BATCH_SIZE: usize = 8;
/// Each member holds two file descriptors, and macOS limits a process to 256.
const MAX_BATCH_SIZE: usize = 100;

pub(super) struct RunToRepair<'r, 'a> {
    pub report: &'r mut Report,
    pub observer: Observer<'a>,
    pub plan: BTreeMap<Phase, Vec<Step>>,
    /// The paths whose repair the operator has confirmed.
    pub agreed: HashSet<PathBuf>,
}

impl Doctor {
    /// Returns the runs that still need an ordinary repair. Sets `signal_guard` before the first
    /// change.
    pub(super) fn repair_in_batches<'r, 'a>(
        &self,
        to_repair: Vec<RunToRepair<'r, 'a>>,
        signal_guard: &mut Option<interrupt::SignalGuard>,
    ) -> Result<Vec<RunToRepair<'r, 'a>>, Error> {
        let (mut waiting, mut remaining): (Vec<_>, Vec<_>) =
            to_repair.into_iter().partition(|run| fits_a_batch(run.observer.run, &run.plan));
        while waiting.len() >= MIN_BATCH_SIZE && interrupt::check().is_ok() {
            // One run per folder: two layouts in one folder would wait for each other's doctor
            // lock.
            let mut folders = HashSet::new();
            let batch = waiting
                .extract_if(.., |run| {
                    folders.len() < MAX_BATCH_SIZE && folders.insert(run.observer.run.path())
                })
                .collect();
            signal_guard.get_or_insert_with(interrupt::SignalGuard::begin);
            remaining.extend(progress::during("repairing", || self.repair_batch(batch))?);
        }
        remaining.extend(waiting);
        Ok(remaining)
    }

    fn repair_batch<'r, 'a>(
        &self,
        batch: Vec<RunToRepair<'r, 'a>>,
    ) -> Result<Vec<RunToRepair<'r, 'a>>, Error> {
        let mut remaining = Vec::new();
        let mut runs = Vec::new();
        let mut members = Vec::new();
        for mut run in batch {
            let Ok(repairer) = Repairer::begin(run.observer.clone(), Operation::Sweep) else {
                remaining.push(run);
                continue;
            };
            members.push(BatchMember {
                repairer,
                plan: std::mem::take(&mut run.plan),
                reports: Vec::new(),
            });
            runs.push(run);
        }
        clear_batch(&mut members);
        let repaired: Vec<_> =
            runs.into_iter().zip(members.into_iter().map(|member| member.reports)).collect();

        let scan = CommonScan::default();
        let examined = parallel::map_waiting(repaired, |(run, repairs)| {
            let after = match self.examine(
                &Observer { common_scan: Some(&scan), ..run.observer.clone() },
                Scope::Everything,
            ) {
                Err(Error::Interrupted(_)) => run.report.clone(),
                after => after?,
            };
            *run.report = after.with_repairs(repairs);
            // Removing a stale lock can reveal more to repair.
            let has_more =
                !self.plan(run.report, Scope::Everything, &mut run.agreed.clone()).is_empty();
            Ok(has_more.then_some(run))
        });
        remaining
            .extend(examined.into_iter().collect::<Result<Vec<_>, Error>>()?.into_iter().flatten());
        Ok(remaining)
    }
}

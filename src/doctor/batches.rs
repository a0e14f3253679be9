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

/// A batch syncs a whole filesystem, which may have much else to write.
const WORTH_A_BATCH: usize = 8;
/// Each member holds two descriptors, and macOS allows a process 256.
const MOST_MEMBERS: usize = 100;

/// A run with repairs to make.
pub(super) struct DueRun<'r, 'a> {
    pub report: &'r mut Report,
    pub observer: Observer<'a>,
    pub plan: BTreeMap<Phase, Vec<Step>>,
    /// The subjects of the steps to which the operator has consented.
    pub agreed: HashSet<PathBuf>,
}

impl Doctor {
    /// Returns the runs that still need an ordinary repair. `deferral` is set from the first change on.
    pub(super) fn repair_in_batches<'r, 'a>(
        &self,
        due: Vec<DueRun<'r, 'a>>,
        signal_guard: &mut Option<interrupt::SignalGuard>,
    ) -> Result<Vec<DueRun<'r, 'a>>, Error> {
        let (mut waiting, mut left): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|run| fits_a_batch(run.observer.run, &run.plan));
        while waiting.len() >= WORTH_A_BATCH && interrupt::check().is_ok() {
            // Two layouts in one folder would wait for each other's doctor lock.
            let mut folders = HashSet::new();
            let batch = waiting
                .extract_if(.., |run| {
                    folders.len() < MOST_MEMBERS && folders.insert(run.observer.run.path())
                })
                .collect();
            signal_guard.get_or_insert_with(interrupt::SignalGuard::begin);
            left.extend(progress::during("repairing", || self.repair_batch(batch))?);
        }
        left.extend(waiting);
        Ok(left)
    }

    fn repair_batch<'r, 'a>(
        &self,
        batch: Vec<DueRun<'r, 'a>>,
    ) -> Result<Vec<DueRun<'r, 'a>>, Error> {
        let mut left = Vec::new();
        let mut runs = Vec::new();
        let mut members = Vec::new();
        for mut run in batch {
            let Ok(repairer) = Repairer::begin(run.observer.clone(), Operation::Sweep) else {
                left.push(run);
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

        let scan = CommonScan::new();
        let examined = parallel::map_waiting(repaired, |(run, repairs)| {
            let after = match self.examine(
                &Observer { common_scan: Some(&scan), ..run.observer.clone() },
                Scope::Everything,
            ) {
                Err(Error::Interrupted(_)) => run.report.clone(),
                after => after?,
            };
            *run.report = after.with_repairs(repairs);
            // A repair can uncover what a stale lock hid.
            let has_more =
                !self.plan(run.report, Scope::Everything, &mut run.agreed.clone()).is_empty();
            Ok(has_more.then_some(run))
        });
        left.extend(examined.into_iter().collect::<Result<Vec<_>, Error>>()?.into_iter().flatten());
        Ok(left)
    }
}

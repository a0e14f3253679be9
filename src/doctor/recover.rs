//! A fix that skips minimum ages, because the operator says that the run has crashed.

use std::collections::HashSet;
use std::time::Duration;

use super::Doctor;
use crate::base::{Error, Severity, text};
use crate::layout::{Layout, Queue};
use crate::model::{
    KeepOptions, RepairOutcome, RepairReport, Report, Run, SkipMinimumAge, Snapshot, codes,
};
use crate::observe::{Observer, Scope};
use crate::repairs::Consent;
use crate::repairs::journal::Operation;

/// The wait before the final report, so that a worker that exits at once is not shown as running.
const TIME_TO_START: Duration = Duration::from_millis(300);

pub(super) fn worked_queue(layout: &Layout) -> Result<usize, Error> {
    layout
        .worked_queue()
        .ok_or_else(|| Error::Usage(format!("the layout {} has no queue, so nothing shows when its work is done. Add one under `queues`, or restart a worker that fails with `health workers exec --restart`", layout.name)))
}

/// The message of the first critical finding that has no automatic repair.
pub(super) fn beyond_repair(report: &Report) -> Option<&str> {
    let mut critical = report
        .findings()
        .filter(|finding| finding.severity == Severity::Critical && finding.action.is_none());
    critical
        .find(|finding| finding.code != codes::REQUIREMENT_UNMET.name)
        .map(|finding| finding.message.as_str())
}

impl Doctor {
    /// Repairs like [`fix`](Self::fix), but skips the minimum age of a lock or an item if all
    /// evidence shows that its owner is gone. With `workers` above 0, it then starts a keeper
    /// for that many, on a thread of its own.
    pub fn recover(&self, run: &Run, workers: usize) -> Result<Report, Error> {
        self.recover_with(run, workers, &mut |_| Ok(()))
    }

    pub(crate) fn recover_with(
        &self,
        run: &Run,
        workers: usize,
        consent: Consent<'_>,
    ) -> Result<Report, Error> {
        let observer = Observer {
            skip_minimum_age: SkipMinimumAge::IfOwnerGone,
            ..self.observer_without_smoke_test(run)?
        };
        let start = (workers > 0).then(|| self.planned_start(&observer, workers)).transpose()?;
        let mut consent = |plan: &[String]| {
            consent(
                &plan
                    .iter()
                    .cloned()
                    .chain(start.iter().map(|start| start.description.clone()))
                    .collect::<Vec<_>>(),
            )
        };
        let report =
            self.repair(observer.clone(), Operation::Recover, &HashSet::new(), &mut consent)?;
        let Some(start) = start.filter(|_| self.system.sleep(Duration::ZERO).is_ok()) else {
            return Ok(report);
        };

        let (after, snapshot) = self.examine_with_snapshot(&observer, Scope::Everything)?;
        let start = self.start_workers(&after, &snapshot, workers, start)?;
        self.system.sleep(TIME_TO_START)?;
        let repairs = report.repairs.into_iter().chain([start]).collect();
        Ok(self
            .examine(
                &Observer { skip_minimum_age: SkipMinimumAge::Never, ..observer },
                Scope::Everything,
            )?
            .with_repairs(repairs))
    }

    /// Only shows what a recovery would do.
    pub(crate) fn plan_recovery(&self, run: &Run, workers: usize) -> Result<Report, Error> {
        let observer = Observer {
            skip_minimum_age: SkipMinimumAge::IfOwnerGone,
            ..self.observer_without_smoke_test(run)?
        };
        let mut report = self.with_plan(self.examine(&observer, Scope::Everything)?);
        report
            .repairs
            .extend((workers > 0).then(|| self.planned_start(&observer, workers)).transpose()?);
        Ok(report)
    }

    /// Fails if the layout has no start command. Call it before anything is changed.
    fn planned_start(
        &self,
        observer: &Observer<'_>,
        workers: usize,
    ) -> Result<RepairReport, Error> {
        observer.run.require_trust()?;
        let layout = observer.run.layout();
        let (_, snapshot) = self.examine_with_snapshot(observer, Scope::Locks)?;
        snapshot.start_command(&layout.queues[worked_queue(layout)?])?;
        let description = format!("start {}", text::counted(workers, "worker"));
        Ok(RepairReport {
            id: "start-workers".to_owned(),
            description,
            outcome: RepairOutcome::Planned,
            reason: None,
            target: None,
        })
    }

    fn start_workers(
        &self,
        report: &Report,
        snapshot: &Snapshot,
        workers: usize,
        planned: RepairReport,
    ) -> Result<RepairReport, Error> {
        let index = worked_queue(snapshot.layout())?;
        let queue: &Queue = &snapshot.layout().queues[index];
        let not_started = |outcome, reason: String| {
            Ok(RepairReport { outcome, reason: Some(reason), ..planned.clone() })
        };
        if snapshot.facts.queue_state.queues[index].takeable(queue).next().is_none() {
            return not_started(RepairOutcome::NotNeeded, "nothing is pending".to_owned());
        }
        if let Some(why) =
            snapshot.why_not_worked(queue).or_else(|| beyond_repair(report).map(String::from))
        {
            return not_started(RepairOutcome::Deferred, why);
        }
        if snapshot.facts.keeper.is_alive {
            return not_started(
                RepairOutcome::NotNeeded,
                "the run has a keeper already".to_owned(),
            );
        }
        let pid =
            match self.keep_detached(&snapshot.run, &KeepOptions::new(workers), &mut |_| Ok(())) {
                Err(Error::Refused(why)) => return not_started(RepairOutcome::Failed, why),
                started => started?,
            };
        let has_workers = || {
            crate::observe::KeptRun::read(&*self.system, &snapshot.run)
                .is_some_and(|kept| !kept.workers.is_empty())
        };
        self.wait_until_for(Duration::from_secs(2), has_workers)?;
        let description = format!(
            "{} under a keeper (pid {pid}), with output in .health/output; `health stop` ends them",
            planned.description
        );
        Ok(RepairReport { description, outcome: RepairOutcome::Applied, ..planned })
    }
}

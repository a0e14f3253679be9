//! How a keeper examines and repairs its run.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::SystemTime;

use super::{Doctor, Keeper};
use crate::base::{Error, Severity};
use crate::model::{
    FailedItem, Lifetime, MoveReason, RepairOutcome, RepairReport, Report, Run, SkipMinimumAge,
    Snapshot, codes,
};
use crate::observe::{Observer, OwnHoldings, Scope};
use crate::repairs::journal::Operation;
use crate::repairs::{self, Repairer};

const MAX_LIFETIMES: usize = 1000;

/// The lifetimes of the workers that have exited. Leftovers from those periods skip their minimum
/// age.
pub(super) struct EndedWorkers {
    lifetimes: VecDeque<Lifetime>,
    /// The start time of each worker at the last look, keyed by pid and birth to survive pid reuse.
    seen: HashMap<(u32, u64), SystemTime>,
}

impl EndedWorkers {
    pub fn new(first: Lifetime) -> Self {
        Self { lifetimes: VecDeque::from([first]), seen: HashMap::new() }
    }

    fn all(&self) -> Vec<Lifetime> {
        self.lifetimes.iter().cloned().collect()
    }

    pub fn add(&mut self, lifetimes: impl IntoIterator<Item = Lifetime>) {
        self.lifetimes.extend(lifetimes);
        self.lifetimes.drain(..self.lifetimes.len().saturating_sub(MAX_LIFETIMES));
    }

    /// Returns whether any worker has exited since the last look, including those that the keeper
    /// did not start.
    fn note_look(&mut self, snapshot: &Snapshot) -> bool {
        let processes = snapshot.live_workers().filter_map(|row| row.process.as_ref());
        let before = std::mem::replace(
            &mut self.seen,
            processes.map(|process| ((process.pid, process.birth), process.started)).collect(),
        );
        let gone = before.into_iter().filter(|(process, _)| !self.seen.contains_key(process));
        let gone: Vec<Lifetime> = gone
            .map(|(_, started)| Lifetime {
                span: started..=snapshot.facts.owners.now,
                was_stopped: false,
            })
            .collect();
        let has_gone = !gone.is_empty();
        self.add(gone);
        has_gone
    }
}

impl Doctor {
    fn keeper_observer<'a>(
        &'a self,
        run: &'a Run,
        ended_workers: Vec<Lifetime>,
        own_holdings: Option<&'a OwnHoldings>,
    ) -> Result<Observer<'a>, Error> {
        Ok(Observer {
            skip_minimum_age: SkipMinimumAge::ForEndedWorkers(ended_workers),
            own_holdings,
            ..self.observer_without_smoke_test(run)?
        })
    }

    /// Repairs the run, skipping the minimum age of what `ended_workers` left.
    pub(crate) fn repair_for_keeper(
        &self,
        run: &Run,
        ended_workers: Vec<Lifetime>,
        own_holdings: Option<&OwnHoldings>,
    ) -> Result<Report, Error> {
        self.repair(
            self.keeper_observer(run, ended_workers, own_holdings)?,
            Operation::Keep,
            &HashSet::new(),
            &mut |_| Ok(()),
        )
    }
}

impl<'a> Keeper<'a> {
    fn observer(&self) -> Result<Observer<'a>, Error> {
        self.doctor.keeper_observer(self.run, self.ended_workers.all(), self.own_holdings)
    }

    pub(super) fn note_own_holdings(&self) {
        Observer {
            own_holdings: self.own_holdings,
            ..self.doctor.observer_without_probes(self.run)
        }
        .note_own_holdings();
    }

    /// Examines and repairs the run. Returns its state afterwards, with the repairs in the report.
    pub(super) fn look(&mut self) -> Result<(Report, Snapshot), Error> {
        let doctor = self.doctor;
        self.pool.forget_empty_sessions();
        let (mut report, mut snapshot) =
            doctor.examine_with_snapshot(&self.observer()?, Scope::Everything)?;
        if self.ended_workers.note_look(&snapshot) && !snapshot.leftovers.is_empty() {
            (report, snapshot) =
                doctor.examine_with_snapshot(&self.observer()?, Scope::Everything)?;
        }
        if !doctor.plan(&report, Scope::Everything, &mut HashSet::new()).is_empty() {
            let repairs = doctor
                .repair_for_keeper(self.run, self.ended_workers.all(), self.own_holdings)?
                .repairs;
            self.show_applied(&repairs);
            (report, snapshot) =
                doctor.examine_with_snapshot(&self.observer()?, Scope::Everything)?;
            report.repairs = repairs;
        }
        self.follower.note_look(&snapshot);
        self.follow_log();
        self.emit_new_warnings(&report);
        self.events.show_report(&report);
        Ok((report, snapshot))
    }

    fn show_applied(&mut self, repairs: &[RepairReport]) {
        repairs
            .iter()
            .filter(|repair| repair.outcome == RepairOutcome::Applied)
            .for_each(|repair| self.events.show_repair(repair));
    }

    /// Emits each new warning that the keeper cannot act on, such as a stuck worker.
    fn emit_new_warnings(&mut self, report: &Report) {
        let is_handled_by_keeper = |code: &str| {
            [codes::FAILURE_STREAK, codes::REQUIREMENT_UNMET, codes::RUN_FAILED]
                .iter()
                .any(|handled| handled.name == code)
        };
        let warnings = report.findings().filter(|finding| {
            finding.severity == Severity::Warn
                && finding.action.is_none()
                && !is_handled_by_keeper(&finding.code)
        });
        let before = std::mem::take(&mut self.warnings);
        for finding in warnings {
            // The key leaves out the message, which may contain a growing age.
            let key = format!("{} {:?}", finding.code, finding.paths);
            if self.warnings.insert(key.clone()) && !before.contains(&key) {
                self.events.emit("warning", &finding.message);
            }
        }
    }

    /// Moves failed items back to pending, and returns how many were moved.
    pub(super) fn put_back(
        &mut self,
        items: &[FailedItem<'_>],
        reason: MoveReason,
        why: &str,
    ) -> Result<usize, Error> {
        if items.is_empty() {
            return Ok(0);
        }
        let repairs = repairs::retry(
            &mut Repairer::begin(self.observer()?, Operation::Keep)?,
            items,
            reason,
            why,
        );
        self.show_applied(&repairs);
        for (failed, repair) in items.iter().zip(&repairs) {
            match (repair.outcome, &repair.reason) {
                (RepairOutcome::Deferred | RepairOutcome::Failed, Some(cause)) => self
                    .events
                    .emit("warning", &format!("could not {}: {cause}", repair.description)),
                _ => self.follower.note_put_back(&failed.item),
            }
        }
        Ok(repairs.iter().filter(|repair| repair.outcome == RepairOutcome::Applied).count())
    }
}

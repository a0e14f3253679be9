//! One doctor's repairs of one run, from taking the doctor lock to closing the journal.

use std::time::Duration;

use super::doctor_lock::DoctorLock;
use super::journal::{Journal, Operation};
use super::outcome::NotApplied;
use super::run_folder::RunFolder;
use crate::base::Error;
use crate::judge::{OwnerGone, OwnerJudge};
use crate::layout::{Layout, Role};
use crate::model::{Leftover, OwnerFacts, RunProcesses};
use crate::observe::{Observer, Scope};

const SHORT_SCRIPT_TIMEOUT: Duration = Duration::from_secs(3);

/// Called with the planned changes before they are applied. It may block, or return an error to
/// abort.
pub(crate) type Consent<'a> = &'a mut dyn FnMut(&[String]) -> Result<(), Error>;

pub(crate) struct Repairer<'a> {
    pub observer: Observer<'a>,
    pub(super) folder: RunFolder<'a>,
    pub(super) journal: Journal<'a>,
    _doctor_lock: DoctorLock,
}

impl<'a> Repairer<'a> {
    /// Waits for the doctor lock. Returns `Error::Refused` if another doctor holds it for too long.
    pub fn begin(mut observer: Observer<'a>, occasion: Operation) -> Result<Self, Error> {
        observer.run.require_trust()?;
        let folder = RunFolder::open(observer.system, observer.run)?;
        let doctor_lock = DoctorLock::take(
            &folder,
            folder.is_on_network || observer.environment.out_of_sight.is_some(),
        )?;
        observer.holds_doctor_lock = doctor_lock.is_exclusive;
        let journal = Journal::new(folder.clone(), occasion);
        Ok(Self { observer, folder, journal, _doctor_lock: doctor_lock })
    }

    /// Gives running claimers and writers time to exit. After a forward clock jump such a script
    /// looks younger than its own lock, item or draft, and is mistaken for one that is waiting. A
    /// real holder exits within moments, whereas a waiter keeps running.
    fn wait_for_short_scripts(&self) {
        let system = self.observer.system;
        let is_short = |role| matches!(role, Role::Claimer | Role::Writer);
        if !self.layout().workers.iter().any(|worker| is_short(worker.role)) {
            return;
        }
        let mut scripts = self.observer.scan().members;
        let deadline = system.monotonic() + SHORT_SCRIPT_TIMEOUT;
        scripts.retain(|script| is_short(script.role));
        while !scripts.is_empty()
            && system.monotonic() < deadline
            && system.sleep(Duration::from_millis(20)).is_ok()
        {
            scripts.retain(|script| system.has_process(script.process.pid));
        }
    }

    pub(super) fn layout(&self) -> &'a Layout {
        self.folder.run.layout()
    }

    /// Calls `decide` with the judge and all of the run's leftovers. `scan` must return a process
    /// scan taken after `targets` were found.
    pub(super) fn with_judge<T>(
        &self,
        scan: impl FnOnce() -> RunProcesses,
        targets: &[Leftover],
        scope: Scope,
        decide: impl FnOnce(OwnerJudge<'_>, &[Leftover]) -> T,
    ) -> T {
        let Observer { options, environment, holds_doctor_lock, .. } = &self.observer;

        let queue_state = self.observer.read(scope);
        let processes = &scan();
        let facts = &OwnerFacts {
            other_doctor: !holds_doctor_lock,
            ..self.observer.owner_facts(&queue_state, targets, processes)
        };
        decide(
            OwnerJudge { layout: self.layout(), options, environment, processes, facts },
            &queue_state.leftovers,
        )
    }

    /// Returns a proof for each target that is unchanged and still has no owner.
    pub(super) fn judge_again(
        &self,
        targets: &[Leftover],
        scope: Scope,
    ) -> Vec<Result<OwnerGone, NotApplied>> {
        if targets.is_empty() {
            return Vec::new();
        }

        self.wait_for_short_scripts();

        self.judge_again_with(|| self.observer.scan(), targets, scope)
    }

    pub(super) fn judge_again_with(
        &self,
        scan: impl FnOnce() -> RunProcesses,
        targets: &[Leftover],
        scope: Scope,
    ) -> Vec<Result<OwnerGone, NotApplied>> {
        let proofs =
            self.with_judge(scan, targets, scope, |judge, all| judge.prove_gone(targets, all));

        let confirm = |proof: Option<OwnerGone>| {
            let proof = proof.ok_or(NotApplied::NotNeeded)?;
            // The records of one file are confirmed together, when it is rewritten.
            match proof.found().record {
                Some(_) => Ok(proof),
                None => self.folder.confirm_unchanged(proof.found()).map(|()| proof),
            }
        };
        proofs.into_iter().map(confirm).collect()
    }
}

impl Drop for Repairer<'_> {
    fn drop(&mut self) {
        // After a panic, as after a kill, leave the journal entry unfinished: its last changes may
        // not have been applied.
        if !std::thread::panicking() {
            self.journal.close();
        }
    }
}

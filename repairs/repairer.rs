//! One doctor's repairs of one run, from taking the doctor lock to closing the journal.

use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use super::clearing::{Cleared, clear};
use super::doctor_lock::DoctorLock;
use super::drafts::Drafts;
use super::journal::{Journal, Occasion};
use super::locks::Locks;
use super::outcome::{Applied, NotApplied};
use super::run_folder::RunFolder;
use super::{Phase, Step, command, counters, fields, orphans};
use crate::base::{Error, text};
use crate::judge::{OwnerGone, OwnerJudge};
use crate::layout::{Layout, Role};
use crate::model::{Action, Leftover, OwnerFacts, RepairOutcome, RepairReport};
use crate::observe::{Observer, Scope, look_again};
use crate::sys::{FileId, interrupt};

const LONGEST_SHORT_SCRIPT: Duration = Duration::from_secs(3);

/// Is told what is about to be done, and may wait or abort.
pub(crate) type Consent<'a> = &'a mut dyn FnMut(&[String]) -> Result<(), Error>;

pub(crate) struct Repairer<'a> {
    pub observer: Observer<'a>,
    pub(super) folder: RunFolder<'a>,
    pub(super) journal: Journal<'a>,
    _doctor_lock: DoctorLock,
}

impl<'a> Repairer<'a> {
    /// Waits for other doctors. `Error::Refused` means that one of them took too long.
    pub fn begin(mut observer: Observer<'a>, occasion: Occasion) -> Result<Self, Error> {
        let folder = RunFolder::open(observer.system, observer.run)?;
        let doctor_lock = DoctorLock::take(
            &folder,
            folder.is_on_network || observer.environment.out_of_sight.is_some(),
        )?;
        observer.holds_doctor_lock = doctor_lock.is_exclusive;
        let journal = Journal::new(folder.clone(), occasion);
        Ok(Self { observer, folder, journal, _doctor_lock: doctor_lock })
    }

    /// Applies the steps of one phase. One that fails does not stop the others, but a signal does.
    pub fn apply(&mut self, phase: Phase, steps: &[Step]) -> Vec<RepairReport> {
        let _deferral = interrupt::Deferral::begin();
        let actions = || steps.iter().map(|step| &step.action);
        let targets: Vec<Leftover> = actions().filter_map(Action::target).cloned().collect();
        let results = match phase {
            Phase::Locks => self.each_abandoned(&targets, Scope::Locks, clear::<Locks>),
            Phase::Orphans => orphans::requeue(self, steps, &targets),
            Phase::Fields => self.each_abandoned(&targets, Scope::Everything, fields::change_each),
            Phase::Drafts => self.each_abandoned(&targets, Scope::Everything, clear::<Drafts>),
            Phase::Counters => vec![counters::rebuild(self)],
            Phase::Commands => actions().map(|action| command::run(self, action)).collect(),
        };
        steps.iter().zip(results).map(|(step, result)| report(step, result)).collect()
    }

    /// After a forward step of the clock, a claim or a counter step seems younger than its own lock, item or draft,
    /// and so passes for one that only waits. But a waiter stays, and it ends within moments.
    fn outwait_short_scripts(&self) {
        let (system, is_short) =
            (self.observer.system, |role| matches!(role, Role::Claimer | Role::Writer));
        if !self.layout().workers.iter().any(|worker| is_short(worker.role)) {
            return;
        }
        let (mut scripts, deadline) =
            (self.observer.scan().members, system.monotonic() + LONGEST_SHORT_SCRIPT);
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

    /// Gives `decide` the judge of a fresh scan, and all the leftovers of the run.
    fn with_judge<T>(
        &self,
        targets: &[Leftover],
        scope: Scope,
        decide: impl FnOnce(OwnerJudge<'_>, &[Leftover]) -> T,
    ) -> T {
        let Observer { options, environment, holds_doctor_lock, .. } = &self.observer;
        let (queue_state, processes) = (self.observer.read(scope), &self.observer.scan());
        let facts = &OwnerFacts {
            other_doctor: !holds_doctor_lock,
            ..self.observer.owner_facts(&queue_state, targets, processes)
        };
        decide(
            OwnerJudge { layout: self.layout(), options, environment, processes, facts },
            &queue_state.leftovers,
        )
    }

    /// For each, the proof if it is still the same entry and still has no owner.
    pub(super) fn judge_again(
        &self,
        targets: &[Leftover],
        scope: Scope,
    ) -> Vec<Result<OwnerGone, NotApplied>> {
        if targets.is_empty() {
            return Vec::new();
        }
        let (system, start) = (self.observer.system, self.observer.system.mark());
        self.outwait_short_scripts();
        system.keeps_only(start, ());
        let proofs = self.with_judge(targets, scope, |judge, all| judge.prove_gone(targets, all));
        system.keeps_only(start, &proofs);
        let confirm = |proof: Option<OwnerGone>| {
            let proof = proof.ok_or(NotApplied::NotNeeded)?;
            self.folder.confirm_unchanged(proof.found()).map(|()| proof)
        };
        proofs.into_iter().map(confirm).collect()
    }

    /// Removes one lock on the operator's word. `Error::Refused` means that it has a live holder.
    pub fn break_lock(&mut self, lock: &Leftover) -> Result<RepairReport, Error> {
        let _deferral = interrupt::Deferral::begin();
        let proof = self.with_judge(std::slice::from_ref(lock), Scope::Locks, |judge, _| {
            judge.take_operators_word(lock)
        })?;
        let description = format!("break {}", text::of_path(&lock.path));
        let step = Step { action: Action::RemoveLock(lock.clone()), description };
        Ok(report(&step, clear::<Locks>(self, &[proof]).remove(0).map(|()| None)))
    }

    fn each_abandoned(
        &mut self,
        targets: &[Leftover],
        scope: Scope,
        repair: fn(&mut Self, &[OwnerGone]) -> Vec<Cleared>,
    ) -> Vec<Applied> {
        let mut results: Vec<Cleared> = vec![Ok(()); targets.len()];
        let (mut seen, mut places, mut proofs, mut linked) =
            (HashSet::new(), Vec::new(), Vec::new(), Vec::new());
        for (place, judged) in self.judge_again(targets, scope).into_iter().enumerate() {
            let id = targets[place].stamp.id;
            match judged {
                Err(stop) => results[place] = Err(stop),
                Ok(_) if id != FileId::default() && !seen.insert(id) => linked.push(place),
                Ok(proof) => {
                    places.push(place);
                    proofs.push(proof);
                }
            }
        }
        for (place, result) in places.into_iter().zip(repair(self, &proofs)) {
            results[place] = result;
        }
        // The repair of another name of the same file has changed its ctime.
        for place in linked {
            let now = look_again(self.observer.system, self.observer.run, &targets[place])
                .required()
                .ok();
            let now = now
                .filter(|now| now.stamp.id == targets[place].stamp.id)
                .ok_or(NotApplied::NotNeeded);
            let proof = now.and_then(|now| self.judge_again(&[now], scope).remove(0));
            results[place] = proof.and_then(|proof| repair(self, &[proof]).remove(0));
        }
        results.into_iter().map(|result| result.map(|()| None)).collect()
    }

    /// For `undo`, `restore` and `retry`, which need the pipeline's locks.
    pub(super) fn remove_stale_locks(&mut self) -> Result<(), NotApplied> {
        let (layout, mut locks) = (self.layout(), self.observer.read(Scope::Locks).leftovers);
        locks.retain(|lock| {
            layout.write_locks().iter().any(|own| own.path() == lock.path)
                && lock.rule(layout).is_some_and(|rule| rule.repair.is_some())
        });
        let results = self.each_abandoned(&locks, Scope::Locks, clear::<Locks>).into_iter();
        results
            .filter_map(Result::err)
            .find(|stop| !matches!(stop, NotApplied::NotNeeded))
            .map_or(Ok(()), Err)
    }
}

impl fmt::Debug for Repairer<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.observer.holds_doctor_lock, &self.journal).fmt(out)
    }
}

impl Drop for Repairer<'_> {
    fn drop(&mut self) {
        // After a panic, as after a kill, the entry stays unfinished: its last lines may not be true.
        if !std::thread::panicking() {
            self.journal.close();
        }
    }
}

fn report(step: &Step, result: Applied) -> RepairReport {
    described(step.report(RepairOutcome::Planned, None), result)
}

/// Fills in what came of a planned repair.
pub(super) fn described(planned: RepairReport, result: Applied) -> RepairReport {
    let outcome = match &result {
        Ok(_) => RepairOutcome::Applied,
        Err(NotApplied::NotNeeded) => RepairOutcome::NotNeeded,
        Err(NotApplied::Deferred(_) | NotApplied::Interrupted(_)) => RepairOutcome::Deferred,
        Err(NotApplied::Failed(_) | NotApplied::DiskFull(_)) => RepairOutcome::Failed,
    };
    let mut report = RepairReport {
        outcome,
        reason: result.as_ref().err().map(NotApplied::to_string),
        ..planned
    };
    if let Ok(Some(description)) = result {
        report.description = description;
    }
    report
}

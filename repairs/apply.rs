//! Calls the repair for each phase of a plan.

use super::cleanup::clear;
use super::drafts::Drafts;
use super::locks::Locks;
use super::plan::{Phase, Step};
use super::records::{self, Subject, Target};
use super::repairer::Repairer;
use super::{command, counters, markers, orphans, torn_counters, write_off};
use crate::base::Error;
use crate::model::{Action, Leftover, MoveReason, RepairReport};
use crate::observe::Scope;
use crate::sys::interrupt;

impl Repairer<'_> {
    /// Applies the steps of one phase. A failed step does not stop the others, but a signal does.
    pub fn apply(&mut self, phase: Phase, steps: &[Step]) -> Vec<RepairReport> {
        let _signal_guard = interrupt::SignalGuard::begin();
        let actions = || steps.iter().map(|step| &step.action);
        let targets: Vec<Leftover> = actions().filter_map(Action::target).cloned().collect();
        let results = match phase {
            Phase::Locks | Phase::PidFiles => {
                self.repair_abandoned(&targets, Scope::Locks, markers::clear_with_results)
            }
            Phase::Orphans => orphans::requeue(self, steps, &targets),
            Phase::Fields => records::repair(self, steps, &targets),
            Phase::Drafts => self.repair_abandoned(&targets, Scope::Everything, clear::<Drafts>),
            Phase::Manifests => actions().map(|action| write_off::apply(self, action)).collect(),
            Phase::StateFile => vec![torn_counters::write_anew(self)],
            Phase::Counters => vec![counters::rebuild(self)],
            Phase::Commands => actions().map(|action| command::run(self, action)).collect(),
        };
        steps.iter().zip(results).map(|(step, result)| step.report_result(result)).collect()
    }

    /// Removes one lock at the operator's request. Returns `Error::Refused` if its holder is alive.
    pub fn break_lock(&mut self, lock: &Leftover) -> Result<RepairReport, Error> {
        let _signal_guard = interrupt::SignalGuard::begin();
        let proof = self.with_judge(
            || self.observer.scan(),
            std::slice::from_ref(lock),
            Scope::Locks,
            |judge, _| judge.accept_forced_break(lock),
        )?;
        let description = format!("break {}", lock.shown());
        let step = Step { action: Action::RemoveLock(lock.clone()), description };
        if lock.record.is_none() {
            return Ok(step.report_result(clear::<Locks>(self, &[proof]).remove(0).map(|()| None)));
        }
        if lock.rule(self.layout()).is_none_or(|rule| rule.repair.is_none()) {
            return Err(Error::Refused(format!(
                "{} is a record, and its rule has no `repair`",
                lock.shown()
            )));
        }
        let target =
            Target { subject: Subject::Abandoned(Box::new(proof)), reason: MoveReason::Orphaned };
        Ok(step.report_result(records::apply(self, &[Ok(target)]).remove(0)))
    }
}

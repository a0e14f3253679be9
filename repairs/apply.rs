//! Calls the repair for each phase of a plan.

use super::cleanup::clear;
use super::drafts::Drafts;
use super::locks::Locks;
use super::plan::{Phase, Step};
use super::repairer::Repairer;
use super::{command, counters, fields, orphans};
use crate::base::{Error, text};
use crate::model::{Action, Leftover, RepairReport};
use crate::observe::Scope;
use crate::sys::interrupt;

impl Repairer<'_> {
    /// Applies the steps of one phase. A failed step does not stop the others, but a signal does.
    pub fn apply(&mut self, phase: Phase, steps: &[Step]) -> Vec<RepairReport> {
        let _signal_guard = interrupt::SignalGuard::begin();
        let actions = || steps.iter().map(|step| &step.action);
        let targets: Vec<Leftover> = actions().filter_map(Action::target).cloned().collect();
        let results = match phase {
            Phase::Locks => self.repair_abandoned(&targets, Scope::Locks, clear::<Locks>),
            Phase::Orphans => orphans::requeue(self, steps, &targets),
            Phase::Fields => {
                self.repair_abandoned(&targets, Scope::Everything, fields::change_each)
            }
            Phase::Drafts => self.repair_abandoned(&targets, Scope::Everything, clear::<Drafts>),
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
        let description = format!("break {}", text::of_path(&lock.path));
        let step = Step { action: Action::RemoveLock(lock.clone()), description };
        Ok(step.report_result(clear::<Locks>(self, &[proof]).remove(0).map(|()| None)))
    }
}

//! The only code that writes to a run.
//!
//! Each repair tests its finding again, writes to the journal, and only then acts.

mod command;
mod counters;
mod doctor_lock;
mod drafts;
pub(crate) mod journal;
mod locks;
mod orphans;
mod pipeline_locks;
mod plan;
pub(crate) mod restore;
mod state_file;
pub(crate) mod undo;

pub(crate) use plan::{Phase, Step, plan};

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use crate::base::{Error, text};
use crate::model::{
    Action, Environment, Leftover, LeftoverVerdict, Options, RepairOutcome, RepairReport, Run,
};
use crate::observe::{self, Observer, Scope};
use crate::sys::{interrupt, read};
use doctor_lock::DoctorLock;
use journal::{Journal, Occasion};

/// Is told what is about to be done, and may wait or abort.
pub(crate) type Consent<'a> = &'a mut dyn FnMut(&[String]) -> Result<(), Error>;

/// Why a repair was not applied.
#[derive(Debug, Clone)]
enum NotApplied {
    NotNeeded,
    Deferred(String),
    Failed(String),
    Interrupted(u8),
}

/// Applied, with new words for it if they differ from the plan's.
type Applied = Result<Option<String>, NotApplied>;

impl From<Error> for NotApplied {
    fn from(error: Error) -> Self {
        match error {
            Error::Interrupted(signal) => Self::Interrupted(signal),
            other => Self::Failed(other.to_string()),
        }
    }
}

impl From<NotApplied> for Error {
    fn from(stop: NotApplied) -> Self {
        match stop {
            NotApplied::Interrupted(signal) => Self::Interrupted(signal),
            other => Self::Refused(other.to_string()),
        }
    }
}

impl fmt::Display for NotApplied {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::NotNeeded => "the run has moved on",
            Self::Deferred(reason) | Self::Failed(reason) => reason,
            Self::Interrupted(_) => "interrupted",
        })
    }
}

/// Turns an I/O error into a failure that names the file.
fn failure_at(path: &Path) -> impl FnOnce(io::Error) -> NotApplied {
    move |error| NotApplied::Failed(format!("{}: {error}", text::of_path(path)))
}

fn stay_inside(run: &Run, folder: &Path) -> Result<(), NotApplied> {
    if read::is_linked_outside(run.path(), folder) {
        return Err(NotApplied::Failed(format!(
            "a symlink takes {} out of the run",
            text::of_path(folder)
        )));
    }
    Ok(())
}

/// One doctor's turn at a run.
pub(crate) struct Repairer<'a> {
    run: &'a Run,
    options: &'a Options,
    environment: Arc<Environment>,
    journal: Journal<'a>,
    doctor_lock: DoctorLock,
}

impl<'a> Repairer<'a> {
    /// Waits for other doctors. `Error::Refused` means that one of them took too long.
    pub fn begin(
        run: &'a Run,
        options: &'a Options,
        environment: Arc<Environment>,
        occasion: Occasion,
    ) -> Result<Self, Error> {
        let doctor_lock = DoctorLock::take(run, environment.out_of_sight.is_some())?;
        Ok(Self { run, options, environment, journal: Journal::new(run, occasion), doctor_lock })
    }

    pub fn observer(&self, scope: Scope) -> Observer<'a> {
        Observer::new(self.run, self.options, self.environment.clone(), scope)
            .with_doctor_lock(self.doctor_lock.is_exclusive)
    }

    /// Applies the steps of one phase. One that fails does not stop the others.
    pub fn apply(&mut self, phase: Phase, steps: &[Step]) -> Result<Vec<RepairReport>, Error> {
        let _deferral = interrupt::Deferral::begin();
        let actions: Vec<&Action> = steps.iter().map(|step| &step.action).collect();
        let targets: Vec<&Leftover> =
            actions.iter().filter_map(|action| plan::target(action)).collect();
        let results = match phase {
            Phase::Locks => self.each_abandoned(&targets, Scope::Locks, locks::remove),
            Phase::Orphans => orphans::requeue(self, &targets),
            Phase::Drafts => self.each_abandoned(&targets, Scope::Everything, drafts::clear),
            Phase::Counters => vec![counters::rebuild(self)],
            Phase::Commands => actions.iter().map(|action| command::run(self, action)).collect(),
        };
        interrupt::check()?;
        Ok(steps.iter().zip(results).map(|(step, result)| report(step, result)).collect())
    }

    pub fn finish(self) {
        self.journal.close();
    }

    /// For each, its verdict if it is still the same entry and still has no owner.
    fn judge_again(
        &self,
        targets: &[&Leftover],
        scope: Scope,
    ) -> Vec<Result<LeftoverVerdict, NotApplied>> {
        let observer = self.observer(scope);
        let queue_state = observe::read_queue_state(self.run, scope);
        let found: Vec<Leftover> = targets.iter().map(|target| (*target).clone()).collect();
        let judged =
            observer.judge(&queue_state, &found, &observer.scan(), !self.doctor_lock.is_exclusive);
        let confirm = |judged: LeftoverVerdict| {
            self.confirm_unchanged(&judged.found)?;
            judged.is_abandoned().then_some(judged).ok_or(NotApplied::NotNeeded)
        };
        judged.into_iter().map(confirm).collect()
    }

    fn confirm_unchanged(&self, found: &Leftover) -> Result<(), NotApplied> {
        let now = observe::look_again(self.run, found);
        (now.present() == Some(found)).then_some(()).ok_or(NotApplied::NotNeeded)?;
        stay_inside(self.run, found.folder())
    }

    fn each_abandoned(
        &mut self,
        targets: &[&Leftover],
        scope: Scope,
        repair: fn(&mut Self, &LeftoverVerdict) -> Result<(), NotApplied>,
    ) -> Vec<Applied> {
        let judged = self.judge_again(targets, scope).into_iter();
        let apply = |judged: Result<LeftoverVerdict, NotApplied>| {
            interrupt::check()?;
            repair(self, &judged?).map(|()| None)
        };
        judged.map(apply).collect()
    }

    /// For `undo` and `restore`, which need the pipeline's locks.
    fn remove_stale_locks(&mut self) -> Result<(), NotApplied> {
        let snapshot = self.observer(Scope::Locks).look();
        let stale = snapshot.leftovers.iter().filter(|lock| lock.is_abandoned());
        let needed = self.run.layout().write_locks();
        for lock in stale.filter(|lock| needed.iter().any(|path| path.path() == lock.found.path)) {
            if lock.found.rule(self.run.layout()).is_some_and(|rule| rule.repair.is_some()) {
                locks::remove(self, lock)?;
            }
        }
        Ok(())
    }
}

fn report(step: &Step, result: Applied) -> RepairReport {
    let outcome = match &result {
        Ok(_) => RepairOutcome::Applied,
        Err(NotApplied::NotNeeded) => RepairOutcome::NotNeeded,
        Err(NotApplied::Deferred(_) | NotApplied::Interrupted(_)) => RepairOutcome::Deferred,
        Err(NotApplied::Failed(_)) => RepairOutcome::Failed,
    };
    let mut report = step.report(outcome, result.as_ref().err().map(NotApplied::to_string));
    if let Ok(Some(description)) = result {
        report.description = description;
    }
    report
}

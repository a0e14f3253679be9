//! The only code that writes to a run.
//!
//! Each repair tests its finding again, writes to the journal, and only then acts.

mod command;
mod counters;
mod drafts;
mod held;
pub(crate) mod journal;
mod locks;
mod orphans;
mod plan;
pub(crate) mod restore;
mod state_file;
mod turn;
pub(crate) mod undo;

pub(crate) use plan::{Stage, Step, plan};

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use crate::base::text;
use crate::finding::Action;
use crate::judge::Judged;
use crate::observe::{self, Observer, Scope, Surroundings};
use crate::snapshot::Leftover;
use crate::sys::{interrupt, read};
use crate::{Error, Options, RepairOutcome, RepairReport, Run};
use journal::{Journal, Occasion};
use turn::Turn;

/// Is told what is about to be done, and may wait or abort.
pub(crate) type Consent<'a> = &'a mut dyn FnMut(&[String]) -> Result<(), Error>;

/// Why a repair was not applied.
#[derive(Debug, Clone)]
enum Stop {
    NotNeeded,
    Deferred(String),
    Failed(String),
    Interrupted(u8),
}

/// Applied, with new words for it if they differ from the plan's.
type Applied = Result<Option<String>, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error {
            Error::Interrupted(signal) => Self::Interrupted(signal),
            other => Self::Failed(other.to_string()),
        }
    }
}

impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Interrupted(signal) => Self::Interrupted(signal),
            other => Self::Refused(other.to_string()),
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::NotNeeded => "the run has moved on",
            Self::Deferred(reason) | Self::Failed(reason) => reason,
            Self::Interrupted(_) => "interrupted",
        })
    }
}

/// Turns an I/O error into a failure that names the file.
fn failure_at(path: &Path) -> impl FnOnce(io::Error) -> Stop {
    move |error| Stop::Failed(format!("{}: {error}", text::of_path(path)))
}

fn stay_inside(run: &Run, folder: &Path) -> Result<(), Stop> {
    if read::is_linked_outside(run.path(), folder) {
        return Err(Stop::Failed(format!(
            "a symlink takes {} out of the run",
            text::of_path(folder)
        )));
    }
    Ok(())
}

/// One doctor's turn at a run.
pub(crate) struct Operation<'a> {
    run: &'a Run,
    options: &'a Options,
    surroundings: Arc<Surroundings>,
    journal: Journal<'a>,
    turn: Turn,
}

impl<'a> Operation<'a> {
    /// Waits for other doctors. `Error::Refused` means that one of them took too long.
    pub fn begin(
        run: &'a Run,
        options: &'a Options,
        surroundings: Arc<Surroundings>,
        occasion: Occasion,
    ) -> Result<Self, Error> {
        let turn = Turn::take(run, surroundings.out_of_sight.is_some())?;
        Ok(Self { run, options, surroundings, journal: Journal::new(run, occasion), turn })
    }

    pub fn observer(&self, scope: Scope) -> Observer<'a> {
        Observer::new(self.run, self.options, self.surroundings.clone(), scope)
            .with_turn(self.turn.is_exclusive)
    }

    /// Applies the steps of one stage. One that fails does not stop the others.
    pub fn apply(&mut self, stage: Stage, steps: &[Step]) -> Result<Vec<RepairReport>, Error> {
        let _shield = interrupt::Shield::raise();
        let actions: Vec<&Action> = steps.iter().map(|step| &step.action).collect();
        let targets: Vec<&Leftover> =
            actions.iter().filter_map(|action| plan::target(action)).collect();
        let results = match stage {
            Stage::Locks => self.each_abandoned(&targets, Scope::Locks, locks::remove),
            Stage::Orphans => orphans::requeue(self, &targets),
            Stage::Drafts => self.each_abandoned(&targets, Scope::Everything, drafts::clear),
            Stage::Counters => vec![counters::rebuild(self)],
            Stage::Commands => actions.iter().map(|action| command::run(self, action)).collect(),
        };
        interrupt::check()?;
        Ok(steps.iter().zip(results).map(|(step, result)| report(step, result)).collect())
    }

    pub fn finish(self) {
        self.journal.close();
    }

    /// For each, its verdict if it is still the same entry and still has no owner.
    fn judge_again(&self, targets: &[&Leftover], scope: Scope) -> Vec<Result<Judged, Stop>> {
        let observer = self.observer(scope);
        let flow = observe::read_flow(self.run, scope);
        let found: Vec<Leftover> = targets.iter().map(|target| (*target).clone()).collect();
        let judged = observer.judge(&flow, &found, &observer.scan(), !self.turn.is_exclusive);
        let confirm = |judged: Judged| {
            self.confirm_unchanged(&judged.found)?;
            judged.is_abandoned().then_some(judged).ok_or(Stop::NotNeeded)
        };
        judged.into_iter().map(confirm).collect()
    }

    fn confirm_unchanged(&self, found: &Leftover) -> Result<(), Stop> {
        let now = observe::look_again(self.run, found);
        (now.present() == Some(found)).then_some(()).ok_or(Stop::NotNeeded)?;
        stay_inside(self.run, found.folder())
    }

    fn each_abandoned(
        &mut self,
        targets: &[&Leftover],
        scope: Scope,
        repair: fn(&mut Self, &Judged) -> Result<(), Stop>,
    ) -> Vec<Applied> {
        let judged = self.judge_again(targets, scope).into_iter();
        let apply = |judged: Result<Judged, Stop>| {
            interrupt::check()?;
            repair(self, &judged?).map(|()| None)
        };
        judged.map(apply).collect()
    }

    /// For `undo` and `restore`, which need the pipeline's locks.
    fn remove_stale_locks(&mut self) -> Result<(), Stop> {
        let seen = self.observer(Scope::Locks).look();
        let stale = seen.leftovers.iter().filter(|lock| lock.is_abandoned());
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
        Err(Stop::NotNeeded) => RepairOutcome::NotNeeded,
        Err(Stop::Deferred(_) | Stop::Interrupted(_)) => RepairOutcome::Deferred,
        Err(Stop::Failed(_)) => RepairOutcome::Failed,
    };
    let mut report = step.report(outcome, result.as_ref().err().map(Stop::to_string));
    if let Ok(Some(description)) = result {
        report.description = description;
    }
    report
}

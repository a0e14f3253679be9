//! Starts a keeper in the background, and stops one.

use std::process::Command;
use std::time::Duration;

use crate::base::{Error, text, time};
use crate::doctor::Doctor;
use crate::model::{KeepOptions, KeeperReport, KeeperState, Run};
use crate::observe::{callers_variable, keeper_facts};
use crate::repairs::Consent;
use crate::sys::{child, progress};
use crate::workers::{ask_keeper_to_stop, launch};

const POLL: Duration = Duration::from_millis(20);
/// A keeper may wait 2 min for another doctor, and a minute for `--notify`.
const LONGEST_WAIT: Duration = Duration::from_secs(240);

impl Doctor {
    pub(crate) fn keeper_of(&self, run: &Run) -> Option<KeeperReport> {
        keeper_facts(&*self.system, run).status.map(|status| status.report)
    }

    /// Returns once the keeper has begun, with its pid.
    pub(crate) fn keep_detached(
        &self,
        run: &Run,
        options: &KeepOptions,
        consent: Consent<'_>,
    ) -> Result<u32, Error> {
        let (_, snapshot, plan) = self.plan_keeping(run, options)?;
        if snapshot.facts.keeper.is_alive {
            return Err(Error::Refused("the run has a keeper already".to_owned()));
        }
        // A keeper would pause, and in the background nobody would see that.
        if let Some(program) = options.command.first().filter(|word| !child::can_start(word)) {
            return Err(Error::Usage(format!(
                "{} is no program that can be started from the current folder",
                text::of_path(program.as_ref())
            )));
        }
        consent(&plan)?;
        let before = snapshot.facts.keeper.status.as_ref().map(|status| status.updated);
        let has_begun = || {
            keeper_facts(&*self.system, run)
                .status
                .is_some_and(|status| Some(status.updated) != before)
        };
        let Some(program) = &self.options.program else {
            // A program that embeds the library is no `health`. Its workers outlive it, as those of a killed keeper do.
            let (doctor, run, options) =
                (Self::new(self.options.clone()), run.clone(), options.clone());
            let keeper = std::thread::spawn(move || doctor.keep(&run, &options, |_| ()));
            self.wait_until("starting the keeper", || has_begun() || keeper.is_finished())?;
            return Ok(self.system.host().doctor_pid);
        };
        let mut command = Command::new(program);
        command.args(self.keeper_arguments(run, options)).envs([callers_variable(&*self.system)]);
        let mut keeper = launch::start_keeper(run, command)
            .map_err(|error| Error::Refused(format!("the keeper cannot be started: {error}")))?;
        self.wait_until("starting the keeper", || {
            has_begun() || !matches!(keeper.process.try_wait(), Ok(None))
        })?;
        match has_begun() {
            true => Ok(keeper.process.id()),
            false => {
                Err(Error::Refused(format!("the keeper did not start: {}", keeper.output().trim())))
            }
        }
    }

    /// Ends the run's keeper as TERM does, and waits until it has put its workers' items back.
    /// Returns whether there was one.
    pub fn stop(&self, run: &Run) -> Result<bool, Error> {
        let facts = || keeper_facts(&*self.system, run);
        let is_at_work = || {
            facts().status.is_none_or(|status| {
                matches!(status.report.state, KeeperState::Running | KeeperState::Paused)
            })
        };
        if !facts().is_alive {
            return Ok(false);
        }
        ask_keeper_to_stop(run)?;
        // A filesystem with no locks shows a keeper for ever, so there its status tells.
        self.wait_until("waiting for the keeper to stop", || !facts().is_alive || !is_at_work())?;
        self.wait_until_for(Duration::from_secs(2), || !facts().is_alive)?;
        Ok(true)
    }

    fn wait_until(&self, what: &'static str, is_done: impl FnMut() -> bool) -> Result<(), Error> {
        let is_done = progress::during(what, || self.wait_until_for(LONGEST_WAIT, is_done))?;
        is_done.then_some(()).ok_or_else(|| {
            Error::Refused(format!("the keeper has not answered in {}", time::exact(LONGEST_WAIT)))
        })
    }

    /// Returns false if the time ran out.
    pub(in crate::doctor) fn wait_until_for(
        &self,
        limit: Duration,
        mut is_done: impl FnMut() -> bool,
    ) -> Result<bool, Error> {
        let deadline = self.system.monotonic() + limit;
        while !is_done() {
            if self.system.monotonic() >= deadline {
                return Ok(false);
            }
            self.system.sleep(POLL)?;
        }
        Ok(true)
    }
}

//! The operations that front ends and embedding programs call, one per file.

mod all;
mod batches;
mod check_layout;
mod commands;
mod config;
mod data_folder;
mod diagnose;
mod explain;
mod find;
mod fix;
mod heal;
mod init;
mod keep;
mod log;
mod next;
mod open;
mod probe;
#[cfg(feature = "network")]
mod recent;
mod recover;
mod rehearse;
mod restore;
mod retry;
mod sharing;
#[cfg(feature = "network")]
mod survey;
mod sweep;
mod undo;
mod untrusted;
pub(crate) mod workers;

pub(crate) use crate::repairs::journal::{JournalEntry, Operation};
pub(crate) use check_layout::check_layout;
#[cfg(test)]
pub(crate) use config::Config;
pub(crate) use explain::{Explanation, checks, explain};
pub(crate) use find::{Finder, FoundRuns, OTHER_WAYS, RunSearch, find_or_guess_run, find_run};
pub(crate) use init::init;
pub(crate) use keep::{KeepFrontEnd, KeeperUpdate};
#[cfg(feature = "network")]
pub(crate) use probe::login;
pub(crate) use probe::{load_targets, probe};
#[cfg(feature = "network")]
pub(crate) use recent::Recent;
pub(crate) use rehearse::{RehearsalUpdate, rehearse};
pub(crate) use retry::RetryChoice;
#[cfg(feature = "network")]
pub(crate) use survey::Survey;
pub(crate) use sweep::{SweepMode, sweep};
pub(crate) use undo::NumberedEntry;

use std::sync::Arc;

use crate::base::Error;
use crate::base::spelling::suggestion;
use crate::checks::{self, Check, Need};
use crate::model::{Environment, Finding, Options, Run, Snapshot};
use crate::observe::Observer;
use crate::sys::{RealSystem, System};

/// Examines and repairs runs.
pub struct Doctor {
    options: Options,
    checks: Vec<Box<dyn Check>>,
    system: Arc<dyn System>,
}

impl Doctor {
    /// A doctor with the built-in checks.
    pub fn new(options: Options) -> Self {
        Self::on(Arc::new(RealSystem), options)
    }

    pub(crate) fn on(system: Arc<dyn System>, options: Options) -> Self {
        Self { checks: checks::registry(&options), options, system }
    }

    /// Adds a check of your own, after the built-in ones.
    ///
    /// ```
    /// use run_health::{Check, Doctor, Finding, Options, Outcome, Run, Severity, Snapshot};
    ///
    /// struct NoFailures;
    ///
    /// impl Check for NoFailures {
    ///     fn id(&self) -> &str {
    ///         "no-failures"
    ///     }
    ///
    ///     fn title(&self) -> &str {
    ///         "failed topics"
    ///     }
    ///
    ///     fn examine(&self, snapshot: &Snapshot) -> Outcome {
    ///         let Some(failed) = snapshot.items("topics/failed") else {
    ///             return Outcome::unknown("topics/failed cannot be read");
    ///         };
    ///         let message = |name: &std::ffi::OsStr| format!("{} failed", name.display());
    ///         failed.map(|name| Finding::new("failed-topic", Severity::Warn, message(name))).collect()
    ///     }
    /// }
    ///
    /// let doctor = Doctor::new(Options::default()).register(NoFailures);
    /// let report = doctor.diagnose(&Run::open("testdata/healthy")?)?;
    ///
    /// let findings = &report.check("no-failures").unwrap().findings;
    /// assert_eq!(findings[0].message, "T003__p2__refunds-by-region.md failed");
    /// assert_eq!(report.exit_code, 1);
    /// # Ok::<(), run_health::Error>(())
    /// ```
    #[must_use]
    pub fn register(mut self, check: impl Check + 'static) -> Self {
        self.checks.push(Box::new(check));
        self
    }

    pub(crate) fn validate_selection(&self) -> Result<(), Error> {
        let known = || self.checks.iter().map(|check| check.id());
        let mut named = self.options.only.iter().chain(&self.options.skip);
        named.find(|id| !known().any(|known_id| known_id == *id)).map_or(Ok(()), |id| {
            Err(Error::Usage(format!("there is no check `{id}`{}", suggestion(id, known()))))
        })
    }

    /// Whether any selected check has this need.
    fn needs(&self, need: Need) -> bool {
        self.checks
            .iter()
            .any(|check| check.needs() == Some(need) && self.options.selects(check.id()))
    }

    /// The findings of the selected checks in one snapshot.
    fn findings_in(&self, snapshot: &Snapshot) -> Vec<Finding> {
        let checks = self.checks.iter().filter(|check| {
            check.applies_to(snapshot.layout()) && self.options.selects(check.id())
        });
        checks.flat_map(|check| check.examine(snapshot).findings).collect()
    }

    /// Runs neither the probes nor the smoke test.
    fn observer_without_probes<'a>(&'a self, run: &'a Run) -> Observer<'a> {
        let environment = Environment::read(&*self.system, run, &self.options);
        Observer::new(&*self.system, run, &self.options, Arc::new(environment))
    }
}

//! Removes stale locks, and touches nothing else.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use super::Doctor;
use crate::base::{Error, text};
use crate::model::{Report, Run, Status};
use crate::observe::Scope;
use crate::repairs::Repairer;
use crate::repairs::journal::Operation;

impl Doctor {
    /// Removes stale locks at once, and touches nothing else. The report covers only the locks. Its
    /// exit code is 0 unless a removal failed, or a remaining lock is a warning or worse.
    pub fn heal(&self, run: &Run) -> Result<Report, Error> {
        self.repair(
            self.observer_without_probes(run),
            Operation::Heal,
            &HashSet::new(),
            &mut |_| Ok(()),
        )
        .map(with_heal_exit_code)
    }

    /// Removes this one lock whatever its age, and journals that as the operator's decision. `path`
    /// is relative to the run's folder. If the lock's holder is alive and is using the run, the
    /// result is [`Error::Refused`].
    pub fn break_lock(&self, run: &Run, path: &Path) -> Result<Report, Error> {
        let path: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
        let mut repairer = Repairer::begin(self.observer_without_probes(run), Operation::Heal)?;
        let locks = repairer.observer.read(Scope::Locks).leftovers;
        let Some(lock) = locks.iter().find(|lock| lock.key() == path) else {
            let known: Vec<String> = locks.iter().map(|lock| lock.shown()).collect();
            let known = if known.is_empty() {
                "it has none now".to_owned()
            } else {
                format!("it has {}", text::listed(&known))
            };
            return Err(Error::Usage(format!(
                "{} is not a lock of this run; {known}",
                text::of_path(&path)
            )));
        };
        let repair = repairer.break_lock(lock)?;
        Ok(with_heal_exit_code(
            self.examine(&repairer.observer, Scope::Locks)?.with_repairs(vec![repair]),
        ))
    }
}

/// A lock that cannot be judged does not stop a run from being resumed.
fn with_heal_exit_code(report: Report) -> Report {
    Report {
        exit_code: if report.status == Status::Unknown { 0 } else { report.exit_code },
        ..report
    }
}

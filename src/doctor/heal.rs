//! Removes stale locks, and touches nothing else.

use super::Doctor;
use crate::base::Error;
use crate::model::{Report, Run, Status};
use crate::observe::Scope;

impl Doctor {
    /// Removes stale locks at once, and touches nothing else. The report has only the locks, and
    /// its exit code is 0 unless one is left that is a warning or worse.
    pub fn heal(&self, run: &Run) -> Result<Report, Error> {
        let mut report = self.repair(self.plain_observer(run), Scope::Locks, &mut |_| Ok(()))?;
        if report.status == Status::Unknown {
            report.exit_code = 0;
        }
        Ok(report)
    }
}

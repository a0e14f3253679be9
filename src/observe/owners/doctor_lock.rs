//! Whether another doctor is repairing the run.

use crate::model::Run;
use crate::sys::{FileKind, System};

/// Doctors lock the run's folder, which works on a full disk, but only a lock on a file works
/// across hosts.
pub(crate) const DOCTOR_LOCK_FILE: &str = ".health/turn.lock";

/// Also true if the filesystem has no locks, because the lock cannot be shown to be free.
pub(crate) fn is_taken(system: &dyn System, run: &Run) -> bool {
    let file = run.path().join(DOCTOR_LOCK_FILE);
    system.is_locked(run.path()) || (system.is(FileKind::File, &file) && system.is_locked(&file))
}

//! Whether another doctor is repairing the run.

use crate::model::Run;
use crate::sys::{FileKind, System};

/// The run's folder can be locked on a full disk, but only a file can be locked across hosts.
pub(crate) const DOCTOR_LOCK_FILE: &str = ".health/turn.lock";

/// Also true where the filesystem has no locks, since then nothing shows that it is free.
pub(crate) fn is_taken(system: &dyn System, run: &Run) -> bool {
    let file = run.path().join(DOCTOR_LOCK_FILE);
    system.is_locked(run.path()) || (system.is(FileKind::File, &file) && system.is_locked(&file))
}

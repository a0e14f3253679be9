//! Whether another doctor is repairing the run.
//!
//! A doctor holds kernel locks for its turn, which end with its process however that ends.

use std::fs::File;
use std::path::PathBuf;

use fs4::FileExt;

use crate::model::Run;
use crate::sys::read;

/// The run's folder can be locked on a full disk, but only a file can be locked across hosts.
pub(crate) fn lock_file(run: &Run) -> PathBuf {
    run.doctor_folder().join("turn.lock")
}

/// Also true where the filesystem has no locks, since then nothing shows that it is free.
pub(super) fn is_taken(run: &Run) -> bool {
    let is_locked = |file: &File| FileExt::try_lock_shared(file).is_err();
    File::open(run.path()).is_ok_and(|folder| cfg!(unix) && is_locked(&folder))
        || read::open(&lock_file(run)).present().is_some_and(|(file, _)| is_locked(file))
}

//! Kernel locks on files, which end with their process however that ends.

use std::fs::File;
use std::time::Duration;

use fs4::{FileExt, TryLockError};

use crate::base::Error;

const POLL: Duration = Duration::from_millis(4);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LockAttempt {
    Taken,
    Busy,
    /// The filesystem has no locks.
    Unsupported,
}

/// Once taken, it is held until it is dropped.
pub trait FileLock {
    fn try_take(&self) -> LockAttempt;
}

impl FileLock for File {
    fn try_take(&self) -> LockAttempt {
        match FileExt::try_lock(self) {
            Ok(()) => LockAttempt::Taken,
            Err(TryLockError::WouldBlock) => LockAttempt::Busy,
            Err(TryLockError::Error(_)) => LockAttempt::Unsupported,
        }
    }
}

/// Gives `Busy` if the lock is still another's after `timeout`.
pub fn wait_for_lock(
    lock: &dyn FileLock,
    timeout: Duration,
    sleep: impl Fn(Duration) -> Result<(), Error>,
) -> Result<LockAttempt, Error> {
    let mut waited = Duration::ZERO;
    loop {
        match lock.try_take() {
            LockAttempt::Busy if waited < timeout => sleep(POLL)?,
            attempt => return Ok(attempt),
        }
        waited += POLL;
    }
}

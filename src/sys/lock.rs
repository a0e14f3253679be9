//! Advisory file locks, which the kernel releases when their process exits or is killed.

use std::fs::File;
use std::time::Duration;

use fs4::{FileExt, TryLockError};

use crate::base::Error;

const POLL: Duration = Duration::from_millis(4);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LockAttempt {
    Taken,
    Busy,
    /// The filesystem does not support locks.
    Unsupported,
}

/// A lock that is released on drop.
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

/// Returns `Busy` if another process still holds the lock after `timeout`.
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

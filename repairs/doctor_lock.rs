//! The lock that lets only one doctor at a time repair a run.

use std::time::Duration;

use super::run_folder::RunFolder;
use crate::base::{Error, time};
use crate::observe::DOCTOR_LOCK_FILE;
use crate::sys::{FileLock, LockAttempt, progress, wait_for_lock};

const DOCTOR_LOCK_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) struct DoctorLock {
    _locks: Vec<Box<dyn FileLock>>,
    /// False if the filesystem does not support locks.
    pub is_exclusive: bool,
}

impl DoctorLock {
    pub fn take(folder: &RunFolder<'_>, across_hosts: bool) -> Result<Self, Error> {
        let mut locks = Vec::from_iter(folder.writer.open_lock(None));
        if (across_hosts || locks.is_empty())
            && folder.run.outside_journal.is_none()
            && folder.doctor_folder("").is_ok()
        {
            locks.extend(folder.writer.open_lock(Some(DOCTOR_LOCK_FILE.as_ref())));
        }
        let mut is_exclusive = false;
        for lock in &locks {
            let wait =
                || wait_for_lock(&**lock, DOCTOR_LOCK_TIMEOUT, |pause| folder.system.sleep(pause));
            let attempt = progress::during("waiting for another doctor", wait)?;
            if attempt == LockAttempt::Busy {
                let waited = time::exact(DOCTOR_LOCK_TIMEOUT);
                return Err(Error::Refused(format!(
                    "another doctor has been repairing this run for over {waited}"
                )));
            }
            is_exclusive = attempt == LockAttempt::Taken;
        }
        if is_exclusive {
            folder.remove_stale_temp_entries();
        }
        Ok(Self { _locks: locks, is_exclusive })
    }
}

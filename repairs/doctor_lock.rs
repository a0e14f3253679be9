//! Doctors take turns at a run.

use std::fs::File;
use std::time::{Duration, Instant};

use fs4::{FileExt, TryLockError};

use crate::base::{Error, time};
use crate::model::Run;
use crate::observe::doctor_lock::lock_file;
use crate::sys::{interrupt, progress, write};

const DOCTOR_LOCK_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) struct DoctorLock {
    _locked: Vec<File>,
    /// False on a filesystem that has no locks.
    pub is_exclusive: bool,
}

impl DoctorLock {
    pub fn take(run: &Run, across_hosts: bool) -> Result<Self, Error> {
        let mut files: Vec<File> =
            File::open(run.path()).into_iter().filter(|_| cfg!(unix)).collect();
        if (across_hosts || files.is_empty()) && super::journal::doctor_folder(run).is_ok() {
            files.extend(write::open_to_append(&lock_file(run)));
        }
        let deadline = Instant::now() + DOCTOR_LOCK_TIMEOUT;
        let wait =
            || files.iter().map(|file| lock(file, deadline)).collect::<Result<Vec<bool>, Error>>();
        let is_exclusive =
            progress::during("waiting for another doctor", wait)?.last() == Some(&true);
        if is_exclusive {
            super::journal::sweep_own_drafts(run);
        }
        Ok(Self { _locked: files, is_exclusive })
    }
}

fn lock(file: &File, deadline: Instant) -> Result<bool, Error> {
    loop {
        match FileExt::try_lock(file) {
            Ok(()) => return Ok(true),
            Err(TryLockError::Error(_)) => return Ok(false),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                interrupt::sleep(Duration::from_millis(10))?
            }
            Err(TryLockError::WouldBlock) => {
                let waited = time::exact(DOCTOR_LOCK_TIMEOUT);
                return Err(Error::Refused(format!(
                    "another doctor has had this run for over {waited}"
                )));
            }
        }
    }
}

//! The outcome of a repair.

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::base::{Error, text};
use crate::model::{RepairOutcome, RepairReport};

/// Why a repair was not applied.
#[derive(Debug, Clone)]
pub(super) enum NotApplied {
    NotNeeded,
    Deferred(String),
    Failed(String),
    /// The disk is full or the quota is exceeded.
    DiskFull(String),
    Interrupted(u8),
}

/// `Ok` holds a new description of the repair if the planned one no longer fits.
pub(super) type Applied = Result<Option<String>, NotApplied>;

impl From<Error> for NotApplied {
    fn from(error: Error) -> Self {
        match error {
            Error::Interrupted(signal) => Self::Interrupted(signal),
            other => Self::Failed(other.to_string()),
        }
    }
}

impl From<NotApplied> for Error {
    fn from(not_applied: NotApplied) -> Self {
        match not_applied {
            NotApplied::Interrupted(signal) => Self::Interrupted(signal),
            other => Self::Refused(other.to_string()),
        }
    }
}

impl fmt::Display for NotApplied {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::NotNeeded => "the run has moved on",
            Self::Deferred(reason) | Self::Failed(reason) | Self::DiskFull(reason) => reason,
            Self::Interrupted(_) => "interrupted",
        })
    }
}

/// Turns an I/O error into a failure that names the file.
pub(super) fn failure_at(path: &Path) -> impl FnOnce(io::Error) -> NotApplied {
    move |error| {
        let reason = format!("{}: {error}", text::of_path(path));
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => NotApplied::DiskFull(reason),
            _ => NotApplied::Failed(reason),
        }
    }
}

/// Adds the outcome to the report of a planned repair.
pub(super) fn with_outcome(planned: RepairReport, result: Applied) -> RepairReport {
    let outcome = match &result {
        Ok(_) => RepairOutcome::Applied,
        Err(NotApplied::NotNeeded) => RepairOutcome::NotNeeded,
        Err(NotApplied::Deferred(_) | NotApplied::Interrupted(_)) => RepairOutcome::Deferred,
        Err(NotApplied::Failed(_) | NotApplied::DiskFull(_)) => RepairOutcome::Failed,
    };
    let mut report = RepairReport {
        outcome,
        reason: result.as_ref().err().map(NotApplied::to_string),
        ..planned
    };
    if let Ok(Some(description)) = result {
        report.description = description;
    }
    report
}

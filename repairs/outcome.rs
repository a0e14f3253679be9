//! Why a repair was not applied.

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::base::{Error, text};

/// Why a repair was not applied.
#[derive(Debug, Clone)]
pub(super) enum NotApplied {
    NotNeeded,
    Deferred(String),
    Failed(String),
    /// It failed for want of space or quota.
    DiskFull(String),
    Interrupted(u8),
}

/// Applied, with new words for it if they differ from the plan's.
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
    fn from(stop: NotApplied) -> Self {
        match stop {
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

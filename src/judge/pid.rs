//! Decides whether a recorded pid still belongs to the same process.

use std::time::SystemTime;

use crate::model::{CurrentPid, ProcessId};

/// What was recorded with a pid.
#[derive(Debug, Clone, Copy)]
pub(crate) enum PidRecord {
    /// The start of its process.
    Start(ProcessId),
    /// Only when the pid was written. Its process must be older than that.
    WrittenAt(SystemTime),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PidVerdict {
    Same,
    /// The wall clock gives its process another start. A clock jump looks the same, so this is not proof.
    SeemsReused,
    /// The start ticks differ, and no clock jump changes those.
    Reused,
    /// A process has the pid, but the process table does not show it.
    Hidden,
    Ended,
}

pub(crate) fn judge_pid(record: PidRecord, current: CurrentPid<'_>) -> PidVerdict {
    let Some(process) = current.process else {
        return if current.is_unlisted { PidVerdict::Hidden } else { PidVerdict::Ended };
    };
    let start_fits = match record {
        PidRecord::WrittenAt(written) => !process.started_clearly_after(written),
        PidRecord::Start(id) => match id.start_ticks.zip(current.start_ticks) {
            Some((recorded, current)) if recorded != current => return PidVerdict::Reused,
            Some(_) => true,
            None => process.started_at(id.started_at.0),
        },
    };
    if start_fits { PidVerdict::Same } else { PidVerdict::SeemsReused }
}

//! Decides whether a recorded pid still belongs to the same process.

use std::time::SystemTime;

use crate::model::{CurrentPid, ProcessId};

/// What was recorded with a pid.
#[derive(Debug, Clone, Copy)]
pub(crate) enum PidRecord {
    /// The start time of the process.
    Start(ProcessId),
    /// Only the time at which the pid was written. The process must have started before that.
    WrittenAt(SystemTime),
    /// The start in clock ticks. Where the system has none, the time at which it was written counts.
    Ticks(u64, SystemTime),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PidVerdict {
    Same,
    /// The wall-clock start time differs. That does not prove pid reuse, because a clock jump looks
    /// the same.
    SeemsReused,
    /// The start ticks differ. A clock jump does not change them, so the pid was reused.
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
        PidRecord::Ticks(recorded, _) if current.start_ticks == Some(recorded) => true,
        PidRecord::Ticks(..) if current.start_ticks.is_some() => return PidVerdict::Reused,
        PidRecord::WrittenAt(written) | PidRecord::Ticks(_, written) => {
            !process.started_clearly_after(written)
        }
        PidRecord::Start(id) => match id.start_ticks.zip(current.start_ticks) {
            Some((recorded, current)) if recorded != current => return PidVerdict::Reused,
            Some(_) => true,
            None => process.started_at(id.started_at.0),
        },
    };
    if start_fits { PidVerdict::Same } else { PidVerdict::SeemsReused }
}

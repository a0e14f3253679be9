//! What is stored about one worker.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::WorkerState;
use crate::base::Unreadable;
use crate::base::time::{self, Moment};
use crate::sys::Host;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct WorkerRecord {
    /// None for a worker that was only supervised.
    pub registration: Option<Registration>,
    #[serde(default)]
    pub nudges: u64,
    #[serde(default)]
    pub escalations: u64,
    #[serde(default, rename = "rung")]
    pub escalation: Escalation,
    /// The process that `--kill-stuck` has ended, whose end is therefore no crash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub killed_pid: Option<u32>,
    #[serde(default)]
    pub history: Vec<WorkerEvent>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Registration {
    pub kind: String,
    pub host: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine_id: Option<String>,
    /// Records of older releases have none.
    pub boot_id: Option<String>,
    pub pid_namespace: Option<String>,
    pub process: Option<ProcessId>,
    /// The `exec` process that sends the worker's heartbeats.
    pub wrapper: Option<ProcessId>,
    #[serde(default)]
    pub restarts: bool,
    pub interval_s: f64,
    pub started_at: Moment,
    pub last_heartbeat: Moment,
    pub last_progress: Moment,
    pub task: Option<String>,
    /// The ctime of the item in `task`, if `exec` saw its command hold that item.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claimed_at: Option<Moment>,
    /// The id of the keeper's worker that stands for this one, as `srun` does for its remote task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_by: Option<String>,
    pub phase: Option<String>,
    pub progress: Option<u8>,
    /// Set by `transition`, until the worker recovers.
    pub declared: Option<WorkerState>,
    pub ended_at: Option<Moment>,
    pub exit_code: Option<i32>,
    /// Whether `exec` or `supervise` has given up on the worker.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_given_up: bool,
    /// Whether a keeper has stopped the worker or handled its exit, so that it is not reported as a
    /// crash.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_settled: bool,
}

/// A pid with its start time, to detect pid reuse.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ProcessId {
    pub pid: u32,
    /// From the process table. If the process was hidden, the time at which the pid was registered.
    pub started_at: Moment,
    /// The start time in ticks since boot. Only Linux provides it, and records of older releases
    /// lack it.
    pub start_ticks: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct WorkerEvent {
    pub at: Moment,
    pub event: EventKind,
    pub detail: String,
}

/// The optional fields of a heartbeat.
#[derive(Debug, Default)]
pub(crate) struct HeartbeatUpdate {
    pub task: Option<String>,
    pub phase: Option<String>,
    pub progress: Option<u8>,
}

/// The `kind` of the workers that a keeper starts.
pub(crate) const KEPT_KIND: &str = "keep";

/// How many intervals may pass without a heartbeat.
const MISSED_BEATS: u32 = 3;

pub(super) fn has_missed_beats(last: SystemTime, interval: Duration, now: SystemTime) -> bool {
    time::age(last, now) > interval.saturating_mul(MISSED_BEATS)
}

impl Registration {
    /// Whether it has recorded the claim of this item that set the ctime `changed`. A record has milliseconds.
    pub(crate) fn has_made_claim(&self, name: &std::ffi::OsStr, changed: SystemTime) -> bool {
        let is_same = |at: Moment| time::distance(at.0, changed) <= Duration::from_millis(1);
        self.task.as_ref().is_some_and(|task| name == task.as_str())
            && self.claimed_at.is_some_and(is_same)
    }

    pub fn is_on(&self, host: &Host) -> bool {
        host.is(&self.host, self.machine_id.as_deref()) && self.pid_namespace == host.pid_namespace
    }

    /// Whether the worker has not ended and its last heartbeat is recent.
    pub fn is_beating(&self, now: SystemTime) -> bool {
        self.ended_at.is_none() && !has_missed_beats(self.last_heartbeat.0, self.interval(), now)
    }

    pub fn interval(&self) -> Duration {
        Duration::try_from_secs_f64(self.interval_s).unwrap_or_default()
    }
}

impl WorkerRecord {
    pub fn was_killed(&self, pid: Option<u32>) -> bool {
        self.killed_pid.is_some() && self.killed_pid == pid
    }

    /// When `supervise` last took a step.
    pub fn last_step(&self) -> Option<Moment> {
        let is_step = |event: &&WorkerEvent| {
            matches!(event.event, EventKind::Nudge | EventKind::Escalate | EventKind::Transition)
        };
        self.history.iter().rfind(is_step).map(|event| event.at)
    }

    /// The pids that readable records name.
    pub fn pids(records: &[(String, Result<Self, Unreadable>)]) -> impl Iterator<Item = u32> {
        let workers =
            records.iter().filter_map(|(_, record)| record.as_ref().ok()?.registration.as_ref());
        workers.flat_map(|worker| [worker.process, worker.wrapper]).flatten().map(|id| id.pid)
    }
}

/// The kind of an event in a worker's history.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum EventKind {
    Register,
    Heartbeat,
    Transition,
    Nudge,
    Escalate,
    Terminate,
    /// The worker was due to be killed, but was spared.
    Spare,
    Restart,
    Exit,
    /// The worker failed, or disappeared without recording an exit.
    Crash,
    GiveUp,
    Forget,
    /// An event kind from a later release.
    #[serde(other)]
    Other,
}

/// How far `supervise` has gone since the worker last worked. It is stored as a number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "u8", into = "u8")]
pub(crate) enum Escalation {
    #[default]
    None,
    Nudged,
    Escalated,
}

impl From<u8> for Escalation {
    fn from(steps: u8) -> Self {
        match steps {
            0 => Self::None,
            1 => Self::Nudged,
            _ => Self::Escalated,
        }
    }
}

impl From<Escalation> for u8 {
    fn from(escalation: Escalation) -> Self {
        escalation as Self
    }
}

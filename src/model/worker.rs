//! A worker as a row in a listing.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::EventKind;
use super::breaker::BreakerView;
use super::record::Escalation;
use crate::base::text;
use crate::base::time::Moment;
use crate::sys::Process;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum WorkerSource {
    /// Found in the process table.
    Process,
    #[default]
    Registered,
    Squad,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Liveness {
    Alive,
    #[default]
    Stopped,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Activity {
    Working,
    Idle,
    Slow,
    Stuck,
    Suspended,
    Dead,
    #[default]
    Unknown,
}

/// From best to worst.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Default,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub(crate) enum WorkerState {
    #[default]
    Healthy,
    Degraded,
    Stuck,
    Failing,
    Terminated,
}

impl WorkerState {
    /// The allowed transitions: one step worse, or back to healthy. `Terminated` is final.
    pub fn successors(self) -> &'static [Self] {
        match self {
            Self::Healthy => &[Self::Degraded],
            Self::Degraded => &[Self::Stuck, Self::Healthy],
            Self::Stuck => &[Self::Failing, Self::Healthy],
            Self::Failing => &[Self::Terminated, Self::Healthy],
            Self::Terminated => &[],
        }
    }
}

#[derive(Debug, Clone, Default, Serialize)]
pub(crate) struct WorkerRow {
    pub id: String,
    pub source: WorkerSource,
    pub kind: String,
    pub run: Option<String>,
    pub run_path: Option<String>,
    pub repo: Option<String>,
    pub task: Option<String>,
    pub round: Option<i64>,
    pub host: String,
    pub pid: Option<u32>,
    pub liveness: Liveness,
    pub activity: Activity,
    pub state: WorkerState,
    pub evidence: String,
    pub active_children: usize,
    pub started_at: Option<Moment>,
    pub ended_at: Option<Moment>,
    pub last_activity: Option<Moment>,
    pub last_heartbeat: Option<Moment>,
    pub interval_s: Option<f64>,
    pub exit_code: Option<i32>,
    pub phase: Option<String>,
    pub progress: Option<u8>,
    pub nudges: u64,
    pub escalations: u64,
    pub breaker: Option<BreakerView>,
    /// The root of the worker's process tree, if it runs on this host.
    #[serde(skip)]
    pub process: Option<Process>,
    /// The pids in that tree that are stopped.
    #[serde(skip)]
    pub suspended: Vec<u32>,
    /// Whether the worker is stuck, even if `state` shows something worse.
    #[serde(skip)]
    pub is_stuck: bool,
    /// Whether it is idle, although pending items have waited for `--stuck-after`.
    #[serde(skip)]
    pub leaves_items_waiting: bool,
    /// Whether it is a squad watch whose agent has gone.
    #[serde(skip)]
    pub agent_is_gone: bool,
    /// The run whose store holds the worker's record, or `None` for the user's own store.
    #[serde(skip)]
    pub home: Option<PathBuf>,
    #[serde(skip)]
    pub escalation: Escalation,
    #[serde(skip)]
    pub last_step: Option<Moment>,
    /// Whether it runs under `exec --restart`.
    #[serde(skip)]
    pub restarts: bool,
    /// Whether the worker's `exec --restart` wrapper disappeared without recording an exit.
    #[serde(skip)]
    pub lost_its_wrapper: bool,
    #[serde(skip)]
    pub is_given_up: bool,
    #[serde(skip)]
    pub is_settled: bool,
    #[serde(skip)]
    pub started_by: Option<String>,
}

/// How a worker has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum WorkerEnd {
    Finished,
    /// Stopped by its keeper or by `--kill-stuck`, or declared terminated.
    Stopped,
    Crashed,
    GivenUp,
}

impl WorkerRow {
    /// A task and the keeper's worker that started it count as one.
    pub(crate) fn count_running(rows: &[Self]) -> usize {
        let running = || rows.iter().filter(|row| row.may_be_running());
        let has_starter = |row: &Self| {
            row.started_by.as_ref().is_some_and(|id| running().any(|other| other.id == *id))
        };
        running().filter(|row| !has_starter(row)).count()
    }

    pub fn end(&self) -> Option<WorkerEnd> {
        if self.state != WorkerState::Terminated {
            None
        } else if self.is_given_up {
            Some(WorkerEnd::GivenUp)
        } else if self.exit_code == Some(0) {
            Some(WorkerEnd::Finished)
        } else if self.is_settled || self.activity != Activity::Dead {
            Some(WorkerEnd::Stopped)
        } else {
            Some(WorkerEnd::Crashed)
        }
    }

    pub fn has_ended_badly(&self) -> bool {
        self.end() >= Some(WorkerEnd::Crashed)
    }

    /// The command that resumes the worker, if it is suspended.
    pub fn resume_command(&self) -> Option<String> {
        (self.activity == Activity::Suspended)
            .then(|| format!("kill -CONT {}", text::joined(&self.suspended, " ")))
    }

    pub fn may_be_running(&self) -> bool {
        self.state != WorkerState::Terminated
            && (self.process.is_some() || self.liveness == Liveness::Alive)
    }

    pub fn exit_code(&self) -> u8 {
        match (self.state, self.activity) {
            _ if self.has_ended_badly() => 2,
            (WorkerState::Stuck | WorkerState::Failing, _) => 2,
            (WorkerState::Degraded, _) => 1,
            _ => 0,
        }
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct WorkerListing {
    pub schema_version: u32,
    pub workers: Vec<WorkerRow>,
    /// Stores and runs that could not be read, so that workers may be missing here.
    pub unreadable: Vec<String>,
}

impl WorkerListing {
    pub fn exit_code(&self) -> u8 {
        let worst = self.workers.iter().map(WorkerRow::exit_code).max().filter(|code| *code > 0);
        worst.unwrap_or(if self.unreadable.is_empty() { 0 } else { 5 })
    }
}

/// An action that was taken on a worker.
#[derive(Debug, Serialize)]
pub(crate) struct WorkerAction {
    pub id: String,
    pub event: EventKind,
    pub detail: String,
}

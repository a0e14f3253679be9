//! What is stored about one worker.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::WorkerState;
use crate::base::time::Moment;
use crate::sys::clock;
use crate::sys::processes::{self, Process};

const LONGEST_HISTORY: usize = 50;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct WorkerRecord {
    /// None for a worker that was only supervised.
    pub registration: Option<Registration>,
    #[serde(default)]
    pub nudges: u64,
    #[serde(default)]
    pub escalations: u64,
    /// How far `supervise` has climbed: 1 after a nudge, 2 after an escalation.
    #[serde(default)]
    pub rung: u8,
    #[serde(default)]
    pub history: Vec<WorkerEvent>,
}

impl super::store::Stored for WorkerRecord {
    const FOLDER: &str = "workers";
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Registration {
    pub kind: String,
    pub host: String,
    pub pid_namespace: Option<String>,
    pub process: Option<ProcessId>,
    /// The `exec` that beats for it.
    pub wrapper: Option<ProcessId>,
    #[serde(default)]
    pub restarts: bool,
    pub interval_s: f64,
    pub started_at: Moment,
    pub last_heartbeat: Moment,
    pub last_progress: Moment,
    pub task: Option<String>,
    pub phase: Option<String>,
    pub progress: Option<u8>,
    /// Set by `transition`, until the worker recovers.
    pub declared: Option<WorkerState>,
    pub ended_at: Option<Moment>,
    pub exit_code: Option<i32>,
}

/// A pid, with what tells its process from a later one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ProcessId {
    pub pid: u32,
    /// By the process table, or when the pid was given if the table did not show it.
    pub started_at: Moment,
}

impl ProcessId {
    pub fn of(pid: u32) -> Self {
        let started =
            processes::ProcessTable::scan_one(pid).get(pid).map(|process| Moment(process.started));
        Self { pid, started_at: started.unwrap_or_else(clock::now) }
    }

    pub fn find(self, table: &processes::ProcessTable) -> Option<&Process> {
        table.get(self.pid).filter(|process| process.is_same_as(self.started_at.0))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct WorkerEvent {
    pub at: Moment,
    /// `nudge`, `escalate`, `terminate`, `restart`, `exit` or `transition`.
    pub event: String,
    pub detail: String,
}

/// What a heartbeat says beside being one.
#[derive(Debug, Default)]
pub(crate) struct HeartbeatUpdate {
    pub task: Option<String>,
    pub phase: Option<String>,
    pub progress: Option<u8>,
}

impl Registration {
    pub fn new(kind: &str, interval: Duration) -> Self {
        let now = clock::now();
        Self {
            kind: kind.to_owned(),
            host: processes::host_name(),
            pid_namespace: processes::pid_namespace(),
            process: None,
            wrapper: None,
            restarts: false,
            interval_s: interval.as_secs_f64(),
            started_at: now,
            last_heartbeat: now,
            last_progress: now,
            task: None,
            phase: None,
            progress: None,
            declared: None,
            ended_at: None,
            exit_code: None,
        }
    }

    pub fn interval(&self) -> Duration {
        Duration::try_from_secs_f64(self.interval_s).unwrap_or_default()
    }

    /// For a worker that gives a percentage, only a change is progress.
    pub fn beat(&mut self, update: HeartbeatUpdate) {
        let before = (self.task.clone(), self.phase.clone(), self.progress);
        if update.task.is_some() && update.task != self.task {
            (self.phase, self.progress) = (None, None);
        }
        self.task = update.task.or(self.task.take()).filter(|task| !task.is_empty());
        self.phase = update.phase.or(self.phase.take());
        self.progress = update.progress.or(self.progress);
        self.last_heartbeat = clock::now();
        let stands_still = self.progress.is_some_and(|percent| percent < 100)
            && before == (self.task.clone(), self.phase.clone(), self.progress);
        if !stands_still {
            self.note_progress();
        }
        self.declared.take_if(|state| *state == WorkerState::Degraded);
    }

    pub fn note_progress(&mut self) {
        self.last_progress = clock::now();
        self.declared.take_if(|state| *state != WorkerState::Terminated);
    }
}

impl WorkerRecord {
    pub fn log(&mut self, event: &str, detail: impl Into<String>) {
        self.history.push(WorkerEvent {
            at: clock::now(),
            event: event.to_owned(),
            detail: detail.into(),
        });
        self.history.drain(..self.history.len().saturating_sub(LONGEST_HISTORY));
    }
}

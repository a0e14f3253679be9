//! What is known about one worker, before its verdict.

use std::time::{Duration, SystemTime};

use super::record::has_missed_beats;
use super::{WorkerRow, WorkerState};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum ProcessLiveness {
    /// It gave no pid, or is on another host.
    #[default]
    Unchecked,
    Running,
    /// Its pid lives, and may or may not be its own.
    Doubtful(String),
    /// With the evidence.
    Gone(String),
}

/// What two scans of its process tree showed.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct CpuUse {
    pub busy_children: usize,
    pub is_busy_itself: bool,
    /// Of one core, for the whole tree.
    pub share: f64,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct WorkerFacts {
    pub liveness: ProcessLiveness,
    /// Why its own account of itself is missing.
    pub unreadable: Option<String>,
    /// A source of its activity that cannot be read, so that quiet proves nothing.
    pub unreadable_source: Option<String>,
    /// The last heartbeat, and the interval.
    pub heartbeat: Option<(SystemTime, Duration)>,
    /// Why it has nothing to do at present.
    pub resting: Option<String>,
    pub agent_is_gone: bool,
    /// Whether its own process is stopped, and whether any in its tree is.
    pub is_suspended: bool,
    pub has_suspended_child: bool,
    pub cpu: CpuUse,
    /// The last real activity, and what that was.
    pub last_activity: Option<(SystemTime, &'static str)>,
    /// A state that it has at least, and why.
    pub floor: Option<(WorkerState, String)>,
}

impl WorkerFacts {
    pub fn note_activity(&mut self, at: Option<SystemTime>, what: &'static str) {
        self.last_activity = self.last_activity.max(at.map(|at| (at, what)));
    }

    pub fn has_missed_beats(&self, now: SystemTime) -> bool {
        self.heartbeat.is_some_and(|(last, interval)| has_missed_beats(last, interval, now))
    }
}

/// A row before its verdict.
#[derive(Debug, Default)]
pub(crate) struct ObservedWorker {
    pub row: WorkerRow,
    pub evidence: WorkerFacts,
}

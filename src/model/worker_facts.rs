//! The facts about one worker, before it is judged.

use std::time::{Duration, SystemTime};

use super::record::has_missed_beats;
use super::{WorkerRow, WorkerState};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum ProcessLiveness {
    /// The worker gave no pid, or is on another host.
    #[default]
    Unchecked,
    Running,
    /// The pid exists, but may have been reused.
    Doubtful(String),
    /// The process has exited. Holds the evidence.
    Gone(String),
}

/// The CPU use of a worker's process tree between two scans.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct CpuUse {
    pub busy_children: usize,
    pub is_busy_itself: bool,
    /// The whole tree's CPU use, as a share of one core.
    pub share: f64,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct WorkerFacts {
    pub liveness: ProcessLiveness,
    /// Why the worker's own record cannot be read.
    pub unreadable: Option<String>,
    /// For example, a source of activity that cannot be read.
    pub why_silence_proves_nothing: Option<String>,
    /// The last heartbeat, and the interval.
    pub heartbeat: Option<(SystemTime, Duration)>,
    /// Why the worker has nothing to do at present.
    pub resting: Option<String>,
    /// Since when items have been pending in the worker's lifetime, with none taken by any worker.
    pub items_untaken_since: Option<SystemTime>,
    pub agent_is_gone: bool,
    /// Whether the worker's own process is stopped.
    pub is_suspended: bool,
    /// Whether any process in its tree is stopped.
    pub has_suspended_child: bool,
    pub cpu: CpuUse,
    /// The last real activity, and what that was.
    pub last_activity: Option<(SystemTime, &'static str)>,
    /// The best state that the worker can be given, and why.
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

/// A worker's row and facts, before the verdict is filled in.
#[derive(Debug, Default)]
pub(crate) struct ObservedWorker {
    pub row: WorkerRow,
    pub evidence: WorkerFacts,
}

//! The lines of a run's log that say what became of an item.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::SystemTime;

use crate::layout::{Layout, Log, Stage};

/// Identifies an item across all its moves, by its queue's index and its id.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ItemId {
    pub queue: usize,
    pub id: String,
}

impl ItemId {
    pub fn of(layout: &Layout, queue: usize, name: &OsStr) -> Self {
        Self { queue, id: layout.queues[queue].lasting_id(name) }
    }
}

/// Why the doctor moves an item.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum MoveReason {
    Orphaned,
    /// The item was orphaned this many times.
    Parked(u32),
    /// A keeper ended its worker after `--item-timeout`.
    TimedOut,
    /// A keeper stopped its worker.
    Interrupted,
    /// The item was part of a streak of failures that made a keeper pause.
    Paused,
    Retried,
}

impl MoveReason {
    pub fn moves_to_failed(self) -> bool {
        matches!(self, Self::Parked(_) | Self::TimedOut)
    }

    /// The outcome and the reason to write in the log.
    pub fn in_log(self, log: &Log) -> (&str, String) {
        let reason = match self {
            Self::Parked(times) => {
                return (&log.failed_outcome, format!("{}-{times}-times", log.orphan_reason));
            }
            Self::TimedOut => return (&log.failed_outcome, "timed-out".to_owned()),
            Self::Orphaned => &log.orphan_reason,
            Self::Interrupted => "interrupted",
            Self::Paused => "paused",
            Self::Retried => "retried",
        };
        (&log.requeue_outcome, reason.to_owned())
    }

    /// The inverse of `in_log`. Returns `None` for a line that the pipeline wrote.
    pub fn of_line(log: &Log, outcome: &str, reason: &str) -> Option<Self> {
        let times =
            reason.strip_suffix("-times").and_then(|rest| rest.rsplit('-').next()?.parse().ok());
        let mut candidates =
            [Self::Orphaned, Self::TimedOut, Self::Interrupted, Self::Paused, Self::Retried]
                .into_iter()
                .chain(times.map(Self::Parked));
        candidates.find(|candidate| candidate.in_log(log) == (outcome, reason.to_owned()))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReleaseKind {
    Done,
    Failed,
    /// Any other of the layout's `releases`, such as a requeue.
    Other,
    ByDoctor(MoveReason),
}

#[derive(Debug, Clone)]
pub(crate) struct Release {
    pub at: Option<SystemTime>,
    pub item: ItemId,
    pub name: String,
    pub kind: ReleaseKind,
    pub outcome: String,
    pub reason: Option<String>,
}

impl Release {
    pub fn is_failure(&self) -> bool {
        match self.kind {
            ReleaseKind::ByDoctor(reason) => reason.moves_to_failed(),
            kind => kind == ReleaseKind::Failed,
        }
    }

    pub fn is_parking(&self) -> bool {
        matches!(self.kind, ReleaseKind::ByDoctor(MoveReason::Parked(_)))
    }
}

/// What the log says of the items that are in the queues now.
#[derive(Debug, Clone, Default)]
pub(crate) struct Releases {
    /// The latest releases by the pipeline itself, newest first.
    pub recent: Vec<Release>,
    /// For each failed item, the line of its last failure.
    pub failures: HashMap<ItemId, Release>,
    /// For each item in progress that no process names, how often it was orphaned since its last retry.
    pub orphanings: HashMap<ItemId, u32>,
}

/// A failed item, or a done item that has no result.
#[derive(Debug)]
pub(crate) struct FailedItem<'a> {
    pub item: ItemId,
    pub path: PathBuf,
    pub stage: Stage,
    /// Its last failure in the log.
    pub line: Option<&'a Release>,
}

impl FailedItem<'_> {
    pub fn reason(&self) -> Option<&str> {
        self.line?.reason.as_deref()
    }

    pub fn is_parked(&self) -> bool {
        self.line.is_some_and(Release::is_parking)
    }
}

//! One entry of a run's timeline.

use std::time::SystemTime;

use serde::{Deserialize, Serialize, Serializer};

use super::{Cause, MoveReason, Release, ReleaseKind};
use crate::base::{text, time};

/// Something that happened to a run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// In JSON, UTC in whole seconds.
    #[serde(serialize_with = "in_utc")]
    pub at: SystemTime,
    /// The record that the event comes from.
    pub source: EventSource,
    /// What happened, as human-readable text.
    pub message: String,
    /// Who did it: `pipeline`, a command such as `health keep`, or a worker's id.
    pub by: String,
    /// A stable name for the kind of event, such as `done`, `move`, `paused` or `gap`.
    pub kind: String,
    /// The id of the item that it is about.
    pub item: Option<String>,
    /// Why a keeper paused or gave up, or why an item failed under it.
    pub cause: Option<Cause>,
}

/// Where an [`Event`] comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EventSource {
    /// The pipeline's own lines in its log.
    Pipeline,
    /// The journal, and what a keeper decided.
    Doctor,
    /// The starts, ends and supervision of workers.
    Workers,
}

fn in_utc<S: Serializer>(at: &SystemTime, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(&time::utc(*at))
}

/// The maximum length of a message, in characters. A longer one is truncated.
const LONGEST_MESSAGE: usize = 1000;

impl Event {
    /// Whether a keeper begins, pauses, resumes or ends with it.
    pub(crate) fn is_milestone(&self) -> bool {
        ["started", "paused", "resumed", "finished", "gave-up", "stopped"]
            .contains(&self.kind.as_str())
    }

    pub(crate) fn new(
        at: SystemTime,
        source: EventSource,
        by: &str,
        kind: &str,
        message: &str,
    ) -> Self {
        Self {
            at,
            source,
            message: text::shortened(message, LONGEST_MESSAGE),
            by: by.to_owned(),
            kind: kind.to_owned(),
            item: None,
            cause: None,
        }
    }

    /// Returns `None` if the log line has no timestamp.
    pub(crate) fn of_release(release: &Release) -> Option<Self> {
        let id = text::shortened(&release.item.id, 255);
        let reason = release.reason.as_ref();
        let with_reason = |what: &str| {
            reason.map_or_else(|| what.to_owned(), |reason| format!("{what}: {reason}"))
        };
        let (kind, what) = match release.kind {
            ReleaseKind::Done => ("done", "is done".to_owned()),
            ReleaseKind::Failed => ("failed", with_reason("failed")),
            ReleaseKind::Other => {
                ("released", with_reason(&format!("was released as `{}`", release.outcome)))
            }
            ReleaseKind::ByDoctor(MoveReason::Parked(_)) => {
                ("parked", with_reason("was parked in failed"))
            }
            ReleaseKind::ByDoctor(MoveReason::TimedOut) => ("failed", with_reason("failed")),
            ReleaseKind::ByDoctor(_) => ("move", with_reason("went back to pending")),
        };
        let (source, by) = match release.kind {
            ReleaseKind::ByDoctor(_) => (EventSource::Doctor, "health"),
            _ => (EventSource::Pipeline, "pipeline"),
        };
        let event = Self::new(release.at?, source, by, kind, &format!("{id} {what}"));
        Some(Self { item: Some(id), ..event })
    }
}

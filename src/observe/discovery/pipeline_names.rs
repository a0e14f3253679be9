//! The names that suggest a pipeline, as far as a walk can tell without reading anything.

use crate::sys::{Entry, FileKind, Listing};

const CLAIMED: [&str; 13] = [
    "active",
    "claims",
    "locks",
    "processing",
    "doing",
    "wip",
    "running",
    "claimed",
    "working",
    "inflight",
    "inprogress",
    "in-progress",
    "in_progress",
];
const OTHER_STAGES: [&str; 15] = [
    "in",
    "input",
    "out",
    "output",
    "results",
    "pending",
    "todo",
    "queue",
    "inbox",
    "incoming",
    "done",
    "completed",
    "processed",
    "finished",
    "failed",
];
const FILES_OF_JOBS: [&str; 6] =
    ["jobs.json", "jobs.jsonl", "queue.json", "queue.jsonl", "tasks.json", "tasks.jsonl"];

/// A name that `suggests_a_pipeline` contains one of these.
pub(super) fn marks() -> impl Iterator<Item = &'static str> {
    CLAIMED.into_iter().chain(FILES_OF_JOBS).chain([".done"])
}

pub(super) fn suggests_a_pipeline(entry: Entry<'_>, siblings: &Listing) -> bool {
    let name = entry.name.to_str().unwrap_or_default();
    if entry.kind == FileKind::Folder {
        let is_a_stage = |other: Entry<'_>| OTHER_STAGES.iter().any(|stage| other.name == *stage);
        return CLAIMED.contains(&name) && siblings.iter().any(is_a_stage);
    }
    let is_a_mark = |(_, extension)| extension == "done" || CLAIMED.contains(&extension);
    FILES_OF_JOBS.contains(&name) || name.rsplit_once('.').is_some_and(is_a_mark)
}

//! The names that suggest a pipeline, as far as a walk can tell without reading anything.

use crate::sys::{Entry, FileKind, Listing};

const CLAIMED: [&str; 10] = [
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
const OTHER_STAGES: [&str; 10] = [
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

/// How many folders above the entry the pipeline's scripts are likely to be, or None.
pub(super) fn suggests_a_pipeline(entry: Entry<'_>, siblings: &Listing) -> Option<usize> {
    let name = entry.name.to_str()?;
    if entry.kind == FileKind::Folder {
        let is_a_stage = |other: Entry<'_>| OTHER_STAGES.iter().any(|stage| other.name == *stage);
        return (CLAIMED.contains(&name) && siblings.iter().any(is_a_stage)).then_some(1);
    }
    let (_, extension) = name.rsplit_once('.')?;
    match FILES_OF_JOBS.contains(&name) {
        true => Some(1),
        false => (extension == "done" || CLAIMED.contains(&extension)).then_some(2),
    }
}

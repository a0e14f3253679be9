//! The names that make a folder worth a guess, as far as a walk can tell without reading anything.

use std::path::Path;

use super::code::is_code;
use super::survey::NOT_SURVEYED;
use super::words::{self, Meaning};
use crate::layout::Stage;
use crate::sys::{Entry, FileKind, Listing};

/// A file that suggests a pipeline has one of these at its end.
pub(in crate::observe) const FILE_ENDINGS: [&str; 19] = [
    "done.txt",
    "done.json",
    "processed.txt",
    "processed.json",
    "completed.txt",
    ".done",
    ".processing",
    ".wip",
    ".running",
    ".claimed",
    ".working",
    ".inprogress",
    "jobs.json",
    "jobs.jsonl",
    "queue.json",
    "queue.jsonl",
    "state.json",
    "tasks.json",
    "tasks.jsonl",
];

fn stage_of(folder: Entry<'_>) -> Option<Meaning> {
    match folder.name.to_str().filter(|_| folder.kind == FileKind::Folder)? {
        "in-progress" | "in_progress" | "claims" | "locks" => words::meaning_of_word("inprogress"),
        name => words::meaning_of_word(name),
    }
}

/// `may_end_so` is false if the name is known to have none of `FILE_ENDINGS`.
pub(in crate::observe) fn suggests_a_pipeline(
    entry: Entry<'_>,
    siblings: &Listing,
    may_end_so: bool,
) -> bool {
    if entry.kind != FileKind::Folder {
        let name = entry.name.as_encoded_bytes();
        return may_end_so && FILE_ENDINGS.iter().any(|ending| name.ends_with(ending.as_bytes()));
    }
    stage_of(entry).filter(|own| own.stage == Stage::InProgress).is_some_and(|own| {
        let mut others = siblings.iter().filter_map(stage_of);
        others.any(|other| other.stage != own.stage && (own.is_clear || other.is_clear))
    })
}

/// JSON or JSON Lines, and not a package's manifest.
pub(super) fn is_json_data(name: &[u8]) -> bool {
    (name.ends_with(b".json") || name.ends_with(b".jsonl") || name.ends_with(b".ndjson"))
        && !name.starts_with(b"package")
}

/// A file of jobs may have any name. Only its text tells, so this is a weak sign.
pub(in crate::observe) fn may_hold_jobs(entry: Entry<'_>) -> bool {
    let name = entry.name.as_encoded_bytes();
    is_json_data(name) && entry.kind == FileKind::File && !name.starts_with(b".")
}

pub(in crate::observe) fn has_a_script(entries: &Listing) -> bool {
    entries.iter().any(|entry| entry.name.to_str().is_some_and(is_code))
}

/// Whether the path lies among other people's code, or samples.
pub(in crate::observe) fn is_passed_over(below_top: &Path) -> bool {
    below_top.iter().any(|name| NOT_SURVEYED.iter().any(|skipped| name == *skipped))
}

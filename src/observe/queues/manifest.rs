//! Reads the file that says how many items a queue was filled with.

use std::path::Path;

use super::state::LARGEST_STATE;
use crate::base::{Fact, Fields, ReadError, json};
use crate::layout::{Manifest, Queue};
use crate::model::ManifestFacts;
use crate::sys::System;

const LARGEST_COUNT: i64 = 10_000_000;

pub(crate) fn read(system: &dyn System, root: &Path, queue: &Queue) -> Fact<ManifestFacts> {
    let Some(manifest) = &queue.manifest else {
        return Fact::Absent;
    };
    system
        .bytes(&root.join(manifest.file.path()), LARGEST_STATE)
        .and_then(|bytes| parse(manifest, &bytes))
}

pub(crate) fn parse(manifest: &Manifest, bytes: &[u8]) -> Result<ManifestFacts, ReadError> {
    let value = Fields::of([&manifest.count, ManifestFacts::WRITTEN_OFF_FIELD]).parse(bytes)?;
    let count = json::field(&value, &manifest.count).and_then(json::integer);
    let count = count.filter(|count| (0..=LARGEST_COUNT).contains(count)).ok_or_else(|| {
        ReadError::Content(format!(
            "`{}` is not a whole number from 0 to {LARGEST_COUNT}",
            manifest.count
        ))
    })?;
    let written_off = match json::field(&value, ManifestFacts::WRITTEN_OFF_FIELD) {
        None => "",
        Some(ids) => ids.as_str().ok_or_else(|| {
            ReadError::Content(format!(
                "`{}` is not a text of ids",
                ManifestFacts::WRITTEN_OFF_FIELD
            ))
        })?,
    };
    Ok(ManifestFacts { count: count as usize, written_off: written_off.to_owned() })
}

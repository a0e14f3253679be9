//! The state file and its checkpoints.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::{Map, Value};

use crate::base::{Fact, ReadError, encoding, json, time};
use crate::layout::{JOURNAL_FOLDER, LeftoverRule, RepairKind, State};
use crate::model::{Run, StateFile};
use crate::observe::records::keeper::STATE_COPY_FILE;
use crate::observe::walk::matches::matching;
use crate::sys::System;
use crate::sys::read::MIB;

pub(crate) const LARGEST_STATE: u64 = 16 * MIB;

/// How long a file may be torn because a worker is writing it in place.
const WRITING_TIME: Duration = Duration::from_millis(500);

/// Reuses `earlier` instead of parsing again if the file is unchanged.
pub(crate) fn read_state(
    system: &dyn System,
    run: &Run,
    layout: &State,
    earlier: Option<&Arc<StateFile>>,
) -> Fact<Arc<StateFile>> {
    let path = run.path().join(layout.file.path());
    once_written(system, &path, || read_as_state(system, run, &path, layout, earlier))
}

/// Calls `read` again for a moment while it fails on a file that has just been written.
pub(super) fn once_written<T>(
    system: &dyn System,
    path: &Path,
    read: impl Fn() -> Fact<T>,
) -> Fact<T> {
    let began = system.monotonic();
    let is_being_written = || {
        let modified = system.stamp(path).present().map(|stamp| stamp.modified);
        system.monotonic() - began < WRITING_TIME
            && modified.is_some_and(|at| time::age(at, system.now()) < WRITING_TIME)
    };
    loop {
        match read() {
            Fact::Unreadable(_)
                if is_being_written() && system.sleep(Duration::from_millis(5)).is_ok() => {}
            fact => return fact,
        }
    }
}

fn read_as_state(
    system: &dyn System,
    run: &Run,
    path: &Path,
    layout: &State,
    earlier: Option<&Arc<StateFile>>,
) -> Fact<Arc<StateFile>> {
    system.bytes_and_stat(path, LARGEST_STATE).and_then(|(bytes, stat)| {
        if let Some(same) =
            earlier.filter(|earlier| earlier.stamp == stat.stamp && earlier.bytes == bytes)
        {
            return Ok(same.clone());
        }
        if layout.refuses_utf16 && encoding::is_utf16(&bytes) {
            return Err(ReadError::Utf16);
        }
        let value = layout.format.parse_fields(&bytes, &run.layout().state_fields())?;
        Ok(Arc::new(StateFile { value, bytes, stamp: stat.stamp, whole: OnceLock::new() }))
    })
}

/// Validates the layout's required fields with JSON Schema. Each message names the field at fault.
pub(crate) fn faults(layout: &State, state: &Value) -> Vec<String> {
    let validator = layout.validator.get_or_init(|| validator(layout));
    let describe = |error: jsonschema::ValidationError<'_>| match error.instance_path().as_str() {
        "" => error.masked_with("the top level").to_string(),
        pointer => error.masked_with(format!("`{}`", &pointer[1..])).to_string(),
    };
    validator.iter_errors(state).map(describe).collect()
}

fn validator(layout: &State) -> jsonschema::Validator {
    let types = layout.required.iter();
    let types: Map<_, _> =
        types.map(|(field, kind)| (field.clone(), serde_json::json!({"type": kind}))).collect();
    let required: Vec<&String> = layout.required.keys().collect();
    let schema = serde_json::json!({"type": "object", "required": required, "properties": types});
    jsonschema::draft7::new(&schema).expect("any field names make a valid schema")
}

/// The error says why the file cannot replace the state file.
pub(crate) fn read_checkpoint(
    system: &dyn System,
    run: &Run,
    layout: &State,
    path: &Path,
) -> Result<Arc<StateFile>, ReadError> {
    let checkpoint = read_as_state(system, run, path, layout, None).required()?;
    faults(layout, &checkpoint.value)
        .into_iter()
        .next()
        .map(ReadError::Content)
        .map_or(Ok(checkpoint), Err)
}

/// The newest of the checkpoints, the keeper's copy and the journal's copies: by their recorded time, then by mtime, then by name.
pub(crate) fn newest_valid_checkpoint(
    system: &dyn System,
    run: &Run,
    layout: &State,
) -> Option<PathBuf> {
    /// Copying a run gives all its files nearly equal mtimes, in arbitrary order.
    const SAME_MOMENT: Duration = Duration::from_millis(500);
    let root = run.path();
    let read = |path: PathBuf| {
        let checkpoint = read_checkpoint(system, run, layout, &run.place_of(&path)).ok()?;
        let updated = layout
            .updated
            .as_ref()
            .and_then(|field| time::first_in(json::field(&checkpoint.value, field)?.as_str()?));
        Some((path, updated, checkpoint.stamp.modified))
    };
    let checkpoints =
        layout.checkpoints.iter().flat_map(|pattern| matching(system, root, pattern).paths);
    let paths = checkpoints.chain([STATE_COPY_FILE.into()]).chain(journal_copies(system, run));
    let mut valid: Vec<_> =
        paths.filter(|path| !system.is_linked_outside(root, path)).filter_map(read).collect();
    if let Some(times) = valid.iter().map(|(_, updated, _)| *updated).collect::<Option<Vec<_>>>() {
        let latest = times.into_iter().max();
        valid.retain(|(_, updated, _)| *updated == latest);
    }
    let last_modified = valid.iter().map(|(.., modified)| *modified).max()?;
    valid.retain(|(.., modified)| time::age(*modified, last_modified) <= SAME_MOMENT);
    // Compare lengths first, so that 10 sorts after 9.
    valid
        .into_iter()
        .map(|(path, ..)| path)
        .max_by_key(|path| (path.as_os_str().len(), path.clone()))
}

/// The state files that the last repairs wrote.
fn journal_copies(system: &dyn System, run: &Run) -> Vec<PathBuf> {
    const NEWEST_ENTRIES: usize = 10;
    // The journal's copies of items have the same names, and must not pass for a state file.
    let layout = run.layout();
    let rewrites = |rule: &LeftoverRule| {
        rule.records.is_some() || matches!(rule.repair, Some(RepairKind::Change(_)))
    };
    if layout.all_rules().any(|(.., rule)| rewrites(rule))
        || layout.queues.iter().any(|queue| queue.file.is_some())
    {
        return Vec::new();
    }
    let inside = |folder: &Path| -> Vec<PathBuf> {
        let entries =
            system.entries(&run.place_of(folder), |_| true).required().unwrap_or_default();
        entries.iter().map(|entry| folder.join(entry.name)).collect()
    };
    let entries = inside(JOURNAL_FOLDER.as_ref()).into_iter().rev().take(NEWEST_ENTRIES);
    entries
        .flat_map(|entry| inside(&entry))
        .filter(|file| file.extension() == Some("after".as_ref()))
        .collect()
}

//! The state file and its checkpoints.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::matching;
use crate::base::{Fact, ReadError, text, time};
use crate::layout::{JsonType, State};
use crate::model::{Run, StateFile};
use crate::sys::System;
use crate::sys::read::MIB;

pub(crate) const LARGEST_STATE: u64 = 16 * MIB;

/// How long a file may be torn because a worker is writing it in place.
const WRITING_TIME: Duration = Duration::from_millis(500);

/// The same bytes as `earlier` had are not parsed again.
pub(crate) fn read_state(
    system: &dyn System,
    run: &Run,
    layout: &State,
    earlier: Option<&Arc<StateFile>>,
) -> Fact<Arc<StateFile>> {
    let (path, began) = (run.path().join(layout.file.path()), system.monotonic());
    let is_being_written = || {
        let modified = system.stamp(&path).present().map(|stamp| stamp.modified);
        system.monotonic() - began < WRITING_TIME
            && modified.is_some_and(|at| time::age(at, system.now()) < WRITING_TIME)
    };
    loop {
        match read_as_state(system, run, &path, layout, earlier) {
            Fact::Unreadable(_)
                if is_being_written() && system.sleep(Duration::from_millis(5)).is_ok() => {}
            state => return state,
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
        if layout.refuses_utf16 && text::utf16_kind(&bytes).is_some() {
            return Err(ReadError::Utf16);
        }
        let value = layout.format.parse_fields(&bytes, &run.layout().state_fields())?;
        Ok(Arc::new(StateFile { value, bytes, stamp: stat.stamp, whole: OnceLock::new() }))
    })
}

/// What the JSON Schema of the layout's required fields finds, each with its place.
pub(crate) fn faults(layout: &State, state: &Value) -> Vec<String> {
    // Making the validator takes a sixth of a small diagnosis.
    let has = |(field, kind): (&String, &JsonType)| {
        state.get(field).is_some_and(|value| plainly_is(*kind, value))
    };
    if state.is_object() && layout.required.iter().all(has) {
        return Vec::new();
    }
    let validator = layout.validator.get_or_init(|| validator(layout));
    let describe = |error: jsonschema::ValidationError<'_>| match error.instance_path().as_str() {
        "" => error.masked_with("the top level").to_string(),
        place => error.masked_with(format!("`{}`", &place[1..])).to_string(),
    };
    validator.iter_errors(state).map(describe).collect()
}

fn plainly_is(kind: JsonType, value: &Value) -> bool {
    match kind {
        JsonType::String => value.is_string(),
        JsonType::Number => value.is_number(),
        JsonType::Integer => value.is_i64(),
        JsonType::Boolean => value.is_boolean(),
        JsonType::Object => value.is_object(),
        JsonType::Array => value.is_array(),
    }
}

fn validator(layout: &State) -> jsonschema::Validator {
    let types = layout.required.iter();
    let types: Map<_, _> =
        types.map(|(field, kind)| (field.clone(), json!({"type": kind}))).collect();
    let required: Vec<&String> = layout.required.keys().collect();
    let schema = json!({"type": "object", "required": required, "properties": types});
    jsonschema::draft7::new(&schema).expect("any field names make a valid schema")
}

/// The error says why the file cannot stand in for the state.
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

/// Newest by name, since a copy of a run has new modification times.
pub(crate) fn newest_valid_checkpoint(
    system: &dyn System,
    run: &Run,
    layout: &State,
) -> Option<PathBuf> {
    let root = run.path();
    let candidates = matching(system, root, layout.checkpoints.as_ref()?).paths;
    candidates.into_iter().rev().find(|path| {
        !system.is_linked_outside(root, path)
            && read_checkpoint(system, run, layout, &root.join(path)).is_ok()
    })
}

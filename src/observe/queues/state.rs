//! Reads and validates the state file.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use crate::base::document::Format;
use crate::base::{Fact, ReadError, encoding, time};
use crate::layout::State;
use crate::model::{Run, StateFile};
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
    let state = once_written(system, &path, || read_as_state(system, run, &path, layout, earlier));
    // Such a file holds nothing that the queue cannot give, so an empty one only lacks its counter.
    if layout.format == Format::Number && state.cause() == Some(&ReadError::Empty) {
        return system.bytes_and_stat(&path, LARGEST_STATE).and_then(|(bytes, stat)| {
            let value = match layout.format.parse(&bytes) {
                Err(ReadError::Empty) => Map::new().into(),
                parsed => parsed?,
            };
            Ok(StateFile::new(value, bytes, stat.stamp))
        });
    }
    state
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

pub(super) fn read_as_state(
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
        Ok(StateFile::new(value, bytes, stat.stamp))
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

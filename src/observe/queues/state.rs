//! Reads and validates the state file.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use crate::base::document::Format;
use crate::base::{Fact, ReadError, encoding, text, time};
use crate::layout::State;
use crate::model::{Run, StateFile};
use crate::observe::processes::users::users_of;
use crate::sys::read::MIB;
use crate::sys::{Scan, System};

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
    let read =
        || once_written(system, &path, || read_as_state(system, run, &path, layout, earlier));
    let mut state = read();
    if state.cause().is_some_and(ReadError::is_about_content) {
        // Its writer may also have finished during the scan.
        state = writer_of(system, run, layout.file.path())
            .map_or_else(read, |pid| Fact::Unreadable(ReadError::BeingWritten(pid)));
    }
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

/// A process that has the file open for writing. Where the file is its own lock, so has each that waits for it.
pub(crate) fn writer_of(system: &dyn System, run: &Run, file: &Path) -> Option<u32> {
    if run.layout().is_its_own_lock(file) {
        return None;
    }
    let users = users_of(system, run, &system.processes(Scan::All), [file].into_iter());
    users.writers.get(file).copied()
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
        let value = layout.format.parse_fields(&bytes, &run.layout().state_fields());
        let value = value.map_err(|cause| with_other_field(run, layout, &bytes, cause))?;
        Ok(StateFile::new(value, bytes, stat.stamp))
    })
}

/// A file that shows more than counters is not written anew, whatever the layout says.
fn with_other_field(run: &Run, layout: &State, bytes: &[u8], cause: ReadError) -> ReadError {
    if !layout.can_be_written_anew(&cause) {
        return cause;
    }
    let mut fields = layout.format.remains(bytes).into_iter().map(|(field, _)| field);
    match fields.find(|field| layout.would_lose(field, &run.layout().counters)) {
        Some(field) => ReadError::Content(format!(
            "{cause}, and has `{}`, which is no counter",
            text::shortened(&field, 40)
        )),
        None => cause,
    }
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

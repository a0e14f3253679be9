//! Reads the keeper's files in `.health/keeper/`.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use super::store::Stored;
use crate::base::Unreadable;
use crate::base::time::Moment;
use crate::model::{Event, EventSource, ProcessId, Run};
use crate::observe::log::tail;
use crate::sys::{FileKind, System};

/// A keeper holds this lock until it exits.
pub(crate) const KEEPER_LOCK_FILE: &str = ".health/keeper/lock";
/// The rotated file and the current file.
pub(crate) const KEEPER_EVENT_FILES: [&str; 2] =
    [".health/keeper/events.1.jsonl", ".health/keeper/events.jsonl"];
const EVENT_VERSION: u32 = 1;

/// Exists while a keeper runs, and is left behind if the keeper is killed.
#[derive(Serialize, Deserialize)]
pub(crate) struct KeeperRecord {
    pub pid: u32,
    pub process: Option<ProcessId>,
    pub host: String,
    /// The size of the run's log when the first keeper started.
    pub log_offset: u64,
}

impl Stored for KeeperRecord {
    const FOLDER: &str = "keeper";
    const EXPIRES: bool = false;
}

/// One line of an event file.
#[derive(Serialize, Deserialize)]
pub(crate) struct KeeperEvent {
    version: u32,
    at: Moment,
    source: EventSource,
    by: String,
    kind: String,
    message: String,
}

impl KeeperEvent {
    pub fn of(event: Event) -> Self {
        let Event { at, source, by, kind, message, .. } = event;
        Self { version: EVENT_VERSION, at: Moment(at), source, by, kind, message }
    }
}

pub(crate) fn has_keeper(system: &dyn System, run: &Run) -> bool {
    let file = run.path().join(KEEPER_LOCK_FILE);
    system.is(FileKind::File, &file) && system.is_locked(&file)
}

/// Returns the events oldest first.
pub(crate) fn keeper_events(system: &dyn System, run: &Run) -> Result<Vec<Event>, Unreadable> {
    let mut events = Vec::new();
    for file in KEEPER_EVENT_FILES {
        let visit = |line: &tail::LogLine| {
            let stored = serde_json::from_str::<KeeperEvent>(&line.text)
                .ok()
                .filter(|stored| stored.version == EVENT_VERSION);
            events.extend(stored.map(|stored| {
                Event::new(stored.at.0, stored.source, &stored.by, &stored.kind, &stored.message)
            }));
            ControlFlow::Continue(())
        };
        tail::forwards(system, &run.path().join(file), 0, visit).map_err(|cause| cause.at(file))?;
    }
    Ok(events)
}

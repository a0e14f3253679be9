//! Reads what a keeper leaves in `.health/keeper/`.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use super::store::Stored;
use crate::base::Unreadable;
use crate::base::time::Moment;
use crate::model::{Event, EventSource, ProcessId, Run};
use crate::observe::log::tail;
use crate::sys::{FileKind, System};

/// A keeper holds this for as long as it lives.
pub(crate) const KEEPER_LOCK_FILE: &str = ".health/keeper/lock";
/// The older file, and the one that is written to.
pub(crate) const KEEPER_EVENT_FILES: [&str; 2] =
    [".health/keeper/events.1.jsonl", ".health/keeper/events.jsonl"];
const EVENT_VERSION: u32 = 1;

/// It exists while a keeper works, and stays if that is killed.
#[derive(Serialize, Deserialize)]
pub(crate) struct KeeperRecord {
    pub pid: u32,
    pub process: Option<ProcessId>,
    pub host: String,
    /// The size of the run's log when the first of the keepers began.
    pub log_offset: u64,
}

impl Stored for KeeperRecord {
    const FOLDER: &str = "keeper";
    const EXPIRES: bool = false;
}

/// A line of the events.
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

/// Oldest first.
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

//! Reads the keeper's files in `.health/keeper/`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use super::store::{Store, Stored};
use crate::base::time::Moment;
use crate::base::{Unreadable, text, time};
use crate::model::{
    Cause, Event, EventSource, KeepArguments, KeeperFacts, KeeperState, KeeperStatus, ProcessId,
    Run,
};
use crate::observe::log::tail;
use crate::sys::{FileKind, System};

/// A keeper holds this lock until it exits.
pub(crate) const KEEPER_LOCK_FILE: &str = ".health/keeper/lock";
/// The rotated file and the current file.
pub(crate) const KEEPER_EVENT_FILES: [&str; 2] =
    [".health/keeper/events.1.jsonl", ".health/keeper/events.jsonl"];
/// The last state file, file of jobs and list of done ids that the keeper found sound.
pub(crate) const STATE_COPY_FILE: &str = ".health/keeper/state.copy";
pub(crate) const JOBS_COPY_FILE: &str = ".health/keeper/jobs.copy";
pub(crate) const DONE_COPY_FILE: &str = ".health/keeper/done.copy";
/// The ids of the keeper's records in the run's store.
pub(crate) const KEEPER_RECORD_ID: &str = "keeper";
pub(crate) const STATUS_ID: &str = "status";
pub(crate) const PRIVATE_STATUS_ID: &str = "private-status";

const EVENT_VERSION: u32 = 1;

/// Exists while a keeper runs, and is left behind if the keeper is killed.
#[derive(Serialize, Deserialize)]
pub(crate) struct KeeperRecord {
    pub pid: u32,
    pub process: Option<ProcessId>,
    pub host: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine_id: Option<String>,
    /// The size of the run's log when the first keeper started.
    pub log_offset: u64,
}

impl Stored for KeeperRecord {
    const FOLDER: &str = "keeper";
    const EXPIRES: bool = false;
}

/// Without what it quotes of the workers' output.
impl Stored for KeeperStatus {
    const FOLDER: &str = "keeper";
    const EXPIRES: bool = false;
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PrivateStatus {
    pub status: KeeperStatus,
}

impl Stored for PrivateStatus {
    const FOLDER: &str = "keeper";
    const EXPIRES: bool = false;
    const IS_PRIVATE: bool = true;
}

/// What this user's last keeper of a run has started. It lies in the user's data folder, by the run's path:
/// a run's own files could name any process or command.
#[derive(Default, Clone, Serialize, Deserialize)]
pub(crate) struct KeptRun {
    pub host: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine_id: Option<String>,
    pub boot_id: Option<String>,
    pub pid_namespace: Option<String>,
    pub workers: BTreeMap<String, ProcessId>,
    pub arguments: KeepArguments,
}

impl Stored for KeptRun {
    const FOLDER: &str = "kept";
    const EXPIRES: bool = false;
}

impl KeptRun {
    pub fn read(system: &dyn System, run: &Run) -> Option<Self> {
        Store::at(None).ok()?.get(system, &text::of_path(run.path())).required().ok()
    }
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cause: Option<Cause>,
}

impl KeeperEvent {
    pub fn of(event: Event) -> Self {
        let Event { at, source, by, kind, message, cause, .. } = event;
        Self { version: EVENT_VERSION, at: Moment(at), source, by, kind, message, cause }
    }
}

pub(crate) fn keeper_facts(system: &dyn System, run: &Run) -> KeeperFacts {
    let lock = run.path().join(KEEPER_LOCK_FILE);
    match system.stamp(&lock).optional().map_err(|cause| cause.at(KEEPER_LOCK_FILE)) {
        Ok(Some(stamp)) if stamp.kind == FileKind::File => {}
        other => {
            let unreadable = other.err().filter(|problem| !problem.is_below_a_file());
            return KeeperFacts { unreadable, ..KeeperFacts::default() };
        }
    }
    // A keeper records its end before it drops the lock, so the lock is tested on both sides of the reading.
    let was_alive = system.is_locked(&lock);
    let store = Store::in_run(system, run.path());
    let shared = store.get::<KeeperStatus>(system, STATUS_ID).optional();
    let shared_problem =
        shared.as_ref().err().map(|cause| cause.clone().at(store.path::<KeeperStatus>(STATUS_ID)));
    let private = store
        .get::<PrivateStatus>(system, PRIVATE_STATUS_ID)
        .required()
        .ok()
        .map(|private| private.status);
    let status = private
        .into_iter()
        .chain(shared.ok().flatten())
        .min_by_key(|status| Reverse(status.updated));
    let has_record = || {
        system
            .stamp(&store.path::<KeeperRecord>(KEEPER_RECORD_ID))
            .present()
            .map(|stamp| stamp.modified)
    };
    let mut status = status.or_else(|| Some(KeeperStatus::running(1, has_record()?)));
    let is_alive = was_alive || system.is_locked(&lock);
    if let Some(status) = status.as_mut().filter(|status| {
        !is_alive && matches!(status.report.state, KeeperState::Running | KeeperState::Paused)
    }) {
        status.report.state = KeeperState::Gone;
        status.report.since = time::utc(status.updated.0);
        status.report.until = None;
    }
    let may_be_restarted = status.as_ref().is_some_and(|status| {
        matches!(
            status.report.state,
            KeeperState::GaveUp | KeeperState::Gone | KeeperState::Stopped
        )
    });
    let arguments = may_be_restarted
        .then(|| KeptRun::read(system, run))
        .flatten()
        .unwrap_or_default()
        .arguments;
    KeeperFacts {
        is_alive,
        unreadable: shared_problem.filter(|_| status.is_none()),
        status,
        arguments,
    }
}

/// Returns the events oldest first.
pub(crate) fn keeper_events(system: &dyn System, run: &Run) -> Result<Vec<Event>, Unreadable> {
    let mut events = Vec::new();
    for file in KEEPER_EVENT_FILES {
        let visit = |line: &tail::LogLine| {
            let stored = serde_json::from_str::<KeeperEvent>(&line.text)
                .ok()
                .filter(|stored| stored.version == EVENT_VERSION);
            events.extend(stored.map(|stored| Event {
                cause: stored.cause,
                ..Event::new(stored.at.0, stored.source, &stored.by, &stored.kind, &stored.message)
            }));
            ControlFlow::Continue(())
        };
        tail::forwards(system, &run.path().join(file), 0, visit).map_err(|cause| cause.at(file))?;
    }
    Ok(events)
}

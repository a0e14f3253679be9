//! Changes to a worker's record.

use std::time::Duration;

use crate::base::time::Moment;
use crate::model::{
    EventKind, HeartbeatUpdate, ProcessId, Registration, WorkerAction, WorkerEvent, WorkerRecord,
    WorkerRow, WorkerState,
};
use crate::observe::Store;
use crate::sys::{Scan, clock, real};

impl ProcessId {
    pub fn of(pid: u32) -> Self {
        let started =
            real().processes(Scan::One(pid)).get(pid).map(|process| Moment(process.started));
        Self {
            pid,
            started_at: started.unwrap_or_else(clock::now),
            start_ticks: real().identity(pid).start_ticks,
        }
    }
}

impl Registration {
    pub fn new(kind: &str, interval: Duration) -> Self {
        let now = clock::now();
        let host = real().host();
        Self {
            kind: kind.to_owned(),
            host: host.name,
            machine_id: host.machine_id,
            boot_id: host.boot_id,
            pid_namespace: host.pid_namespace,
            process: None,
            wrapper: None,
            restarts: false,
            interval_s: interval.as_secs_f64(),
            started_at: now,
            last_heartbeat: now,
            last_progress: now,
            task: None,
            claimed_at: None,
            started_by: None,
            phase: None,
            progress: None,
            declared: None,
            ended_at: None,
            exit_code: None,
            is_given_up: false,
            is_settled: false,
        }
    }

    /// Takes this host's present name if the record was made here, and says whether that is a new one.
    /// Under the old name the worker would seem to be on a clone of this machine, which has the same boot id.
    pub fn follow_host_name(&mut self) -> bool {
        let host = real().host();
        let is_from_here =
            host.shares_pids_with(self.boot_id.as_deref(), self.pid_namespace.as_deref());
        let is_renamed = is_from_here == Some(true) && self.host != host.name;
        if is_renamed {
            self.host = host.name;
        }
        is_renamed
    }

    /// Records a heartbeat. If the worker reports a percentage, only a change counts as progress.
    pub fn beat(&mut self, update: HeartbeatUpdate) {
        let before = (self.task.clone(), self.phase.clone(), self.progress);
        if update.task.is_some() && update.task != self.task {
            self.phase = None;
            self.progress = None;
        }
        self.task = update.task.or(self.task.take()).filter(|task| !task.is_empty());
        self.phase = update.phase.or(self.phase.take());
        self.progress = update.progress.or(self.progress);
        self.last_heartbeat = clock::now();
        self.follow_host_name();
        let is_stalled = self.progress.is_some_and(|percent| percent < 100)
            && before == (self.task.clone(), self.phase.clone(), self.progress);
        if !is_stalled {
            self.note_progress();
        }
        self.declared.take_if(|state| *state == WorkerState::Degraded);
    }

    pub fn end(&mut self, code: i32) {
        self.ended_at = Some(clock::now());
        self.exit_code = Some(code);
    }

    pub fn note_progress(&mut self) {
        self.last_progress = clock::now();
        self.declared.take_if(|state| *state != WorkerState::Terminated);
    }
}

const LONGEST_HISTORY: usize = 50;

impl WorkerRecord {
    pub fn log(&mut self, event: EventKind, detail: impl Into<String>) {
        self.history.push(WorkerEvent { at: clock::now(), event, detail: detail.into() });
        self.history.drain(..self.history.len().saturating_sub(LONGEST_HISTORY));
    }
}

/// Adds an action to the worker's history. A store error is only noted in the action's detail.
pub(super) fn record_action(
    row: &WorkerRow,
    event: EventKind,
    mut detail: String,
    also: impl FnOnce(&mut WorkerRecord),
) -> WorkerAction {
    let written = Store::at(row.home.as_deref()).and_then(|store| {
        store.make_known();
        store.update(&row.id, |record: &mut WorkerRecord| {
            record.log(event, &detail);
            also(record);
        })
    });
    if let Err(error) = written {
        detail += &format!(" (not recorded: {error})");
    }
    WorkerAction { id: row.id.clone(), event, detail }
}

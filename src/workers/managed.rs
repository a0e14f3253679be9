//! A registered worker run by this process, which also records its heartbeats and its exit.

use std::io;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use crate::base::Error;
use crate::model::{Escalation, EventKind, ProcessId, Registration, WorkerRecord};
use crate::observe::Store;
use crate::sys::{Scan, child, clock, real};

pub(super) struct Managed {
    pub id: String,
    pub store: Store,
    registration: Registration,
    child: Option<Child>,
    last_beat: Instant,
    /// The CPU time of the child's process tree at the last heartbeat.
    cpu_time: Duration,
    /// Reports store errors, which do not stop the worker.
    warn: fn(&str),
}

impl Managed {
    pub fn new(store: Store, id: String, registration: Registration, warn: fn(&str)) -> Self {
        Self {
            id,
            store,
            registration,
            child: None,
            last_beat: Instant::now(),
            cpu_time: Duration::ZERO,
            warn,
        }
    }

    /// Returns the child's pid.
    pub fn start(&mut self, command: &mut Command) -> io::Result<u32> {
        let pid = self.child.insert(command.env("HEALTH_WORKER_ID", &self.id).spawn()?).id();
        let identity = ProcessId::of(pid);
        self.write(|record, worker| {
            if worker.ended_at.is_some() {
                *worker = Registration { started_at: clock::now(), ..self.registration.clone() };
                record.escalation = Escalation::None;
            }
            worker.process = Some(identity);
            worker.last_heartbeat = clock::now();
            worker.note_progress();
        });
        Ok(pid)
    }

    /// For a worker whose exit status only its dead parent could have had.
    pub fn record_unknown_end(&self) {
        self.write(|record, worker| {
            worker.ended_at = Some(clock::now());
            worker.is_settled = true;
            record.log(EventKind::Exit, "it has ended; its exit status is unknown");
        });
    }

    /// Whether `--kill-stuck` has ended this process.
    pub fn was_killed(&self, pid: u32) -> bool {
        let record = self.store.get::<WorkerRecord>(real(), &self.id);
        record.present().is_some_and(|record| record.was_killed(Some(pid)))
    }

    pub fn pid(&self) -> Option<u32> {
        self.child.as_ref().map(Child::id)
    }

    /// The child's exit code. Returned only once, after it has exited.
    pub fn exit_code(&mut self) -> Option<i32> {
        let status = self.child.as_mut()?.try_wait().transpose()?;
        self.child = None;
        Some(status.map_or(1, child::exit_code))
    }

    /// Sends a heartbeat if one is due, or if the host has been renamed.
    /// Only CPU use counts as progress, since the heartbeat is ours.
    pub fn beat(&mut self, pid: Option<u32>) {
        let is_renamed = self.registration.follow_host_name();
        if !is_renamed && self.last_beat.elapsed() < self.registration.interval() {
            return;
        }
        self.last_beat = Instant::now();
        let table = real().processes(Scan::WithCpu);
        let tree = pid
            .into_iter()
            .flat_map(|pid| table.descendants(pid).into_iter().chain(table.get(pid)));
        let cpu_time: Duration = tree.map(|process| process.cpu_time).sum();
        let has_worked = std::mem::replace(&mut self.cpu_time, cpu_time) != cpu_time;
        self.write(|_, worker| {
            if has_worked {
                worker.note_progress();
            }
        });
    }

    pub fn record_end(&self, code: i32, also: impl FnOnce(&mut WorkerRecord, &mut Registration)) {
        self.write(|record, worker| {
            worker.end(code);
            record.log(EventKind::Exit, format!("it exited with {code}"));
            also(record, worker);
        });
    }

    /// Updates the record, recreating it if it is missing. Every write also counts as a heartbeat.
    pub fn write(&self, change: impl FnOnce(&mut WorkerRecord, &mut Registration)) {
        self.report(self.store.update(&self.id, |record: &mut WorkerRecord| {
            let mut worker =
                record.registration.take().unwrap_or_else(|| self.registration.clone());
            worker.last_heartbeat = clock::now();
            worker.follow_host_name();
            change(record, &mut worker);
            record.registration = Some(worker);
        }));
    }

    pub fn report<T>(&self, result: Result<T, Error>) {
        if let Err(error) = result {
            (self.warn)(&format!("the heartbeat was not stored: {error}"));
        }
    }
}

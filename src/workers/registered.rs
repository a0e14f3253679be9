//! Workers that send heartbeats.

use std::collections::HashMap;
use std::time::SystemTime;

use super::store::{self, Store};
use crate::base::{Unreadable, json, text};
use crate::model::breaker::{Breaker, Circuit};
use crate::model::{
    ObservedWorker, Presence, ProcessId, Registration, Run, WorkerFacts, WorkerRecord, WorkerRow,
    WorkerState,
};
use crate::sys::processes::{self, ProcessTable};

/// This host and container.
pub(super) struct Host {
    pub host: String,
    pid_namespace: Option<String>,
}

impl Host {
    pub fn new() -> Self {
        Self { host: processes::host_name(), pid_namespace: processes::pid_namespace() }
    }

    pub fn has(&self, worker: &Registration) -> bool {
        worker.host == self.host && worker.pid_namespace == self.pid_namespace
    }
}

/// The content of one store.
pub(super) struct StoreContents {
    pub store: Store,
    pub records: Vec<(String, Result<WorkerRecord, Unreadable>)>,
    pub breakers: HashMap<String, Breaker>,
}

impl StoreContents {
    pub fn read(store: Store) -> Self {
        let breakers = store
            .all::<Breaker>()
            .into_iter()
            .filter_map(|(name, breaker)| Some((name, breaker.ok()?)));
        Self { records: store.all(), breakers: breakers.collect(), store }
    }

    pub fn observed(
        &self,
        here: &Host,
        table: &ProcessTable,
        now: SystemTime,
    ) -> Vec<ObservedWorker> {
        let observed = self.records.iter().filter_map(|(id, record)| {
            let mut observed_worker = match record {
                Err(problem) => ObservedWorker {
                    evidence: WorkerFacts {
                        unreadable: Some(format!("its record {problem}")),
                        ..WorkerFacts::default()
                    },
                    ..ObservedWorker::default()
                },
                Ok(record) => {
                    let worker = record.registration.as_ref()?;
                    let observed_worker = observed_worker(worker, here, table);
                    let is_current = observed_worker.row.process.is_some()
                        || !store::has_expired(worker.last_heartbeat.0);
                    is_current.then_some(observed_worker)?
                }
            };
            observed_worker.row.id.clone_from(id);
            observed_worker.row.home.clone_from(&self.store.run);
            if let Some(breaker) = self.breakers.get(id).map(|breaker| breaker.view(id, now)) {
                let failing = (breaker.state != Circuit::Closed).then(|| {
                    (
                        WorkerState::Failing,
                        format!(
                            "its breaker opened, at {}",
                            text::counted(breaker.failures as usize, "failure")
                        ),
                    )
                });
                observed_worker.evidence.floor = observed_worker.evidence.floor.take().max(failing);
                observed_worker.row.breaker = Some(breaker);
            }
            Some(observed_worker)
        });
        observed.collect()
    }
}

fn observed_worker(worker: &Registration, here: &Host, table: &ProcessTable) -> ObservedWorker {
    let local = |identity: Option<ProcessId>| identity.filter(|_| here.has(worker));
    let process = local(worker.process).and_then(|id| id.find(table));
    let wrapper = local(worker.wrapper).and_then(|id| id.find(table));
    let presence = match (worker.ended_at, local(worker.process)) {
        (Some(_), _) => Presence::Gone(
            worker
                .exit_code
                .map_or_else(|| "it has ended".to_owned(), |code| format!("it exited with {code}")),
        ),
        _ if process.is_some() || wrapper.is_some() => Presence::Running,
        // A pid that lives and is not in the table is another user's, and hidden.
        (_, Some(id)) if table.get(id.pid).is_some() || !table.is_alive(id.pid) => {
            Presence::Gone(format!("pid {} is gone", id.pid))
        }
        _ => Presence::Unchecked,
    };
    let is_between_starts = worker.wrapper.is_some()
        && (worker.process == worker.wrapper || (process.is_none() && wrapper.is_some()));
    let mut evidence = WorkerFacts {
        presence,
        heartbeat: Some((worker.last_heartbeat.0, worker.interval())),
        resting: is_between_starts.then(|| "it waits to be started again".to_owned()),
        floor: worker
            .declared
            .map(|state| (state, format!("it was declared {}", json::word(state)))),
        ..WorkerFacts::default()
    };
    evidence.note_activity(Some(worker.last_progress.0), "its last progress");
    let process = process.filter(|_| worker.ended_at.is_none());
    if let Some(process) = process {
        super::found::note_newest_child(&mut evidence, table, process);
    }
    let row = WorkerRow {
        kind: worker.kind.clone(),
        task: worker.task.clone(),
        host: worker.host.clone(),
        pid: worker.process.map(|id| id.pid),
        started_at: Some(worker.started_at),
        ended_at: worker.ended_at,
        last_heartbeat: Some(worker.last_heartbeat),
        interval_s: Some(worker.interval_s),
        exit_code: worker.exit_code,
        phase: worker.phase.clone(),
        progress: worker.progress,
        process: process.cloned(),
        lost_its_wrapper: worker.restarts
            && here.has(worker)
            && wrapper.is_none()
            && worker.ended_at.is_none()
            && worker.declared != Some(WorkerState::Terminated),
        ..WorkerRow::default()
    };
    ObservedWorker { row, evidence }
}

fn live_registrations(
    run: &Run,
    is_live: impl Fn(&Registration, &Host) -> bool,
) -> Vec<(String, Registration)> {
    let records = Store::in_run(run.path()).all::<WorkerRecord>();
    let here = (!records.is_empty()).then(Host::new);
    let registrations =
        records.into_iter().filter_map(|(id, record)| Some((id, record.ok()?.registration?)));
    registrations
        .filter(|(_, worker)| here.as_ref().is_some_and(|here| is_live(worker, here)))
        .collect()
}

/// The id and task of each of the run's registered workers that beats, or whose process runs.
pub(crate) fn beating_tasks(
    run: &Run,
    table: &ProcessTable,
    now: SystemTime,
) -> Vec<(String, String)> {
    let live = live_registrations(run, |worker, here| {
        let evidence = observed_worker(worker, here, table).evidence;
        evidence.presence == Presence::Running
            || (evidence.presence == Presence::Unchecked && !evidence.has_missed_beats(now))
    });
    live.into_iter().filter_map(|(id, worker)| Some((id, worker.task?))).collect()
}

/// Another host or container from which a worker of the run beats.
pub(crate) fn other_host(run: &Run) -> Option<String> {
    let live = live_registrations(run, |worker, here| {
        let evidence = || observed_worker(worker, here, &ProcessTable::default()).evidence;
        !here.has(worker)
            && worker.ended_at.is_none()
            && !evidence().has_missed_beats(SystemTime::now())
    });
    live.into_iter().next().map(|(_, worker)| worker.host)
}

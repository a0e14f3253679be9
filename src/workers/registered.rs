//! Workers that send heartbeats.

use std::collections::HashMap;

use super::store;
use crate::base::{Unreadable, json, text};
use crate::judge::ProcessView;
use crate::model::breaker::{Breaker, Circuit};
use crate::model::{
    ObservedWorker, PidFacts, ProcessLiveness, Registration, Run, RunProcesses, WorkerFacts,
    WorkerRecord, WorkerRow, WorkerState,
};
use crate::observe::Store;
use crate::sys::System;

/// The content of one store.
pub(super) struct StoreContents {
    pub store: Store,
    pub records: Vec<(String, Result<WorkerRecord, Unreadable>)>,
    pub breakers: HashMap<String, Breaker>,
    /// Damaged breakers, and the records folder if it could not be listed.
    pub unreadable: Vec<Unreadable>,
}

impl StoreContents {
    pub fn read(system: &dyn System, store: Store) -> Self {
        let mut breakers = HashMap::new();
        let mut unreadable = Vec::new();
        for (name, breaker) in store.all::<Breaker>(system) {
            match breaker {
                Ok(breaker) => drop(breakers.insert(name, breaker)),
                Err(problem) => unreadable.push(problem),
            }
        }
        let mut records = store.all(system);
        let folder = store.folder::<WorkerRecord>();
        let unlisted = records
            .pop_if(|(_, record)| record.as_ref().is_err_and(|problem| problem.path == folder));
        unreadable.extend(unlisted.and_then(|(_, record)| record.err()));
        Self { records, unreadable, breakers, store }
    }

    /// `run` is the run that contains the store, if it can be opened.
    pub fn observed(
        &self,
        system: &dyn System,
        run: Option<&Run>,
        processes: &RunProcesses,
    ) -> Vec<ObservedWorker> {
        let pids =
            &PidFacts::read(system, run, processes, WorkerRecord::pids(&self.records).collect());
        let host = &system.host();
        let now = system.now();
        let view = ProcessView { host, table: &processes.table, pids, now };
        let observed = self.records.iter().filter_map(|(id, record)| {
            let mut observation = match record {
                Err(problem) => ObservedWorker {
                    evidence: WorkerFacts {
                        unreadable: Some(format!("its record {problem}")),
                        ..WorkerFacts::default()
                    },
                    ..ObservedWorker::default()
                },
                Ok(record) => {
                    let worker = record.registration.as_ref()?;
                    let observation = observation(id, worker, self.breakers.get(id), view);
                    let is_current = observation.row.process.is_some()
                        || !store::has_expired(worker.last_heartbeat.0, now);
                    is_current.then_some(observation)?
                }
            };
            observation.row.id.clone_from(id);
            observation.row.home.clone_from(&self.store.run);
            Some(observation)
        });
        observed.collect()
    }
}

pub(super) fn observation(
    id: &str,
    worker: &Registration,
    breaker: Option<&Breaker>,
    view: ProcessView<'_>,
) -> ObservedWorker {
    let (_, process) = view.liveness_of(worker, worker.process);
    let (wrapper_liveness, wrapper) = view.liveness_of(worker, worker.wrapper);
    let is_between_starts = worker.wrapper.is_some()
        && (worker.process == worker.wrapper || (process.is_none() && wrapper.is_some()));
    let breaker = breaker.map(|breaker| breaker.view(id, view.now));
    let declared =
        worker.declared.map(|state| (state, format!("it was declared {}", json::word(state))));
    let failing =
        breaker.as_ref().filter(|breaker| breaker.state != Circuit::Closed).map(|breaker| {
            let failures = text::counted(breaker.failures as usize, "failure");
            (WorkerState::Failing, format!("its breaker opened, at {failures}"))
        });
    let mut evidence = WorkerFacts {
        liveness: view.worker_liveness(worker),
        heartbeat: Some((worker.last_heartbeat.0, worker.interval())),
        resting: is_between_starts.then(|| "it waits to be started again".to_owned()),
        floor: declared.max(failing),
        ..WorkerFacts::default()
    };
    evidence.note_activity(Some(worker.last_progress.0), "its last progress");
    let process = process.filter(|_| worker.ended_at.is_none());
    if let Some(process) = process {
        super::found::note_newest_child(&mut evidence, view.table, process);
    }
    let row = WorkerRow {
        breaker,
        kind: worker.kind.clone(),
        task: worker.task.clone(),
        host: worker.host.clone(),
        pid: worker.process.map(|id| id.pid),
        started_at: Some(worker.started_at),
        ended_at: worker.ended_at,
        last_heartbeat: Some(worker.last_heartbeat),
        interval_s: Some(worker.interval_s),
        exit_code: worker.exit_code,
        is_given_up: worker.is_given_up,
        is_settled: worker.is_settled,
        started_by: worker.started_by.clone(),
        phase: worker.phase.clone(),
        progress: worker.progress,
        process: process.cloned(),
        // Only a stuck worker can be declared failing.
        is_stuck: worker.declared >= Some(WorkerState::Stuck),
        restarts: worker.restarts,
        lost_its_wrapper: worker.restarts
            && worker.is_on(view.host)
            && matches!(wrapper_liveness, ProcessLiveness::Gone(_))
            && worker.ended_at.is_none()
            && worker.declared != Some(WorkerState::Terminated),
        ..WorkerRow::default()
    };
    ObservedWorker { row, evidence }
}

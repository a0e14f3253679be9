//! The commands that register a worker and update its record.

use std::sync::Arc;
use std::time::SystemTime;

use super::{Selection, registered, squad};
use crate::base::time::Moment;
use crate::base::{Error, Fact, json, text};
use crate::judge::{ProcessView, judge_worker};
use crate::model::breaker::Breaker;
use crate::model::{
    Escalation, EventKind, HeartbeatUpdate, Options, PidFacts, ProcessId, ProcessLiveness,
    Registration, RunProcesses, WorkerEvent, WorkerListing, WorkerRecord, WorkerSource,
    WorkerState,
};
use crate::observe::{Store, secrets_of};
use crate::sys::{ProcessTable, Scan, clock, real};

pub(crate) fn unknown(id: &str) -> Error {
    Error::Usage(format!("there is no worker `{id}`; `health workers` lists them"))
}

/// Registering again resets the record but keeps its history. A damaged record is set aside.
pub(crate) fn register(store: &Store, id: &str, registration: Registration) -> Result<(), Error> {
    store.change(id, |old: Fact<WorkerRecord>| {
        let mut old = old.required().unwrap_or_default();
        if let Some(wrapper) = old.registration.as_ref().and_then(live_wrapper) {
            return Err(Error::Usage(format!("the id `{id}` is in use by pid {}", wrapper.pid)));
        }
        if let Some(before) = old
            .registration
            .as_ref()
            .filter(|before| before.ended_at.is_none() && !before.is_settled)
            .filter(|before| !old.was_killed(before.process.map(|id| id.pid)))
            && let ProcessLiveness::Gone(how) =
                with_process_view(before, |view| view.worker_liveness(before))
        {
            old.history.push(unannounced_end(before.last_heartbeat, &how));
        }
        Ok(Some(WorkerRecord {
            registration: Some(registration),
            escalation: Escalation::None,
            killed_pid: None,
            ..old
        }))
    })?;
    store.make_known();
    Ok(())
}

/// The state of a worker that has just registered, without the CPU sample of a listing.
pub(crate) fn state_at_start(store: &Store, id: &str, worker: &Registration) -> WorkerState {
    let breaker = store.get::<Breaker>(real(), id);
    with_process_view(worker, |view| {
        let observed = registered::observation(id, worker, breaker.present(), view);
        judge_worker(&observed.evidence, &Options::default(), view.now).state
    })
}

/// The crash event for a worker that disappeared without recording its exit.
pub(crate) fn unannounced_end(last_heartbeat: Moment, how: &str) -> WorkerEvent {
    WorkerEvent {
        at: last_heartbeat,
        event: EventKind::Crash,
        detail: format!("disappeared after this heartbeat; its exit status is unknown ({how})"),
    }
}

fn with_process_view<T>(worker: &Registration, decide: impl FnOnce(ProcessView<'_>) -> T) -> T {
    let system = real();
    let wanted: Vec<u32> =
        [worker.process, worker.wrapper].into_iter().flatten().map(|id| id.pid).collect();
    let table =
        if wanted.is_empty() { ProcessTable::default() } else { system.processes(Scan::All) };
    let processes = RunProcesses::of_no_run(Arc::new(table));
    let pids = &PidFacts::read(system, None, &processes, wanted.into_iter().collect());
    decide(ProcessView { host: &system.host(), table: &processes.table, pids, now: system.now() })
}

/// The `exec` wrapper that sends the worker's heartbeats, if it may still be running on this host.
fn live_wrapper(worker: &Registration) -> Option<ProcessId> {
    let wrapper = worker.wrapper.filter(|_| worker.ended_at.is_none())?;
    with_process_view(worker, |view| match view.liveness_of(worker, Some(wrapper)).0 {
        ProcessLiveness::Running => Some(wrapper),
        ProcessLiveness::Doubtful(_) if worker.is_beating(view.now) => Some(wrapper),
        _ => None,
    })
}

/// The store that has this id. If several do, the one whose worker still sends heartbeats.
fn store_of(selection: &Selection, id: &str) -> Result<Store, Error> {
    let stores =
        selection.stores().into_iter().map(|store| (store.get::<WorkerRecord>(real(), id), store));
    let mut stores: Vec<(Fact<WorkerRecord>, Store)> =
        stores.filter(|(record, _)| !record.is_absent()).collect();
    let worker = |record: &Fact<WorkerRecord>| {
        record.present().and_then(|record| record.registration.clone())
    };
    let is_beating = |worker: &Registration| worker.is_beating(SystemTime::now());
    if stores.iter().filter_map(|(record, _)| worker(record)).filter(is_beating).count() > 1 {
        return Err(Error::Usage(format!(
            "several runs have a worker `{id}`; name one with --run"
        )));
    }
    stores.sort_by_key(|(record, _)| {
        worker(record).map(|worker| (is_beating(&worker), worker.last_heartbeat))
    });
    stores.pop().map(|(_, store)| store).ok_or_else(|| unknown(id))
}

fn change_registered<T>(
    store: &Store,
    id: &str,
    change: impl FnOnce(&mut WorkerRecord, &mut Registration) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut result = None;
    store.change(id, |old: Fact<WorkerRecord>| {
        let mut record = if old.is_absent() {
            WorkerRecord::default()
        } else {
            old.required().map_err(store.damaged::<WorkerRecord>(id))?
        };
        let mut worker = record.registration.take().ok_or_else(|| unknown(id))?;
        result = Some(change(&mut record, &mut worker)?);
        Ok(Some(WorkerRecord { registration: Some(worker), ..record }))
    })?;
    result.ok_or_else(|| unknown(id))
}

/// Returns the registration as it is afterwards.
pub(crate) fn heartbeat(
    selection: &Selection,
    id: &str,
    update: HeartbeatUpdate,
) -> Result<Registration, Error> {
    let phase = update.phase.map(|phase| secrets_of(real(), selection.run.as_ref()).mask(&phase));
    let update = HeartbeatUpdate { phase, ..update };
    change_registered(&store_of(selection, id)?, id, |_, worker| {
        if worker.ended_at.is_some() || worker.declared == Some(WorkerState::Terminated) {
            return Err(Error::Usage(format!("worker `{id}` has ended; register it again")));
        }
        worker.beat(update);
        Ok(worker.clone())
    })
}

/// Returns the worker's previous state.
pub(crate) fn transition(
    selection: &Selection,
    options: &Options,
    id: &str,
    to: WorkerState,
) -> Result<WorkerState, Error> {
    let listing =
        WorkerListing::of(&Selection { id: Some(id.to_owned()), ..selection.clone() }, options);
    if !listing.workers.is_empty()
        && listing.workers.iter().all(|row| row.source != WorkerSource::Registered)
    {
        return Err(Error::Usage(format!(
            "worker `{id}` is not registered, so its state comes from the evidence alone"
        )));
    }
    let store = store_of(selection, id)?;
    let from =
        listing.workers.iter().find(|row| row.home == store.run).ok_or_else(|| unknown(id))?.state;
    let step = format!("from {} to {}", json::word(from), json::word(to));
    if !from.successors().contains(&to) {
        let valid = text::joined(from.successors().iter().map(json::word), " or ");
        let hint = if valid.is_empty() {
            "it has to register again".to_owned()
        } else {
            format!("it can become {valid}")
        };
        return Err(Error::Usage(format!("worker `{id}` cannot go {step}: {hint}")));
    }
    change_registered(&store, id, |record, worker| {
        worker.declared = Some(to).filter(|state| *state != WorkerState::Healthy);
        if to == WorkerState::Healthy {
            worker.last_heartbeat = clock::now();
            worker.last_progress = clock::now();
            record.escalation = Escalation::None;
        }
        record.log(EventKind::Transition, step);
        Ok(())
    })?;
    if to == WorkerState::Healthy && !store.get::<Breaker>(real(), id).is_absent() {
        store.update(id, |breaker: &mut Breaker| breaker.failures = 0)?;
    }
    Ok(from)
}

/// Records the end of a registered worker, as exit 0 or 1.
pub(crate) fn finish(selection: &Selection, id: &str, has_failed: bool) -> Result<(), Error> {
    change_registered(&store_of(selection, id)?, id, |record, worker| {
        worker.end(has_failed.into());
        worker.is_given_up = false;
        record.log(
            EventKind::Exit,
            if has_failed { "it says that it has failed" } else { "it has finished" },
        );
        Ok(())
    })
}

/// Deletes the record and breaker with this id, typically after a worker's death has been handled.
/// A dead squad watch is hidden until its next heartbeat.
pub(crate) fn forget(selection: &Selection, id: &str) -> Result<(), Error> {
    let has_record =
        selection.stores().iter().any(|store| !store.get::<WorkerRecord>(real(), id).is_absent());
    let was_watch = selection.run.is_none() && squad::forget(id)?;
    if !has_record {
        return forget_breaker(selection, id)
            .or_else(|_| was_watch.then_some(()).ok_or_else(|| unknown(id)));
    }
    let store = store_of(selection, id)?;
    store.change::<WorkerRecord>(id, |_| Ok(None))?;
    store.change::<Breaker>(id, |_| Ok(None))
}

pub(crate) fn forget_breaker(selection: &Selection, name: &str) -> Result<(), Error> {
    let mut stores = selection.stores();
    stores.retain(|store| !store.get::<Breaker>(real(), name).is_absent());
    match &stores[..] {
        [] => Err(Error::Usage(format!(
            "there is no breaker `{name}`; `health workers breakers` lists them"
        ))),
        // `--run` cannot select the user's store, so that store takes priority.
        [store] | [store @ Store { run: None, .. }, ..] => {
            store.change::<Breaker>(name, |_| Ok(None))
        }
        _ => {
            Err(Error::Usage(format!("several runs have a breaker `{name}`; name one with --run")))
        }
    }
}

/// A breaker is stored beside the worker of the same name, if there is one.
pub(crate) fn record_on_breaker(
    selection: &Selection,
    name: &str,
    succeeded: bool,
) -> Result<(), Error> {
    let store =
        store_of(selection, name).or_else(|_| Store::for_new_record(selection.run.as_ref()))?;
    store.update(name, |breaker: &mut Breaker| breaker.record(succeeded, SystemTime::now()))?;
    store.make_known();
    Ok(())
}

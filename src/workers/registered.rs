//! Workers that send heartbeats.

use std::collections::HashMap;
use std::time::SystemTime;

use super::breaker::{Breaker, Circuit};
use super::model::{Evidence, Presence};
use super::record::{Record, Registration};
use super::row::Subject;
use super::store::{self, Store};
use super::{Row, State};
use crate::Run;
use crate::base::{json, text};
use crate::sys::processes::{self, Table};

/// This host and container.
pub(super) struct Here {
    pub host: String,
    pid_namespace: Option<String>,
}

impl Here {
    pub fn new() -> Self {
        Self { host: processes::host_name(), pid_namespace: processes::pid_namespace() }
    }

    pub fn has(&self, worker: &Registration) -> bool {
        worker.host == self.host && worker.pid_namespace == self.pid_namespace
    }
}

/// The content of one store.
pub(super) struct Shelf {
    pub store: Store,
    pub records: Vec<(String, Result<Record, String>)>,
    pub breakers: HashMap<String, Breaker>,
}

impl Shelf {
    pub fn read(store: Store) -> Self {
        let breakers = store
            .all::<Breaker>()
            .into_iter()
            .filter_map(|(name, breaker)| Some((name, breaker.ok()?)));
        Self { records: store.all(), breakers: breakers.collect(), store }
    }

    pub fn subjects(&self, here: &Here, table: &Table, now: SystemTime) -> Vec<Subject> {
        let subjects = self.records.iter().filter_map(|(id, record)| {
            let mut subject = match record {
                Err(problem) => Subject {
                    evidence: Evidence {
                        unreadable: Some(format!("its record cannot be read: {problem}")),
                        ..Evidence::default()
                    },
                    ..Subject::default()
                },
                Ok(record) => {
                    let worker = record.registration.as_ref()?;
                    let subject = subject(worker, here, table);
                    let is_current = subject.row.process.is_some()
                        || !store::has_expired(worker.last_heartbeat.0);
                    is_current.then_some(subject)?
                }
            };
            subject.row.id.clone_from(id);
            subject.row.home.clone_from(&self.store.run);
            if let Some(breaker) = self.breakers.get(id).map(|breaker| breaker.view(id, now)) {
                let failing = (breaker.state != Circuit::Closed).then(|| {
                    (
                        State::Failing,
                        format!(
                            "its breaker opened, at {}",
                            text::counted(breaker.failures as usize, "failure")
                        ),
                    )
                });
                subject.evidence.floor = subject.evidence.floor.take().max(failing);
                subject.row.breaker = Some(breaker);
            }
            Some(subject)
        });
        subjects.collect()
    }
}

fn subject(worker: &Registration, here: &Here, table: &Table) -> Subject {
    let local = |identity: Option<super::record::Identity>| identity.filter(|_| here.has(worker));
    let process = local(worker.process).and_then(|own| own.find(table));
    let wrapper = local(worker.wrapper).and_then(|own| own.find(table));
    let presence = match (worker.ended_at, local(worker.process)) {
        (Some(_), _) => Presence::Gone(
            worker
                .exit_code
                .map_or_else(|| "it has ended".to_owned(), |code| format!("it exited with {code}")),
        ),
        _ if process.is_some() || wrapper.is_some() => Presence::Running,
        // A pid that lives and is not in the table is another user's, and hidden.
        (_, Some(own)) if table.get(own.pid).is_some() || !table.is_alive(own.pid) => {
            Presence::Gone(format!("pid {} is gone", own.pid))
        }
        _ => Presence::Unchecked,
    };
    let is_between_starts = worker.wrapper.is_some()
        && (worker.process == worker.wrapper || (process.is_none() && wrapper.is_some()));
    let mut evidence = Evidence {
        presence,
        heartbeat: Some((worker.last_heartbeat.0, worker.interval())),
        resting: is_between_starts.then(|| "it waits to be started again".to_owned()),
        floor: worker
            .declared
            .map(|state| (state, format!("it was declared {}", json::word(state)))),
        ..Evidence::default()
    };
    evidence.note_activity(Some(worker.last_progress.0), "its last progress");
    let process = process.filter(|_| worker.ended_at.is_none());
    if let Some(process) = process {
        super::found::note_newest_child(&mut evidence, table, process);
    }
    let row = Row {
        kind: worker.kind.clone(),
        task: worker.task.clone(),
        host: worker.host.clone(),
        pid: worker.process.map(|own| own.pid),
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
            && worker.declared != Some(State::Terminated),
        ..Row::default()
    };
    Subject { row, evidence }
}

fn live_registrations(
    run: &Run,
    is_live: impl Fn(&Registration, &Here) -> bool,
) -> Vec<(String, Registration)> {
    let records = Store::in_run(run.path()).all::<Record>();
    let here = (!records.is_empty()).then(Here::new);
    let registrations =
        records.into_iter().filter_map(|(id, record)| Some((id, record.ok()?.registration?)));
    registrations
        .filter(|(_, worker)| here.as_ref().is_some_and(|here| is_live(worker, here)))
        .collect()
}

/// The id and task of each of the run's registered workers that beats, or whose process runs.
pub(crate) fn beating_tasks(run: &Run, table: &Table, now: SystemTime) -> Vec<(String, String)> {
    let live = live_registrations(run, |worker, here| {
        let evidence = subject(worker, here, table).evidence;
        evidence.presence == Presence::Running
            || (evidence.presence == Presence::Unchecked && !evidence.has_missed_beats(now))
    });
    live.into_iter().filter_map(|(id, worker)| Some((id, worker.task?))).collect()
}

/// Another host or container from which a worker of the run beats.
pub(crate) fn other_host(run: &Run) -> Option<String> {
    let live = live_registrations(run, |worker, here| {
        let evidence = || subject(worker, here, &Table::default()).evidence;
        !here.has(worker)
            && worker.ended_at.is_none()
            && !evidence().has_missed_beats(SystemTime::now())
    });
    live.into_iter().next().map(|(_, worker)| worker.host)
}

//! Gathers the workers of all three sources, samples their CPU, and judges them.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::registered::StoreContents;
use super::store::KnownRun;
use super::{found, squad};
use crate::base::time::Moment;
use crate::base::{Fact, text};
use crate::judge::{WorkerVerdict, judge_worker};
use crate::model::{
    Activity, CpuUse, Facts, ObservedWorker, Options, Run, RunProcesses, SCHEMA_VERSION,
    WorkerListing, WorkerRow, WorkerSource, WorkerState,
};
use crate::observe::{Finder, Scope, Store, read_queue_state};
use crate::sys::{Host, Process, ProcessTable, Scan, System, real};

const SAMPLE: Duration = Duration::from_millis(250);

/// A worker that seems stuck is watched this much longer.
const SECOND_SAMPLE: Duration = Duration::from_millis(1250);

/// A filter for workers.
#[derive(Default, Clone)]
pub(crate) struct Selection {
    pub run: Option<Run>,
    pub id: Option<String>,
    pub task: Option<String>,
    pub repo: Option<String>,
    /// Runs to search in addition to those found automatically.
    pub more_runs: Vec<PathBuf>,
}

impl Selection {
    /// The selected run's store, or else the user's store and those of all discoverable runs.
    pub fn stores(&self) -> Vec<Store> {
        self.stores_with(Vec::new())
    }

    fn stores_with(&self, runs_at_work: Vec<PathBuf>) -> Vec<Store> {
        if let Some(run) = &self.run {
            return vec![Store::in_run(real(), run.path())];
        }
        let user_store = Store::at(None).ok();
        let known = user_store
            .iter()
            .flat_map(|store| store.all::<KnownRun>(real()))
            .map(|(path, _)| PathBuf::from(path));
        let nearby = Finder::builtin().in_project(&std::env::current_dir().unwrap_or_default());
        let runs = known
            .chain(nearby)
            .chain(runs_at_work)
            .chain(self.more_runs.clone())
            // Keep an unreachable run, so that its store is reported as unreadable.
            .filter_map(|run| Fact::from(real().resolve(&run)).optional().unwrap_or(Some(run)));
        let runs: BTreeSet<PathBuf> = runs.collect();
        user_store.into_iter().chain(runs.iter().map(|run| Store::in_run(real(), run))).collect()
    }

    fn has(&self, row: &WorkerRow, id_ends_at: &[String]) -> bool {
        let is_task = |wanted: &String| {
            let rest = row.task.as_ref().and_then(|task| task.strip_prefix(wanted));
            rest.is_some_and(|rest| {
                rest.is_empty() || id_ends_at.iter().any(|end| rest.starts_with(end))
            })
        };
        self.id.as_ref().is_none_or(|id| *id == row.id)
            && self.task.as_ref().is_none_or(is_task)
            && (self.repo.is_none() || self.repo == row.repo)
    }
}

impl WorkerListing {
    pub fn of(selection: &Selection, options: &Options) -> Self {
        let system = real();
        let table = Arc::new(system.processes(Scan::All));
        let now = system.now();
        let finder = Finder::builtin();
        let host = system.host();
        let at_work =
            if selection.run.is_none() { found::runs_at_work(&finder, &table) } else { Vec::new() };
        let stores: Vec<StoreContents> = selection
            .stores_with(at_work)
            .into_iter()
            .map(|store| StoreContents::read(system, store))
            .collect();
        let mut observed = Vec::new();
        let mut id_ends = HashMap::new();
        for contents in &stores {
            let run = selection.run.clone().or_else(|| {
                finder.open(contents.store.run.as_deref()?).ok().filter(Run::is_trusted)
            });
            id_ends.extend(
                run.iter().map(|run| (run.path().to_owned(), run.layout().task_id_ends_at.clone())),
            );
            let processes = match &run {
                Some(run) => RunProcesses::of(system, run, table.clone()),
                None => RunProcesses::of_no_run(table.clone()),
            };
            if let Some(run) = run.as_ref().filter(|_| !processes.members.is_empty()) {
                observed.extend(found::observed(
                    system,
                    run,
                    &processes,
                    &read_queue_state(system, run, Scope::Everything),
                    now,
                ));
            }
            observed.extend(contents.observed(system, run.as_ref(), &processes));
        }
        if selection.run.is_none() {
            observed.extend(squad::observed(&table, options, now));
        }
        let mut observed = merge_rows(observed, &stores, &host, &table);
        let usual_ends = crate::layout::defaults::task_id_ends_at();
        observed.retain(|ObservedWorker { row, .. }| {
            selection
                .has(row, row.home.as_ref().and_then(|run| id_ends.get(run)).unwrap_or(&usual_ends))
        });
        Self {
            schema_version: SCHEMA_VERSION,
            unreadable: stores
                .iter()
                .flat_map(|contents| contents.unreadable.iter().map(String::from))
                .collect(),
            workers: judge_rows(system, &table, observed, options, true),
        }
    }
}

/// The workers of one run, for a diagnosis.
/// Reuses its process scan, and samples CPU only if needed.
pub(crate) fn of_run(
    system: &dyn System,
    run: &Run,
    options: &Options,
    facts: &Facts,
) -> Vec<WorkerRow> {
    let queue_state = &facts.queue_state;
    let contents = StoreContents::read(system, Store::in_run(system, run.path()));
    let processes = match facts.has_scanned.then_some(&facts.processes) {
        None if contents.records.is_empty() => return Vec::new(),
        None => &RunProcesses::of(system, run, Arc::new(system.processes(Scan::All))),
        Some(processes) => processes,
    };
    let host = system.host();
    let now = system.now();
    let mut observed = found::observed(system, run, processes, queue_state, now);
    observed.extend(contents.observed(system, Some(run), processes));
    judge_rows(
        system,
        &processes.table,
        merge_rows(observed, &[contents], &host, &processes.table),
        options,
        false,
    )
}

/// Merges a registered worker with its launcher process into one row, and adds data from the
/// stores.
fn merge_rows(
    observed: Vec<ObservedWorker>,
    stores: &[StoreContents],
    host: &Host,
    table: &ProcessTable,
) -> Vec<ObservedWorker> {
    let (found, mut observed): (Vec<_>, Vec<_>) =
        observed.into_iter().partition(|worker| worker.row.source == WorkerSource::Process);
    for launcher in found {
        let pid = launcher.row.pid;
        let is_same_worker = |other: &&mut ObservedWorker| {
            let top =
                other.row.process.as_ref().filter(|_| other.row.source == WorkerSource::Registered);
            top.is_some_and(|top| Some(top.pid) == pid || only_wraps(table, top, pid))
        };
        match observed.iter_mut().find(is_same_worker) {
            Some(registered) => {
                let has_recorded_task = registered.row.task.is_some();
                registered.row.task = launcher.row.task.or(registered.row.task.take());
                registered.row.run_path = launcher.row.home.as_deref().map(text::of_path);
                registered.evidence.resting = launcher.evidence.resting;
                registered.evidence.items_untaken_since = launcher.evidence.items_untaken_since;
                // A task in its own record shows that it has work.
                if !has_recorded_task {
                    registered.evidence.why_silence_proves_nothing =
                        launcher.evidence.why_silence_proves_nothing;
                }
                registered.evidence.last_activity =
                    registered.evidence.last_activity.max(launcher.evidence.last_activity);
            }
            None => observed.push(launcher),
        }
    }
    let records = stores.iter().flat_map(|contents| {
        contents.records.iter().map(|(id, record)| ((&contents.store.run, id), record))
    });
    let records: HashMap<_, _> = records.collect();
    for ObservedWorker { row, .. } in &mut observed {
        if let Some(Ok(record)) = records.get(&(&row.home, &row.id)) {
            row.nudges = record.nudges;
            row.escalations = record.escalations;
            row.escalation = record.escalation;
            row.last_step = record.last_step();
            row.is_settled |= record.was_killed(row.pid);
        }
        row.run_path = row.run_path.take().or_else(|| row.home.as_deref().map(text::of_path));
        row.run = row
            .run_path
            .as_ref()
            .and_then(|path| Some(Path::new(path).file_name()?.to_string_lossy().into()));
        if row.source != WorkerSource::Registered {
            row.host.clone_from(&host.name);
        }
    }
    observed.sort_by(|one, other| {
        (&one.row.run_path, &one.row.id).cmp(&(&other.row.run_path, &other.row.id))
    });
    observed
}

/// Whether `top` merely wraps `pid`: each of its other descendants is an ancestor or descendant of
/// `pid`.
fn only_wraps(table: &ProcessTable, top: &Process, pid: Option<u32>) -> bool {
    let Some(inner) = pid.and_then(|pid| table.get(pid)) else { return false };
    let between = table.ancestors(inner).position(|above| above.pid == top.pid);
    between.is_some_and(|between| {
        table.descendants(top.pid).len() == between + 1 + table.descendants(inner.pid).len()
    })
}

fn judge_rows(
    system: &dyn System,
    table: &ProcessTable,
    mut observed: Vec<ObservedWorker>,
    options: &Options,
    samples_all: bool,
) -> Vec<WorkerRow> {
    for ObservedWorker { row, evidence } in &mut observed {
        let Some(top) = &row.process else { continue };
        let tree = std::iter::once(top).chain(table.descendants(top.pid));
        row.suspended =
            tree.filter(|process| process.is_suspended).map(|process| process.pid).collect();
        evidence.is_suspended = top.is_suspended;
        evidence.has_suspended_child = !row.suspended.is_empty();
    }
    let any_is = |observed: &[ObservedWorker], is_wanted: &dyn Fn(WorkerVerdict) -> bool| {
        let mut running = observed.iter().filter(|observation| observation.row.process.is_some());
        running.any(|worker| is_wanted(judge_worker(&worker.evidence, options, system.now())))
    };
    let needs_a_sample = |verdict: WorkerVerdict| {
        samples_all
            || verdict.leaves_items_waiting
            || matches!(verdict.activity, Activity::Slow | Activity::Stuck | Activity::Unknown)
    };
    if any_is(&observed, &needs_a_sample) {
        let first = (system.processes(Scan::WithCpu), system.monotonic());
        sample(system, &mut observed, &first, SAMPLE);
        if any_is(&observed, &|verdict| verdict.activity == Activity::Stuck) {
            sample(system, &mut observed, &first, SECOND_SAMPLE);
        }
    }
    let now = system.now();
    let rows = observed.into_iter().map(|ObservedWorker { row, evidence }| {
        let verdict = judge_worker(&evidence, options, now);
        let works_now = verdict.activity == Activity::Working
            && (evidence.cpu.busy_children > 0 || evidence.cpu.is_busy_itself);
        WorkerRow {
            liveness: verdict.liveness,
            activity: verdict.activity,
            state: verdict.state,
            evidence: verdict.because,
            is_stuck: (row.is_stuck
                || verdict.activity == Activity::Stuck
                || verdict.state == WorkerState::Stuck)
                && verdict.state != WorkerState::Terminated,
            leaves_items_waiting: verdict.leaves_items_waiting,
            agent_is_gone: evidence.agent_is_gone,
            active_children: evidence.cpu.busy_children,
            last_activity: works_now
                .then_some(now)
                .or(evidence.last_activity.map(|(at, _)| at))
                .map(Moment),
            ..row
        }
    });
    rows.collect()
}

fn sample(
    system: &dyn System,
    observed: &mut [ObservedWorker],
    (first, began): &(ProcessTable, Duration),
    wait: Duration,
) {
    // A signal shortens the sample, and the caller exits at its next wait.
    let _ = system.sleep(wait);
    let second = system.processes(Scan::WithCpu);
    let length = system.monotonic() - *began;
    let used = |process: &Process| {
        let before = first.get(process.pid).filter(|before| before.is_same_as(process));
        process.cpu_time.saturating_sub(before.map_or(Duration::ZERO, |before| before.cpu_time))
    };
    let was_on_cpu = |process: &Process| {
        process.is_on_cpu && first.get(process.pid).is_some_and(|before| before.is_on_cpu)
    };
    let is_busy = |process: &Process| !used(process).is_zero() || was_on_cpu(process);
    let mut by_pid = HashMap::new();
    for observation in observed {
        let Some(top) = observation.row.process.as_ref().and_then(|top| second.get(top.pid)) else {
            continue;
        };
        observation.evidence.cpu = *by_pid.entry(top.pid).or_insert_with(|| {
            let mut children = second.descendants(top.pid);
            children.retain(|child| child.pid != std::process::id());
            let total: Duration = children.iter().copied().chain([top]).map(used).sum();
            CpuUse {
                busy_children: children.iter().filter(|child| is_busy(child)).count(),
                is_busy_itself: is_busy(top),
                share: total.div_duration_f64(length),
            }
        });
    }
}

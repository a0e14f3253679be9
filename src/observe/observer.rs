//! One look at a run.
//!
//! A look reads the files, scans the processes, and reads the files again. If both readings agree,
//! any script that was in the middle of a move was alive throughout the scan, so the scan found it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, SystemTime};

use super::owners::doctor_lock;
use super::owners::holdings::OwnHoldings;
use super::owners::leftovers;
use super::queues::checkpoints::Restorable;
use super::queues::damage::damaged_files;
use super::queues::queue_state::{QueueReader, stamp_of};
use super::queues::record_files::RecordFiles;
use super::queues::results::ResultsReader;
use super::queues::{gates, state};
use super::records::keeper::keeper_facts;
use crate::base::{Unreadable, time};
use crate::layout::{Family, Layout, Role, Stage};
use crate::model::{
    ChangeFacts, Environment, Facts, FileFacts, Folder, ItemId, Leftover, Options, OwnerFacts,
    Progress, QueueState, RecentLog, Releases, Run, RunProcesses, SkipMinimumAge,
};
use crate::sys::{ProcessTable, Scan, System};

/// File times come from a coarser clock than ours.
const FILE_TIME_GRANULARITY: Duration = Duration::from_millis(50);

/// How long after releasing an item a hidden agent may still update its counter.
const COUNTER_UPDATE_WINDOW: Duration = Duration::from_secs(120);

/// How much of a run is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Locks,
    Everything,
}

/// When to scan the processes. For a small run, the scan costs more than everything else.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ScanIf {
    Leftovers,
    /// Also scan if a worker may be alive.
    LeftoversOrWorkers,
    Always,
}

/// Process scans shared by many runs, each with its start time and taken on first use.
/// The second serves the runs that changed just before the first.
#[derive(Default)]
pub(crate) struct CommonScan([OnceLock<(SystemTime, Arc<ProcessTable>)>; 2]);

#[derive(Clone)]
pub(crate) struct Observer<'a> {
    pub system: &'a dyn System,
    pub run: &'a Run,
    pub options: &'a Options,
    pub environment: Arc<Environment>,
    /// If true, any lock on disk that a doctor created belongs to a dead doctor.
    pub holds_doctor_lock: bool,
    pub common_scan: Option<&'a CommonScan>,
    pub skip_minimum_age: SkipMinimumAge,
    /// The items and locks held by a keeper's own workers. Each look updates them.
    pub own_holdings: Option<&'a OwnHoldings>,
    /// How often a keeper has requeued each orphan, where no log tells.
    pub orphanings: HashMap<ItemId, u32>,
    pub readers: Arc<Mutex<Readers>>,
}

/// Caches shared between looks. They last for one call of the doctor.
#[derive(Default)]
pub(crate) struct Readers {
    queues: QueueReader,
    results: ResultsReader,
}

impl<'a> Observer<'a> {
    pub fn new(
        system: &'a dyn System,
        run: &'a Run,
        options: &'a Options,
        environment: Arc<Environment>,
    ) -> Self {
        Self {
            system,
            run,
            options,
            environment,
            holds_doctor_lock: false,
            common_scan: None,
            skip_minimum_age: SkipMinimumAge::Never,
            own_holdings: None,
            orphanings: HashMap::new(),
            readers: Arc::default(),
        }
    }

    pub fn look(&self, scope: Scope, scan_if: ScanIf) -> Facts {
        let system = self.system;
        let run = self.run;
        let layout = self.run.layout();
        let everything = scope == Scope::Everything;
        let verdicts = layout.verdicts.as_ref().filter(|_| everything);
        let mut queue_state = match verdicts {
            None => self.read(scope),
            Some(verdicts) => {
                let Readers { queues, results } = &mut *self.readers();
                results
                    .list_during(system, run.path(), verdicts, || queues.read(system, run, scope))
            }
        };

        let has_scanned = scan_if == ScanIf::Always
            || !queue_state.leftovers.is_empty()
            || (scan_if == ScanIf::LeftoversOrWorkers && may_have_workers(layout, &queue_state));
        let mut processes = RunProcesses::default();
        let mut is_stable = false;
        let mut other_doctor = false;
        if let Some(idle) = has_scanned.then(|| self.idle_by_common_scan(&queue_state)).flatten() {
            processes = idle;
            is_stable = true;
        } else if has_scanned {
            processes = self.scan();
            let has_doctors_lock = queue_state.leftovers.iter().any(|found| found.made_by_doctor);
            other_doctor =
                has_doctors_lock && !self.holds_doctor_lock && doctor_lock::is_taken(system, run);

            is_stable = queue_state
                .agrees_with(&self.readers().queues.read_without_leftovers(system, run, scope));

            queue_state.leftovers = self.unchanged(queue_state.leftovers);
        }
        let state = layout.state.as_ref().filter(|_| everything);
        let faults = state
            .zip(queue_state.state_value())
            .map(|(layout, state)| state::faults(layout, state));
        let damaged = state.filter(|_| faults.as_ref().is_none_or(|faults| !faults.is_empty()));
        let manifest = |queue| super::manifest::read(system, run.path(), queue);
        let owners = self.owner_facts(&queue_state, &queue_state.leftovers, &processes);
        if let Some(holdings) = self.own_holdings.filter(|_| everything) {
            holdings.note(run, &queue_state.leftovers, &processes, &owners);
        }
        let done = queue_state.folders().filter(|folder| folder.stage == Stage::Done);
        let items = queue_state.folders().map(|folder| folder.readable_items().len()).sum();
        let is_busy = has_scanned
            && (!is_stable || !processes.members.is_empty() || scan_if == ScanIf::Always);
        let modified = |folder: &Folder| Some(stamp_of(system, run, folder)?.modified);
        Facts {
            releases: self.releases(&queue_state, &owners),
            last_done: done
                .filter(|folder| folder.items().is_ok_and(|items| !items.is_empty()))
                .filter_map(modified)
                .max(),
            keeper: if everything && !layout.queues.is_empty() {
                keeper_facts(system, run)
            } else {
                Default::default()
            },
            results: verdicts.map(|verdicts| {
                self.readers().results.read(system, run.path(), verdicts, items, is_busy)
            }),
            owners: OwnerFacts { other_doctor, ..owners },
            changes: self.change_facts(&queue_state, has_scanned.then_some(&processes)),
            manifests: layout.queues.iter().map(manifest).collect(),
            files: if everything {
                FileFacts::read(system, run, &queue_state)
            } else {
                FileFacts::default()
            },
            gates: gates::passed_gates(system, run, queue_state.state_value()),
            state_faults: faults.unwrap_or_default(),
            checkpoint: damaged
                .and_then(|_| Restorable::state_of(run.layout())?.newest_valid_copy(system, run)),
            damaged_queue_files: if everything {
                damaged_files(system, run, &queue_state)
            } else {
                Vec::new()
            },
            environment: self.environment.clone(),
            queue_state,
            is_stable,
            has_scanned,
            processes,
        }
    }

    /// Updates `own_holdings` without a full look: reads only who holds the locks and claimed
    /// items.
    pub fn note_own_holdings(&self) {
        let Some(holdings) = self.own_holdings else { return };
        let mut found = self.read(Scope::Locks);
        leftovers::find(
            self.system,
            self.run,
            &[Family::Claim, Family::Draft],
            &self.record_files(),
            &mut found,
        );
        if found.leftovers.is_empty() {
            return;
        }
        let processes = self.scan();
        let entries = self.unchanged(std::mem::take(&mut found.leftovers));
        holdings.note(
            self.run,
            &entries,
            &processes,
            &self.owner_facts(&found, &entries, &processes),
        );
    }

    pub fn read(&self, scope: Scope) -> QueueState {
        self.readers().queues.read(self.system, self.run, scope)
    }

    fn readers(&self) -> MutexGuard<'_, Readers> {
        self.readers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads the leftovers again, and drops any that vanished or changed: those had a live owner.
    fn unchanged(&self, leftovers: Vec<Leftover>) -> Vec<Leftover> {
        let are_unchanged =
            leftovers::unchanged(self.system, self.run, &self.record_files(), &leftovers);
        leftovers
            .into_iter()
            .zip(are_unchanged)
            .filter_map(|(found, is_unchanged)| is_unchanged.then_some(found))
            .collect()
    }

    pub fn record_files(&self) -> Arc<RecordFiles> {
        self.readers().queues.record_files.clone()
    }

    pub fn scan(&self) -> RunProcesses {
        RunProcesses::of(self.system, self.run, Arc::new(self.system.processes(Scan::All)))
    }

    /// False only if a new scan proves that none is running.
    pub fn may_have_workers(&self) -> bool {
        let processes = self.scan();
        !processes.members.is_empty()
            || self.environment.why_moves_are_unseen(self.run.layout(), &processes).is_some()
    }

    /// The log is not read for a run whose items are all done.
    fn releases(
        &self,
        queue_state: &QueueState,
        owners: &OwnerFacts,
    ) -> Result<Releases, Unreadable> {
        let layout = self.run.layout();
        if Progress::of(queue_state).is_none_or(|items| items.left() + items.failed == 0) {
            return Ok(Releases::default());
        }
        if layout.log.is_none() {
            return Ok(Releases { orphanings: self.orphanings.clone(), ..Releases::default() });
        }
        let failed = queue_state
            .items_at(Stage::Failed)
            .map(|(queue, _, item)| ItemId::of(layout, queue, item.name));
        let unowned = queue_state.leftovers.iter().filter(|found| {
            found.family == Family::Claim && !owners.naming.contains_key(&found.path)
        });
        let unowned = unowned.filter_map(|claim| {
            claim.item(layout).filter(|item| layout.queues[item.queue].park_after.is_some())
        });
        Releases::read(
            self.system,
            self.run,
            &self.environment.secrets,
            failed.collect(),
            unowned.collect(),
        )
    }

    /// Reuses the shared scan if it shows no process of this run, and the run has not changed since
    /// before the scan.
    fn idle_by_common_scan(&self, queue_state: &QueueState) -> Option<RunProcesses> {
        let CommonScan([first, second]) = self.common_scan?;
        let leftovers = || queue_state.leftovers.iter();
        if leftovers().any(|found| found.made_by_doctor) {
            return None;
        }
        let last_change =
            leftovers().map(|found| found.stamp.changed).chain(self.last_change(queue_state)).max();
        let is_later = |(started, _): &&(SystemTime, _)| {
            last_change.is_none_or(|last| last + FILE_TIME_GRANULARITY < *started)
        };
        let scan = || (self.system.now(), Arc::new(self.system.processes(Scan::All)));
        let delayed_scan = || {
            let _ = self.system.sleep(FILE_TIME_GRANULARITY);
            scan()
        };
        let (_, table) = Some(first.get_or_init(scan))
            .filter(is_later)
            .or_else(|| Some(second.get_or_init(delayed_scan)).filter(is_later))?;
        Some(RunProcesses::of(self.system, self.run, table.clone()))
            .filter(|processes| processes.members.is_empty() && processes.unplaced.is_empty())
    }

    /// The latest ctime of the state file, the queue folders and the paths that counters match.
    fn last_change(&self, queue_state: &QueueState) -> Option<SystemTime> {
        let state = self.run.layout().state.iter().map(|state| state.file.path());
        let matched = queue_state
            .matched
            .iter()
            .flat_map(|matched| matched.paths.iter().map(PathBuf::as_path));
        let folders = queue_state
            .folders()
            .filter_map(|folder| Some(stamp_of(self.system, self.run, folder)?.changed));
        let changed =
            |path| Some(self.system.stamp(&self.run.path().join(path)).present()?.changed);
        state.chain(matched).filter_map(changed).chain(folders).max()
    }

    /// Reads the change times and the log only if the scan may have missed a move.
    fn change_facts(
        &self,
        queue_state: &QueueState,
        scanned: Option<&RunProcesses>,
    ) -> ChangeFacts {
        let unseen = |processes: &RunProcesses| {
            self.environment.why_moves_are_unseen(self.run.layout(), processes)
        };
        match scanned.and_then(unseen) {
            None => ChangeFacts { monotonic: self.system.monotonic(), ..ChangeFacts::default() },
            Some(_) => self.change_facts_with(queue_state, self.recently_done(queue_state)),
        }
    }

    /// Does not read the log, so it is fast enough to call while holding the pipeline's locks.
    pub fn change_facts_with(&self, queue_state: &QueueState, recently_done: usize) -> ChangeFacts {
        let unchanged_for =
            self.last_change(queue_state).map(|last| time::age(last, self.system.now()));
        ChangeFacts { monotonic: self.system.monotonic(), unchanged_for, recently_done }
    }

    fn recently_done(&self, queue_state: &QueueState) -> usize {
        let log = RecentLog::read(
            self.system,
            self.run,
            queue_state,
            self.system.now(),
            COUNTER_UPDATE_WINDOW,
        );
        let queues = self.run.layout().queues.iter().zip(&queue_state.queues);
        let ids = queues.flat_map(|(queue, folders)| {
            let done = folders.items().filter(|(folder, _)| folder.stage == Stage::Done);
            done.map(|(_, item)| queue.id(item.name))
        });
        // If the log is unreadable, assume that every done item is recent.
        ids.filter(|id| log.as_ref().map_or(true, |log| log.releases.contains_key(*id))).count()
    }
}

/// A finished run needs no scan: launchers exit once the queue is empty, and an agent's pending
/// counter update shows up as a wrong counter.
fn may_have_workers(layout: &Layout, queue_state: &QueueState) -> bool {
    let may_idle = || layout.workers.iter().any(|worker| worker.role == Role::Worker);
    !layout.workers.is_empty()
        && !layout.queues.is_empty()
        && (may_idle()
            || Progress::of(queue_state).is_none_or(|items| items.left() > 0 || items.total == 0))
}

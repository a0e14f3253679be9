//! Looks at a run, again and again if workers keep it moving.
//!
//! A look reads the files, scans the processes, and reads the files again. If both readings
//! agree, any script that was half way through a move lived through the scan, and was seen.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use super::{doctor_lock, gates, queue_state, read_queue_state, state};
use crate::base::{Error, time};
use crate::judge::{self, Ledger, MovesUnderWay, OwnerFacts};
use crate::layout::{Family, Stage};
use crate::model::{
    Environment, FileFacts, Leftover, LeftoverVerdict, Options, Outcome, Owner, QueueState,
    RecentLog, Results, Run, RunProcesses, Snapshot, WorkerRow,
};
use crate::sys::processes::ProcessTable;
use crate::sys::read;
use crate::workers;

/// How long the files must be still before no unseen worker is thought to be in a move.
const STILLNESS: Duration = Duration::from_secs(5);

/// File times come from a coarser clock than ours.
const CLOCK_GRAIN: Duration = Duration::from_millis(50);

/// How long after its release an unseen agent may still owe its counter.
const OWING_TIME: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Locks,
    Everything,
}

/// One scan for many runs, made when the first needs it, with the time before it.
pub(crate) type CommonScan = OnceLock<(SystemTime, Arc<ProcessTable>)>;

pub(crate) struct Observer<'a> {
    run: &'a Run,
    options: &'a Options,
    environment: Arc<Environment>,
    scope: Scope,
    /// Whether this doctor has the turn, so that any doctor's lock on disk is a dead one's.
    holds_doctor_lock: bool,
    lists_workers: bool,
    ledger: Ledger,
    began: Instant,
    looks: usize,
    /// The files as they have been since that moment.
    unchanged: Option<(QueueState, Instant)>,
    awaits_stillness: bool,
    /// Listed once, since it can take a CPU sample.
    workers: Option<Arc<Vec<WorkerRow>>>,
    external: Arc<HashMap<String, Outcome>>,
    common_scan: Option<&'a CommonScan>,
}

impl<'a> Observer<'a> {
    pub fn new(
        run: &'a Run,
        options: &'a Options,
        environment: Arc<Environment>,
        scope: Scope,
    ) -> Self {
        Self {
            run,
            options,
            environment,
            scope,
            holds_doctor_lock: false,
            lists_workers: scope == Scope::Everything && options.selects(crate::checks::WORKERS),
            ledger: Ledger::default(),
            began: Instant::now(),
            looks: 0,
            unchanged: None,
            awaits_stillness: false,
            workers: None,
            external: Arc::default(),
            common_scan: None,
        }
    }

    /// Runs the selected external checks, once for all looks.
    pub fn with_external_checks(self) -> Result<Self, Error> {
        let selected = self.options.external.iter().filter(|check| self.options.selects(&check.id));
        let outcomes = selected
            .map(|check| Ok((check.id.clone(), super::external::outcome(check, self.run)?)));
        let external = Arc::new(outcomes.collect::<Result<_, Error>>()?);
        Ok(Self { external, began: Instant::now(), ..self })
    }

    pub fn with_common_scan(self, scan: &'a CommonScan) -> Self {
        Self { common_scan: Some(scan), ..self }
    }

    /// The common scan serves a run with no processes in which nothing has changed since before it.
    fn idle_by_common_scan(&self, queue_state: &QueueState) -> Option<RunProcesses> {
        let (before, table) =
            self.common_scan?.get_or_init(|| (SystemTime::now(), Arc::new(ProcessTable::scan())));
        let changes = queue_state
            .leftovers
            .iter()
            .map(|found| found.stamp.changed)
            .chain(self.last_change(queue_state));
        let is_older = changes.max().is_none_or(|last| last + CLOCK_GRAIN < *before)
            && !queue_state.leftovers.iter().any(|found| found.made_by_doctor);
        is_older
            .then(|| RunProcesses::of(self.run, table.clone()))
            .filter(|processes| processes.members.is_empty())
    }

    /// Of the state file and the queue folders, by ctime.
    fn last_change(&self, queue_state: &QueueState) -> Option<SystemTime> {
        let state = self.run.layout().state.iter().map(|state| state.file.path());
        let paths = queue_state.folders().map(|folder| folder.path.as_path()).chain(state);
        paths
            .filter_map(|path| Some(read::stamp(&self.run.path().join(path)).present()?.changed))
            .max()
    }

    pub fn with_doctor_lock(self, holds_doctor_lock: bool) -> Self {
        Self { holds_doctor_lock, ..self }
    }

    /// For a repair: scans the processes in the first look too, and lists no workers.
    pub fn for_repair(self) -> Self {
        Self { looks: 1, lists_workers: false, ..self }
    }

    /// The pause before the next look, or none if it is time to give up.
    pub fn pause(&self, watch_time: Duration) -> Option<Duration> {
        let may_get_still = self.unchanged.as_ref().is_some_and(|(_, since)| {
            self.awaits_stillness && since.duration_since(self.began) < watch_time
        });
        match self.looks {
            // The first look may have spared the process scan.
            ..=1 => Some(Duration::ZERO),
            _ if may_get_still => Some(Duration::from_millis(100)),
            _ => (self.began.elapsed() < watch_time).then_some(Duration::from_millis(15)),
        }
    }

    pub fn look(&mut self) -> Snapshot {
        let (run, layout) = (self.run, self.run.layout());
        let mut queue_state = read_queue_state(run, self.scope);
        let (mut processes, mut steady, mut other_doctor) = (RunProcesses::default(), false, false);
        let awaits_work = layout
            .queues
            .iter()
            .zip(&queue_state.queues)
            .any(|(queue, folders)| queue_state.awaits_work(queue, folders));
        let scans = self.looks > 0
            || !queue_state.leftovers.is_empty()
            || (self.lists_workers && awaits_work);
        if let Some(idle) = scans.then(|| self.idle_by_common_scan(&queue_state)).flatten() {
            (processes, steady) = (idle, true);
        } else if scans {
            processes = self.scan();
            let sees_doctor = queue_state.leftovers.iter().any(|found| found.made_by_doctor);
            other_doctor = sees_doctor && !self.holds_doctor_lock && doctor_lock::is_taken(run);
            let again = read_queue_state(run, self.scope);
            steady = queue_state.agrees_with(&again);
            keep_lasting(&mut queue_state.leftovers, &again.leftovers);
        }
        self.looks += 1;
        let everything = self.scope == Scope::Everything;
        let verdicts = layout.verdicts.as_ref().filter(|_| everything);
        let results = verdicts.map(|verdicts| Results::read(run.path(), verdicts));
        let leftovers = self.judge(&queue_state, &queue_state.leftovers, &processes, other_doctor);
        if self.lists_workers && self.workers.is_none() {
            let scanned = scans.then_some(&processes);
            self.workers =
                Some(Arc::new(workers::of_run(run, self.options, &queue_state, scanned)));
        }
        let moves = steady.then(|| self.moves(&queue_state, &processes, &leftovers, false));
        let readings = judge::readings(layout, &queue_state, results.as_ref());
        let ledger = self.ledger.enter(layout, &queue_state, readings, moves.as_ref());
        let state = layout.state.as_ref().filter(|_| everything);
        let faults = state
            .zip(queue_state.state_value())
            .map(|(layout, state)| state::faults(layout, state));
        let is_damaged = faults.as_ref().is_none_or(|faults| !faults.is_empty());
        let damaged = state.filter(|_| is_damaged);

        Snapshot {
            run: run.clone(),
            steady,
            workers: self.workers.clone().unwrap_or_default(),
            processes,
            leftovers,
            ledger,
            results,
            manifests: layout
                .queues
                .iter()
                .map(|queue| queue_state::manifest_count(run.path(), queue))
                .collect(),
            files: if everything { FileFacts::read(run) } else { FileFacts::default() },
            external: self.external.clone(),
            gates: gates::passed_gates(run, queue_state.state_value()),
            state_faults: faults.unwrap_or_default(),
            checkpoint: damaged.and_then(|state| state::newest_valid_checkpoint(run.path(), state)),
            environment: self.environment.clone(),
            queue_state,
        }
    }

    pub fn scan(&self) -> RunProcesses {
        RunProcesses::of(self.run, Arc::new(ProcessTable::scan()))
    }

    fn out_of_sight(&self, processes: &RunProcesses) -> Option<String> {
        let hidden =
            || (!processes.table.is_complete()).then(|| "some processes are hidden".to_owned());
        self.environment.out_of_sight.clone().or_else(hidden)
    }

    /// Who owns each leftover, by a scan that was made after they were found.
    pub fn judge(
        &self,
        queue_state: &QueueState,
        found: &[Leftover],
        processes: &RunProcesses,
        other_doctor: bool,
    ) -> Vec<LeftoverVerdict> {
        if found.is_empty() {
            return Vec::new();
        }
        let now = SystemTime::now();
        let claims = found.iter().filter(|found| found.family == Family::Claim);
        let window =
            claims.map(|claim| judge::stale_after(self.run.layout(), self.options, claim)).max();
        let items =
            found.iter().chain(&queue_state.leftovers).filter(|found| found.family != Family::Lock);
        let paths: HashSet<_> =
            items.flat_map(|item| [item.path.clone(), item.own_path()]).collect();
        let evidence = OwnerFacts {
            layout: self.run.layout(),
            options: self.options,
            now,
            processes,
            naming: processes.naming(self.run, &paths),
            opened_by: self.opened_by(found, processes),
            heartbeats: window.map_or_else(
                || Ok(RecentLog::default()),
                |window| RecentLog::read(self.run, queue_state, now, window),
            ),
            out_of_sight: self.out_of_sight(processes),
            beating: workers::beating_tasks(self.run, &processes.table, now),
            other_doctor,
            secrets: &self.environment.secrets,
        };
        evidence.judge(found)
    }

    fn opened_by(
        &self,
        found: &[Leftover],
        processes: &RunProcesses,
    ) -> HashMap<std::path::PathBuf, u32> {
        let needs_it = |found: &Leftover| {
            found.rule(self.run.layout()).is_some_and(|rule| rule.owner.has_it_open)
        };
        if found.iter().any(needs_it) {
            processes.table.open_files_in(self.run.path())
        } else {
            HashMap::new()
        }
    }

    /// The moves that may be under way. With `locked`, this doctor holds the pipeline's locks.
    pub fn moves(
        &mut self,
        queue_state: &QueueState,
        processes: &RunProcesses,
        leftovers: &[LeftoverVerdict],
        locked: bool,
    ) -> MovesUnderWay {
        let layout = self.run.layout();
        let mut moves = MovesUnderWay::of(layout, queue_state, processes, locked);
        let locks = || leftovers.iter().filter(|judged| judged.found.family == Family::Lock);
        if locks().any(|lock| lock.found.made_by_doctor && matches!(lock.owner, Owner::Live(_))) {
            moves.allow_anything("another doctor is repairing the run");
        }
        if locks().any(|lock| matches!(lock.owner, Owner::Unseen(_)) && !lock.is_abandoned()) {
            moves.allow_anything("a worker out of sight may hold a lock");
        }
        let unlisted =
            || layout.workers.is_empty().then(|| "the layout names no workers".to_owned());
        if let Some(why) = self.out_of_sight(processes).or_else(unlisted) {
            self.awaits_stillness = !self.is_still(queue_state);
            if self.awaits_stillness {
                moves.allow_anything(&format!(
                    "the files keep changing, and workers are out of sight ({why})"
                ));
            }
            moves.allow_owed(layout, self.recently_done(queue_state));
        }
        moves
    }

    fn is_still(&mut self, queue_state: &QueueState) -> bool {
        let same = self.unchanged.take().filter(|(earlier, _)| earlier.agrees_with(queue_state));
        let (_, since) =
            self.unchanged.insert(same.unwrap_or_else(|| (queue_state.clone(), Instant::now())));
        // A file server's clock may be behind ours, so only a long age spares the watching.
        let since = *since;
        let age = self.last_change(queue_state).map(|last| time::age(last, SystemTime::now()));
        since.elapsed() >= STILLNESS
            || age.is_some_and(|age| age > STILLNESS + time::CLOCK_TOLERANCE)
    }

    fn recently_done(&self, queue_state: &QueueState) -> usize {
        let Ok(log) = RecentLog::read(self.run, queue_state, SystemTime::now(), OWING_TIME) else {
            return 0;
        };
        let queues = self.run.layout().queues.iter().zip(&queue_state.queues);
        let ids = queues.flat_map(|(queue, folders)| {
            let done = folders.items().filter(|(folder, _)| folder.stage == Stage::Done);
            done.map(|(_, item)| queue.id(&item.name))
        });
        ids.filter(|id| log.releases.contains_key(*id)).count()
    }
}

/// What is gone or renewed by the second reading had a live owner.
fn keep_lasting(first: &mut Vec<Leftover>, second: &[Leftover]) {
    let second: HashMap<_, _> =
        second.iter().map(|found| ((found.family, &found.path), found)).collect();
    first.retain(|found| second.get(&(found.family, &found.path)) == Some(&found));
}

//! Ends the keeper's own workers whose items take too long, or that are stuck.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::Keeper;
use super::events::Notice;
use crate::base::time;
use crate::layout::{Family, Stage};
use crate::model::{
    Activity, ItemId, LeftoverVerdict, Lifetime, Owner, Release, Snapshot, WorkerRow,
};

#[derive(Default)]
pub(super) struct Timeouts {
    /// For each item that was in progress while the machine slept: how much of that the monotonic clock counted.
    slept: HashMap<ItemId, Duration>,
    /// Those of them that have failed since.
    to_retry: HashSet<ItemId>,
    /// The overdue claims for which a look has been made, and those of which the operator has been told.
    examined: HashSet<PathBuf>,
    reported: HashSet<PathBuf>,
    /// When an own worker last died.
    pub last_death: Option<SystemTime>,
}

impl Timeouts {
    /// Returns whether the item has failed after a sleep of the machine.
    pub fn note_release(&mut self, release: &Release) -> bool {
        let failed_after_sleep = self.slept.remove(&release.item).is_some()
            && release.is_failure()
            && !release.is_parking();
        self.to_retry.extend(failed_after_sleep.then(|| release.item.clone()));
        failed_after_sleep
    }

    pub fn take_to_retry(&mut self) -> HashSet<ItemId> {
        std::mem::take(&mut self.to_retry)
    }
}

impl Keeper<'_> {
    fn item_at(&self, path: &std::path::Path) -> ItemId {
        ItemId::of(self.run.layout(), self.queue, path.file_name().unwrap_or_default())
    }

    /// `counted` is the part of the sleep by which the monotonic clock has advanced.
    pub(super) fn note_sleep(&mut self, counted: Duration) {
        self.last_done += counted;
        for claim in self.claims.claims.values() {
            *self.timeouts.slept.entry(claim.item.clone()).or_default() += counted;
        }
    }

    fn overdue(&self) -> HashSet<PathBuf> {
        let Some(limit) = self.options.item_timeout else { return HashSet::new() };
        let slept = |item| self.timeouts.slept.get(item).copied().unwrap_or_default();
        let claims = self
            .claims
            .claims
            .iter()
            .filter(|(_, claim)| self.now() >= claim.first_seen + slept(&claim.item) + limit);
        claims.map(|(path, _)| path.clone()).collect()
    }

    /// Whether an item has just become overdue.
    pub(super) fn has_new_overdue_item(&mut self) -> bool {
        let overdue = self.overdue();
        self.timeouts.reported.retain(|path| overdue.contains(path));
        let before = std::mem::replace(&mut self.timeouts.examined, overdue);
        !self.timeouts.examined.is_subset(&before)
    }

    /// Returns whether it ended any worker. The next look then fails that worker's item.
    pub(super) fn end_overdue_workers(&mut self, snapshot: &Snapshot) -> bool {
        let mut has_ended_one = false;
        for path in self.overdue() {
            let item = self.claims.claims[&path].item.clone();
            let Some(claim) = snapshot
                .claims()
                .find(|claim| claim.found.key() == path && !matches!(claim.owner, Owner::Gone(_)))
            else {
                continue;
            };
            let by_elimination = || {
                let is_a_bare_marker =
                    claim.found.family == Family::Lock && !claim.found.names_a_pid();
                (is_a_bare_marker || matches!(claim.owner, Owner::Possible(_)))
                    .then(|| self.only_worker_since(claim.found.stamp.changed, snapshot))
                    .flatten()
            };
            let worker = self
                .attribution
                .holders
                .get(&item)
                .cloned()
                .or_else(|| self.worker_with_task(&item, snapshot))
                .or_else(by_elimination);
            let took = format!(
                "{} has taken over {}",
                item.id,
                time::exact(self.options.item_timeout.unwrap_or_default())
            );
            if let Some(worker) = worker {
                let lifetimes = self.stop_pool(Some(&worker));
                self.timeouts.last_death = Some(self.doctor.system.now());
                has_ended_one |= !lifetimes.is_empty();
                // The claim is known to be this worker's, whatever the clock of the file server says.
                let claimed = claim.found.stamp.changed;
                self.ended_workers.add(lifetimes.first().map(|_| Lifetime {
                    timed_out: Some((path.clone(), claim.found.version())),
                    ..Lifetime::new(claimed..=claimed, true)
                }));
                let can_fail = self.run.layout().queues[self.queue].can_move_to(Stage::Failed);
                if self.timeouts.reported.insert(path) {
                    self.events.notify(
                        Notice::Stuck,
                        None,
                        &format!(
                            "{took}, so the keeper ends worker {worker} and {} the {}",
                            if can_fail { "fails" } else { "requeues" },
                            self.noun()
                        ),
                    );
                }
            } else if self.timeouts.reported.insert(path) {
                self.events.notify(Notice::Stuck, None, &format!("{took}, and is left alone: none of the keeper's own workers is known to hold it"));
            }
        }
        has_ended_one
    }

    /// A dead worker's lock that names no pid can be proved free only when no older worker is left. Returns whether it ended any.
    pub(super) fn end_blocked_workers(&mut self, snapshot: &Snapshot) -> bool {
        let may_be_of_dead_worker = |lock: &&LeftoverVerdict| {
            let has_repair =
                lock.found.rule(self.run.layout()).is_some_and(|rule| rule.repair.is_some());
            has_repair
                && self.timeouts.last_death.is_some_and(|death| lock.found.stamp.modified <= death)
        };
        let mut locks = snapshot.leftovers(Family::Lock).filter(may_be_of_dead_worker);
        let are_all_own = || snapshot.live_workers().all(|row| self.own_worker_of(row).is_some());
        let Some(lock) =
            locks.find(|lock| snapshot.may_be_blocked_by(lock)).filter(|_| are_all_own())
        else {
            return false;
        };
        self.timeouts.last_death = None;
        let message = format!(
            "{} has been held for {}, since before a worker died, and no {} has ended; the keeper restarts its workers to free it",
            lock.found.shown(),
            time::rounded(lock.age),
            self.noun()
        );
        self.events.notify(Notice::Stuck, None, &message);
        !self.stop_pool(None).is_empty()
    }

    pub(super) fn own_worker_of(&self, row: &WorkerRow) -> Option<String> {
        let by_record = || {
            self.pool
                .workers()
                .into_iter()
                .map(|(id, _)| id)
                .find(|id| row.started_by.as_ref() == Some(id))
        };
        row.process.as_ref().and_then(|process| self.pool.worker_of(process.pid)).or_else(by_record)
    }

    fn worker_with_task(&self, item: &ItemId, snapshot: &Snapshot) -> Option<String> {
        let mut holders = snapshot.live_workers().filter(|row| {
            row.task.as_ref().is_some_and(|task| self.item_at(task.as_ref()) == *item)
        });
        holders.find_map(|row| self.own_worker_of(row))
    }

    /// For workers that name no item: the only one there is, or the only one with a child that started with the claim.
    fn only_worker_since(&self, claimed: SystemTime, snapshot: &Snapshot) -> Option<String> {
        let mut workers = self.pool.workers();
        if self.state.live_workers > workers.len()
            || snapshot.facts.environment.out_of_sight.is_some()
        {
            return None;
        }
        if workers.len() > 1 {
            let table = &snapshot.facts.processes.table;
            let is_as_old = |started| time::distance(started, claimed) <= Duration::from_secs(2);
            workers.retain(|(_, pid)| {
                table.descendants(*pid).iter().any(|child| is_as_old(child.started))
            });
        }
        workers.pop().filter(|_| workers.is_empty()).map(|(id, _)| id)
    }

    pub(super) fn kill_stuck_workers(&mut self, snapshot: &Snapshot) {
        let stuck = snapshot
            .live_workers()
            .filter(|row| self.options.kill_stuck && row.activity == Activity::Stuck);
        let own: Vec<WorkerRow> = stuck
            .filter(|row| {
                row.process
                    .as_ref()
                    .is_some_and(|process| self.pool.worker_of(process.pid).is_some())
            })
            .cloned()
            .collect();
        if !own.is_empty() {
            self.pool.kill_stuck(own, &self.doctor.options);
        }
    }
}

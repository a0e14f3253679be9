//! How a keeper examines and repairs its run.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::Path;
use std::time::SystemTime;

use super::events::Notice;
use super::{Doctor, Keeper};
use crate::base::{Error, Severity};
use crate::judge::History;
use crate::layout::{Family, Stage};
use crate::model::{
    FailedItem, ItemId, Lifetime, MoveReason, RepairOutcome, RepairReport, Report, Run,
    SkipMinimumAge, Snapshot, codes,
};
use crate::observe::{Observer, OwnHoldings, ScanIf, Scope};
use crate::repairs::journal::Operation;
use crate::repairs::{self, Repairer};
use crate::sys::Stamp;

const MAX_LIFETIMES: usize = 1000;

/// The lifetimes of the workers that have exited. Leftovers from those periods skip their minimum
/// age.
pub(super) struct EndedWorkers {
    lifetimes: VecDeque<Lifetime>,
    /// The start time of each worker at the last look, keyed by pid and birth to survive pid reuse.
    seen: HashMap<(u32, u64), SystemTime>,
    /// The lifetimes of the own workers that have exited cleanly since the last repair.
    clean_exits: Vec<Lifetime>,
}

impl EndedWorkers {
    pub fn new(first: Lifetime) -> Self {
        Self { lifetimes: VecDeque::from([first]), seen: HashMap::new(), clean_exits: Vec::new() }
    }

    fn all(&self) -> Vec<Lifetime> {
        self.lifetimes.iter().cloned().collect()
    }

    pub fn add(&mut self, lifetimes: impl IntoIterator<Item = Lifetime>) {
        self.lifetimes.extend(lifetimes);
        self.lifetimes.drain(..self.lifetimes.len().saturating_sub(MAX_LIFETIMES));
    }

    pub fn add_clean_exit(&mut self, lifetime: Lifetime) {
        self.clean_exits.push(lifetime);
    }

    /// In a pause, what those workers left behind does not count towards parking.
    pub fn excuse_clean_exits(&mut self) {
        let excused = std::mem::take(&mut self.clean_exits);
        self.add(excused.into_iter().map(|lifetime| Lifetime { was_stopped: true, ..lifetime }));
    }

    /// Returns the pids of the workers that have exited since the last look, including those that the keeper
    /// did not start.
    fn note_look(&mut self, snapshot: &Snapshot) -> Vec<u32> {
        let processes = snapshot.live_workers().filter_map(|row| row.process.as_ref());
        let before = std::mem::replace(
            &mut self.seen,
            processes.map(|process| ((process.pid, process.birth), process.started)).collect(),
        );
        let gone: Vec<_> =
            before.into_iter().filter(|(process, _)| !self.seen.contains_key(process)).collect();
        self.add(
            gone.iter()
                .map(|(_, started)| Lifetime::new(*started..=snapshot.facts.owners.now, false)),
        );
        gone.into_iter().map(|((pid, _), _)| pid).collect()
    }
}

impl Doctor {
    /// It skips the minimum age of what `ended_workers` left.
    pub(crate) fn keeper_observer<'a>(
        &'a self,
        run: &'a Run,
        ended_workers: Vec<Lifetime>,
        own_holdings: Option<&'a OwnHoldings>,
    ) -> Result<Observer<'a>, Error> {
        Ok(Observer {
            skip_minimum_age: SkipMinimumAge::ForEndedWorkers(ended_workers),
            own_holdings,
            ..self.observer_without_smoke_test(run)?
        })
    }

    pub(crate) fn repair_for_keeper(&self, observer: Observer<'_>) -> Result<Report, Error> {
        self.repair(observer, Operation::Keep, &HashSet::new(), &mut |_| Ok(()))
    }
}

impl<'a> Keeper<'a> {
    fn observer(&self) -> Result<Observer<'a>, Error> {
        let observer =
            self.doctor.keeper_observer(self.run, self.ended_workers.all(), self.own_holdings)?;
        Ok(Observer { orphanings: self.orphanings.clone(), ..observer })
    }

    /// It shares the watcher's caches, so that it reads only what has changed in a large run. A repair reads all afresh.
    fn examine(&self) -> Result<(Report, Snapshot), Error> {
        let observer = Observer { readers: self.watcher.readers.clone(), ..self.observer()? };
        self.doctor.examine_with_snapshot(&observer, Scope::Everything)
    }

    /// One reading with no waiting for a stable one, since silent agents go through a queue in seconds.
    pub(super) fn look_for_items_left_behind(&mut self) {
        let facts = self.watcher.look(Scope::Everything, ScanIf::Always);
        self.note_left_behind(&History::new(self.now()).judge(
            self.run,
            &self.doctor.options,
            facts,
        ));
    }

    /// What the remote tasks of ended workers held is known to be free, although no process shows it.
    fn free_remote_claims(&mut self) {
        let Some(folder) = self.run.layout().queues[self.queue].target(Stage::InProgress) else {
            return;
        };
        for task in self.pool.take_ended_tasks() {
            let Some(name) = task.task.as_ref().and_then(|task| Path::new(task).file_name()) else {
                continue;
            };
            let path = folder.join(name);
            let stamp = self.doctor.system.stamp(&self.run.path().join(&path));
            let is_same_claim = |stamp: &&Stamp| task.has_made_claim(name, stamp.changed);
            if let Some((stamp, holdings)) =
                stamp.present().filter(is_same_claim).zip(self.own_holdings)
            {
                holdings.add(path, *stamp);
                self.ended_workers.add([Lifetime::new(stamp.changed..=stamp.changed, false)]);
            }
        }
    }

    /// Examines and repairs the run. Returns its state afterwards, with the repairs in the report.
    /// `is_ending` says that the keeper will not pause any more.
    pub(super) fn look(&mut self, is_ending: bool) -> Result<(Report, Snapshot), Error> {
        let doctor = self.doctor;
        self.pool.forget_empty_sessions();
        self.free_remote_claims();
        let (mut report, mut snapshot) = self.examine()?;
        let gone = self.ended_workers.note_look(&snapshot);
        self.attribution.deaths +=
            gone.iter().filter(|pid| self.state.foreign_workers.contains(pid)).count();
        if !gone.is_empty() && !snapshot.leftovers.is_empty() {
            (report, snapshot) = self.examine()?;
        }
        self.follower.note_look(&*doctor.system, &snapshot);
        self.follow_releases();
        self.note_left_behind(&snapshot);
        self.explain_exits(&snapshot);
        // The pause comes first, so that what was left behind does not count as orphaned.
        if self.failures.is_due_to_pause() && !is_ending {
            return Ok((report, snapshot));
        }
        if self.end_overdue_workers(&snapshot) | self.end_blocked_workers(&snapshot) {
            self.free_remote_claims();
            (report, snapshot) = self.examine()?;
        }
        let mut repairs = Vec::new();
        let needs_repair = !doctor.plan(&report, Scope::Everything, &mut HashSet::new()).is_empty();
        if needs_repair {
            repairs = doctor.repair_for_keeper(self.observer()?)?.repairs;
            self.show_applied(&repairs);
            self.note_moved_claims(&repairs, &snapshot);
            (report, snapshot) = self.examine()?;
            self.follower.note_look(&*doctor.system, &snapshot);
            self.follow_releases();
        }
        if self.put_failures_back(&snapshot, is_ending)? {
            (report, snapshot) = self.examine()?;
            self.follow_releases();
        }
        report.repairs = repairs;
        // A dead worker's agent may keep its item for a while.
        if needs_repair || snapshot.leftovers(Family::Claim).next().is_none() {
            self.attribution.deaths = 0;
        }
        self.ended_workers.clean_exits.clear();
        self.copy_sound_files();
        self.kill_stuck_workers(&snapshot);
        self.emit_new_warnings(&report);
        self.events.show_report(&report);
        Ok((report, snapshot))
    }

    /// `before` is the look that found them.
    fn note_moved_claims(&mut self, repairs: &[RepairReport], before: &Snapshot) {
        let layout = self.run.layout();
        let interrupted = before
            .leftovers(Family::Claim)
            .filter(|claim| claim.was_interrupted || claim.has_timed_out);
        let interrupted: HashSet<_> = interrupted.map(|claim| claim.found.key()).collect();
        for repair in repairs.iter().filter(|repair| repair.outcome == RepairOutcome::Applied) {
            let Some(claim) = repair.target.as_ref().filter(|found| found.family == Family::Claim)
            else {
                continue;
            };
            // It may be claimed again before the next poll, and its time then starts anew.
            self.claims.claims.remove(&claim.key());
            let is_counted_here = layout.log.is_none() && !interrupted.contains(&claim.key());
            let Some(item) = claim.item(layout).filter(|_| is_counted_here) else { continue };
            let times = self.orphanings.remove(&item).unwrap_or(0) + 1;
            if layout.queues[item.queue].park_after.is_some_and(|limit| times >= limit.get()) {
                self.events.notify_parked(&item, &format!("orphaned {times} times"));
            } else {
                self.orphanings.insert(item, times);
            }
        }
    }

    fn show_applied(&mut self, repairs: &[RepairReport]) {
        repairs
            .iter()
            .filter(|repair| repair.outcome == RepairOutcome::Applied)
            .for_each(|repair| self.events.show_repair(repair));
    }

    /// Emits each new warning that the keeper cannot act on, such as a stuck worker.
    fn emit_new_warnings(&mut self, report: &Report) {
        let is_handled_by_keeper = |code: &str| {
            [
                codes::FAILURE_STREAK,
                codes::REQUIREMENT_UNMET,
                codes::RUN_FAILED,
                codes::KEEPER_NEEDS_HELP,
            ]
            .iter()
            .any(|handled| handled.name == code)
        };
        let warnings = report.findings().filter(|finding| {
            finding.severity == Severity::Warn
                && finding.action.is_none()
                && !is_handled_by_keeper(&finding.code)
        });
        let before = std::mem::take(&mut self.warnings);
        for finding in warnings {
            // The key leaves out the message, which may contain a growing age.
            let is_stuck = finding.code == codes::WORKER_STUCK.name;
            let key = format!(
                "{} {:?} {:?}",
                finding.code,
                finding.paths,
                is_stuck.then_some(&finding.message)
            );
            if self.warnings.insert(key.clone()) && !before.contains(&key) {
                let stops_all_work = [codes::ITEMS_NOT_TAKEN, codes::LOCK_MAY_BLOCK];
                match is_stuck || stops_all_work.iter().any(|code| code.name == finding.code) {
                    true => self.events.notify(Notice::Stuck, None, &finding.message),
                    false => self.events.emit("warning", &finding.message),
                }
            }
        }
    }

    /// Moves failed items back to pending, and returns those that could not be moved.
    pub(super) fn put_back(
        &mut self,
        items: &[FailedItem<'_>],
        reason: MoveReason,
        why: &str,
    ) -> Result<HashSet<ItemId>, Error> {
        let mut unmoved = HashSet::new();
        if items.is_empty() {
            return Ok(unmoved);
        }
        let repairs = repairs::retry(
            &mut Repairer::begin(self.observer()?, Operation::Keep)?,
            items,
            reason,
            why,
        );
        self.show_applied(&repairs);
        for (failed, repair) in items.iter().zip(&repairs) {
            match (repair.outcome, &repair.reason) {
                (RepairOutcome::Deferred | RepairOutcome::Failed, Some(cause)) => {
                    unmoved.insert(failed.item.clone());
                    if self.unmovable.insert(failed.item.clone()) {
                        self.events
                            .emit("warning", &format!("could not {}: {cause}", repair.description));
                    }
                }
                _ => self.follower.note_put_back(&failed.item),
            }
        }
        Ok(unmoved)
    }
}

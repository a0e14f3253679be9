//! What a keeper does after a look: start workers, wait, finish or give up.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::time::Duration;

use super::events::Notice;
use super::{Ending, Keeper, recover};
use crate::base::{Error, Severity, text};
use crate::judge::{Mode, NextStart, RestartPolicy};
use crate::layout::Stage;
use crate::model::{
    Cause, KeeperState, MoveReason, RepairOutcome, Report, Snapshot, Trouble, WorkerRow,
};
use crate::workers::launch;

/// The keeper gives up when this many consecutive looks find an obstacle.
const MAX_BLOCKED_LOOKS: u32 = 3;
/// How long a repair may stay deferred before it is an obstacle. This must exceed the 10 min for
/// which a lock with an unverifiable holder is kept.
const MAX_DEFERRAL: Duration = Duration::from_secs(15 * 60);

/// A launcher can quit by chance, as when its claim loses a race, so a trial has several starts.
const STARTS_IN_A_TRIAL: u64 = 3;

/// Once the queue is empty, a worker with no item has this long to quit by itself.
const IDLE_GRACE_PERIOD: Duration = Duration::from_secs(5);
/// The longer limit for an agent that has released its item but may not have updated the counters
/// yet.
const COUNTER_GRACE_PERIOD: Duration = Duration::from_secs(600);

/// A dead worker's child may keep its item for a moment, which is not worth a word.
const QUIET_WAIT: Duration = Duration::from_secs(10);

/// State that is carried from one look to the next. Times are from the monotonic clock.
#[derive(Default)]
pub(super) struct LoopState {
    blocked_looks: u32,
    deferred_since: Option<Duration>,
    empty_since: Option<Duration>,
    /// Since when only claims of others are left, and whether the keeper has said so.
    waits_since: Option<(Duration, bool)>,
    /// Why the pipeline's own step or status allows no worker, as of the last look. This is no outage.
    hold_reason: Option<String>,
    /// How many workers ran at the last look, and the pids of those that others started.
    pub live_workers: usize,
    pub foreign_workers: HashSet<u32>,
    /// The output of the last worker to end since the last start, and whether it quit with nothing finished.
    last_exit: Option<(Trouble, bool)>,
    starts_without_progress: u64,
    releases_at_last_exit: u64,
    no_start_before: Duration,
}

impl LoopState {
    pub fn forget_exits(&mut self) {
        self.last_exit = None;
        self.starts_without_progress = 0;
    }

    pub fn record_exit(&mut self, trouble: Trouble, is_fruitless: bool) {
        self.last_exit = Some((trouble, is_fruitless));
    }
}

/// The keeper's queue and its workers, counted at one look.
struct Counts {
    takeable: usize,
    left: usize,
    total: usize,
    workers: usize,
}

impl Keeper<'_> {
    /// The live workers that others have started.
    pub(super) fn foreign_workers<'s>(&self, snapshot: &'s Snapshot) -> Vec<&'s WorkerRow> {
        snapshot.live_workers().filter(|row| self.own_worker_of(row).is_none()).collect()
    }

    /// Returns `None` if the queue cannot be read.
    fn counts(&mut self, snapshot: &Snapshot) -> Option<Counts> {
        let (queue, folders) = snapshot
            .queues()
            .nth(self.queue)
            .filter(|(_, folders)| folders.unreadable().is_none())?;
        let left = folders
            .items()
            .filter(|(folder, _)| matches!(folder.stage, Stage::Pending | Stage::InProgress))
            .count();
        let others = self.foreign_workers(snapshot);
        self.state.foreign_workers = others.iter().filter_map(|row| row.pid).collect();
        self.state.live_workers = self.pool.workers().len() + others.len();
        Some(Counts {
            takeable: folders.takeable(queue).count(),
            left,
            total: folders.items().count(),
            workers: self.state.live_workers,
        })
    }

    pub(super) fn decide(
        &mut self,
        report: &Report,
        snapshot: &Snapshot,
    ) -> Result<Option<Ending>, Error> {
        let hold_reason = snapshot.why_not_worked(&self.run.layout().queues[self.queue]);
        let counts = self.counts(snapshot);
        if snapshot.has_failed() {
            return Ok(Some(Ending::GaveUp(format!(
                "the pipeline says that the run has failed: {}",
                hold_reason.unwrap_or_default()
            ))));
        }
        if self.failures.is_due_to_pause()
            || self.awaits_space && self.failures.mode == Mode::Paused
        {
            return Ok(None);
        }
        let obstacle = self.obstacle(report, snapshot, counts.as_ref());
        if obstacle.is_some() && self.is_disk_full() {
            self.failures.request_pause(Trouble { cause: Cause::DiskFull, ..Trouble::default() });
            return Ok(None);
        }
        self.state.blocked_looks = obstacle.as_ref().map_or(0, |_| self.state.blocked_looks + 1);
        let Some(counts) = counts.filter(|_| obstacle.is_none()) else {
            return Ok(obstacle
                .filter(|_| self.state.blocked_looks >= MAX_BLOCKED_LOOKS)
                .map(Ending::GaveUp));
        };
        if counts.left == 0
            && self.to_put_back.is_subset(&self.unmovable)
            && (counts.total > 0 || hold_reason.is_none())
        {
            return self.finish(snapshot, &counts);
        }
        self.state.empty_since = None;
        self.say_what_it_waits_for(snapshot, &counts);
        match (&hold_reason, std::mem::replace(&mut self.state.hold_reason, hold_reason.clone())) {
            (Some(why), None) => {
                let message = format!("the keeper starts no worker while {why}");
                self.events.notify(Notice::Paused, None, &message);
                if self.outage.is_none() {
                    self.set_state(KeeperState::Paused, None, Some(message));
                }
            }
            (None, Some(_)) if self.outage.is_none() => {
                self.events.emit("resumed", "the run needs workers now");
                self.set_state(KeeperState::Running, None, None);
            }
            _ => {}
        }
        if hold_reason.is_some() { Ok(None) } else { self.start_workers(snapshot, &counts) }
    }

    fn say_what_it_waits_for(&mut self, snapshot: &Snapshot, counts: &Counts) {
        let now = self.now();
        let is_idle = counts.takeable == 0 && counts.workers == 0;
        let Some(claim) = snapshot.claims().find(|claim| is_idle && !claim.is_abandoned()) else {
            self.state.waits_since = None;
            return;
        };
        let (since, has_said) = self.state.waits_since.get_or_insert((now, false));
        if now - *since >= QUIET_WAIT && !std::mem::replace(has_said, true) {
            let (path, evidence) = (claim.found.shown(), claim.evidence());
            let message = format!("no worker runs, and the keeper waits for {path}: {evidence}");
            self.events.emit("warning", &message);
        }
    }

    /// Describes a problem that stops the run from finishing and will not clear by itself.
    fn obstacle(
        &mut self,
        report: &Report,
        snapshot: &Snapshot,
        counts: Option<&Counts>,
    ) -> Option<String> {
        let now = self.now();
        let first_with = |outcome| report.repairs.iter().find(|repair| repair.outcome == outcome);
        let deferred = first_with(RepairOutcome::Deferred);
        let failed = first_with(RepairOutcome::Failed);
        self.state.deferred_since = deferred.map(|_| self.state.deferred_since.unwrap_or(now));
        let overdue = deferred
            .filter(|_| self.state.deferred_since.is_some_and(|since| now - since > MAX_DEFERRAL));
        let unrepaired = failed.or(overdue).map(|repair| {
            format!(
                "it cannot {}: {}",
                repair.description,
                repair.reason.as_deref().unwrap_or_default()
            )
        });
        let is_critical = report
            .findings()
            .any(|finding| finding.severity == Severity::Critical && finding.action.is_some());
        if let Some(obstacle) = recover::beyond_repair(report)
            .map(String::from)
            .or(unrepaired.clone().filter(|_| is_critical))
        {
            return Some(obstacle);
        }
        if let Some(damage) = self.damage_to_the_queue(snapshot) {
            return Some(damage);
        }
        let counts = counts
            .filter(|counts| counts.left > 0 && counts.takeable == 0 && counts.workers == 0)?;
        let may_be_released =
            snapshot.claims().any(|claim| !claim.is_abandoned() && !claim.is_undecided());
        let may_be_repaired =
            report.findings().any(|finding| finding.action.is_some()) && unrepaired.is_none();
        let stranded = format!(
            "no worker will take the {} left; `health` shows why",
            text::counted(counts.left, self.noun())
        );
        (!may_be_released && !may_be_repaired).then(|| unrepaired.unwrap_or(stranded))
    }

    /// A live worker may yet write the file anew, and an earlier step may yet make it.
    fn damage_to_the_queue(&self, snapshot: &Snapshot) -> Option<String> {
        if !self.pool.workers().is_empty() || snapshot.live_workers().next().is_some() {
            return None;
        }
        let (queue, folders) = snapshot.queues().nth(self.queue)?;
        if snapshot.why_not_worked(queue).is_some() {
            return None;
        }
        let unreadable = folders.unreadable().filter(|_| !queue.has_folders()).map(String::from);
        // A list that was gone from the start may have been deleted for a new run.
        let mut damaged = snapshot.facts.damaged_queue_files.iter();
        let lost =
            damaged.find(|file| file.lost_entries.is_some() && self.status.has_copied(&file.path));
        unreadable.or(lost.map(|file| {
            let (file, noun) = (text::of_path(&file.path), &queue.noun);
            format!("{file} was deleted or emptied, so workers would do each {noun} again")
        }))
    }

    fn start_workers(
        &mut self,
        snapshot: &Snapshot,
        counts: &Counts,
    ) -> Result<Option<Ending>, Error> {
        let wanted = match self.failures.mode {
            Mode::Working => self.options.workers,
            Mode::Trying => 1,
            Mode::Paused => 0,
        };
        let missing = wanted.saturating_sub(counts.workers).min(counts.takeable);
        let now = self.now();
        if missing == 0
            || self.failures.is_due_to_pause()
            || (now < self.state.no_start_before && counts.workers > 0)
            || self.surplus.holds_back(counts.workers, now)
        {
            return Ok(None);
        }
        if let Some((trouble, is_fruitless)) = self.state.last_exit.take() {
            let has_moved =
                std::mem::replace(&mut self.state.releases_at_last_exit, self.failures.releases)
                    != self.failures.releases;
            self.state.starts_without_progress =
                if has_moved { 0 } else { self.state.starts_without_progress + 1 };
            if is_fruitless
                && self.failures.mode == Mode::Trying
                && trouble.cause != Cause::Item
                && self.state.starts_without_progress >= STARTS_IN_A_TRIAL
            {
                self.failures.request_pause(trouble);
                return Ok(None);
            }
            let policy = RestartPolicy::OF_KEEPER;
            match policy.next_start(self.state.starts_without_progress) {
                NextStart::Never if counts.workers == 0 => {
                    self.failures.request_pause(Trouble { cause: Cause::Unknown, ..trouble });
                    return Ok(None);
                }
                // Other workers may still be alive, so back off instead of pausing.
                NextStart::Never | NextStart::AfterCooldown => {
                    self.state.no_start_before = now + policy.cooldown
                }
                NextStart::Soon => {}
            }
        }
        (self.surplus.has_done, self.surplus.has_failed) = (false, false);
        let ids_in_use: HashSet<&str> =
            snapshot.live_workers().map(|row| row.id.as_str()).collect();
        for _ in 0..missing {
            let command = launch::worker_command(
                snapshot,
                &self.run.layout().queues[self.queue],
                &self.options.command,
            )?;
            let program = command.get_program().display().to_string();
            match self.pool.start(command, &ids_in_use) {
                Ok((id, pid)) => self.events.emit_for_worker(
                    &id,
                    "start",
                    &format!("started worker {id} (pid {pid})"),
                ),
                Err(error) => {
                    let cause = match error.kind() {
                        ErrorKind::NotFound | ErrorKind::PermissionDenied => Cause::MissingProgram,
                        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Cause::DiskFull,
                        _ => Cause::Unknown,
                    };
                    let line = self
                        .watcher
                        .environment
                        .secrets
                        .mask(&format!("a worker cannot be started: {program}: {error}"));
                    self.failures.request_pause(Trouble { cause, line: Some(line), reset: None });
                    break;
                }
            }
        }
        Ok(None)
    }

    /// Handles an empty queue: stops the workers, and retries transient failures once before
    /// finishing.
    fn finish(&mut self, snapshot: &Snapshot, counts: &Counts) -> Result<Option<Ending>, Error> {
        let now = self.now();
        let empty_for = now - *self.state.empty_since.get_or_insert(now);
        let has_item = snapshot.live_workers().any(|row| row.task.is_some());
        let grace_period = if has_item { COUNTER_GRACE_PERIOD } else { IDLE_GRACE_PERIOD };
        let may_be_writing = self.run.layout().queues[self.queue].hides_work_on_done_items();
        if counts.workers > 0 && (may_be_writing || empty_for < grace_period) {
            return Ok(None);
        }
        // Count again with the workers stopped: one look can miss an item that is moving back to
        // pending.
        let (_, snapshot) = self.stop_workers(false)?;
        self.state.empty_since = None;
        if self.counts(&snapshot).is_none_or(|counts| counts.left > 0)
            || self.failures.is_due_to_pause()
        {
            return Ok(None);
        }
        let transient = self.failures.take_transient();
        let mut failed = snapshot.failed_items();
        failed.retain(|failed| transient.contains(&failed.item));
        let unmoved = self.put_back(
            &failed,
            MoveReason::Retried,
            "its failure may be transient, so the keeper retries it once",
        )?;
        self.look_soon();
        Ok((unmoved.len() == failed.len()).then_some(Ending::Finished))
    }
}

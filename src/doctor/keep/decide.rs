//! What a keeper does after a look: start workers, wait, finish or give up.

use std::collections::HashSet;
use std::time::Duration;

use super::events::Notice;
use super::{Ending, Keeper, recover};
use crate::base::{Error, Severity, text};
use crate::judge::{Mode, NextStart, RestartPolicy};
use crate::layout::{Family, Stage};
use crate::model::{MoveReason, RepairOutcome, Report, Snapshot};
use crate::workers::launch;

/// In how many looks in a row an obstacle must show before the keeper gives up.
const LOOKS_AT_AN_OBSTACLE: u32 = 3;
/// The same for a repair that finds no safe moment. It outlasts the 10 min for which a lock may be kept.
const LONGEST_DEFERRAL: Duration = Duration::from_secs(15 * 60);

/// Once the queue is empty, a worker with no item has this long to quit by itself.
const IDLE_TIME: Duration = Duration::from_secs(5);
/// The same for an agent that has released its item, and may still owe a counter.
const OWING_TIME: Duration = Duration::from_secs(600);

/// What the looks so far have shown. Times are by the clock that never steps.
#[derive(Default)]
pub(super) struct Progress {
    looks_at_an_obstacle: u32,
    deferred_since: Option<Duration>,
    empty_since: Option<Duration>,
    /// Why workers may not be started, as last told.
    held_by: Option<String>,
    /// How the last worker ended, if one has since the last start.
    last_end: Option<String>,
    fruitless_starts: u64,
    releases_at_last_end: u64,
    no_start_before: Duration,
}

impl Progress {
    pub fn note_end(&mut self, how: String) {
        self.last_end = Some(how);
    }
}

/// The worked queue at one look.
struct Counts {
    takeable: usize,
    left: usize,
    total: usize,
    workers: usize,
}

impl Keeper<'_> {
    /// None if the queue cannot be read.
    fn counts(&self, snapshot: &Snapshot) -> Option<Counts> {
        let (queue, folders) = snapshot
            .queues()
            .nth(self.queue)
            .filter(|(_, folders)| folders.unreadable().is_none())?;
        let left = folders
            .items()
            .filter(|(folder, _)| matches!(folder.stage, Stage::Pending | Stage::InProgress))
            .count();
        let others = snapshot
            .live_workers()
            .filter(|row| !row.process.as_ref().is_some_and(|process| self.pool.has(process.pid)));
        Some(Counts {
            takeable: folders.takeable(queue).count(),
            left,
            total: folders.items().count(),
            workers: self.pool.size() + others.count(),
        })
    }

    pub(super) fn decide(
        &mut self,
        report: &Report,
        snapshot: &Snapshot,
    ) -> Result<Option<Ending>, Error> {
        let held_by = snapshot.why_not_worked(&self.run.layout().queues[self.queue]);
        let counts = self.counts(snapshot);
        if snapshot.has_failed() {
            return Ok(Some(Ending::GaveUp(format!(
                "the pipeline says that the run has failed: {}",
                held_by.unwrap_or_default()
            ))));
        }
        let obstacle = self.obstacle(report, snapshot, counts.as_ref());
        self.progress.looks_at_an_obstacle =
            obstacle.as_ref().map_or(0, |_| self.progress.looks_at_an_obstacle + 1);
        let Some(counts) = counts.filter(|_| obstacle.is_none()) else {
            return Ok(obstacle
                .filter(|_| self.progress.looks_at_an_obstacle >= LOOKS_AT_AN_OBSTACLE)
                .map(Ending::GaveUp));
        };
        if counts.left == 0 && (counts.total > 0 || held_by.is_none()) {
            return self.finish(snapshot, &counts);
        }
        self.progress.empty_since = None;
        match (&held_by, std::mem::replace(&mut self.progress.held_by, held_by.clone())) {
            (Some(why), None) => self
                .events
                .notify(Notice::Paused, &format!("the keeper starts no worker while {why}")),
            (None, Some(_)) => self.events.emit("resumed", "the run needs workers now"),
            _ => {}
        }
        if held_by.is_some() { Ok(None) } else { self.start_workers(snapshot, &counts) }
    }

    /// What keeps the run from its end, and will not pass by itself.
    fn obstacle(
        &mut self,
        report: &Report,
        snapshot: &Snapshot,
        counts: Option<&Counts>,
    ) -> Option<String> {
        let now = self.now();
        let not_made = |outcome| report.repairs.iter().find(|repair| repair.outcome == outcome);
        let deferred = not_made(RepairOutcome::Deferred);
        let failed = not_made(RepairOutcome::Failed);
        self.progress.deferred_since =
            deferred.map(|_| self.progress.deferred_since.unwrap_or(now));
        let overdue = deferred.filter(|_| {
            self.progress.deferred_since.is_some_and(|since| now - since > LONGEST_DEFERRAL)
        });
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
        let counts = counts
            .filter(|counts| counts.left > 0 && counts.takeable == 0 && counts.workers == 0)?;
        let may_come_free = snapshot
            .leftovers(Family::Claim)
            .any(|claim| !claim.is_abandoned() && !claim.is_undecided());
        let may_be_repaired =
            report.findings().any(|finding| finding.action.is_some()) && unrepaired.is_none();
        let stranded = format!(
            "no worker will take the {} left; `health` shows why",
            text::counted(counts.left, self.noun())
        );
        (!may_come_free && !may_be_repaired).then(|| unrepaired.unwrap_or(stranded))
    }

    fn start_workers(
        &mut self,
        snapshot: &Snapshot,
        counts: &Counts,
    ) -> Result<Option<Ending>, Error> {
        let wanted = match self.failures.mode {
            Mode::Working => self.options.workers,
            Mode::Trying => 1,
            Mode::Paused(_) => 0,
        };
        let missing = wanted.saturating_sub(counts.workers).min(counts.takeable);
        let now = self.now();
        if missing == 0
            || self.failures.is_due_to_pause()
            || (now < self.progress.no_start_before && counts.workers > 0)
        {
            return Ok(None);
        }
        if let Some(last_end) = self.progress.last_end.take() {
            let has_moved =
                std::mem::replace(&mut self.progress.releases_at_last_end, self.failures.releases)
                    != self.failures.releases;
            self.progress.fruitless_starts =
                if has_moved { 0 } else { self.progress.fruitless_starts + 1 };
            let policy = RestartPolicy::OF_KEEPER;
            match policy.next_start(self.progress.fruitless_starts) {
                NextStart::Never if counts.workers == 0 => {
                    return Ok(Some(Ending::GaveUp(format!(
                        "workers have ended {} times in a row with no {} released; {last_end}",
                        self.progress.fruitless_starts,
                        self.noun()
                    ))));
                }
                // The run goes on while other workers live.
                NextStart::Never | NextStart::AfterCooldown => {
                    self.progress.no_start_before = now + policy.cooldown
                }
                NextStart::Soon => {}
            }
        }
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
                    return Ok(Some(Ending::GaveUp(format!(
                        "a worker cannot be started: {program}: {error}"
                    ))));
                }
            }
        }
        Ok(None)
    }

    /// For a queue that is empty.
    fn finish(&mut self, snapshot: &Snapshot, counts: &Counts) -> Result<Option<Ending>, Error> {
        let now = self.now();
        let empty_for = now - *self.progress.empty_since.get_or_insert(now);
        let has_item = snapshot.live_workers().any(|row| row.task.is_some());
        if counts.workers > 0 && empty_for < if has_item { OWING_TIME } else { IDLE_TIME } {
            return Ok(None);
        }
        // An item on its way back to pending can escape one look.
        let (_, snapshot) = self.stop_workers()?;
        self.progress.empty_since = None;
        if self.counts(&snapshot).is_none_or(|counts| counts.left > 0)
            || self.failures.is_due_to_pause()
        {
            return Ok(None);
        }
        let transient = self.failures.take_transient();
        let mut failed = snapshot.failed_items();
        failed.retain(|failed| transient.contains(&failed.item));
        let retried = self.put_back(
            &failed,
            MoveReason::Retried,
            "its failure may have passed, so the keeper retries it once",
        )?;
        Ok((retried == 0).then_some(Ending::Finished))
    }
}

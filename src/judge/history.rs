//! Judges one look at a run, taking the earlier looks into account.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::loss::missing_from_manifests;
use super::run_status::{Verdicts, run_status};
use super::{CounterTracker, MovesUnderWay, OwnerJudge, readings};
use crate::base::time;
use crate::layout::Layout;
use crate::model::{
    ChangeFacts, Facts, Options, Outcome, QueueState, Run, RunProcesses, Snapshot, WorkerRow,
};

/// How long the files must stay unchanged to rule out a move by a hidden worker.
const QUIET_PERIOD: Duration = Duration::from_secs(5);

/// The state that is carried from one look at a run to the next.
pub(crate) struct History {
    tracker: CounterTracker,
    /// Monotonic time, like all times in this struct.
    started: Duration,
    /// The latest state of the files, and the time since which it has not changed.
    unchanged: Option<(QueueState, Duration)>,
    awaits_stillness: bool,
}

impl History {
    pub fn new(started: Duration) -> Self {
        Self {
            tracker: CounterTracker::default(),
            started,
            unchanged: None,
            awaits_stillness: false,
        }
    }

    /// Restarts the timer that `pause` uses, and returns the time that had elapsed.
    pub fn restart(&mut self, now: Duration) -> Duration {
        now - std::mem::replace(&mut self.started, now)
    }

    /// Like `judge_with`, but without workers and external checks.
    pub fn judge(&mut self, run: &Run, options: &Options, facts: Facts) -> Snapshot {
        self.judge_with(run, options, facts, Arc::default(), Arc::default())
    }

    pub fn judge_with(
        &mut self,
        run: &Run,
        options: &Options,
        facts: Facts,
        workers: Arc<Vec<WorkerRow>>,
        external: Arc<HashMap<String, Outcome>>,
    ) -> Snapshot {
        let layout = run.layout();
        let queue_state = &facts.queue_state;
        let environment = &facts.environment;
        let processes = &facts.processes;
        let owners = OwnerJudge { layout, options, environment, processes, facts: &facts.owners };
        let leftovers = owners.judge(&queue_state.leftovers, &queue_state.leftovers);
        let moves = facts.is_stable.then(|| {
            let mut moves = MovesUnderWay::of(layout, queue_state, processes, false);
            moves.allow_for_lock_holders(&leftovers);
            let why_hidden = environment.why_moves_are_unseen(layout, processes);
            self.allow_for_hidden_workers(
                &mut moves,
                why_hidden,
                layout,
                queue_state,
                facts.changes,
            );
            moves
        });
        let readings = readings(layout, queue_state, facts.results.as_ref());
        let counter_verdicts = self.tracker.enter(layout, queue_state, readings, moves.as_ref());
        let missing = missing_from_manifests(layout, &facts);
        let verdicts = Verdicts {
            leftovers: &leftovers,
            counters: &counter_verdicts.counters,
            missing: &missing,
            workers: &workers,
        };
        let run_status = run_status(layout, &facts, &verdicts, options);
        Snapshot {
            run: run.clone(),
            facts,
            leftovers,
            counter_verdicts,
            missing,
            workers,
            run_status,
            external,
        }
    }

    /// The moves that can continue while the doctor holds the pipeline's locks. `queue_state` and
    /// `processes` may be newer than `snapshot`.
    pub fn moves_under_locks(
        &mut self,
        snapshot: &Snapshot,
        queue_state: &QueueState,
        processes: &RunProcesses,
        changes: ChangeFacts,
    ) -> MovesUnderWay {
        let layout = snapshot.layout();
        let mut moves = MovesUnderWay::of(layout, queue_state, processes, true);
        let why_hidden = snapshot.facts.environment.why_moves_are_unseen(layout, processes);
        self.allow_for_hidden_workers(&mut moves, why_hidden, layout, queue_state, changes);
        moves
    }

    /// Allows for moves by hidden workers, if `why_hidden` gives a reason to expect any. Only files
    /// that stay unchanged rule such moves out.
    fn allow_for_hidden_workers(
        &mut self,
        moves: &mut MovesUnderWay,
        why_hidden: Option<String>,
        layout: &Layout,
        queue_state: &QueueState,
        changes: ChangeFacts,
    ) {
        let Some(why) = why_hidden else { return };
        self.awaits_stillness = !self.is_still(queue_state, changes);
        if self.awaits_stillness {
            moves.allow_anything(&format!(
                "the files keep changing, and workers are out of sight ({why})"
            ));
        }
        moves.allow_owed(layout, changes.recently_done);
    }

    fn is_still(&mut self, queue_state: &QueueState, changes: ChangeFacts) -> bool {
        let same = self.unchanged.take().filter(|(earlier, _)| earlier.agrees_with(queue_state));
        let (_, since) =
            self.unchanged.insert(same.unwrap_or_else(|| (queue_state.clone(), changes.monotonic)));
        // A file server's clock may lag ours, so the ctime replaces the wait only if it is old by
        // more than that skew.
        changes.monotonic - *since >= QUIET_PERIOD
            || changes.unchanged_for.is_some_and(|age| age > QUIET_PERIOD + time::CLOCK_TOLERANCE)
    }

    pub fn awaits_stillness(&self) -> bool {
        self.awaits_stillness
    }

    /// The pause before the next look, or `None` once `limit` has passed. Files that stopped
    /// changing within the limit are watched for the full `QUIET_PERIOD`.
    pub fn pause(&self, now: Duration, limit: Duration) -> Option<Duration> {
        let stopped_in_time = self
            .unchanged
            .as_ref()
            .is_some_and(|(_, since)| since.saturating_sub(self.started) < limit);
        if self.awaits_stillness && stopped_in_time {
            return Some(Duration::from_millis(100));
        }
        (now - self.started < limit).then_some(Duration::from_millis(15))
    }
}

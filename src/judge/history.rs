//! Judges one look in the light of the looks before it.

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

/// How long the files must be still before no unseen worker is thought to be in a move.
const STILLNESS: Duration = Duration::from_secs(5);

/// What the looks at one run have shown so far.
pub(crate) struct History {
    tracker: CounterTracker,
    /// By the clock that never steps, as are all times here.
    began: Duration,
    /// The files as they have been since that time.
    unchanged: Option<(QueueState, Duration)>,
    awaits_stillness: bool,
}

impl History {
    pub fn new(began: Duration) -> Self {
        Self { tracker: CounterTracker::default(), began, unchanged: None, awaits_stillness: false }
    }

    /// Lets the time for `pause` count from now, and gives the time that has passed.
    pub fn restart(&mut self, now: Duration) -> Duration {
        now - std::mem::replace(&mut self.began, now)
    }

    /// For a caller that needs no workers and no external checks.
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
            let unseen = environment.why_moves_are_unseen(layout, processes);
            self.allow_for_unseen(&mut moves, unseen, layout, queue_state, facts.changes);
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

    /// The moves that may go on while the doctor holds the pipeline's locks, by a reading and a
    /// scan that may be later than `snapshot`.
    pub fn moves_under_locks(
        &mut self,
        snapshot: &Snapshot,
        queue_state: &QueueState,
        processes: &RunProcesses,
        changes: ChangeFacts,
    ) -> MovesUnderWay {
        let layout = snapshot.layout();
        let mut moves = MovesUnderWay::of(layout, queue_state, processes, true);
        let unseen = snapshot.facts.environment.why_moves_are_unseen(layout, processes);
        self.allow_for_unseen(&mut moves, unseen, layout, queue_state, changes);
        moves
    }

    /// If there is a reason why moves may be `unseen`, only stillness shows that there are none.
    fn allow_for_unseen(
        &mut self,
        moves: &mut MovesUnderWay,
        unseen: Option<String>,
        layout: &Layout,
        queue_state: &QueueState,
        changes: ChangeFacts,
    ) {
        let Some(why) = unseen else { return };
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
        // A file server's clock may be behind ours, so only a long age spares the watching.
        changes.monotonic - *since >= STILLNESS
            || changes.unchanged_for.is_some_and(|age| age > STILLNESS + time::CLOCK_TOLERANCE)
    }

    pub fn awaits_stillness(&self) -> bool {
        self.awaits_stillness
    }

    /// The pause before another look, or none once `limit` has passed. Files that stopped
    /// changing within the limit are watched until they count as still.
    pub fn pause(&self, now: Duration, limit: Duration) -> Option<Duration> {
        let stopped_in_time = self
            .unchanged
            .as_ref()
            .is_some_and(|(_, since)| since.saturating_sub(self.began) < limit);
        if self.awaits_stillness && stopped_in_time {
            return Some(Duration::from_millis(100));
        }
        (now - self.began < limit).then_some(Duration::from_millis(15))
    }
}

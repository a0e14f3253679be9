//! Notices a pipeline that allows fewer workers than were asked for: each further one quits at once.

use std::time::Duration;

use super::Keeper;
use crate::base::{text, time};
use crate::model::{Snapshot, WorkerRow};
use crate::workers::Ended;

const AT_ONCE: Duration = Duration::from_secs(2);
/// A worker may also quit because its claim has lost a race.
const ROUNDS: u32 = 3;
const TIME_BETWEEN_TRIES: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Surplus {
    /// How many looks in a row found that further workers had quit, beside this many live ones.
    rounds: u32,
    live: usize,
    /// By the monotonic clock.
    next_try: Duration,
    /// Whether an item was done, or failed, since workers were last started.
    pub has_done: bool,
    pub has_failed: bool,
}

impl Surplus {
    pub fn holds_back(&self, live: usize, now: Duration) -> bool {
        self.rounds >= ROUNDS && live >= self.live.max(1) && now < self.next_try
    }
}

/// Whether it ended by itself, too soon to have done much. 126 and 127 are a missing program.
pub(super) fn has_quit_at_once(ended: &Ended) -> bool {
    let span = &ended.lifetime.span;
    !ended.was_killed
        && ended.exit_code.is_some_and(|code| code < 126)
        && time::age(*span.start(), *span.end()) < AT_ONCE
}

impl Keeper<'_> {
    /// Returns the ids of those of `exits` that were not needed.
    pub(super) fn note_surplus(&mut self, exits: &[Ended], snapshot: &Snapshot) -> Vec<String> {
        if exits.is_empty() {
            return Vec::new();
        }
        let live = self.pool.workers().len() + self.foreign_workers(snapshot).len();
        // A worker that does one item and ends can be quick too, and so can one that an item kills.
        let may_have_worked = |ended: &Ended| match ended.exit_code {
            Some(0) => self.surplus.has_done || self.surplus.has_failed,
            _ => self.surplus.has_failed,
        };
        let is_surplus = |ended: &&Ended| has_quit_at_once(ended) && !may_have_worked(ended);
        // The one beside which they quit may have just ended too.
        let at_work = live + exits.iter().filter(|ended| !is_surplus(ended)).count();
        let is_possible = at_work > 0 && snapshot.claims().count() <= at_work;
        let surplus = exits.iter().filter(|_| is_possible).filter(is_surplus);
        let ids: Vec<String> = surplus.map(|ended| ended.id.clone()).collect();
        let Some(last) = ids.last() else {
            // One exit that is in doubt does not undo what many have shown.
            if self.surplus.rounds < ROUNDS {
                self.surplus.rounds = 0;
            }
            return ids;
        };
        let is_the_same = std::mem::replace(&mut self.surplus.live, live) == live;
        self.surplus.rounds = if is_the_same { self.surplus.rounds + 1 } else { 1 };
        self.surplus.next_try = self.now() + TIME_BETWEEN_TRIES;
        if self.surplus.rounds == ROUNDS && live > 0 {
            let line = self.attribution.last_lines.get(last);
            let message = format!(
                "beside {}, each further one quits at once{}. The keeper tries for more only every {}",
                text::counted(live, "worker"),
                line.map(|line| format!(", the last with: {line}")).unwrap_or_default(),
                time::rounded(TIME_BETWEEN_TRIES)
            );
            self.events.emit("warning", &message);
        }
        let rows = snapshot.workers.iter().filter(|row| ids.contains(&row.id));
        self.pool.settle(&rows.cloned().collect::<Vec<WorkerRow>>());
        ids
    }
}

//! Heartbeats and releases in the run's log.

use std::ops::ControlFlow;
use std::time::{Duration, SystemTime};

use foldhash::HashSet;

use super::tail::{self, LogLine};
use crate::base::{Unreadable, time};
use crate::layout::{Log, Queue};
use crate::model::{MoveReason, QueueState, RecentLog, Run};
use crate::sys::System;

impl RecentLog {
    pub fn read(
        system: &dyn System,
        run: &Run,
        queue_state: &QueueState,
        now: SystemTime,
        window: Duration,
    ) -> Result<Self, Unreadable> {
        let mut beats = Self::default();
        let Some(log) = &run.layout().log else {
            return Ok(beats);
        };
        let queues = run.layout().queues.iter().zip(&queue_state.queues);
        let known: Vec<(&Queue, HashSet<&[u8]>)> = queues
            .map(|(queue, folders)| {
                (queue, folders.items().map(|(_, item)| queue.id(item.name)).collect())
            })
            .collect();
        let item_field = log.item_field.as_deref().unwrap_or(run.layout().noun());
        let path = run.path().join(log.file.path());
        tail::backwards(system, &path, &log.time_field, now, window, |line, at| {
            if time::age(at, now) < window {
                beats.note(log, item_field, &known, line, at);
            }
            ControlFlow::Continue(())
        })
        .map_err(|cause| cause.at(log.file.path()))?;
        Ok(beats)
    }

    fn note(
        &mut self,
        log: &Log,
        item_field: &str,
        known: &[(&Queue, HashSet<&[u8]>)],
        line: &LogLine,
        at: SystemTime,
    ) {
        let item = line.string(item_field);
        let words = line
            .text
            .split(|next: char| !next.is_alphanumeric() && !matches!(next, '_' | '.' | '-'));
        let words = words.filter(|word| !word.is_empty()).chain(item.as_deref());
        let ids = words.flat_map(|word| {
            known.iter().filter_map(move |(queue, ids)| ids.get(queue.id(word.as_ref())))
        });
        let ids: Vec<&&[u8]> = ids.collect();

        let is_release = line.string(&log.outcome_field).is_some_and(|outcome| {
            let is_the_doctors = |reason| MoveReason::of_line(log, &outcome, reason).is_some();
            log.releases.iter().any(|release| *release == outcome)
                || line.string(&log.reason_field).as_deref().is_some_and(is_the_doctors)
        });
        let names_nothing = ids.is_empty() && item.is_none();
        if !is_release
            && names_nothing
            && self.for_all < Some(at)
            && has_word(&line.text, &log.heartbeat)
        {
            self.for_all = Some(at);
        }
        let newest = if is_release { &mut self.releases } else { &mut self.by_id };
        for id in ids {
            if newest.get(*id).is_none_or(|seen| *seen < at) {
                newest.insert(id.to_vec(), at);
            }
        }
    }
}

/// In any case.
fn has_word(text: &str, word: &str) -> bool {
    if !word.is_ascii() || word.is_empty() {
        return text.to_lowercase().contains(&word.to_lowercase());
    }
    text.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
}

//! Heartbeats and releases in the run's log.

use std::ops::ControlFlow;
use std::time::{Duration, SystemTime};

use foldhash::HashSet;

use super::tail::{self, LogLine};
use crate::base::{Unreadable, time};
use crate::layout::{Log, Queue};
use crate::model::{MoveReason, QueueState, RecentLog, Run};
use crate::sys::System;

/// The ids of each queue's items.
type KnownIds<'a> = [(&'a Queue, HashSet<&'a [u8]>)];

impl RecentLog {
    pub fn read(
        system: &dyn System,
        run: &Run,
        queue_state: &QueueState,
        now: SystemTime,
        window: Duration,
    ) -> Result<Self, Unreadable> {
        let mut recent = Self::default();
        let Some(log) = &run.layout().log else {
            return Ok(recent);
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
                recent.note(log, item_field, &known, line, at);
            }
            ControlFlow::Continue(())
        })
        .map_err(|cause| cause.at(log.file.path()))?;
        Ok(recent)
    }

    fn note(
        &mut self,
        log: &Log,
        item_field: &str,
        known: &KnownIds<'_>,
        line: &LogLine,
        at: SystemTime,
    ) {
        let item = line.string(item_field);
        let words = words(&line.text).chain(item.as_deref());
        let ids = words.flat_map(|word| {
            known.iter().filter_map(move |(queue, ids)| ids.get(queue.id(word.as_ref())))
        });
        let ids: Vec<&&[u8]> = ids.collect();

        let is_release = line.string(&log.outcome_field).is_some_and(|outcome| {
            let is_doctors_move = |reason| MoveReason::of_line(log, &outcome, reason).is_some();
            log.releases.iter().any(|release| *release == outcome)
                || line.string(&log.reason_field).as_deref().is_some_and(is_doctors_move)
        });
        let names_no_item = ids.is_empty() && item.is_none();
        if !is_release
            && names_no_item
            && self.for_all < Some(at)
            && line.text.to_lowercase().contains(&log.heartbeat.to_lowercase())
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

/// Splits `text` into non-empty runs of letters, digits, `_`, `.` and `-`.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let bytes = text.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        let mut start = at;
        while at < bytes.len() {
            let (is_part, length) = match bytes[at] {
                b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'.' | b'-' => (true, 1),
                ..0x80 => (false, 1),
                _ => text[at..]
                    .chars()
                    .next()
                    .map(|next| (next.is_alphanumeric(), next.len_utf8()))?,
            };
            if !is_part && start < at {
                break;
            }
            at += length;
            start = if is_part { start } else { at };
        }
        (start < at).then(|| &text[start..at])
    })
}

#[test]
fn words_end_at_any_other_character() {
    assert!(words("“T001.md”, größe_2—x  y!").eq(["T001.md", "größe_2", "x", "y"]));
}

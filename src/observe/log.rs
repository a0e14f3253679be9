//! Heartbeats and releases in the run's log.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::time::{Duration, SystemTime};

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
                (queue, folders.items().map(|(_, item)| queue.id(&item.name)).collect())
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
        let field =
            |name: &str| line.json.as_ref()?.get(name)?.as_str().filter(|text| !text.is_empty());
        let words = line.text.split(|next: char| !next.is_alphanumeric() && !"_.-".contains(next));
        let words = words.chain(field(item_field));
        let ids = words.flat_map(|word| {
            let ids = known.iter().map(move |(queue, ids)| ids.get(queue.id(word.as_ref())));
            ids.flatten()
        });
        let ids: Vec<&&[u8]> = ids.collect();
        let is_release = field(&log.outcome_field).is_some_and(|outcome| {
            let is_the_doctors = |reason| MoveReason::of_line(log, outcome, reason).is_some();
            log.releases.iter().any(|release| release == outcome)
                || field(&log.reason_field).is_some_and(is_the_doctors)
        });
        let names_nothing = ids.is_empty() && field(item_field).is_none();
        if !is_release
            && names_nothing
            && line.text.to_lowercase().contains(&log.heartbeat.to_lowercase())
        {
            self.for_all = self.for_all.max(Some(at));
        }
        let newest = if is_release { &mut self.releases } else { &mut self.by_id };
        for id in ids {
            let seen = newest.entry(id.to_vec()).or_insert(at);
            *seen = at.max(*seen);
        }
    }
}

//! A run's recent events, read at a cost that does not grow with its log.

use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::SystemTime;

use super::{Doctor, workers};
use crate::layout::Stage;
use crate::model::{Event, Report, Run};
use crate::observe::{Scope, read_queue_state};
use crate::sys::Symlink;

/// How much of the end of the log is read.
const LOG_TAIL_BYTES: u64 = 256 << 10;
const MAX_EVENTS: usize = 12;
/// A keeper's pauses and its end stay in view, however many items came after them.
const MAX_MILESTONES: usize = 20;
/// Without a log, end times are read from the items' ctimes, but only for up to this many items.
const MAX_ITEMS: usize = 5000;

#[derive(Default)]
pub(crate) struct Recent {
    /// The run's project folder, or else its parent folder.
    pub project: PathBuf,
    /// Oldest first.
    pub events: Vec<Event>,
    /// How many events were read, and are not among those.
    pub omitted_events: usize,
    /// The time at which each item ended, and whether it failed.
    pub ends: Vec<(SystemTime, bool)>,
    /// Whether `ends` is incomplete, because only the end of the log was read.
    pub has_earlier_ends: bool,
    /// The sources of events that could not be read.
    pub problems: Vec<String>,
}

impl Doctor {
    pub(super) fn recent(&self, run: &Run, report: &Report) -> Recent {
        let project = run.project().or(run.path().parent()).unwrap_or(run.path()).to_owned();
        let log = run.layout().log.as_ref().and_then(|log| {
            self.system.stat(&run.path().join(log.file.path()), Symlink::Follow).ok()
        });
        // Keep the offset even, in case the log is UTF-16.
        let offset = log.map_or(0, |log| log.size.saturating_sub(LOG_TAIL_BYTES) & !1);
        let mut recent = Recent { project, has_earlier_ends: offset > 0, ..Recent::default() };
        let history = workers::history_of_listed(run, &report.worker_rows);
        let (mut latest, mut milestones, mut count) = (VecDeque::new(), VecDeque::new(), 0);
        recent.problems =
            self.timeline(run, history, SystemTime::UNIX_EPOCH, offset, &mut |event| {
                if ["done", "failed", "parked"].contains(&event.kind.as_str())
                    && event.item.is_some()
                {
                    recent.ends.push((event.at, event.kind != "done"));
                }
                let (kept, most) = if event.is_milestone() {
                    (&mut milestones, MAX_MILESTONES)
                } else {
                    (&mut latest, MAX_EVENTS)
                };
                kept.push_back((count, event));
                kept.drain(..kept.len().saturating_sub(most));
                count += 1;
                ControlFlow::Continue(())
            });
        let in_order: BTreeMap<usize, Event> = latest.into_iter().chain(milestones).collect();
        recent.omitted_events = count - in_order.len();
        recent.events = in_order.into_values().collect();
        if recent.ends.is_empty()
            && report
                .progress
                .as_ref()
                .is_some_and(|items| (1..=MAX_ITEMS).contains(&(items.done + items.failed)))
        {
            recent.ends = self.ends_by_ctime(run);
        }
        recent
    }

    /// An item's ctime is the time of its last rename, which moved it to done or failed.
    fn ends_by_ctime(&self, run: &Run) -> Vec<(SystemTime, bool)> {
        let queue_state = read_queue_state(&*self.system, run, Scope::Everything);
        let items = queue_state.items_at(Stage::Done).chain(queue_state.items_at(Stage::Failed));
        let ends = items.filter_map(|(_, folder, item)| {
            let changed =
                self.system.stamp(&run.path().join(folder.path_of(item.name))).present()?.changed;
            Some((changed, folder.stage == Stage::Failed))
        });
        ends.collect()
    }
}

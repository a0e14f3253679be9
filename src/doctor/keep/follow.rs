//! Follows the releases since the keeper started, in the log or, if the layout has none, in the
//! folders.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use crate::judge::Failures;
use crate::layout::{Layout, Stage};
use crate::model::{Environment, ItemId, QueueState, Release, ReleaseKind, Run, Snapshot};
use crate::observe::releases_from;
use crate::sys::{Symlink, System};

pub(super) struct ReleaseFollower {
    /// How far the log has been read.
    pub offset: u64,
    queue: usize,
    failed_before: HashSet<ItemId>,
    /// The failed and the done items at the last look. Used only if the layout has no log.
    last_failed: HashSet<ItemId>,
    last_done: HashSet<ItemId>,
    unread: Vec<Release>,
    environment: Arc<Environment>,
}

fn ids_at(
    layout: &Layout,
    queue_state: &QueueState,
    queue: usize,
    stage: Stage,
) -> HashSet<ItemId> {
    let items = queue_state.items_at(stage).filter(|(index, ..)| *index == queue);
    items.map(|(.., item)| ItemId::of(layout, queue, item.name)).collect()
}

impl ReleaseFollower {
    pub fn new(system: &dyn System, snapshot: &Snapshot, queue: usize) -> Self {
        let layout = snapshot.layout();
        let queue_state = &snapshot.facts.queue_state;
        let log = layout.log.as_ref().and_then(|log| {
            system.stat(&snapshot.run.path().join(log.file.path()), Symlink::Follow).ok()
        });
        let failed = ids_at(layout, queue_state, queue, Stage::Failed);
        Self {
            offset: log.map_or(0, |log| log.size),
            queue,
            failed_before: failed.clone(),
            last_failed: failed,
            last_done: ids_at(layout, queue_state, queue, Stage::Done),
            unread: Vec::new(),
            environment: snapshot.facts.environment.clone(),
        }
    }

    /// Replays the log from `offset` to learn what failed under a keeper that was killed. Those
    /// failures do not count towards a streak.
    pub fn catch_up(
        &mut self,
        system: &dyn System,
        run: &Run,
        offset: u64,
        failures: &mut Failures,
    ) {
        self.offset = self.offset.min(offset);
        self.read(system, run, &mut |release| failures.note(run.layout(), &release));
        failures.take_reaction();
        failures.take_streak();
    }

    /// Whether the item had failed before the keeper began.
    pub fn had_failed(&self, item: &ItemId) -> bool {
        item.queue != self.queue || self.failed_before.contains(item)
    }

    /// A log that cannot be read is tried again at the next call.
    pub fn read(&mut self, system: &dyn System, run: &Run, visit: &mut dyn FnMut(Release)) {
        self.unread.drain(..).for_each(&mut *visit);
        let read = releases_from(system, run, &self.environment.secrets, self.offset, |release| {
            if release.item.queue == self.queue {
                visit(release);
            }
            ControlFlow::Continue(())
        });
        self.offset = read.unwrap_or(self.offset);
    }

    /// Derives releases from the folders if the layout has no log. Their order is unknown, so
    /// failures count as consecutive only if no item was done since the last look.
    pub fn note_look(&mut self, snapshot: &Snapshot) {
        let layout = snapshot.layout();
        let queue_state = &snapshot.facts.queue_state;
        if layout.log.is_some() || queue_state.queues[self.queue].unreadable().is_some() {
            return;
        }
        let failed = ids_at(layout, queue_state, self.queue, Stage::Failed);
        let done = ids_at(layout, queue_state, self.queue, Stage::Done);
        for (kind, new_items) in [
            (ReleaseKind::Done, done.difference(&self.last_done)),
            (ReleaseKind::Failed, failed.difference(&self.last_failed)),
        ] {
            let release = |item: &ItemId| Release {
                at: Some(snapshot.facts.owners.now),
                item: item.clone(),
                name: item.id.clone(),
                kind,
                outcome: String::new(),
                reason: None,
            };
            self.unread.extend(new_items.map(release));
        }
        // Insert a success after each release, so that the failures form no streak.
        if let Some(success) =
            self.unread.first().filter(|release| release.kind == ReleaseKind::Done).cloned()
        {
            let separator = Release { at: None, ..success };
            self.unread =
                self.unread.drain(..).flat_map(|release| [release, separator.clone()]).collect();
        }
        self.last_failed = failed;
        self.last_done = done;
    }

    /// Forgets that the item failed, so that its next failure is detected.
    pub fn note_put_back(&mut self, item: &ItemId) {
        self.last_failed.remove(item);
    }
}

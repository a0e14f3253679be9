//! The releases since a keeper began: from the log or, for a layout with none, from the folders.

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
    /// For a layout with no log: the failed and the done items at the last look.
    ended: [HashSet<ItemId>; 2],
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
        let ended =
            [Stage::Failed, Stage::Done].map(|stage| ids_at(layout, queue_state, queue, stage));
        Self {
            offset: log.map_or(0, |log| log.size),
            queue,
            failed_before: ended[0].clone(),
            ended,
            unread: Vec::new(),
            environment: snapshot.facts.environment.clone(),
        }
    }

    /// Learns what failed under a keeper that was killed. A streak counts only from now.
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

    /// The folders do not show the order, so failures count as in a row only where no item was done.
    pub fn note_look(&mut self, snapshot: &Snapshot) {
        let layout = snapshot.layout();
        let queue_state = &snapshot.facts.queue_state;
        if layout.log.is_some() || queue_state.queues[self.queue].unreadable().is_some() {
            return;
        }
        let now = [Stage::Failed, Stage::Done]
            .map(|stage| ids_at(layout, queue_state, self.queue, stage));
        for (place, kind) in [(1, ReleaseKind::Done), (0, ReleaseKind::Failed)] {
            let release = |item: &ItemId| Release {
                at: Some(snapshot.facts.owners.now),
                item: item.clone(),
                name: item.id.clone(),
                kind,
                outcome: String::new(),
                reason: None,
            };
            self.unread.extend(now[place].difference(&self.ended[place]).map(release));
        }
        // A success between any two failures keeps them from being a streak.
        if let Some(done) =
            self.unread.first().filter(|release| release.kind == ReleaseKind::Done).cloned()
        {
            let quiet = Release { at: None, ..done };
            self.unread =
                self.unread.drain(..).flat_map(|release| [release, quiet.clone()]).collect();
        }
        self.ended = now;
    }

    /// So that another failure of these items shows.
    pub fn note_put_back(&mut self, item: &ItemId) {
        self.ended[0].remove(item);
    }
}

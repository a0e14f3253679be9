//! Follows the releases since the keeper started, in the log or, if the layout has none, in the
//! folders.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use crate::judge::Failures;
use crate::layout::{Layout, Stage};
use crate::model::{Environment, ItemId, QueueState, Release, ReleaseKind, Run, Snapshot};
use crate::observe::releases_from;
use crate::sys::{Stamp, Symlink, System};

pub(super) struct ReleaseFollower {
    /// How far the log has been read.
    pub offset: u64,
    queue: usize,
    failed_before: HashSet<ItemId>,
    /// The failed and the done items at the last look. Used only if the layout has no log.
    last_failed: HashSet<ItemId>,
    last_done: HashSet<ItemId>,
    failed_folder: Option<Stamp>,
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
            failed_folder: None,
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
        self.read(system, run, &mut |release| {
            failures.note(run.layout(), &release, Default::default())
        });
        failures.forget_streak();
    }

    /// Whether the item is in another queue, or had failed before the keeper began.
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

    /// Derives releases from the folders if the layout has no log. An item's last rename set its ctime,
    /// which gives their order.
    pub fn note_look(&mut self, system: &dyn System, snapshot: &Snapshot) {
        let layout = snapshot.layout();
        let queue_state = &snapshot.facts.queue_state;
        if layout.log.is_some() || queue_state.queues[self.queue].unreadable().is_some() {
            return;
        }
        for (stage, kind, known) in [
            (Stage::Done, ReleaseKind::Done, &mut self.last_done),
            (Stage::Failed, ReleaseKind::Failed, &mut self.last_failed),
        ] {
            let before = std::mem::take(known);
            for (_, folder, entry) in
                queue_state.items_at(stage).filter(|(queue, ..)| *queue == self.queue)
            {
                let item = ItemId::of(layout, self.queue, entry.name);
                if !before.contains(&item) {
                    let stamp = system.stamp(&snapshot.run.path().join(folder.path_of(entry.name)));
                    let at =
                        stamp.present().map_or(snapshot.facts.owners.now, |stamp| stamp.changed);
                    self.unread.push(Release {
                        at: Some(at),
                        item: item.clone(),
                        name: item.id.clone(),
                        kind,
                        outcome: String::new(),
                        reason: None,
                    });
                }
                known.insert(item);
            }
        }
        self.unread.sort_by_key(|release| release.at);
    }

    /// Whether a look is due because an item has failed, in a layout with no log to say so.
    pub fn has_unseen_failure(&mut self, system: &dyn System, run: &Run) -> bool {
        let Some(folder) = run.layout().queues[self.queue]
            .target(Stage::Failed)
            .filter(|_| run.layout().log.is_none())
        else {
            return false;
        };
        let stamp = system.stamp(&run.path().join(folder)).present().copied();
        std::mem::replace(&mut self.failed_folder, stamp) != stamp
    }

    /// Forgets that the item failed, so that its next failure is detected.
    pub fn note_put_back(&mut self, item: &ItemId) {
        self.last_failed.remove(item);
    }
}

//! One reading of everything that workers change.

use std::path::Path;
use std::sync::Arc;

use super::{Scope, leftovers, state};
use crate::base::{Fact, ReadError, json};
use crate::layout::{Family, Queue, Stage};
use crate::model::{Folder, Folders, QueueState, Run};
use crate::sys::{FileKind, System};

pub(crate) fn read_queue_state(system: &dyn System, run: &Run, scope: Scope) -> QueueState {
    let layout = run.layout();
    let mut queue_state = QueueState {
        state: Fact::Absent,
        queues: Vec::new(),
        leftovers: Vec::new(),
        unsearched: Vec::new(),
    };
    if scope == Scope::Everything {
        if let Some(state) = &layout.state {
            queue_state.state = state::read_state(system, &run.path().join(state.file.path()));
        }
        queue_state.queues =
            layout.queues.iter().map(|queue| folders(system, run.path(), queue)).collect();
        leftovers::find(system, run, Family::Claim, &mut queue_state);
        leftovers::find(system, run, Family::Draft, &mut queue_state);
        leftovers::find_parked(system, run, &mut queue_state);
    }
    leftovers::find(system, run, Family::Lock, &mut queue_state);
    queue_state
}

fn folders(system: &dyn System, root: &Path, queue: &Queue) -> Folders {
    let folder = |stage: Stage, path: &Path| {
        let full = root.join(path);
        let listing = system.entries(&full, |name| queue.items.matches(name));
        Folder {
            stage,
            path: path.to_owned(),
            is_symlink: system.is_symlink(&full),
            is_outside: system.is_linked_outside(root, path),
            lost_its_parent: listing.is_absent()
                && full.parent().is_some_and(|up| !system.is(FileKind::Folder, up)),
            listing: listing.map(Arc::new),
        }
    };
    Folders(queue.folders().map(|(stage, path)| folder(stage, path.path())).collect())
}

/// The most items that a manifest is believed to have made.
const LARGEST_COUNT: i64 = 10_000_000;

pub(super) fn manifest_count(system: &dyn System, root: &Path, queue: &Queue) -> Fact<usize> {
    let Some(manifest) = &queue.manifest else {
        return Fact::Absent;
    };
    state::read_state(system, &root.join(manifest.file.path())).and_then(|file| {
        let count = json::field(&file.value, &manifest.count).and_then(crate::base::json::integer);
        let count = count.filter(|count| (0..=LARGEST_COUNT).contains(count));
        let cause = || {
            ReadError::Content(format!(
                "`{}` is no whole number up to {LARGEST_COUNT}",
                manifest.count
            ))
        };
        count.map(|count| count as usize).ok_or_else(cause)
    })
}

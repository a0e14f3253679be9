//! Finds items in a subfolder of `in_progress`, where the layout does not look for them.

use std::path::{Path, PathBuf};

use crate::layout::{Queue, Stage};
use crate::model::{Folders, QueueState, Run};
use crate::sys::{Entry, FileKind, System};

const MOST_ENTRIES: usize = 100;

pub(super) fn first(system: &dyn System, run: &Run, queue_state: &QueueState) -> Option<PathBuf> {
    let mut queues = run.layout().queues.iter().zip(&queue_state.queues);
    queues.find_map(|(queue, folders)| in_queue(system, run, queue, folders))
}

fn in_queue(system: &dyn System, run: &Run, queue: &Queue, folders: &Folders) -> Option<PathBuf> {
    let layout = run.layout();
    let claimed = queue.target(Stage::InProgress).filter(|_| !queue.items.is_any())?;
    let list = |folder: &Path| system.list_first(&run.path().join(folder), MOST_ENTRIES).ok();
    let is_described = |path: &Path| {
        layout.queue_of(path).is_some() || layout.all_rules().any(|(.., rule)| rule.matches(path))
    };
    // A folder that is named after an item, or holds a copy of one, is a worker's scratch space.
    let is_scratch = |folder: Entry<'_>, file: Entry<'_>| {
        folders.items().any(|(_, item)| {
            let stem = Path::new(item.name).file_stem().unwrap_or_default();
            queue.id(item.name) == queue.id(file.name)
                || Path::new(folder.name).file_stem() == Some(stem)
        })
    };
    let entries = list(claimed)?;
    let mut subfolders = entries.iter().filter(|entry| {
        entry.kind == FileKind::Folder
            && !entry.name.as_encoded_bytes().starts_with(b".")
            && !queue.items.matches(entry.name)
            && !is_described(&claimed.join(entry.name))
    });
    subfolders.find_map(|subfolder| {
        let folder = claimed.join(subfolder.name);
        let files = list(&folder)?;
        let file = files.iter().find(|file| queue.items.matches(file.name))?;
        Some(folder.join(file.name))
            .filter(|path| !is_described(path) && !is_scratch(subfolder, file))
    })
}

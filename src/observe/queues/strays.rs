//! Finds items in a subfolder of `in_progress`, where the layout does not look for them.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use crate::layout::{DOCTOR_FOLDER, Queue, Stage};
use crate::model::{Folders, QueueState, Run};
use crate::sys::{Entry, FileKind, System};

const MOST_ENTRIES: usize = 100;
const MOST_FOLDERS: usize = 100;
/// They hold renamed copies.
const OF_TOOLS: [&str; 4] = [DOCTOR_FOLDER, ".git", ".ipynb_checkpoints", ".stversions"];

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
    let is_scratch = |folder: &Path, file: Entry<'_>| {
        let below = folder.ancestors().take_while(|above| *above != claimed);
        let stems: Vec<_> = below.map(Path::file_stem).collect();
        folders.items().any(|(_, item)| {
            queue.id(item.name) == queue.id(file.name)
                || stems.contains(&Path::new(item.name).file_stem())
        })
    };
    let is_searched = |parent: &Path, entry: Entry<'_>| {
        entry.kind == FileKind::Folder
            && !OF_TOOLS.iter().any(|name| entry.name == *name)
            && !queue.items.matches(entry.name)
            && !is_described(&parent.join(entry.name))
    };
    let mut waiting = VecDeque::from([claimed.to_owned()]);
    for _ in 0..MOST_FOLDERS {
        let folder = waiting.pop_front()?;
        let Some(entries) = list(&folder) else { continue };
        let file = entries.iter().find(|file| folder != claimed && queue.items.matches(file.name));
        let stray =
            file.filter(|file| !is_scratch(&folder, *file)).map(|file| folder.join(file.name));
        if let Some(stray) = stray.filter(|path| !is_described(path)) {
            return Some(stray);
        }
        let subfolders = entries.iter().filter(|entry| is_searched(&folder, *entry));
        waiting.extend(subfolders.map(|entry| folder.join(entry.name)));
    }
    None
}

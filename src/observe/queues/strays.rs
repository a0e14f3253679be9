//! Finds items where the layout does not look for them: in a lock, in a subfolder of `in_progress`, or there under a longer name.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use crate::base::text;
use crate::layout::{DOCTOR_FOLDER, Queue, Stage};
use crate::model::{Folders, Origin, QueueState, Run, StrayItem};
use crate::sys::{Entry, FileKind, System};

const MOST_ENTRIES: usize = 100;
const MOST_FOLDERS: usize = 100;
/// They hold renamed copies.
const OF_TOOLS: [&str; 4] = [DOCTOR_FOLDER, ".git", ".ipynb_checkpoints", ".stversions"];

/// What a worker keeps beside its item.
const BESIDE_AN_ITEM: [&str; 7] = ["log", "err", "out", "pid", "lock", "owner", "heartbeat"];

pub(super) fn first(system: &dyn System, run: &Run, queue_state: &QueueState) -> Option<StrayItem> {
    let in_hand = |path: PathBuf| StrayItem {
        path,
        advice: "If it has not ended, move it back to the pending items, under its own name"
            .to_owned(),
        may_be_in_hand: true,
    };
    let in_a_subfolder = |path: PathBuf| {
        let above = text::of_path(path.parent()?.parent()?);
        let advice = format!(
            "If each worker has a folder, write `{above}/*` for that stage throughout the layout"
        );
        Some(StrayItem { path, advice, may_be_in_hand: false })
    };
    let mut queues = run.layout().queues.iter().zip(&queue_state.queues);
    let in_a_lock = queue_state.leftovers.iter().find_map(|found| found.holds_item.clone());
    in_a_lock.map(in_hand).or_else(|| {
        queues.find_map(|(queue, folders)| {
            let path = in_queue(system, run, queue, folders)?;
            match path.parent() == queue.target(Stage::InProgress) {
                true => Some(in_hand(path)),
                false => in_a_subfolder(path),
            }
        })
    })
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
    // As after `gzip`. Built-in layouts have rules for all that their workers leave.
    let is_renamed = |file: &Entry<'_>| {
        let name = Path::new(file.name);
        let own_name = name.file_stem().unwrap_or_default();
        run.origin != Origin::Given
            && file.kind == FileKind::File
            && !queue.items.matches(file.name)
            && queue.items.matches(own_name)
            && !BESIDE_AN_ITEM.iter().any(|word| name.extension() == Some(word.as_ref()))
            && !folders.items().any(|(_, item)| item.name == own_name)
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
        let file = entries.iter().find(|file| match folder == claimed {
            true => is_renamed(file),
            false => queue.items.matches(file.name),
        });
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

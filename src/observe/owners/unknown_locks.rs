//! Finds a lock for which the layout has no rule.

use std::collections::VecDeque;
use std::path::PathBuf;

use crate::layout::DOCTOR_FOLDER;
use crate::model::Run;
use crate::observe::discovery::lock_names::{is_lock_name, looks_like_a_lock};
use crate::sys::{FileKind, Stat, Symlink, System};

const MOST_FOLDERS: usize = 500;
const MOST_ENTRIES: usize = 5000;

/// Leaves out empty files, since that of a kernel lock always stays.
pub(crate) fn unknown_lock(system: &dyn System, run: &Run) -> Option<PathBuf> {
    let layout = run.layout();
    let is_unknown_lock = |path: &PathBuf| {
        let full = run.path().join(path);
        let is_empty = |stat: Stat| stat.stamp.kind == FileKind::File && stat.size == 0;
        path.file_name().and_then(|name| name.to_str()).is_some_and(is_lock_name)
            && !path.ancestors().any(|part| layout.all_rules().any(|(.., rule)| rule.matches(part)))
            && !system.stat(&full, Symlink::Keep).is_ok_and(is_empty)
            && looks_like_a_lock(system, &full)
    };
    let mut waiting = VecDeque::from([PathBuf::new()]);
    for _ in 0..MOST_FOLDERS {
        let folder = waiting.pop_front()?;
        let entries =
            system.list_first(&run.path().join(&folder), MOST_ENTRIES).unwrap_or_default();
        let lock = entries.iter().map(|entry| folder.join(entry.name)).find(is_unknown_lock);
        if lock.is_some() {
            return lock;
        }
        let below = entries.iter().filter(|entry| {
            entry.kind == FileKind::Folder
                && ![DOCTOR_FOLDER, ".git", "node_modules"].iter().any(|name| entry.name == *name)
        });
        waiting.extend(below.map(|entry| folder.join(entry.name)));
    }
    None
}

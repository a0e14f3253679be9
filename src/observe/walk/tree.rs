//! Measures the total size and the newest mtime of a file or folder tree.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use super::walker::{Collected, Folder, walk};
use crate::base::{Fact, ReadError};
use crate::model::TreeSize;
use crate::sys::{FileKind, Stat, Symlink, System};

const MAX_ENTRIES: usize = 1_000_000;

pub(crate) struct Tree {
    /// The newest mtime.
    pub newest: SystemTime,
    pub tree_size: TreeSize,
}

impl Tree {
    fn of_entry(stat: &Stat, top: &Stat) -> Self {
        let is_folder = stat.stamp.kind == FileKind::Folder;
        let is_mount = is_folder && stat.stamp.id.device != top.stamp.id.device;
        Self {
            newest: stat.stamp.modified,
            tree_size: TreeSize {
                bytes: if is_folder { 0 } else { stat.size },
                has_mount_or_link: is_mount,
            },
        }
    }

    fn add(&mut self, other: &Self) {
        self.newest = self.newest.max(other.newest);
        self.tree_size.bytes += other.tree_size.bytes;
        self.tree_size.has_mount_or_link |= other.tree_size.has_mount_or_link;
    }
}

/// Does not follow symlinks or enter other filesystems. `path` is relative to `root`.
pub(crate) fn measure<'a>(
    system: &'a dyn System,
    root: &Path,
    path: &Path,
    top: Stat,
) -> Result<Tree, ReadError> {
    let full = root.join(path);
    let mounts = system.view(system.host().doctor_pid).mounts;
    let has_mount = mounts.iter().any(|mount| {
        mount.point.starts_with(&full)
            || (full.starts_with(&mount.point) && !root.starts_with(&mount.point))
    });
    let mut parents = path.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty());
    let mut tree = Tree::of_entry(&top, &top);
    tree.tree_size.has_mount_or_link =
        has_mount || parents.any(|parent| system.is_symlink(&root.join(parent)));
    if top.stamp.kind != FileKind::Folder {
        return Ok(tree);
    }

    let count = AtomicUsize::new(0);
    let measure_folder = |folder: &Folder<'a>, subfolders: &mut Vec<_>| {
        let entries = folder.all_entries()?.unwrap_or_default();
        if count.fetch_add(entries.len(), Ordering::Relaxed) + entries.len() > MAX_ENTRIES {
            return Err(ReadError::Content(format!("it holds over {MAX_ENTRIES} entries")));
        }
        let mut sum = Tree::of_entry(&top, &top);
        for entry in entries.iter() {
            let Some(stat) =
                Fact::from(system.stat(&folder.path.join(entry.name), Symlink::Keep)).optional()?
            else {
                continue;
            };
            let measured = Tree::of_entry(&stat, &top);
            if stat.stamp.kind == FileKind::Folder && !measured.tree_size.has_mount_or_link {
                subfolders.push((folder.listed(entry), ()));
            }
            sum.add(&measured);
        }
        Ok(sum)
    };
    let sums = Collected::default();
    walk(system, &full, (), |folder, ()| {
        let mut subfolders = Vec::new();
        sums.add(measure_folder(folder, &mut subfolders));
        subfolders
    });
    for sum in sums.take() {
        tree.add(&sum?);
    }
    Ok(tree)
}

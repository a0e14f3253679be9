//! The size and the newest change of an entry, with all that it holds.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use super::walker::{Collected, Folder, walk};
use crate::base::{Fact, ReadError};
use crate::model::TreeSize;
use crate::sys::{FileKind, Stat, Symlink, System};

const MOST_ENTRIES: usize = 1_000_000;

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

/// It follows no symlink, and enters no other filesystem. `path` is from `root`.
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
    let mut above = path.ancestors().skip(1).filter(|above| !above.as_os_str().is_empty());
    let mut tree = Tree::of_entry(&top, &top);
    tree.tree_size.has_mount_or_link =
        has_mount || above.any(|above| system.is_symlink(&root.join(above)));
    if top.stamp.kind != FileKind::Folder {
        return Ok(tree);
    }

    let count = AtomicUsize::new(0);
    let measure_folder = |folder: &Folder<'a>, below: &mut Vec<_>| {
        let entries = folder.all_entries()?.unwrap_or_default();
        if count.fetch_add(entries.len(), Ordering::Relaxed) + entries.len() > MOST_ENTRIES {
            return Err(ReadError::Content(format!("it holds over {MOST_ENTRIES} entries")));
        }
        let mut sum = Tree::of_entry(&top, &top);
        for entry in entries.iter() {
            let Some(stat) =
                Fact::from(system.stat(&folder.path.join(entry.name), Symlink::Keep)).optional()?
            else {
                continue;
            };
            let own = Tree::of_entry(&stat, &top);
            if stat.stamp.kind == FileKind::Folder && !own.tree_size.has_mount_or_link {
                below.push((folder.listed(entry), ()));
            }
            sum.add(&own);
        }
        Ok(sum)
    };
    let sums = Collected::default();
    walk(system, &full, (), |folder, ()| {
        let mut below = Vec::new();
        sums.add(measure_folder(folder, &mut below));
        below
    });
    for sum in sums.take() {
        tree.add(&sum?);
    }
    Ok(tree)
}

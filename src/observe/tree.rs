//! An entry with all that it holds.

use std::path::Path;
use std::time::SystemTime;

use crate::base::{Fact, ReadError};
use crate::model::Bulk;
use crate::sys::{FileKind, Stat, Symlink, System};

const MOST_ENTRIES: usize = 1_000_000;

pub(super) struct Tree {
    /// The newest mtime.
    pub newest: SystemTime,
    pub bulk: Bulk,
}

/// It follows no symlink, and enters no other filesystem. `path` is from `root`.
pub(super) fn measure(
    system: &dyn System,
    root: &Path,
    path: &Path,
    top: Stat,
) -> Result<Tree, ReadError> {
    let (full, mounts) = (root.join(path), system.view(system.host().doctor_pid).mounts);
    let has_mount = mounts.iter().any(|mount| {
        mount.point.starts_with(&full)
            || (full.starts_with(&mount.point) && !root.starts_with(&mount.point))
    });
    let mut above = path.ancestors().skip(1).filter(|above| !above.as_os_str().is_empty());
    let has_mount_or_link = has_mount || above.any(|above| system.is_symlink(&root.join(above)));
    let mut tree = Tree { newest: top.stamp.modified, bulk: Bulk { bytes: 0, has_mount_or_link } };
    // Returns whether it is a folder to enter.
    let mut add = |stat: Stat| {
        tree.newest = tree.newest.max(stat.stamp.modified);
        let is_folder = stat.stamp.kind == FileKind::Folder;
        let is_mount = is_folder && stat.stamp.id.device != top.stamp.id.device;
        tree.bulk.bytes += if is_folder { 0 } else { stat.size };
        tree.bulk.has_mount_or_link |= is_mount;
        is_folder && !is_mount
    };
    let (mut ahead, mut entries) = (Vec::from_iter(add(top).then_some(full)), 0);
    while let Some(folder) = ahead.pop() {
        let listing = system.following(&folder, system.list(&folder, &|_| true)).optional()?;
        for entry in listing.unwrap_or_default().iter() {
            entries += 1;
            if entries > MOST_ENTRIES {
                return Err(ReadError::Content(format!("it holds over {MOST_ENTRIES} entries")));
            }
            let path = folder.join(entry.name);
            if Fact::from(system.stat(&path, Symlink::Keep)).optional()?.is_some_and(&mut add) {
                ahead.push(path);
            }
        }
    }
    Ok(tree)
}

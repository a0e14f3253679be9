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
    let (mut ahead, mut entries) = (vec![(full, top)], 0);
    while let Some((path, stat)) = ahead.pop() {
        tree.newest = tree.newest.max(stat.stamp.modified);
        if stat.stamp.kind != FileKind::Folder {
            tree.bulk.bytes += stat.size;
        } else if stat.stamp.id.device != top.stamp.id.device {
            tree.bulk.has_mount_or_link = true;
        } else {
            for entry in system.entries(&path, |_| true).optional()?.unwrap_or_default().iter() {
                entries += 1;
                if entries > MOST_ENTRIES {
                    return Err(ReadError::Content(format!(
                        "it holds over {MOST_ENTRIES} entries"
                    )));
                }
                let path = path.join(entry.name);
                ahead.extend(
                    Fact::from(system.stat(&path, Symlink::Keep))
                        .optional()?
                        .map(|stat| (path, stat)),
                );
            }
        }
    }
    Ok(tree)
}

//! Moves a small entry to another filesystem.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};

use cap_std::fs::{Dir, Metadata, OpenOptions};

use super::read::MIB;
use super::{FileKind, Stat};
use crate::base::ReadError;

const MOST_BYTES: u64 = 256 * MIB;
/// Charged per entry on top of its size, which also bounds the recursion depth.
const COST_OF_AN_ENTRY: u64 = 256 << 10;

type DirAndName<'a> = (&'a Dir, &'a OsStr);

/// Never overwrites. Syncs the copy before removing the original, and keeps the copy if the
/// original is only partly removed.
pub(super) fn move_by_copy(from: DirAndName<'_>, to: DirAndName<'_>) -> io::Result<()> {
    if to.0.symlink_metadata(to.1).is_ok() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    let is_folder = from.0.symlink_metadata(from.1)?.is_dir();
    match copy(from, to, &mut 0).and_then(|()| sync(to.0)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Err(error),
        Ok(()) if is_folder => remove(from).map_err(|error| {
            io::Error::other(format!(
                "it was copied whole, but could not be removed whole: {error}"
            ))
        }),
        // A failed copy or `unlink` leaves the original intact, so discard the copy.
        copied => copied.and_then(|()| remove(from)).inspect_err(|error| {
            if error.kind() != io::ErrorKind::NotFound {
                let _ = remove(to);
            }
        }),
    }
}

fn sync(folder: &Dir) -> io::Result<()> {
    if cfg!(unix) { folder.open(".")?.sync_all() } else { Ok(()) }
}

fn remove((folder, name): DirAndName<'_>) -> io::Result<()> {
    if folder.symlink_metadata(name)?.is_dir() {
        folder.remove_dir_all(name)
    } else {
        folder.remove_file(name)
    }
}

fn copy(from: DirAndName<'_>, to: DirAndName<'_>, cost: &mut u64) -> io::Result<()> {
    let metadata = from.0.symlink_metadata(from.1)?;
    let Stat { stamp, size, .. } = metadata.clone().into();
    *cost += size + COST_OF_AN_ENTRY;
    if *cost > MOST_BYTES {
        let cause = ReadError::TooLarge(MOST_BYTES);
        return Err(io::Error::other(format!("the journal is on another filesystem, and {cause}")));
    }
    match stamp.kind {
        FileKind::File => {
            let mut options = OpenOptions::new();
            #[cfg(unix)]
            cap_std::fs::OpenOptionsExt::mode(&mut options, 0o600);
            let mut file = to.0.open_with(to.1, options.write(true).create_new(true))?;
            io::copy(&mut from.0.open(from.1)?.take(MOST_BYTES), &mut file)?;
            if Stat::from(from.0.symlink_metadata(from.1)?).stamp != stamp {
                return Err(io::Error::other("it changed while it was copied"));
            }
            copy_metadata(&file.into_std(), &metadata)
        }
        FileKind::Folder => {
            to.0.create_dir(to.1)?;
            let source = from.0.open_dir(from.1)?;
            let target = to.0.open_dir(to.1)?;
            for entry in source.entries()? {
                let name = entry?.file_name();
                copy((&source, &name), (&target, &name), cost)?;
            }
            if Stat::from(source.dir_metadata()?).stamp != stamp {
                return Err(io::Error::other("it changed while it was copied"));
            }
            if cfg!(unix) {
                copy_metadata(&target.open(".")?.into_std(), &metadata)
            } else {
                Ok(())
            }
        }
        #[cfg(unix)]
        FileKind::Symlink => to.0.symlink_contents(from.0.read_link_contents(from.1)?, to.1),
        other => Err(io::Error::other(ReadError::NotAFile(other.described()))),
    }
}

/// Copies the owner, mode and mtime, so that `undo` restores them. Only root can set another owner.
fn copy_metadata(copy: &File, original: &Metadata) -> io::Result<()> {
    let stat = Stat::from(original.clone());
    #[cfg(unix)]
    if let Some(owner) = stat.ownership {
        let kept_owner =
            std::os::unix::fs::fchown(copy, Some(owner.user), Some(owner.group)).is_ok();
        // If the owner changed, a setuid bit would apply to the wrong user.
        let mode = if kept_owner { owner.mode } else { owner.mode & 0o777 };
        copy.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))?;
    }
    copy.set_modified(stat.stamp.modified)?;
    copy.sync_all()
}

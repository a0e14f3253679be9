//! Moves a small entry to another filesystem.

use std::ffi::OsStr;
use std::io::{self, Read};

use cap_std::fs::{Dir, OpenOptions};

use super::read::MIB;
use super::{FileKind, Stat};
use crate::base::ReadError;

const MOST_BYTES: u64 = 256 * MIB;
/// What an entry costs beyond its bytes, which also bounds the depth.
const COST_OF_AN_ENTRY: u64 = 256 << 10;

type Place<'a> = (&'a Dir, &'a OsStr);

/// It never overwrites. The copy is on disk before the original goes.
pub(super) fn move_by_copy(from: Place<'_>, to: Place<'_>) -> io::Result<()> {
    if to.0.symlink_metadata(to.1).is_ok() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    let copied = copy(from, to, &mut 0).and_then(|()| sync(to.0));
    if copied.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::AlreadyExists) {
        let _ = remove(to);
    }
    copied.and_then(|()| remove(from))
}

fn sync(folder: &Dir) -> io::Result<()> {
    if cfg!(unix) { folder.open(".")?.sync_all() } else { Ok(()) }
}

fn remove((folder, name): Place<'_>) -> io::Result<()> {
    if folder.symlink_metadata(name)?.is_dir() {
        folder.remove_dir_all(name)
    } else {
        folder.remove_file(name)
    }
}

fn copy(from: Place<'_>, to: Place<'_>, cost: &mut u64) -> io::Result<()> {
    let metadata = from.0.symlink_metadata(from.1)?;
    let Stat { stamp, size, .. } = metadata.clone().into();
    *cost += size + COST_OF_AN_ENTRY;
    if *cost > MOST_BYTES {
        let cause = ReadError::TooLarge(MOST_BYTES);
        return Err(io::Error::other(format!("the journal is on another filesystem, and {cause}")));
    }
    match stamp.kind {
        FileKind::File => {
            let mut file = to.0.open_with(to.1, OpenOptions::new().write(true).create_new(true))?;
            file.set_permissions(metadata.permissions())?;
            io::copy(&mut from.0.open(from.1)?.take(MOST_BYTES), &mut file)?;
            let file = file.into_std();
            file.set_modified(stamp.modified)?;
            file.sync_all()
        }
        FileKind::Folder => {
            to.0.create_dir(to.1)?;
            let (source, target) = (from.0.open_dir(from.1)?, to.0.open_dir(to.1)?);
            for entry in source.entries()? {
                let name = entry?.file_name();
                copy((&source, &name), (&target, &name), cost)?;
            }
            sync(&target)
        }
        #[cfg(unix)]
        FileKind::Symlink => to.0.symlink_contents(from.0.read_link_contents(from.1)?, to.1),
        other => Err(io::Error::other(ReadError::NotAFile(other.described()))),
    }
}

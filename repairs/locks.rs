//! Removes a stale lock, if it is unchanged since it was judged.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::cleanup::{Cleanup, Cleared};
use super::journal::{Backup, Change, Journal};
use super::outcome::{NotApplied, failure_at};
use super::run_folder::RunFolder;
use crate::judge::OwnerGone;
use crate::observe::DOCTOR_MARK;
use crate::sys::{Entry, FileKind, Removal, Stamp};

pub(super) struct Locks;

impl Cleanup for Locks {
    fn plan(
        journal: &mut Journal<'_>,
        folder: &RunFolder<'_>,
        lock: &OwnerGone,
    ) -> Result<Option<(Change, PathBuf)>, NotApplied> {
        let found = lock.found();
        if !folder.must_keep_a_copy()
            && found.rule(folder.run.layout()).is_some_and(|rule| rule.journal == Some(false))
        {
            return Ok(None);
        }
        let Backup { name, path } = journal.reserve_backup(found.name())?;
        Ok(Some((
            Change::RemoveLock {
                path: found.path.clone().into(),
                kept: name,
                evidence: lock.evidence(),
            },
            path,
        )))
    }

    fn apply(folder: &RunFolder<'_>, lock: &OwnerGone, kept: &Path) -> Cleared {
        move_into_journal(folder, lock, kept)
    }

    fn apply_unjournalled(folder: &RunFolder<'_>, lock: &OwnerGone) -> Option<Cleared> {
        (!folder.must_keep_a_copy()).then(|| delete(folder, lock))
    }
}

/// A single rename removes the lock with its contents, and is reversible.
fn move_into_journal(
    folder: &RunFolder<'_>,
    lock: &OwnerGone,
    kept: &Path,
) -> Result<(), NotApplied> {
    let found = lock.found();
    folder.confirm_unchanged(found)?;
    // A folder that belongs to another user or is on another mount cannot be moved, but deleting it
    // may still work.
    match folder.move_entry(&found.path, kept) {
        Err(error) if folder.must_keep_a_copy() => return Err(failure_at(&found.path)(error)),
        Err(_) => return delete(folder, lock),
        Ok(()) => {}
    }
    // Detect a race in which a worker's new lock was moved instead. A move across filesystems makes
    // a copy, whose inode cannot be compared.
    let is_same_lock = |moved: Stamp| {
        moved.id.device != found.stamp.id.device
            || (moved.id, moved.modified) == (found.stamp.id, found.stamp.modified)
    };
    if folder.stamp(kept).is_none_or(is_same_lock) {
        return Ok(());
    }
    folder.move_entry(kept, &found.path).map_err(failure_at(&found.path))?;
    Err(NotApplied::NotNeeded)
}

/// Leaves a lock folder intact if it contains anything but the files that identify its holder.
fn delete(folder: &RunFolder<'_>, lock: &OwnerGone) -> Result<(), NotApplied> {
    let found = lock.found();
    let path = &found.path;
    folder.confirm_unchanged(found)?;
    if found.stamp.kind != FileKind::Folder {
        return folder.writer.remove(path, Removal::File).map_err(failure_at(path));
    }
    let pid_file = found.rule(folder.run.layout()).and_then(|rule| rule.owner.pid_file.as_ref());
    let is_known =
        |name: &OsStr| name == DOCTOR_MARK || pid_file.is_some_and(|file| file.path() == name);
    let entries =
        folder.system.list(&folder.run.path().join(path), &|_| true).map_err(failure_at(path))?;
    if entries.iter().all(|entry| is_known(entry.name)) {
        let remove = |entry: Entry<'_>| folder.writer.remove(&path.join(entry.name), Removal::File);
        entries.iter().try_for_each(remove).map_err(failure_at(path))?;
    }
    folder.writer.remove(path, Removal::EmptyFolder).map_err(failure_at(path))
}

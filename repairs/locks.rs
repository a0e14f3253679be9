//! Removes a stale lock, if it is still the one that was judged.

use std::ffi::OsStr;
use std::path::Path;

use super::Repairer;
use super::journal::{Change, Kept};
use super::outcome::{NotApplied, failure_at};
use super::run_folder::RunFolder;
use crate::judge::OwnerGone;
use crate::observe::DOCTOR_MARK;
use crate::sys::{Entry, FileKind, Removal, Stamp};

pub(super) fn remove(repairer: &mut Repairer<'_>, lock: &OwnerGone) -> Result<(), NotApplied> {
    let (found, Repairer { folder, journal, .. }) = (lock.found(), repairer);
    if found.rule(folder.run.layout()).is_some_and(|rule| rule.journal == Some(false)) {
        return delete(folder, lock);
    }
    let journalled = journal.place_to_keep(found.name()).and_then(|Kept { name, path }| {
        let change = Change::RemoveLock {
            path: found.path.clone().into(),
            kept: name,
            evidence: lock.evidence(),
        };
        journal.record(change, || move_into_journal(folder, lock, &path))
    });
    match journalled {
        // A full disk has no room for a journal, and is when a stale lock hurts most.
        Err(NotApplied::DiskFull(_)) => delete(folder, lock),
        other => other,
    }
}

/// One rename takes it with all that it holds, and can be taken back.
fn move_into_journal(
    folder: &RunFolder<'_>,
    lock: &OwnerGone,
    kept: &Path,
) -> Result<(), NotApplied> {
    let found = lock.found();
    folder.confirm_unchanged(found)?;
    // Another user's folder cannot be moved, nor one on another mount; but it may be removable.
    if folder.move_entry(&found.path, kept).is_err() {
        return delete(folder, lock);
    }
    // On another filesystem it is a copy.
    let is_the_judged = |moved: Stamp| {
        moved.id.device != found.stamp.id.device
            || (moved.id, moved.modified) == (found.stamp.id, found.stamp.modified)
    };
    if folder.stamp(kept).is_none_or(is_the_judged) {
        return Ok(());
    }
    folder.move_entry(kept, &found.path).map_err(failure_at(&found.path))?;
    Err(NotApplied::NotNeeded)
}

/// Takes nothing out of a lock that holds more than the name of its holder.
fn delete(folder: &RunFolder<'_>, lock: &OwnerGone) -> Result<(), NotApplied> {
    let (found, path) = (lock.found(), &lock.found().path);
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

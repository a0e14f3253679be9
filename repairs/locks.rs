//! Removes a stale lock, if it is still the one that was judged.

use std::path::Path;
use std::{fs, io};

use super::journal::Change;
use super::{Operation, Stop, failure_at};
use crate::base::time;
use crate::judge::Judged;
use crate::observe::DOCTOR_MARK;
use crate::snapshot::Leftover;
use crate::sys::read::{self, Kind};
use crate::sys::write;

pub(super) fn remove(operation: &mut Operation<'_>, lock: &Judged) -> Result<(), Stop> {
    let (found, path) = (&lock.found, operation.run.path().join(&lock.found.path));
    let rule = found.rule(operation.run.layout());
    if rule.is_none_or(|rule| rule.journal != Some(false)) {
        match move_to_journal(operation, lock, &path) {
            // A full disk has no room for a journal, and is when a stale lock hurts most.
            Err(Stop::Failed(_)) => {}
            moved => return moved,
        }
    }
    operation.confirm_unchanged(found)?;
    let pid_file = rule.and_then(|rule| rule.owner.pid_file.as_ref());
    delete(&path, found, pid_file.map(|file| file.path())).map_err(failure_at(&found.path))
}

/// One rename takes it with all that it holds, and can be taken back.
fn move_to_journal(operation: &mut Operation<'_>, lock: &Judged, path: &Path) -> Result<(), Stop> {
    let (found, kept) = (&lock.found, operation.journal.place_to_keep(lock.found.name())?);
    operation.journal.record([Change::RemoveLock {
        path: found.path.clone().into(),
        kept: kept.name,
        evidence: format!("{}; it was {} old", lock.evidence(), time::rounded(lock.age)),
    }])?;
    operation.confirm_unchanged(found)?;
    write::move_entry(path, &kept.path).map_err(failure_at(&found.path))?;
    let is_the_judged = |moved: &read::Stamp| {
        (moved.inode, moved.modified) == (found.stamp.inode, found.stamp.modified)
    };
    if read::stamp(&kept.path).present().is_none_or(is_the_judged) {
        return Ok(());
    }
    write::move_entry(&kept.path, path).map_err(failure_at(&found.path))?;
    Err(Stop::NotNeeded)
}

fn delete(path: &Path, found: &Leftover, pid_file: Option<&Path>) -> io::Result<()> {
    if found.stamp.kind != Kind::Folder {
        return fs::remove_file(path);
    }
    for name in pid_file.into_iter().chain([Path::new(DOCTOR_MARK)]) {
        if read::exists(&path.join(name)) {
            fs::remove_file(path.join(name))?;
        }
    }
    fs::remove_dir(path)
}

//! Removes a stale lock, if it is still the one that was judged.

use std::fs;
use std::io;
use std::path::Path;

use super::journal::Change;
use super::{Operation, Stop, failure_at};
use crate::judge::Judged;
use crate::observe::DOCTOR_MARK;
use crate::snapshot::Leftover;
use crate::sys::read::{self, Kind};
use crate::sys::write;

pub(super) fn remove(operation: &mut Operation<'_>, lock: &Judged) -> Result<(), Stop> {
    let (found, path) = (&lock.found, operation.run.path().join(&lock.found.path));
    let kept = operation.journal.place_to_keep(found.name()).and_then(|kept| {
        operation.journal.record([Change::RemoveLock {
            path: found.path.clone().into(),
            kept: kept.name.clone(),
            evidence: format!("{}; it was {} old", lock.evidence(), crate::time::rounded(lock.age)),
        }])?;
        Ok(kept.path)
    });
    operation.confirm_unchanged(found)?;
    // One rename takes it with all that it holds, and can be taken back.
    if let Ok(kept) = kept
        && write::move_entry(&path, &kept).is_ok()
    {
        let moved = read::stamp(&kept);
        if moved.present().is_none_or(|moved| {
            (moved.inode, moved.modified) == (found.stamp.inode, found.stamp.modified)
        }) {
            return Ok(());
        }
        write::move_entry(&kept, &path).map_err(failure_at(&found.path))?;
        return Err(Stop::NotNeeded);
    }
    // A full disk has no room for a journal, and is when a stale lock hurts most.
    operation.confirm_unchanged(found)?;
    let pid_file = found.rule(operation.run.layout()).and_then(|rule| rule.owner.pid_file.as_ref());
    delete(&path, found, pid_file.map(|file| file.path())).map_err(failure_at(&found.path))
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

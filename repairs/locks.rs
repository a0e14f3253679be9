//! Removes a stale lock, if it is still the one that was judged.

use std::path::Path;
use std::{fs, io};

use super::journal::Change;
use super::{NotApplied, Repairer, failure_at};
use crate::base::time;
use crate::model::{Leftover, LeftoverVerdict};
use crate::observe::DOCTOR_MARK;
use crate::sys::read::{self, FileKind};
use crate::sys::write;

pub(super) fn remove(
    repairer: &mut Repairer<'_>,
    lock: &LeftoverVerdict,
) -> Result<(), NotApplied> {
    let (found, path) = (&lock.found, repairer.run.path().join(&lock.found.path));
    let rule = found.rule(repairer.run.layout());
    if rule.is_none_or(|rule| rule.journal != Some(false)) {
        match move_to_journal(repairer, lock, &path) {
            // A full disk has no room for a journal, and is when a stale lock hurts most.
            Err(NotApplied::Failed(_)) => {}
            moved => return moved,
        }
    }
    repairer.confirm_unchanged(found)?;
    let pid_file = rule.and_then(|rule| rule.owner.pid_file.as_ref());
    delete(&path, found, pid_file.map(|file| file.path())).map_err(failure_at(&found.path))
}

/// One rename takes it with all that it holds, and can be taken back.
fn move_to_journal(
    repairer: &mut Repairer<'_>,
    lock: &LeftoverVerdict,
    path: &Path,
) -> Result<(), NotApplied> {
    let (found, kept) = (&lock.found, repairer.journal.place_to_keep(lock.found.name())?);
    repairer.journal.record([Change::RemoveLock {
        path: found.path.clone().into(),
        kept: kept.name,
        evidence: format!("{}; it was {} old", lock.evidence(), time::rounded(lock.age)),
    }])?;
    repairer.confirm_unchanged(found)?;
    write::move_entry(path, &kept.path).map_err(failure_at(&found.path))?;
    let is_the_judged = |moved: &read::Stamp| {
        (moved.inode, moved.modified) == (found.stamp.inode, found.stamp.modified)
    };
    if read::stamp(&kept.path).present().is_none_or(is_the_judged) {
        return Ok(());
    }
    write::move_entry(&kept.path, path).map_err(failure_at(&found.path))?;
    Err(NotApplied::NotNeeded)
}

fn delete(path: &Path, found: &Leftover, pid_file: Option<&Path>) -> io::Result<()> {
    if found.stamp.kind != FileKind::Folder {
        return fs::remove_file(path);
    }
    for name in pid_file.into_iter().chain([Path::new(DOCTOR_MARK)]) {
        if read::exists(&path.join(name)) {
            fs::remove_file(path.join(name))?;
        }
    }
    fs::remove_dir(path)
}

//! Removes a stale lock, if it is still the one that was judged.

use std::io;
use std::path::Path;

use super::Repairer;
use super::journal::Change;
use super::outcome::{NotApplied, failure_at};
use super::run_folder::RunFolder;
use crate::judge::OwnerGone;
use crate::model::Leftover;
use crate::observe::DOCTOR_MARK;
use crate::sys::{FileKind, Removal, Stamp};

pub(super) fn remove(repairer: &mut Repairer<'_>, lock: &OwnerGone) -> Result<(), NotApplied> {
    let found = lock.found();
    let rule = found.rule(repairer.layout());
    if rule.is_none_or(|rule| rule.journal != Some(false)) {
        match move_to_journal(repairer, lock) {
            // A full disk has no room for a journal, and is when a stale lock hurts most.
            Err(NotApplied::Failed(_)) => {}
            moved => return moved,
        }
    }
    repairer.confirm_unchanged(found)?;
    let pid_file = rule.and_then(|rule| rule.owner.pid_file.as_ref());
    delete(&repairer.folder, found, pid_file.map(|file| file.path()))
        .map_err(failure_at(&found.path))
}

/// One rename takes it with all that it holds, and can be taken back.
fn move_to_journal(repairer: &mut Repairer<'_>, lock: &OwnerGone) -> Result<(), NotApplied> {
    let (found, kept) = (lock.found(), repairer.journal.place_to_keep(lock.found().name())?);
    repairer.journal.record([Change::RemoveLock {
        path: found.path.clone().into(),
        kept: kept.name,
        evidence: lock.evidence(),
    }])?;
    repairer.confirm_unchanged(found)?;
    repairer.folder.move_entry(&found.path, &kept.path).map_err(failure_at(&found.path))?;
    let is_the_judged =
        |moved: &Stamp| (moved.id, moved.modified) == (found.stamp.id, found.stamp.modified);
    if repairer.folder.stamp(&kept.path).as_ref().is_none_or(is_the_judged) {
        return Ok(());
    }
    repairer.folder.move_entry(&kept.path, &found.path).map_err(failure_at(&found.path))?;
    Err(NotApplied::NotNeeded)
}

fn delete(folder: &RunFolder<'_>, found: &Leftover, pid_file: Option<&Path>) -> io::Result<()> {
    let path = &found.path;
    if found.stamp.kind != FileKind::Folder {
        return folder.writer.remove(path, Removal::File);
    }
    for name in pid_file.into_iter().chain([Path::new(DOCTOR_MARK)]) {
        if folder.has(&path.join(name)) {
            folder.writer.remove(&path.join(name), Removal::File)?;
        }
    }
    folder.writer.remove(path, Removal::EmptyFolder)
}

//! Sets a draft aside or deletes it, or gives a half-moved item its name back.

use super::Repairer;
use super::journal::Change;
use super::outcome::{NotApplied, failure_at};
use crate::judge::OwnerGone;
use crate::model::Bulk;
use crate::sys::{FileKind, Removal};

pub(super) fn clear(repairer: &mut Repairer<'_>, draft: &OwnerGone) -> Result<(), NotApplied> {
    let (found, evidence) = (draft.found(), draft.evidence());
    if let Some(bulk) = found.bulk {
        return delete(repairer, draft, bulk);
    }
    let path = found.path.clone().into();
    let (change, target) = if found.own_name.is_some() {
        let to = found.own_path().into();
        (Change::Move { from: path, to, evidence }, found.own_path())
    } else {
        let kept = repairer.journal.place_to_keep(found.name())?;
        (Change::SetAside { path, kept: kept.name, evidence }, kept.path)
    };
    let folder = &repairer.folder;
    repairer.journal.record(change, || {
        folder.confirm_unchanged(found)?;
        folder.move_entry(&found.path, &target).map_err(failure_at(&found.path))
    })
}

fn delete(repairer: &mut Repairer<'_>, draft: &OwnerGone, bulk: Bulk) -> Result<(), NotApplied> {
    let (found, Repairer { folder, journal, .. }) = (draft.found(), repairer);
    let removal = if found.stamp.kind == FileKind::Folder { Removal::Tree } else { Removal::File };
    let remove = || {
        folder.confirm_unchanged(found)?;
        folder.writer.remove(&found.path, removal).map_err(failure_at(&found.path))
    };
    let change = Change::Delete {
        path: found.path.clone().into(),
        bytes: bulk.bytes,
        evidence: draft.evidence(),
    };
    match journal.record(change, remove) {
        // A full disk has no room for a journal, and is when the space is needed most.
        Err(NotApplied::DiskFull(_)) => remove(),
        other => other,
    }
}

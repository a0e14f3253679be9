//! Sets a draft aside, or gives a half-moved item its name back.

use super::Repairer;
use super::journal::Change;
use super::outcome::{NotApplied, failure_at};
use crate::judge::OwnerGone;

pub(super) fn clear(repairer: &mut Repairer<'_>, draft: &OwnerGone) -> Result<(), NotApplied> {
    let (found, evidence) = (draft.found(), draft.evidence());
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

//! Sets a draft aside, or gives a half-moved item its name back.

use super::journal::Change;
use super::{Operation, Stop, failure_at};
use crate::judge::Judged;
use crate::sys::write;

pub(super) fn clear(operation: &mut Operation<'_>, draft: &Judged) -> Result<(), Stop> {
    let (root, found, evidence) = (operation.run.path(), &draft.found, draft.evidence());
    let path = found.path.clone().into();
    let (change, target) = if found.own_name.is_some() {
        let to = found.own_path().into();
        (Change::Move { from: path, to, evidence }, root.join(found.own_path()))
    } else {
        let kept = operation.journal.place_to_keep(found.name())?;
        (Change::SetAside { path, kept: kept.name, evidence }, kept.path)
    };
    operation.journal.record([change])?;
    operation.confirm_unchanged(found)?;
    write::move_entry(&root.join(&found.path), &target).map_err(failure_at(&found.path))
}

//! Sets a draft aside, or gives a half-moved item its name back.

use super::journal::Change;
use super::{NotApplied, Repairer, failure_at};
use crate::model::LeftoverVerdict;
use crate::sys::write;

pub(super) fn clear(
    repairer: &mut Repairer<'_>,
    draft: &LeftoverVerdict,
) -> Result<(), NotApplied> {
    let (root, found, evidence) = (repairer.run.path(), &draft.found, draft.evidence());
    let path = found.path.clone().into();
    let (change, target) = if found.own_name.is_some() {
        let to = found.own_path().into();
        (Change::Move { from: path, to, evidence }, root.join(found.own_path()))
    } else {
        let kept = repairer.journal.place_to_keep(found.name())?;
        (Change::SetAside { path, kept: kept.name, evidence }, kept.path)
    };
    repairer.journal.record([change])?;
    repairer.confirm_unchanged(found)?;
    write::move_entry(&root.join(&found.path), &target).map_err(failure_at(&found.path))
}

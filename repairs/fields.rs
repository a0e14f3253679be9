//! Requeues an orphan whose stage is stored in a field of its JSON.

use super::outcome::NotApplied;
use super::pipeline_locks::PipelineLocks;
use super::repairer::Repairer;
use super::state_file::NewState;
use crate::base::{ReadError, document};
use crate::judge::OwnerGone;
use crate::layout::RepairKind;
use crate::observe::LARGEST_CONTENT;
use crate::sys::interrupt;

pub(super) fn change_each(
    repairer: &mut Repairer<'_>,
    orphans: &[OwnerGone],
) -> Vec<Result<(), NotApplied>> {
    orphans.iter().map(|orphan| change(repairer, orphan)).collect()
}

fn change(repairer: &mut Repairer<'_>, orphan: &OwnerGone) -> Result<(), NotApplied> {
    interrupt::check()?;
    let found = orphan.found();
    let folder = repairer.folder.clone();
    let Some(RepairKind::Change(changes)) =
        found.rule(repairer.layout()).and_then(|rule| rule.repair.as_ref())
    else {
        return Err(NotApplied::NotNeeded);
    };
    let failed = |cause: ReadError| NotApplied::Failed(cause.at(&found.path).into());
    let _locks = PipelineLocks::take(&folder)?;
    let old = folder.system.bytes(&folder.run.path().join(&found.path), LARGEST_CONTENT).required();
    folder.confirm_unchanged(found)?;
    let old = old.map_err(failed)?;
    let new = document::with_fields(&old, &changes.set, &changes.unset).map_err(failed)?;
    let evidence = format!("{changes}: {}", orphan.evidence());
    NewState::prepare(repairer, &found.path, Some((&old, found.stamp)), &new, None, evidence)?
        .commit(repairer)?;
    folder.sync_change(&found.path)
}

//! Records in a manifest that the operator has given up lost items.

use serde_json::Value;

use super::outcome::{Applied, NotApplied};
use super::repairer::Repairer;
use super::state_file::NewState;
use crate::base::{ReadError, document};
use crate::judge::{self, History};
use crate::layout::Manifest;
use crate::model::{Action, ManifestFacts, MissingItems};
use crate::observe::state::LARGEST_STATE;
use crate::observe::{Observer, ScanIf, Scope, manifest};

pub(super) fn apply(repairer: &mut Repairer<'_>, action: &Action) -> Applied {
    let Action::WriteOff { queue, missing } = action else { return Err(NotApplied::NotNeeded) };
    let manifest =
        repairer.layout().queues[*queue].manifest.as_ref().ok_or(NotApplied::NotNeeded)?;
    let Observer { system, run, options, .. } = repairer.observer;
    let file = manifest.file.path();
    let failed = |cause: ReadError| NotApplied::Failed(format!("{}: {cause}", manifest.file));
    // Read before the look, so that the commit notices any change since.
    let (old, stat) =
        system.bytes_and_stat(&run.path().join(file), LARGEST_STATE).required().map_err(failed)?;

    let facts = repairer.observer.look(Scope::Everything, ScanIf::Always);
    let snapshot = History::new(system.monotonic()).judge(run, options, facts);
    let missing_now = snapshot.missing[*queue].as_ref().ok_or(NotApplied::NotNeeded)?;
    if let Some(advice) = judge::why_queues_are_incomplete(&snapshot) {
        return Err(NotApplied::Deferred(advice));
    }
    if missing_now != missing {
        return Err(NotApplied::Deferred("other items are missing now".to_owned()));
    }

    let new = with_write_off(manifest, &old, missing).map_err(failed)?;
    let evidence = format!(
        "no queue holds {} of its items, and the operator gave --accept-loss",
        missing.count
    );
    NewState::prepare(repairer, file, Some((&old, stat.stamp)), &new, None, evidence)?
        .commit(repairer)?;
    repairer.folder.sync_change(file)?;
    Ok(None)
}

/// Numbered items are listed, since a lower count would only give up the highest numbers.
fn with_write_off(
    manifest: &Manifest,
    old: &[u8],
    missing: &MissingItems,
) -> Result<Vec<u8>, ReadError> {
    let (field, value) = if missing.ids.is_empty() {
        (manifest.count.clone(), Value::from(missing.made - missing.count))
    } else {
        let earlier = manifest::parse(manifest, old)?.written_off;
        let ids = format!("{earlier} {}", missing.ids.join(" "));
        (ManifestFacts::WRITTEN_OFF_FIELD.to_owned(), Value::from(ids.trim()))
    };
    document::with_fields(old, [(&field, &value)], &[])
}

//! Replaces the state file in one step. The caller holds the pipeline's locks.

use std::fs::Metadata;
use std::path::Path;

use super::journal::{self, Change};
use super::{NotApplied, Repairer, failure_at, stay_inside};
use crate::base::json;
use crate::layout;
use crate::model::{Run, StateFile};
use crate::sys::read::{self, FileKind};
use crate::sys::write::Draft;

pub(super) fn place(run: &Run) -> Result<&layout::State, NotApplied> {
    run.layout()
        .state
        .as_ref()
        .ok_or_else(|| NotApplied::Failed("this layout has no state file".to_owned()))
}

pub(super) fn set_counters(
    repairer: &mut Repairer<'_>,
    state: &StateFile,
    numbers: &[(&str, i64)],
    evidence: String,
) -> Result<(), NotApplied> {
    let place = place(repairer.run)?;
    let file = place.file.path();
    let bytes = json::with_numbers(&state.bytes, &place.counters, numbers)
        .map_err(|cause| NotApplied::Failed(format!("{}: {cause}", place.file)))?;
    let draft = draft(repairer.run, file, &bytes, None)?;
    let change = Change::State {
        path: file.to_owned().into(),
        before: Some(repairer.journal.keep_bytes("state.before", &state.bytes)?),
        after: repairer.journal.keep_bytes("state.after", &bytes)?,
        evidence,
    };
    repairer.journal.record([change])?;
    // An editor, or a script that takes no lock, may have written since it was read.
    let path = repairer.run.path().join(file);
    if read::stamp(&path).present() != Some(&state.stamp) {
        return Err(NotApplied::Deferred(format!(
            "{} was changed by a writer that takes no lock",
            place.file
        )));
    }
    draft.replace(&path).map_err(failure_at(file))
}

/// New content for `file` with its mode and owner, or with those of `like` if that is given.
pub(super) fn draft(
    run: &Run,
    file: &Path,
    bytes: &[u8],
    like: Option<Metadata>,
) -> Result<Draft, NotApplied> {
    stay_inside(run, file.parent().unwrap_or(Path::new("")))?;
    let like = like
        .map_or_else(|| run.path().join(file).symlink_metadata(), Ok)
        .map_err(failure_at(file))?;
    match FileKind::from(like.file_type()) {
        FileKind::File => {
            Draft::new(&journal::doctor_folder(run)?, bytes, Some(&like)).map_err(failure_at(file))
        }
        other => Err(failure_at(file)(std::io::Error::other(format!(
            "it is {}; make it a file",
            other.described()
        )))),
    }
}

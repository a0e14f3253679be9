//! Replaces the state file in one step. The caller holds the pipeline's locks.

use std::io;
use std::path::Path;

use super::Repairer;
use super::journal::Change;
use super::outcome::{NotApplied, failure_at};
use super::run_folder::{OwnDraft, RunFolder};
use crate::base::json;
use crate::layout;
use crate::model::{Run, StateFile};
use crate::sys::{Access, Durability, FileKind, Stat};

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
    let place = place(repairer.folder.run)?;
    let file = place.file.path();
    let bytes = json::with_numbers(&state.bytes, &place.counters, numbers)
        .map_err(|cause| NotApplied::Failed(format!("{}: {cause}", place.file)))?;
    let draft = draft(&repairer.folder, file, &bytes, None)?;
    let change = Change::State {
        path: file.to_owned().into(),
        before: Some(repairer.journal.keep_bytes("state.before", &state.bytes)?),
        after: repairer.journal.keep_bytes("state.after", &bytes)?,
        evidence,
    };
    repairer.journal.record([change])?;
    // An editor, or a script that takes no lock, may have written since it was read.
    if repairer.folder.stamp(file) != Some(state.stamp) {
        return Err(NotApplied::Deferred(format!(
            "{} was changed by a writer that takes no lock",
            place.file
        )));
    }
    draft.replace(file)
}

/// New content for `file` with its mode and owner, or with those of `like` if that is given.
pub(super) fn draft<'a>(
    folder: &RunFolder<'a>,
    file: &Path,
    bytes: &[u8],
    like: Option<Stat>,
) -> Result<OwnDraft<'a>, NotApplied> {
    folder.stay_inside(file.parent().unwrap_or(Path::new("")))?;
    let like = like.map_or_else(|| folder.writer.stat(file), Ok).map_err(failure_at(file))?;
    if like.stamp.kind != FileKind::File {
        let cause = format!("it is {}; make it a file", like.stamp.kind.described());
        return Err(failure_at(file)(io::Error::other(cause)));
    }
    let draft = folder.draft()?;
    folder
        .writer
        .create_file(&draft.path, bytes, Access::Like(like), Durability::Synced)
        .map_err(failure_at(file))?;
    Ok(draft)
}

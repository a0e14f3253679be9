//! Replaces the state file in one step. The caller holds the pipeline's locks.

use std::io;
use std::path::Path;

use super::Repairer;
use super::journal::Change;
use super::outcome::{NotApplied, failure_at};
use super::run_folder::{OwnDraft, RunFolder};
use crate::base::{json, text};
use crate::layout;
use crate::model::{Run, StateFile};
use crate::sys::{Access, Durability, FileKind, Stamp, Stat};

pub(super) fn place(run: &Run) -> Result<&layout::State, NotApplied> {
    run.layout()
        .state
        .as_ref()
        .ok_or_else(|| NotApplied::Failed("this layout has no state file".to_owned()))
}

/// A new state file that is on disk in full, with the journal's copies, and has only to be renamed.
pub(super) struct NewState<'a> {
    file: &'a Path,
    draft: OwnDraft<'a>,
    /// Of the file that it replaces.
    replaces: Option<Stamp>,
    change: Change,
}

impl<'a> NewState<'a> {
    /// With `like`, it gets that file's mode and owner in place of the old one's.
    pub fn prepare(
        repairer: &mut Repairer<'a>,
        old: Option<(&[u8], Stamp)>,
        bytes: &[u8],
        like: Option<Stat>,
        evidence: String,
    ) -> Result<Self, NotApplied> {
        let Repairer { folder, journal, .. } = repairer;
        let file = place(folder.run)?.file.path();
        let (draft, like) = draft(folder, file, bytes, like)?;
        let change = Change::State {
            path: file.to_owned().into(),
            before: old
                .map(|(bytes, _)| journal.keep_bytes("state.before", bytes, like))
                .transpose()?,
            after: journal.keep_bytes("state.after", bytes, like)?,
            evidence,
        };
        Ok(Self { file, draft, replaces: old.map(|(_, stamp)| stamp), change })
    }

    pub fn with_counters(
        repairer: &mut Repairer<'a>,
        state: &StateFile,
        numbers: &[(&str, i64)],
        evidence: String,
    ) -> Result<Self, NotApplied> {
        let place = place(repairer.folder.run)?;
        let bytes = json::with_numbers(&state.bytes, &place.counters, numbers)
            .map_err(|cause| NotApplied::Failed(format!("{}: {cause}", place.file)))?;
        Self::prepare(repairer, Some((&state.bytes, state.stamp)), &bytes, None, evidence)
    }

    /// An error means that the old file is still in place. `sync` then makes the change durable.
    pub fn commit(self, repairer: &mut Repairer<'_>) -> Result<(), NotApplied> {
        let Self { file, draft, replaces, change } = self;
        repairer.journal.record(change, || {
            // An editor, or a script that takes no lock, may have written since it was read.
            if repairer.folder.stamp(file) != replaces {
                return Err(NotApplied::Deferred(format!(
                    "{} was changed by a writer that takes no lock",
                    text::of_path(file)
                )));
            }
            draft.replace(file)
        })
    }
}

pub(super) fn sync(folder: &RunFolder<'_>) -> Result<(), NotApplied> {
    folder.sync_change(place(folder.run)?.file.path())
}

/// New content for `file` with its mode and owner, or with those of `like` if that is given.
pub(super) fn draft<'a>(
    folder: &RunFolder<'a>,
    file: &Path,
    bytes: &[u8],
    like: Option<Stat>,
) -> Result<(OwnDraft<'a>, Stat), NotApplied> {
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
    Ok((draft, like))
}

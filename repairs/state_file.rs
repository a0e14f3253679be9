//! Replaces the state file, or an item that holds its own state. The caller holds the pipeline's locks.

use std::io;
use std::path::{Path, PathBuf};

use super::journal::Change;
use super::outcome::{NotApplied, failure_at};
use super::repairer::Repairer;
use super::run_folder::{RunFolder, TempEntry};
use super::swap::swap_in;
use crate::base::text;
use crate::layout;
use crate::model::{Run, StateFile};
use crate::observe::Observer;
use crate::sys::{Access, Durability, FileKind, Stamp, Stat};

pub(super) fn layout_of(run: &Run) -> Result<&layout::State, NotApplied> {
    run.layout()
        .state
        .as_ref()
        .ok_or_else(|| NotApplied::Failed("this layout has no state file".to_owned()))
}

/// A new state file, fully written and backed up in the journal, that only needs to be renamed into
/// place.
pub(super) struct NewState<'a> {
    content: NewContent<'a>,
    /// The stamp of the file being replaced.
    replaces: Option<Stamp>,
    change: Change,
}

impl<'a> NewState<'a> {
    /// The new file gets the mode and owner of `like` if given, otherwise those of the old file.
    pub fn prepare(
        repairer: &mut Repairer<'a>,
        file: &Path,
        old: Option<(&[u8], Stamp)>,
        bytes: &[u8],
        like: Option<Stat>,
        evidence: String,
    ) -> Result<Self, NotApplied> {
        let Repairer { folder, journal, .. } = repairer;
        let content = NewContent::prepare(folder, file, old.map(|(bytes, _)| bytes), bytes, like)?;
        let like = content.like;
        let change = Change::State {
            path: file.to_owned().into(),
            before: old
                .map(|(bytes, _)| journal.back_up_bytes("state.before", bytes, like))
                .transpose()?,
            after: journal.back_up_bytes("state.after", bytes, like)?,
            evidence,
            item: None,
            is_part_of_move: false,
        };
        Ok(Self { content, replaces: old.map(|(_, stamp)| stamp), change })
    }

    pub fn with_counters(
        repairer: &mut Repairer<'a>,
        state: &StateFile,
        numbers: &[(&str, i64)],
        evidence: String,
    ) -> Result<Self, NotApplied> {
        let state_layout = layout_of(repairer.folder.run)?;
        let bytes = state_layout
            .format
            .with_numbers(&state.bytes, &state_layout.counters, numbers)
            .map_err(|cause| NotApplied::Failed(format!("{}: {cause}", state_layout.file)))?;
        Self::prepare(
            repairer,
            state_layout.file.path(),
            Some((&state.bytes, state.stamp)),
            &bytes,
            None,
            evidence,
        )
    }

    pub fn for_move(mut self) -> Self {
        if let Change::State { is_part_of_move, .. } = &mut self.change {
            *is_part_of_move = true;
        }
        self
    }

    pub fn for_item(mut self, id: Option<String>) -> Self {
        if let Change::State { item, .. } = &mut self.change {
            *item = id;
        }
        self
    }

    /// On error, the old file is still in place. On success, call `sync` to make the change
    /// durable.
    pub fn commit(self, repairer: &mut Repairer<'_>) -> Result<(), NotApplied> {
        let Self { content, replaces, change } = self;
        let Repairer { journal, folder, observer, .. } = repairer;
        journal.record(change, || {
            // An editor, or a script that takes no lock, may have written to the file since it was
            // read.
            if folder.stamp(&content.file) != replaces {
                return Err(NotApplied::Deferred(format!(
                    "{} was changed by a writer that takes no lock",
                    text::of_path(&content.file)
                )));
            }
            content.put_in_place(folder, observer)
        })
    }
}

pub(super) fn sync(folder: &RunFolder<'_>) -> Result<(), NotApplied> {
    folder.sync_change(layout_of(folder.run)?.file.path())
}

pub(super) struct NewContent<'a> {
    file: PathBuf,
    like: Stat,
    method: WriteMethod<'a>,
}

enum WriteMethod<'a> {
    Rename(TempEntry<'a>),
    /// For a file of records with no lock. It comes with the content that it may replace.
    Swap(TempEntry<'a>, Vec<u8>),
    /// Used when workers lock the file itself: after a rename, a waiting worker would write to the
    /// old inode.
    InPlace(Vec<u8>),
}

impl<'a> NewContent<'a> {
    /// The new content gets the mode and owner of `like` if given, otherwise those of `file`.
    pub fn prepare(
        folder: &RunFolder<'a>,
        file: &Path,
        old: Option<&[u8]>,
        bytes: &[u8],
        like: Option<Stat>,
    ) -> Result<Self, NotApplied> {
        folder.stay_inside(file.parent().unwrap_or(Path::new("")))?;
        let like = like.map_or_else(|| folder.writer.stat(file), Ok).map_err(failure_at(file))?;
        if like.stamp.kind != FileKind::File {
            let cause = format!("it is {}; make it a file", like.stamp.kind.described());
            return Err(failure_at(file)(io::Error::other(cause)));
        }
        let method = if folder.run.layout().is_its_own_lock(file) && folder.has(file) {
            WriteMethod::InPlace(bytes.to_vec())
        } else {
            // A run with its journal outside must get no `.health`.
            let temp = match folder.run.outside_journal {
                Some(_) => folder.temp_entry_in(file.parent().unwrap_or(Path::new(""))),
                None => folder.temp_entry()?,
            };
            folder
                .writer
                .create_file(&temp.path, bytes, Access::Like(like), Durability::Synced)
                .map_err(failure_at(file))?;
            match old.filter(|_| folder.run.layout().has_unlocked_records(file)) {
                Some(old) => WriteMethod::Swap(temp, old.to_vec()),
                None => WriteMethod::Rename(temp),
            }
        };
        Ok(Self { file: file.to_owned(), like, method })
    }

    pub fn put_in_place(
        self,
        folder: &RunFolder<'_>,
        observer: &Observer<'_>,
    ) -> Result<(), NotApplied> {
        match self.method {
            WriteMethod::Swap(temp, old) => {
                swap_in(folder, &temp.path, &self.file, &old, &|| !observer.may_have_workers())
            }
            WriteMethod::Rename(temp) => temp.replace(&self.file),
            WriteMethod::InPlace(bytes) => {
                folder.writer.overwrite(&self.file, &bytes).map_err(failure_at(&self.file))
            }
        }
    }
}

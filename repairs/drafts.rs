//! Moves a draft into the journal or deletes it, or restores the name of a half-moved item.

use std::path::{Path, PathBuf};

use super::cleanup::{Cleanup, Cleared};
use super::journal::{Change, Journal};
use super::outcome::{NotApplied, failure_at};
use super::run_folder::RunFolder;
use super::set_aside;
use crate::judge::OwnerGone;
use crate::sys::{FileKind, Removal};

pub(super) struct Drafts;

impl Cleanup for Drafts {
    fn plan(
        journal: &mut Journal<'_>,
        _: &RunFolder<'_>,
        draft: &OwnerGone,
    ) -> Result<Option<(Change, PathBuf)>, NotApplied> {
        let found = draft.found();
        let evidence = draft.evidence();
        let path = found.path.clone().into();
        Ok(Some(if let Some(tree_size) = found.tree_size {
            (Change::Delete { path, bytes: tree_size.bytes, evidence }, PathBuf::new())
        } else if found.own_name.is_some() {
            (Change::Move { from: path, to: found.own_path().into(), evidence }, found.own_path())
        } else {
            set_aside::plan(journal, &found.path, evidence)?
        }))
    }

    fn apply(folder: &RunFolder<'_>, draft: &OwnerGone, target: &Path) -> Cleared {
        let found = draft.found();
        folder.confirm_unchanged(found)?;
        let result = match (found.tree_size, found.stamp.kind) {
            (None, _) => folder.move_entry(&found.path, target),
            (Some(_), FileKind::Folder) => folder.writer.remove(&found.path, Removal::Tree),
            (Some(_), _) => folder.writer.remove(&found.path, Removal::File),
        };
        result.map_err(failure_at(&found.path))
    }

    fn apply_unjournalled(folder: &RunFolder<'_>, draft: &OwnerGone) -> Option<Cleared> {
        draft.found().tree_size.map(|_| Self::apply(folder, draft, Path::new("")))
    }
}

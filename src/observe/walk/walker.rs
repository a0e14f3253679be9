//! The shared folder tree walker. Callers decide which entries matter and which folders to enter.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::base::ReadError;
use crate::layout::DOCTOR_FOLDER;
use crate::sys::{Entry, FileKind, Listing, System, parallel};

/// A deeper folder is an error, so that nothing is skipped silently.
const MAX_DEPTH: usize = 200;

/// A folder that a walk has reached.
pub(crate) struct Folder<'a> {
    system: &'a dyn System,
    pub path: PathBuf,
    pub depth: usize,
    may_have_symlink: bool,
    /// Whether the folder was reached by name, without listing its parent.
    is_named: bool,
}

impl<'a> Folder<'a> {
    /// All entries, in any order. `None` if the folder no longer exists.
    pub fn all_entries(&self) -> Result<Option<Listing>, ReadError> {
        self.list(&|_| true)
    }

    /// All entries except `.health/`.
    pub fn entries(&self) -> Result<Option<Listing>, ReadError> {
        self.list(&|name| name != DOCTOR_FOLDER)
    }

    fn list(&self, wanted: &dyn Fn(&OsStr) -> bool) -> Result<Option<Listing>, ReadError> {
        if self.depth > MAX_DEPTH {
            return Err(ReadError::TooDeep(MAX_DEPTH));
        }
        let listing = if self.may_have_symlink {
            self.system.list(&self.path, wanted)
        } else {
            self.system.list_unlinked(&self.path, wanted)
        };
        self.system.following(&self.path, listing).optional()
    }

    pub fn listed(&self, entry: Entry<'_>) -> Self {
        let may_have_symlink = self.may_have_symlink || entry.kind != FileKind::Folder;
        Self { may_have_symlink, is_named: false, ..self.named(entry.name) }
    }

    pub fn named(&self, name: &OsStr) -> Self {
        Self {
            system: self.system,
            path: self.path.join(name),
            depth: self.depth + 1,
            may_have_symlink: true,
            is_named: true,
        }
    }
}

/// Calls `visit` for `top`, and then for each folder that a call returns. Each folder carries
/// caller-defined state. The path `top` must contain no symlinks.
pub(crate) fn walk<'a, S: Sync>(
    system: &'a dyn System,
    top: &Path,
    state: S,
    visit: impl Fn(&Folder<'a>, &S) -> Vec<(Folder<'a>, S)> + Sync,
) {
    let top =
        Folder { system, path: top.to_owned(), depth: 0, may_have_symlink: false, is_named: true };
    descend(&(top, state), &visit);
}

fn descend<'a, S: Sync>(
    (folder, state): &(Folder<'a>, S),
    visit: &(impl Fn(&Folder<'a>, &S) -> Vec<(Folder<'a>, S)> + Sync),
) {
    let subfolders = visit(folder, state);
    // A few named folders are not worth starting threads for.
    if subfolders.iter().all(|(folder, _)| folder.is_named) {
        subfolders.iter().for_each(|next| descend(next, visit));
    } else {
        parallel::for_each(&subfolders, |next| descend(next, visit));
    }
}

/// Results collected from the threads of a walk.
pub(crate) struct Collected<T>(Mutex<Vec<T>>);

impl<T> Default for Collected<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Collected<T> {
    pub fn add(&self, found: T) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(found);
    }

    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

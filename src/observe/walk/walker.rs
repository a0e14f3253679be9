//! The one walk of a folder tree. Its callers decide which entries matter, and which folders to enter.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::base::ReadError;
use crate::layout::DOCTOR_FOLDER;
use crate::sys::{Entry, FileKind, Listing, System, parallel};

/// How many folders deep a walk goes. A deeper folder is an error, so nothing is overlooked in silence.
const DEEPEST: usize = 200;

/// A folder that a walk has reached.
pub(crate) struct Folder<'a> {
    system: &'a dyn System,
    pub path: PathBuf,
    pub depth: usize,
    may_be_linked: bool,
    /// Whether it was entered by its name, with no listing of the folder above.
    is_named: bool,
}

impl<'a> Folder<'a> {
    /// All entries, in any order. None if the folder has gone.
    pub fn all_entries(&self) -> Result<Option<Listing>, ReadError> {
        self.list(&|_| true)
    }

    /// The same, without the doctor's own folder.
    pub fn entries(&self) -> Result<Option<Listing>, ReadError> {
        self.list(&|name| name != DOCTOR_FOLDER)
    }

    fn list(&self, wanted: &dyn Fn(&OsStr) -> bool) -> Result<Option<Listing>, ReadError> {
        if self.depth > DEEPEST {
            return Err(ReadError::TooDeep(DEEPEST));
        }
        let listing = match self.may_be_linked {
            true => self.system.list(&self.path, wanted),
            false => self.system.list_unlinked(&self.path, wanted),
        };
        self.system.following(&self.path, listing).optional()
    }

    pub fn listed(&self, entry: Entry<'_>) -> Self {
        let may_be_linked = self.may_be_linked || entry.kind != FileKind::Folder;
        Self { may_be_linked, is_named: false, ..self.named(entry.name) }
    }

    pub fn named(&self, name: &OsStr) -> Self {
        Self {
            system: self.system,
            path: self.path.join(name),
            depth: self.depth + 1,
            may_be_linked: true,
            is_named: true,
        }
    }
}

/// Calls `visit` for `top`, which has no symlink in its path, and then for each folder that a call returns.
/// Each folder carries a state of the caller's own.
pub(crate) fn walk<'a, S: Sync>(
    system: &'a dyn System,
    top: &Path,
    state: S,
    visit: impl Fn(&Folder<'a>, &S) -> Vec<(Folder<'a>, S)> + Sync,
) {
    let top =
        Folder { system, path: top.to_owned(), depth: 0, may_be_linked: false, is_named: true };
    descend(&(top, state), &visit);
}

fn descend<'a, S: Sync>(
    (folder, state): &(Folder<'a>, S),
    visit: &(impl Fn(&Folder<'a>, &S) -> Vec<(Folder<'a>, S)> + Sync),
) {
    let below = visit(folder, state);
    // A few named folders are not worth starting threads for.
    if below.iter().all(|(folder, _)| folder.is_named) {
        below.iter().for_each(|next| descend(next, visit));
    } else {
        parallel::for_each(&below, |next| descend(next, visit));
    }
}

/// What the threads of a walk have found.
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

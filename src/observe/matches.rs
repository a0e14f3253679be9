//! The entries of a run that a pattern matches.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::base::{Fact, ReadError, Unreadable};
use crate::layout::{DOCTOR_FOLDER, Part, Pattern};
use crate::sys::read::{self, FileKind};

/// How far down `**` goes.
const DEEPEST: usize = 64;

#[derive(Default)]
pub(crate) struct Matches {
    /// From the run's folder, sorted.
    pub paths: Vec<PathBuf>,
    /// Folders that could not be searched.
    pub unsearched: Vec<Unreadable>,
}

/// No wildcard leads through a symlink.
pub(crate) fn matching(root: &Path, pattern: &Pattern) -> Matches {
    let mut found = Matches::default();
    found.descend(root, PathBuf::new(), pattern.parts());
    found.paths.sort_unstable();
    found
}

impl Matches {
    fn descend(&mut self, root: &Path, at: PathBuf, parts: &[Part]) {
        let Some((part, rest)) = parts.split_first() else {
            return self.paths.push(at);
        };
        match part {
            Part::Name(name) if !rest.is_empty() => self.descend(root, at.join(name), rest),
            Part::Name(name) => match read::stamp(&root.join(&at).join(name)) {
                Fact::Present(_) => self.paths.push(at.join(name)),
                Fact::Absent => {}
                Fact::Unreadable(cause) => self.note_unsearched(root, at, cause),
            },
            Part::Wildcard(glob) => {
                match read::entries(&root.join(&at), |name| {
                    name != DOCTOR_FOLDER && glob.matches(name)
                }) {
                    Fact::Present(entries) => entries
                        .into_iter()
                        .filter(|entry| rest.is_empty() || entry.kind == FileKind::Folder)
                        .for_each(|entry| self.descend(root, at.join(entry.name), rest)),
                    Fact::Absent => {}
                    Fact::Unreadable(cause) => self.note_unsearched(root, at, cause),
                }
            }
            Part::AnyDepth => {
                let walk = WalkDir::new(root.join(&at)).max_depth(DEEPEST).into_iter();
                let folders = walk.filter_entry(|entry| {
                    entry.file_type().is_dir() && entry.file_name() != DOCTOR_FOLDER
                });
                // A folder that cannot be listed is still yielded, and `descend` reports it.
                for folder in folders.flatten() {
                    if let Ok(inside) = folder.path().strip_prefix(root) {
                        self.descend(root, inside.to_owned(), rest);
                    }
                }
            }
        }
    }

    fn note_unsearched(&mut self, root: &Path, folder: PathBuf, cause: ReadError) {
        // A file in the place of a folder has no entries to overlook.
        if !root.join(&folder).ancestors().any(Path::is_file) {
            self.unsearched.push(cause.at(folder));
        }
    }
}

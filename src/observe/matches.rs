//! The entries of a run that a pattern matches.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::base::{Fact, ReadError, Unreadable};
use crate::layout::{DOCTOR_FOLDER, Part, Pattern};
use crate::sys::{Entry, FileKind, System};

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
pub(crate) fn matching(system: &dyn System, root: &Path, pattern: &Pattern) -> Matches {
    let mut search = Search { system, root, found: Matches::default() };
    pattern.choices().for_each(|parts| search.descend(PathBuf::new(), parts));
    search.found.paths.sort_unstable();
    search.found.paths.dedup();
    search.found
}

struct Search<'a> {
    system: &'a dyn System,
    root: &'a Path,
    found: Matches,
}

impl Search<'_> {
    fn descend(&mut self, at: PathBuf, parts: &[Part]) {
        let Some((part, rest)) = parts.split_first() else {
            return self.found.paths.push(at);
        };
        match part {
            Part::Name(name) if !rest.is_empty() => self.descend(at.join(name), rest),
            Part::Name(name) => match self.system.stamp(&self.root.join(&at).join(name)) {
                Fact::Present(_) => self.found.paths.push(at.join(name)),
                Fact::Absent => {}
                Fact::Unreadable(cause) => self.note_unsearched(&at, cause),
            },
            Part::Wildcard(glob) => {
                let entries = self.entries(&at, |name| glob.matches(name));
                self.descend_into(&at, &entries, part, rest);
            }
            Part::AnyDepth => self.descend_any_depth(&at, rest, 0),
        }
    }

    fn descend_into(&mut self, at: &Path, entries: &[Entry], part: &Part, rest: &[Part]) {
        for entry in entries.iter().filter(|entry| part.matches(&entry.name)) {
            if rest.is_empty() || entry.kind == FileKind::Folder {
                self.descend(at.join(&entry.name), rest);
            }
        }
    }

    /// One listing of each folder serves both the next part and the way down.
    fn descend_any_depth(&mut self, at: &Path, parts: &[Part], depth: usize) {
        let entries = self.entries(at, |_| true);
        match parts {
            [part @ Part::Wildcard(_), rest @ ..] => self.descend_into(at, &entries, part, rest),
            _ => self.descend(at.to_owned(), parts),
        }
        for entry in
            entries.iter().filter(|entry| entry.kind == FileKind::Folder && depth < DEEPEST)
        {
            self.descend_any_depth(&at.join(&entry.name), parts, depth + 1);
        }
    }

    fn entries(&mut self, at: &Path, wanted: impl Fn(&OsStr) -> bool) -> Vec<Entry> {
        let listing =
            self.system.entries(&self.root.join(at), |name| name != DOCTOR_FOLDER && wanted(name));
        listing
            .optional()
            .map_err(|cause| self.note_unsearched(at, cause))
            .ok()
            .flatten()
            .unwrap_or_default()
    }

    fn note_unsearched(&mut self, folder: &Path, cause: ReadError) {
        // A file in the place of a folder has no entries to overlook.
        if !self.root.join(folder).ancestors().any(|path| self.system.is(FileKind::File, path)) {
            self.found.unsearched.push(cause.at(folder));
        }
    }
}

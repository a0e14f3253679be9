//! Finds the entries of a run that match patterns. Each folder is listed once for all patterns.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::walker::{Collected, Folder, walk};
use crate::base::{Fact, ReadError, Unreadable};
use crate::layout::{Part, Pattern};
use crate::sys::{Entry, FileKind, System};

#[derive(Clone, Default)]
pub(crate) struct Matches {
    /// Relative to the run's folder, and sorted.
    pub paths: Vec<PathBuf>,
    /// Folders that could not be searched.
    pub unsearched: Vec<Unreadable>,
}

pub(crate) fn matching(system: &dyn System, root: &Path, pattern: &Pattern) -> Matches {
    matching_each(system, root, &[pattern]).remove(0)
}

/// Wildcards do not follow symlinks. `root` must be canonical.
pub(crate) fn matching_each(
    system: &dyn System,
    root: &Path,
    patterns: &[&Pattern],
) -> Vec<Matches> {
    let first_equal =
        |index: usize| patterns.iter().position(|other| *other == patterns[index]).unwrap_or(index);
    let distinct = (0..patterns.len()).filter(|index| first_equal(*index) == *index);
    let remainders = distinct.flat_map(|pattern| {
        patterns[pattern].choices().map(move |parts| Remainder { pattern, parts })
    });
    let search =
        Search { system, root, paths: Collected::default(), unsearched: Collected::default() };
    walk(system, root, remainders.collect(), |folder, remainders: &Vec<Remainder<'_>>| {
        search.visit(folder, remainders)
    });

    let mut found = vec![Matches::default(); patterns.len()];
    search.paths.take().into_iter().for_each(|(pattern, path)| found[pattern].paths.push(path));
    search
        .unsearched
        .take()
        .into_iter()
        .for_each(|(pattern, folder)| found[pattern].unsearched.push(folder));
    for index in 0..found.len() {
        if first_equal(index) < index {
            found[index] = found[first_equal(index)].clone();
            continue;
        }
        let Matches { paths, unsearched } = &mut found[index];
        paths.sort_unstable();
        paths.dedup();
        unsearched.sort_by(|one, other| one.path.cmp(&other.path));
        unsearched.dedup();
    }
    found
}

/// The unmatched remainder of one alternative of a pattern.
#[derive(Clone, Copy)]
struct Remainder<'p> {
    pattern: usize,
    parts: &'p [Part],
}

/// Each result is paired with the index of its pattern.
struct Search<'a> {
    system: &'a dyn System,
    root: &'a Path,
    paths: Collected<(usize, PathBuf)>,
    unsearched: Collected<(usize, Unreadable)>,
}

impl<'a> Search<'a> {
    fn relative_path<'f>(&self, folder: &'f Folder<'_>) -> &'f Path {
        folder.path.strip_prefix(self.root).unwrap_or(&folder.path)
    }

    /// Lists the folder only if a wildcard must be matched in it.
    fn visit<'p>(
        &self,
        folder: &Folder<'a>,
        remainders: &[Remainder<'p>],
    ) -> Vec<(Folder<'a>, Vec<Remainder<'p>>)> {
        let mut by_name = BTreeMap::<&str, Vec<Remainder<'_>>>::new();
        let mut wildcards = Vec::new();
        for &remainder in remainders {
            match remainder.parts {
                [Part::Name(name)] => match self.system.stamp(&folder.path.join(name)) {
                    Fact::Present(_) => {
                        self.paths.add((remainder.pattern, self.relative_path(folder).join(name)))
                    }
                    Fact::Absent => {}
                    Fact::Unreadable(cause) => self.note_unsearched(folder, &[remainder], &cause),
                },
                [Part::Name(name), parts @ ..] => {
                    by_name.entry(name).or_default().push(Remainder { parts, ..remainder })
                }
                _ => wildcards.push(remainder),
            }
        }
        let mut subfolders: Vec<_> = by_name
            .into_iter()
            .map(|(name, remainders)| (folder.named(name.as_ref()), remainders))
            .collect();
        if !wildcards.is_empty() {
            match folder.entries() {
                Ok(entries) => subfolders.extend(
                    entries
                        .unwrap_or_default()
                        .iter()
                        .filter_map(|entry| self.match_entry(folder, &wildcards, entry)),
                ),
                Err(cause) => self.note_unsearched(folder, &wildcards, &cause),
            }
        }
        subfolders
    }

    /// Records the entry if it matches. Returns it if it may contain further matches.
    fn match_entry<'p>(
        &self,
        folder: &Folder<'a>,
        wildcards: &[Remainder<'p>],
        entry: Entry<'_>,
    ) -> Option<(Folder<'a>, Vec<Remainder<'p>>)> {
        let is_folder = entry.kind == FileKind::Folder;
        let mut remainders = Vec::new();
        for &remainder in wildcards {
            let is_any_depth = matches!(remainder.parts[0], Part::AnyDepth);
            if is_any_depth && is_folder {
                remainders.push(remainder);
            }
            let (part, parts) = remainder.parts[usize::from(is_any_depth)..].split_first()?;
            let can_enter =
                is_folder || (entry.kind == FileKind::Symlink && matches!(part, Part::Name(_)));
            match parts {
                [] if part.matches(entry.name) => {
                    self.paths.add((remainder.pattern, self.relative_path(folder).join(entry.name)))
                }
                [_, ..] if can_enter && part.matches(entry.name) => {
                    remainders.push(Remainder { parts, ..remainder })
                }
                _ => {}
            }
        }
        (!remainders.is_empty()).then(|| (folder.listed(entry), remainders))
    }

    fn note_unsearched(
        &self,
        folder: &Folder<'_>,
        remainders: &[Remainder<'_>],
        cause: &ReadError,
    ) {
        // If the path is a file rather than a folder, no entries were missed.
        if !folder.path.ancestors().any(|path| self.system.is(FileKind::File, path)) {
            remainders.iter().for_each(|remainder| {
                self.unsearched
                    .add((remainder.pattern, cause.clone().at(self.relative_path(folder))))
            });
        }
    }
}

//! The entries of a run that patterns match. One listing of each folder serves them all.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::walker::{Collected, Folder, walk};
use crate::base::{Fact, ReadError, Unreadable};
use crate::layout::{Part, Pattern};
use crate::sys::{Entry, FileKind, System};

#[derive(Clone, Default)]
pub(crate) struct Matches {
    /// From the run's folder, sorted.
    pub paths: Vec<PathBuf>,
    /// Folders that could not be searched.
    pub unsearched: Vec<Unreadable>,
}

pub(crate) fn matching(system: &dyn System, root: &Path, pattern: &Pattern) -> Matches {
    matching_each(system, root, &[pattern]).remove(0)
}

/// No wildcard leads through a symlink. `root` is canonical.
pub(crate) fn matching_each(
    system: &dyn System,
    root: &Path,
    patterns: &[&Pattern],
) -> Vec<Matches> {
    let first_equal =
        |index: usize| patterns.iter().position(|other| *other == patterns[index]).unwrap_or(index);
    let distinct = (0..patterns.len()).filter(|index| first_equal(*index) == *index);
    let rests = distinct
        .flat_map(|pattern| patterns[pattern].choices().map(move |parts| Rest { pattern, parts }));
    let search =
        Search { system, root, paths: Collected::default(), unsearched: Collected::default() };
    walk(system, root, rests.collect(), |folder, rests: &Vec<Rest<'_>>| {
        search.visit(folder, rests)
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

/// What one choice of a pattern has yet to match.
#[derive(Clone, Copy)]
struct Rest<'p> {
    pattern: usize,
    parts: &'p [Part],
}

/// Each result has the index of its pattern.
struct Search<'a> {
    system: &'a dyn System,
    root: &'a Path,
    paths: Collected<(usize, PathBuf)>,
    unsearched: Collected<(usize, Unreadable)>,
}

impl<'a> Search<'a> {
    fn in_run<'f>(&self, folder: &'f Folder<'_>) -> &'f Path {
        folder.path.strip_prefix(self.root).unwrap_or(&folder.path)
    }

    /// Lists the folder only if a wildcard needs that.
    fn visit<'p>(
        &self,
        folder: &Folder<'a>,
        rests: &[Rest<'p>],
    ) -> Vec<(Folder<'a>, Vec<Rest<'p>>)> {
        let mut by_name = BTreeMap::<&str, Vec<Rest<'_>>>::new();
        let mut wildcards = Vec::new();
        for &rest in rests {
            match rest.parts {
                [Part::Name(name)] => match self.system.stamp(&folder.path.join(name)) {
                    Fact::Present(_) => {
                        self.paths.add((rest.pattern, self.in_run(folder).join(name)))
                    }
                    Fact::Absent => {}
                    Fact::Unreadable(cause) => self.note_unsearched(folder, &[rest], &cause),
                },
                [Part::Name(name), parts @ ..] => {
                    by_name.entry(name).or_default().push(Rest { parts, ..rest })
                }
                _ => wildcards.push(rest),
            }
        }
        let mut below: Vec<_> =
            by_name.into_iter().map(|(name, rests)| (folder.named(name.as_ref()), rests)).collect();
        if !wildcards.is_empty() {
            match folder.entries() {
                Ok(entries) => below.extend(
                    entries
                        .unwrap_or_default()
                        .iter()
                        .filter_map(|entry| self.match_entry(folder, &wildcards, entry)),
                ),
                Err(cause) => self.note_unsearched(folder, &wildcards, &cause),
            }
        }
        below
    }

    /// Notes the entry if it is a match, and returns it if matches may lie inside it.
    fn match_entry<'p>(
        &self,
        folder: &Folder<'a>,
        wildcards: &[Rest<'p>],
        entry: Entry<'_>,
    ) -> Option<(Folder<'a>, Vec<Rest<'p>>)> {
        let is_folder = entry.kind == FileKind::Folder;
        let mut rests = Vec::new();
        for &rest in wildcards {
            let is_any_depth = matches!(rest.parts[0], Part::AnyDepth);
            if is_any_depth && is_folder {
                rests.push(rest);
            }
            let (part, parts) = rest.parts[usize::from(is_any_depth)..].split_first()?;
            let can_enter =
                is_folder || (entry.kind == FileKind::Symlink && matches!(part, Part::Name(_)));
            match parts {
                [] if part.matches(entry.name) => {
                    self.paths.add((rest.pattern, self.in_run(folder).join(entry.name)))
                }
                [_, ..] if can_enter && part.matches(entry.name) => {
                    rests.push(Rest { parts, ..rest })
                }
                _ => {}
            }
        }
        (!rests.is_empty()).then(|| (folder.listed(entry), rests))
    }

    fn note_unsearched(&self, folder: &Folder<'_>, rests: &[Rest<'_>], cause: &ReadError) {
        // A file in the place of a folder has no entries to overlook.
        if !folder.path.ancestors().any(|path| self.system.is(FileKind::File, path)) {
            rests.iter().for_each(|rest| {
                self.unsearched.add((rest.pattern, cause.clone().at(self.in_run(folder))))
            });
        }
    }
}

//! The entries of a run that patterns match. One listing of each folder serves them all.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::base::{Fact, ReadError, Unreadable};
use crate::layout::{DOCTOR_FOLDER, Part, Pattern};
use crate::sys::{Entry, FileKind, System, parallel};

/// How far down `**` goes.
const DEEPEST: usize = 64;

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
pub(super) fn matching_each(
    system: &dyn System,
    root: &Path,
    patterns: &[&Pattern],
) -> Vec<Matches> {
    let first_alike =
        |place: usize| patterns.iter().position(|other| *other == patterns[place]).unwrap_or(place);
    let distinct = (0..patterns.len()).filter(|place| first_alike(*place) == *place);
    let rests = distinct
        .flat_map(|pattern| patterns[pattern].choices().map(move |parts| Rest { pattern, parts }));
    let search =
        Search { system, root, found: Mutex::new(vec![Matches::default(); patterns.len()]) };
    search.visit(&Visit {
        at: PathBuf::new(),
        rests: rests.collect(),
        depth: 0,
        may_be_linked: false,
    });
    let mut found = search.found.into_inner().unwrap_or_else(PoisonError::into_inner);
    for place in 0..found.len() {
        if first_alike(place) < place {
            found[place] = found[first_alike(place)].clone();
            continue;
        }
        let Matches { paths, unsearched } = &mut found[place];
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

struct Visit<'p> {
    /// From the run's folder.
    at: PathBuf,
    rests: Vec<Rest<'p>>,
    /// How many folders were listed on the way.
    depth: usize,
    may_be_linked: bool,
}

struct Search<'a> {
    system: &'a dyn System,
    root: &'a Path,
    /// For each pattern.
    found: Mutex<Vec<Matches>>,
}

impl Search<'_> {
    fn note(&self, rest: Rest<'_>, change: impl FnOnce(&mut Matches)) {
        change(&mut self.found.lock().unwrap_or_else(PoisonError::into_inner)[rest.pattern]);
    }

    fn visit(&self, visit: &Visit<'_>) {
        let (at, mut by_name) = (&visit.at, BTreeMap::<&str, Vec<Rest<'_>>>::new());
        for &rest in &visit.rests {
            match rest.parts {
                [Part::Name(name)] => match self.system.stamp(&self.root.join(at).join(name)) {
                    Fact::Present(_) => self.note(rest, |found| found.paths.push(at.join(name))),
                    Fact::Absent => {}
                    Fact::Unreadable(cause) => self.note_unsearched(at, &[rest], cause),
                },
                [Part::Name(name), parts @ ..] => {
                    by_name.entry(name).or_default().push(Rest { parts, ..rest })
                }
                _ => {}
            }
        }
        for (name, rests) in by_name {
            self.visit(&Visit {
                at: at.join(name),
                rests,
                depth: visit.depth,
                may_be_linked: true,
            });
        }
        let is_open = |rest: &&Rest<'_>| !matches!(rest.parts[0], Part::Name(_));
        let open: Vec<Rest<'_>> = visit.rests.iter().filter(is_open).copied().collect();
        if !open.is_empty() {
            parallel::for_each(&self.list(visit, &open), |below| self.visit(below));
        }
    }

    /// Notes the matches among a folder's entries, and returns where to go on.
    fn list<'p>(&self, visit: &Visit<'_>, open: &[Rest<'p>]) -> Vec<Visit<'p>> {
        let (folder, wanted) =
            (self.root.join(&visit.at), &|name: &std::ffi::OsStr| name != DOCTOR_FOLDER);
        let listing = match visit.may_be_linked {
            true => self.system.list(&folder, wanted),
            false => self.system.list_unlinked(&folder, wanted),
        };
        let listing = self.system.following(&folder, listing).optional();
        let listing =
            listing.map_err(|cause| self.note_unsearched(&visit.at, open, cause)).ok().flatten();
        listing
            .unwrap_or_default()
            .iter()
            .filter_map(|entry| self.match_entry(visit, open, entry))
            .collect()
    }

    fn match_entry<'p>(
        &self,
        visit: &Visit<'_>,
        open: &[Rest<'p>],
        entry: Entry<'_>,
    ) -> Option<Visit<'p>> {
        let (is_folder, mut rests) = (entry.kind == FileKind::Folder, Vec::new());
        for &rest in open {
            let is_any_depth = matches!(rest.parts[0], Part::AnyDepth);
            if is_any_depth && is_folder && visit.depth < DEEPEST {
                rests.push(rest);
            }
            let (part, parts) = rest.parts[usize::from(is_any_depth)..].split_first()?;
            let leads_on =
                is_folder || (entry.kind == FileKind::Symlink && matches!(part, Part::Name(_)));
            match parts {
                [] if part.matches(entry.name) => {
                    self.note(rest, |found| found.paths.push(visit.at.join(entry.name)))
                }
                [_, ..] if leads_on && part.matches(entry.name) => {
                    rests.push(Rest { parts, ..rest })
                }
                _ => {}
            }
        }
        let may_be_linked = visit.may_be_linked || !is_folder;
        (!rests.is_empty()).then(|| Visit {
            at: visit.at.join(entry.name),
            rests,
            depth: visit.depth + 1,
            may_be_linked,
        })
    }

    fn note_unsearched(&self, folder: &Path, rests: &[Rest<'_>], cause: ReadError) {
        // A file in the place of a folder has no entries to overlook.
        if !self.root.join(folder).ancestors().any(|path| self.system.is(FileKind::File, path)) {
            rests.iter().for_each(|rest| {
                self.note(*rest, |found| found.unsearched.push(cause.clone().at(folder)))
            });
        }
    }
}

//! One walk of a tree for all layouts: which folders are theirs, and which entries their rules match.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

use super::finder::Finder;
use super::journal_place::with_its_journal;
use super::name_filter::NameFilter;
use super::recognise::{Purpose, candidates, is_under, recognise};
use crate::base::Error;
use crate::layout::{Layout, LeftoverRule, Used};
use crate::model::{Run, SweepOrigin};
use crate::observe::walk::walker::{Collected, Folder, walk};
use crate::sys::{Entry, FileKind, Listing, real};

/// Each with its path. An error says why a folder could not be walked.
pub(crate) type SweptRuns = Vec<(PathBuf, Result<Run, Error>)>;

/// A folder below which one layout's rules apply.
struct Place {
    root: PathBuf,
    layout: Arc<Layout>,
    /// From `root`.
    entries: Collected<PathBuf>,
}

impl Place {
    fn rule_for(&self, folder: &Path, entry: Entry<'_>) -> Option<(&LeftoverRule, PathBuf)> {
        self.layout.all_rules().find_map(|(.., rule)| {
            let mut patterns = rule
                .path
                .iter()
                .filter(|pattern| rule.applies(true) && pattern.matches_last(entry.name))
                .peekable();
            patterns.peek()?;
            let path = folder.strip_prefix(&self.root).ok()?.join(entry.name);
            patterns.any(|pattern| pattern.matches(&path)).then_some((rule, path))
        })
    }
}

/// The places that a folder lies in. An entry goes to the first that has a rule for it.
#[derive(Default)]
struct Enclosing {
    /// Outermost first.
    marked: Vec<Arc<Place>>,
    unmarked: Vec<Arc<Place>>,
}

struct Sweep<'a> {
    finder: &'a Finder,
    marks: NameFilter,
    rules_anywhere: NameFilter,
    /// Whether each mount is one that the kernel makes up, by its folder.
    mounts: HashMap<OsString, bool>,
    places: Collected<Arc<Place>>,
    unread: Collected<(PathBuf, Result<Run, Error>)>,
}

/// `top` is canonical. No symlink is followed.
pub(crate) fn sweep(finder: &Finder, top: &Path) -> SweptRuns {
    let mounts = real().view(real().host().doctor_pid).mounts;
    let mounts =
        mounts.iter().map(|mount| (mount.point.clone().into(), mount.is_virtual)).collect();

    let sweep = Sweep {
        finder,
        marks: NameFilter::of_marks(finder.layouts()),
        rules_anywhere: NameFilter::of_rules_anywhere(finder.layouts()),
        mounts,
        places: Collected::default(),
        unread: Collected::default(),
    };
    walk(real(), top, Arc::default(), |folder, above| sweep.visit(folder, above));
    let runs = sweep.places.take().into_iter().filter_map(|place| {
        let layout = &place.layout;
        let mut entries = place.entries.take();
        if entries.is_empty() && layout.recognise.is_none() {
            return None;
        }
        entries.sort_unstable();
        // Its own commands name the layout, unless `health RUN` would take just that one.
        let is_found = || {
            Finder::builtin().open(&place.root).is_ok_and(|run| run.layout().name == layout.name)
        };
        let word = finder.chosen().or_else(|| {
            (!layout.used().is_some_and(|used| used != Used::InSweep && is_found()))
                .then_some(layout.name.as_str())
        });
        let mut run = Run::new(place.root.clone(), layout.clone(), word);

        run.swept = Some(Arc::new(SweepOrigin {
            top: top.to_owned(),
            entries: (!layout.is_pipeline()).then_some(entries),
        }));
        Some((place.root.clone(), Ok(with_its_journal(run))))
    });
    let mut found: SweptRuns = runs.chain(sweep.unread.take()).collect();
    found.sort_by_cached_key(|(path, run)| {
        (path.clone(), run.as_ref().ok().map(|run| run.layout().name.clone()))
    });
    found
}

impl Sweep<'_> {
    fn new_place(&self, root: &Path, layout: &Arc<Layout>) -> Arc<Place> {
        let place = Arc::new(Place {
            root: root.to_owned(),
            layout: layout.clone(),
            entries: Collected::default(),
        });
        self.places.add(place.clone());
        place
    }

    fn marked_places(&self, folder: &Path, entries: &Listing) -> Vec<Arc<Place>> {
        let may_have_marks = entries.iter().any(|entry| self.marks.may_match(entry.name));
        let is_home = |layout: &Arc<Layout>| {
            layout.recognise.as_ref().is_some_and(|marks| is_under(marks, folder))
        };
        if !may_have_marks && !self.finder.layouts().iter().any(is_home) {
            return Vec::new();
        }
        let purpose = Purpose::Sweep(entries);
        let layouts = recognise(
            real(),
            &candidates(self.finder.layouts(), self.finder.chosen().is_some(), folder, purpose),
            folder,
            purpose,
        );
        layouts.into_iter().map(|layout| self.new_place(folder, layout)).collect()
    }

    fn visit<'a>(
        &self,
        folder: &Folder<'a>,
        above: &Arc<Enclosing>,
    ) -> Vec<(Folder<'a>, Arc<Enclosing>)> {
        let path = &folder.path;
        let entries = folder.entries().map_err(|cause| {
            self.unread.add((path.clone(), Err(Error::Failed(cause.at(path).into()))))
        });
        let Ok(Some(entries)) = entries else { return Vec::new() };
        let marked = self.marked_places(path, &entries);
        // Whether owners can be seen from here differs from mount to mount.
        let is_new_mount = folder.depth == 0 || self.mounts.contains_key(path.as_os_str());
        let changed = (is_new_mount || !marked.is_empty()).then(|| {
            let unmarked = self.finder.layouts().iter().filter(|layout| layout.recognise.is_none());
            Arc::new(Enclosing {
                marked: above.marked.iter().cloned().chain(marked).collect(),
                unmarked: if is_new_mount {
                    unmarked.map(|layout| self.new_place(path, layout)).collect()
                } else {
                    above.unmarked.clone()
                },
            })
        });
        let enclosing = changed.as_ref().unwrap_or(above);
        let below = entries.iter().filter(|entry| {
            !assign_to_place(enclosing, &self.rules_anywhere, path, *entry)
                && entry.kind == FileKind::Folder
                && entry.name != "lost+found"
        });
        below
            .map(|entry| folder.listed(entry))
            .filter(|below| self.mounts.get(below.path.as_os_str()) != Some(&true))
            .map(|below| (below, enclosing.clone()))
            .collect()
    }
}

/// Gives the entry to the place whose rule matches it. Returns whether all that it holds goes with it.
fn assign_to_place(
    enclosing: &Enclosing,
    rules_anywhere: &NameFilter,
    folder: &Path,
    entry: Entry<'_>,
) -> bool {
    let unmarked = if rules_anywhere.may_match(entry.name) { &enclosing.unmarked[..] } else { &[] };
    let mut places = enclosing.marked.iter().chain(unmarked);
    let Some((place, (rule, path))) =
        places.find_map(|place| Some((place, place.rule_for(folder, entry)?)))
    else {
        return false;
    };
    place.entries.add(path);
    rule.outermost || rule.owner.pid_file.is_some()
}

//! Walks a tree once for all layouts, to find each layout's folders and the entries that its rules
//! match.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use rayon::slice::ParallelSliceMut;

use super::finder::Finder;
use super::journal_location::with_journal_location;
use super::lock_names::may_be_a_lock;
use super::name_filter::NameFilter;
use super::recognise::{Purpose, candidates, is_under, recognise};
use crate::base::Error;
use crate::layout::{Layout, LeftoverRule, OWN_LAYOUT_FILE, Used};
use crate::model::{Origin, Run, SweepOrigin};
use crate::observe::guess::begins_like_jobs;
use crate::observe::guess::likely_names::{
    has_a_script, is_passed_over, may_hold_jobs, suggests_a_pipeline,
};
use crate::observe::walk::walker::{Collected, Folder, walk};
use crate::sys::{Entry, FileKind, Listing, parallel, real};

/// Each run with its path. An error says why a folder could not be walked.
pub(crate) type SweptRuns = Vec<(PathBuf, Result<Run, Error>)>;

/// A folder below which one layout's rules apply.
struct LayoutRoot {
    root: PathBuf,
    layout: Arc<Layout>,
    origin: Origin,
    /// Relative to `root`.
    entries: Collected<PathBuf>,
}

impl LayoutRoot {
    fn rule_for(&self, folder: &Path, entry: Entry<'_>) -> Option<(&LeftoverRule, PathBuf)> {
        // A layout that came with a clone must not hide an entry from the others.
        self.layout.all_rules().filter(|_| self.origin != Origin::Unconfirmed).find_map(
            |(.., rule)| {
                let mut patterns = rule
                    .path
                    .iter()
                    .filter(|pattern| rule.applies(true) && pattern.matches_last(entry.name))
                    .peekable();
                patterns.peek()?;
                let path = folder.strip_prefix(&self.root).ok()?.join(entry.name);
                patterns.any(|pattern| pattern.matches(&path)).then_some((rule, path))
            },
        )
    }
}

/// The layout roots that contain a folder. An entry belongs to the first one with a matching rule.
#[derive(Default)]
struct Enclosing {
    /// Outermost first.
    marked: Vec<Arc<LayoutRoot>>,
    unmarked: Vec<Arc<LayoutRoot>>,
}

struct Sweep<'a> {
    finder: &'a Finder,
    marks: NameFilter,
    rules_anywhere: NameFilter,
    /// Maps each mount point to whether its filesystem is virtual, like `/proc`.
    mounts: HashMap<OsString, bool>,
    roots: Collected<Arc<LayoutRoot>>,
    unreadable: Collected<(PathBuf, Result<Run, Error>)>,
    lock_like: Collected<PathBuf>,
    pipeline_like: Collected<PathBuf>,
    /// With their depths. As texts, they sort faster than as paths.
    json_beside_scripts: Collected<(usize, OsString)>,
}

/// What the walk has noticed, and no layout has judged.
#[derive(Default)]
pub(crate) struct Suspects {
    /// Entries that may be locks.
    pub locks: Vec<PathBuf>,
    /// Folders that may be pipelines.
    pub pipelines: Vec<PathBuf>,
}

/// `top` must be canonical. Symlinks are not followed.
pub(crate) fn sweep(finder: &Finder, top: &Path) -> (SweptRuns, Suspects) {
    let mounts = real().view(real().host().doctor_pid).mounts;
    let mounts =
        mounts.iter().map(|mount| (mount.point.clone().into(), mount.is_virtual)).collect();

    let sweep = Sweep {
        finder,
        marks: NameFilter::of_marks(finder.layouts()),
        rules_anywhere: NameFilter::of_rules_anywhere(finder.layouts()),
        mounts,
        roots: Collected::default(),
        unreadable: Collected::default(),
        lock_like: Collected::default(),
        pipeline_like: Collected::default(),
        json_beside_scripts: Collected::default(),
    };
    walk(real(), top, Arc::default(), |folder, inherited| sweep.visit(folder, inherited));
    let runs = sweep.roots.take().into_iter().filter_map(|layout_root| {
        let layout = &layout_root.layout;
        let mut entries = layout_root.entries.take();
        let is_own = layout_root.origin != Origin::Given;
        if entries.is_empty() && layout.recognise.is_none() && !is_own {
            return None;
        }
        entries.sort_unstable();
        // Suggested commands need `--layout`, unless `health RUN` would pick this layout anyway.
        let is_autodetected = || {
            Finder::builtin()
                .open(&layout_root.root)
                .is_ok_and(|run| run.layout().name == layout.name)
        };
        let layout_argument = finder.chosen().or_else(|| {
            (!is_own
                && !layout.used().is_some_and(|used| used != Used::InSweep && is_autodetected()))
            .then_some(layout.name.as_str())
        });
        let mut run = Run::new(layout_root.root.clone(), layout.clone(), layout_argument);

        run.origin = layout_root.origin.clone();
        run.swept = Some(Arc::new(SweepOrigin {
            top: top.to_owned(),
            entries: (!layout.is_pipeline() && !is_own).then_some(entries),
        }));
        Some((layout_root.root.clone(), Ok(with_journal_location(run))))
    });
    let mut found: SweptRuns = runs.chain(sweep.unreadable.take()).collect();
    found.sort_by_cached_key(|(path, run)| {
        (path.clone(), run.as_ref().ok().map(|run| run.layout().name.clone()))
    });
    let mut pipelines = sweep.pipeline_like.take();
    pipelines.extend(folders_with_jobs(top, sweep.json_beside_scripts.take()));
    (found, Suspects { locks: sweep.lock_like.take(), pipelines })
}

/// Only the files nearest to the top are read.
fn folders_with_jobs(top: &Path, mut files: Vec<(usize, OsString)>) -> Vec<PathBuf> {
    const MOST_FILES: usize = 300;
    files.par_sort_unstable();
    let files = files.iter().map(|(_, file)| Path::new(file));
    let files = files.filter(|file| !is_passed_over(file.strip_prefix(top).unwrap_or(file)));
    let folder =
        |file: &Path| begins_like_jobs(real(), file).then(|| file.parent())?.map(Path::to_owned);
    parallel::map(files.take(MOST_FILES).collect(), folder).into_iter().flatten().collect()
}

impl Sweep<'_> {
    fn add_root(&self, root: &Path, layout: &Arc<Layout>, origin: Origin) -> Arc<LayoutRoot> {
        let layout_root = Arc::new(LayoutRoot {
            root: root.to_owned(),
            layout: layout.clone(),
            origin,
            entries: Collected::default(),
        });
        self.roots.add(layout_root.clone());
        layout_root
    }

    fn marked_roots(&self, folder: &Path, entries: &Listing) -> Vec<Arc<LayoutRoot>> {
        let may_have_marks = entries.iter().any(|entry| self.marks.may_match(entry.name));
        let is_usual_location = |layout: &Arc<Layout>| {
            layout.recognise.as_ref().is_some_and(|marks| is_under(marks, folder))
        };
        if !may_have_marks && !self.finder.layouts().iter().any(is_usual_location) {
            return Vec::new();
        }
        let purpose = Purpose::Sweep(entries);
        let mut layouts = recognise(
            real(),
            &candidates(self.finder.layouts(), self.finder.chosen().is_some(), folder, purpose),
            folder,
            purpose,
        );
        let has_own = entries.iter().any(|entry| entry.name == OWN_LAYOUT_FILE);
        let own = has_own
            .then(|| {
                self.finder.own_run(folder, || layouts.iter().any(|layout| layout.is_pipeline()))
            })
            .flatten();
        let own = own.and_then(|own| {
            own.map_err(|error| self.unreadable.add((folder.to_owned(), Err(error)))).ok()
        });
        layouts.retain(|layout| own.is_none() || !layout.is_pipeline());
        let own = own.map(|run| self.add_root(folder, &run.shared_layout(), run.origin.clone()));
        own.into_iter()
            .chain(layouts.into_iter().map(|layout| self.add_root(folder, layout, Origin::Given)))
            .collect()
    }

    fn note_json_beside_scripts(&self, folder: &Folder<'_>, entries: &Listing) {
        const MOST_OF_A_FOLDER: usize = 10;
        let mut files = entries.iter().filter(|entry| may_hold_jobs(*entry)).peekable();
        if files.peek().is_some() && has_a_script(entries) {
            for file in files.take(MOST_OF_A_FOLDER) {
                self.json_beside_scripts.add((folder.depth, folder.path.join(file.name).into()));
            }
        }
    }

    fn visit<'a>(
        &self,
        folder: &Folder<'a>,
        inherited: &Arc<Enclosing>,
    ) -> Vec<(Folder<'a>, Arc<Enclosing>)> {
        let path = &folder.path;
        let entries = folder.entries().map_err(|cause| {
            self.unreadable.add((path.clone(), Err(Error::Failed(cause.at(path).into()))))
        });
        let Ok(Some(entries)) = entries else { return Vec::new() };
        let marked = self.marked_roots(path, &entries);
        // Each mount gets its own roots, because whether owners are visible depends on the mount.
        let is_new_mount = folder.depth == 0 || self.mounts.contains_key(path.as_os_str());
        let changed = (is_new_mount || !marked.is_empty()).then(|| {
            let unmarked = self.finder.layouts().iter().filter(|layout| layout.recognise.is_none());
            Arc::new(Enclosing {
                marked: inherited.marked.iter().cloned().chain(marked).collect(),
                unmarked: if is_new_mount {
                    unmarked.map(|layout| self.add_root(path, layout, Origin::Given)).collect()
                } else {
                    inherited.unmarked.clone()
                },
            })
        });
        let enclosing = changed.as_ref().unwrap_or(inherited);
        self.note_json_beside_scripts(folder, &entries);
        let mut is_noted = false;
        let below = entries.iter().filter(|entry| {
            let may_match = self.rules_anywhere.may_match(entry.name);
            if !is_noted && suggests_a_pipeline(*entry, &entries, may_match) {
                is_noted = true;
                self.pipeline_like.add(path.clone());
            }
            if may_match && entry.name.to_str().is_some_and(may_be_a_lock) {
                self.lock_like.add(path.join(entry.name));
            }
            !assign_to_root(enclosing, may_match, path, *entry)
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

/// Adds the entry to the root whose rule matches it. Returns whether its contents are part of it,
/// so that the walk should not enter it.
fn assign_to_root(
    enclosing: &Enclosing,
    may_match_anywhere: bool,
    folder: &Path,
    entry: Entry<'_>,
) -> bool {
    let unmarked = if may_match_anywhere { &enclosing.unmarked[..] } else { &[] };
    let mut roots = enclosing.marked.iter().chain(unmarked);
    let Some((layout_root, (rule, path))) =
        roots.find_map(|layout_root| Some((layout_root, layout_root.rule_for(folder, entry)?)))
    else {
        return false;
    };
    layout_root.entries.add(path);
    rule.outermost || rule.owner.pid_file.is_some()
}

//! One walk of a tree for all layouts: which folders are theirs, and which entries their rules match.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use super::marks::{fits, is_excepted, is_plausible, is_under, may_fit};
use super::name_filter::NameFilter;
use super::{Finder, with_its_journal};
use crate::base::{Error, ReadError};
use crate::layout::{DOCTOR_FOLDER, Layout, LeftoverRule, Used};
use crate::model::{Run, Swept};
use crate::sys::{Entry, FileKind, Listing, parallel, real};

const DEEPEST: usize = 200;

/// Each with its path. An error says why a folder could not be walked.
pub(crate) type SweptRuns = Vec<(PathBuf, Result<Run, Error>)>;

/// A folder below which one layout's rules apply.
struct Place {
    root: PathBuf,
    layout: Arc<Layout>,
    /// From `root`.
    entries: Mutex<Vec<PathBuf>>,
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
#[derive(Clone, Default)]
struct Around {
    /// Outermost first.
    marked: Vec<Arc<Place>>,
    unmarked: Vec<Arc<Place>>,
}

struct Walk<'a> {
    finder: &'a Finder,
    marks: NameFilter,
    rules_anywhere: NameFilter,
    /// Whether each mount is one that the kernel makes up, by its folder.
    mounts: HashMap<OsString, bool>,
    places: Mutex<Vec<Arc<Place>>>,
    unread: Mutex<SweptRuns>,
}

fn add<T>(list: &Mutex<Vec<T>>, entry: T) {
    list.lock().unwrap_or_else(PoisonError::into_inner).push(entry);
}

fn taken<T>(list: &Mutex<Vec<T>>) -> Vec<T> {
    std::mem::take(&mut list.lock().unwrap_or_else(PoisonError::into_inner))
}

/// `top` is canonical. No symlink is followed.
pub(crate) fn sweep(finder: &Finder, top: &Path) -> SweptRuns {
    let mounts = real().view(real().host().doctor_pid).mounts;
    let mounts =
        mounts.iter().map(|mount| (mount.point.clone().into(), mount.is_virtual)).collect();
    let (marks, rules_anywhere) =
        (NameFilter::of_marks(finder.layouts()), NameFilter::of_rules_anywhere(finder.layouts()));
    let walk = Walk {
        finder,
        marks,
        rules_anywhere,
        mounts,
        places: Mutex::default(),
        unread: Mutex::default(),
    };
    walk.visit(top, &Around::default(), 0);
    let runs = taken(&walk.places).into_iter().filter_map(|place| {
        let (layout, mut entries) = (&place.layout, taken(&place.entries));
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
        run.has_chosen_layout = false;
        run.swept = Some(Arc::new(Swept {
            top: top.to_owned(),
            entries: (!layout.is_pipeline()).then_some(entries),
        }));
        Some((place.root.clone(), Ok(with_its_journal(run))))
    });
    let mut found: SweptRuns = runs.chain(taken(&walk.unread)).collect();
    found.sort_by_cached_key(|(path, run)| {
        (path.clone(), run.as_ref().ok().map(|run| run.layout().name.clone()))
    });
    found
}

impl Walk<'_> {
    fn new_place(&self, root: &Path, layout: &Arc<Layout>) -> Arc<Place> {
        let place = Arc::new(Place {
            root: root.to_owned(),
            layout: layout.clone(),
            entries: Mutex::default(),
        });
        add(&self.places, place.clone());
        place
    }

    fn marked_places(&self, folder: &Path, entries: &Listing) -> Vec<Arc<Place>> {
        let may_have_marks = entries.iter().any(|entry| self.marks.may_match(entry.name));
        let has_marks = |layout: &&Arc<Layout>| {
            layout.recognise.as_ref().is_some_and(|marks| {
                (may_have_marks || is_under(marks, folder))
                    && may_fit(marks, folder, entries)
                    && !is_excepted(marks, folder)
            }) && fits(real(), layout, folder)
                && is_plausible(real(), layout, folder)
        };
        let mut layouts: Vec<_> = self.finder.layouts().iter().filter(has_marks).collect();
        let is_fallback =
            |layout: &Layout| layout.recognise.as_ref().is_some_and(|marks| marks.fallback);
        if layouts.iter().any(|layout| layout.is_pipeline() && !is_fallback(layout)) {
            layouts.retain(|layout| !is_fallback(layout));
        }
        layouts.into_iter().map(|layout| self.new_place(folder, layout)).collect()
    }

    fn visit(&self, folder: &Path, above: &Around, depth: usize) {
        let entries = match real()
            .list_unlinked(folder, &|name| name != DOCTOR_FOLDER && name != "lost+found")
        {
            Err(error) if error.kind() == ErrorKind::NotFound => return,
            Ok(_) if depth > DEEPEST => Err(ReadError::TooDeep(DEEPEST)),
            entries => entries.map_err(ReadError::from),
        };
        let entries = match entries {
            Ok(entries) => entries,
            Err(cause) => {
                return add(
                    &self.unread,
                    (folder.to_owned(), Err(Error::Failed(cause.at(folder).into()))),
                );
            }
        };
        // Whether owners can be seen from here differs from mount to mount.
        let (marked, is_new_mount) = (
            self.marked_places(folder, &entries),
            depth == 0 || self.mounts.contains_key(folder.as_os_str()),
        );
        let changed = (is_new_mount || !marked.is_empty()).then(|| {
            let unmarked = self.finder.layouts().iter().filter(|layout| layout.recognise.is_none());
            Around {
                marked: above.marked.iter().cloned().chain(marked).collect(),
                unmarked: if is_new_mount {
                    unmarked.map(|layout| self.new_place(folder, layout)).collect()
                } else {
                    above.unmarked.clone()
                },
            }
        });
        let around = changed.as_ref().unwrap_or(above);
        let below = entries.iter().filter(|entry| {
            !hand_out(around, &self.rules_anywhere, folder, *entry)
                && entry.kind == FileKind::Folder
        });
        let below: Vec<PathBuf> = below
            .map(|entry| folder.join(entry.name))
            .filter(|path| self.mounts.get(path.as_os_str()) != Some(&true))
            .collect();
        parallel::for_each(&below, |path| self.visit(path, around, depth + 1));
    }
}

/// Gives the entry to the place whose rule matches it. Returns whether all that it holds goes with it.
fn hand_out(around: &Around, rules_anywhere: &NameFilter, folder: &Path, entry: Entry<'_>) -> bool {
    let unmarked = if rules_anywhere.may_match(entry.name) { &around.unmarked[..] } else { &[] };
    let mut places = around.marked.iter().chain(unmarked);
    let Some((place, (rule, path))) =
        places.find_map(|place| Some((place, place.rule_for(folder, entry)?)))
    else {
        return false;
    };
    add(&place.entries, path);
    rule.outermost || rule.owner.pid_file.is_some()
}

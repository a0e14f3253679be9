//! Finds runs, and recognises their layouts.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::journal_location::with_journal_location;
use super::layouts::named_layout;
use super::own_layout;
use super::recognise::{
    Purpose, candidates, is_excepted, is_under, recognise, rests_on_a_torn_file,
};
use crate::base::{Error, Fact, text};
use crate::layout::{self, Layout, OWN_LAYOUT_FILE, Used};
use crate::model::{Origin, Run};
use crate::observe::guess;
use crate::sys::{FileKind, Listing, real};

/// A hint appended to "no run found" messages.
pub(crate) const OTHER_WAYS: &str = "`health sweep` finds what dead programs have left in any folder, and `health layouts` lists the layouts";

/// How many folders, from the target upwards, are tested for being a known run before a guess.
const DEEPEST_IN_A_RUN: usize = 3;

pub(crate) struct Guess {
    pub folder: PathBuf,
    /// The file of jobs in it, if the operator has named one.
    pub file: Option<PathBuf>,
    pub layout: guess::GuessedLayout,
}

/// Finds runs among a set of layouts.
pub(crate) struct Finder {
    layouts: Vec<Arc<Layout>>,
    /// The operator's `--layout` argument, if any.
    chosen: Option<String>,
    /// Whether a `health.yaml` counts that this user has not confirmed.
    takes_unconfirmed: bool,
}

impl Finder {
    pub fn builtin() -> Self {
        Self { layouts: layout::builtin_that_find_runs(), chosen: None, takes_unconfirmed: true }
    }

    /// If a layout is chosen, any folder that the operator names counts as a run of it.
    pub fn new(chosen: Option<&Path>) -> Result<Self, Error> {
        Ok(match chosen.map(named_layout).transpose()? {
            Some((layout, argument)) => {
                Self { layouts: vec![layout], chosen: Some(argument), takes_unconfirmed: false }
            }
            None => Self::builtin(),
        })
    }

    /// All layouts, including the ones that never detect a run automatically.
    pub fn layouts(&self) -> &[Arc<Layout>] {
        if self.chosen.is_some() { &self.layouts } else { layout::builtin() }
    }

    /// `wanted` is a path, or the name of a run in the nearest project. Without it, the run is
    /// inferred from `here`.
    pub fn find(&self, wanted: Option<&Path>, here: &Path) -> Result<Run, Error> {
        let is_usual =
            |layout: &&Arc<Layout>| self.chosen.is_some() || layout.used() != Some(Used::Last);
        let usual = Self {
            layouts: self.layouts.iter().filter(is_usual).cloned().collect(),
            chosen: self.chosen.clone(),
            takes_unconfirmed: false,
        };
        let run = usual.find_among_all(wanted, here).or_else(|error| match error {
            Error::Usage(_) => self.find_among_all(wanted, here),
            other => Err(other),
        })?;
        let is_another_pipeline = self.chosen.is_none()
            && matches!(run.origin, Origin::Given)
            && rests_on_a_torn_file(real(), run.layout(), run.path())
            && matches!(self.guess(run.path(), None), Ok(Some(_)));
        if is_another_pipeline {
            let folder = text::quoted(&text::of_path(run.path()));
            return Err(Error::Usage(format!(
                "{folder} has no layout yet. `health init {folder}` writes one"
            )));
        }
        Ok(run)
    }

    /// Like `find`. Where no layout fits the folder, or `wanted` is a file, it guesses one.
    pub fn find_or_guess(&self, wanted: Option<&Path>, here: &Path) -> Result<Run, Error> {
        self.find(wanted, here).or_else(|error| {
            let may_guess = matches!(error, Error::Usage(_))
                && self.chosen.is_none()
                && (wanted.is_some() || self.in_project(here).is_empty());
            let guess = may_guess
                .then(|| {
                    self.guess(&here.join(wanted.unwrap_or(Path::new(""))), Some("guess")).ok()?
                })
                .flatten();
            let Some((guess, layout)) = guess.and_then(|guess| {
                layout::parse(&guess.layout.text).ok().map(|layout| (guess, layout))
            }) else {
                return Err(error);
            };
            let mut run = self.run(guess.folder, Arc::new(layout));
            run.origin = Origin::Guessed(guess.file);
            Ok(run)
        })
    }

    /// None if nothing there looks like a pipeline. The layout is named after its folder, unless `name` is given.
    /// It is an error if `target` has a layout, or lies in a run.
    pub fn guess(&self, target: &Path, name: Option<&str>) -> Result<Option<Guess>, Error> {
        let (folder, file) = folder_and_file(target)?;
        let own = || {
            own_layout::open(&folder)
                .filter(|_| file.is_none())
                .map(|_| (folder.as_path(), OWN_LAYOUT_FILE))
        };
        let known =
            folder.ancestors().take(DEEPEST_IN_A_RUN).enumerate().find_map(|(depth, above)| {
                let is_whole_run = |layout: &&&Arc<Layout>| {
                    depth == 0
                        || (layout.is_pipeline()
                            && layout.used() == Some(Used::Always)
                            && !layout
                                .recognise
                                .as_ref()
                                .is_some_and(|marks| marks.fallback && !is_under(marks, above)))
                };
                Some((above, *self.matching_layouts(above).iter().find(is_whole_run)?))
            });
        let is_in_doubt =
            known.is_some_and(|(run, layout)| rests_on_a_torn_file(real(), layout, run));
        let known = known.map(|(run, layout)| (run, &*layout.name));
        // A tool's private folder, such as `.git`, holds nobody's pipeline.
        let private = || {
            let is_private = |layout: &&Arc<Layout>| {
                layout.recognise.as_ref().is_some_and(|marks| marks.inside.is_some())
            };
            let layouts: Vec<_> = layout::builtin().iter().filter(is_private).collect();
            Some((
                folder.as_path(),
                &*recognise(real(), &layouts, &folder, Purpose::Named).first()?.name,
            ))
        };
        let refuse = |(run, layout): (&Path, &str)| {
            Err(Error::Usage(format!("{} has the layout {layout} already", text::of_path(run))))
        };
        known.filter(|_| !is_in_doubt).or_else(own).or_else(private).map_or(Ok(()), refuse)?;
        let is_known = |folder: &Path, entries: &Listing| {
            self.recognise_during_search(folder, entries).is_some()
        };
        let own_name = folder
            .file_name()
            .map(|name| name.to_string_lossy())
            .filter(|name| !name.trim().is_empty());
        let layout = guess::layout(
            real(),
            &folder,
            file.as_deref(),
            name.or(own_name.as_deref()).unwrap_or("pipeline"),
            &is_known,
        );
        let is_another =
            layout.as_ref().is_some_and(|layout| layout.has_items || layout.names_a_torn_file);
        known.filter(|_| !is_another).map_or(Ok(()), refuse)?;
        Ok(layout.map(|layout| Guess { folder, file, layout }))
    }

    /// The folder's own layout, if that may be used. A confirmed one comes before the built-in ones.
    pub(super) fn own_run(
        &self,
        folder: &Path,
        has_builtin: impl FnOnce() -> bool,
    ) -> Option<Result<Run, Error>> {
        let own = self.chosen.is_none().then(|| own_layout::open(folder))??;
        (own.as_ref().is_ok_and(Run::is_trusted) || (self.takes_unconfirmed && !has_builtin()))
            .then_some(own)
    }

    pub fn chosen(&self) -> Option<&str> {
        self.chosen.as_deref()
    }

    fn find_among_all(&self, wanted: Option<&Path>, here: &Path) -> Result<Run, Error> {
        let Some(wanted) = wanted else {
            return self.infer_run(here);
        };
        let path = here.join(wanted);
        let as_path = self.open(&path);
        let is_bare_name = wanted.file_name() == Some(wanted.as_os_str());
        if as_path.is_ok() || !is_bare_name {
            return as_path;
        }
        // Examine only that name, since another run may be on a hung mount.
        let named = self.named_in_project(here, |name| name == wanted);
        match &named[..] {
            [only] => self.open(only),
            [] if real().exists(&path) => as_path,
            [] => {
                let name = text::of_path(wanted);
                Err(error_listing_runs(
                    &format!("no run is named `{name}`"),
                    &self.in_project(here),
                ))
            }
            _ => {
                let paths = text::joined(named.iter().map(|run| text::of_path(run)), ", ");
                Err(Error::Usage(format!("several runs have that name; give a path: {paths}")))
            }
        }
    }

    fn infer_run(&self, here: &Path) -> Result<Run, Error> {
        let runs = self.in_project(here);
        if let Some(enclosing) = runs.iter().find(|run| here.starts_with(run)) {
            return self.open(enclosing);
        }
        // A project's own root may hold a `state.json` that has nothing to do with its runs.
        let holds_the_runs = |folder: &Path| runs.iter().any(|run| run.starts_with(folder));
        let mut enclosing = here.ancestors().take_while(|folder| !holds_the_runs(folder));
        match (
            enclosing.find(|folder| {
                !self.matching_layouts(folder).is_empty()
                    || self.own_run(folder, || false).is_some()
            }),
            &runs[..],
        ) {
            (Some(folder), _) => self.open(folder),
            (None, [only]) => self.open(only),
            (None, []) if self.chosen.is_some() => self.open(here),
            (None, []) => Err(error_listing_runs("no run was named", &runs)),
            (None, _) => Err(error_listing_runs("there are several runs, so name one", &runs)),
        }
    }

    /// For each layout, the runs of the nearest project at or above `here`. Then the nearest folder with a confirmed layout of its own.
    pub fn in_project(&self, here: &Path) -> Vec<PathBuf> {
        let mut runs = self.named_in_project(here, |_| true);
        let own = here.ancestors().find_map(|folder| self.own_run(folder, || true)?.ok());
        runs.extend(own.map(|run| run.path().to_owned()).filter(|own| !runs.contains(own)));
        runs
    }

    /// An unreadable folder may be a run, so it counts as one.
    fn named_in_project(&self, here: &Path, is_wanted: impl Fn(&OsStr) -> bool) -> Vec<PathBuf> {
        let mut runs = Vec::new();
        for marks in self.layouts.iter().filter_map(|layout| layout.recognise.as_ref()) {
            let Some(under) = &marks.under else { continue };
            let mut runs_folders = here.ancestors().map(|folder| folder.join(under.path()));
            let Some(runs_folder) =
                runs_folders.find(|runs_folder| real().is(FileKind::Folder, runs_folder))
            else {
                continue;
            };
            let wanted = |name: &OsStr| {
                is_wanted(name) && !marks.except.iter().any(|excepted| name == &**excepted)
            };
            if let Fact::Present(entries) = real().entries(&runs_folder, wanted) {
                let folders = entries.iter().map(|entry| runs_folder.join(entry.name));
                runs.extend(folders.filter(|folder| {
                    is_unreadable(folder) || !self.matching_layouts(folder).is_empty()
                }));
            }
        }
        runs
    }

    pub fn open(&self, path: &Path) -> Result<Run, Error> {
        let refuse = |cause: String| Error::Usage(format!("{}: {cause}", text::of_path(path)));
        let path = named_folder(path)?;
        let inside = self.layouts[0]
            .recognise
            .as_ref()
            .and_then(|marks| marks.inside.as_ref())
            .filter(|_| self.chosen.is_some());
        let path =
            inside.and_then(|inside| named_folder(&path.join(inside.path())).ok()).unwrap_or(path);
        if let Some(own) = self.own_run(&path, || !self.matching_layouts(&path).is_empty()) {
            return own;
        }
        let layout = match self.matching_layouts(&path)[..] {
            [only] => only.clone(),
            _ if real().is_unresponsive(&path) => return Err(Error::Unresponsive(path)),
            [] if self.chosen.is_some() => self.layouts[0].clone(),
            [] => {
                return Err(refuse(format!(
                    "this folder has no layout yet. For a queue or a file of jobs, run `health init {}` first, and if that finds nothing, again once a worker has done an item; or name a layout with --layout. {OTHER_WAYS}",
                    text::quoted(&text::of_path(&path))
                )));
            }
            ref several => {
                let names = text::joined(several.iter().map(|layout| &layout.name), ", ");
                return Err(refuse(format!(
                    "several layouts fit: {names}; choose one with --layout"
                )));
            }
        };
        Ok(self.run(path, layout))
    }

    fn run(&self, path: PathBuf, layout: Arc<Layout>) -> Run {
        with_journal_location(Run::new(path, layout, self.chosen.as_deref()))
    }

    /// Returns `None` if the folder is not a run. `folder` must be canonical.
    pub fn recognise_during_search(
        &self,
        folder: &Path,
        entries: &Listing,
    ) -> Option<Result<Run, Error>> {
        let builtin = self.recognise_by_marks(folder, entries);
        let has_own = entries.iter().any(|entry| entry.name == OWN_LAYOUT_FILE);
        has_own.then(|| self.own_run(folder, || builtin.is_some())).flatten().or(builtin)
    }

    fn recognise_by_marks(&self, folder: &Path, entries: &Listing) -> Option<Result<Run, Error>> {
        let marks = || self.layouts.iter().filter_map(|layout| layout.recognise.as_ref());
        if marks().next().is_none() {
            return Some(Ok(self.run(folder.to_owned(), self.layouts[0].clone())));
        }
        let purpose = Purpose::Search(entries);
        let candidates = candidates(&self.layouts, self.chosen.is_some(), folder, purpose);
        if candidates.is_empty() || marks().any(|marks| is_excepted(marks, folder)) {
            return None;
        }
        let was_unresponsive = real().is_unresponsive(folder);
        match recognise(real(), &candidates, folder, purpose)[..] {
            [] => (!was_unresponsive && real().is_unresponsive(folder))
                .then(|| Err(Error::Unresponsive(folder.to_owned()))),
            [only] => Some(Ok(self.run(folder.to_owned(), only.clone()))),
            _ => Some(self.open(folder)),
        }
    }

    fn matching_layouts(&self, folder: &Path) -> Vec<&Arc<Layout>> {
        recognise(
            real(),
            &candidates(&self.layouts, self.chosen.is_some(), folder, Purpose::Named),
            folder,
            Purpose::Named,
        )
    }
}

fn is_unreadable(folder: &Path) -> bool {
    real().list(folder, &|_| false).is_err_and(|error| {
        matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::TimedOut)
    })
}

/// The canonical path of a folder that the operator named, if it can be listed.
pub(crate) fn named_folder(path: &Path) -> Result<PathBuf, Error> {
    let listed =
        real().resolve(path).and_then(|folder| real().list(&folder, &|_| false).map(|_| folder));
    listed.map_err(|error| match error.kind() {
        ErrorKind::TimedOut => Error::Unresponsive(std::path::absolute(path).unwrap_or_default()),
        _ => Error::Usage(format!("{}: {error}", text::of_path(path))),
    })
}

/// For a file, its folder and its name.
pub(crate) fn folder_and_file(target: &Path) -> Result<(PathBuf, Option<PathBuf>), Error> {
    match real().resolve(target).ok().filter(|path| real().is(FileKind::File, path)) {
        Some(file) => {
            Ok((named_folder(file.parent().unwrap_or(&file))?, file.file_name().map(PathBuf::from)))
        }
        None => Ok((named_folder(target)?, None)),
    }
}

fn error_listing_runs(problem: &str, runs: &[PathBuf]) -> Error {
    let names = runs.iter().filter_map(|run| run.file_name());
    let names = text::joined(names.map(|name| text::of_path(name.as_ref())), ", ");
    Error::Usage(if runs.is_empty() {
        format!(
            "{problem}, and none is found from this folder; give the path of a run. {OTHER_WAYS}"
        )
    } else {
        format!("{problem}. Runs here: {names}")
    })
}

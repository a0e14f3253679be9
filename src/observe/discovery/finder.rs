//! Finds runs, and recognises their layouts.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::journal_location::with_journal_location;
use super::layouts::named_layout;
use super::recognise::{Purpose, candidates, is_excepted, recognise};
use crate::base::{Error, Fact, text};
use crate::layout::{self, Layout, Used};
use crate::model::Run;
use crate::sys::{FileKind, Listing, real};

/// A hint appended to "no run found" messages.
pub(crate) const OTHER_WAYS: &str = "`health sweep` finds what dead programs have left in any folder, and `health layouts` lists the layouts";

/// Finds runs among a set of layouts.
pub(crate) struct Finder {
    layouts: Vec<Arc<Layout>>,
    /// The operator's `--layout` argument, if any.
    chosen: Option<String>,
}

impl Finder {
    pub fn builtin() -> Self {
        Self { layouts: layout::builtin_that_find_runs(), chosen: None }
    }

    /// If a layout is chosen, any folder that the operator names counts as a run of it.
    pub fn new(chosen: Option<&Path>) -> Result<Self, Error> {
        Ok(match chosen.map(named_layout).transpose()? {
            Some((layout, argument)) => Self { layouts: vec![layout], chosen: Some(argument) },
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
        };
        usual.find_among_all(wanted, here).or_else(|error| match error {
            Error::Usage(_) => self.find_among_all(wanted, here),
            other => Err(other),
        })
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
        match (enclosing.find(|folder| !self.matching_layouts(folder).is_empty()), &runs[..]) {
            (Some(folder), _) => self.open(folder),
            (None, [only]) => self.open(only),
            (None, []) if self.chosen.is_some() => self.open(here),
            (None, []) => Err(error_listing_runs("no run was named", &runs)),
            (None, _) => Err(error_listing_runs("there are several runs, so name one", &runs)),
        }
    }

    /// For each layout, the runs of the nearest project at or above `here`.
    pub fn in_project(&self, here: &Path) -> Vec<PathBuf> {
        self.named_in_project(here, |_| true)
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
        let layout = match self.matching_layouts(&path)[..] {
            [only] => only.clone(),
            _ if real().is_unresponsive(&path) => return Err(Error::Unresponsive(path)),
            [] if self.chosen.is_some() => self.layouts[0].clone(),
            [] => {
                return Err(refuse(format!(
                    "this folder is not a run of any known layout; name one with --layout. {OTHER_WAYS}"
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

//! Finds runs, and recognises their layouts.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Store;
use super::marks::{fits, has, is_under};
use crate::base::{Error, Fact, text};
use crate::layout::{self, JOURNAL_FOLDER, Layout, Recognise};
use crate::model::Run;

use crate::sys::{FileKind, real};

/// Finds runs among a set of layouts.
pub(crate) struct Finder {
    layouts: Vec<Arc<Layout>>,
    /// The word by which the operator chose the one layout.
    chosen: Option<String>,
}

impl Finder {
    pub fn builtin() -> Self {
        Self { layouts: layout::builtin().to_vec(), chosen: None }
    }

    /// With a chosen layout, any folder that is named is a run of it.
    pub fn new(chosen: Option<&Path>) -> Result<Self, Error> {
        Ok(match chosen.map(super::layouts::named_layout).transpose()? {
            Some((layout, word)) => Self { layouts: vec![layout], chosen: Some(word) },
            None => Self::builtin(),
        })
    }

    pub fn layouts(&self) -> &[Arc<Layout>] {
        &self.layouts
    }

    /// A path, a name in the nearest project, or with neither the run that `here` implies.
    pub fn find(&self, wanted: Option<&Path>, here: &Path) -> Result<Run, Error> {
        let Some(wanted) = wanted else {
            return self.implied(here);
        };
        let path = here.join(wanted);
        let as_path = self.open(&path);
        let is_bare_name = wanted.file_name() == Some(wanted.as_os_str());
        if as_path.is_ok() || !is_bare_name {
            return as_path;
        }
        // Only that name is looked at, since another run may lie on a mount that hangs.
        let named = self.named_in_project(here, |name| name == wanted);
        match &named[..] {
            [only] => self.open(only),
            [] if real().exists(&path) => as_path,
            [] => {
                let name = text::of_path(wanted);
                Err(choice(&format!("no run is named `{name}`"), &self.in_project(here)))
            }
            _ => {
                let paths = text::joined(named.iter().map(|run| text::of_path(run)), ", ");
                Err(Error::Usage(format!("several runs have that name; give a path: {paths}")))
            }
        }
    }

    fn implied(&self, here: &Path) -> Result<Run, Error> {
        let runs = self.in_project(here);
        if let Some(around) = runs.iter().find(|run| here.starts_with(run)) {
            return self.open(around);
        }
        // A project's own root may hold a `state.json` that has nothing to do with its runs.
        let holds_the_runs = |folder: &Path| runs.iter().any(|run| run.starts_with(folder));
        let mut around = here.ancestors().take_while(|folder| !holds_the_runs(folder));
        match (around.find(|folder| !self.fitting(folder).is_empty()), &runs[..]) {
            (Some(folder), _) => self.open(folder),
            (None, [only]) => self.open(only),
            (None, []) if self.chosen.is_some() => self.open(here),
            (None, []) => Err(choice("no run was named", &runs)),
            (None, _) => Err(choice("there are several runs, so name one", &runs)),
        }
    }

    /// For each layout, the runs of the nearest project at or above `here`.
    pub fn in_project(&self, here: &Path) -> Vec<PathBuf> {
        self.named_in_project(here, |_| true)
    }

    /// A folder there that cannot be read may be a run, and so counts as one.
    fn named_in_project(&self, here: &Path, is_wanted: impl Fn(&OsStr) -> bool) -> Vec<PathBuf> {
        let mut runs = Vec::new();
        for recognise in self.layouts.iter().filter_map(|layout| layout.recognise.as_ref()) {
            let Some(under) = &recognise.under else { continue };
            let mut homes = here.ancestors().map(|folder| folder.join(under.path()));
            let Some(home) = homes.find(|home| real().is(FileKind::Folder, home)) else { continue };
            let wanted = |name: &std::ffi::OsStr| {
                is_wanted(name) && !recognise.except.iter().any(|excepted| name == &**excepted)
            };
            if let Fact::Present(entries) = real().entries(&home, wanted) {
                let folders = entries.into_iter().map(|entry| home.join(entry.name));
                runs.extend(
                    folders.filter(|folder| is_closed(folder) || !self.fitting(folder).is_empty()),
                );
            }
        }
        runs
    }

    pub fn open(&self, path: &Path) -> Result<Run, Error> {
        let refuse = |cause: String| Error::Usage(format!("{}: {cause}", text::of_path(path)));
        let path = named_folder(path)?;
        let layout = match self.fitting(&path)[..] {
            [only] => only.clone(),
            _ if real().is_unresponsive(&path) => return Err(Error::Unresponsive(path)),
            [] if self.chosen.is_some() => self.layouts[0].clone(),
            [] => {
                return Err(refuse(
                    "this folder is no run of a known layout; name one with --layout".to_owned(),
                ));
            }
            ref several => {
                let names = text::joined(several.iter().map(|layout| &layout.name), ", ");
                return Err(refuse(format!(
                    "several layouts fit: {names}; choose one with --layout"
                )));
            }
        };
        self.run(path, layout)
    }

    fn run(&self, path: PathBuf, layout: Arc<Layout>) -> Result<Run, Error> {
        let mut run = Run::new(path, layout, self.chosen.as_deref());
        // An earlier release kept it in the run whatever the layout said.
        if run.layout().keeps_journal_outside()
            && !real().exists(&run.place_of(JOURNAL_FOLDER.as_ref()))
        {
            run.outside_journal = Some(Store::at(None)?.journal_of(run.path()));
        }
        Ok(run)
    }

    /// For a folder met in a search, which is canonical. None if it is no run.
    pub fn come_across(&self, folder: &Path) -> Option<Result<Run, Error>> {
        let mut marks = self.layouts.iter().filter_map(|layout| layout.recognise.as_ref());
        let home = marks.find(|marks| is_under(marks, folder));
        if home.is_some_and(|marks| marks.except.iter().any(|name| folder.ends_with(name))) {
            return None;
        }
        let fitting = self.fitting(folder);
        // Many a folder has a `state.json`, so away from home one such mark makes no run.
        let is_plausible = |marks: &Recognise| {
            !marks.fallback || marks.any.iter().filter(|mark| has(real(), folder, mark)).count() > 1
        };
        match fitting[..] {
            [] if self.layouts.iter().all(|layout| layout.recognise.is_none()) => {
                Some(self.run(folder.to_owned(), self.layouts[0].clone()))
            }
            [] => None,
            [only] => (home.is_some() || only.recognise.as_ref().is_some_and(is_plausible))
                .then(|| self.run(folder.to_owned(), only.clone())),
            _ => Some(self.open(folder)),
        }
    }

    fn fitting(&self, folder: &Path) -> Vec<&Arc<Layout>> {
        let fitting = |fallback: bool| -> Vec<&Arc<Layout>> {
            let is_due = |layout: &&Arc<Layout>| {
                layout.recognise.as_ref().is_some_and(|marks| marks.fallback == fallback)
            };
            self.layouts
                .iter()
                .filter(is_due)
                .filter(|layout| fits(real(), layout, folder))
                .collect()
        };
        Some(fitting(false)).filter(|layouts| !layouts.is_empty()).unwrap_or_else(|| fitting(true))
    }
}

fn is_closed(folder: &Path) -> bool {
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

fn choice(problem: &str, runs: &[PathBuf]) -> Error {
    let names = runs.iter().filter_map(|run| run.file_name());
    let names = text::joined(names.map(|name| text::of_path(name.as_ref())), ", ");
    Error::Usage(if runs.is_empty() {
        format!("{problem}, and none is found from this folder; give the path of a run")
    } else {
        format!("{problem}. Runs here: {names}")
    })
}

//! One run of a pipeline, and how it is found.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::fact::Fact;
use crate::layout::{self, Layout, OWN_FOLDER, Pattern};
use crate::observe::matching;
use crate::sys::read;
use crate::{Error, text};

/// A folder that holds a pipeline's state, with the layout that describes it.
#[derive(Debug, Clone)]
pub struct Run {
    path: PathBuf,
    name: String,
    layout: Arc<Layout>,
    /// The words by which a command finds this run again; none if its path is not UTF-8.
    reference: Option<Vec<String>>,
}

impl Run {
    /// Opens the run at `path`, with the built-in layout that fits it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Finder::builtin().open(path.as_ref())
    }

    /// The absolute path, with symlinks resolved.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The name of the run's folder.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The layout that describes the run.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(crate) fn own_folder(&self) -> PathBuf {
        self.path.join(OWN_FOLDER)
    }

    /// The folder from which the pipeline's scripts are started, if the run is in its usual place.
    pub(crate) fn project(&self) -> Option<&Path> {
        let under = self.layout.recognise.as_ref()?.under.as_ref()?.path();
        let parent = self.path.parent().filter(|parent| parent.ends_with(under))?;
        parent.ancestors().nth(under.components().count())
    }

    /// `health BEFORE… RUN FLAGS…`, quoted for a shell.
    pub(crate) fn command(&self, before: &[&str], flags: &[String]) -> Option<String> {
        let rest = self.reference.as_ref()?.iter().chain(flags);
        let words = std::iter::once("health").chain(before.iter().copied());
        let words = words.chain(rest.map(String::as_str));
        Some(text::joined(words.map(text::quoted), " "))
    }

    /// Fills `{run}` in a layout's advice.
    pub(crate) fn advice(&self, template: &str) -> String {
        template.replace("{run}", &text::quoted(&text::of_path(&self.path)))
    }

    /// Has printed commands use `word`, which finds this run from the current folder.
    pub(crate) fn called(mut self, word: &str) -> Self {
        if let Some(reference) = &mut self.reference {
            reference[0] = word.to_owned();
        }
        self
    }
}

/// Finds runs among a set of layouts.
pub(crate) struct Finder {
    layouts: Vec<Arc<Layout>>,
}

impl Finder {
    pub fn builtin() -> Self {
        Self { layouts: layout::builtin().to_vec() }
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
        let runs = self.in_project(here);
        let named: Vec<&PathBuf> = runs.iter().filter(|run| run.ends_with(wanted)).collect();
        match named[..] {
            [only] => self.open(only),
            [] if path.exists() => as_path,
            [] => {
                let name = text::of_path(wanted);
                Err(choice(&format!("no run is named `{name}`"), &runs))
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
            (None, []) => Err(choice("no run was named", &runs)),
            (None, _) => Err(choice("there are several runs, so name one", &runs)),
        }
    }

    /// For each layout, the runs of the nearest project at or above `here`.
    pub fn in_project(&self, here: &Path) -> Vec<PathBuf> {
        let mut runs = Vec::new();
        for recognise in self.layouts.iter().filter_map(|layout| layout.recognise.as_ref()) {
            let Some(under) = &recognise.under else { continue };
            let mut homes = here.ancestors().map(|folder| folder.join(under.path()));
            let Some(home) = homes.find(|home| home.is_dir()) else { continue };
            let wanted =
                |name: &std::ffi::OsStr| !recognise.except.iter().any(|own| name == &**own);
            if let Fact::Present(entries) = read::entries(&home, wanted) {
                let folders = entries.into_iter().map(|entry| home.join(entry.name));
                runs.extend(folders.filter(|folder| !self.fitting(folder).is_empty()));
            }
        }
        runs
    }

    pub fn open(&self, path: &Path) -> Result<Run, Error> {
        let refuse = |cause: String| Error::Usage(format!("{}: {cause}", text::of_path(path)));
        let path = path.canonicalize().map_err(|error| refuse(error.to_string()))?;
        std::fs::read_dir(&path).map_err(|error| refuse(error.to_string()))?;
        let layout = match self.fitting(&path)[..] {
            [only] => only.clone(),
            [] => return Err(refuse("this folder is no run of a known layout".to_owned())),
            ref several => {
                let names = text::joined(several.iter().map(|layout| &layout.name), ", ");
                return Err(refuse(format!("several layouts fit: {names}")));
            }
        };
        Ok(Run {
            name: text::of_path(path.file_name().map_or(&path, Path::new)),
            reference: path.to_str().map(|_| vec![text::of_path(&path)]),
            path,
            layout,
        })
    }

    fn fitting(&self, folder: &Path) -> Vec<&Arc<Layout>> {
        let has = |pattern: &Pattern| !matching(folder, pattern).paths.is_empty();
        let fitting = |fallback: bool| -> Vec<&Arc<Layout>> {
            let fits = |layout: &&Arc<Layout>| {
                layout.recognise.as_ref().is_some_and(|marks| {
                    marks.fallback == fallback
                        && (marks.any.is_empty() || marks.any.iter().any(has))
                        && marks.all.iter().all(has)
                })
            };
            self.layouts.iter().filter(fits).collect()
        };
        Some(fitting(false)).filter(|own| !own.is_empty()).unwrap_or_else(|| fitting(true))
    }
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

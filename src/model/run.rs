//! One run of a pipeline.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::{Error, text};
use crate::layout::{DOCTOR_FOLDER, JOURNAL_FOLDER, Layout};

/// A folder that holds a pipeline's state, with the layout that describes it.
#[derive(Debug, Clone)]
pub struct Run {
    path: PathBuf,
    name: String,
    layout: Arc<Layout>,
    /// The argument by which a command finds this run again. None if its path is not UTF-8.
    pub(crate) argument: Option<String>,
    /// The operator's `--layout`. If it is set, the folder may not be a run of that layout at all.
    pub(crate) chosen_layout: Option<String>,
    /// The journal's folder, if it is outside the run.
    pub(crate) outside_journal: Option<PathBuf>,
    pub(crate) swept: Option<Arc<SweepOrigin>>,
    pub(crate) origin: Origin,
}

/// Where a run's layout comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Origin {
    /// It is built in, or the operator has named its file.
    Given,
    /// The folder's own `health.yaml`, as this user has confirmed it.
    Own,
    /// The same file before that, or after a change.
    Unconfirmed,
    /// A guess, for the whole folder or for this file in it.
    Guessed(Option<PathBuf>),
}

/// How a sweep found a run.
#[derive(Debug)]
pub(crate) struct SweepOrigin {
    /// The folder that the operator named.
    pub top: PathBuf,
    /// The entries that the walk found for the layout's rules. `None` for a pipeline's run, whose
    /// files move and so are listed again.
    pub entries: Option<Vec<PathBuf>>,
}

impl Run {
    /// `path` must be canonical. `chosen` is the operator's `--layout` argument.
    pub(crate) fn new(path: PathBuf, layout: Arc<Layout>, chosen: Option<&str>) -> Self {
        Self {
            name: text::of_path(path.file_name().map_or(&path, Path::new)),
            argument: path.to_str().map(|_| text::of_path(&path)),
            path,
            layout,
            chosen_layout: chosen.map(String::from),
            outside_journal: None,
            swept: None,
            origin: Origin::Given,
        }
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

    pub(crate) fn shared_layout(&self) -> Arc<Layout> {
        self.layout.clone()
    }

    /// Whether its layout may repair, start or end anything.
    pub(crate) fn is_trusted(&self) -> bool {
        matches!(self.origin, Origin::Given | Origin::Own)
    }

    pub(crate) fn require_trust(&self) -> Result<(), Error> {
        let folder = text::quoted(&text::of_path(&self.path));
        let refusal = || match self.origin {
            Origin::Guessed(_) => format!(
                "the layout of {folder} is a guess, which only serves a diagnosis. `health init {folder}` writes it down"
            ),
            _ => format!(
                "the health.yaml of {folder} only serves a diagnosis until you have confirmed it. Read it, and run `health init {folder}`"
            ),
        };
        self.is_trusted().then_some(()).ok_or_else(|| Error::Usage(refusal()))
    }

    pub(crate) fn doctor_folder(&self) -> PathBuf {
        self.path.join(DOCTOR_FOLDER)
    }

    /// Resolves a path that is relative to the run. A journal path may resolve to outside the run.
    pub(crate) fn place_of(&self, path: &Path) -> PathBuf {
        match self.outside_journal.as_ref().zip(path.strip_prefix(JOURNAL_FOLDER).ok()) {
            Some((journal, rest)) => journal.join(rest),
            None => self.path.join(path),
        }
    }

    /// The folder from which the pipeline's scripts are started, if the run is in its usual place.
    pub(crate) fn project(&self) -> Option<&Path> {
        let under = self.layout.recognise.as_ref()?.under.as_ref()?.path();
        let parent = self.path.parent().filter(|parent| parent.ends_with(under))?;
        parent.ancestors().nth(under.components().count())
    }

    /// Fills `{run}` in a layout's advice.
    pub(crate) fn advice(&self, template: &str) -> String {
        template.replace("{run}", &text::quoted(&text::of_path(&self.path)))
    }

    /// Makes printed commands refer to the run as `word`, which must find it from the current
    /// folder.
    pub(crate) fn called(mut self, word: &str) -> Self {
        self.argument = self.argument.map(|_| word.to_owned());
        self
    }
}

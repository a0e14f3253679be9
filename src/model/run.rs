//! One run of a pipeline.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::text;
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

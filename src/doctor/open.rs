//! Opens a run by its path.

use std::path::Path;

use crate::base::Error;
use crate::model::Run;
use crate::observe::Finder;

impl Run {
    /// Opens the run at `path`, with its own `health.yaml` or the built-in layout that fits it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Finder::builtin().open(path.as_ref())
    }

    /// Like `open`. Where no layout fits, or `path` is a file of jobs, it guesses one, which only serves a diagnosis.
    pub fn open_or_guess(path: impl AsRef<Path>) -> Result<Self, Error> {
        Finder::builtin()
            .find_or_guess(Some(&std::path::absolute(path).unwrap_or_default()), Path::new(""))
    }

    /// Opens the run at `path` with a built-in layout by its name, or with a layout file.
    pub fn open_as(path: impl AsRef<Path>, layout: impl AsRef<Path>) -> Result<Self, Error> {
        Finder::new(Some(layout.as_ref()))?.open(path.as_ref())
    }
}

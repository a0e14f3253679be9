//! Opens a run by its path.

use std::path::Path;

use crate::base::Error;
use crate::model::Run;
use crate::observe::Finder;

impl Run {
    /// Opens the run at `path`, with the built-in layout that fits it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Finder::builtin().open(path.as_ref())
    }

    /// Opens the run at `path` with a built-in layout by its name, or with a layout file.
    pub fn open_as(path: impl AsRef<Path>, layout: impl AsRef<Path>) -> Result<Self, Error> {
        Finder::new(Some(layout.as_ref()))?.open(path.as_ref())
    }
}

//! The locks that the doctor takes before it changes a queue or the state file.

use serde::Deserialize;

use super::RunPath;
use super::word_or_map::WordOrMap;

/// The path of a mkdir lock, or `{flock: PATH}`.
#[derive(Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(from = "WordOrMap<RunPath, Flock>")]
pub(crate) enum WriteLock {
    Folder(RunPath),
    Kernel(RunPath),
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Flock {
    /// The file that workers lock with flock or fcntl. It may be the state file itself.
    flock: RunPath,
}

impl From<WordOrMap<RunPath, Flock>> for WriteLock {
    fn from(given: WordOrMap<RunPath, Flock>) -> Self {
        match given {
            WordOrMap::Word(path) => Self::Folder(path),
            WordOrMap::Map(Flock { flock }) => Self::Kernel(flock),
        }
    }
}

impl WriteLock {
    pub fn path(&self) -> &std::path::Path {
        let (Self::Folder(path) | Self::Kernel(path)) = self;
        path.path()
    }
}

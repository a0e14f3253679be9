//! The folder of one stage of a queue.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{Pattern, RunPath, braces};

/// A path from the run's folder. With `*` or `{a,b}`, it stands for each folder that it matches.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
pub(crate) struct QueueFolder {
    written: RunPath,
    pub pattern: Option<Pattern>,
}

impl QueueFolder {
    /// As it is written, with any wildcard.
    pub fn path(&self) -> &Path {
        self.written.path()
    }

    pub fn matches(&self, folder: &Path) -> bool {
        self.path() == folder
            || self.pattern.as_ref().is_some_and(|pattern| pattern.matches(folder))
    }

    /// Folders that it stands for.
    pub fn samples(&self) -> Vec<PathBuf> {
        self.pattern
            .as_ref()
            .map_or_else(|| vec![self.path().to_owned()], |pattern| pattern.samples().collect())
    }

    /// The folders that a run must have for it.
    pub fn bases(&self) -> Vec<PathBuf> {
        self.pattern
            .as_ref()
            .map_or_else(|| vec![self.path().to_owned()], |pattern| pattern.bases().collect())
    }
}

impl TryFrom<String> for QueueFolder {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // `?` and `[` alone are plain, as they have always been here.
        let is_pattern = text.contains('*') || braces::expanded(&text)?.len() > 1;
        Ok(Self {
            pattern: is_pattern.then(|| text.clone().try_into()).transpose()?,
            written: text.try_into()?,
        })
    }
}

impl fmt::Display for QueueFolder {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.written.fmt(out)
    }
}

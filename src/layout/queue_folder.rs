//! The folder of one stage of a queue.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{ItemPath, Pattern, RunPath, braces};

/// A path from the run's folder. With `*` or `{a,b}`, it stands for each folder that it matches.
/// With `{id}`, it is the path that each item has at this stage.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
pub(crate) struct QueueFolder {
    written: RunPath,
    pub pattern: Option<Pattern>,
    pub item_path: Option<ItemPath>,
}

impl QueueFolder {
    /// The path as written, including wildcards.
    pub fn path(&self) -> &Path {
        self.written.path()
    }

    pub fn matches(&self, folder: &Path) -> bool {
        self.path() == folder
            || self.pattern.as_ref().is_some_and(|pattern| pattern.matches(folder))
    }

    /// Examples of matching folders.
    pub fn samples(&self) -> Vec<PathBuf> {
        self.pattern
            .as_ref()
            .map_or_else(|| vec![self.path().to_owned()], |pattern| pattern.samples().collect())
    }

    /// The folders that must exist in a run for this stage.
    pub fn bases(&self) -> Vec<PathBuf> {
        let pattern = self.pattern.as_ref().or(self.item_path.as_ref().map(|path| &path.pattern));
        pattern.map_or_else(|| vec![self.path().to_owned()], |pattern| pattern.bases().collect())
    }
}

impl TryFrom<String> for QueueFolder {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // Without `*` or braces, `?` and `[` are literal.
        let is_pattern = text.contains('*') || braces::expanded(&text)?.len() > 1;
        // A checklist's mark for work in progress.
        let written = RunPath::try_from(if text == "~" { "./~".to_owned() } else { text.clone() })?;
        let item_path = ItemPath::parse(written.as_str())?;
        let is_pattern = is_pattern && item_path.is_none();
        Ok(Self { item_path, pattern: is_pattern.then(|| text.try_into()).transpose()?, written })
    }
}

impl fmt::Display for QueueFolder {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.written.fmt(out)
    }
}

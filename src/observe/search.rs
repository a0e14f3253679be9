//! Every run below some folders, examined side by side.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::Finder;
use crate::base::{Error, text};
use crate::layout::DOCTOR_FOLDER;
use crate::model::Run;

const DEEPEST: usize = 32;

/// Large, and never the place of a run.
const NOT_SEARCHED: [&str; 5] = [DOCTOR_FOLDER, ".git", "node_modules", ".venv", ".snakemake"];

/// By path. An error says why a folder that should be a run cannot be examined.
pub(crate) type FoundRuns = BTreeMap<PathBuf, Result<Run, Error>>;

/// With no folders, it searches the current one. No symlink is followed below them.
pub(crate) fn search_runs(finder: &Finder, folders: &[PathBuf]) -> Result<FoundRuns, Error> {
    let mut found = FoundRuns::new();
    for folder in
        folders.iter().map(PathBuf::as_path).chain(folders.is_empty().then_some(Path::new(".")))
    {
        let top = folder.canonicalize().and_then(|top| top.read_dir().map(|_| top));
        let top =
            top.map_err(|error| Error::Usage(format!("{}: {error}", text::of_path(folder))))?;
        let mut walk = WalkDir::new(top).max_depth(DEEPEST).into_iter();
        while let Some(entry) = walk.next() {
            let Some(entry) = entry.ok().filter(|entry| entry.file_type().is_dir()) else {
                continue;
            };
            // Inside a run only dot folders are searched, such as a project's `.planning`.
            let is_in_run = entry.path().parent().is_some_and(|parent| found.contains_key(parent));
            let is_dotted = entry.file_name().as_encoded_bytes().starts_with(b".");
            if entry.depth() > 0
                && ((is_in_run && !is_dotted)
                    || NOT_SEARCHED.iter().any(|name| entry.file_name() == *name))
            {
                walk.skip_current_dir();
            } else if let Some(run) = finder.come_across(entry.path()) {
                found.insert(entry.into_path(), run);
            }
        }
    }
    Ok(found)
}

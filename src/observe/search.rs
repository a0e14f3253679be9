//! Every run below some folders, examined side by side.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::Finder;
use crate::base::{Error, text};
use crate::layout::DOCTOR_FOLDER;
use crate::model::Run;
use crate::sys::{FileKind, real};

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
        let top = real().resolve(folder).and_then(|top| real().list(&top, &|_| false).map(|_| top));
        let top =
            top.map_err(|error| Error::Usage(format!("{}: {error}", text::of_path(folder))))?;
        search_below(finder, &top, 0, &mut found);
    }
    Ok(found)
}

fn search_below(finder: &Finder, folder: &Path, depth: usize, found: &mut FoundRuns) {
    let run = finder.come_across(folder);
    let is_run = run.is_some();
    found.extend(run.map(|run| (folder.to_owned(), run)));
    // Inside a run only dot folders are searched, such as a project's `.planning`.
    let is_searched = |name: &OsStr| {
        (!is_run || name.as_encoded_bytes().starts_with(b"."))
            && NOT_SEARCHED.iter().all(|skipped| name != *skipped)
    };
    let entries = real().list(folder, &is_searched).unwrap_or_default();
    for entry in entries.iter().filter(|entry| entry.kind == FileKind::Folder && depth < DEEPEST) {
        search_below(finder, &folder.join(&entry.name), depth + 1, found);
    }
}

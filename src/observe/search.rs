//! Every run below some folders, examined side by side.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::Finder;
use crate::base::{Error, ReadError};
use crate::layout::{DOCTOR_FOLDER, Used};
use crate::model::Run;
use crate::sys::{Entry, FileKind, real};

const DEEPEST: usize = 32;

/// Large or closed, and never the place of a run.
const NOT_SEARCHED: [&str; 6] =
    [DOCTOR_FOLDER, ".git", "node_modules", ".venv", ".snakemake", "lost+found"];

/// By path. An error says why a folder that may hold a run cannot be examined.
pub(crate) type FoundRuns = BTreeMap<PathBuf, Result<Run, Error>>;

/// With no folders, it searches the current one. No symlink is followed below them.
pub(crate) fn search_runs(finder: &Finder, folders: &[PathBuf]) -> FoundRuns {
    let mut found = FoundRuns::new();
    for folder in
        folders.iter().map(PathBuf::as_path).chain(folders.is_empty().then_some(Path::new(".")))
    {
        match super::finder::named_folder(folder) {
            Ok(top) => search_below(finder, &top, 0, &mut found),
            Err(error) => {
                drop(found.insert(std::path::absolute(folder).unwrap_or_default(), Err(error)))
            }
        }
    }
    found
}

fn search_below(finder: &Finder, folder: &Path, depth: usize, found: &mut FoundRuns) {
    let entries =
        match real().list(folder, &|name| NOT_SEARCHED.iter().all(|skipped| name != *skipped)) {
            Ok(entries) => entries,
            Err(error) if error.kind() == ErrorKind::NotFound => return,
            Err(error) => {
                return drop(found.insert(
                    folder.to_owned(),
                    Err(Error::Failed(ReadError::from(error).at(folder).into())),
                ));
            }
        };
    let unanswered =
        || real().is_unresponsive(folder).then(|| Err(Error::Unresponsive(folder.to_owned())));
    let had_hang = real().is_unresponsive(folder);
    let run = finder.come_across(folder).or_else(|| unanswered().filter(|_| !had_hang));
    // Inside a run only dot folders are searched, such as a project's `.planning`.
    let is_run = run.as_ref().is_some_and(|run| match run {
        Ok(run) => run.layout().used() != Some(Used::Last),
        Err(error) => !matches!(error, Error::Unresponsive(_)),
    });
    found.extend(run.map(|run| (folder.to_owned(), run)));
    let is_searched = |entry: &&Entry| {
        entry.kind == FileKind::Folder
            && (!is_run || entry.name.as_encoded_bytes().starts_with(b"."))
    };
    for entry in entries.iter().filter(is_searched).filter(|_| depth < DEEPEST) {
        search_below(finder, &folder.join(&entry.name), depth + 1, found);
    }
}

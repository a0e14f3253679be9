//! Searches folders in parallel for the runs below them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::finder::{Finder, named_folder};
use crate::base::{Error, text};
use crate::layout::Used;
use crate::model::{Origin, Run};
use crate::observe::walk::walker::{Collected, Folder, walk};
use crate::sys::{FileKind, answers_at_once, parallel, real};

/// Folders that are large or unreadable, and never contain a run.
const NOT_SEARCHED: [&str; 5] = [".git", "node_modules", ".venv", ".snakemake", "lost+found"];

/// Runs by path. An error says why a folder that may hold a run cannot be examined.
pub(crate) type FoundRuns = BTreeMap<PathBuf, Result<Run, Error>>;

/// Searches the current folder if `folders` is empty. Symlinks below the folders are not followed.
pub(crate) fn search_runs(finder: &Finder, folders: &[PathBuf]) -> FoundRuns {
    let search = Search { finder, runs: Collected::default(), links: Collected::default() };
    for folder in
        folders.iter().map(PathBuf::as_path).chain(folders.is_empty().then_some(Path::new(".")))
    {
        match named_folder(folder) {
            Ok(top) => walk(real(), &top, (), |folder, ()| search.visit(folder)),
            Err(error) => {
                search.runs.add((std::path::absolute(folder).unwrap_or_default(), Err(error)))
            }
        }
    }
    let mut found = FoundRuns::from_iter(search.runs.take());
    let unfollowed =
        parallel::map(search.links.take(), |link| unfollowed_run(finder, link, &found));
    found.extend(unfollowed.into_iter().flatten());
    found
}

/// Reports a run behind a symlink without examining it, because the link may lead outside the
/// folders that the operator named.
fn unfollowed_run(
    finder: &Finder,
    link: PathBuf,
    found: &FoundRuns,
) -> Option<(PathBuf, Result<Run, Error>)> {
    if !answers_at_once(&link) || !real().is(FileKind::Folder, &link) {
        return None;
    }
    let target = real().resolve(&link).ok()?;
    let runs_folders =
        finder.layouts().iter().filter_map(|layout| layout.recognise.as_ref()?.under.as_ref());
    // The link may be any prefix of a runs folder, such as `.planning` or
    // `.planning/ultra-analyzer`.
    let mut prefixes = runs_folders.flat_map(|runs_folder| {
        runs_folder
            .path()
            .ancestors()
            .filter_map(|prefix| Some((prefix, runs_folder.path().strip_prefix(prefix).ok()?)))
    });
    let holds_runs = prefixes.any(|(prefix, rest)| {
        !prefix.as_os_str().is_empty()
            && link.ends_with(prefix)
            && real().is(FileKind::Folder, &link.join(rest))
    });
    let is_examined =
        found.range(target.clone()..).next().is_some_and(|(run, _)| run.starts_with(&target));
    let is_run = || {
        real()
            .list(&link, &|_| true)
            .is_ok_and(|entries| finder.recognise_during_search(&link, &entries).is_some())
    };
    if is_examined || !(holds_runs || is_run()) {
        return None;
    }
    let cause = format!(
        "{} is a symlink, which a search does not follow; to examine it, name {}",
        text::of_path(&link),
        text::of_path(&target)
    );
    Some((link, Err(Error::Failed(cause))))
}

struct Search<'a> {
    finder: &'a Finder,
    runs: Collected<(PathBuf, Result<Run, Error>)>,
    links: Collected<PathBuf>,
}

impl Search<'_> {
    fn visit<'a>(&self, folder: &Folder<'a>) -> Vec<(Folder<'a>, ())> {
        let path = &folder.path;
        let entries = folder.entries().map_err(|cause| {
            self.runs.add((path.clone(), Err(Error::Failed(cause.at(path).into()))))
        });
        let Ok(Some(entries)) = entries else { return Vec::new() };
        let run = self.finder.recognise_during_search(path, &entries);
        let is_run = run.as_ref().is_some_and(|run| match run {
            Ok(run) => run.layout().used() != Some(Used::Last) && run.origin == Origin::Given,
            Err(error) => !matches!(error, Error::Unresponsive(_)),
        });
        if let Some(run) = run {
            self.runs.add((path.clone(), run));
        }
        let mut subfolders = Vec::new();
        for entry in entries.iter() {
            // Inside a run only dot folders are searched, such as a project's `.planning`.
            let is_searched = || {
                NOT_SEARCHED.iter().all(|skipped| entry.name != *skipped)
                    && (!is_run || entry.name.as_encoded_bytes().starts_with(b"."))
            };
            match entry.kind {
                FileKind::Folder if is_searched() => subfolders.push((folder.listed(entry), ())),
                FileKind::Symlink if is_searched() => self.links.add(path.join(entry.name)),
                _ => {}
            }
        }
        subfolders
    }
}

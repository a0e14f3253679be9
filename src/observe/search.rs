//! Every run below some folders, examined side by side.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::Finder;
use crate::base::{Error, ReadError, text};
use crate::layout::{DOCTOR_FOLDER, Used};
use crate::model::Run;
use crate::sys::{Entry, FileKind, answers_at_once, parallel, real};

const DEEPEST: usize = 32;

/// Large or closed, and never the place of a run.
const NOT_SEARCHED: [&str; 6] =
    [DOCTOR_FOLDER, ".git", "node_modules", ".venv", ".snakemake", "lost+found"];

/// By path. An error says why a folder that may hold a run cannot be examined.
pub(crate) type FoundRuns = BTreeMap<PathBuf, Result<Run, Error>>;

/// With no folders, it searches the current one. No symlink is followed below them.
pub(crate) fn search_runs(finder: &Finder, folders: &[PathBuf]) -> FoundRuns {
    let (found, links) = (Mutex::new(FoundRuns::new()), Mutex::new(Vec::new()));
    for folder in
        folders.iter().map(PathBuf::as_path).chain(folders.is_empty().then_some(Path::new(".")))
    {
        match super::finder::named_folder(folder) {
            Ok(top) => search_below(finder, &top, 0, &found, &links),
            Err(error) => add(&found, &std::path::absolute(folder).unwrap_or_default(), Err(error)),
        }
    }
    let mut found = found.into_inner().unwrap_or_else(PoisonError::into_inner);
    let links = links.into_inner().unwrap_or_else(PoisonError::into_inner);
    let unfollowed = parallel::map(links, |link| unfollowed_run(finder, link, &found));
    found.extend(unfollowed.into_iter().flatten());
    found
}

/// A symlink may lead out of the folders that the operator named, so its run is only named.
fn unfollowed_run(
    finder: &Finder,
    link: PathBuf,
    found: &FoundRuns,
) -> Option<(PathBuf, Result<Run, Error>)> {
    if !answers_at_once(&link) || !real().is(FileKind::Folder, &link) {
        return None;
    }
    let target = real().resolve(&link).ok()?;
    let homes =
        finder.layouts().iter().filter_map(|layout| layout.recognise.as_ref()?.under.as_ref());
    // As `.planning` or `.planning/ultra-analyzer`.
    let mut starts = homes.flat_map(|home| {
        home.path()
            .ancestors()
            .filter_map(|start| Some((start, home.path().strip_prefix(start).ok()?)))
    });
    let holds_runs = starts.any(|(start, rest)| {
        !start.as_os_str().is_empty()
            && link.ends_with(start)
            && real().is(FileKind::Folder, &link.join(rest))
    });
    let is_examined =
        found.range(target.clone()..).next().is_some_and(|(run, _)| run.starts_with(&target));
    if is_examined || !(holds_runs || finder.come_across(&link).is_some()) {
        return None;
    }
    let cause = format!(
        "{} is a symlink, which a search does not follow; to examine it, name {}",
        text::of_path(&link),
        text::of_path(&target)
    );
    Some((link, Err(Error::Failed(cause))))
}

fn add(found: &Mutex<FoundRuns>, folder: &Path, run: Result<Run, Error>) {
    found.lock().unwrap_or_else(PoisonError::into_inner).insert(folder.to_owned(), run);
}

fn search_below(
    finder: &Finder,
    folder: &Path,
    depth: usize,
    found: &Mutex<FoundRuns>,
    links: &Mutex<Vec<PathBuf>>,
) {
    let entries = match real().list_unlinked(folder, &|_| true) {
        Ok(entries) => entries,
        Err(error) if error.kind() == ErrorKind::NotFound => return,
        Err(error) => {
            return add(
                found,
                folder,
                Err(Error::Failed(ReadError::from(error).at(folder).into())),
            );
        }
    };
    let run = finder
        .may_come_across(folder, &entries)
        .then(|| {
            let had_hang = real().is_unresponsive(folder);
            let unanswered = || {
                (!had_hang && real().is_unresponsive(folder))
                    .then(|| Err(Error::Unresponsive(folder.to_owned())))
            };
            finder.come_across(folder).or_else(unanswered)
        })
        .flatten();
    // Inside a run only dot folders are searched, such as a project's `.planning`.
    let is_run = run.as_ref().is_some_and(|run| match run {
        Ok(run) => run.layout().used() != Some(Used::Last),
        Err(error) => !matches!(error, Error::Unresponsive(_)),
    });
    run.into_iter().for_each(|run| add(found, folder, run));
    let is_searched = |entry: &Entry<'_>| {
        depth < DEEPEST
            && NOT_SEARCHED.iter().all(|skipped| entry.name != *skipped)
            && (!is_run || entry.name.as_encoded_bytes().starts_with(b"."))
    };
    let of_kind = |kind| {
        entries
            .iter()
            .filter(move |entry| entry.kind == kind)
            .filter(is_searched)
            .map(|entry| folder.join(entry.name))
    };
    links.lock().unwrap_or_else(PoisonError::into_inner).extend(of_kind(FileKind::Symlink));
    let below: Vec<PathBuf> = of_kind(FileKind::Folder).collect();
    parallel::for_each(&below, |folder| search_below(finder, folder, depth + 1, found, links));
}

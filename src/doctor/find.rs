//! Finds the run, or the runs, that a user means.

pub(crate) use crate::observe::{Finder, FoundRuns, OTHER_WAYS};

use std::path::{Path, PathBuf};

use crate::base::Error;
use crate::model::{Origin, Run};
use crate::observe::{named_folder, search_runs};

/// Finds the run that `wanted` names, relative to the current folder. Printed commands use the
/// run's short name if that resolves to the same run and `is_reserved` does not reject it.
pub(crate) fn find_run(
    finder: &Finder,
    wanted: Option<&Path>,
    is_reserved: fn(&str) -> bool,
) -> Result<Run, Error> {
    let here = std::env::current_dir().unwrap_or_default();
    Ok(with_short_name(finder.find(wanted, &here)?, finder, wanted, is_reserved))
}

/// Like `find_run`, for a diagnosis: where no layout fits, it guesses one.
pub(crate) fn find_or_guess_run(
    finder: &Finder,
    wanted: Option<&Path>,
    is_reserved: fn(&str) -> bool,
) -> Result<Run, Error> {
    let here = std::env::current_dir().unwrap_or_default();
    Ok(with_short_name(finder.find_or_guess(wanted, &here)?, finder, wanted, is_reserved))
}

fn with_short_name(
    run: Run,
    finder: &Finder,
    wanted: Option<&Path>,
    is_reserved: fn(&str) -> bool,
) -> Run {
    let here = std::env::current_dir().unwrap_or_default();
    if run.origin != Origin::Given {
        let relative = run
            .path()
            .strip_prefix(&here)
            .ok()
            .and_then(Path::to_str)
            .map(|path| format!("./{path}"));
        return relative.iter().fold(run, |run, path| run.called(path.trim_end_matches('/')));
    }
    let name = run.name().to_owned();
    let name_resolves = wanted == Some(name.as_ref())
        || finder.find(Some(name.as_ref()), &here).is_ok_and(|other| other.path() == run.path());
    let is_safe_argument = !name.starts_with('-') && !is_reserved(&name);
    if name_resolves && is_safe_argument { run.called(&name) } else { run }
}

/// The runs below some folders.
pub(crate) struct RunSearch {
    pub finder: Finder,
    /// If empty, the current folder is searched, and a run outside it can be named too.
    pub folders: Vec<PathBuf>,
}

impl RunSearch {
    /// Fails if one of the folders does not exist.
    pub fn all(&self) -> Result<FoundRuns, Error> {
        for folder in &self.folders {
            if let Err(error @ Error::Usage(_)) = named_folder(folder) {
                return Err(error);
            }
        }
        Ok(self.all_that_exist())
    }

    /// Ignores missing folders, since they may be removed while a server runs.
    pub fn all_that_exist(&self) -> FoundRuns {
        search_runs(&self.finder, &self.folders)
    }

    /// An error message for each of the folders that cannot be listed.
    #[cfg(feature = "network")]
    pub fn lost_folders(&self) -> Vec<String> {
        self.searched().filter_map(|folder| Some(named_folder(folder).err()?.to_string())).collect()
    }

    #[cfg(feature = "network")]
    pub fn searched(&self) -> impl Iterator<Item = &Path> {
        self.folders
            .iter()
            .map(PathBuf::as_path)
            .chain(self.folders.is_empty().then_some(Path::new(".")))
    }

    /// Finds one run by its name or its path.
    #[cfg(feature = "network")]
    pub fn one(&self, wanted: &str) -> Result<Run, Error> {
        let here = std::env::current_dir().unwrap_or_default();
        if let Some(Ok(run)) =
            self.folders.is_empty().then(|| self.finder.find_or_guess(Some(wanted.as_ref()), &here))
        {
            return Ok(run);
        }
        let path = crate::sys::real().resolve(Path::new(wanted)).unwrap_or_default();
        let runs = self.all()?.into_values().flatten();
        let mut named: Vec<Run> =
            runs.filter(|run| run.name() == wanted || run.path() == path).collect();
        match named.len() {
            1 => Ok(named.remove(0)),
            count => Err(Error::Usage(format!(
                "`{wanted}` names {}; list_runs gives their paths",
                crate::base::text::counted(count, "run")
            ))),
        }
    }
}

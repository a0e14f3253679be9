//! Every run below some folders, examined side by side.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use walkdir::WalkDir;

use crate::base::text;
use crate::finder::Finder;
use crate::layout::DOCTOR_FOLDER;
use crate::probe::ProbeResults;
use crate::report::BROKEN_SUM_EXIT;
use crate::{Error, Report, Run};

const DEEPEST: usize = 32;

/// Large, and never the place of a run.
const NOT_SEARCHED: [&str; 5] = [DOCTOR_FOLDER, ".git", "node_modules", ".venv", ".snakemake"];

/// By path. An error says why a folder that should be a run cannot be examined.
pub(crate) type FoundRuns = BTreeMap<PathBuf, Result<Run, String>>;

#[derive(Debug, Serialize)]
pub(crate) struct Reports {
    pub schema_version: u32,
    pub runs: Vec<Report>,
    #[serde(skip)]
    #[cfg_attr(not(feature = "network"), allow(dead_code, reason = "only `serve` reads it"))]
    pub dependencies: ProbeResults,
}

#[cfg(feature = "network")]
impl Reports {
    pub fn status(&self) -> crate::Status {
        self.runs.iter().map(|report| report.status).max().unwrap_or(crate::Status::Healthy)
    }
}

/// The code of the worst run. 12 wins, and undecided is better than a warning.
pub(crate) fn exit_code(reports: &[Report]) -> u8 {
    let failing = reports.iter().filter(|report| report.exit_code != 0);
    failing
        .max_by_key(|report| (report.exit_code == BROKEN_SUM_EXIT, report.status))
        .map_or(0, |report| report.exit_code)
}

/// With no folders, it searches the current one. No symlink is followed below them.
pub(crate) fn search(finder: &Finder, folders: &[PathBuf]) -> Result<FoundRuns, Error> {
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

//! Finds the processes that have entries of a run open.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::locator::Locator;
use crate::model::{OpenFiles, Run};
use crate::sys::{FileKind, ProcessTable, System};

/// `paths` are relative to the run. A process uses a folder if it stands in it, or has anything in it open.
pub(crate) fn users_of<'a>(
    system: &dyn System,
    run: &Run,
    table: &ProcessTable,
    paths: impl Iterator<Item = &'a Path>,
) -> OpenFiles {
    let paths: HashSet<&Path> = paths.collect();
    let names: HashSet<_> = paths.iter().filter_map(|path| path.file_name()).collect();
    let is_folder = |path: &&Path| {
        system
            .stamp(&run.path().join(path))
            .present()
            .is_some_and(|stamp| stamp.kind == FileKind::Folder)
    };
    let has_folders = paths.iter().any(is_folder);
    let may_match = |file: &&PathBuf| {
        file.iter()
            .rev()
            .take(if has_folders { usize::MAX } else { 1 })
            .any(|name| names.contains(name))
    };
    let locator = Locator::new(system, run);
    let doctor = system.host().doctor_pid;
    let mut open = OpenFiles::default();
    for process in table.iter().filter(|process| !names.is_empty() && process.pid != doctor) {
        let Some(files) = system.open_files_in(table, process) else {
            open.some_are_hidden = true;
            continue;
        };
        open.some_are_shown = true;
        let files = files.iter().chain(&process.cwd).filter(may_match);
        for (file, location) in
            files.filter_map(|file| Some((file, locator.locate_link(process, file)?)))
        {
            if system.writes_to(process.pid, file) {
                open.writers.insert(location.path.clone(), process.pid);
            }
            for path in location.path.ancestors().filter(|path| paths.contains(path)) {
                open.by.entry(path.to_owned()).or_default().push(process.pid);
            }
        }
    }
    open
}

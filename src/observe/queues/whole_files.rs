//! Finds the JSON files of a layout's `parses` that are empty or torn.

use std::path::{Path, PathBuf};

use super::files::FRESH_FOR;
use super::record_files::LARGEST_RECORD_FILE;
use super::state::once_written;
use crate::base::records::{self, RecordPath, Records};
use crate::base::{Fact, ReadError, time};
use crate::model::{FileFacts, Run, TornFile};
use crate::observe::processes::users::users_of;
use crate::observe::walk::matches::matching_each;
use crate::sys::{Scan, System, parallel};

impl FileFacts {
    pub(super) fn find_torn(&mut self, system: &dyn System, run: &Run) {
        let patterns: Vec<_> = run.layout().parses.iter().map(|files| &files.path).collect();
        if patterns.is_empty() {
            return;
        }
        let mut broken: Vec<(usize, PathBuf)> = Vec::new();
        for (rule, matches) in matching_each(system, run.path(), &patterns).into_iter().enumerate()
        {
            self.unparsed = self.unparsed.take().or(matches.unsearched.into_iter().next());
            let if_broken = |path: PathBuf| {
                matches!(parse(system, &run.path().join(&path)), Fact::Unreadable(_))
                    .then_some((rule, path))
            };
            broken.extend(parallel::map(matches.paths, if_broken).into_iter().flatten());
        }
        if broken.is_empty() {
            return;
        }
        // A file that is still broken after a scan in which nobody wrote it has lost its writer.
        let in_use = users_of(
            system,
            run,
            &system.processes(Scan::All),
            broken.iter().map(|(_, path)| path.as_path()),
        );
        for (rule, path) in broken.iter().filter(|(_, path)| !in_use.writers.contains_key(path)) {
            let full = run.path().join(path);
            let Fact::Unreadable(cause) = once_written(system, &full, || parse(system, &full))
            else {
                continue;
            };
            if !cause.may_be_torn() {
                self.unparsed.get_or_insert(cause.at(path));
                continue;
            }
            let is_fresh = system
                .stamp(&full)
                .present()
                .is_some_and(|stamp| time::age(stamp.modified, system.now()) < FRESH_FOR);
            self.torn.push(TornFile { rule: *rule, problem: cause.at(path), is_fresh });
        }
    }
}

/// A folder that the pattern matches counts as absent.
fn parse(system: &dyn System, file: &Path) -> Fact<()> {
    match system.bytes(file, LARGEST_RECORD_FILE) {
        Fact::Unreadable(ReadError::NotAFile(_)) => Fact::Absent,
        bytes => bytes.and_then(|bytes| parse_as(file, bytes)),
    }
}

/// As JSON or as JSON lines, by the name of `file`.
pub(super) fn parse_as(file: &Path, bytes: Vec<u8>) -> Result<(), ReadError> {
    let lines = RecordPath::try_from("*".to_owned()).ok().filter(|_| records::has_lines(file));
    Records::parse(bytes, lines.as_ref(), lines.is_some()).map(drop)
}

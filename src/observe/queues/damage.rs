//! Finds a queue's files that are torn or lost, and the copies that can replace them.

use std::path::Path;

use super::checkpoints::Restorable;
use super::state::writer_of;
use crate::base::ReadError;
use crate::model::{DamagedFile, Folders, QueueState, Run};
use crate::sys::System;

/// A file that a process is writing does not count.
pub(crate) fn damaged_files(
    system: &dyn System,
    run: &Run,
    queue_state: &QueueState,
) -> Vec<DamagedFile> {
    let layout = run.layout();
    let kept = || Restorable::kept_of(layout).filter(|kept| kept.queue.is_some());
    let damaged = |(queue, folders): (usize, &Folders)| {
        let problem = folders.unreadable().filter(|_| !layout.queues[queue].has_folders())?;
        let restorable = kept().find(|kept| kept.file == problem.path);
        let copy = restorable.as_ref().and_then(|kept| kept.newest_valid_copy(system, run));
        let is_gone = problem.cause == ReadError::Missing && restorable.is_some();
        (problem.cause.may_be_torn() || is_gone || copy.is_some()).then(|| DamagedFile {
            path: problem.path,
            can_be_restored: restorable.is_some(),
            copy,
            lost_entries: None,
        })
    };
    let mut files: Vec<_> = queue_state.queues.iter().enumerate().filter_map(damaged).collect();
    let has_no_writer = |path: &Path| writer_of(system, run, path).is_none();
    files.retain(|file| has_no_writer(&file.path));
    for list in kept() {
        // Its writer may also have finished during the scan.
        let lost = || list.lost_entries(system, run);
        if let Some(count) = lost().filter(|_| has_no_writer(&list.file)).and_then(|_| lost()) {
            files.retain(|file| file.path != list.file);
            files.push(DamagedFile {
                can_be_restored: true,
                copy: list.newest_valid_copy(system, run),
                lost_entries: Some(count),
                path: list.file,
            });
        }
    }
    files
}

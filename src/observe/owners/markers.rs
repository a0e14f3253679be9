//! Relates a lock or a claim to its item, in a queue whose stages are paths with `{id}`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::SystemTime;

use foldhash::HashSet;

use super::entry::Candidate;
use crate::base::{ReadError, Unreadable};
use crate::layout::{Family, Stage};
use crate::model::Run;
use crate::observe::queues::id_lists;
use crate::sys::{Stamp, System, names};

impl Candidate<'_> {
    /// The queue and the id, if the path is an item's `in_progress`.
    pub(super) fn claim_mark(&self) -> Option<(usize, OsString)> {
        let (queue, mark) = self.run.layout().mark_at(self.path)?;
        (mark.stage == Stage::InProgress).then(|| (queue, names::from_bytes(mark.id)))
    }

    /// Such a claim is meant to stay. Without it, the item might be done again.
    pub(super) fn is_claim_of_ended_item(&self) -> Result<bool, ReadError> {
        let Some((queue, id)) = self.claim_mark() else { return Ok(false) };
        let queue = &self.run.layout().queues[queue];
        let ends = queue.end_marks().filter(|_| queue.stays(Stage::InProgress));
        Ok(self.first_existing(ends.flat_map(|end| end.paths_for(&id)))?.is_some())
    }

    /// A result from before the claim is another worker's, and whole.
    pub(super) fn unfinished_result(
        &self,
        claimed: SystemTime,
    ) -> Result<Option<PathBuf>, ReadError> {
        let Some((queue, id)) = self.claim_mark() else { return Ok(None) };
        let results =
            self.run.layout().queues[queue].result_path().filter(|_| self.family == Family::Lock);
        let result =
            self.first_existing(results.into_iter().flat_map(|path| path.paths_for(&id)))?;
        Ok(result.filter(|(_, stamp)| stamp.modified >= claimed).map(|(path, _)| path))
    }

    fn first_existing(
        &self,
        paths: impl Iterator<Item = PathBuf>,
    ) -> Result<Option<(PathBuf, Stamp)>, ReadError> {
        for path in paths {
            if let Some(stamp) = self.system.stamp(&self.run.path().join(&path)).optional()? {
                return Ok(Some((path, stamp)));
            }
        }
        Ok(None)
    }
}

/// Takes out the claims that are meant to stay, since a list says that their items have ended.
pub(super) fn drop_listed_claims(
    system: &dyn System,
    run: &Run,
    paths: &mut Vec<PathBuf>,
) -> Result<(), Unreadable> {
    let queues = run.layout().queues.iter().filter(|queue| queue.stays(Stage::InProgress));
    for queue in queues {
        let claimed = |path: &PathBuf| {
            queue
                .mark_at(path)
                .filter(|mark| mark.stage == Stage::InProgress)
                .map(|mark| mark.id.to_owned())
        };
        for list in queue.id_lists().filter(|list| list.stage != Stage::Pending) {
            if !paths.iter().any(|path| claimed(path).is_some()) {
                break;
            }
            let content = id_lists::read(system, run.path(), &list).optional();
            let content = content.map_err(|cause| cause.at(list.file))?.unwrap_or_default();
            let ended: HashSet<&[u8]> =
                id_lists::entries(&content).map(|entry| id_lists::id_of(queue, entry)).collect();
            paths.retain(|path| claimed(path).is_none_or(|id| !ended.contains(&*id)));
        }
    }
    Ok(())
}

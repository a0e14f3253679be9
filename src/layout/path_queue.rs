//! A queue whose stages are paths with `{id}`: markers beside items that never move, or suffixes.

use std::path::{Path, PathBuf};

use super::{ItemPath, Layout, OWN_LAYOUT_FILE, Queue, QueueFolder, RunPath, Stage};
use crate::sys::names;

/// What a path says of an item.
pub(crate) struct Mark<'a> {
    /// Its place among the queue's `stages`.
    pub place: usize,
    pub stage: Stage,
    pub named: &'a QueueFolder,
    pub id: &'a [u8],
    /// The text that gives the path from the id, if there is one.
    pub template: Option<&'a str>,
}

/// A stage whose items are the entries of a file.
pub(crate) struct IdList<'a> {
    /// Among the queue's `stages`.
    pub place: usize,
    pub stage: Stage,
    pub file: &'a Path,
    /// The list or map in a JSON file. None for the lines of a text file.
    pub field: Option<&'a str>,
}

impl Queue {
    pub fn is_by_path(&self) -> bool {
        self.file.is_none()
            && (!self.stays.is_empty() || self.stages().any(|(_, named)| named.item_path.is_some()))
    }

    /// The stages that have no `{id}`, in a queue whose others do.
    pub fn id_lists(&self) -> impl Iterator<Item = IdList<'_>> {
        let lists = self.stages().enumerate().filter(|(_, (_, named))| named.item_path.is_none());
        lists.filter(|_| self.is_by_path()).filter_map(|(place, (stage, named))| {
            let written = named.path().to_str()?;
            let (file, field) = written.split_once('#').unzip();
            Some(IdList { place, stage, file: file.unwrap_or(written).as_ref(), field })
        })
    }

    pub fn is_listed(&self, stage: Stage) -> bool {
        self.id_lists().any(|list| list.stage == stage)
    }

    /// Whether an item keeps its path of this stage when it goes on.
    pub fn stays(&self, stage: Stage) -> bool {
        self.stays.contains(&stage) || (stage == Stage::Pending && self.is_listed(stage))
    }

    /// Whether a worker may still be writing the result that makes its item look done.
    pub fn hides_work_on_done_items(&self) -> bool {
        self.stays(Stage::Pending) && (self.in_progress.is_none() || self.stays(Stage::InProgress))
    }

    /// An item with several paths is at the stage with the lowest rank. A result may be half written while its claim exists.
    pub fn rank(&self, stage: Stage) -> usize {
        let order = [Stage::InProgress, Stage::Pending, Stage::Done, Stage::Failed, Stage::Other];
        let place = order.iter().position(|other| *other == stage).unwrap_or_default();
        place + usize::from(self.stays(stage)) * order.len()
    }

    /// Of several stages that fit, the one that explains most of the name counts.
    pub fn mark_at<'a>(&'a self, path: &'a Path) -> Option<Mark<'a>> {
        let marks = self.stages().enumerate().filter_map(|(place, (stage, named))| {
            let (id, template) = named.item_path.as_ref()?.id_in(path)?;
            Some(Mark { place, stage, named, id, template })
        });
        marks.min_by_key(|mark| mark.id.len()).filter(|_| self.file.is_none())
    }

    pub fn item_path(&self, stage: Stage) -> Option<&ItemPath> {
        self.stages().find(|(candidate, _)| *candidate == stage)?.1.item_path.as_ref()
    }

    /// The name that the item at `path` gets at another stage.
    pub fn renamed_for(&self, stage: Stage, path: &Path) -> Option<PathBuf> {
        let id = names::from_bytes(self.mark_at(path)?.id);
        self.item_path(stage).filter(|to| to.is_definite())?.paths_for(&id).next()
    }

    /// The `done` of items that stay, unless it is atomic or has the name of a mere marker, which cannot be cut off.
    pub fn result_path(&self) -> Option<&ItemPath> {
        const MARKERS: [&str; 7] =
            ["done", "ok", "complete", "completed", "finished", "processed", "success"];
        let done =
            self.done.as_ref().filter(|_| self.stays(Stage::Pending) && !self.done_is_atomic)?;
        let written = done.to_string().to_lowercase();
        let last_word = written.rsplit(['.', '/', '_', '-']).next().unwrap_or_default();
        done.item_path.as_ref().filter(|_| !MARKERS.contains(&last_word))
    }

    /// The paths that say that an item has ended.
    pub fn end_marks(&self) -> impl Iterator<Item = &ItemPath> {
        let ends =
            self.stages().filter(|(stage, _)| !matches!(stage, Stage::Pending | Stage::InProgress));
        ends.filter_map(|(_, named)| named.item_path.as_ref())
    }
}

impl Layout {
    /// Whether an item in progress shows on disk, as a claim or a marker.
    pub(crate) fn shows_claims(&self) -> bool {
        let has_markers =
            |queue: &Queue| queue.stays(Stage::Pending) && !queue.hides_work_on_done_items();
        !self.claims.is_empty() || self.queues.iter().any(has_markers)
    }

    /// The files that are no items, whatever they are named.
    pub(crate) fn own_files(&self) -> Vec<&Path> {
        let files =
            self.state.iter().map(|state| &state.file).chain(self.log.iter().map(|log| &log.file));
        let lists = self.queues.iter().flat_map(Queue::id_lists).map(|list| list.file);
        files.map(RunPath::path).chain(lists).chain([OWN_LAYOUT_FILE.as_ref()]).collect()
    }

    /// With the index of its queue.
    pub(crate) fn mark_at<'a>(&'a self, path: &'a Path) -> Option<(usize, Mark<'a>)> {
        let mut queues = self.queues.iter().enumerate();
        queues.find_map(|(index, queue)| Some((index, queue.mark_at(path)?)))
    }
}

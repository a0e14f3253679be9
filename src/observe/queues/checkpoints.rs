//! The copies from which `restore` can bring back the state file, a file of jobs, or a list of done ids.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::field_queue::FieldQueueReader;
use super::record_files::LARGEST_RECORD_FILE;
use super::{id_lists, state, whole_files};
use crate::base::records::{self, Records};
use crate::base::{ReadError, json, time};
use crate::layout::{
    IdList, JOURNAL_FOLDER, Layout, LeftoverRule, Pattern, Queue, RepairKind, Stage, State,
};
use crate::model::Run;
use crate::observe::records::keeper::{DONE_COPY_FILE, JOBS_COPY_FILE, STATE_COPY_FILE};
use crate::observe::walk::matches::matching;
use crate::sys::{Listing, System};

/// A file that holds the state, a queue's items, both, or other JSON.
pub(crate) struct Restorable<'a> {
    pub file: PathBuf,
    pub state: Option<&'a State>,
    /// The queue whose records, or whose list of done ids, it holds.
    pub queue: Option<&'a Queue>,
}

/// What a file of jobs, or a list of done ids, shows of its queue.
pub(crate) struct EndedItems {
    pub ids: HashSet<Vec<u8>>,
    /// A list does not show how many items there are.
    pub total: Option<usize>,
}

fn done_list(queue: &Queue) -> Option<IdList<'_>> {
    queue.id_lists().find(|list| list.stage == Stage::Done)
}

fn only<T>(mut all: impl Iterator<Item = T>) -> Option<T> {
    all.next().filter(|_| all.next().is_none())
}

pub(crate) struct Checkpoint {
    pub bytes: Vec<u8>,
    /// The fields that the layout names. Null for a file that holds only jobs.
    pub value: Value,
    pub modified: SystemTime,
}

impl<'a> Restorable<'a> {
    pub fn state_of(layout: &'a Layout) -> Option<Self> {
        let state = layout.state.as_ref()?;
        let file = state.file.path().to_owned();
        let is_in_it = |queue: &&Queue| {
            (queue.records.is_some() && queue.has_file(&file))
                || done_list(queue).is_some_and(|list| list.file == file)
        };
        Some(Self { queue: layout.queues.iter().find(is_in_it), file, state: Some(state) })
    }

    /// Those of which a keeper makes copies. Copies of several files of jobs, or of several lists, could not be told apart.
    pub fn kept_of(layout: &'a Layout) -> impl Iterator<Item = Self> {
        let queues = || layout.queues.iter();
        let jobs = only(queues().filter(|queue| queue.records.is_some()))
            .and_then(|queue| Some((queue.file.as_ref()?.literal()?, queue)));
        let list = only(queues().filter_map(|queue| Some((done_list(queue)?.file.into(), queue))));
        let is_the_state =
            |file: &Path| layout.state.as_ref().is_some_and(|state| state.file.path() == file);
        let others = jobs.into_iter().chain(list).filter(move |(file, _)| !is_the_state(file));
        let others = others.map(|(file, queue)| Self { file, state: None, queue: Some(queue) });
        Self::state_of(layout).into_iter().chain(others)
    }

    /// The JSON files that `parses` names, of which nothing keeps a copy.
    pub fn others_of(layout: &'a Layout) -> impl Iterator<Item = Self> {
        let files = layout.parses.iter().filter_map(|files| files.path.literal());
        files.map(|file| Self { file, state: None, queue: None })
    }

    pub fn keepers_copy(&self) -> &'static Path {
        Path::new(match (self.state, self.done_list()) {
            (Some(_), _) => STATE_COPY_FILE,
            (None, Some(_)) => DONE_COPY_FILE,
            (None, None) => JOBS_COPY_FILE,
        })
    }

    pub fn done_list(&self) -> Option<IdList<'a>> {
        done_list(self.queue?)
    }

    /// Whether it is a list that is missing or empty, and the keeper's copy shows that it had entries. Returns their number.
    pub fn lost_entries(&self, system: &dyn System, run: &Run) -> Option<usize> {
        self.done_list()?;
        let size = system.regular_file(&run.path().join(&self.file)).map(|stat| stat.size);
        size.optional().ok().filter(|size| size.unwrap_or(0) == 0)?;
        let copy = self.read(system, run, &run.place_of(self.keepers_copy())).ok()?;
        Some(self.ended_items(copy.bytes)?.ids.len()).filter(|count| *count > 0)
    }

    /// None if the file holds no queue, or these bytes are not valid.
    pub fn ended_items(&self, bytes: Vec<u8>) -> Option<EndedItems> {
        let queue = self.queue?;
        if let Some(list) = self.done_list() {
            let content = id_lists::as_lines(bytes, list.field).ok()?;
            let ids = id_lists::entries(&content).map(|entry| id_lists::id_of(queue, entry));
            return Some(EndedItems { ids: ids.map(Vec::from).collect(), total: None });
        }
        let listings = self.listings(queue, bytes).ok()?;
        let stages = queue.stages().map(|(stage, _)| stage).chain([Stage::Other]).zip(&listings);
        let ended =
            stages.filter(|(stage, _)| !matches!(stage, Stage::Pending | Stage::InProgress));
        let ids = ended.flat_map(|(_, listing)| listing.iter());
        Some(EndedItems {
            ids: ids.map(|item| item.name.as_encoded_bytes().to_vec()).collect(),
            total: Some(listings.iter().map(|listing| listing.len()).sum()),
        })
    }

    fn listings(&self, queue: &Queue, bytes: Vec<u8>) -> Result<Vec<Arc<Listing>>, ReadError> {
        let records =
            Records::parse(bytes, queue.records.as_ref(), records::has_lines(&self.file))?;
        FieldQueueReader::default().list_records(queue, &self.file, Arc::new(records))
    }

    pub fn checkpoints(&self) -> Option<&'a Pattern> {
        self.state?.checkpoints.as_ref()
    }

    /// The error says why the file at `path` cannot replace this one.
    pub fn read(
        &self,
        system: &dyn System,
        run: &Run,
        path: &Path,
    ) -> Result<Checkpoint, ReadError> {
        let checkpoint = match self.state {
            Some(layout) => {
                let file = state::read_as_state(system, run, path, layout, None).required()?;
                if let Some(fault) = state::faults(layout, &file.value).into_iter().next() {
                    return Err(ReadError::Content(fault));
                }
                let (bytes, value) = (file.bytes.clone(), file.value.clone());
                Checkpoint { bytes, value, modified: file.stamp.modified }
            }
            None => {
                let (bytes, stat) = system.bytes_and_stat(path, LARGEST_RECORD_FILE).required()?;
                Checkpoint { bytes, value: Value::Null, modified: stat.stamp.modified }
            }
        };
        let bytes = || checkpoint.bytes.clone();
        match (self.done_list(), self.queue, self.state) {
            (Some(list), ..) => {
                let content = id_lists::as_lines(bytes(), list.field)?;
                if list.field.is_none() && content.trim_start().starts_with(['{', '[', '\0']) {
                    return Err(ReadError::content("it is not a text with an id on each line"));
                }
            }
            (_, Some(queue), _) => drop(self.listings(queue, bytes())?),
            (.., None) => whole_files::parse_as(&self.file, bytes())?,
            (.., Some(_)) => {}
        }
        Ok(checkpoint)
    }

    /// The newest of the checkpoints, the keeper's copy and the journal's copies: by their recorded time, then by mtime, then by name.
    pub fn newest_valid_copy(&self, system: &dyn System, run: &Run) -> Option<PathBuf> {
        /// Copying a run gives all its files nearly equal mtimes, in arbitrary order.
        const SAME_MOMENT: Duration = Duration::from_millis(500);
        if self.state.is_none() && self.queue.is_none() {
            return None;
        }
        let root = run.path();
        let read = |path: PathBuf| {
            let checkpoint = self.read(system, run, &run.place_of(&path)).ok()?;
            let updated = self
                .state
                .and_then(|state| state.updated.as_ref())
                .and_then(|field| time::first_in(json::field(&checkpoint.value, field)?.as_str()?));
            Some((path, updated, checkpoint.modified))
        };
        let checkpoints = self
            .checkpoints()
            .into_iter()
            .flat_map(|pattern| matching(system, root, pattern).paths);
        let paths =
            checkpoints.chain([self.keepers_copy().into()]).chain(self.journal_copies(system, run));
        let mut valid: Vec<_> =
            paths.filter(|path| !system.is_linked_outside(root, path)).filter_map(read).collect();
        if let Some(times) =
            valid.iter().map(|(_, updated, _)| *updated).collect::<Option<Vec<_>>>()
        {
            let latest = times.into_iter().max();
            valid.retain(|(_, updated, _)| *updated == latest);
        }
        let last_modified = valid.iter().map(|(.., modified)| *modified).max()?;
        valid.retain(|(.., modified)| time::age(*modified, last_modified) <= SAME_MOMENT);
        // Compare lengths first, so that 10 sorts after 9.
        valid
            .into_iter()
            .map(|(path, ..)| path)
            .max_by_key(|path| (path.as_os_str().len(), path.clone()))
    }

    /// What the last repairs wrote. Their copies are named alike, so they count only if no repair rewrites another file.
    fn journal_copies(&self, system: &dyn System, run: &Run) -> Vec<PathBuf> {
        const NEWEST_ENTRIES: usize = 10;
        let layout = run.layout();
        let rewrites = |rule: &&LeftoverRule| {
            rule.records.is_some() || matches!(rule.repair, Some(RepairKind::Change(_)))
        };
        let rules = layout.all_rules().map(|(.., rule)| rule).filter(rewrites);
        let patterns = rules
            .flat_map(|rule| rule.path.iter())
            .chain(layout.queues.iter().flat_map(|queue| &queue.file));
        let state = layout.state.iter().map(|state| Some(state.file.path().to_owned()));
        let mut rewritten = patterns.map(Pattern::literal).chain(state).peekable();
        if rewritten.peek().is_none() || rewritten.any(|file| file.as_ref() != Some(&self.file)) {
            return Vec::new();
        }
        let inside = |folder: &Path| -> Vec<PathBuf> {
            let entries =
                system.entries(&run.place_of(folder), |_| true).required().unwrap_or_default();
            entries.iter().map(|entry| folder.join(entry.name)).collect()
        };
        let entries = inside(JOURNAL_FOLDER.as_ref()).into_iter().rev().take(NEWEST_ENTRIES);
        entries
            .flat_map(|entry| inside(&entry))
            .filter(|file| file.extension() == Some("after".as_ref()))
            .collect()
    }
}

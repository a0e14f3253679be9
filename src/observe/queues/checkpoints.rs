//! The copies from which `restore` can bring back the state file, or a file of jobs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::field_queue::FieldQueueReader;
use super::record_files::LARGEST_RECORD_FILE;
use super::{state, whole_files};
use crate::base::records::{self, Records};
use crate::base::{ReadError, json, time};
use crate::layout::{JOURNAL_FOLDER, Layout, LeftoverRule, Pattern, Queue, RepairKind, State};
use crate::model::Run;
use crate::observe::records::keeper::{JOBS_COPY_FILE, STATE_COPY_FILE};
use crate::observe::walk::matches::matching;
use crate::sys::System;

/// A file that holds the state, the jobs, both, or other JSON.
pub(crate) struct Restorable<'a> {
    pub file: PathBuf,
    pub state: Option<&'a State>,
    pub queue: Option<&'a Queue>,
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
        let queue =
            layout.queues.iter().find(|queue| queue.records.is_some() && queue.has_file(&file));
        Some(Self { file, state: Some(state), queue })
    }

    /// The file of the one queue of records, unless that is the state file. Copies of several could not be told apart.
    pub fn jobs_of(layout: &'a Layout) -> Option<Self> {
        let mut queues = layout.queues.iter().filter(|queue| queue.records.is_some());
        let queue = queues.next().filter(|_| queues.next().is_none())?;
        let file = queue.file.as_ref()?.literal()?;
        let is_the_state = layout.state.as_ref().is_some_and(|state| state.file.path() == file);
        (!is_the_state).then_some(Self { file, state: None, queue: Some(queue) })
    }

    /// The JSON files that `parses` names, of which nothing keeps a copy.
    pub fn others_of(layout: &'a Layout) -> impl Iterator<Item = Self> {
        let files = layout.parses.iter().filter_map(|files| files.path.literal());
        files.map(|file| Self { file, state: None, queue: None })
    }

    pub fn keepers_copy(&self) -> &'static Path {
        if self.state.is_some() { STATE_COPY_FILE } else { JOBS_COPY_FILE }.as_ref()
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
        if let Some(queue) = self.queue {
            let has_lines = records::has_lines(&self.file);
            let records =
                Records::parse(checkpoint.bytes.clone(), queue.records.as_ref(), has_lines)?;
            FieldQueueReader::default().list_records(queue, &self.file, Arc::new(records))?;
        }
        if self.state.is_none() && self.queue.is_none() {
            whole_files::parse_as(&self.file, checkpoint.bytes.clone())?;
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
        if patterns.map(Pattern::literal).chain(state).any(|file| file.as_ref() != Some(&self.file))
        {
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

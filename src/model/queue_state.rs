//! The part of a run that workers change: the state file, the queues and the leftovers.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde_json::{Map, Value};

use super::Leftover;
use crate::base::{Fact, Unreadable, json};
use crate::layout::{Family, Layout, Queue, Stage, When, with_id};
use crate::sys::{Entry, Listing, Stamp};

#[derive(Debug, Clone)]
pub(crate) struct QueueState {
    pub state: Fact<Arc<StateFile>>,
    pub queues: Vec<Folders>,
    /// For each counter, the paths that its `matches` found.
    pub matched: Vec<Matched>,
    pub leftovers: Vec<Leftover>,
    /// Folders in which leftovers could not be looked for.
    pub unsearched: Vec<(Family, Unreadable)>,
}

impl QueueState {
    pub fn state_value(&self) -> Option<&Value> {
        self.state.present().map(|state| &state.value)
    }

    /// Whether a part of the layout applies. A part with no condition always does.
    pub fn applies(&self, when: Option<&When>) -> bool {
        when.is_none_or(|when| when.holds(self.state_value()))
    }

    /// Whether the state file says that the run has failed.
    pub fn has_failed(&self, layout: &Layout) -> bool {
        layout.state.as_ref().is_some_and(|state| self.meets_any(&state.failed_when))
    }

    /// Whether the state file says that the run waits for a person or a controller.
    pub fn is_waiting(&self, layout: &Layout) -> bool {
        layout.state.as_ref().is_some_and(|state| self.meets_any(&state.waiting_when))
    }

    fn meets_any(&self, conditions: &[When]) -> bool {
        conditions.iter().any(|when| when.holds(self.state_value()))
    }

    pub fn counters(&self, layout: &Layout) -> Option<&Map<String, Value>> {
        json::object(self.state_value()?, &layout.state.as_ref()?.counters)
    }

    pub fn folders(&self) -> impl Iterator<Item = &Folder> {
        self.queues.iter().flat_map(|queue| &queue.0)
    }

    /// The items at one stage, each with its queue's index and its folder.
    pub fn items_at(&self, stage: Stage) -> impl Iterator<Item = (usize, &Folder, Entry<'_>)> {
        self.queues.iter().enumerate().flat_map(move |(index, queue)| {
            queue.at(stage).flat_map(move |folder| {
                folder.readable_items().map(move |item| (index, folder, item))
            })
        })
    }

    pub fn folder(&self, path: &Path) -> Option<&Folder> {
        self.folders().find(|folder| folder.path == path)
    }

    pub fn has_item(&self, path: &Path) -> bool {
        let folder = path.parent().and_then(|parent| self.folder(parent));
        let items = folder.and_then(|folder| folder.items().ok());
        items.zip(path.file_name()).is_some_and(|(items, name)| items.search(name).is_ok())
    }

    /// Whether the queue is in its working step, and has items that a worker would take.
    pub fn awaits_work(&self, queue: &Queue, folders: &Folders) -> bool {
        let is_worked =
            queue.worked_when.as_ref().is_some_and(|when| when.holds(self.state_value()));
        is_worked && folders.takeable(queue).next().is_some()
    }

    /// Whether both readings are the same, so that no move or counter update happened between them.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.state == other.state && self.queues == other.queues && self.matched == other.matched
    }
}

#[derive(Debug)]
pub(crate) struct StateFile {
    pub bytes: Vec<u8>,
    /// The parsed state. For a large file, only the fields that the layout names.
    pub value: Value,
    pub stamp: Stamp,
    /// The whole file, parsed lazily when a custom check asks for a field.
    pub whole: OnceLock<Option<Value>>,
}

impl StateFile {
    pub fn new(value: Value, bytes: Vec<u8>, stamp: Stamp) -> Arc<Self> {
        Arc::new(Self { bytes, value, stamp, whole: OnceLock::new() })
    }
}

impl PartialEq for StateFile {
    fn eq(&self, other: &Self) -> bool {
        self.stamp == other.stamp && self.bytes == other.bytes
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Matched {
    pub paths: Arc<BTreeSet<PathBuf>>,
    pub unsearched: Option<Unreadable>,
    /// A missing folder that should hold the matches.
    pub missing_folder: Option<PathBuf>,
}

/// The folders of one queue.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Folders(pub Vec<Folder>);

impl Folders {
    pub fn at(&self, stage: Stage) -> impl Iterator<Item = &Folder> {
        self.0.iter().filter(move |folder| folder.stage == stage)
    }

    /// The items of the folders that could be read.
    pub fn items(&self) -> impl Iterator<Item = (&Folder, Entry<'_>)> {
        self.0.iter().flat_map(|folder| folder.readable_items().map(move |item| (folder, item)))
    }

    /// The pending items that a worker would claim.
    pub fn takeable<'a>(&'a self, queue: &'a Queue) -> impl Iterator<Item = Entry<'a>> {
        let pending = self.at(Stage::Pending).flat_map(|folder| folder.readable_items());
        pending.filter(|item| queue.takes.as_ref().is_none_or(|takes| takes.matches(item.name)))
    }

    /// If the queue's `items` pattern matches nothing in any folder, returns an entry that it
    /// rejected.
    pub fn entry_in_place_of_items(&self) -> Option<PathBuf> {
        let mut folders = self.0.iter().filter(|_| self.items().next().is_none());
        folders.find_map(|folder| Some(folder.path.join(folder.other_entry.as_ref()?)))
    }

    /// The first folder that could not be read.
    pub fn unreadable(&self) -> Option<Unreadable> {
        self.0.iter().find_map(|folder| folder.items().err())
    }
}

/// The files that hold the items of a queue that has no folders.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct ItemFiles {
    /// The one file of records, or else the pattern.
    pub path: PathBuf,
    /// If each item has a file of its own: the path with `{id}` that most have, and the paths of the others.
    pub template: Option<String>,
    pub by_id: HashMap<OsString, PathBuf>,
    /// Of the file that changed last.
    pub newest: Option<Stamp>,
}

impl ItemFiles {
    pub fn path_of(&self, id: &OsStr) -> PathBuf {
        let usual = || Some(with_id(self.template.as_ref()?, id.as_encoded_bytes()));
        self.by_id.get(id).cloned().or_else(usual).unwrap_or_else(|| self.path.clone())
    }
}

/// The items at one stage. In a queue with no folders, `path` is the stage as the layout has it, and the listing has ids.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Folder {
    pub stage: Stage,
    pub path: PathBuf,
    pub files: Option<Arc<ItemFiles>>,
    pub listing: Fact<Arc<Listing>>,
    /// If the folder has no items: one entry that is neither an item nor hidden.
    pub other_entry: Option<OsString>,
    pub is_symlink: bool,
    /// Whether a symlink puts the folder outside the run.
    pub is_outside: bool,
    /// Whether the parent folder is missing too.
    pub lost_its_parent: bool,
}

impl Folder {
    /// A folder in the run, with no symlink.
    pub fn new(stage: Stage, path: &Path, listing: Fact<Arc<Listing>>) -> Self {
        Self {
            stage,
            path: path.to_owned(),
            files: None,
            listing,
            other_entry: None,
            is_symlink: false,
            is_outside: false,
            lost_its_parent: false,
        }
    }

    /// The file that is or holds the item.
    pub fn path_of(&self, name: &OsStr) -> PathBuf {
        match &self.files {
            Some(files) => files.path_of(name),
            None => self.path.join(name),
        }
    }

    /// The items, or an empty iterator if the folder cannot be read.
    pub fn readable_items(&self) -> impl ExactSizeIterator<Item = Entry<'_>> {
        self.listing.present().map_or(Listing::empty(), Arc::as_ref).iter()
    }

    /// The items. A missing folder counts as empty, and an unreadable one is an error.
    pub fn items(&self) -> Result<&Listing, Unreadable> {
        match &self.listing {
            Fact::Present(items) => Ok(items),
            Fact::Absent => Ok(Listing::empty()),
            Fact::Unreadable(cause) => {
                Err(cause.clone().at(self.files.as_ref().map_or(&self.path, |files| &files.path)))
            }
        }
    }
}

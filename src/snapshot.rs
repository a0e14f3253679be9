//! What one look at a run has seen: plain data, with one `now`.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::base::{Fact, json, text};
use crate::judge::{CounterVerdicts, LeftoverVerdict};
use crate::layout::{Family, Layout, LeftoverRule, Queue, Stage, When};
use crate::observe::{Environment, FileFacts, PassedGate, Results, RunProcesses};
use crate::sys::read::{Entry, Stamp};
use crate::workers::WorkerRow;
use crate::{Outcome, Run};

/// The facts on which a [`Check`](crate::Check) decides.
pub struct Snapshot {
    pub(crate) run: Run,
    pub(crate) queue_state: QueueState,
    /// Whether the state and the queues were the same before and after the process scan.
    pub(crate) steady: bool,
    /// Empty if this look did not need the process table.
    pub(crate) processes: RunProcesses,
    pub(crate) workers: Arc<Vec<WorkerRow>>,
    pub(crate) leftovers: Vec<LeftoverVerdict>,
    pub(crate) ledger: CounterVerdicts,
    pub(crate) results: Option<Results>,
    /// For each queue, how many items its manifest says were made.
    pub(crate) manifests: Vec<Fact<usize>>,
    pub(crate) files: FileFacts,
    /// What the external checks said, by their ids.
    pub(crate) external: Arc<HashMap<String, Outcome>>,
    pub(crate) gates: Vec<PassedGate>,
    /// What is wrong with the state file's fields.
    pub(crate) state_faults: Vec<String>,
    /// The newest valid checkpoint; looked for only if the state file is damaged.
    pub(crate) checkpoint: Option<PathBuf>,
    pub(crate) environment: Arc<Environment>,
}

impl Snapshot {
    /// The run that was looked at.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// The value at a dotted path in the state file, such as `counters.topics_done`.
    /// `None` if it is not there, or if the file cannot be read.
    pub fn state_field(&self, path: &str) -> Option<&Value> {
        json::field(self.queue_state.state_value()?, path)
    }

    /// The names of the items in a queue folder, such as `topics/failed`, sorted.
    /// `None` if the layout has no such folder, or if it cannot be read.
    pub fn items(&self, folder: &str) -> Option<impl ExactSizeIterator<Item = &OsStr>> {
        let items = self.queue_state.folder(Path::new(folder))?.items().ok()?;
        Some(items.iter().map(|item| item.name.as_os_str()))
    }

    pub(crate) fn layout(&self) -> &Layout {
        self.run.layout()
    }

    pub(crate) fn step(&self) -> Option<String> {
        self.state_field(self.layout().state.as_ref()?.step.as_ref()?).map(json::plain_text)
    }

    pub(crate) fn holds(&self, when: Option<&When>) -> bool {
        when.is_some_and(|when| when.holds(self.queue_state.state_value()))
    }

    pub(crate) fn leftovers(&self, family: Family) -> impl Iterator<Item = &LeftoverVerdict> {
        self.leftovers.iter().filter(move |judged| judged.found.family == family)
    }

    pub(crate) fn queues(&self) -> impl Iterator<Item = (&Queue, &Folders)> {
        self.layout().queues.iter().zip(&self.queue_state.queues)
    }
}

/// The part of a run that workers change.
#[derive(Debug, Clone)]
pub(crate) struct QueueState {
    pub state: Fact<StateFile>,
    pub queues: Vec<Folders>,
    pub leftovers: Vec<Leftover>,
    /// Folders in which leftovers could not be looked for, with the cause.
    pub unsearched: Vec<(Family, PathBuf, String)>,
}

impl QueueState {
    pub fn state_value(&self) -> Option<&Value> {
        self.state.present().map(|state| &state.value)
    }

    /// With no condition, a part of the layout always applies.
    pub fn applies(&self, when: Option<&When>) -> bool {
        when.is_none_or(|when| when.holds(self.state_value()))
    }

    pub fn counters(&self, layout: &Layout) -> Option<&Map<String, Value>> {
        json::object(self.state_value()?, &layout.state.as_ref()?.counters)
    }

    pub fn folders(&self) -> impl Iterator<Item = &Folder> {
        self.queues.iter().flat_map(|queue| &queue.0)
    }

    pub fn folder(&self, path: &Path) -> Option<&Folder> {
        self.folders().find(|folder| folder.path == path)
    }

    pub fn has_item(&self, path: &Path) -> bool {
        let folder = path.parent().and_then(|parent| self.folder(parent));
        let items = folder.and_then(|folder| folder.items().ok()).unwrap_or_default();
        items.binary_search_by_key(&path.file_name(), |item| Some(&item.name)).is_ok()
    }

    /// Whether the queue is in its working step, and has items that a worker would take.
    pub fn awaits_work(&self, queue: &Queue, folders: &Folders) -> bool {
        let is_worked =
            queue.worked_when.as_ref().is_some_and(|when| when.holds(self.state_value()));
        is_worked && folders.takeable(queue).next().is_some()
    }

    /// Whether no move and no counter step lies between the two.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.state == other.state && self.queues == other.queues
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct StateFile {
    pub bytes: Vec<u8>,
    pub value: Value,
    pub stamp: Stamp,
}

/// The folders of one queue.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Folders(pub Vec<Folder>);

impl Folders {
    pub fn at(&self, stage: Stage) -> Option<&Folder> {
        self.0.iter().find(|folder| folder.stage == stage)
    }

    /// The items of the folders that could be read.
    pub fn items(&self) -> impl Iterator<Item = (&Folder, &Entry)> {
        self.0.iter().flat_map(|folder| {
            let items = folder.items().unwrap_or_default();
            items.iter().map(move |item| (folder, item))
        })
    }

    /// The pending items that a worker would claim.
    pub fn takeable<'a>(&'a self, queue: &'a Queue) -> impl Iterator<Item = &'a Entry> {
        let pending =
            self.at(Stage::Pending).and_then(|folder| folder.items().ok()).unwrap_or_default();
        pending
            .iter()
            .filter(|item| queue.takes.as_ref().is_none_or(|takes| takes.matches(&item.name)))
    }

    /// Names the first folder that could not be read, and the cause.
    pub fn unreadable(&self) -> Option<String> {
        self.0.iter().find_map(|folder| folder.items().err())
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Folder {
    pub stage: Stage,
    pub path: PathBuf,
    pub listing: Fact<Arc<Vec<Entry>>>,
    pub is_symlink: bool,
    /// Whether a symlink takes it out of the run.
    pub is_outside: bool,
    /// Whether the folder above it is missing too.
    pub lost_its_parent: bool,
}

impl Folder {
    /// A missing folder is empty; an unreadable one is not.
    pub fn items(&self) -> Result<&[Entry], String> {
        match &self.listing {
            Fact::Present(items) => Ok(items),
            Fact::Absent => Ok(&[]),
            Fact::Unreadable(cause) => {
                Err(format!("{} cannot be read: {cause}", text::of_path(&self.path)))
            }
        }
    }
}

/// A lock, a claimed item or a draft, as found on disk.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Leftover {
    pub family: Family,
    /// Its place among the layout's rules of that family; none for a parked item.
    pub rule: Option<usize>,
    pub path: PathBuf,
    pub stamp: Stamp,
    /// The time by its rule's clock.
    pub dated: std::time::SystemTime,
    pub holder: Fact<Holder>,
    /// For an item that a move has parked under another name, its own name.
    pub own_name: Option<OsString>,
    pub made_by_doctor: bool,
    /// Whether a symlink above it takes it out of the run.
    pub is_outside: bool,
}

impl Leftover {
    pub fn rule<'a>(&self, layout: &'a Layout) -> Option<&'a LeftoverRule> {
        layout.rules(self.family).get(self.rule?)
    }

    pub fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or_default()
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// Its path before a move parked it.
    pub fn own_path(&self) -> PathBuf {
        self.folder().join(self.own_name.as_deref().unwrap_or(self.name()))
    }
}

/// The process that a leftover names as its owner.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Holder {
    /// None if the text is no pid.
    pub pid: Option<u32>,
    /// Its host, if that is named and is not this one.
    pub other_host: Option<String>,
    /// When it was named, by ctime.
    pub since: std::time::SystemTime,
}

//! What one look at a run has seen: plain data, with one `now`.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::files::{FileFacts, PassedGate};
use super::{
    CounterVerdicts, Environment, Folders, LeftoverVerdict, Outcome, QueueState, Results, Run,
    RunProcesses, WorkerRow,
};
use crate::base::{Fact, json};
use crate::layout::{Family, Layout, Queue, When};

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

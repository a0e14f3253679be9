//! The input of the checks: the facts, and the verdicts on them.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::{
    CounterVerdicts, Facts, FailedItem, Folders, ItemId, LeftoverVerdict, Outcome, Run, RunState,
    RunStatus, UnpairedFile, WorkerRow,
};
use crate::base::{Error, json, text};
use crate::layout::{Family, Layout, Queue, Stage, When};
use crate::sys::names;

/// The items that a manifest counts, and that no folder holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct MissingItems {
    pub count: usize,
    /// How many the manifest counts.
    pub made: usize,
    /// Empty if the items are not numbered as the layout says.
    pub ids: Vec<String>,
}

/// One look at a run, with the verdicts on it. A [`Check`](crate::Check) decides on this alone.
pub struct Snapshot {
    pub(crate) run: Run,
    pub(crate) facts: Facts,
    pub(crate) leftovers: Vec<LeftoverVerdict>,
    pub(crate) counter_verdicts: CounterVerdicts,
    /// The missing items of each queue.
    pub(crate) missing: Vec<Option<MissingItems>>,
    /// Empty unless a check needs them.
    pub(crate) workers: Arc<Vec<WorkerRow>>,
    pub(crate) run_status: RunStatus,
    /// The outcomes of the external checks, by id.
    pub(crate) external: Arc<HashMap<String, Outcome>>,
}

impl Snapshot {
    /// The run that was looked at.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// The value at a dotted path in the state file, such as `counters.topics_done`.
    /// `None` if it is not there, or if the file cannot be read.
    pub fn state_field(&self, path: &str) -> Option<&Value> {
        let state = self.facts.queue_state.state.present()?;
        let layout = self.layout().state.as_ref()?;
        json::field(
            state.whole.get_or_init(|| layout.format.parse(&state.bytes).ok()).as_ref()?,
            path,
        )
    }

    /// Like `state_field`, but only for a field that the layout names, which needs no second parse.
    pub(crate) fn named_field(&self, path: &str) -> Option<&Value> {
        json::field(self.facts.queue_state.state_value()?, path)
    }

    /// A `named_field` as text for a message, with secrets masked.
    pub(crate) fn shown_field(&self, path: &str) -> Option<String> {
        Some(self.facts.environment.secrets.mask(&json::plain_text(self.named_field(path)?)))
    }

    /// The names of the items in a queue folder, such as `topics/failed`, sorted.
    /// `None` if the layout has no such folder, or if it cannot be read.
    pub fn items(&self, folder: &str) -> Option<impl ExactSizeIterator<Item = &OsStr>> {
        let items = self.facts.queue_state.folder(Path::new(folder))?.items().ok()?;
        Some(items.iter().map(|item| item.name))
    }

    pub(crate) fn layout(&self) -> &Layout {
        self.run.layout()
    }

    pub(crate) fn step(&self) -> Option<String> {
        self.named_field(self.layout().state.as_ref()?.step.as_ref()?).map(json::plain_text)
    }

    pub(crate) fn holds(&self, when: Option<&When>) -> bool {
        when.is_some_and(|when| when.holds(self.facts.queue_state.state_value()))
    }

    /// Whether the pipeline says that the run has failed.
    pub(crate) fn has_failed(&self) -> bool {
        self.facts.queue_state.has_failed(self.layout())
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.facts.queue_state.is_waiting(self.layout())
    }

    /// Whether the run waits because of another field than its step.
    pub(crate) fn is_blocked(&self) -> bool {
        self.layout().state.iter().any(|state| {
            let mut reasons = state.waiting_when.iter().filter(|when| self.holds(Some(when)));
            reasons.any(|when| when.fields().all(|field| Some(field) != state.step.as_ref()))
        })
    }

    /// Returns the reason, if the state file forbids starting workers for the queue now.
    pub(crate) fn why_not_worked(&self, queue: &Queue) -> Option<String> {
        let conditions = self
            .layout()
            .state
            .iter()
            .flat_map(|state| state.failed_when.iter().chain(&state.waiting_when));
        let unmet = queue.worked_when.as_ref().filter(|when| !self.holds(Some(when)));
        let fields = conditions.filter(|when| self.holds(Some(when))).chain(unmet).next()?.fields();
        let value = |field| self.shown_field(field).unwrap_or_else(|| "unknown".to_owned());
        Some(text::joined(
            fields.map(|field| format!("{field} is `{}`", text::shortened(&value(field), 60))),
            ", and ",
        ))
    }

    pub(crate) fn failed_items(&self) -> Vec<FailedItem<'_>> {
        let queue_state = &self.facts.queue_state;
        let releases = self.facts.releases.as_ref().ok();
        let failed = queue_state.items_at(Stage::Failed).map(|(queue, folder, entry)| {
            let item = ItemId::of(self.layout(), queue, entry.name);
            let path = folder.path_of(entry.name);
            FailedItem {
                stage: Stage::Failed,
                line: releases.and_then(|releases| releases.failures.get(&item)),
                item,
                path,
            }
        });
        failed.collect()
    }

    /// Done items that lack their finding, or the file that the layout pairs with them.
    pub(crate) fn done_without_result(&self) -> Vec<FailedItem<'_>> {
        let unpaired = self.unpaired_files().map(|file| (file.path.clone(), file.record.clone()));
        let without_finding = self.done_without_finding().into_iter().map(|path| (path, None));
        let all: BTreeSet<(PathBuf, Option<String>)> = without_finding.chain(unpaired).collect();
        let done = all.into_iter().filter_map(|(path, record)| {
            let item = self.done_item_at(&path, record)?;
            Some(FailedItem { item, path, stage: Stage::Done, line: None })
        });
        done.collect()
    }

    /// `record` is the id of a done record in that file.
    pub(crate) fn done_item_at(&self, path: &Path, record: Option<String>) -> Option<ItemId> {
        let layout = self.layout();
        if let Some(id) = record {
            return Some(ItemId {
                queue: layout.queues.iter().position(|queue| queue.has_file(path))?,
                id,
            });
        }
        let (queue, stage, name) = match layout.mark_at(path) {
            Some((queue, mark)) => (queue, mark.stage, names::from_bytes(mark.id)),
            None => {
                let (queue, stage) = layout.queue_of(path.parent()?)?;
                (queue, stage, path.file_name()?.to_owned())
            }
        };
        (stage == Stage::Done).then(|| ItemId::of(layout, queue, &name))
    }

    pub(crate) fn done_without_finding(&self) -> Vec<PathBuf> {
        let findings =
            self.facts.results.as_ref().and_then(|results| results.findings.as_ref().ok());
        let Some((findings, (queue, folders))) = findings.zip(self.main_queue()) else {
            return Vec::new();
        };
        let ids: foldhash::HashSet<&[u8]> =
            findings.iter().map(|file| queue.id(file.name)).collect();
        let done = folders.items().filter(|(folder, item)| {
            folder.stage == Stage::Done && !ids.contains(queue.id(item.name))
        });
        done.map(|(folder, item)| folder.path_of(item.name)).collect()
    }

    /// Files that lack their partner. A fresh file is left out while workers may be running,
    /// because its partner may still arrive.
    pub(crate) fn unpaired_files(&self) -> impl Iterator<Item = &UnpairedFile> {
        let Facts { processes, environment, files, .. } = &self.facts;
        let may_be_at_work = !processes.members.is_empty()
            || !processes.unplaced.is_empty()
            || self.layout().workers.is_empty()
            || environment.out_of_sight.is_some();
        files.unpaired.iter().filter(move |file| !(file.is_fresh && may_be_at_work))
    }

    /// The workers that are running, or may be.
    pub(crate) fn live_workers(&self) -> impl Iterator<Item = &WorkerRow> {
        self.workers.iter().filter(|row| row.may_be_running())
    }

    /// The shell command that starts a worker for the queue. The error says why there is none.
    pub(crate) fn start_command(&self, queue: &Queue) -> Result<String, Error> {
        let start = queue.start.as_ref().ok_or_else(|| {
            Error::Usage(format!("the layout {} has no `start`", self.layout().name))
        })?;
        self.fill_command(start, &self.step().unwrap_or_default())
    }

    /// Fills `{run}`, `{plugin}` and `{step}` in a command of the layout.
    pub(crate) fn fill_command(&self, template: &str, step: &str) -> Result<String, Error> {
        let plugin = self.facts.environment.scripts.as_deref().map(text::of_path);
        if plugin.is_none() && template.contains("{plugin}") {
            return Err(Error::Usage(
                "the pipeline's scripts were not found: name their folder with --plugin-root DIR"
                    .to_owned(),
            ));
        }
        let [run, step, plugin] =
            [Some(text::of_path(self.run.path())), Some(step.to_owned()), plugin]
                .map(|value| text::quoted(&value.unwrap_or_default()));
        Ok(text::filled(template, &[("run", &run), ("step", &step), ("plugin", &plugin)]))
    }

    pub(crate) fn leftovers(&self, family: Family) -> impl Iterator<Item = &LeftoverVerdict> {
        self.leftovers.iter().filter(move |judged| judged.found.family == family)
    }

    /// Whether the workers may all have waited for this lock for `--stuck-after`.
    pub(crate) fn may_be_blocked_by(&self, lock: &LeftoverVerdict) -> bool {
        lock.may_only_be_awaited
            && lock.outlasts_stuck_after
            && self.run_status.state == Some(RunState::Running)
            && !self.run_status.is_finishing_items
    }

    /// The items in progress, and the locks that mark one.
    pub(crate) fn claims(&self) -> impl Iterator<Item = &LeftoverVerdict> {
        self.leftovers.iter().filter(|judged| judged.found.is_claim())
    }

    pub(crate) fn main_queue(&self) -> Option<(&Queue, &Folders)> {
        self.queues().nth(self.layout().main_queue()?)
    }

    pub(crate) fn queues(&self) -> impl Iterator<Item = (&Queue, &Folders)> {
        self.layout().queues.iter().zip(&self.facts.queue_state.queues)
    }
}

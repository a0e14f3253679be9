//! What a pipeline's folders, counters and scripts are called, as data.
//!
//! The doc comments of the types here are the descriptions in the published JSON Schema.

mod braces;
pub(crate) mod defaults;
mod field_queue;
mod item_path;
mod leftover;
mod list;
mod load;
mod owner;
mod parts;
mod path_queue;
mod pattern;
mod queue;
mod queue_folder;
mod repair;
mod state_fields;
mod tags;
mod validate;
mod when;
mod word_or_map;
mod worker;
mod write_lock;

pub(crate) use item_path::{ItemPath, with_id};
pub(crate) use leftover::{Clock, Content, EntryType, Family, LeftoverRule};
pub(crate) use list::List;
pub(crate) use load::{
    builtin, builtin_named, builtin_text, builtin_that_find_runs, parse, unknown,
};
pub(crate) use owner::{OwnerEvidence, PidSource, Source, TextPattern};
pub(crate) use parts::{
    Connector, Counter, Gates, Log, Paired, Parses, Prepared, Recognise, Required, State, Sum,
    Used, Verdicts,
};
pub(crate) use path_queue::{IdList, Mark};
pub(crate) use pattern::{Glob, Part, Pattern, RunPath};
pub(crate) use queue::{Manifest, Queue, Stage};
pub(crate) use queue_folder::QueueFolder;
pub(crate) use repair::RepairKind;
pub(crate) use validate::remarks;
pub(crate) use when::When;
pub(crate) use worker::{Role, Worker};
pub(crate) use write_lock::WriteLock;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;

/// The folder of a run in which the doctor keeps what its repairs replace.
pub(crate) const DOCTOR_FOLDER: &str = ".health";

/// The file in which a folder describes itself.
pub(crate) const OWN_LAYOUT_FILE: &str = "health.yaml";

pub(crate) const JOURNAL_FOLDER: &str = ".health/journal";

/// How one file-based pipeline keeps its state on disk.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Layout {
    /// The version of this format: 1.
    pub(crate) version: u32,
    /// The name that reports show.
    pub(crate) name: String,
    /// One line for `health layouts`.
    #[serde(default)]
    pub(crate) description: String,
    /// Why the layout is known to lack something. No run of it is then `healthy`.
    pub(crate) incomplete: Option<String>,
    /// What the pipeline has and no rule covers. Each report names it.
    #[serde(default)]
    pub(crate) not_checked: List<String>,
    pub(crate) recognise: Option<Recognise>,
    /// Whether its journal is kept in the user's data folder, so that the run gets no `.health`.
    #[serde(default)]
    pub(crate) journal_outside: bool,
    pub(crate) state: Option<State>,
    pub(crate) log: Option<Log>,
    #[serde(default)]
    pub(crate) queues: Vec<Queue>,
    /// The `noun` of the queue that `verdicts` and the log speak of. By default, the first queue.
    pub(crate) main_queue: Option<String>,
    /// The variable that names the folder of the pipeline's scripts, where `--plugin-root` does not.
    #[serde(default = "defaults::plugin_root_variable")]
    pub(crate) plugin_root_variable: String,
    /// Where that folder is installed, from the home folder. It counts if exactly one match has the scripts.
    pub(crate) plugin_folder: Option<Pattern>,
    /// The name of the Claude Code plugin that has the scripts. Its active version comes before `plugin_folder`.
    pub(crate) claude_plugin: Option<String>,
    /// For `workers --task`: a task's id is its name up to one of these.
    #[serde(default = "defaults::task_id_ends_at")]
    pub(crate) task_id_ends_at: List<String>,
    /// Files or folders that keep workers out while they exist.
    #[serde(default)]
    pub(crate) locks: Vec<LeftoverRule>,
    /// Items that a worker has taken and not yet finished.
    #[serde(default)]
    pub(crate) claims: Vec<LeftoverRule>,
    /// Files that exist only while a write is under way.
    #[serde(default)]
    pub(crate) drafts: Vec<LeftoverRule>,
    #[serde(default)]
    pub(crate) counters: Vec<Counter>,
    #[serde(default)]
    pub(crate) sums: Vec<Sum>,
    #[serde(default)]
    pub(crate) required: Vec<Required>,
    #[serde(default)]
    pub(crate) paired: Vec<Paired>,
    /// JSON files that must be whole.
    #[serde(default)]
    pub(crate) parses: Vec<Parses>,
    #[serde(default)]
    pub(crate) prepared: Vec<Prepared>,
    pub(crate) verdicts: Option<Verdicts>,
    pub(crate) gates: Option<Gates>,
    pub(crate) connector: Option<Connector>,
    #[serde(default)]
    pub(crate) workers: Vec<Worker>,
}

impl Layout {
    /// The name that reports show, such as `ultra-analyzer`.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn rules(&self, family: Family) -> &[LeftoverRule] {
        match family {
            Family::Lock => &self.locks,
            Family::Claim => &self.claims,
            Family::Draft => &self.drafts,
        }
    }

    /// Each leftover rule, with its family and its index in that family.
    pub(crate) fn all_rules(&self) -> impl Iterator<Item = (Family, usize, &LeftoverRule)> {
        Family::ALL.into_iter().flat_map(|family| {
            self.rules(family).iter().enumerate().map(move |(index, rule)| (family, index, rule))
        })
    }

    /// The state file and the folders that a run must have for its queues and its claims.
    pub(crate) fn own_paths(&self) -> BTreeSet<PathBuf> {
        let folders = self.queues.iter().flat_map(Queue::own_paths);
        let claims = self.claims.iter().flat_map(|rule| rule.path.iter()).flat_map(Pattern::bases);
        let paths = self
            .state
            .iter()
            .map(|state| state.file.path().to_owned())
            .chain(folders)
            .chain(claims);
        paths.filter(|path| !path.as_os_str().is_empty()).collect()
    }

    /// Whether the layout's tool would count, warn about or commit a `.health` folder.
    pub(crate) fn is_upset_by_doctor_folder(&self) -> bool {
        self.journal_outside || self.all_rules().any(|(.., rule)| rule.journal == Some(false))
    }

    /// Whether the layout describes a pipeline. A sweep examines a pipeline's runs in full.
    pub(crate) fn is_pipeline(&self) -> bool {
        self.state.is_some() || !self.queues.is_empty()
    }

    pub(crate) fn used(&self) -> Option<Used> {
        self.recognise.as_ref().map(|marks| marks.used)
    }

    /// Whether a rule whose repair needs a journal has `journal: false`.
    pub(crate) fn has_repair_without_journal(&self) -> bool {
        self.claims
            .iter()
            .chain(&self.drafts)
            .any(|rule| rule.journal == Some(false) && rule.repair.is_some())
    }

    /// The index of the queue that contains `folder`, and the folder's stage.
    /// An exact name wins over a pattern.
    pub(crate) fn queue_of(&self, folder: &Path) -> Option<(usize, Stage)> {
        let find = |is_match: &dyn Fn(&QueueFolder) -> bool| {
            self.queues.iter().enumerate().find_map(|(index, queue)| {
                Some((index, queue.folders().find(|(_, candidate)| is_match(candidate))?.0))
            })
        };
        find(&|candidate| candidate.path() == folder)
            .or_else(|| find(&|candidate| candidate.matches(folder)))
    }

    /// Whether a path relative to the run is directly inside a queue folder.
    pub(crate) fn is_item(&self, path: &Path) -> bool {
        path.parent().is_some_and(|folder| self.queue_of(folder).is_some())
    }

    /// The pipeline's locks in the order in which its own scripts nest them.
    pub(crate) fn write_locks(&self) -> Vec<&WriteLock> {
        let mut locks: Vec<&WriteLock> = Vec::new();
        let queue_locks = self.queues.iter().filter_map(|queue| queue.lock.as_ref());
        let state_lock = self.state.iter().filter_map(|state| state.lock.as_ref());
        let rule_locks = self.all_rules().filter_map(|(.., rule)| rule.lock.as_ref());
        for lock in queue_locks.chain(state_lock).chain(rule_locks) {
            if !locks.contains(&lock) {
                locks.push(lock);
            }
        }
        locks
    }

    pub(crate) fn counts_any_script(&self) -> bool {
        self.workers.iter().any(|worker| worker.any_script)
    }

    /// Whether workers take a kernel lock on the very file that they write.
    pub(crate) fn is_its_own_lock(&self, file: &Path) -> bool {
        let is_on_it =
            |lock: &&WriteLock| matches!(lock, WriteLock::Kernel(_)) && lock.path() == file;
        self.write_locks().iter().any(is_on_it)
    }

    /// Takes out all that would change a file, start a program or show a command.
    pub(crate) fn for_diagnosis_only(mut self, advice: &str) -> Self {
        let advice = || advice.to_owned();
        for rule in self.locks.iter_mut().chain(&mut self.claims).chain(&mut self.drafts) {
            rule.command = None;
            rule.advice = Some(advice());
            rule.undecided = rule.undecided.as_ref().map(|_| advice());
        }
        self.queues.iter_mut().for_each(|queue| queue.start = None);
        self.state.iter_mut().for_each(|state| state.set_step = None);
        for counter in &mut self.counters {
            counter.advice = Some(advice());
            counter.undecided = counter.undecided.as_ref().map(|_| advice());
        }
        self.required.iter_mut().for_each(|file| file.advice = Some(advice()));
        self.paired.iter_mut().for_each(|pair| pair.advice = Some(advice()));
        self.parses.iter_mut().for_each(|files| files.advice = Some(advice()));
        self.verdicts.iter_mut().for_each(|verdicts| verdicts.advice = advice());
        for file in &mut self.prepared {
            file.advice = advice();
            file.advice_once_claimed = None;
        }
        Self { connector: None, ..self }
    }

    /// What the pipeline calls one piece of work.
    pub(crate) fn noun(&self) -> &str {
        self.main_queue().map_or("item", |index| &self.queues[index].noun)
    }

    /// The index of the queue whose workers can be started: the first with `start`, or the main one.
    pub(crate) fn worked_queue(&self) -> Option<usize> {
        self.queues.iter().position(|queue| queue.start.is_some()).or(self.main_queue())
    }

    /// The index of the main queue. None if there is no queue.
    pub(crate) fn main_queue(&self) -> Option<usize> {
        self.queues
            .iter()
            .position(|queue| self.main_queue.as_ref().is_none_or(|noun| *noun == queue.noun))
    }
}

//! A queue, and the names of its items.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{Glob, ItemPath, List, Pattern, QueueFolder, RunPath, TextPattern, When, WriteLock};
use crate::base::records::RecordPath;
use crate::sys::names;

/// Folders through which items move, one file each. With `file`, the stages are values of a field instead.
/// With `{id}`, they are the paths that an item has, and any but `in_progress` may be a list of ids: a text file, or `FILE#FIELD` in JSON.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Queue {
    /// What the pipeline calls an item.
    #[serde(default = "super::defaults::noun")]
    pub noun: String,
    /// The JSON file whose `records` are the items. With no `records`, a pattern whose files are the items.
    pub file: Option<Pattern>,
    pub records: Option<RecordPath>,
    /// With `file`: the field that holds an item's id. By default, its key, index or file name.
    pub id_field: Option<String>,
    /// With `file`: the field that holds an item's stage.
    pub stage_field: Option<String>,
    /// With `records: lines`, in place of both: a regular expression with a group `stage`, and perhaps one `id`. Lines that it does not match are no items.
    pub stage_in_line: Option<TextPattern>,
    /// The entries of its folders that are items.
    #[serde(default = "Glob::any")]
    pub items: Glob,
    /// An item's id is its name up to the first of these. Without any, it is the whole name.
    #[serde(default)]
    pub id_ends_at: List<String>,
    pub pending: Option<QueueFolder>,
    pub in_progress: Option<QueueFolder>,
    pub done: Option<QueueFolder>,
    pub failed: Option<QueueFolder>,
    /// Further folders in which an item may end.
    #[serde(default)]
    pub other: List<QueueFolder>,
    /// With `{id}`: `pending` if items never move, and `in_progress` if a claim is not removed when its item ends.
    #[serde(default)]
    pub stays: List<Stage>,
    /// With `stays`: whether `done` only ever appears whole, as by a rename. A dead worker's result is then kept.
    #[serde(default)]
    pub done_is_atomic: bool,
    /// The lock that a worker holds while it claims.
    pub lock: Option<WriteLock>,
    /// Marks that a move puts into a name for a moment, each followed by the mover's pid.
    #[serde(default)]
    pub parked: List<String>,
    /// Put before the extension of a requeued item. `{epoch}` stands for the time.
    pub retry_tag: Option<String>,
    /// An item that is orphaned this many times since its last `retry` goes to `failed`. With no `log`, only a keeper counts.
    pub park_after: Option<std::num::NonZeroU32>,
    /// The names that a worker claims.
    pub takes: Option<Glob>,
    /// Names that a worker sends straight to failed.
    #[serde(default)]
    pub refuses: List<Glob>,
    /// Whether a symlinked pending folder or item stops the workers.
    #[serde(default)]
    pub refuses_symlinks: bool,
    /// The longest name that a worker accepts.
    pub longest_name: Option<usize>,
    pub manifest: Option<Manifest>,
    /// While this holds and there is no manifest, the queue may be half filled.
    pub filled_when: Option<When>,
    /// While this holds, pending items need a worker.
    pub worked_when: Option<When>,
    /// The command that starts a worker, with `{run}`, `{step}` and `{plugin}`. Only `keep` and `recover --workers` run it.
    pub start: Option<String>,
}

/// A JSON file that says how many items were made, numbered from 1.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Manifest {
    pub file: RunPath,
    /// The field that holds the number.
    pub count: String,
    #[serde(default)]
    pub id_prefix: String,
    #[serde(default)]
    pub id_digits: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[cfg_attr(test, derive(serde::Serialize))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    Pending,
    InProgress,
    Done,
    Failed,
    Other,
}

impl Queue {
    pub fn has_folders(&self) -> bool {
        self.file.is_none() && !self.is_by_path()
    }

    /// The folders on disk. A queue with `file` or `{id}` has none.
    pub fn folders(&self) -> impl Iterator<Item = (Stage, &QueueFolder)> {
        let has_folders = self.has_folders();
        self.stages().filter(move |_| has_folders)
    }

    /// What a run must have for this queue.
    pub fn own_paths(&self) -> Vec<PathBuf> {
        let mut paths: Vec<PathBuf> = match &self.file {
            Some(file) => file.literal().map_or_else(|| file.bases().collect(), |file| vec![file]),
            None => {
                let list = self.id_lists().filter(|list| list.stage == Stage::Pending);
                let others = self.stages().filter(|(stage, _)| !self.is_listed(*stage));
                list.map(|list| list.file.to_owned())
                    .chain(others.flat_map(|(_, folder)| folder.bases()))
                    .collect()
            }
        };
        paths.retain(|path| !path.as_os_str().is_empty());
        paths
    }

    /// The folders, or the values of `stage_field`. They are in stage order, so that listing them in turn does not miss
    /// an item that moves forward.
    pub fn stages(&self) -> impl Iterator<Item = (Stage, &QueueFolder)> {
        let named = [
            (Stage::Pending, &self.pending),
            (Stage::InProgress, &self.in_progress),
            (Stage::Done, &self.done),
            (Stage::Failed, &self.failed),
        ];
        named
            .into_iter()
            .filter_map(|(stage, path)| Some((stage, path.as_ref()?)))
            .chain(self.other.iter().map(|path| (Stage::Other, path)))
    }

    /// The folder into which the doctor can move an item for this stage.
    /// None if the stage is a pattern.
    pub fn target(&self, stage: Stage) -> Option<&Path> {
        let (_, folder) = self.folders().find(|(candidate, _)| *candidate == stage)?;
        folder.pattern.is_none().then(|| folder.path())
    }

    /// Whether the doctor can move an item to this stage.
    pub fn can_move_to(&self, stage: Stage) -> bool {
        if self.stays(Stage::Pending) {
            return stage == Stage::Pending && !self.is_listed(Stage::Failed);
        }
        self.target(stage).is_some()
            || self.value_for(stage).is_some()
            || self.item_path(stage).is_some_and(ItemPath::is_definite)
    }

    pub fn id<'a>(&self, name: &'a OsStr) -> &'a [u8] {
        let name = name.as_encoded_bytes();
        // Search for each separator only before the earliest match so far; most ids are short.
        let end = self.id_ends_at.iter().fold(name.len(), |end, mark| {
            let before = &name[..name.len().min(end + mark.len().saturating_sub(1))];
            names::find(before, mark.as_bytes()).unwrap_or(end)
        });
        &name[..end]
    }

    /// For a name with a `parked` marker: the item's original name, and the pid of the process
    /// moving it.
    pub fn unparked(&self, name: &OsStr) -> Option<(OsString, u32)> {
        let name = name.as_encoded_bytes();
        self.parked.iter().find_map(|mark| {
            let start = names::find(name, mark.as_bytes())?;
            let rest = &name[start + mark.len()..];
            let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
            let pid = str::from_utf8(&rest[..digits]).ok()?.parse().ok()?;
            let own_name = [&name[..start], &rest[digits..]].concat();
            Some((names::from_bytes(&own_name), pid))
        })
    }

    pub fn own_name(&self, name: &OsStr) -> OsString {
        self.unparked(name).map_or_else(|| name.to_owned(), |(own_name, _)| own_name)
    }
}

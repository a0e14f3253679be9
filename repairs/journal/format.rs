//! The lines of a journal entry, as they are stored.

use std::collections::BTreeMap;
use std::path::{Component, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::text;
use crate::sys::names;

pub(super) const VERSION: u32 = 1;
pub(super) const CHANGES_FILE: &str = "changes.jsonl";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Operation {
    Fix,
    Heal,
    Restore,
    Undo,
    Recover,
    Retry,
    Keep,
    Sweep,
}

impl Operation {
    pub fn command(self) -> &'static str {
        match self {
            Self::Fix => "health --fix",
            Self::Heal => "health heal",
            Self::Restore => "health restore",
            Self::Undo => "health undo",
            Self::Recover => "health recover",
            Self::Retry => "health retry",
            Self::Keep => "health keep",
            Self::Sweep => "health sweep",
        }
    }
}

/// The first line.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    pub version: u32,
    pub occasion: Operation,
    pub at: String,
    pub pid: u32,
    /// The run's folder, if the journal is stored outside it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<StoredPath>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct JournalLine {
    pub at: String,
    #[serde(flatten)]
    pub change: Change,
}

/// Written ahead of the change itself, so only the files show whether it was applied. `kept`,
/// `before` and `after` name backups in the entry's folder.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "kebab-case")]
pub(crate) enum Change {
    RemoveLock {
        path: StoredPath,
        kept: String,
        evidence: String,
    },
    Move {
        from: StoredPath,
        to: StoredPath,
        evidence: String,
    },
    SetAside {
        path: StoredPath,
        kept: String,
        evidence: String,
    },
    /// Irreversible.
    Delete {
        path: StoredPath,
        bytes: u64,
        evidence: String,
    },
    State {
        path: StoredPath,
        /// None if there was no file.
        before: Option<String>,
        after: String,
        evidence: String,
        /// The first item whose stage it changes.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        item: Option<String>,
        /// Whether this change only updates the counters for the preceding moves.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_part_of_move: bool,
    },
    /// The repair of an external check, which cannot be undone.
    Command {
        command: String,
        evidence: String,
    },
    /// Ends the entry, and records the number of items in each queue folder.
    Finished {
        items: BTreeMap<String, usize>,
    },
    UndoStarted,
    Undone,
}

/// A path relative to the run's folder: a string, or a list of bytes if it is not UTF-8.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum StoredPath {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<PathBuf> for StoredPath {
    fn from(path: PathBuf) -> Self {
        match path.to_str() {
            Some(_) => Self::Text(text::of_path(&path)),
            None => Self::Bytes(path.into_os_string().into_encoded_bytes()),
        }
    }
}

impl StoredPath {
    pub fn path(&self) -> PathBuf {
        match self {
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => names::from_bytes(bytes).into(),
        }
    }
}

impl std::fmt::Display for StoredPath {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&text::of_path(&self.path()))
    }
}

impl Change {
    /// Whether all paths stay inside the run. Anyone who can write to the run can edit its journal,
    /// so the paths are untrusted.
    pub(super) fn stays_inside(&self) -> bool {
        let paths = match self {
            Self::RemoveLock { path, kept, .. } | Self::SetAside { path, kept, .. } => {
                vec![path.path(), kept.into()]
            }
            Self::Delete { path, .. } => vec![path.path()],
            Self::Move { from, to, .. } => vec![from.path(), to.path()],
            Self::State { path, before, after, .. } => {
                vec![path.path(), before.as_ref().unwrap_or(after).into(), after.into()]
            }
            Self::Command { .. } | Self::Finished { .. } | Self::UndoStarted | Self::Undone => {
                Vec::new()
            }
        };
        let is_plain = |path: &PathBuf| {
            path.file_name().is_some()
                && path.components().all(|part| matches!(part, Component::Normal(_)))
        };
        paths.iter().all(is_plain)
    }

    /// The path that the change removes, moves or rewrites.
    pub fn subject(&self) -> Option<PathBuf> {
        match self {
            Self::RemoveLock { path, .. }
            | Self::SetAside { path, .. }
            | Self::Delete { path, .. }
            | Self::State { path, .. }
            | Self::Move { from: path, .. } => Some(path.path()),
            Self::Command { .. } | Self::Finished { .. } | Self::UndoStarted | Self::Undone => None,
        }
    }

    pub fn is_reversible(&self) -> bool {
        matches!(self, Self::Move { .. } | Self::SetAside { .. } | Self::State { .. })
    }

    /// A description of the change, and the evidence for it.
    pub fn described(&self) -> Option<(String, &str)> {
        match self {
            Self::RemoveLock { path, evidence, .. } => Some((format!("remove {path}"), evidence)),
            Self::Move { from, to, evidence } => Some((format!("move {from} to {to}"), evidence)),
            Self::SetAside { path, kept, evidence } => {
                Some((format!("move {path} into the journal (saved as {kept})"), evidence))
            }
            Self::Delete { path, bytes, evidence } => {
                Some((format!("delete {path} ({})", indicatif::BinaryBytes(*bytes)), evidence))
            }
            Self::State { path, evidence, .. } => Some((format!("rewrite {path}"), evidence)),
            Self::Command { command, evidence } => Some((format!("run `{command}`"), evidence)),
            Self::Finished { .. } | Self::UndoStarted | Self::Undone => None,
        }
    }
}

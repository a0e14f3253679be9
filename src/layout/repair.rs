//! What `--fix` does with a lock, a claimed item or a draft.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::List;
use super::word_or_map::WordOrMap;

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(from = "WordOrMap<RepairWord, FieldChanges>")]
pub(crate) enum RepairKind {
    Remove,
    Requeue,
    SetAside,
    Delete,
    Change(FieldChanges),
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
enum RepairWord {
    /// For a lock: remove it.
    Remove,
    /// For a claimed item: move it to its queue's pending folder.
    Requeue,
    /// For a draft: move it into the doctor's journal.
    SetAside,
    /// For a draft with an `owner`: free its space. That cannot be undone.
    Delete,
}

/// For a claimed item whose stage is a field of its JSON: change these fields, and no other byte.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct FieldChanges {
    /// Dotted paths, each with its new value.
    #[serde(default)]
    pub set: Map<String, Value>,
    /// Dotted paths to remove.
    #[serde(default)]
    pub unset: List<String>,
}

impl From<WordOrMap<RepairWord, FieldChanges>> for RepairKind {
    fn from(given: WordOrMap<RepairWord, FieldChanges>) -> Self {
        match given {
            WordOrMap::Word(RepairWord::Remove) => Self::Remove,
            WordOrMap::Word(RepairWord::Requeue) => Self::Requeue,
            WordOrMap::Word(RepairWord::SetAside) => Self::SetAside,
            WordOrMap::Word(RepairWord::Delete) => Self::Delete,
            WordOrMap::Map(changes) => Self::Change(changes),
        }
    }
}

impl std::fmt::Display for FieldChanges {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let set = self.set.iter().map(|(field, value)| format!("set {field} to {value}"));
        let unset = self.unset.iter().map(|field| format!("remove {field}"));
        out.write_str(&crate::base::text::joined(set.chain(unset), ", "))
    }
}

//! What `--fix` does with a lock, a claimed item or a draft.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::List;
use super::word_or_map::WordOrMap;

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "WordOrMap<RepairWord, RepairKeys>")]
pub(crate) enum RepairKind {
    Remove,
    Requeue,
    SetAside,
    Delete,
    Change(#[cfg_attr(test, schemars(with = "RepairKeys"))] FieldChanges),
    /// The new name, with `{id}`.
    Rename(String),
    /// The new text of the group `stage` in `with_content`.
    Replace(String),
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
enum RepairWord {
    /// For a lock or a record: remove it.
    Remove,
    /// For a claimed item: move it to its queue's `pending`.
    Requeue,
    /// For a draft: move it into the doctor's journal.
    SetAside,
    /// For a draft with an `owner`: free its space. That cannot be undone.
    Delete,
}

/// Either `set` and `unset`, or `rename`, or `replace`.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct RepairKeys {
    /// For an entry whose stage is a field of its JSON: dotted paths, each with its new value. No other byte changes.
    #[serde(default)]
    set: Map<String, Value>,
    /// Dotted paths to remove.
    #[serde(default)]
    unset: List<String>,
    /// For a claim by a suffix: its new name. `{id}` stands for its name without the extension. It never overwrites.
    rename: Option<String>,
    /// For a line of text: what to put in the place of the group `stage` of `with_content`.
    replace: Option<String>,
}

#[derive(Debug)]
pub(crate) struct FieldChanges {
    pub set: Map<String, Value>,
    pub unset: List<String>,
}

impl TryFrom<WordOrMap<RepairWord, RepairKeys>> for RepairKind {
    type Error = &'static str;

    fn try_from(given: WordOrMap<RepairWord, RepairKeys>) -> Result<Self, Self::Error> {
        Ok(match given {
            WordOrMap::Word(RepairWord::Remove) => Self::Remove,
            WordOrMap::Word(RepairWord::Requeue) => Self::Requeue,
            WordOrMap::Word(RepairWord::SetAside) => Self::SetAside,
            WordOrMap::Word(RepairWord::Delete) => Self::Delete,
            WordOrMap::Map(RepairKeys { set, unset, rename, replace }) => {
                match (set.is_empty() && unset.is_empty(), rename, replace) {
                    (_, None, None) => Self::Change(FieldChanges { set, unset }),
                    (true, Some(name), None) => Self::Rename(name),
                    (true, None, Some(text)) => Self::Replace(text),
                    _ => return Err("`rename` and `replace` go with no other key"),
                }
            }
        })
    }
}

impl std::fmt::Display for FieldChanges {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let set = self.set.iter().map(|(field, value)| format!("set {field} to {value}"));
        let unset = self.unset.iter().map(|field| format!("remove {field}"));
        out.write_str(&crate::base::text::joined(set.chain(unset), ", "))
    }
}

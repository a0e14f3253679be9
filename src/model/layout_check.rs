//! What each rule of a layout sees in one run.

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Debug, Default, Serialize)]
pub(crate) struct LayoutCheck {
    pub schema_version: u32,
    pub name: String,
    /// The ids of the checks that the layout gives.
    pub checks: Vec<String>,
    /// Keys that have no effect.
    pub remarks: Vec<String>,
    /// This and the rest are empty without a run.
    pub folders: Vec<FolderView>,
    pub rules: Vec<RuleView>,
    pub counters: Vec<CounterView>,
    /// The pids of the processes that count as each kind of worker now.
    pub workers: BTreeMap<String, Vec<u32>>,
    /// Each makes exit 1.
    pub problems: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct FolderView {
    pub path: String,
    /// None if it cannot be read.
    pub items: Option<usize>,
}

#[derive(Debug, Serialize)]
pub(crate) struct CounterView {
    pub name: String,
    pub recorded: String,
    /// None if the files give no one number.
    pub counted: Option<i64>,
}

#[derive(Debug, Serialize)]
pub(crate) struct RuleView {
    /// As `locks[0]`.
    pub rule: String,
    pub path: Vec<String>,
    pub entries: Vec<EntryView>,
}

#[derive(Debug, Serialize)]
pub(crate) struct EntryView {
    pub path: String,
    /// By the key that read each.
    pub pids: BTreeMap<&'static str, u32>,
    /// What shows an owner now, or that there is none.
    pub evidence: String,
    /// What `--fix` would do with it in the end, if every worker died.
    pub repair: Option<String>,
}

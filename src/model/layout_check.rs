//! What each rule of a layout sees in one run.

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Debug, Default, Serialize)]
pub(crate) struct LayoutCheck {
    pub schema_version: u32,
    pub name: String,
    /// The ids of the checks that apply to the layout.
    pub checks: Vec<String>,
    /// Keys that have no effect.
    pub remarks: Vec<String>,
    /// This field and those below are empty if no run is given.
    pub folders: Vec<FolderView>,
    pub rules: Vec<RuleView>,
    pub counters: Vec<CounterView>,
    /// The pids of the processes that count as each kind of worker now.
    pub workers: BTreeMap<String, Vec<u32>>,
    /// Any problem makes the exit code 1.
    pub problems: Vec<String>,
}

/// What `init` has written or confirmed.
#[derive(Debug, Serialize)]
pub(crate) struct Initialised {
    #[serde(flatten)]
    pub check: LayoutCheck,
    pub file: String,
    /// False if the file was there already.
    pub was_written: bool,
    /// What the guess may have missed.
    pub doubts: Vec<String>,
    /// The advice of each rule that has no repair.
    pub advice_only: BTreeMap<String, String>,
    /// The commands in the layout.
    pub commands: Vec<String>,
    pub next: Option<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct FolderView {
    pub path: String,
    /// The number of items, or `None` if the folder cannot be read.
    pub items: Option<usize>,
}

#[derive(Debug, Serialize)]
pub(crate) struct CounterView {
    pub name: String,
    pub recorded: String,
    /// `None` if the files do not give an exact count.
    pub counted: Option<i64>,
}

#[derive(Debug, Serialize)]
pub(crate) struct RuleView {
    /// The rule's key, such as `locks[0]`.
    pub rule: String,
    pub path: Vec<String>,
    pub entries: Vec<EntryView>,
}

#[derive(Debug, Serialize)]
pub(crate) struct EntryView {
    pub path: String,
    /// The recorded pids, by the layout key that read each one.
    pub pids: BTreeMap<&'static str, u32>,
    /// The current evidence for or against an owner.
    pub evidence: String,
    /// What `--fix` would eventually do with the entry if every worker died.
    pub repair: Option<String>,
}

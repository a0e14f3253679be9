//! The plain sections of a layout.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::word_or_map::WordOrMap;
use super::{Glob, Layout, List, Pattern, QueueFolder, RunPath, When, WriteLock, defaults};
use crate::base::ReadError;
use crate::base::document::Format;

/// How a folder is known to be a run. Without it, the layout is used only when it is named.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Recognise {
    /// The folder of a project in which its runs are found by name.
    pub under: Option<RunPath>,
    /// Names in that folder that are no runs.
    #[serde(default)]
    pub except: List<String>,
    /// A run has at least one of these.
    #[serde(default)]
    pub any: List<Pattern>,
    /// A run has each of these.
    #[serde(default)]
    pub all: List<Pattern>,
    /// A folder that holds nothing but such names is a run too.
    #[serde(default)]
    pub only: List<Glob>,
    /// The state file is a mark only if it has one of these fields, or cannot be parsed.
    #[serde(default)]
    pub state_has: List<String>,
    /// Whether the layout gives way to any other that fits.
    #[serde(default)]
    pub fallback: bool,
    /// When the marks count.
    #[serde(default)]
    pub used: Used,
    /// A folder in the one that the operator names. If it has the marks, it is the run.
    pub inside: Option<RunPath>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Used {
    #[default]
    Always,
    /// Only where no other layout finds a run. A search goes on inside it.
    Last,
    /// Only in a sweep, and where the layout is named.
    InSweep,
}

/// The file that holds the run's counters.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct State {
    pub file: RunPath,
    #[serde(default)]
    pub format: Format,
    /// Whether the pipeline cannot read it as UTF-16, as with jq.
    #[serde(default)]
    pub refuses_utf16: bool,
    /// The lock that a worker holds while it writes the file.
    pub lock: Option<WriteLock>,
    /// Copies of the file.
    pub checkpoints: Option<Pattern>,
    /// The field that says when the file was last written. It orders the checkpoints, also in a copy of the run.
    pub updated: Option<String>,
    /// The field that says which step the run is in.
    pub step: Option<String>,
    /// The shell command that sets the step, with `{run}`, `{plugin}` and `{step}`, which is JSON. It is only printed.
    pub set_step: Option<String>,
    /// The field that holds the run's name, by which paths in the file still lead to a run that has moved.
    #[serde(default = "defaults::run")]
    pub name: String,
    /// The object that holds the counters; `.` for the top level.
    #[serde(default = "defaults::counters")]
    pub counters: String,
    /// Whether the file holds nothing but the layout's counters, so that a torn one can be written anew from the files.
    #[serde(default)]
    pub only_counters: bool,
    /// Whether a worker makes the file if it is missing, so that a new run has none.
    #[serde(default)]
    pub made_by_workers: bool,
    /// Top-level fields that must exist, with their types.
    #[serde(default)]
    pub required: BTreeMap<String, JsonType>,
    /// The values that a field is known to take.
    #[serde(default)]
    pub known: BTreeMap<String, Vec<String>>,
    /// While any of these holds, the pipeline says that the run has failed.
    #[serde(default)]
    pub failed_when: Vec<When>,
    /// While any of these holds, the run waits for a person or a controller.
    #[serde(default)]
    pub waiting_when: Vec<When>,
    /// The JSON Schema of `required`, once it is needed.
    #[serde(skip)]
    pub validator: std::sync::OnceLock<jsonschema::Validator>,
}

impl State {
    /// `cause` says why the file cannot be read.
    pub fn can_be_written_anew(&self, cause: &ReadError) -> bool {
        self.only_counters && cause.may_be_torn()
    }

    /// Whether nothing is lost with this field. Workers set the time of the last write, and do not read it.
    pub fn is_spare(field: &str) -> bool {
        let field = field.to_lowercase();
        ["updated", "modified", "timestamp"].iter().any(|word| field.contains(word))
    }

    /// Whether a file that is written anew would lack this field.
    pub fn would_lose(&self, field: &str, counters: &[Counter]) -> bool {
        !Self::is_spare(field)
            && !self.counters.split('.').any(|holder| holder == field)
            && !counters.iter().any(|counter| counter.name == field)
    }
}

#[derive(Debug, Clone, Copy, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum JsonType {
    String,
    Number,
    Integer,
    Boolean,
    Object,
    Array,
}

/// A file of JSON lines, one for each release. A recent line about an item keeps it owned.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Log {
    pub file: RunPath,
    /// The field that names the item; by default the queue's noun.
    pub item_field: Option<String>,
    /// The field that holds a line's time.
    #[serde(default = "defaults::ts")]
    pub time_field: String,
    /// The field that says what became of the item.
    #[serde(default = "defaults::outcome")]
    pub outcome_field: String,
    /// The field that says why.
    #[serde(default = "defaults::reason")]
    pub reason_field: String,
    /// The outcome of an item that is done.
    #[serde(default = "defaults::done")]
    pub done_outcome: String,
    /// The outcome of an item that has failed.
    #[serde(default = "defaults::failed")]
    pub failed_outcome: String,
    /// The reasons of failures that may pass, which `keep` retries once.
    #[serde(default)]
    pub transient: List<String>,
    /// The outcome in the line that the doctor writes for an orphan.
    #[serde(default = "defaults::requeue")]
    pub requeue_outcome: String,
    /// The reason in that line.
    #[serde(default = "defaults::orphaned")]
    pub orphan_reason: String,
    /// A line that has this word and names no item is a heartbeat for all items.
    #[serde(default = "defaults::heartbeat")]
    pub heartbeat: String,
    /// The outcomes that mean that an item was let go.
    #[serde(default)]
    pub releases: List<String>,
}

/// A counter that the files can confirm.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Counter {
    pub name: String,
    /// The queue folders whose items it counts.
    #[serde(default)]
    pub files: List<QueueFolder>,
    /// Patterns whose matches it counts, in a queue or not.
    #[serde(default)]
    pub matches: List<Pattern>,
    /// Whether it counts the verdicts that passed, less those of unfinished or failed items.
    #[serde(default)]
    pub passed_verdicts: bool,
    pub when: Option<When>,
    /// With this, `--fix` leaves the counter alone, and the report gives this advice.
    pub advice: Option<String>,
    /// Why it may count something else. It is never changed, and a difference from the files makes the check `unknown`.
    pub undecided: Option<String>,
    /// If it exceeds its files by more, it may count something else, and no counter is rebuilt.
    pub most_excess: Option<u32>,
}

impl Counter {
    /// Whether `--fix` may set it from the files.
    pub fn is_rebuilt(&self) -> bool {
        self.advice.is_none() && self.undecided.is_none()
    }

    /// Whether the counter includes the items in this folder.
    pub fn counts_in(&self, folder: &Path) -> bool {
        self.files.iter().any(|counted| counted.matches(folder))
    }

    pub fn counts(&self, layout: &Layout, item: &Path) -> bool {
        let stage = layout.mark_at(item).map(|(_, mark)| mark.named.path());
        stage.or(item.parent()).is_some_and(|stage| self.counts_in(stage))
            || self.matches.iter().any(|pattern| pattern.matches(item))
    }
}

/// Counters that must add up. A broken sum is exit 12.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Sum {
    pub total: String,
    pub parts: List<String>,
    pub when: Option<When>,
    pub unless: Option<When>,
}

impl Sum {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let parts = self.parts.iter().map(String::as_str);
        std::iter::once(self.total.as_str()).chain(parts)
    }
}

/// A file or folder that must exist.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Required {
    pub path: RunPath,
    pub when: Option<When>,
    pub advice: Option<String>,
}

/// Files of which each needs another.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Paired {
    /// A queue's one file of records stands for each of its done records.
    pub each: Pattern,
    /// `{id}` stands for the item's id, or for the file's name without its extension.
    pub needs: RunPath,
    pub advice: Option<String>,
}

/// A pattern for JSON files that must be whole, or `{path: PATTERN, advice: TEXT}`.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(from = "WordOrMap<Pattern, ParsesKeys>")]
pub(crate) struct Parses {
    pub path: Pattern,
    pub advice: Option<String>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct ParsesKeys {
    path: Pattern,
    advice: Option<String>,
}

impl From<WordOrMap<Pattern, ParsesKeys>> for Parses {
    fn from(given: WordOrMap<Pattern, ParsesKeys>) -> Self {
        match given {
            WordOrMap::Word(path) => Self { path, advice: None },
            WordOrMap::Map(ParsesKeys { path, advice }) => Self { path, advice },
        }
    }
}

/// A file that is written before the first item, and that workers need.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Prepared {
    pub path: RunPath,
    pub advice: String,
    /// The advice once any item has been claimed.
    pub advice_once_claimed: Option<String>,
}

/// Results of the main queue's items, each with a JSON file that says whether it passed.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Verdicts {
    pub findings: Pattern,
    pub files: Pattern,
    /// The field that holds the verdict.
    #[serde(default = "defaults::verdict")]
    pub field: String,
    /// Its value for a result that passed, in any case.
    #[serde(default = "defaults::pass_word")]
    pub pass: String,
    /// Its value for one that did not.
    #[serde(default = "defaults::fail_word")]
    pub fail: String,
    pub advice: String,
}

/// Reviews that the state file records, each as an object with a verdict and the path of a report.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Gates {
    /// The object that holds them.
    pub field: String,
    /// The field that holds a gate's verdict.
    #[serde(default = "defaults::verdict")]
    pub verdict_field: String,
    /// The field that holds the path of its report.
    #[serde(default = "defaults::report")]
    pub report_field: String,
    /// The verdict of a gate that has passed, in any case.
    #[serde(default = "defaults::pass_word")]
    pub pass: String,
    /// For each gate, where its report is found when none is recorded.
    pub reports: BTreeMap<String, Pattern>,
}

/// A Markdown file that tells an agent how to read the data source.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Connector {
    pub file: RunPath,
    /// The headings that it should have.
    #[serde(default)]
    pub sections: List<String>,
    /// Variables that the pipeline's host sets.
    #[serde(default)]
    pub supplied: List<String>,
    /// A bash script under the plugin root, which gets the run and prints a JSON list.
    pub smoke_script: RunPath,
    /// Its second argument.
    pub smoke_argument: String,
    /// While this holds, no worker needs the connector.
    pub unused_when: Option<When>,
    pub advice: String,
}

//! Locks, claimed items and drafts are one idea: something that a killed worker leaves behind.

use std::time::Duration;

use regex_lite::Regex;
use serde::Deserialize;

use super::{List, Pattern, RunPath};
use crate::base::Severity;
use crate::base::time::Period;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Family {
    Lock,
    Claim,
    Draft,
}

/// Something that exists while a worker needs it, and stays if that worker is killed.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct LeftoverRule {
    /// One pattern, or a list of them.
    pub path: List<Pattern>,
    /// Match only files, or only folders.
    #[serde(rename = "type")]
    pub entry_type: Option<EntryType>,
    /// Match only entries with this content.
    pub content: Option<Content>,
    /// What its name means, for the report.
    pub name_is: Option<Naming>,
    /// Whether an owner may keep it for any time. Any live worker in `owner` then owns it, and
    /// one that is out of sight never loses it.
    #[serde(default)]
    pub long_lived: bool,
    /// The severity of a stale one, in place of the usual.
    pub severity: Option<Severity>,
    #[serde(default)]
    pub owner: OwnerEvidence,
    #[serde(default)]
    pub clock: Clock,
    /// The age from which it is stale without an owner: 30s for locks, else 30m.
    pub stale_after: Option<Period>,
    /// The age before which `--fix` leaves it, although it is reported from `stale_after`.
    pub repair_after: Option<Period>,
    /// The age from which a lock is critical: 10m, or twice `stale_after` if that is more.
    pub critical_after: Option<Period>,
    /// What `--fix` does with it. Without this, the doctor only advises.
    pub repair: Option<RepairKind>,
    /// With false, a lock is deleted with no journal entry, for a tool that a `.health` would upset.
    pub journal: Option<bool>,
    /// What the operator should do. `{run}` and `{path}` stand for the run and the entry.
    pub advice: Option<String>,
}

impl LeftoverRule {
    pub fn stale_after(&self, family: Family) -> Duration {
        let seconds = if family == Family::Lock { 30 } else { 30 * 60 };
        self.stale_after.map_or(Duration::from_secs(seconds), Duration::from)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum EntryType {
    File,
    Folder,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Content {
    /// A file with no bytes, or a folder with no entries.
    Empty,
    /// A file with its owner's pid on the first line, and perhaps its host on the second.
    Pid,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Naming {
    /// Another file's path, in URL-safe base64.
    Base64Path,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
pub(crate) struct PidInName(pub Regex);

impl TryFrom<String> for PidInName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let regex =
            Regex::new(&text).map_err(|error| format!("`{text}` is a bad pattern: {error}"))?;
        let has_pid = regex.capture_names().any(|name| name == Some("pid"));
        has_pid.then_some(Self(regex)).ok_or_else(|| format!("`{text}` needs a group (?<pid>…)"))
    }
}

/// What shows that a live process owns the entry. Any one of these is enough.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct OwnerEvidence {
    /// A file in the folder that holds the owner's pid.
    pub pid_file: Option<RunPath>,
    /// A regular expression for its name, with a group `pid` and perhaps a group `host`.
    pub pid_in_name: Option<PidInName>,
    /// Whether its owner keeps it open. That is seen on Linux only.
    #[serde(default)]
    pub has_it_open: bool,
    /// Names from `workers`. One of them that is older than the entry may own it.
    #[serde(default)]
    pub workers: List<String>,
}

/// The time from which an entry's age counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Clock {
    #[default]
    Mtime,
    Ctime,
    Atime,
    ParentMtime,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum RepairKind {
    /// For a lock: remove it.
    Remove,
    /// For a claimed item: move it to its queue's pending folder.
    Requeue,
    /// For a draft: move it into the doctor's journal.
    SetAside,
}

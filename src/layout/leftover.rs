//! Rules for what a killed worker leaves behind: locks, claimed items and drafts.

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;

use super::{
    List, OwnerEvidence, Pattern, PidSource, RepairKind, RunPath, TextPattern, When, WriteLock,
};
use crate::base::Severity;
use crate::base::records::RecordPath;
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
    /// For a lock or a claim: each of these records of the file is an entry.
    pub records: Option<RecordPath>,
    /// For records that are events: a regular expression with a group `id`. Only the last record of each id is an entry.
    pub last_of: Option<TextPattern>,
    /// The lock that a worker holds while it rewrites the file.
    pub lock: Option<WriteLock>,
    /// Match only files of fewer bytes.
    pub smaller_than: Option<u64>,
    /// Match only files, or only folders.
    #[serde(rename = "type")]
    pub entry_type: Option<EntryType>,
    /// Match only entries with this content.
    pub content: Option<Content>,
    /// Match only entries whose own JSON has these values.
    #[serde(rename = "where")]
    pub when: Option<When>,
    /// A regular expression. Only an entry whose first 4 KiB or link target match it is meant.
    pub with_content: Option<TextPattern>,
    /// A regular expression. An entry whose text matches it is left out.
    pub unless_content: Option<TextPattern>,
    /// An entry is left out if its folder has one of these. `{id}` stands for its name without the extension.
    #[serde(default)]
    pub unless_beside: List<RunPath>,
    /// For a claim that changes an item's name: a regular expression whose group `id` is the name from before.
    pub id_in_name: Option<TextPattern>,
    /// Whether a match inside another match is left out.
    #[serde(default)]
    pub outermost: bool,
    /// Whether the rule applies only in a sweep, or never in one.
    pub sweep: Option<InSweep>,
    /// For a lock: its file stays when it is free. Only its holder is reported, as a note.
    #[serde(default)]
    pub stays: bool,
    /// For a claim or a lock: why the doctor cannot judge it. With no live owner, the check is then unknown.
    pub undecided: Option<String>,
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
    /// The age from which it is critical. For a lock it is 10m, or twice `stale_after` if that is more.
    pub critical_after: Option<Period>,
    /// What `--fix` does with it. Without this, the doctor only advises.
    pub repair: Option<RepairKind>,
    /// False for a tool that a `.health` would upset. A lock is then deleted with no journal entry.
    /// On a claim or a draft, it moves the run's journal to the user's data folder.
    pub journal: Option<bool>,
    /// What the operator should do. `{run}` and `{path}` stand for the run and the entry.
    pub advice: Option<String>,
    /// A shell command that goes with the advice, with the same words and `{folder}` for the entry's folder.
    pub command: Option<String>,
}

impl Family {
    pub const ALL: [Self; 3] = [Self::Lock, Self::Claim, Self::Draft];

    /// The location of a rule in a layout, such as `locks[0]`.
    pub fn place(self, rule: usize) -> String {
        let section = match self {
            Self::Lock => "locks",
            Self::Claim => "claims",
            Self::Draft => "drafts",
        };
        format!("{section}[{rule}]")
    }
}

impl LeftoverRule {
    pub fn pid_sources(&self) -> impl Iterator<Item = PidSource<'_>> {
        self.owner.pid_sources().chain(
            (self.content == Some(Content::Pid) && self.records.is_none())
                .then_some(PidSource::Lines),
        )
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.path.iter().any(|pattern| pattern.matches(path))
    }

    pub fn applies(&self, is_sweep: bool) -> bool {
        self.sweep.is_none_or(|sweep| (sweep == InSweep::Only) == is_sweep)
    }

    pub fn deletes(&self) -> bool {
        matches!(self.repair, Some(RepairKind::Delete))
    }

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
    /// A file with its owner's pid on the first line, and perhaps its host on the second. Beside `pid_field`, an entry that has that field.
    Pid,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Naming {
    /// Another file's path, in URL-safe base64.
    Base64Path,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum InSweep {
    Only,
    Never,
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
    /// The newest mtime of the entry and of all that it holds.
    NewestInside,
}

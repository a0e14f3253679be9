//! The layout keys that identify an entry's owner.

use regex_lite::{Regex, RegexBuilder};
use serde::Deserialize;

use super::{List, Pattern, RunPath};

/// A regular expression, in which `^` and `$` are the ends of a line.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
pub(crate) struct TextPattern(pub Regex);

impl TextPattern {
    pub fn has_group(&self, name: &str) -> bool {
        self.0.capture_names().any(|group| group == Some(name))
    }

    /// What the group matches in `text`.
    pub fn group<'t>(&self, name: &str, text: &'t str) -> Option<regex_lite::Match<'t>> {
        self.0.captures(text)?.name(name)
    }
}

impl TryFrom<String> for TextPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let regex = RegexBuilder::new(&text).multi_line(true).build();
        regex.map(Self).map_err(|error| format!("`{text}` is a bad pattern: {error}"))
    }
}

/// A regular expression with a group `pid`, and perhaps a group `host` or `host_hex`.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
pub(crate) struct PidPattern(Regex);

impl TryFrom<String> for PidPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let pattern = TextPattern::try_from(text.clone())?;
        pattern
            .has_group("pid")
            .then_some(Self(pattern.0))
            .ok_or_else(|| format!("`{text}` needs a group (?<pid>…)"))
    }
}

/// What shows that a live process owns the entry. Any one of these is enough.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct OwnerEvidence {
    /// A file that holds the owner's pid: in the entry if that is a folder, and else the entry or a file beside it.
    pub pid_file: Option<RunPath>,
    /// A regular expression for its name, with a group `pid` and perhaps a group `host`.
    pub pid_in_name: Option<PidPattern>,
    /// A regular expression for its path from the run's folder, with the same groups as `pid_in_name`.
    pub pid_in_path: Option<PidPattern>,
    /// A regular expression for a file's text or a symlink's target, with the same groups as `pid_in_name`.
    pub pid_in_content: Option<PidPattern>,
    /// A dotted path in its JSON, to the pid. Of a list, the first that it has counts.
    #[serde(default)]
    pub pid_field: List<String>,
    /// The same for the pid's host. An entry that has no field of a longer list is on this host.
    #[serde(default)]
    pub host_field: List<String>,
    /// The same for the start of that process in clock ticks, by which a reused pid is known for certain.
    pub start_ticks_field: Option<String>,
    /// The same for the end of a lease. Until then the entry is kept.
    pub lease_field: Option<String>,
    /// Another file of the run from which these fields and `pid_in_content` are read. `{id}` and `{field.NAME}` stand for the entry's own.
    pub file: Option<RunPath>,
    /// Whether its owner keeps it open, or something inside it. Windows does not show that.
    #[serde(default)]
    pub has_it_open: bool,
    /// Whether its owner holds a kernel lock on it, by flock or fcntl.
    #[serde(default)]
    pub holds_lock: bool,
    /// Other files of the run. A process that has one open for writing, or locked, owns the entry.
    #[serde(default)]
    pub works_with: List<Pattern>,
    /// Whether a process that started after the entry was last written leaves it undecided, although it has its pid.
    #[serde(default)]
    pub doubts_younger_pid: bool,
    /// Names from `workers`. One of them that is older than the entry may own it.
    #[serde(default)]
    pub workers: List<String>,
}

/// The part of an entry that a pid pattern is matched against.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Name,
    Path,
    /// A file's text, or a symlink's target.
    Content,
}

/// One way to read a pid from an entry.
#[derive(Debug, Clone, Copy)]
pub(crate) enum PidSource<'a> {
    File(&'a RunPath),
    /// The entry is itself a pid file.
    Lines,
    Pattern(Source, &'a Regex),
    Fields(&'a OwnerEvidence),
}

impl PidSource<'_> {
    /// The layout key that configures this source.
    pub fn key(&self) -> &'static str {
        match self {
            Self::File(_) => "pid_file",
            Self::Lines => "content: pid",
            Self::Pattern(Source::Name, _) => "pid_in_name",
            Self::Pattern(Source::Path, _) => "pid_in_path",
            Self::Pattern(Source::Content, _) => "pid_in_content",
            Self::Fields(_) => "pid_field",
        }
    }

    /// Whether every entry must have a pid in this source. An entry without one is undecided.
    pub fn is_certain(&self) -> bool {
        !matches!(self, Self::File(_) | Self::Lines | Self::Pattern(Source::Name, _))
    }
}

impl OwnerEvidence {
    pub fn pid_sources(&self) -> impl Iterator<Item = PidSource<'_>> {
        let patterns = [
            (Source::Name, &self.pid_in_name),
            (Source::Path, &self.pid_in_path),
            (Source::Content, &self.pid_in_content),
        ];
        let patterns = patterns
            .into_iter()
            .filter_map(|(source, pattern)| Some(PidSource::Pattern(source, &pattern.as_ref()?.0)));
        let fields = (!self.pid_field.is_empty()).then_some(PidSource::Fields(self));
        self.pid_file.iter().map(PidSource::File).chain(patterns).chain(fields)
    }

    /// The dotted paths of all fields that say something about the owner.
    pub fn fields(&self) -> impl Iterator<Item = &String> {
        self.pid_field
            .iter()
            .chain(self.host_field.iter())
            .chain(&self.start_ticks_field)
            .chain(&self.lease_field)
    }

    /// The fields of the entry that `file` names, as in `{field.owner}`.
    pub fn fields_in_file_name(&self) -> impl Iterator<Item = &str> {
        let parts = self.file.iter().flat_map(|file| file.as_str().split("{field.").skip(1));
        parts.filter_map(|rest| Some(rest.split_once('}')?.0))
    }

    pub fn is_empty(&self) -> bool {
        self.pid_sources().next().is_none()
            && self.lease_field.is_none()
            && !self.has_it_open
            && !self.holds_lock
            && self.works_with.is_empty()
            && self.workers.is_empty()
    }
}

//! Locks, claimed items and drafts, and the verdicts on their owners.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::{Fact, text};
use crate::layout::{Family, Layout, LeftoverRule};
use crate::sys::Stamp;

/// A lock, a claimed item or a draft, as found on disk.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Leftover {
    pub family: Family,
    /// Its place among the layout's rules of that family; none for a parked item.
    pub rule: Option<usize>,
    pub path: PathBuf,
    pub stamp: Stamp,
    /// The time by its rule's clock.
    pub dated: std::time::SystemTime,
    pub holder: Fact<Holder>,
    /// For an item that a move has parked under another name, its own name.
    pub own_name: Option<OsString>,
    pub made_by_doctor: bool,
    /// Whether a symlink above it takes it out of the run.
    pub is_outside: bool,
}

impl Leftover {
    pub fn rule<'a>(&self, layout: &'a Layout) -> Option<&'a LeftoverRule> {
        layout.rules(self.family).get(self.rule?)
    }

    pub fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or_default()
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// Its path before a move parked it.
    pub fn own_path(&self) -> PathBuf {
        self.folder().join(self.own_name.as_deref().unwrap_or(self.name()))
    }
}

/// The process that a leftover names as its owner.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Holder {
    /// None if the text is no pid.
    pub pid: Option<u32>,
    /// Its host, if that is named and is not this one.
    pub other_host: Option<String>,
    /// When it was named, by ctime.
    pub since: std::time::SystemTime,
}

/// Each carries its evidence.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Owner {
    Live(String),
    /// These live workers hold an item that they do not name, and it may be this one.
    Possible(Vec<u32>),
    /// None is seen, but one may be out of sight.
    Unseen(String),
    /// The evidence cannot be read.
    Undecided(String),
    Gone(String),
}

#[derive(Debug, Clone)]
pub(crate) struct LeftoverVerdict {
    pub found: Leftover,
    pub owner: Owner,
    pub age: Duration,
    /// How far it is dated into the future, if by more than clocks usually differ.
    pub ahead: Option<Duration>,
    pub stale_after: Duration,
    pub critical_after: Duration,
}

impl LeftoverVerdict {
    pub fn is_abandoned(&self) -> bool {
        let ownerless = matches!(self.owner, Owner::Gone(_) | Owner::Unseen(_));
        ownerless && self.age >= self.stale_after && self.ahead.is_none()
    }

    pub fn evidence(&self) -> String {
        match &self.owner {
            Owner::Live(text)
            | Owner::Unseen(text)
            | Owner::Undecided(text)
            | Owner::Gone(text) => text.clone(),
            Owner::Possible(pids) => format!(
                "a worker that was running when it was claimed shows no item, and may be backing off with this one (pid {})",
                text::listed(pids)
            ),
        }
    }
}

//! Locks, claimed items and drafts, and the verdicts on their owners.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::base::{ReadError, text, time};
use crate::layout::{Family, Layout, LeftoverRule};
use crate::sys::{Host, Stamp, Stat};

/// A lock, a claimed item or a draft, as found on disk.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Leftover {
    pub family: Family,
    /// Its place among the layout's rules of that family; none for a parked item.
    pub rule: Option<usize>,
    pub path: PathBuf,
    pub stamp: Stamp,
    pub born: Option<SystemTime>,
    pub user: Option<u32>,
    /// The time by its rule's clock.
    pub dated: SystemTime,
    /// What each of its rule's sources of a pid gave.
    pub holders: Vec<HolderReading>,
    /// Why it cannot be told whether its rule means it, or how old it is.
    pub doubt: Option<ReadError>,
    /// Only for what a repair would delete.
    pub tree_size: Option<TreeSize>,
    /// For an item that a move has parked under another name, its own name.
    pub own_name: Option<OsString>,
    pub made_by_doctor: bool,
    /// Whether a symlink above it takes it out of the run.
    pub is_outside: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct HolderReading {
    /// The layout's key for the source.
    pub key: &'static str,
    pub holder: Result<Holder, ReadError>,
}

/// An entry with all that it holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct TreeSize {
    pub bytes: u64,
    /// Whether a mount or a symlink lies on the way to it, or a mount inside it.
    pub has_mount_or_link: bool,
}

impl Leftover {
    /// Those that could be read.
    pub fn holders(&self) -> impl Iterator<Item = &Holder> {
        self.holders.iter().filter_map(|reading| reading.holder.as_ref().ok())
    }

    pub fn names_a_pid(&self) -> bool {
        self.holders().any(|holder| holder.pid.is_some())
    }

    /// The place of its rule in the layout.
    pub fn rule_place(&self) -> String {
        self.rule.map_or_else(|| "parked".to_owned(), |index| self.family.place(index))
    }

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
    /// None if the text is no number that the system can give as a pid.
    pub pid: Option<u32>,
    /// Its host, if that is named and is not exactly this one.
    pub other_host: Option<String>,
    /// When it was named, by ctime.
    pub since: SystemTime,
    /// The same by mtime, which a change of owner leaves as it is.
    pub written: SystemTime,
    /// Who owns the file that names it.
    pub user: Option<u32>,
}

impl Holder {
    /// From the words that a lock has for its pid and its host.
    pub fn new(pid: Option<&str>, host: Option<&str>, file: &Stat, here: &Host) -> Self {
        // A second line may as well be a time.
        let is_time = |text: &str| {
            time::first_in(text).is_some()
                || text.parse::<f64>().is_ok_and(|seconds| {
                    (1e9..1e10).contains(&seconds) || (1e12..1e13).contains(&seconds)
                })
        };
        let other_host = host
            .map(str::trim)
            .filter(|host| !host.is_empty() && !is_time(host) && !here.is_called(host));
        Self {
            pid: pid
                .and_then(crate::sys::parse_pid)
                .filter(|pid| other_host.is_some() || *pid <= here.highest_pid),
            other_host: other_host.map(|host| text::shortened(host, 100)),
            since: file.stamp.changed,
            written: file.stamp.modified,
            user: file.user(),
        }
    }
}

/// Each carries its evidence.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Owner {
    Live(String),
    /// The pid that it names lives, but nothing ties that process to the run.
    PidAlive(String),
    /// These live workers hold an item that they do not name, and it may be this one.
    Possible(Vec<u32>),
    /// None is seen, but one may be out of sight.
    Unseen(String),
    /// The evidence cannot be read, or does not decide.
    Undecided(String),
    /// The same, because of this worker's record.
    UndecidedRecord {
        worker: String,
        why: String,
    },
    /// Nothing records an owner, so only its age can accuse it.
    Unrecorded,
    /// All that would show an owner was looked at, and shows none.
    Gone(String),
}

#[derive(Debug, Clone)]
pub(crate) struct LeftoverVerdict {
    pub found: Leftover,
    pub owner: Owner,
    pub age: Duration,
    /// Whether `age` counts from the claim, and not from the file's last modification.
    pub is_dated_by_claim: bool,
    /// Whether `recover` would not wait for its age.
    pub is_recoverable: bool,
    /// Whether no owner was seen, and one may be out of sight.
    pub is_out_of_sight: bool,
    /// Whether a keeper may have stopped its owner.
    pub was_interrupted: bool,
    /// How far it is dated into the future, if by more than clocks usually differ.
    pub ahead: Option<Duration>,
    pub stale_after: Duration,
    /// A repair waits for this age too.
    pub repair_after: Duration,
    pub critical_after: Duration,
}

impl LeftoverVerdict {
    /// Whether it is reported as left behind.
    pub fn is_stale(&self) -> bool {
        let ownerless = matches!(self.owner, Owner::Gone(_) | Owner::Unseen(_) | Owner::Unrecorded);
        ownerless && self.age >= self.stale_after && self.ahead.is_none()
    }

    /// Whether a repair may take it too.
    pub fn is_abandoned(&self) -> bool {
        self.is_stale() && self.age >= self.repair_after
    }

    pub fn is_undecided(&self) -> bool {
        matches!(self.owner, Owner::Undecided(_) | Owner::UndecidedRecord { .. })
            && self.age >= self.stale_after
    }

    /// Its age, in words that can follow its name.
    pub fn dated(&self) -> String {
        let age = time::rounded(self.age);
        match self.found.family {
            Family::Claim if self.is_dated_by_claim => format!("was claimed {age} ago"),
            Family::Claim => format!("was last modified {age} ago"),
            Family::Lock | Family::Draft => format!("was {age} old"),
        }
    }

    pub fn evidence(&self) -> String {
        match &self.owner {
            Owner::Live(text)
            | Owner::PidAlive(text)
            | Owner::Unseen(text)
            | Owner::Undecided(text)
            | Owner::Gone(text) => text.clone(),
            Owner::UndecidedRecord { worker, why } => format!("worker {worker} may own it: {why}"),
            Owner::Unrecorded => {
                "nothing records its owner, so only its age can show that it is stale".to_owned()
            }
            Owner::Possible(pids) => format!(
                "a worker that shows no item may be backing off with this one (pid {})",
                text::listed(pids)
            ),
        }
    }
}

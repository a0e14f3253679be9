//! Locks, claimed items and drafts, and the verdicts on their owners.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::ItemId;
use crate::base::{ReadError, text, time};
use crate::layout::{Family, Layout, LeftoverRule, Stage};
use crate::sys::{Host, Stamp, Stat, names};

/// A lock, a claimed item or a draft, as found on disk.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Leftover {
    pub family: Family,
    /// The index into the layout's rules for this family. `None` for a parked item.
    pub rule: Option<usize>,
    /// For a record, this and the times are those of its file.
    pub path: PathBuf,
    pub record: Option<Record>,
    /// Set if it shows that an item is in progress, in a queue that has no folders.
    pub claimed_item: Option<ItemId>,
    pub stamp: Stamp,
    pub born: Option<SystemTime>,
    pub user: Option<u32>,
    /// The timestamp that the rule's `clock` selects.
    pub dated: SystemTime,
    /// The result of reading each of the rule's pid sources.
    pub holders: Vec<HolderReading>,
    /// When its lease ends.
    pub lease: Option<Result<SystemTime, ReadError>>,
    /// The error that hides the entry's age, or whether its rule matches it.
    pub doubt: Option<ReadError>,
    /// Measured only for entries that a repair would delete.
    pub tree_size: Option<TreeSize>,
    /// The name of an item from before it was claimed, or before a move parked it under a temporary name.
    pub own_name: Option<OsString>,
    /// Whether the name that `rename` would give it is in use.
    pub is_own_name_taken: bool,
    /// For a marker: its item's result, if that was written during this claim and so may be cut off.
    pub unfinished_result: Option<PathBuf>,
    /// For a lock folder: what a worker has moved into it, which may be the only copy of an item.
    pub holds_item: Option<PathBuf>,
    pub made_by_doctor: bool,
    /// Whether a symlink in its path puts the entry outside the run.
    pub is_outside: bool,
}

/// An entry that shares its file with others.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Record {
    /// Its id, key, index or line number.
    pub name: String,
    /// Its key and its text.
    pub identity: Arc<str>,
}

/// Tells a claim or a lock from a later one in the same place.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Version {
    File(Stamp),
    Record(Arc<str>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct HolderReading {
    /// The layout's key for the source.
    pub key: &'static str,
    pub holder: Result<Holder, ReadError>,
}

/// The size of an entry, including its contents.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct TreeSize {
    pub bytes: u64,
    /// Whether the entry's path crosses a mount or a symlink, or the entry contains a mount.
    pub has_mount_or_link: bool,
}

impl Leftover {
    /// Unique in the run, and how messages name it: its path, or `PATH#NAME` for a record.
    pub fn key(&self) -> PathBuf {
        let mut key = self.path.clone().into_os_string();
        if let Some(record) = &self.record {
            key.push(format!("#{}", record.name));
        }
        key.into()
    }

    pub fn shown(&self) -> String {
        text::of_path(&self.key())
    }

    pub fn version(&self) -> Version {
        self.record
            .as_ref()
            .map_or(Version::File(self.stamp), |record| Version::Record(record.identity.clone()))
    }

    /// Whether a later reading shows the same entry, untouched. A record that names a pid may be, while its file changes.
    /// One that names none could have been released and claimed again.
    pub fn is_unchanged_in(&self, later: &Self) -> bool {
        let pids = |found: &Self| {
            found.holders().map(|holder| (holder.pid, holder.start_ticks)).collect::<Vec<_>>()
        };
        match self.record.is_some() && self.names_a_pid() {
            true => {
                self.version() == later.version()
                    && pids(self) == pids(later)
                    && self.lease == later.lease
            }
            false => self == later,
        }
    }

    /// Whether it is an item in progress, or the lock that marks one.
    pub fn is_claim(&self) -> bool {
        self.family == Family::Claim || self.claimed_item.is_some()
    }

    /// The item, if this is one of a queue.
    pub fn item(&self, layout: &Layout) -> Option<ItemId> {
        let in_folder = || {
            let (queue, _) = layout.queue_of(self.folder()).filter(|_| self.record.is_none())?;
            Some(ItemId::of(layout, queue, self.own_name.as_deref().unwrap_or(self.name())))
        };
        self.claimed_item.clone().or_else(in_folder)
    }

    /// The paths by which a process that works on it may name it. For a marker, its item's is among them.
    pub fn names(&self, layout: &Layout) -> Vec<PathBuf> {
        let marked = layout.mark_at(&self.path).filter(|_| self.claimed_item.is_some());
        let of_item = marked.into_iter().flat_map(|(queue, mark)| {
            let pending = layout.queues[queue].item_path(Stage::Pending);
            let id = names::from_bytes(mark.id);
            pending.map_or_else(Vec::new, |pending| pending.paths_for(&id).collect())
        });
        let own = [self.path.clone(), self.own_path()].into_iter();
        own.filter(|_| self.family != Family::Lock).chain(of_item).collect()
    }

    /// The holders that could be read.
    pub fn holders(&self) -> impl Iterator<Item = &Holder> {
        self.holders.iter().filter_map(|reading| reading.holder.as_ref().ok())
    }

    pub fn names_a_pid(&self) -> bool {
        self.holders().any(|holder| holder.pid.is_some())
    }

    /// The key of the entry's rule in the layout, such as `locks[0]`.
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

    /// The entry's path under its `own_name`.
    pub fn own_path(&self) -> PathBuf {
        self.folder().join(self.own_name.as_deref().unwrap_or(self.name()))
    }
}

/// The process that a leftover names as its owner.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Holder {
    /// `None` if the text is not a valid pid on this system.
    pub pid: Option<u32>,
    /// Whether its pid file has text in another form, which may name a live process.
    pub is_garbled: bool,
    /// The recorded host, unless it is exactly this one.
    pub other_host: Option<String>,
    /// The recorded start of the process, in clock ticks since boot.
    pub start_ticks: Option<u64>,
    /// The file that records the pid, if that is not the entry itself.
    pub file: Option<PathBuf>,
    /// The ctime of the file that records the pid.
    pub changed: SystemTime,
    /// The mtime of that file. Unlike the ctime, `chown` does not change it.
    pub written: SystemTime,
    /// The uid that owns that file.
    pub user: Option<u32>,
}

impl Holder {
    /// Parses the pid and the host that a lock records.
    pub fn new(pid: Option<&str>, host: Option<&str>, file: &Stat, here: &Host) -> Self {
        // A lock's second line may be a timestamp instead of a host.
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
            is_garbled: false,
            start_ticks: None,
            file: None,
            changed: file.stamp.changed,
            written: file.stamp.modified,
            user: file.user(),
        }
    }
}

/// The verdict on an entry's owner. The strings hold the evidence.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Owner {
    Live(String),
    /// The recorded pid exists, but nothing shows that its process works on the run.
    PidAlive(String),
    /// These live workers hold an item that they do not name, and it may be this one.
    Possible(Vec<u32>),
    /// No owner is visible, but one may be hidden, as on another host.
    Unseen(String),
    /// The evidence cannot be read, or does not decide.
    Undecided(String),
    /// Undecided because of this worker's record.
    UndecidedRecord {
        worker: String,
        why: String,
    },
    /// Nothing records an owner, so only the entry's age can show that it is stale.
    Unrecorded,
    /// Every source that would show an owner was checked, and none does.
    Gone(String),
}

#[derive(Debug, Clone)]
pub(crate) struct LeftoverVerdict {
    pub found: Leftover,
    pub owner: Owner,
    /// A sign of an owner that the layout names, and that this system does not show.
    pub unchecked: Option<String>,
    pub age: Duration,
    pub outlasts_stuck_after: bool,
    /// For a lock: whether its only sign of a holder is a worker that is older than it, and so may as well be waiting for it.
    pub may_only_be_awaited: bool,
    /// Whether `age` counts from the claim, and not from the file's last modification.
    pub is_dated_by_claim: bool,
    /// Whether `recover` may skip the entry's minimum age.
    pub may_skip_minimum_age: bool,
    /// Whether no owner was seen, and one may be out of sight.
    pub is_out_of_sight: bool,
    /// Whether a keeper may have stopped its owner.
    pub was_interrupted: bool,
    /// Whether a keeper stopped its owner because this item took too long.
    pub has_timed_out: bool,
    /// How far in the future the entry is dated, if by more than normal clock skew.
    pub ahead: Option<Duration>,
    pub stale_after: Duration,
    /// The minimum age for a repair, which applies as well as `stale_after`.
    pub repair_after: Duration,
    pub critical_after: Duration,
}

impl LeftoverVerdict {
    /// Whether the entry has no owner and is old enough to report.
    pub fn is_stale(&self) -> bool {
        let ownerless = matches!(self.owner, Owner::Gone(_) | Owner::Unseen(_) | Owner::Unrecorded);
        ownerless && self.age >= self.stale_after && self.ahead.is_none()
    }

    /// Whether the entry is stale and also old enough to repair.
    pub fn is_abandoned(&self) -> bool {
        self.is_stale() && self.age >= self.repair_after
    }

    pub fn is_undecided(&self) -> bool {
        matches!(self.owner, Owner::Undecided(_) | Owner::UndecidedRecord { .. })
            && self.age >= self.stale_after
    }

    /// The entry's age, as a phrase that can follow its name.
    pub fn age_phrase(&self) -> String {
        let age = time::rounded(self.age);
        match self.found.family {
            _ if self.found.record.is_some() => format!("is in a file that last changed {age} ago"),
            Family::Claim if self.is_dated_by_claim => format!("was claimed {age} ago"),
            Family::Claim => format!("was last modified {age} ago"),
            Family::Lock | Family::Draft => format!("was {age} old"),
        }
    }

    pub fn evidence(&self) -> String {
        match (&self.owner, &self.unchecked) {
            (Owner::Gone(checked), Some(unchecked)) => format!("{checked}; {unchecked}"),
            (Owner::Unrecorded, Some(unchecked)) => {
                format!("{unchecked}, so only its age can show that it is stale")
            }
            _ => self.owner.evidence(),
        }
    }
}

impl Owner {
    fn evidence(&self) -> String {
        match self {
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
                "a worker that names no item may be holding this one during its back-off (pid {})",
                text::listed(pids)
            ),
        }
    }
}

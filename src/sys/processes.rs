//! The process table, as data.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use crate::base::{text, time};

/// What a scan reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scan {
    All,
    /// All, with their CPU times.
    WithCpu,
    One(u32),
}

/// The host, the boot and the container that the doctor runs in.
#[derive(Debug, Clone, Default)]
pub struct Host {
    pub name: String,
    /// New at each boot, and the same in all containers. Only Linux has one.
    pub boot_id: Option<String>,
    /// Tells containers apart that share a host's name and not its pids. As `pid:[4026531836]`.
    pub pid_namespace: Option<String>,
    /// The system gives no process a pid above this.
    pub highest_pid: u32,
    /// Whether the command lines of other users' processes can be read.
    pub shows_all_commands: bool,
    pub doctor_pid: u32,
    /// None on Windows.
    pub doctor_user: Option<u32>,
}

impl Host {
    fn namespace_number(&self) -> Option<u64> {
        self.pid_namespace.as_ref()?.strip_prefix("pid:[")?.strip_suffix(']')?.parse().ok()
    }

    /// Whether the doctor is in no container, and so sees the processes of them all.
    pub fn sees_into_containers(&self) -> bool {
        const FIRST_NAMESPACE: u64 = 0xEFFF_FFFC;
        self.namespace_number() == Some(FIRST_NAMESPACE)
    }

    /// Whether the doctor has a pid namespace of its own, as in a container or a sandbox.
    pub fn is_in_container(&self) -> bool {
        self.pid_namespace.is_some() && !self.sees_into_containers()
    }

    /// Whether a lock means exactly this host by `name`, which may end in `?pidns-HEX`.
    pub fn is_called(&self, name: &str) -> bool {
        name == self.name
            || self
                .namespace_number()
                .is_some_and(|number| name == format!("{}?pidns-{number:x}", self.name))
    }

    /// Whether files of this user may belong to a process that hides things from the doctor.
    pub fn is_other_user(&self, user: Option<u32>) -> bool {
        self.doctor_user.zip(user).is_some_and(|(doctor, user)| doctor != user && doctor != 0)
    }
}

/// Pid 1 of a pid namespace.
#[derive(Debug, Clone)]
pub struct Init {
    /// To a clock tick.
    pub started: SystemTime,
    /// Its program's file name.
    pub program: String,
}

/// What tells a process from all others, whatever the wall clock does. Only Linux tells.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ProcessIdentity {
    /// Its start, in clock ticks since the boot.
    pub start_ticks: Option<u64>,
    /// Its pids in the containers that it runs in.
    pub inner_pids: Vec<u32>,
    pub user: Option<u32>,
}

/// Counts that grow while a process works.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Work {
    /// Read and written.
    pub bytes: u64,
    /// Page faults of the children that it has waited for, by which a short one shows.
    pub of_ended_children: u64,
}

#[derive(Debug, Clone)]
pub struct Process {
    pub pid: u32,
    pub parent: Option<u32>,
    /// Reads up to 2 s early. On Linux it moves with every step of the clock.
    pub started: SystemTime,
    /// Its start in seconds, on a scale that no step of the clock moves.
    pub birth: u64,
    pub arguments: Vec<OsString>,
    /// Unknown for another user's process.
    pub cwd: Option<PathBuf>,
    /// Zero unless the scan asked for it.
    pub cpu_time: Duration,
    pub is_on_cpu: bool,
    /// By Ctrl-Z, SIGSTOP or a debugger.
    pub is_suspended: bool,
}

/// Room for a small step of the clock.
const START_TOLERANCE: Duration = Duration::from_secs(1);

impl Process {
    pub fn started_clearly_after(&self, moment: SystemTime) -> bool {
        time::age(moment, self.started) > START_TOLERANCE
    }

    pub fn is_same_as(&self, earlier: &Self) -> bool {
        (self.pid, self.birth) == (earlier.pid, earlier.birth)
    }

    /// Whether the wall clock gives it this start time.
    pub fn started_at(&self, started: SystemTime) -> bool {
        !self.started_clearly_after(started) && time::age(self.started, started) <= START_TOLERANCE
    }

    pub fn command_line(&self) -> String {
        let words = self.arguments.iter().map(|word| word.to_string_lossy());
        text::joined(words, " ")
    }
}

#[derive(Debug, Default)]
pub(super) struct Details {
    pub identity: OnceLock<ProcessIdentity>,
    pub open_files: OnceLock<Option<Vec<PathBuf>>>,
}

#[derive(Debug, Default)]
pub struct ProcessTable {
    live: BTreeMap<u32, Process>,
    pub(super) zombies: BTreeSet<u32>,
    pub(super) sees_all: bool,
    children: BTreeMap<u32, Vec<u32>>,
    /// Read when first needed, and then shared by all who use this table.
    pub(super) details: BTreeMap<u32, Details>,
}

impl ProcessTable {
    pub fn get(&self, pid: u32) -> Option<&Process> {
        self.live.get(&pid)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Process> {
        self.live.values()
    }

    /// False where the table cannot be read, or hides other users' processes.
    pub fn is_complete(&self) -> bool {
        self.sees_all
    }

    /// Whether it shows no process with this pid, not even one that has ended.
    pub fn lacks(&self, pid: u32) -> bool {
        !self.live.contains_key(&pid) && !self.zombies.contains(&pid)
    }

    /// The parent, its parent, and so on.
    pub fn ancestors(&self, process: &Process) -> impl Iterator<Item = &Process> {
        let parent_of = |child: &Process| self.get(child.parent?);
        // Reused pids can make a cycle.
        std::iter::successors(parent_of(process), move |child| parent_of(child))
            .take(self.live.len())
    }

    /// Children, their children, and so on.
    pub fn descendants(&self, pid: u32) -> Vec<&Process> {
        let mut found = Vec::new();
        let mut parents = vec![pid];
        let mut seen = BTreeSet::from([pid]);
        while let Some(parent) = parents.pop() {
            let children = self.children.get(&parent).into_iter().flatten();
            for &child in children.filter(|child| seen.insert(**child)) {
                found.push(&self.live[&child]);
                parents.push(child);
            }
        }
        found
    }
}

impl FromIterator<Process> for ProcessTable {
    fn from_iter<I: IntoIterator<Item = Process>>(processes: I) -> Self {
        let mut table = Self {
            live: processes.into_iter().map(|process| (process.pid, process)).collect(),
            sees_all: true,
            ..Self::default()
        };
        for process in table.live.values() {
            table.details.insert(process.pid, Details::default());
            // Windows keeps a dead parent's pid, which a younger process may have taken.
            let parent = process.parent.and_then(|pid| table.live.get(&pid));
            if let Some(parent) = parent.filter(|parent| parent.started <= process.started) {
                table.children.entry(parent.pid).or_default().push(process.pid);
            }
        }
        table
    }
}

/// A pid that names one process: 0 and negative numbers name groups.
pub fn parse_pid(text: &str) -> Option<u32> {
    let pid: i32 = text.trim().parse().ok()?;
    u32::try_from(pid).ok().filter(|pid| *pid > 0)
}

/// An flock or fcntl lock that a process holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KernelLock {
    /// None if the system does not say. It may have ended, and left the lock to its children.
    pub pid: Option<u32>,
}

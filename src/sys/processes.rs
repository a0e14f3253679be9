//! The process table, as data.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use crate::base::{text, time};

/// Which processes to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scan {
    All,
    /// All processes, with their CPU times.
    WithCpu,
    One(u32),
}

/// The host, the boot and the container that the doctor runs in.
#[derive(Debug, Clone, Default)]
pub struct Host {
    pub name: String,
    /// macOS only, where the name changes with the network.
    pub machine_id: Option<String>,
    /// Changes at each boot, and is shared by all containers. Linux only.
    pub boot_id: Option<String>,
    /// For example `pid:[4026531836]`. Distinguishes containers that share a hostname.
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
    /// Whether a record with this name and machine id was written on this host.
    pub fn is(&self, name: &str, machine_id: Option<&str>) -> bool {
        let ids = self.machine_id.as_deref().zip(machine_id);
        ids.map_or(name == self.name, |(ours, theirs)| ours == theirs)
    }

    /// Whether a record was written since this boot, in this pid namespace. None if neither has a boot id.
    pub fn shares_pids_with(
        &self,
        boot_id: Option<&str>,
        pid_namespace: Option<&str>,
    ) -> Option<bool> {
        let ours = (self.boot_id.as_deref(), self.pid_namespace.as_deref());
        boot_id.or(ours.0).map(|_| ours == (boot_id, pid_namespace))
    }

    fn namespace_number(&self) -> Option<u64> {
        self.pid_namespace.as_ref()?.strip_prefix("pid:[")?.strip_suffix(']')?.parse().ok()
    }

    /// Whether the doctor is in the root pid namespace, and so sees every container's processes.
    pub fn sees_into_containers(&self) -> bool {
        const ROOT_NAMESPACE: u64 = 0xEFFF_FFFC;
        self.namespace_number() == Some(ROOT_NAMESPACE)
    }

    /// Whether the doctor has a pid namespace of its own, as in a container or a sandbox.
    pub fn is_in_container(&self) -> bool {
        self.pid_namespace.is_some() && !self.sees_into_containers()
    }

    /// Whether the hostname in a lock, which may end in `?pidns-HEX`, names exactly this host.
    pub fn is_called(&self, name: &str) -> bool {
        name == self.name
            || self
                .namespace_number()
                .is_some_and(|number| name == format!("{}?pidns-{number:x}", self.name))
    }

    /// Whether `user` is another user, whose processes the doctor may not be allowed to inspect.
    pub fn is_other_user(&self, user: Option<u32>) -> bool {
        self.doctor_user.zip(user).is_some_and(|(doctor, user)| doctor != user && doctor != 0)
    }
}

/// Pid 1 of a pid namespace.
#[derive(Debug, Clone)]
pub struct Init {
    /// Accurate to one clock tick.
    pub started: SystemTime,
    /// The file name of the executable.
    pub program: String,
}

/// Identifies a process regardless of clock jumps. Linux only.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ProcessIdentity {
    /// The start time, in clock ticks since boot.
    pub start_ticks: Option<u64>,
    /// The pids of the process in nested pid namespaces.
    pub inner_pids: Vec<u32>,
    pub user: Option<u32>,
}

/// Counters that grow while a process does work.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Work {
    /// Bytes read plus bytes written.
    pub bytes: u64,
    /// Page faults of reaped children. Reveals children too short-lived for a scan to see.
    pub of_ended_children: u64,
}

#[derive(Debug, Clone)]
pub struct Process {
    pub pid: u32,
    pub parent: Option<u32>,
    /// May be up to 2 s early. On Linux it shifts with every clock jump.
    pub started: SystemTime,
    /// The start time in seconds, on a scale that clock jumps do not affect.
    pub birth: u64,
    pub arguments: Vec<OsString>,
    /// Unknown for another user's process.
    pub cwd: Option<PathBuf>,
    /// Zero unless the scan asked for it.
    pub cpu_time: Duration,
    pub is_on_cpu: bool,
    /// Stopped by Ctrl-Z, SIGSTOP or a debugger.
    pub is_suspended: bool,
}

/// Allows for a small clock jump.
const START_TOLERANCE: Duration = Duration::from_secs(1);

impl Process {
    pub fn started_clearly_after(&self, moment: SystemTime) -> bool {
        time::age(moment, self.started) > START_TOLERANCE
    }

    pub fn is_same_as(&self, earlier: &Self) -> bool {
        (self.pid, self.birth) == (earlier.pid, earlier.birth)
    }

    /// Whether the process started at this wall-clock time, within the tolerance.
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
    /// Read lazily, and cached for all users of the table.
    pub(super) details: BTreeMap<u32, Details>,
}

impl ProcessTable {
    pub fn get(&self, pid: u32) -> Option<&Process> {
        self.live.get(&pid)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Process> {
        self.live.values()
    }

    /// False if the process table is unreadable or hides other users' processes.
    pub fn is_complete(&self) -> bool {
        self.sees_all
    }

    /// Whether the table has neither a live process nor a zombie with this pid.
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

/// Accepts only positive pids, since 0 and negative numbers address process groups.
pub fn parse_pid(text: &str) -> Option<u32> {
    let pid: i32 = text.trim().parse().ok()?;
    u32::try_from(pid).ok().filter(|pid| *pid > 0)
}

/// An flock or fcntl lock that a process holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KernelLock {
    /// None if the system does not report it.
    /// The process may have exited, leaving the lock with its children.
    pub pid: Option<u32>,
}

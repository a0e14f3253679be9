//! The process table.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use crate::base::{text, time};

#[derive(Debug, Clone)]
pub struct Process {
    pub pid: u32,
    pub parent: Option<u32>,
    /// Reads up to 2 s early, and never late.
    pub started: SystemTime,
    pub arguments: Vec<OsString>,
    /// Unknown for another user's process.
    pub cwd: Option<PathBuf>,
    /// Zero unless the scan asked for it.
    pub cpu_time: Duration,
    pub is_on_cpu: bool,
}

/// Room for a small step of the clock.
const START_TOLERANCE: Duration = Duration::from_secs(1);

impl Process {
    pub fn started_clearly_after(&self, moment: SystemTime) -> bool {
        time::age(moment, self.started) > START_TOLERANCE
    }

    /// Whether it is the process that had this start time, and not a later one with its pid.
    pub fn is_same_as(&self, started: SystemTime) -> bool {
        !self.started_clearly_after(started) && time::age(self.started, started) <= START_TOLERANCE
    }

    pub fn command_line(&self) -> String {
        let words = self.arguments.iter().map(|word| word.to_string_lossy());
        text::joined(words, " ")
    }
}

#[derive(Debug, Default)]
pub struct ProcessTable {
    live: BTreeMap<u32, Process>,
    zombies: BTreeSet<u32>,
    children: BTreeMap<u32, Vec<u32>>,
}

impl ProcessTable {
    pub fn scan() -> Self {
        Self::read(ProcessesToUpdate::All, ProcessRefreshKind::nothing())
    }

    pub fn scan_with_cpu() -> Self {
        Self::read(ProcessesToUpdate::All, ProcessRefreshKind::nothing().with_cpu())
    }

    pub fn scan_one(pid: u32) -> Self {
        Self::read(
            ProcessesToUpdate::Some(&[sysinfo::Pid::from_u32(pid)]),
            ProcessRefreshKind::nothing(),
        )
    }

    fn read(which: ProcessesToUpdate<'_>, more: ProcessRefreshKind) -> Self {
        let Ok(mut system) = System::new() else {
            return Self::default();
        };
        let wanted = more.without_tasks().with_cmd(UpdateKind::Always).with_cwd(UpdateKind::Always);
        system.refresh_processes_specifics(which, true, wanted);
        let ended = |process: &&sysinfo::Process| {
            matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead)
                || ended_during_scan(process)
        };
        let (zombies, live): (Vec<_>, Vec<_>) = system.processes().values().partition(ended);
        let mut table: Self = live.into_iter().map(Process::from).collect();
        table.zombies = zombies.iter().map(|process| process.pid().as_u32()).collect();
        table
    }

    pub fn get(&self, pid: u32) -> Option<&Process> {
        self.live.get(&pid)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Process> {
        self.live.values()
    }

    /// False where the table cannot be read, or hides other users' processes.
    pub fn is_complete(&self) -> bool {
        let sees_init = !cfg!(target_os = "linux") || self.live.contains_key(&1);
        sees_init && self.live.contains_key(&std::process::id())
    }

    /// Also true for a process that the table does not show.
    pub fn is_alive(&self, pid: u32) -> bool {
        self.live.contains_key(&pid) || (!self.zombies.contains(&pid) && exists(pid))
    }

    /// Who has each file below `folder` open, by its path from there. Only Linux tells.
    pub fn open_files_in(
        &self,
        folder: &std::path::Path,
    ) -> std::collections::HashMap<PathBuf, u32> {
        let others = self.live.keys().filter(|pid| **pid != std::process::id());
        let open = others.flat_map(|pid| {
            let descriptors =
                std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
            descriptors.filter_map(|descriptor| {
                Some((
                    std::fs::read_link(descriptor.path())
                        .ok()?
                        .strip_prefix(folder)
                        .ok()?
                        .to_owned(),
                    *pid,
                ))
            })
        });
        open.collect()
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
        let (mut found, mut parents, mut seen) = (Vec::new(), vec![pid], BTreeSet::from([pid]));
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

/// Such a process has no working folder, and must not pass for one that hides it.
fn ended_during_scan(process: &sysinfo::Process) -> bool {
    let is_gone = || {
        let cwd = std::fs::read_link(format!("/proc/{}/cwd", process.pid()));
        cwd.is_err_and(|error| error.kind() != std::io::ErrorKind::PermissionDenied)
            || !exists(process.pid().as_u32())
    };
    cfg!(target_os = "linux") && process.cwd().is_none() && !process.cmd().is_empty() && is_gone()
}

pub fn host_name() -> String {
    System::host_name().unwrap_or_default()
}

/// Tells containers apart that share a host's name and not its pids.
pub fn pid_namespace() -> Option<String> {
    Some(std::fs::read_link("/proc/self/ns/pid").ok()?.to_string_lossy().into_owned())
}

impl FromIterator<Process> for ProcessTable {
    fn from_iter<I: IntoIterator<Item = Process>>(processes: I) -> Self {
        let mut table = Self {
            live: processes.into_iter().map(|process| (process.pid, process)).collect(),
            ..Self::default()
        };
        for process in table.live.values() {
            // Windows keeps a dead parent's pid, which a younger process may have taken.
            let parent = process.parent.and_then(|pid| table.live.get(&pid));
            if let Some(parent) = parent.filter(|parent| parent.started <= process.started) {
                table.children.entry(parent.pid).or_default().push(process.pid);
            }
        }
        table
    }
}

impl From<&sysinfo::Process> for Process {
    fn from(process: &sysinfo::Process) -> Self {
        Self {
            pid: process.pid().as_u32(),
            parent: process.parent().map(sysinfo::Pid::as_u32),
            started: SystemTime::UNIX_EPOCH + Duration::from_secs(process.start_time()),
            arguments: process.cmd().to_vec(),
            cwd: process.cwd().map(PathBuf::from),
            cpu_time: Duration::from_millis(process.accumulated_cpu_time()),
            // Other systems call every live process running.
            is_on_cpu: cfg!(target_os = "linux") && process.status() == ProcessStatus::Run,
        }
    }
}

/// A pid that names one process: 0 and negative numbers name groups.
pub fn parse_pid(text: &str) -> Option<u32> {
    let pid: i32 = text.trim().parse().ok()?;
    u32::try_from(pid).ok().filter(|pid| *pid > 0)
}

#[cfg(unix)]
pub(super) fn unix_pid(pid: u32) -> Option<nix::unistd::Pid> {
    let pid = i32::try_from(pid).ok().filter(|pid| *pid > 0)?;
    Some(nix::unistd::Pid::from_raw(pid))
}

#[cfg(unix)]
fn exists(pid: u32) -> bool {
    let answer = unix_pid(pid).map(|pid| nix::sys::signal::kill(pid, None));
    matches!(answer, Some(Ok(()) | Err(nix::errno::Errno::EPERM)))
}

#[cfg(not(unix))]
fn exists(_: u32) -> bool {
    false
}

//! Reads the process table of this machine.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{Host, Process, ProcessTable, Scan};

pub(super) fn processes(scan: Scan) -> ProcessTable {
    let only = if let Scan::One(pid) = scan { Some([sysinfo::Pid::from_u32(pid)]) } else { None };
    let which = only.as_ref().map_or(ProcessesToUpdate::All, |pid| ProcessesToUpdate::Some(pid));
    let nothing = ProcessRefreshKind::nothing();
    let more = if scan == Scan::WithCpu { nothing.with_cpu() } else { nothing };
    let Ok(mut system) = System::new() else {
        return ProcessTable::default();
    };
    let wanted = more.without_tasks().with_cmd(UpdateKind::Always).with_cwd(UpdateKind::Always);
    system.refresh_processes_specifics(which, true, wanted);
    let ended = |process: &&sysinfo::Process| {
        matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead)
            || ended_during_scan(process)
    };
    let (zombies, live): (Vec<_>, Vec<_>) = system.processes().values().partition(ended);
    let mut table: ProcessTable = live.into_iter().map(Process::from).collect();
    table.zombies = zombies.iter().map(|process| process.pid().as_u32()).collect();
    table.sees_all = table.get(std::process::id()).is_some()
        && (!cfg!(target_os = "linux") || table.get(1).is_some());
    table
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

#[cfg(unix)]
pub(super) fn unix_pid(pid: u32) -> Option<nix::unistd::Pid> {
    let pid = i32::try_from(pid).ok().filter(|pid| *pid > 0)?;
    Some(nix::unistd::Pid::from_raw(pid))
}

#[cfg(unix)]
pub(super) fn exists(pid: u32) -> bool {
    let answer = unix_pid(pid).map(|pid| nix::sys::signal::kill(pid, None));
    matches!(answer, Some(Ok(()) | Err(nix::errno::Errno::EPERM)))
}

#[cfg(not(unix))]
pub(super) fn exists(_: u32) -> bool {
    false
}

pub(super) fn host() -> Host {
    let pid_namespace = fs::read_link("/proc/self/ns/pid").ok();
    Host {
        name: System::host_name().unwrap_or_default(),
        pid_namespace: pid_namespace.map(|link| link.to_string_lossy().into_owned()),
        doctor_pid: std::process::id(),
    }
}

/// Only Linux tells.
pub(super) fn open_files(pid: u32) -> Option<Vec<PathBuf>> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
    Some(descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok()).collect())
}

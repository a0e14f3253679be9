//! Reads the process table of this machine.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{Host, Process, ProcessTable, Scan, names, pid, proc};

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
        (matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead)
            && !proc::has_live_threads(process.pid().as_u32()))
            || ended_during_scan(process)
    };
    let (zombies, live): (Vec<_>, Vec<_>) = system.processes().values().partition(ended);
    // Linux reports start times as boot time plus ticks, and boot time shifts with clock jumps.
    let boot_time =
        if cfg!(target_os = "linux") { System::boot_time().unwrap_or_default() } else { 0 };
    let mut table: ProcessTable =
        live.into_iter().map(|process| to_process(process, boot_time)).collect();
    table.zombies = zombies.iter().map(|process| process.pid().as_u32()).collect();
    table.sees_all = table.get(std::process::id()).is_some()
        && (!cfg!(target_os = "linux") || table.get(1).is_some());
    table
}

/// A process that exits mid-scan has no cwd, and must not be mistaken for one whose cwd is hidden.
fn ended_during_scan(process: &sysinfo::Process) -> bool {
    let is_gone = || {
        let cwd = std::fs::read_link(format!("/proc/{}/cwd", process.pid()));
        cwd.is_err_and(|error| error.kind() != std::io::ErrorKind::PermissionDenied)
            || !pid::exists(process.pid().as_u32())
    };
    cfg!(target_os = "linux") && process.cwd().is_none() && !process.cmd().is_empty() && is_gone()
}

fn to_process(process: &sysinfo::Process, boot_time: u64) -> Process {
    Process {
        pid: process.pid().as_u32(),
        parent: process.parent().map(sysinfo::Pid::as_u32),
        started: SystemTime::UNIX_EPOCH + Duration::from_secs(process.start_time()),
        birth: process.start_time().wrapping_sub(boot_time),
        is_suspended: matches!(process.status(), ProcessStatus::Stop | ProcessStatus::Tracing),
        arguments: process.cmd().to_vec(),
        cwd: process.cwd().map(PathBuf::from),
        cpu_time: Duration::from_millis(process.accumulated_cpu_time()),
        // Other systems report every live process as running.
        is_on_cpu: cfg!(target_os = "linux") && process.status() == ProcessStatus::Run,
    }
}

pub(super) fn host() -> Host {
    static HOST: LazyLock<Host> = LazyLock::new(|| {
        let usual_highest = if cfg!(target_vendor = "apple") {
            99_999
        } else if cfg!(unix) {
            1 << 22
        } else {
            // Four times the size of a handle table. So a timestamp in a lock passes for no pid.
            1 << 26
        };
        let pid_namespace = fs::read_link("/proc/self/ns/pid").ok();
        Host {
            name: String::new(),
            #[cfg(target_os = "macos")]
            machine_id: super::macos::machine_id(),
            #[cfg(not(target_os = "macos"))]
            machine_id: None,
            boot_id: proc::boot_id(),
            pid_namespace: pid_namespace.map(|link| link.to_string_lossy().into_owned()),
            highest_pid: proc::highest_pid().unwrap_or(usual_highest),
            shows_all_commands: cfg!(target_os = "linux"),
            doctor_pid: std::process::id(),
            #[cfg(unix)]
            doctor_user: Some(nix::unistd::geteuid().as_raw()),
            #[cfg(not(unix))]
            doctor_user: None,
        }
    });
    // Only the hostname can change while the program runs.
    Host { name: System::host_name().unwrap_or_default(), ..HOST.clone() }
}

pub(super) fn variable(pid: u32, name: &str) -> Option<OsString> {
    let wanted = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    read_one(pid, wanted, |process| {
        let mut entries = process.environ().iter().map(|entry| entry.as_encoded_bytes());
        entries
            .find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
            .map(names::from_bytes)
    })
}

pub(super) fn program(pid: u32) -> Option<PathBuf> {
    let wanted = ProcessRefreshKind::nothing().with_exe(UpdateKind::Always);
    read_one(pid, wanted, |process| process.exe().map(PathBuf::from))
}

fn read_one<T>(
    pid: u32,
    wanted: ProcessRefreshKind,
    read: impl FnOnce(&sysinfo::Process) -> Option<T>,
) -> Option<T> {
    let pid = sysinfo::Pid::from_u32(pid);
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        true,
        wanted.without_tasks(),
    );
    read(system.process(pid)?)
}

#[cfg(target_os = "macos")]
pub(super) use super::macos::{open_files, writes_to};

/// Empty if the process has exited. Always None on Windows.
#[cfg(not(target_os = "macos"))]
pub(super) fn open_files(pid: u32) -> Option<Vec<PathBuf>> {
    let has_ended = |error: &std::io::Error| {
        cfg!(target_os = "linux") && error.kind() == std::io::ErrorKind::NotFound
    };
    let descriptors = match fs::read_dir(format!("/proc/{pid}/fd")) {
        Err(error) => return has_ended(&error).then(Vec::new),
        Ok(descriptors) => descriptors.flatten(),
    };
    let links = descriptors.map(|descriptor| fs::read_link(descriptor.path()));
    links.filter(|link| !link.as_ref().is_err_and(has_ended)).map(Result::ok).collect()
}

#[cfg(not(target_os = "macos"))]
pub(super) fn writes_to(pid: u32, file: &std::path::Path) -> bool {
    let Ok(descriptors) = fs::read_dir(format!("/proc/{pid}/fd")) else { return true };
    let mut matching = descriptors
        .flatten()
        .filter(|descriptor| fs::read_link(descriptor.path()).is_ok_and(|link| link == file));
    // The link's permission bits reflect the descriptor's open mode.
    matching
        .any(|descriptor| descriptor.metadata().is_ok_and(|link| !link.permissions().readonly()))
}

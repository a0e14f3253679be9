//! Reaches one process by its pid, without a scan of the process table.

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
pub(super) fn exists(pid: u32) -> bool {
    with_process(pid, |_| ()).is_some()
}

#[cfg(not(unix))]
pub(super) fn with_process<T>(pid: u32, act: impl FnOnce(&sysinfo::Process) -> T) -> Option<T> {
    use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
    let pid = Pid::from_u32(pid);
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        true,
        ProcessRefreshKind::nothing(),
    );
    system.process(pid).map(act)
}

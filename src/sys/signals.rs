//! Sends signals.

#[derive(Clone, Copy, PartialEq, Eq)]
enum Force {
    Ask,
    Kill,
}

#[cfg(unix)]
pub fn send(pid: u32, number: i32) {
    if let (Some(pid), Ok(signal)) =
        (super::pid::unix_pid(pid), nix::sys::signal::Signal::try_from(number))
    {
        let _ = nix::sys::signal::kill(pid, signal);
    }
}

#[cfg(unix)]
fn end(pid: u32, force: Force) {
    use nix::libc::{SIGCONT, SIGKILL, SIGTERM};
    send(pid, if force == Force::Kill { SIGKILL } else { SIGTERM });
    // A stopped process handles SIGTERM only after it is resumed.
    send(pid, SIGCONT);
}

/// Windows has no SIGTERM, so this always kills.
#[cfg(not(unix))]
fn end(pid: u32, _: Force) {
    super::pid::with_process(pid, sysinfo::Process::kill);
}

pub(super) fn terminate(pid: u32) {
    end(pid, Force::Ask);
}

pub(super) fn kill(pid: u32) {
    end(pid, Force::Kill);
}

/// Sends SIGSTOP. Does nothing on Windows.
pub(super) fn stop(_pid: u32) {
    #[cfg(unix)]
    send(_pid, nix::libc::SIGSTOP);
}

pub(super) fn kill_group(_leader: u32) {
    #[cfg(unix)]
    if let Some(group) = super::pid::unix_pid(_leader) {
        let _ = nix::sys::signal::killpg(group, nix::sys::signal::SIGKILL);
    }
}

pub(super) fn stop_group(_leader: u32) {
    #[cfg(unix)]
    if let Some(group) = super::pid::unix_pid(_leader) {
        let _ = nix::sys::signal::killpg(group, nix::sys::signal::SIGSTOP);
    }
}

/// Reaps `_pid` if it is a zombie child of this process.
pub(super) fn reap(_pid: u32) {
    #[cfg(unix)]
    if let Some(pid) = super::pid::unix_pid(_pid) {
        let _ = nix::sys::wait::waitpid(pid, Some(nix::sys::wait::WaitPidFlag::WNOHANG));
    }
}

/// Whether `pid` is in the session that `leader` created. Windows has no sessions.
pub fn is_in_session(pid: u32, leader: u32) -> bool {
    #[cfg(unix)]
    return super::pid::unix_pid(pid).is_some_and(|pid| {
        nix::unistd::getsid(Some(pid))
            .ok()
            .is_some_and(|session| Some(session) == super::pid::unix_pid(leader))
    });
    #[cfg(not(unix))]
    return pid == leader;
}

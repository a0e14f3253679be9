//! Ending processes.

use std::time::{Duration, Instant};

use super::processes::{Process, ProcessTable};
use super::{Scan, real};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Force {
    Ask,
    Kill,
}

#[cfg(unix)]
pub fn send(pid: u32, number: i32) {
    if let (Some(pid), Ok(signal)) =
        (super::scan::unix_pid(pid), nix::sys::signal::Signal::try_from(number))
    {
        let _ = nix::sys::signal::kill(pid, signal);
    }
}

#[cfg(unix)]
fn end(pid: u32, force: Force) {
    use nix::libc::{SIGCONT, SIGKILL, SIGTERM};
    send(pid, if force == Force::Kill { SIGKILL } else { SIGTERM });
    // A stopped process acts on a request only once it runs.
    send(pid, SIGCONT);
}

/// Windows has no way to ask.
#[cfg(not(unix))]
fn end(pid: u32, _: Force) {
    use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
    let pid = Pid::from_u32(pid);
    if let Ok(mut system) = System::new() {
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&[pid]),
            true,
            ProcessRefreshKind::nothing(),
        );
        system.process(pid).map(sysinfo::Process::kill);
    }
}

pub(super) fn kill(pid: u32) {
    end(pid, Force::Kill);
}

/// Windows cannot stop a process.
pub(super) fn stop(_pid: u32) {
    #[cfg(unix)]
    send(_pid, nix::libc::SIGSTOP);
}

pub(super) fn stop_group(_leader: u32) {
    #[cfg(unix)]
    if let Some(group) = super::scan::unix_pid(_leader) {
        let _ = nix::sys::signal::killpg(group, nix::sys::signal::SIGSTOP);
    }
}

/// Clears a child that has ended. Any other pid is left alone.
pub(super) fn reap(_pid: u32) {
    #[cfg(unix)]
    if let Some(pid) = super::scan::unix_pid(_pid) {
        let _ = nix::sys::wait::waitpid(pid, Some(nix::sys::wait::WaitPidFlag::WNOHANG));
    }
}

/// Kills a child that leads its own process group, and all that it started.
/// While it `runs`, that includes children that have left the group.
pub fn kill_family(leader: u32, runs: bool) {
    if runs {
        real()
            .processes(Scan::All)
            .descendants(leader)
            .iter()
            .for_each(|process| end(process.pid, Force::Kill));
        end(leader, Force::Kill);
    }
    #[cfg(unix)]
    if let Some(group) = super::scan::unix_pid(leader) {
        let _ = nix::sys::signal::killpg(group, nix::sys::signal::SIGKILL);
    }
}

/// Ends a process and all below it: TERM, and KILL after `grace`. Each signal goes only to a pid
/// that still has its process. Returns the pids that survive.
pub fn end_tree(root: &Process, grace: Duration) -> Vec<u32> {
    end_all(vec![root.clone()], |_| Vec::new(), grace)
}

/// Whether the process is in the session that `leader` began. Windows has no sessions.
pub fn is_in_session(pid: u32, leader: u32) -> bool {
    #[cfg(unix)]
    return super::scan::unix_pid(pid).is_some_and(|pid| {
        nix::unistd::getsid(Some(pid))
            .ok()
            .is_some_and(|session| Some(session) == super::scan::unix_pid(leader))
    });
    #[cfg(not(unix))]
    return pid == leader;
}

/// As `end_tree`, for several trees, and for those that `more` finds in each scan.
pub fn end_all(
    mut tree: Vec<Process>,
    more: impl Fn(&ProcessTable) -> Vec<Process>,
    grace: Duration,
) -> Vec<u32> {
    for force in [Force::Ask, Force::Kill] {
        let (deadline, mut signalled) = (Instant::now() + grace, Vec::new());
        while Instant::now() < deadline {
            let table = real().processes(Scan::All);
            tree.extend(more(&table));
            tree = with_descendants(&table, &tree);
            if tree.is_empty() {
                return Vec::new();
            }
            // What a process starts in order to clean up is spared until the grace is over.
            if signalled.is_empty() || force == Force::Kill {
                signalled = tree.iter().map(|process| process.pid).collect();
                signalled.iter().for_each(|pid| end(*pid, force));
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }
    tree.iter().map(|process| process.pid).collect()
}

fn with_descendants(table: &ProcessTable, known: &[Process]) -> Vec<Process> {
    let mut tree: Vec<Process> = Vec::new();
    let still_there =
        known.iter().filter_map(|old| table.get(old.pid).filter(|now| now.is_same_as(old)));
    for process in still_there
        .flat_map(|process| std::iter::once(process).chain(table.descendants(process.pid)))
    {
        if tree.iter().all(|listed| listed.pid != process.pid) {
            tree.push(process.clone());
        }
    }
    tree
}

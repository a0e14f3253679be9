//! Linux-only information about processes and locks, read with `procfs`.

use std::fs;
use std::io;
use std::time::{Duration, SystemTime};

use procfs::process::{Process, Stat, Status};
use procfs::{FromBufRead, FromRead, LockType, Locks};
use rustix::time::{ClockId, clock_gettime};

use super::processes::{Init, KernelLock, ProcessIdentity, Work};
use crate::base::encoding;

/// Decodes lossily first, because `procfs` rejects a process name that is not UTF-8.
fn read<T: FromRead>(pid: u32, file: &str) -> Option<T> {
    T::from_read(encoding::decode(&fs::read(format!("/proc/{pid}/{file}")).ok()?).as_bytes()).ok()
}

/// A process whose main thread has exited shows as a zombie, even while other threads run.
pub(super) fn has_live_threads(pid: u32) -> bool {
    read::<Stat>(pid, "stat").is_some_and(|stat| stat.num_threads > 1)
}

pub(super) fn identity(pid: u32) -> ProcessIdentity {
    let status = read::<Status>(pid, "status");
    let pids = status.iter().flat_map(|status| status.nspid.iter().flatten());
    ProcessIdentity {
        start_ticks: read::<Stat>(pid, "stat").map(|stat| stat.starttime),
        inner_pids: pids.skip(1).filter_map(|pid| u32::try_from(*pid).ok()).collect(),
        user: status.as_ref().map(|status| status.fuid),
    }
}

pub fn work_done(pid: u32) -> Work {
    Work {
        bytes: read::<procfs::process::Io>(pid, "io").map_or(0, |io| io.rchar + io.wchar),
        of_ended_children: read::<Stat>(pid, "stat").map_or(0, |stat| stat.cminflt),
    }
}

/// Pid 1. None if `/proc` belongs to another pid namespace.
pub(super) fn init() -> Option<Init> {
    if u32::try_from(Process::myself().ok()?.pid) != Ok(std::process::id()) {
        return None;
    }
    let stat = read::<Stat>(1, "stat")?;
    // The boot time in /proc has only whole seconds.
    let uptime = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?;
    let started_after_boot =
        Duration::from_millis(stat.starttime * 1000 / procfs::ticks_per_second());
    Some(Init {
        started: SystemTime::now() - uptime.saturating_sub(started_after_boot),
        program: stat.comm,
    })
}

pub(super) fn boot_id() -> Option<String> {
    Some(procfs::sys::kernel::random::boot_id().ok()?.trim().to_owned())
}

pub(super) fn highest_pid() -> Option<u32> {
    procfs::sys::kernel::pid_max().ok()?.try_into().ok()
}

/// Finds a file's lock in `/proc`.
/// `device` is `major:minor`; `openers` are the pids that have the file open.
pub(super) fn listed_lock(
    device: Option<&str>,
    inode: u64,
    openers: &[u32],
) -> io::Result<Option<KernelLock>> {
    // In a container, /proc/locks omits a lock once the process that took it has exited, as
    // `flock 9` does immediately. So check fdinfo first.
    let holder = openers.iter().find(|pid| {
        let files = fs::read_dir(format!("/proc/{pid}/fdinfo")).into_iter().flatten().flatten();
        let mut infos = files.filter_map(|file| fs::read_to_string(file.path()).ok());
        infos.any(|info| {
            lock_in(info.lines().filter_map(|line| line.strip_prefix("lock:")), device, inode)
                .is_some()
        })
    });
    Ok(match holder {
        Some(pid) => Some(KernelLock { pid: Some(*pid) }),
        None => lock_in(fs::read_to_string("/proc/locks")?.lines(), device, inode),
    })
}

/// Parses each line separately, so that an unknown lock type does not hide the other locks.
fn lock_in<'a>(
    lines: impl Iterator<Item = &'a str>,
    device: Option<&str>,
    inode: u64,
) -> Option<KernelLock> {
    let mut locks = lines
        .filter_map(|line| Locks::from_buf_read(line.as_bytes()).ok())
        .flat_map(|locks| locks.0);
    let lock = locks.find(|lock| {
        matches!(lock.lock_type, LockType::FLock | LockType::Posix | LockType::ODF)
            && lock.inode == inode
            && device.is_none_or(|device| device == format!("{}:{}", lock.devmaj, lock.devmin))
    })?;
    Some(KernelLock {
        pid: lock.pid.and_then(|pid| u32::try_from(pid).ok()).filter(|pid| *pid > 0),
    })
}

#[test]
fn a_line_of_the_kernels_table_names_a_holder() {
    let pid = |line| lock_in(std::iter::once(line), Some("253:1"), 12).map(|lock| lock.pid);
    assert_eq!(pid("1: FLOCK  ADVISORY  WRITE 723 fd:01:12 0 EOF"), Some(Some(723)));
    assert_eq!(pid("\t2: OFDLCK ADVISORY  READ -1 fd:01:12 0 9"), Some(None));
    assert_eq!(pid("1: FLOCK  ADVISORY  WRITE 723 00:01:12 0 EOF"), None);
    assert_eq!(pid("1: LEASE  ACTIVE  READ 723 fd:01:12 0 EOF"), None);
}

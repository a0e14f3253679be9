//! The flock and fcntl locks of other programs.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::{FileKind, FileLock, LockAttempt, Stat, mounts};

/// A lock that is held.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KernelLock {
    /// None if the system does not say. It may have ended, and left the lock to its children.
    pub pid: Option<u32>,
}

/// It never tries the lock, since a program that tries at the same moment would then fail.
pub(super) fn find(path: &Path, openers: &[u32]) -> io::Result<Option<KernelLock>> {
    let stamp = Stat::from(fs::metadata(path)?).stamp;
    if stamp.kind == FileKind::Special {
        return Err(io::Error::other(format!("it is {}", stamp.kind.described())));
    }
    if cfg!(target_os = "linux") {
        // The kernel's tables have the mount's device, which on btrfs and overlays is not the file's.
        let (mounts, path) = (mounts::own(), path.canonicalize()?);
        let device = mounts.holding(&path).map(|mount| mount.device.as_str());
        let held_in =
            |table: &str| table.lines().find_map(|line| holder(line, device, stamp.id.inode));
        // In a container, /proc/locks leaves out a lock whose taker has ended, as `flock 9` does at once.
        let of_openers = openers.iter().find(|pid| {
            let files = fs::read_dir(format!("/proc/{pid}/fdinfo")).into_iter().flatten().flatten();
            files
                .filter_map(|file| fs::read_to_string(file.path()).ok())
                .any(|info| held_in(&info).is_some())
        });
        let listed = match of_openers {
            Some(pid) => Some(KernelLock { pid: Some(*pid) }),
            None => held_in(&fs::read_to_string("/proc/locks")?),
        };
        if listed.is_some() {
            return Ok(listed);
        }
    }
    ask(&super::real::open_without_waiting(path)?)
}

/// For a line such as `1: FLOCK  ADVISORY  WRITE 723 fd:01:1234 0 EOF`.
fn holder(line: &str, device: Option<&str>, inode: u64) -> Option<KernelLock> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let [.., kind, _, _, pid, file, _, _] = words[..] else { return None };
    let [major, minor, number] = file.split(':').collect::<Vec<_>>()[..] else { return None };
    let own = format!(
        "{}:{}",
        u32::from_str_radix(major, 16).ok()?,
        u32::from_str_radix(minor, 16).ok()?
    );
    let is_it = number.parse() == Ok(inode) && device.is_none_or(|device| device == own);
    (is_it && ["FLOCK", "POSIX", "OFDLCK"].contains(&kind))
        .then(|| KernelLock { pid: super::parse_pid(pid) })
}

#[cfg(unix)]
fn whole_file() -> nix::libc::flock {
    // SAFETY: all zeros are a valid `flock`, and mean the whole file.
    nix::libc::flock { l_type: nix::libc::F_WRLCK as _, ..unsafe { std::mem::zeroed() } }
}

/// This reaches a file server too. On macOS it also shows a flock.
#[cfg(unix)]
fn ask(file: &File) -> io::Result<Option<KernelLock>> {
    let mut lock = whole_file();
    nix::fcntl::fcntl(file, nix::fcntl::F_GETLK(&mut lock))?;
    let is_held = i64::from(lock.l_type) != i64::from(nix::libc::F_UNLCK);
    Ok(is_held.then(|| KernelLock { pid: u32::try_from(lock.l_pid).ok().filter(|pid| *pid > 0) }))
}

#[cfg(not(unix))]
fn ask(_: &File) -> io::Result<Option<KernelLock>> {
    Err(io::Error::other("this system does not show locks"))
}

/// Takes a flock and an fcntl lock, which only Linux keeps apart.
pub(super) struct BothLocks(pub File);

impl FileLock for BothLocks {
    fn try_take(&self) -> LockAttempt {
        let attempt = self.0.try_take();
        #[cfg(target_os = "linux")]
        if attempt == LockAttempt::Taken {
            use nix::errno::Errno::{EACCES, EAGAIN};
            if let Err(EACCES | EAGAIN) =
                nix::fcntl::fcntl(&self.0, nix::fcntl::F_OFD_SETLK(&whole_file()))
            {
                let _ = self.0.unlock();
                return LockAttempt::Busy;
            }
        }
        attempt
    }
}

#[test]
fn a_line_of_the_kernels_table_names_a_holder() {
    let pid = |line| holder(line, Some("253:1"), 12).map(|lock| lock.pid);
    assert_eq!(pid("1: FLOCK  ADVISORY  WRITE 723 fd:01:12 0 EOF"), Some(Some(723)));
    assert_eq!(pid("lock:\t2: OFDLCK ADVISORY  READ -1 fd:01:12 0 9"), Some(None));
    assert_eq!(pid("1: FLOCK  ADVISORY  WRITE 723 00:01:12 0 EOF"), None);
    assert_eq!(pid("1: LEASE  ACTIVE  READ 723 fd:01:12 0 EOF"), None);
}

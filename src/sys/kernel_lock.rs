//! The flock and fcntl locks of other programs.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::{FileKind, FileLock, KernelLock, LockAttempt, Stat};

/// It never tries the lock, since a program that tries at the same moment would then fail.
pub(super) fn find(path: &Path, openers: &[u32]) -> io::Result<Option<KernelLock>> {
    let stamp = Stat::from(fs::metadata(path)?).stamp;
    if stamp.kind == FileKind::Special {
        return Err(io::Error::other(format!("it is {}", stamp.kind.described())));
    }
    #[cfg(target_os = "linux")]
    {
        // The kernel's tables have the mount's device, which on btrfs and overlays is not the file's.
        let mounts = super::mounts::own();
        let device = mounts.holding(&path.canonicalize()?).map(|mount| mount.device.as_str());
        if let Some(listed) = super::proc::listed_lock(device, stamp.id.inode, openers)? {
            return Ok(Some(listed));
        }
    }
    #[cfg(not(target_os = "linux"))]
    let _ = openers;
    ask(&super::folders::open_without_waiting(path)?)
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

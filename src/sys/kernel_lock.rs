//! The flock and fcntl locks of other programs.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::{FileKind, FileLock, KernelLock, LockAttempt, Stat};

/// Finds a lock without trying to take it, which could make another program's attempt fail.
pub(super) fn find(path: &Path, openers: &[u32]) -> io::Result<Option<KernelLock>> {
    let stamp = Stat::from(fs::metadata(path)?).stamp;
    if stamp.kind == FileKind::Special {
        return Err(io::Error::other(format!("it is {}", stamp.kind.described())));
    }
    #[cfg(target_os = "linux")]
    {
        // /proc lists the mount's device, which differs from the file's on btrfs and overlayfs.
        let mounts = super::mounts::current();
        let device = mounts.holding(&path.canonicalize()?).map(|mount| mount.device.as_str());
        if let Some(listed) = super::proc::listed_lock(device, stamp.id.inode, openers)? {
            return Ok(Some(listed));
        }
    }
    #[cfg(not(target_os = "linux"))]
    let _ = openers;
    query_fcntl_lock(&super::folders::open_without_waiting(path)?)
}

#[cfg(unix)]
fn whole_file_write_lock() -> nix::libc::flock {
    // SAFETY: all zeros are a valid `flock`, and mean the whole file.
    nix::libc::flock { l_type: nix::libc::F_WRLCK as _, ..unsafe { std::mem::zeroed() } }
}

/// F_GETLK also sees locks on a file server. On macOS it reports flock locks too.
#[cfg(unix)]
fn query_fcntl_lock(file: &File) -> io::Result<Option<KernelLock>> {
    let mut lock = whole_file_write_lock();
    nix::fcntl::fcntl(file, nix::fcntl::F_GETLK(&mut lock))?;
    let is_held = i64::from(lock.l_type) != i64::from(nix::libc::F_UNLCK);
    Ok(is_held.then(|| KernelLock { pid: u32::try_from(lock.l_pid).ok().filter(|pid| *pid > 0) }))
}

#[cfg(not(unix))]
fn query_fcntl_lock(_: &File) -> io::Result<Option<KernelLock>> {
    Err(io::Error::other("this system does not show locks"))
}

/// Takes both a flock and an fcntl lock, because on Linux they do not exclude each other.
pub(super) struct BothLocks(pub File);

impl FileLock for BothLocks {
    fn try_take(&self) -> LockAttempt {
        let attempt = self.0.try_take();
        #[cfg(target_os = "linux")]
        if attempt == LockAttempt::Taken {
            use nix::errno::Errno::{EACCES, EAGAIN};
            if let Err(EACCES | EAGAIN) =
                nix::fcntl::fcntl(&self.0, nix::fcntl::F_OFD_SETLK(&whole_file_write_lock()))
            {
                let _ = self.0.unlock();
                return LockAttempt::Busy;
            }
        }
        attempt
    }
}

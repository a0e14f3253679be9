//! The doctor's only interface to the clock, the files and the process table.
//!
//! The judge, the checks and the repairs run unchanged on any other implementation.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::{
    DiskSpace, FileId, FileLock, FolderWatch, Host, Init, KernelLock, Listing, ProcessIdentity,
    ProcessTable, Scan, Stat, View,
};
use crate::base::{Error, Unreadable};

/// Whether the last part of a path is followed if it is a symlink.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Symlink {
    Follow,
    Keep,
}

/// Reads the start of the named file into a buffer, and returns the number of bytes read.
pub type ReadStart = Box<dyn Fn(&OsStr, &mut [u8]) -> io::Result<usize> + Send + Sync>;

/// Read-only access to the machine. Paths are absolute.
pub trait System: Send + Sync {
    /// The wall clock, which may jump.
    fn now(&self) -> SystemTime;

    /// A clock that never jumps, with an arbitrary origin.
    fn monotonic(&self) -> Duration;

    /// Returns early with an error on a signal.
    fn sleep(&self, duration: Duration) -> Result<(), Error>;

    fn host(&self) -> Host;

    fn processes(&self, scan: Scan) -> ProcessTable;

    /// Whether the pid exists, even if it is hidden from the process table.
    fn has_process(&self, pid: u32) -> bool;

    fn identity(&self, pid: u32) -> ProcessIdentity;

    fn view(&self, pid: u32) -> View;

    /// A variable from the process's initial environment.
    fn variable(&self, pid: u32, name: &str) -> Option<OsString>;

    /// The file that the process runs, whatever its command line says.
    fn program(&self, pid: u32) -> Option<PathBuf>;

    /// Pid 1 of the doctor's pid namespace.
    /// Linux only, and only if `/proc` belongs to that namespace.
    fn init(&self) -> Option<Init>;

    /// Whether an enclosing git repository tracks `path`, or anything inside it.
    fn is_tracked_by_git(&self, path: &Path) -> Result<bool, Unreadable>;

    /// The files that a process has open, as paths in its own view. None if they are hidden.
    fn open_files(&self, pid: u32) -> Option<Vec<PathBuf>>;

    /// Whether the process has `file` open for writing. True if that cannot be determined.
    fn writes_to(&self, pid: u32, file: &Path) -> bool;

    fn stat(&self, path: &Path, symlink: Symlink) -> io::Result<Stat>;

    fn read_link(&self, path: &Path) -> io::Result<PathBuf>;

    /// The path with every symlink resolved.
    fn resolve(&self, path: &Path) -> io::Result<PathBuf>;

    /// The wanted entries of a folder, in any order.
    fn list(&self, folder: &Path, wanted: &dyn Fn(&OsStr) -> bool) -> io::Result<Listing>;

    /// Like `list`, for a path without symlinks. Cheaper when an unrelated mount may hang.
    fn list_unlinked(&self, folder: &Path, wanted: &dyn Fn(&OsStr) -> bool) -> io::Result<Listing> {
        self.list(folder, wanted)
    }

    /// Like `list`, but stops after `most` entries.
    fn list_first(&self, folder: &Path, most: usize) -> io::Result<Listing> {
        Ok(self.list(folder, &|_| true)?.iter().take(most).collect())
    }

    /// Guesses, without listing it, whether a folder has thousands of entries.
    fn seems_large(&self, _folder: &Path) -> bool {
        false
    }

    /// Watches a folder for changes. None if the watch could miss some.
    fn watch(&self, _folder: &Path) -> Option<Box<dyn FolderWatch>> {
        None
    }

    /// Reads up to `most` bytes from `offset`, and stats the open file. Never blocks on a FIFO.
    fn read(&self, path: &Path, offset: u64, most: u64) -> io::Result<(Vec<u8>, Stat)>;

    /// Cheaply reads the first bytes of a file that is known to be regular.
    fn read_start(&self, path: &Path, most: u64) -> io::Result<Vec<u8>> {
        self.read(path, 0, most).map(|(bytes, _)| bytes)
    }

    /// A faster `read_start` for the files of one folder, if the system offers one.
    fn reader(&self, _folder: &Path) -> Option<ReadStart> {
        None
    }

    fn disk_space(&self, folder: &Path) -> io::Result<DiskSpace>;

    /// The filesystem type, if other machines may write to it. None too if `path` leads nowhere.
    fn shared_filesystem(&self, path: &Path) -> Option<String>;

    /// Whether `path` has a kernel lock. Also true if the filesystem does not support locks.
    fn is_locked(&self, path: &Path) -> bool;

    /// Finds a flock or fcntl lock on a file or folder, without taking one.
    /// `openers` are the pids that have it open.
    fn kernel_lock(&self, path: &Path, openers: &[u32]) -> io::Result<Option<KernelLock>>;

    /// Whether a call on the folder, an ancestor or a descendant has timed out and still hangs.
    fn is_unresponsive(&self, folder: &Path) -> bool;

    /// The only way to change anything below `root`.
    fn writer(&self, root: &Path, outside: Option<Outside<'_>>) -> io::Result<Box<dyn Writer>>;
}

/// The name prefix of the doctor's temporary files.
pub const DRAFT_PREFIX: &str = ".draft-";

pub fn is_unsupported(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::InvalidInput)
}

/// A folder outside a `Writer`'s tree that is addressed as `path` inside it, like a bind mount.
#[derive(Debug, Clone, Copy)]
pub struct Outside<'a> {
    pub path: &'a Path,
    /// The real, absolute location. Created with owner-only permissions.
    pub place: &'a Path,
}

/// The mode and owner of a new file or folder.
#[derive(Debug, Clone, Copy)]
pub enum Access {
    /// The default mode, and the parent folder's owner if that can be set.
    Usual,
    /// Like `Usual`, but with the parent folder's mode, so that whoever may write to the folder may
    /// write to this too.
    Shared,
    /// Owner-only, with the parent folder's owner if that can be set.
    /// Also restricts an existing file.
    Private,
    /// Exactly this mode and owner, or an error.
    Like(#[cfg_attr(not(unix), allow(dead_code))] Stat),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// The content is on disk when the call returns.
    Synced,
    Cached,
}

/// What a rename does if its target exists.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Existing {
    Replace,
    /// Fails atomically. Not every filesystem supports this: see `is_unsupported`.
    Refuse,
    /// Exchanges the two entries atomically. Not every filesystem supports this either.
    Swap,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Removal {
    File,
    EmptyFolder,
    /// A folder and all its contents.
    Tree,
}

/// A hold on a file that no other process has open. Until it is dropped, whoever opens the file waits.
pub trait Lease {
    fn id(&self) -> io::Result<FileId>;

    fn has_content(&mut self, bytes: &[u8]) -> io::Result<bool>;

    /// Whether a process is waiting to open the file.
    fn is_awaited(&self) -> bool;
}

/// Modifies one folder tree. Paths are relative to its root, and symlinks cannot escape it.
pub trait Writer {
    /// Does not follow a symlink.
    fn stat(&self, path: &Path) -> io::Result<Stat>;

    fn create_folder(&self, path: &Path, access: Access) -> io::Result<()>;

    /// Fails if the file exists.
    fn create_file(
        &self,
        path: &Path,
        bytes: &[u8],
        access: Access,
        durability: Durability,
    ) -> io::Result<()>;

    /// Appends whole lines to a regular file, creating it if needed.
    /// First terminates any partial line left by a killed writer.
    fn append_lines(
        &self,
        path: &Path,
        lines: &[u8],
        access: Access,
        durability: Durability,
    ) -> io::Result<()>;

    /// Rewrites a regular file in place (not atomically), and syncs it to disk.
    fn overwrite(&self, path: &Path, bytes: &[u8]) -> io::Result<()>;

    /// Falls back to copy and delete for a small entry that moves to or from an `Outside` folder on
    /// another filesystem.
    fn rename(&self, from: &Path, to: &Path, existing: Existing) -> io::Result<()>;

    fn remove(&self, path: &Path, removal: Removal) -> io::Result<()>;

    /// Removes the group's and others' access to `path`, unless they can read `quoted`.
    fn restrict_to_readers_of(&self, path: &Path, quoted: &Path) -> io::Result<()>;

    /// Makes the entries of a folder durable.
    fn sync_folder(&self, path: &Path) -> io::Result<()>;

    /// Syncs the whole filesystem that holds the folder. Linux only.
    fn sync_filesystem(&self, _folder: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// None if another process has the file open. Linux only, and only on a local filesystem.
    fn lease(&self, _file: &Path) -> io::Result<Option<Box<dyn Lease>>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// The total size in bytes.
    fn size_of_tree(&self, path: &Path) -> u64;

    /// Opens or creates a lock file. With `None`, opens the root folder itself.
    fn open_lock(&self, file: Option<&Path>) -> io::Result<Box<dyn FileLock>>;

    /// Like `open_lock`, for a file or folder that other programs lock.
    /// Excludes both flock and fcntl users.
    fn open_foreign_lock(&self, path: &Path) -> io::Result<Box<dyn FileLock>>;
}

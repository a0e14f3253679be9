//! The one way by which the doctor reaches the clock, the files and the process table.
//!
//! The judge, the checks and the repairs run unchanged on any other implementation.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::{DiskSpace, FileLock, Host, Listing, ProcessIdentity, ProcessTable, Scan, Stat, View};
use super::{FolderWatch, Init, KernelLock};
use crate::base::{Error, Unreadable};

/// Whether the last part of a path is followed if it is a symlink.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Symlink {
    Follow,
    Keep,
}

/// Fills a buffer from the start of the file of that name, and returns how many bytes that took.
pub type ReadStart = Box<dyn Fn(&OsStr, &mut [u8]) -> io::Result<usize> + Send + Sync>;

/// All that only reads. Paths are absolute.
pub trait System: Send + Sync {
    /// The wall clock, which may step.
    fn now(&self) -> SystemTime;

    /// A clock that never steps, from any start.
    fn monotonic(&self) -> Duration;

    /// A signal ends it early, with an error.
    fn sleep(&self, duration: Duration) -> Result<(), Error>;

    fn host(&self) -> Host;

    fn processes(&self, scan: Scan) -> ProcessTable;

    /// Whether any process has the pid, also one that the table does not show.
    fn has_process(&self, pid: u32) -> bool;

    fn identity(&self, pid: u32) -> ProcessIdentity;

    fn view(&self, pid: u32) -> View;

    /// A variable of the environment with which the process was started.
    fn variable(&self, pid: u32, name: &str) -> Option<OsString>;

    /// Pid 1 of the doctor's pid namespace. Only Linux tells, and only if `/proc` is that namespace's.
    fn init(&self) -> Option<Init>;

    /// Whether a git repository above it has the entry, or something inside it, in its index.
    fn is_tracked_by_git(&self, path: &Path) -> Result<bool, Unreadable>;

    /// The paths that a process has open, as it spells them. None if they are hidden.
    fn open_files(&self, pid: u32) -> Option<Vec<PathBuf>>;

    /// Whether it has one of those open for writing. True where that cannot be seen.
    fn writes_to(&self, pid: u32, file: &Path) -> bool;

    fn stat(&self, path: &Path, symlink: Symlink) -> io::Result<Stat>;

    fn read_link(&self, path: &Path) -> io::Result<PathBuf>;

    /// The path with every symlink resolved.
    fn resolve(&self, path: &Path) -> io::Result<PathBuf>;

    /// The wanted entries of a folder, in any order.
    fn list(&self, folder: &Path, wanted: &dyn Fn(&OsStr) -> bool) -> io::Result<Listing>;

    /// The same for a path that has no symlink in it, which costs less where some other mount may hang.
    fn list_unlinked(&self, folder: &Path, wanted: &dyn Fn(&OsStr) -> bool) -> io::Result<Listing> {
        self.list(folder, wanted)
    }

    /// A guess, with no listing, that a folder has thousands of entries.
    fn seems_large(&self, _folder: &Path) -> bool {
        false
    }

    /// None where some change to the folder might go untold.
    fn watch(&self, _folder: &Path) -> Option<Box<dyn FolderWatch>> {
        None
    }

    /// Up to `most` bytes from `offset`, and what the open file was. No FIFO can hang it.
    fn read(&self, path: &Path, offset: u64, most: u64) -> io::Result<(Vec<u8>, Stat)>;

    /// The first bytes of a file that is known to be regular, at the least cost.
    fn read_start(&self, path: &Path, most: u64) -> io::Result<Vec<u8>> {
        self.read(path, 0, most).map(|(bytes, _)| bytes)
    }

    /// A quicker `read_start` for the files of one folder, where there is one.
    fn reader(&self, _folder: &Path) -> Option<ReadStart> {
        None
    }

    fn disk_space(&self, folder: &Path) -> io::Result<DiskSpace>;

    /// The kind of filesystem, if it is one that other machines may write to.
    fn shared_filesystem(&self, folder: &Path) -> Option<String>;

    /// Whether a kernel lock is held on it. Also true where the filesystem has no locks.
    fn is_locked(&self, path: &Path) -> bool;

    /// The flock or fcntl lock that is held on a file or folder, found without taking one.
    /// `openers` are processes that have it open.
    fn kernel_lock(&self, path: &Path, openers: &[u32]) -> io::Result<Option<KernelLock>>;
    /// Whether a call on the folder, above it or below it has timed out, and has not come back.
    fn is_unresponsive(&self, folder: &Path) -> bool;

    /// The only way to change anything below `root`.
    fn writer(&self, root: &Path, outside: Option<Outside<'_>>) -> io::Result<Box<dyn Writer>>;
}

/// The start of the name of each file that the doctor is still writing.
pub const DRAFT_PREFIX: &str = ".draft-";

pub fn is_unsupported(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::InvalidInput)
}

/// A folder that a `Writer` reaches by a path in its tree, although it lies elsewhere.
#[derive(Debug, Clone, Copy)]
pub struct Outside<'a> {
    pub path: &'a Path,
    /// Absolute. It is made for its owner alone.
    pub place: &'a Path,
}

/// Who may use a new file or folder.
#[derive(Debug, Clone, Copy)]
pub enum Access {
    /// The usual mode, and the owner of its folder where that can be set.
    Usual,
    /// The same, with its folder's mode, so that all who may change that folder may change this too.
    Shared,
    /// Only its owner, who is that of its folder where that can be set. An existing file is closed to others too.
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
    /// Fails in the same step. Not every filesystem can: see `is_unsupported`.
    Refuse,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Removal {
    File,
    EmptyFolder,
    /// A folder with all that it holds.
    Tree,
}

/// Changes one folder's tree. Paths are from that folder, and no symlink leads out of it.
pub trait Writer {
    /// The entry itself, and not what a symlink points to.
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

    /// Adds whole lines to a regular file, after ending a line that a kill has torn.
    /// A missing file is made.
    fn append_lines(
        &self,
        path: &Path,
        lines: &[u8],
        access: Access,
        durability: Durability,
    ) -> io::Result<()>;

    /// Replaces a regular file's content in place, and not in one step. It is on disk when the call returns.
    fn overwrite(&self, path: &Path, bytes: &[u8]) -> io::Result<()>;
    /// Between the tree and an `Outside` folder on another filesystem, a small entry is copied and then removed.
    fn rename(&self, from: &Path, to: &Path, existing: Existing) -> io::Result<()>;

    fn remove(&self, path: &Path, removal: Removal) -> io::Result<()>;

    /// Closes `path` to the group and to others, unless they can read `quoted`.
    fn restrict_to_readers_of(&self, path: &Path, quoted: &Path) -> io::Result<()>;

    /// Makes the entries of a folder durable.
    fn sync_folder(&self, path: &Path) -> io::Result<()>;

    /// Makes all that was written to that folder's filesystem durable. Only Linux can.
    fn sync_filesystem(&self, _folder: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// The bytes that a tree holds.
    fn size_of_tree(&self, path: &Path) -> u64;

    /// Opens a file to be locked, and makes it if it is missing. With none, the folder itself.
    fn open_lock(&self, file: Option<&Path>) -> io::Result<Box<dyn FileLock>>;
    /// The same, for a file or folder that others lock. It keeps out those who use flock and those who use fcntl.
    fn open_foreign_lock(&self, path: &Path) -> io::Result<Box<dyn FileLock>>;
}

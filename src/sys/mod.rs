//! The operating system layer. It knows nothing of pipelines, and holds all platform-specific code.

mod awake;
pub mod child;
mod children;
pub mod clock;
mod copy;
mod deadline;
mod disk;
mod folder_handle;
mod folders;
mod git_index;
pub mod interrupt;
mod kernel_lock;
pub mod kill;
#[cfg(target_os = "linux")]
mod lease;
mod listing;
mod lock;
#[cfg(target_os = "macos")]
mod macos;
mod mounts;
mod named_file;
pub mod names;
pub mod parallel;
#[cfg(feature = "network")]
pub mod peer;
mod pid;
#[cfg_attr(not(target_os = "linux"), path = "no_proc.rs")]
mod proc;
mod processes;
pub mod progress;
pub mod read;
mod real;
mod scan;
pub mod signals;
mod stat;
mod system;
mod watch;

pub(crate) use awake::KeepAwake;
pub(crate) use children::ChildProcesses;
pub(crate) use deadline::answers_at_once;
pub(crate) use disk::{DiskSpace, Share};
pub(crate) use folder_handle::FolderHandle;
pub(crate) use listing::{Entry, Listing};
pub(crate) use lock::{FileLock, LockAttempt, wait_for_lock};
pub(crate) use mounts::{Mounts, View};
pub(crate) use named_file::named_file;
pub(crate) use proc::work_done;
pub(crate) use processes::{
    Host, Init, KernelLock, Process, ProcessIdentity, ProcessTable, Scan, Work, parse_pid,
};
pub(crate) use real::{RealSystem, real};
#[cfg(any(test, fuzzing))]
pub(crate) use stat::Ownership;
pub(crate) use stat::{FileId, FileKind, Stamp, Stat};
pub(crate) use system::{
    Access, DRAFT_PREFIX, Durability, Existing, Lease, Outside, Removal, Symlink, System, Writer,
    is_unsupported,
};
pub(crate) use watch::FolderWatch;

pub const HAS_SCHEDULED_TASKS: bool = cfg!(windows);

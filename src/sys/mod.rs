//! The operating system. Nothing here knows about pipelines, and nothing elsewhere about systems.

pub mod child;
pub mod clock;
mod copy;
mod deadline;
mod disk;
mod folder_handle;
mod folders;
mod git_index;
pub mod interrupt;
mod kernel_lock;
mod listing;
mod lock;
mod mounts;
pub mod names;
mod offspring;
pub mod parallel;
#[cfg(feature = "network")]
pub mod peer;
mod processes;
pub mod progress;
pub mod read;
mod real;
mod scan;
pub mod signals;
pub mod stages;
mod stat;
mod system;
mod watch;
pub mod write;

pub(crate) use deadline::answers_at_once;
pub(crate) use disk::{DiskSpace, Share};
pub(crate) use kernel_lock::KernelLock;
pub(crate) use listing::{Entry, Listing};
pub(crate) use lock::{FileLock, LockAttempt, wait_for_lock};
pub(crate) use mounts::{Mounts, View};
pub(crate) use offspring::Offspring;
pub(crate) use processes::{
    Host, Init, Process, ProcessIdentity, ProcessTable, Scan, Work, parse_pid,
};
pub(crate) use real::{RealSystem, real};
pub(crate) use scan::work_done;
#[cfg(any(test, fuzzing))]
pub(crate) use stat::Ownership;
pub(crate) use stat::{FileId, FileKind, Stamp, Stat};
pub(crate) use system::{Access, Durability, Existing, Outside, Removal, Symlink, System, Writer};
pub(crate) use watch::FolderWatch;

pub const HAS_SCHEDULED_TASKS: bool = cfg!(windows);

//! The operating system. Nothing here knows about pipelines, and nothing elsewhere about systems.

pub mod child;
pub mod clock;
mod disk;
mod folder_handle;
pub mod interrupt;
mod lock;
pub mod names;
pub mod parallel;
mod processes;
pub mod progress;
pub mod read;
mod real;
mod scan;
pub mod signals;
mod stat;
mod system;
pub mod write;

pub(crate) use disk::{DiskSpace, Share};
pub(crate) use lock::{FileLock, LockAttempt, wait_for_lock};
pub(crate) use processes::{Host, Process, ProcessTable, Scan, parse_pid};
pub(crate) use real::{RealSystem, real};
pub(crate) use stat::{Entry, FileKind, Stamp, Stat};
pub(crate) use system::{Access, Durability, Existing, Removal, Symlink, System, Writer};

pub const HAS_SCHEDULED_TASKS: bool = cfg!(windows);

/// Whether `System::open_files` ever gives an answer.
pub const SHOWS_OPEN_FILES: bool = cfg!(target_os = "linux");

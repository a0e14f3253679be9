//! The pipeline's own locks, taken by the doctor.
//!
//! A mkdir lock is built in `.health/` and then renamed into place, so a killed doctor never leaves
//! a lock without a holder's pid.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use super::outcome::{NotApplied, failure_at};
use super::run_folder::{RunFolder, TempEntry};
use crate::base::text;
use crate::layout::{Family, RunPath, WriteLock};
use crate::observe::DOCTOR_MARK;
use crate::sys::{
    Access, Durability, Existing, FileId, FileKind, FileLock, LockAttempt, interrupt,
    is_unsupported,
};

/// How long a repair waits for the locks, or for moves in progress to finish.
pub(super) const LOCK_WAIT_TIMEOUT: Duration = Duration::from_secs(4);

/// How long to hold one lock while waiting for the next, before releasing all of them.
const NESTED_WAIT: Duration = Duration::from_millis(100);

/// Workers retry a lock every 100 ms, so this pause gives each of them a chance.
pub(super) const PAUSE_FOR_WORKERS: Duration = Duration::from_millis(120);

pub(super) struct PipelineLocks<'a> {
    locks: Vec<Lock<'a>>,
    _signal_guard: interrupt::SignalGuard,
}

impl<'a> PipelineLocks<'a> {
    pub fn take(folder: &RunFolder<'a>) -> Result<Self, NotApplied> {
        let system = folder.system;
        let run = folder.run;
        let mut held = Self { locks: Vec::new(), _signal_guard: interrupt::SignalGuard::begin() };
        for lock in run.layout().write_locks() {
            // Skip a lock whose parent folder is missing: no worker can hold it either.
            if run
                .path()
                .join(lock.path())
                .parent()
                .is_some_and(|parent| system.is(FileKind::Folder, parent))
            {
                held.locks.push(match lock {
                    WriteLock::Folder(path) => {
                        Lock::Folder(FolderLock::prepare(folder, path.path())?)
                    }
                    WriteLock::Kernel(path) => {
                        Lock::Kernel { folder: folder.clone(), path: path.path(), taken: None }
                    }
                });
            }
        }
        let mut holding_since = system.monotonic();
        let deadline = holding_since + LOCK_WAIT_TIMEOUT;
        while let Some(next) = held.locks.iter().position(|lock| !lock.is_taken()) {
            let lock = &mut held.locks[next];
            if lock.try_take().map_err(failure_at(lock.path()))? {
                holding_since = if next == 0 { system.monotonic() } else { holding_since };
                continue;
            }
            if system.monotonic() >= deadline {
                return Err(NotApplied::Deferred(lock.why_busy()));
            }
            if next > 0 && system.monotonic() - holding_since > NESTED_WAIT {
                held.release();
                system.sleep(PAUSE_FOR_WORKERS)?;
            }
            system.sleep(Duration::from_millis(2))?;
        }
        Ok(held)
    }

    fn release(&mut self) {
        self.locks.iter_mut().rev().for_each(Lock::release);
    }
}

impl Drop for PipelineLocks<'_> {
    fn drop(&mut self) {
        self.release();
    }
}

enum Lock<'a> {
    Folder(FolderLock<'a>),
    Kernel { folder: RunFolder<'a>, path: &'a Path, taken: Option<Box<dyn FileLock>> },
}

impl Lock<'_> {
    fn path(&self) -> &Path {
        let (Self::Folder(FolderLock { path, .. }) | Self::Kernel { path, .. }) = self;
        path
    }

    fn is_taken(&self) -> bool {
        matches!(
            self,
            Self::Folder(FolderLock { taken: Some(_), .. }) | Self::Kernel { taken: Some(_), .. }
        )
    }

    fn try_take(&mut self) -> io::Result<bool> {
        let (folder, path, taken) = match self {
            Self::Folder(lock) => return lock.try_take(),
            Self::Kernel { folder, path, taken } => (folder, path, taken),
        };
        // A worker may remove or replace the file when it unlocks, and a lock on the old inode
        // excludes nobody.
        let id = || folder.stamp(path).map(|stamp| stamp.id);
        let before = id();
        let lock = folder.writer.open_foreign_lock(path)?;
        *taken = match lock.try_take() {
            LockAttempt::Taken => (before.is_some() && before == id()).then_some(lock),
            LockAttempt::Busy => None,
            LockAttempt::Unsupported => {
                return Err(io::Error::other("this filesystem has no locks"));
            }
        };
        Ok(taken.is_some())
    }

    fn release(&mut self) {
        match self {
            Self::Folder(lock) => lock.release(),
            Self::Kernel { taken, .. } => *taken = None,
        }
    }

    fn why_busy(&self) -> String {
        let path = text::of_path(self.path());
        match self {
            Self::Kernel { .. } => format!("{path} is locked"),
            Self::Folder(lock)
                if lock
                    .folder
                    .stamp(lock.path)
                    .is_some_and(|stamp| stamp.kind == FileKind::File) =>
            {
                format!(
                    "{path} is a file, not a lock folder, so it is not removed; if workers flock it, the layout needs `lock: {{flock: {path}}}`"
                )
            }
            Self::Folder(_) => format!(
                "{path} is taken; if its holder is dead, `health heal` removes it once it is stale"
            ),
        }
    }
}

struct FolderLock<'a> {
    folder: RunFolder<'a>,
    path: &'a Path,
    /// The prepared lock folder, which stays in `.health/` while the lock is not held.
    staged: TempEntry<'a>,
    pid_file: &'a Path,
    /// The lock folder's inode, while the lock is held.
    taken: Option<FileId>,
}

impl<'a> FolderLock<'a> {
    fn prepare(folder: &RunFolder<'a>, path: &'a Path) -> Result<Self, NotApplied> {
        folder.stay_inside(path.parent().unwrap_or(Path::new("")))?;
        let mut rules = folder.run.layout().rules(Family::Lock).iter();
        let rule = rules.find(|rule| rule.path.iter().any(|pattern| pattern.matches(path)));
        let pid_file = rule.and_then(|rule| rule.owner.pid_file.as_ref());
        let pid_file = pid_file.map_or(Path::new("holder.pid"), RunPath::path);
        let lock = Self {
            folder: folder.clone(),
            path,
            staged: folder.temp_entry()?,
            pid_file,
            taken: None,
        };
        let staged = &lock.staged.path;
        folder
            .writer
            .create_folder(staged, Access::Shared)
            .and_then(|()| lock.write_holder_files(staged))
            .map_err(failure_at(staged))?;
        Ok(lock)
    }

    fn write_holder_files(&self, lock: &Path) -> io::Result<()> {
        let write = |name: &Path, text: &str| {
            self.folder.writer.create_file(
                &lock.join(name),
                text.as_bytes(),
                Access::Usual,
                Durability::Cached,
            )
        };
        write(DOCTOR_MARK.as_ref(), "")?;
        write(self.pid_file, &format!("{}\n", self.folder.system.host().doctor_pid))
    }

    fn note_taken(&mut self) {
        self.taken = Some(self.folder.stamp(self.path).map(|stamp| stamp.id).unwrap_or_default());
    }

    fn try_take(&mut self) -> io::Result<bool> {
        let taken = match self.folder.writer.rename(&self.staged.path, self.path, Existing::Refuse)
        {
            // A plain rename would replace a worker's empty lock.
            Err(error) if is_unsupported(&error) || error.kind() == ErrorKind::CrossesDevices => {
                self.folder.writer.create_folder(self.path, Access::Shared).and_then(|()| {
                    self.note_taken();
                    self.write_holder_files(self.path)
                })
            }
            renamed => renamed.map(|()| self.note_taken()),
        };
        match taken {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::AlreadyExists | ErrorKind::DirectoryNotEmpty
                ) =>
            {
                Ok(false)
            }
            taken => taken.map(|()| true),
        }
    }

    fn release(&mut self) {
        let folder = &self.folder;
        let taken = self.taken.take();
        // While this doctor was suspended, its lock may have been removed and taken by a worker.
        let is_ours = taken.is_some() && taken == folder.stamp(self.path).map(|stamp| stamp.id);
        let has_doctor_mark = folder.has(&self.path.join(DOCTOR_MARK));
        let was_renamed = !folder.has(&self.staged.path);
        let move_back =
            || folder.writer.rename(self.path, &self.staged.path, Existing::Replace).is_ok();
        if is_ours && (has_doctor_mark || !was_renamed) && !(was_renamed && move_back()) {
            folder.discard(self.path);
        }
    }
}

//! The pipeline's own mkdir locks, taken by the doctor.
//!
//! A lock is made whole in the doctor's folder and then renamed into place, so that no kill can
//! leave one that does not name its holder.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{NotApplied, failure_at, journal, stay_inside};
use crate::base::text;
use crate::layout::{Family, RunPath};
use crate::model::Run;
use crate::observe::DOCTOR_MARK;
use crate::sys::{interrupt, read, write};

/// How long a repair looks for its moment.
pub(super) const LOCK_WAIT_TIMEOUT: Duration = Duration::from_secs(4);

/// How long one lock is held while another is waited for.
const NESTED_WAIT: Duration = Duration::from_millis(100);

/// Workers try every 100 ms, so this lets each of them in.
pub(super) const PAUSE_FOR_WORKERS: Duration = Duration::from_millis(120);

pub(super) struct PipelineLocks {
    locks: Vec<Lock>,
    _deferral: interrupt::Deferral,
}

impl PipelineLocks {
    pub fn take(run: &Run, deadline: Instant) -> Result<Self, NotApplied> {
        let mut held = Self { locks: Vec::new(), _deferral: interrupt::Deferral::begin() };
        for (number, path) in run.layout().write_locks().into_iter().enumerate() {
            // Where its folder is missing, no worker can hold it either.
            if run.path().join(path.path()).parent().is_some_and(Path::is_dir) {
                held.locks.push(Lock::prepare(run, path, number)?);
            }
        }
        let mut holding_since = Instant::now();
        while let Some(next) = held.locks.iter().position(|lock| lock.taken.is_none()) {
            let lock = &mut held.locks[next];
            if lock.try_take().map_err(failure_at(&lock.path))? {
                holding_since = if next == 0 { Instant::now() } else { holding_since };
                continue;
            }
            if Instant::now() >= deadline {
                let path = text::of_path(lock.path.strip_prefix(run.path()).unwrap_or(&lock.path));
                return Err(NotApplied::Deferred(format!(
                    "{path} is taken; if its holder is dead, `health heal` removes it once it is stale"
                )));
            }
            if next > 0 && holding_since.elapsed() > NESTED_WAIT {
                held.release();
                interrupt::sleep(PAUSE_FOR_WORKERS)?;
            }
            interrupt::sleep(Duration::from_millis(2))?;
        }
        Ok(held)
    }

    fn release(&mut self) {
        self.locks.iter_mut().rev().for_each(Lock::release);
    }
}

impl Drop for PipelineLocks {
    fn drop(&mut self) {
        self.release();
    }
}

struct Lock {
    path: PathBuf,
    /// Where it waits while it is not taken.
    spare: PathBuf,
    pid_file: PathBuf,
    /// The inode of the folder, while it is taken.
    taken: Option<u64>,
}

impl Lock {
    fn prepare(run: &Run, path: &RunPath, number: usize) -> Result<Self, NotApplied> {
        stay_inside(run, path.path().parent().unwrap_or(Path::new("")))?;
        let mut rules = run.layout().rules(Family::Lock).iter();
        let rule = rules.find(|rule| rule.path.iter().any(|pattern| pattern.matches(path.path())));
        let pid_file = rule.and_then(|rule| rule.owner.pid_file.as_ref());
        let name = format!("{}lock-{}-{number}", write::DRAFT_PREFIX, std::process::id());
        let lock = Self {
            path: run.path().join(path.path()),
            spare: journal::doctor_folder(run)?.join(name),
            pid_file: pid_file.map_or(Path::new("holder.pid"), RunPath::path).to_owned(),
            taken: None,
        };
        let named = write::ensure_folder(&lock.spare).and_then(|()| lock.name_holder(&lock.spare));
        named.map_err(failure_at(&lock.spare))?;
        Ok(lock)
    }

    fn name_holder(&self, folder: &Path) -> io::Result<()> {
        write::adopt(folder);
        fs::write(folder.join(DOCTOR_MARK), "")?;
        fs::write(folder.join(&self.pid_file), format!("{}\n", std::process::id()))
    }

    fn try_take(&mut self) -> io::Result<bool> {
        let inode = |path: &Path| Some(read::stamp(path).present().map_or(0, |stamp| stamp.inode));
        let taken = match write::rename_exclusive(&self.spare, &self.path) {
            // A plain rename would replace a worker's empty lock.
            Err(error)
                if write::is_unsupported(&error) || error.kind() == ErrorKind::CrossesDevices =>
            {
                fs::create_dir(&self.path).and_then(|()| {
                    self.taken = inode(&self.path);
                    self.name_holder(&self.path)
                })
            }
            renamed => renamed.map(|()| self.taken = inode(&self.path)),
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
        let taken = self.taken.take();
        // Someone may have cleared it while this doctor was suspended, and a worker taken it since.
        let is_ours =
            taken.is_some() && taken == read::stamp(&self.path).present().map(|stamp| stamp.inode);
        let is_named = read::exists(&self.path.join(DOCTOR_MARK));
        let was_renamed = !read::exists(&self.spare);
        if is_ours
            && (is_named || !was_renamed)
            && !(was_renamed && fs::rename(&self.path, &self.spare).is_ok())
        {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.spare);
    }
}

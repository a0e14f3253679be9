//! Write access to a run's folder, for repairs. Paths are relative to that folder.

use std::cell::Cell;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use super::outcome::{NotApplied, failure_at};
use crate::base::{Fact, text, time};
use crate::layout::{DOCTOR_FOLDER, JOURNAL_FOLDER};
use crate::model::{Leftover, Run};
use crate::observe::{look_again, shared_part};
use crate::sys::{
    Access, DRAFT_PREFIX, Existing, FileKind, Listing, Outside, Removal, Stamp, Stat, System,
    Writer, is_unsupported,
};

#[derive(Clone)]
pub(super) struct RunFolder<'a> {
    pub system: &'a dyn System,
    pub run: &'a Run,
    pub writer: Rc<dyn Writer>,
    pub is_on_network: bool,
    /// Makes temporary names unique.
    temp_counter: Rc<Cell<u64>>,
}

impl<'a> RunFolder<'a> {
    pub fn open(system: &'a dyn System, run: &'a Run) -> Result<Self, NotApplied> {
        let outside = run
            .outside_journal
            .as_deref()
            .map(|place| Outside { path: JOURNAL_FOLDER.as_ref(), place });
        let writer = system.writer(run.path(), outside).map_err(failure_at(run.path()))?.into();
        let is_on_network = shared_part(system, run).is_some();
        Ok(Self { system, run, writer, is_on_network, temp_counter: Rc::default() })
    }

    /// A network filesystem client caches `stat` results for up to a minute. Opening the entry
    /// forces it to ask the server.
    fn refresh(&self, path: &Path) {
        let is_plain = |stat: Stat| matches!(stat.stamp.kind, FileKind::File | FileKind::Folder);
        if self.writer.stat(path).map_or(true, is_plain) {
            let _ = self.system.read(&self.run.place_of(path), 0, 0);
        }
    }

    pub fn stamp(&self, path: &Path) -> Option<Stamp> {
        if self.is_on_network {
            self.refresh(path);
        }
        self.writer.stat(path).ok().map(|stat| stat.stamp)
    }

    /// A sweep can come across unknown programs, so it only removes a lock that it can restore.
    pub fn must_keep_a_copy(&self) -> bool {
        self.run.swept.is_some()
    }

    pub fn has(&self, path: &Path) -> bool {
        self.stamp(path).is_some()
    }

    /// Fails if a symlink leads `path` out of the run. The writer would refuse it too, but this
    /// gives the reason before anything is changed.
    pub fn stay_inside(&self, path: &Path) -> Result<(), NotApplied> {
        if self.system.is_linked_outside(self.run.path(), path) {
            return Err(NotApplied::Failed(format!(
                "{} leads outside the run through a symlink",
                text::of_path(path)
            )));
        }
        Ok(())
    }

    /// Creates a pipeline folder and its parents, if they are missing.
    pub fn ensure_folder(&self, path: &Path) -> Result<(), NotApplied> {
        let exists = || self.system.is(FileKind::Folder, &self.run.path().join(path));
        let Some(parent) = path.parent().filter(|_| !exists()) else { return Ok(()) };
        self.ensure_folder(parent)?;
        match self.writer.create_folder(path, Access::Shared) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && exists() => Ok(()),
            created => created.map_err(failure_at(path)),
        }
    }

    /// Returns `.health/` or its subfolder `inside`, creating it if needed.
    pub fn doctor_folder(&self, inside: &str) -> Result<PathBuf, NotApplied> {
        let folder: PathBuf =
            [DOCTOR_FOLDER, inside].iter().filter(|part| !part.is_empty()).collect();
        super::ensure_doctor_folder(&*self.writer, inside).map_err(failure_at(&folder))?;
        Ok(folder)
    }

    /// Fails if the leftover has changed since it was judged.
    pub fn confirm_unchanged(&self, found: &Leftover) -> Result<(), NotApplied> {
        assert!(found.record.is_none(), "a record must not be repaired as a file");
        if self.system.shared_filesystem(&self.run.place_of(found.folder())).is_some() {
            self.refresh(&found.path);
        }
        let now = look_again(self.system, self.run, found);
        // A marker's result is set aside just before the marker.
        let now = now.map(|now| Leftover {
            unfinished_result: now.unfinished_result.or_else(|| found.unfinished_result.clone()),
            ..now
        });
        (now.present() == Some(found)).then_some(()).ok_or(NotApplied::NotNeeded)?;
        self.stay_inside(found.folder())?;
        // The check above used the full path, but the change will use the writer's folder handle.
        // Both must lead to the same inode.
        let is_same = self.writer.stat(&found.path).map_err(failure_at(&found.path))?.stamp.id
            == found.stamp.id;
        is_same.then_some(()).ok_or(NotApplied::NotNeeded)
    }

    /// Renames, and never overwrites.
    pub fn move_entry(&self, from: &Path, to: &Path) -> io::Result<()> {
        match self.writer.rename(from, to, Existing::Refuse) {
            Err(error) if !is_unsupported(&error) => Err(error),
            Err(_) if self.has(to) => Err(ErrorKind::AlreadyExists.into()),
            Err(_) => self.writer.rename(from, to, Existing::Replace),
            Ok(()) => Ok(()),
        }
    }

    pub fn sync_folder(&self, path: &Path) -> Result<(), NotApplied> {
        self.writer.sync_folder(path).map_err(failure_at(path))
    }

    /// Makes a change to the entry at `path` durable.
    pub fn sync_change(&self, path: &Path) -> Result<(), NotApplied> {
        let synced = self.sync_folder(path.parent().unwrap_or(Path::new("")));
        synced.map_err(|error| {
            NotApplied::Failed(format!(
                "the change was applied, but could not be synced to disk: {error}"
            ))
        })
    }

    /// Returns the journal's folder, creating it if needed.
    pub fn journal_folder(&self) -> Result<PathBuf, NotApplied> {
        let Some(outside) = &self.run.outside_journal else { return self.doctor_folder("journal") };
        self.writer
            .create_folder(JOURNAL_FOLDER.as_ref(), Access::Usual)
            .map_err(failure_at(outside))?;
        Ok(JOURNAL_FOLDER.into())
    }

    /// An unused name in `.health/`. Anything created there is removed when the result is dropped.
    pub fn temp_entry(&self) -> Result<TempEntry<'a>, NotApplied> {
        Ok(self.temp_entry_in(&self.doctor_folder("")?))
    }

    pub fn temp_entry_in(&self, folder: &Path) -> TempEntry<'a> {
        let pid = self.system.host().doctor_pid;
        let number = self.temp_counter.replace(self.temp_counter.get() + 1);
        // Doctors in different containers can have the same pid.
        let nanos = time::age(SystemTime::UNIX_EPOCH, self.system.now()).subsec_nanos();
        let path = folder.join(format!("{DRAFT_PREFIX}{pid}-{nanos}-{number}"));
        TempEntry { folder: self.clone(), path }
    }

    /// Removes the temporary files of a killed doctor. The caller must hold the doctor lock.
    pub fn remove_stale_temp_entries(&self) {
        let folder = self.run.doctor_folder();
        let is_temp = |name: &OsStr| name.as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes());
        let entries =
            (!self.system.is_symlink(&folder)).then(|| self.system.entries(&folder, is_temp));
        for entry in entries.iter().filter_map(Fact::present).flat_map(Listing::iter) {
            self.discard(&Path::new(DOCTOR_FOLDER).join(entry.name));
        }
    }

    /// Removes a file or folder that the doctor created. Errors are ignored, since a later doctor
    /// cleans up.
    pub fn discard(&self, path: &Path) {
        if let Some(stamp) = self.stamp(path) {
            let _ = self.writer.remove(
                path,
                if stamp.kind == FileKind::Folder { Removal::Tree } else { Removal::File },
            );
        }
    }
}

/// A temporary file or folder that is built in `.health/` and then renamed into place.
pub(super) struct TempEntry<'a> {
    folder: RunFolder<'a>,
    pub path: PathBuf,
}

impl TempEntry<'_> {
    /// On error, the target is unchanged.
    pub fn replace(self, target: &Path) -> Result<(), NotApplied> {
        self.folder.writer.rename(&self.path, target, Existing::Replace).map_err(failure_at(target))
    }
}

impl Drop for TempEntry<'_> {
    fn drop(&mut self) {
        self.folder.discard(&self.path);
    }
}

//! The run's folder, as repairs change it. Paths are from that folder.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use super::outcome::{NotApplied, failure_at};
use crate::base::{Fact, text, time};
use crate::layout::DOCTOR_FOLDER;
use crate::model::Run;
use crate::sys::write::{DRAFT_PREFIX, is_unsupported};
use crate::sys::{Access, Existing, FileKind, Removal, Stamp, System, Writer};

#[derive(Clone)]
pub(super) struct RunFolder<'a> {
    pub system: &'a dyn System,
    pub run: &'a Run,
    pub writer: Rc<dyn Writer>,
}

impl<'a> RunFolder<'a> {
    pub fn open(system: &'a dyn System, run: &'a Run) -> Result<Self, NotApplied> {
        let writer = system.writer(run.path()).map_err(failure_at(run.path()))?.into();
        Ok(Self { system, run, writer })
    }

    pub fn stamp(&self, path: &Path) -> Option<Stamp> {
        self.writer.stat(path).ok().map(|stat| stat.stamp)
    }

    pub fn has(&self, path: &Path) -> bool {
        self.stamp(path).is_some()
    }

    /// The writer refuses such a path anyway. This says why, before anything is changed.
    pub fn stay_inside(&self, path: &Path) -> Result<(), NotApplied> {
        if self.system.is_linked_outside(self.run.path(), path) {
            return Err(NotApplied::Failed(format!(
                "a symlink takes {} out of the run",
                text::of_path(path)
            )));
        }
        Ok(())
    }

    /// Makes the folder and those above it, unless they exist.
    pub fn ensure_folder(&self, path: &Path, access: Access) -> Result<(), NotApplied> {
        let exists = || self.system.is(FileKind::Folder, &self.run.path().join(path));
        let Some(parent) = path.parent().filter(|_| !exists()) else { return Ok(()) };
        self.ensure_folder(parent, access)?;
        match self.writer.create_folder(path, access) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && exists() => Ok(()),
            made => made.map_err(failure_at(path)),
        }
    }

    /// Makes a folder of the doctor's own, which must not be a symlink.
    pub fn ensure_own_folder(&self, path: &Path) -> Result<(), NotApplied> {
        if self.stamp(path).is_some_and(|stamp| stamp.kind == FileKind::Symlink) {
            return Err(failure_at(path)(io::Error::other("it is a symlink")));
        }
        self.ensure_folder(path, Access::Usual)
    }

    /// The doctor's folder in the run, made if it is missing.
    pub fn doctor_folder(&self) -> Result<&'static Path, NotApplied> {
        let folder = Path::new(DOCTOR_FOLDER);
        self.ensure_own_folder(folder).map(|()| folder)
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

    /// A free name in the doctor's folder. What is there is removed when the result is dropped.
    pub fn draft(&self) -> Result<OwnDraft<'a>, NotApplied> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let (pid, number) = (self.system.host().doctor_pid, COUNT.fetch_add(1, Ordering::Relaxed));
        // Doctors in two containers can have one pid.
        let nanos = time::age(SystemTime::UNIX_EPOCH, self.system.now()).subsec_nanos();
        let path = self.doctor_folder()?.join(format!("{DRAFT_PREFIX}{pid}-{nanos}-{number}"));
        Ok(OwnDraft { folder: self.clone(), path })
    }

    /// Clears what a killed doctor was writing. Only the holder of the doctor lock may call this.
    pub fn clear_own_drafts(&self) {
        let folder = self.run.doctor_folder();
        let is_draft = |name: &OsStr| name.as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes());
        let drafts =
            (!self.system.is_symlink(&folder)).then(|| self.system.entries(&folder, is_draft));
        for draft in drafts.iter().filter_map(Fact::present).flatten() {
            self.discard(&Path::new(DOCTOR_FOLDER).join(&draft.name));
        }
    }

    /// Removes something of the doctor's own. What stays is cleared by a later doctor.
    pub fn discard(&self, path: &Path) {
        if let Some(stamp) = self.stamp(path) {
            let _ = self.writer.remove(
                path,
                if stamp.kind == FileKind::Folder { Removal::Tree } else { Removal::File },
            );
        }
    }
}

/// A file or folder that is made whole in the doctor's folder, and then renamed into its place.
pub(super) struct OwnDraft<'a> {
    folder: RunFolder<'a>,
    pub path: PathBuf,
}

impl OwnDraft<'_> {
    pub fn replace(self, target: &Path) -> Result<(), NotApplied> {
        self.folder
            .writer
            .rename(&self.path, target, Existing::Replace)
            .map_err(failure_at(target))?;
        self.folder.sync_folder(target.parent().unwrap_or(Path::new("")))
    }
}

impl Drop for OwnDraft<'_> {
    fn drop(&mut self) {
        self.folder.discard(&self.path);
    }
}

//! The run's folder, as repairs change it. Paths are from that folder.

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
use crate::observe::look_again;
use crate::sys::{
    Access, Existing, FileKind, Listing, Outside, Removal, Stamp, Stat, System, Writer,
};
use crate::sys::{DRAFT_PREFIX, is_unsupported};

#[derive(Clone)]
pub(super) struct RunFolder<'a> {
    pub system: &'a dyn System,
    pub run: &'a Run,
    pub writer: Rc<dyn Writer>,
    pub is_on_network: bool,
    /// How many it has named.
    drafts: Rc<Cell<u64>>,
}

impl<'a> RunFolder<'a> {
    pub fn open(system: &'a dyn System, run: &'a Run) -> Result<Self, NotApplied> {
        let outside = run
            .outside_journal
            .as_deref()
            .map(|place| Outside { path: JOURNAL_FOLDER.as_ref(), place });
        let writer = system.writer(run.path(), outside).map_err(failure_at(run.path()))?.into();
        let is_on_network = system.shared_filesystem(run.path()).is_some();
        Ok(Self { system, run, writer, is_on_network, drafts: Rc::default() })
    }

    /// A network filesystem's client answers `stat` from its cache, for up to a minute. To open an entry, it asks the server.
    fn refresh(&self, path: &Path) {
        let is_plain = |stat: Stat| matches!(stat.stamp.kind, FileKind::File | FileKind::Folder);
        if self.is_on_network && self.writer.stat(path).map_or(true, is_plain) {
            let _ = self.system.read(&self.run.place_of(path), 0, 0);
        }
    }

    pub fn stamp(&self, path: &Path) -> Option<Stamp> {
        self.refresh(path);
        self.writer.stat(path).ok().map(|stat| stat.stamp)
    }

    /// A sweep meets programs that nobody has described, so it removes no lock that it cannot bring back.
    pub fn must_keep_a_copy(&self) -> bool {
        self.run.swept.is_some()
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

    /// Makes a folder of the pipeline's and those above it, unless they exist.
    pub fn ensure_folder(&self, path: &Path) -> Result<(), NotApplied> {
        let exists = || self.system.is(FileKind::Folder, &self.run.path().join(path));
        let Some(parent) = path.parent().filter(|_| !exists()) else { return Ok(()) };
        self.ensure_folder(parent)?;
        match self.writer.create_folder(path, Access::Shared) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && exists() => Ok(()),
            made => made.map_err(failure_at(path)),
        }
    }

    /// The doctor's folder in the run or a folder `inside` it, made if it is missing.
    pub fn doctor_folder(&self, inside: &str) -> Result<PathBuf, NotApplied> {
        let folder: PathBuf =
            [DOCTOR_FOLDER, inside].iter().filter(|part| !part.is_empty()).collect();
        super::ensure_doctor_folder(&*self.writer, inside).map_err(failure_at(&folder))?;
        Ok(folder)
    }

    /// Fails unless it is still the entry that was judged.
    pub fn confirm_unchanged(&self, found: &Leftover) -> Result<(), NotApplied> {
        self.refresh(&found.path);
        let now = look_again(self.system, self.run, found);
        (now.present() == Some(found)).then_some(()).ok_or(NotApplied::NotNeeded)?;
        self.stay_inside(found.folder())?;
        // That reading went by its path, and the change will go through the handle.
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
        synced.map_err(|stop| {
            NotApplied::Failed(format!("it was made, but may not be on disk yet: {stop}"))
        })
    }

    /// It is made if it is missing.
    pub fn journal_folder(&self) -> Result<PathBuf, NotApplied> {
        let Some(place) = &self.run.outside_journal else { return self.doctor_folder("journal") };
        self.writer
            .create_folder(JOURNAL_FOLDER.as_ref(), Access::Usual)
            .map_err(failure_at(place))?;
        Ok(JOURNAL_FOLDER.into())
    }

    /// A free name in the doctor's folder. What is there is removed when the result is dropped.
    pub fn draft(&self) -> Result<OwnDraft<'a>, NotApplied> {
        Ok(self.draft_in(&self.doctor_folder("")?))
    }

    pub fn draft_in(&self, folder: &Path) -> OwnDraft<'a> {
        let pid = self.system.host().doctor_pid;
        let number = self.drafts.replace(self.drafts.get() + 1);
        // Doctors in two containers can have one pid.
        let nanos = time::age(SystemTime::UNIX_EPOCH, self.system.now()).subsec_nanos();
        let path = folder.join(format!("{DRAFT_PREFIX}{pid}-{nanos}-{number}"));
        OwnDraft { folder: self.clone(), path }
    }

    /// Clears what a killed doctor was writing. Only the holder of the doctor lock may call this.
    pub fn clear_own_drafts(&self) {
        let folder = self.run.doctor_folder();
        let is_draft = |name: &OsStr| name.as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes());
        let drafts =
            (!self.system.is_symlink(&folder)).then(|| self.system.entries(&folder, is_draft));
        for draft in drafts.iter().filter_map(Fact::present).flat_map(Listing::iter) {
            self.discard(&Path::new(DOCTOR_FOLDER).join(draft.name));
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
    /// An error means that the target is as it was.
    pub fn replace(self, target: &Path) -> Result<(), NotApplied> {
        self.folder.writer.rename(&self.path, target, Existing::Replace).map_err(failure_at(target))
    }
}

impl Drop for OwnDraft<'_> {
    fn drop(&mut self) {
        self.folder.discard(&self.path);
    }
}

//! Writes to the worker store, replacing one file at a time atomically.

use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::base::{Error, Fact, ReadError, json, text, time};
use crate::observe::{STORE_VERSION, Store, Stored, StoredFile};
use crate::sys::{
    Access, Existing, FileLock, FolderHandle, Listing, LockAttempt, Removal, Writer, interrupt,
    real, wait_for_lock,
};

const KEPT_FOR: Duration = Duration::from_secs(7 * 86_400);
const LOCK_FILE: &str = ".lock";
const LOCK_WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// Marks a run as having a store, so that a heartbeat sent from any folder finds its record.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct KnownRun {}

impl Stored for KnownRun {
    const FOLDER: &str = "runs";
    const EXPIRES: bool = false;
}

fn failed(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |error| Error::Failed(format!("{}: {error}", text::of_path(path)))
}

/// Opens or creates a folder in the run's `.health`.
pub(super) fn open_doctor_folder(run: &Path, name: &str) -> io::Result<FolderHandle> {
    let run = FolderHandle::open(run, None)?;
    crate::repairs::ensure_doctor_folder(&run, name)?;
    run.subfolder(&Path::new(crate::layout::DOCTOR_FOLDER).join(name))
}

impl Store {
    /// Reads, changes and writes one file under the store's lock.
    /// If `change` returns `None`, removes the file.
    pub fn change<T: Stored>(
        &self,
        id: &str,
        change: impl FnOnce(Fact<T>) -> Result<Option<T>, Error>,
    ) -> Result<(), Error> {
        let folder = self.folder::<T>();
        let path = self.path::<T>(id);
        let name = Path::new(path.file_name().unwrap_or_default());
        let writer = self.open_folder::<T>().map_err(failed(&folder))?;
        let lock = match self.lies_in_run() {
            true => writer.open_lock(Some(LOCK_FILE.as_ref())),
            false => writer
                .open_private(LOCK_FILE.as_ref())
                .map(|file| Box::new(file) as Box<dyn FileLock>),
        };
        let lock = lock.map_err(failed(&folder))?;
        acquire_lock(&*lock, &folder.join(LOCK_FILE))?;
        let _signal_guard = interrupt::SignalGuard::begin();
        let old = self.get::<T>(real(), id);
        let is_new = old.is_absent();
        let is_damaged = matches!(old, Fact::Unreadable(_));
        let new = change(old)?;
        if is_damaged {
            writer
                .rename(name, &name.with_extension("damaged"), Existing::Replace)
                .map_err(failed(&path))?;
        }
        let Some(content) = new else {
            return if is_new || is_damaged {
                Ok(())
            } else {
                writer.remove(name, Removal::File).map_err(failed(&path))
            };
        };
        let bytes =
            json::pretty(&StoredFile { version: STORE_VERSION, id: id.to_owned(), content });
        let access =
            if self.lies_in_run() && !T::IS_PRIVATE { Access::Shared } else { Access::Private };
        writer.replace_file(name, bytes.as_bytes(), access).map_err(failed(&path))?;
        if is_new && T::EXPIRES {
            prune(&writer, &folder);
        }
        Ok(())
    }

    /// Creates the folder if it is missing.
    fn open_folder<T: Stored>(&self) -> io::Result<FolderHandle> {
        match self.run.as_ref().filter(|_| self.lies_in_run()) {
            Some(run) => open_doctor_folder(run, T::FOLDER),
            None => FolderHandle::create(&self.folder::<T>(), Access::Usual),
        }
    }

    /// The error for a required file that cannot be read.
    pub fn damaged<T: Stored>(&self, id: &str) -> impl FnOnce(ReadError) -> Error {
        let path = self.path::<T>(id);
        |cause| Error::Usage(cause.at(path).into())
    }

    /// Like `change`, but a missing file starts from the default, and a damaged file is an error.
    pub fn update<T: Stored + Default + Clone>(
        &self,
        id: &str,
        update: impl FnOnce(&mut T),
    ) -> Result<T, Error> {
        let mut result = T::default();
        self.change(id, |old: Fact<T>| {
            if !old.is_absent() {
                result = old.required().map_err(self.damaged::<T>(id))?;
            }
            update(&mut result);
            Ok(Some(result.clone()))
        })?;
        Ok(result)
    }

    /// Lets commands without `--run` find this store. Inside the run's project they find it anyway.
    pub fn make_known(&self) {
        let user_store = self.run.as_deref().and_then(Path::to_str).zip(Self::at(None).ok());
        if let Some((run, user_store)) = user_store
            .filter(|(run, user_store)| user_store.get::<KnownRun>(real(), run).is_absent())
        {
            for (gone, _) in user_store
                .all::<KnownRun>(real())
                .iter()
                .filter(|(run, _)| !Path::new(run).exists())
            {
                let _ = user_store.change::<KnownRun>(gone, |_| Ok(None));
            }
            let _ = user_store.change(run, |_| Ok(Some(KnownRun {})));
        }
    }
}

/// Proceeds on a filesystem without locks, where writes are still atomic.
fn acquire_lock(lock: &dyn FileLock, path: &Path) -> Result<(), Error> {
    // Keep waiting after a signal, since the exit that it causes must be recorded too.
    let sleep = |pause| {
        std::thread::sleep(pause);
        Ok(())
    };
    match wait_for_lock(lock, LOCK_WAIT_TIMEOUT, sleep)? {
        LockAttempt::Busy => Err(Error::Failed(format!("{} stays locked", text::of_path(path)))),
        _ => Ok(()),
    }
}

pub(super) fn has_expired(last_written: SystemTime, now: SystemTime) -> bool {
    time::age(last_written, now) > KEPT_FOR
}

fn prune(writer: &FolderHandle, folder: &Path) {
    for entry in real()
        .entries(folder, |name| name != LOCK_FILE)
        .present()
        .into_iter()
        .flat_map(Listing::iter)
    {
        let path = folder.join(entry.name);
        if real()
            .stamp(&path)
            .present()
            .is_some_and(|stamp| has_expired(stamp.modified, SystemTime::now()))
        {
            let _ = writer.remove(entry.name.as_ref(), Removal::File);
        }
    }
}

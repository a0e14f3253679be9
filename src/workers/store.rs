//! One small versioned file for each worker and breaker, in the user's folder or in a run's.

use std::hash::Hasher;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use fs4::{FileExt, TryLockError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::{Error, Fact, ReadError, Unreadable, json, text, time};
use crate::layout::DOCTOR_FOLDER;
use crate::model::WorkerRecord;
use crate::model::breaker::Breaker;
use crate::sys::read::{self, MIB};
use crate::sys::write::{self, Draft};
use crate::sys::{interrupt, parallel};

const VERSION: u32 = 1;
const LARGEST_FILE: u64 = MIB;
const KEPT_FOR: Duration = Duration::from_secs(7 * 86_400);
const LOCK_WAIT_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) trait Stored: Serialize + DeserializeOwned + Send {
    const FOLDER: &'static str;
    /// Whether a file that nobody has written for a week is dropped.
    const EXPIRES: bool = true;
}

impl Stored for WorkerRecord {
    const FOLDER: &str = "workers";
}

impl Stored for Breaker {
    const FOLDER: &str = "breakers";
}

#[derive(Serialize, Deserialize)]
struct File<T> {
    version: u32,
    id: String,
    #[serde(flatten)]
    content: T,
}

/// A run that has a store, so that a heartbeat finds its record from any folder.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct KnownRun {}

impl Stored for KnownRun {
    const FOLDER: &str = "runs";
    const EXPIRES: bool = false;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Store {
    root: PathBuf,
    /// The run that it lies in.
    pub run: Option<PathBuf>,
}

/// An id is data, so its file gets a harmless start of it and a hash of the whole.
fn file_name(id: &str) -> String {
    let mut hash = fnv::FnvHasher::default();
    hash.write(id.as_bytes());
    let harmless = id
        .chars()
        .take(60)
        .map(|letter| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' });
    format!("{}.{:016x}.json", harmless.collect::<String>(), hash.finish())
}

fn failed(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |error| Error::Failed(format!("{}: {error}", text::of_path(path)))
}

impl Store {
    /// The user's own store, or that of the run at `run`.
    pub fn at(run: Option<&Path>) -> Result<Self, Error> {
        if let Some(run) = run {
            return Ok(Self::in_run(run));
        }
        let chosen = std::env::var_os("HEALTH_DATA_DIR").filter(|folder| !folder.is_empty());
        let usual = || Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("health"));
        let root = chosen.and_then(|folder| std::path::absolute(folder).ok()).or_else(usual);
        let root = root.ok_or_else(|| {
            Error::Usage("there is no home folder; set HEALTH_DATA_DIR".to_owned())
        })?;
        Ok(Self { root, run: None })
    }

    pub fn in_run(run: &Path) -> Self {
        Self { root: run.join(DOCTOR_FOLDER), run: Some(run.to_owned()) }
    }

    pub fn path<T: Stored>(&self, id: &str) -> PathBuf {
        self.root.join(T::FOLDER).join(file_name(id))
    }

    pub fn get<T: Stored>(&self, id: &str) -> Fact<T> {
        load(read::bytes(&self.path::<T>(id), LARGEST_FILE)).map(|file| file.content)
    }

    /// Each with its id. A damaged file gives an error, and the start of its name as the id.
    pub fn all<T: Stored>(&self) -> Vec<(String, Result<T, Unreadable>)> {
        let folder = self.root.join(T::FOLDER);
        let is_record = |name: &std::ffi::OsStr| {
            name.to_str().is_some_and(|name| name.ends_with(".json") && !name.starts_with('.'))
        };
        let entries = match read::entries(&folder, is_record) {
            Fact::Present(entries) => entries,
            Fact::Absent => return Vec::new(),
            Fact::Unreadable(cause) => {
                return vec![(T::FOLDER.to_owned(), Err(cause.at(folder)))];
            }
        };
        let loaded =
            parallel::map(entries, |entry| match load::<T>(entry.bytes(&folder, LARGEST_FILE)) {
                Fact::Present(file) => Some((file.id, Ok(file.content))),
                Fact::Absent => None,
                Fact::Unreadable(cause) => {
                    let id = entry.name.to_string_lossy().split('.').next()?.to_owned();
                    Some((id, Err(cause.at(folder.join(entry.name)))))
                }
            });
        loaded.into_iter().flatten().collect()
    }

    /// Reads, changes and writes one file under the store's lock. None removes it.
    pub fn change<T: Stored>(
        &self,
        id: &str,
        change: impl FnOnce(Fact<T>) -> Result<Option<T>, Error>,
    ) -> Result<(), Error> {
        let (folder, path) = (self.root.join(T::FOLDER), self.path::<T>(id));
        if self.run.as_ref().is_some_and(|run| {
            read::is_linked_outside(run, &Path::new(DOCTOR_FOLDER).join(T::FOLDER))
        }) {
            return Err(Error::Failed(format!(
                "a symlink takes {} out of the run",
                text::of_path(&folder)
            )));
        }
        write::ensure_folder(&folder).map_err(failed(&folder))?;
        let _lock = lock(&folder.join(".lock"))?;
        let _deferral = interrupt::Deferral::begin();
        let old = self.get::<T>(id);
        let (is_new, is_damaged) = (old.is_absent(), matches!(old, Fact::Unreadable(_)));
        let new = change(old)?;
        if is_damaged {
            std::fs::rename(&path, path.with_extension("damaged")).map_err(failed(&path))?;
        }
        let Some(content) = new else {
            return if is_new || is_damaged {
                Ok(())
            } else {
                std::fs::remove_file(&path).map_err(failed(&path))
            };
        };
        let bytes = json::pretty(&File { version: VERSION, id: id.to_owned(), content });
        let draft = Draft::new(&folder, bytes.as_bytes(), None);
        let draft =
            if self.run.is_some() { draft.and_then(Draft::shared_like_folder) } else { draft };
        draft.and_then(|draft| draft.replace(&path)).map_err(failed(&path))?;
        if is_new && T::EXPIRES {
            prune(&folder);
        }
        Ok(())
    }

    /// The error for a file that is needed and cannot be read.
    pub fn damaged<T: Stored>(&self, id: &str) -> impl FnOnce(ReadError) -> Error {
        let path = self.path::<T>(id);
        |cause| Error::Usage(cause.at(path).into())
    }

    /// As `change`, for a file that may be missing and must not be damaged.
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

    /// Lets commands without `--run` find this store. They work without that in the run's project.
    pub fn make_known(&self) {
        let user_store = self.run.as_deref().and_then(Path::to_str).zip(Self::at(None).ok());
        if let Some((run, user_store)) =
            user_store.filter(|(run, user_store)| user_store.get::<KnownRun>(run).is_absent())
        {
            for (gone, _) in
                user_store.all::<KnownRun>().iter().filter(|(run, _)| !Path::new(run).exists())
            {
                let _ = user_store.change::<KnownRun>(gone, |_| Ok(None));
            }
            let _ = user_store.change(run, |_| Ok(Some(KnownRun {})));
        }
    }
}

fn load<T: Stored>(bytes: Fact<Vec<u8>>) -> Fact<File<T>> {
    bytes.and_then(|bytes| match serde_json::from_slice::<File<T>>(&bytes) {
        Ok(file) if file.version == VERSION => Ok(file),
        _ => match json::parse(&bytes)? {
            value if value["version"] == VERSION => {
                serde_json::from_value(value).map_err(ReadError::content)
            }
            value => {
                Err(ReadError::Version { found: value["version"].to_string(), newest: VERSION })
            }
        },
    })
}

/// On a filesystem with no locks, writes are still atomic.
fn lock(path: &Path) -> Result<std::fs::File, Error> {
    let file = write::open_to_append(path).map_err(failed(path))?;
    let deadline = Instant::now() + LOCK_WAIT_TIMEOUT;
    while matches!(FileExt::try_lock(&file), Err(TryLockError::WouldBlock)) {
        if Instant::now() > deadline {
            return Err(Error::Failed(format!("{} stays locked", text::of_path(path))));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(file)
}

pub(super) fn has_expired(last_written: SystemTime) -> bool {
    time::age(last_written, SystemTime::now()) > KEPT_FOR
}

fn prune(folder: &Path) {
    for entry in read::entries(folder, |name| name != ".lock").present().into_iter().flatten() {
        let path = folder.join(&entry.name);
        if read::stamp(&path).present().is_some_and(|stamp| has_expired(stamp.modified)) {
            let _ = std::fs::remove_file(path);
        }
    }
}

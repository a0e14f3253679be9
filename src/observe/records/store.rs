//! Reads the store: one small versioned file per worker and breaker, in the user's data folder or
//! in a run.

use std::ffi::OsStr;
use std::hash::Hasher;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::{Error, Fact, ReadError, Unreadable, json, text};
use crate::layout::DOCTOR_FOLDER;
use crate::model::breaker::Breaker;
use crate::model::{Run, WorkerRecord};
use crate::sys::read::MIB;
use crate::sys::{FileKind, System, parallel, real};

pub(crate) const STORE_VERSION: u32 = 1;

const LARGEST_FILE: u64 = MIB;

pub(crate) trait Stored: Serialize + DeserializeOwned + Send {
    const FOLDER: &'static str;
    /// Whether a file is deleted after a week without writes.
    const EXPIRES: bool = true;
    /// Whether only its owner may read it, also in a run.
    const IS_PRIVATE: bool = false;
}

impl Stored for WorkerRecord {
    const FOLDER: &str = "workers";
}

impl Stored for Breaker {
    const FOLDER: &str = "breakers";
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredFile<T> {
    pub version: u32,
    pub id: String,
    #[serde(flatten)]
    pub content: T,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Store {
    root: PathBuf,
    /// The run that the store belongs to.
    pub run: Option<PathBuf>,
}

/// An id is untrusted, so the file name is a sanitised prefix plus a hash of the whole id.
fn file_name(id: &str) -> String {
    let mut hash = fnv::FnvHasher::default();
    hash.write(id.as_bytes());
    let prefix = id
        .chars()
        .take(60)
        .map(|letter| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' });
    format!("{}.{:016x}.json", prefix.collect::<String>(), hash.finish())
}

impl Store {
    /// The user's own store, or that of the run at `run`.
    pub fn at(run: Option<&Path>) -> Result<Self, Error> {
        if let Some(run) = run {
            return Ok(Self::in_run(real(), run));
        }
        let chosen = std::env::var_os("HEALTH_DATA_DIR").filter(|folder| !folder.is_empty());
        let usual = || Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("health"));
        let root = chosen.and_then(|folder| std::path::absolute(folder).ok()).or_else(usual);
        let root = root.ok_or_else(|| {
            Error::Usage("there is no home folder; set HEALTH_DATA_DIR".to_owned())
        })?;
        Ok(Self { root, run: None })
    }

    /// The run's store: its `.health`, unless its records are kept outside the run.
    pub fn in_run(system: &dyn System, run: &Path) -> Self {
        let inside = || Self { root: run.join(DOCTOR_FOLDER), run: Some(run.to_owned()) };
        Self::outside_of(run).filter(|outside| system.exists(&outside.root)).unwrap_or_else(inside)
    }

    fn outside_of(run: &Path) -> Option<Self> {
        let root = Self::at(None)
            .ok()?
            .root
            .join("outside")
            .join(file_name(&text::of_path(run)))
            .with_extension("");
        Some(Self { root, run: Some(run.to_owned()) })
    }

    /// The store for a new record. It is outside the run if a `.health` would disturb the run's
    /// tool, unless `.health` already has records.
    pub fn for_new_record(run: Option<&Run>) -> Result<Self, Error> {
        let needs_outside = run.filter(|run| {
            run.layout().is_upset_by_doctor_folder()
                && !real().exists(&run.doctor_folder().join(WorkerRecord::FOLDER))
        });
        needs_outside
            .and_then(|run| Self::outside_of(run.path()))
            .map_or_else(|| Self::at(run.map(Run::path)), Ok)
    }

    /// The journal path for a folder that must not get a `.health`. The path ends in `.health`,
    /// which searches skip.
    pub fn journal_of(&self, folder: &Path, layout: &str) -> PathBuf {
        self.root
            .join("journals")
            .join(file_name(&format!("{layout} {}", text::of_path(folder))))
            .with_extension("")
            .join(DOCTOR_FOLDER)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    fn folders_in(&self, system: &dyn System, name: &str) -> Vec<PathBuf> {
        let folder = self.root.join(name);
        let entries = system.entries(&folder, |_| true).required().unwrap_or_default();
        entries
            .iter()
            .filter(|entry| entry.kind == FileKind::Folder)
            .map(|entry| folder.join(entry.name))
            .collect()
    }

    pub fn outside_journals(&self, system: &dyn System) -> Vec<PathBuf> {
        self.folders_in(system, "journals")
            .into_iter()
            .map(|folder| folder.join(DOCTOR_FOLDER))
            .collect()
    }

    pub fn stores_outside_runs(&self, system: &dyn System) -> Vec<Self> {
        self.folders_in(system, "outside")
            .into_iter()
            .map(|root| Self { root, run: None })
            .collect()
    }

    /// Each write is a rename, which sets its folder's mtime.
    pub fn last_written(&self, system: &dyn System) -> Option<SystemTime> {
        let folders = self.folders_in(system, "");
        folders.iter().filter_map(|folder| Some(system.stamp(folder).present()?.modified)).max()
    }

    /// Whether the store is the run's own `.health`.
    pub fn lies_in_run(&self) -> bool {
        self.run.as_ref().is_some_and(|run| self.root == run.join(DOCTOR_FOLDER))
    }

    pub fn folder<T: Stored>(&self) -> PathBuf {
        self.root.join(T::FOLDER)
    }

    pub fn path<T: Stored>(&self, id: &str) -> PathBuf {
        // A damaged file with an unreadable id is addressed by its file name.
        let folder = self.folder::<T>();
        let name = format!("{id}.json");
        let usual = folder.join(file_name(id));
        let by_name = folder.join(&name);
        let is_name = by_name.file_name() == Some(name.as_ref())
            && real().exists(&by_name)
            && !real().exists(&usual);
        if is_name { by_name } else { usual }
    }

    pub fn get<T: Stored>(&self, system: &dyn System, id: &str) -> Fact<T> {
        load(system.bytes(&self.path::<T>(id), LARGEST_FILE)).map(|file| file.content)
    }

    /// An id that `workers forget` accepts for a damaged file: the real id if it can be recovered,
    /// otherwise the file name.
    fn id_of_damaged(name: &OsStr, bytes: Option<&[u8]>) -> String {
        let name = name.to_string_lossy();
        let stored = bytes.and_then(|bytes| json::parse(bytes).ok());
        let stored = stored.as_ref().and_then(|stored| stored["id"].as_str());
        let mut guesses = [stored, name.split('.').next()].into_iter().flatten();
        let real_id = guesses.find(|id| file_name(id) == name);
        real_id.or(name.strip_suffix(".json")).unwrap_or(&name).to_owned()
    }

    /// All records with their ids. A damaged file yields an error.
    pub fn all<T: Stored>(&self, system: &dyn System) -> Vec<(String, Result<T, Unreadable>)> {
        let folder = self.folder::<T>();
        let is_record = |name: &OsStr| {
            name.to_str().is_some_and(|name| name.ends_with(".json") && !name.starts_with('.'))
        };
        let entries = match system.entries(&folder, is_record) {
            Fact::Present(entries) => entries,
            Fact::Absent => return Vec::new(),
            Fact::Unreadable(cause) => {
                return vec![(T::FOLDER.to_owned(), Err(cause.at(folder)))];
            }
        };
        let files = system.files_in(&folder);
        let loaded = parallel::map_places(entries.len(), |index| {
            let entry = entries.at(index);
            files.with_bytes(entry, LARGEST_FILE, |bytes| match load::<T>(bytes.clone()) {
                Fact::Present(file) => Some((file.id, Ok(file.content))),
                Fact::Absent => None,
                Fact::Unreadable(cause) => {
                    let id = Self::id_of_damaged(entry.name, bytes.present().copied());
                    Some((id, Err(cause.at(folder.join(entry.name)))))
                }
            })
        });
        loaded.into_iter().flatten().collect()
    }
}

fn load<T: Stored>(bytes: Fact<impl AsRef<[u8]>>) -> Fact<StoredFile<T>> {
    bytes.and_then(|bytes| match serde_json::from_slice::<StoredFile<T>>(bytes.as_ref()) {
        Ok(file) if file.version == STORE_VERSION => Ok(file),
        _ => match json::parse(bytes.as_ref())? {
            value if value["version"] == STORE_VERSION => {
                serde_json::from_value(value).map_err(ReadError::content)
            }
            value => Err(ReadError::Version {
                found: value["version"].to_string(),
                newest: STORE_VERSION,
            }),
        },
    })
}

//! Reads the store: one small versioned file for each worker and breaker, in the user's folder or in a run's.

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
pub(crate) struct StoredFile<T> {
    pub version: u32,
    pub id: String,
    #[serde(flatten)]
    pub content: T,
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

    /// Its `.health`, unless its records have been put outside.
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

    /// For a new record: outside the run if a `.health` would upset its tool, and it has none with records yet.
    pub fn for_new_record(run: Option<&Run>) -> Result<Self, Error> {
        let upset = run.filter(|run| {
            run.layout().is_upset_by_doctor_folder()
                && !real().exists(&run.doctor_folder().join(WorkerRecord::FOLDER))
        });
        upset
            .and_then(|run| Self::outside_of(run.path()))
            .map_or_else(|| Self::at(run.map(Run::path)), Ok)
    }

    /// For the journal of a folder that must get no `.health`. No search enters a folder of that name.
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

    /// Whether its folder is the run's own `.health`.
    pub fn lies_in_run(&self) -> bool {
        self.run.as_ref().is_some_and(|run| self.root == run.join(DOCTOR_FOLDER))
    }

    pub fn folder<T: Stored>(&self) -> PathBuf {
        self.root.join(T::FOLDER)
    }

    pub fn path<T: Stored>(&self, id: &str) -> PathBuf {
        // A damaged file whose id is lost goes by its name.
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

    /// An id by which the file can be forgotten: its own if that can be told, and else its name.
    fn id_of_damaged(name: &OsStr, bytes: Option<&[u8]>) -> String {
        let name = name.to_string_lossy();
        let stored = bytes.and_then(|bytes| json::parse(bytes).ok());
        let stored = stored.as_ref().and_then(|stored| stored["id"].as_str());
        let mut guesses = [stored, name.split('.').next()].into_iter().flatten();
        let own = guesses.find(|id| file_name(id) == name);
        own.or(name.strip_suffix(".json")).unwrap_or(&name).to_owned()
    }

    /// Each with its id. A damaged file gives an error.
    pub fn all<T: Stored>(&self, system: &dyn System) -> Vec<(String, Result<T, Unreadable>)> {
        let folder = self.folder::<T>();
        let is_record = |name: &std::ffi::OsStr| {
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
        let loaded = parallel::map_places(entries.len(), |place| {
            let entry = entries.at(place);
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

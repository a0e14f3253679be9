//! A scratch folder for one round of a rehearsal, and the commands that run in it.

use std::collections::BTreeMap;
use std::fs;
use std::hash::Hasher;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use walkdir::WalkDir;

use crate::base::{Error, text};
use crate::layout::DOCTOR_FOLDER;
use crate::observe::secrets_of;
use crate::sys::read::MIB;
use crate::sys::{ChildProcesses, FolderHandle, child, real};

/// Removed on drop, unless `keep` was called.
pub(crate) struct Scratch {
    top: tempfile::TempDir,
    /// The commands' working folder. Their logs are beside it.
    pub folder: PathBuf,
}

fn failed(error: io::Error) -> Error {
    Error::Failed(format!("the rehearsal's scratch folder cannot be used: {error}"))
}

impl Scratch {
    pub fn new() -> Result<Self, Error> {
        let top = tempfile::Builder::new().prefix("health-rehearsal-").tempdir().map_err(failed)?;
        let folder = top.path().canonicalize().map_err(failed)?.join("run");
        fs::create_dir(&folder).map_err(failed)?;
        Ok(Self { top, folder })
    }

    /// Stands in for the journal in the user's data folder.
    pub fn journal(&self) -> PathBuf {
        self.top.path().join("journal")
    }

    fn log(&self, name: &str) -> PathBuf {
        self.top.path().join(format!("{name}.log"))
    }

    /// Starts `count` copies of a shell command, with their output in `name`.log.
    pub fn start(&self, name: &str, line: &str, count: usize) -> Result<ChildProcesses, Error> {
        let log = FolderHandle::open(self.top.path(), None)
            .and_then(|top| top.open_private(format!("{name}.log").as_ref()))
            .map_err(failed)?;
        let mut children = ChildProcesses::begin();
        for number in 1..=count {
            let mut command = child::shell(line);
            command
                .current_dir(&self.folder)
                .env("HEALTH_WORKER", number.to_string())
                .stdin(Stdio::null());
            command
                .stdout(log.try_clone().map_err(failed)?)
                .stderr(log.try_clone().map_err(failed)?);
            children
                .start(&mut command)
                .map_err(|error| Error::Failed(format!("--{name} cannot be started: {error}")))?;
        }
        Ok(children)
    }

    pub fn last_words(&self, name: &str) -> String {
        let size = fs::metadata(self.log(name)).map_or(0, |log| log.len());
        let end =
            real().read(&self.log(name), size.saturating_sub(4096), 4096).map(|(bytes, _)| bytes);
        match text::last_lines(
            &child::Output::from_tail(end.unwrap_or_default(), 4096).text(),
            &secrets_of(real(), None),
        ) {
            words if words.is_empty() => words,
            words => format!(", and its output ends: {words}"),
        }
    }

    pub fn keep(&mut self) -> String {
        self.top.disable_cleanup(true);
        text::of_path(self.top.path())
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = walkdir::DirEntry> {
    WalkDir::new(folder)
        .min_depth(1)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != DOCTOR_FOLDER)
        .flatten()
}

/// A hash that changes when an entry is added or removed.
pub(crate) fn hash_of_names(folder: &Path) -> u64 {
    let mut hash = fnv::FnvHasher::default();
    entries(folder).for_each(|entry| hash.write(entry.path().as_os_str().as_encoded_bytes()));
    hash.finish()
}

/// Replaces each run of digits with `0`, since pids and times differ between rounds.
fn without_numbers(bytes: &[u8]) -> Vec<u8> {
    let mut plain: Vec<u8> =
        bytes.iter().map(|byte| if byte.is_ascii_digit() { b'0' } else { *byte }).collect();
    plain.dedup_by(|next, first| (*first, *next) == (b'0', b'0'));
    plain
}

fn hash_of(content: &[u8]) -> u64 {
    let mut hash = fnv::FnvHasher::default();
    hash.write(&without_numbers(content));
    hash.finish()
}

/// A folder's entries, with a hash of each small file that ignores numbers.
#[derive(Default)]
pub(crate) struct Contents(BTreeMap<PathBuf, Option<u64>>);

/// How an entry differs from another round's, most informative first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Difference {
    Emptied,
    Left,
    Changed,
    Missing,
}

impl Contents {
    pub fn of(folder: &Path) -> Self {
        let described = entries(folder).filter_map(|entry| {
            let hash = real().bytes(entry.path(), MIB).present().map(|bytes| hash_of(bytes));
            Some((entry.path().strip_prefix(folder).ok()?.to_owned(), hash))
        });
        Self(described.collect())
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(PathBuf::as_path)
    }

    pub fn differences(&self, usual: &Self) -> Vec<(Difference, PathBuf)> {
        let changed = self
            .0
            .iter()
            .filter(|(path, hash)| usual.0.get(*path).is_some_and(|usual| usual != *hash));
        let how = |hash: &Option<u64>| {
            if *hash == Some(hash_of(&[])) { Difference::Emptied } else { Difference::Changed }
        };
        let mut all: Vec<_> = changed.map(|(path, hash)| (how(hash), path.clone())).collect();
        all.extend(self.entries_not_in(usual).map(|path| (Difference::Left, path.clone())));
        all.extend(usual.entries_not_in(self).map(|path| (Difference::Missing, path.clone())));
        all.sort();
        all
    }

    /// The entries that `other` lacks, unless it has as many whose names differ only in numbers.
    fn entries_not_in<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a PathBuf> {
        let form = |path: &Path| without_numbers(path.as_os_str().as_encoded_bytes());
        let mut surplus = BTreeMap::<Vec<u8>, isize>::new();
        for (contents, step) in [(self, 1), (other, -1)] {
            contents.0.keys().for_each(|path| *surplus.entry(form(path)).or_default() += step);
        }
        self.0.keys().filter(move |path| !other.0.contains_key(*path) && surplus[&form(path)] > 0)
    }
}

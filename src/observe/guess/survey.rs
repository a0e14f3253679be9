//! A bounded listing of a folder and what lies below it.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use super::made_folders::made_by;
use super::script::Script;
use super::scripts::Scripts;
use super::words;
use crate::base::text;
use crate::layout::{DOCTOR_FOLDER, Stage};
use crate::sys::read::MIB;
use crate::sys::{FileKind, Listing, System};

const DEEPEST_FOLDER: usize = 4;
const MOST_FOLDERS: usize = 600;
const MOST_SUBFOLDERS: usize = 100;
const MOST_ENTRIES_OF_A_FOLDER: usize = 5000;
const MOST_ENTRIES: usize = 60_000;
const MOST_FILES_READ: usize = 3000;
const MOST_BYTES_READ: u64 = 72 * MIB;

/// They hold other people's code, or samples of a pipeline's state.
pub(super) const NOT_SURVEYED: [&str; 24] = [
    DOCTOR_FOLDER,
    ".git",
    ".hg",
    ".svn",
    "node_modules",
    ".venv",
    "venv",
    "site-packages",
    "__pycache__",
    "target",
    "vendor",
    "lost+found",
    "test",
    "tests",
    "__tests__",
    "testdata",
    "fixtures",
    "__fixtures__",
    "mocks",
    "__mocks__",
    "spec",
    "examples",
    "docs",
    "templates",
];

/// Those of `NOT_SURVEYED` whose own entries count if a script goes through them.
const MAY_HOLD_INPUTS: [&str; 3] = ["docs", "examples", "templates"];

pub(super) struct Survey<'a> {
    pub system: &'a dyn System,
    pub root: &'a Path,
    /// By their paths from the root, which is the empty one.
    pub folders: BTreeMap<PathBuf, Listing>,
    /// Those of `folders` that do not exist yet, and that a script makes when it starts.
    unmade: BTreeSet<PathBuf>,
    pub scripts: Scripts,
    files_left: Cell<usize>,
    bytes_left: Cell<u64>,
}

/// Whether the name means itself in a layout's pattern, and is harmless in a comment.
pub(super) fn is_plain(name: &str) -> bool {
    !name.contains(['*', '?', '[', ']', '{', '}', ',', '\\', ':'])
        && !name.starts_with('~')
        && text::escaped(name) == name
}

/// A pattern or a name in a folder of the survey, as a layout has it.
pub(super) fn inside(folder: &Path, name: &str) -> String {
    text::of_path(&folder.join(name))
}

impl<'a> Survey<'a> {
    /// Goes level by level, so that the limits cut off what lies deepest.
    pub fn of(
        system: &'a dyn System,
        root: &'a Path,
        is_known: &dyn Fn(&Path, &Listing) -> bool,
    ) -> Self {
        let mut survey = Self {
            system,
            root,
            folders: BTreeMap::new(),
            unmade: BTreeSet::new(),
            scripts: Scripts::default(),
            files_left: Cell::new(MOST_FILES_READ),
            bytes_left: Cell::new(MOST_BYTES_READ),
        };
        let mut waiting = VecDeque::from([PathBuf::new()]);
        let mut entries = 0;
        while let Some(folder) = waiting
            .pop_front()
            .filter(|_| survey.folders.len() < MOST_FOLDERS && entries < MOST_ENTRIES)
        {
            let Ok(listing) = system.list_first(&root.join(&folder), MOST_ENTRIES_OF_A_FOLDER)
            else {
                continue;
            };
            let depth = folder.components().count();
            entries += listing.len();
            if depth > 0 && is_known(&root.join(&folder), &listing) {
                continue;
            }
            survey.folders.insert(folder.clone(), listing.sorted());
            let below = survey
                .names(&folder, FileKind::Folder)
                .filter(|name| depth < DEEPEST_FOLDER && !NOT_SURVEYED.contains(name));
            waiting.extend(below.take(MOST_SUBFOLDERS).map(|name| folder.join(name)));
        }
        survey.scripts = Scripts::of(&survey);
        for name in MAY_HOLD_INPUTS {
            let forms = [format!("{name}/*"), format!("('{name}')"), format!("(\"{name}\")")];
            let lists_it = |script: &Script| forms.iter().any(|form| script.text.contains(form));
            let is_listed =
                survey.has(Path::new(""), name) && survey.scripts.nearest().any(lists_it);
            let listing = is_listed
                .then(|| system.list_first(&root.join(name), MOST_ENTRIES_OF_A_FOLDER).ok());
            survey.folders.extend(listing.flatten().map(|listing| (name.into(), listing.sorted())));
        }
        survey.add_unmade_folders();
        survey
    }

    /// One whose name exists elsewhere was placed wrongly. Work that is pending has its folder.
    fn add_unmade_folders(&mut self) {
        let made = self.scripts.nearest().flat_map(made_by);
        let made: BTreeSet<PathBuf> = made.take(MOST_SUBFOLDERS).collect();
        let is_unmade = |path: &&Path| {
            let Some(name) = path.file_name().and_then(|name| name.to_str()) else { return false };
            !words::means(name, Stage::Pending)
                && !self.folders.keys().any(|folder| folder.ends_with(name))
                && !self.system.exists(&self.root.join(path))
        };
        let unmade = made.iter().flat_map(|path| path.ancestors().take_while(is_unmade));
        self.unmade = unmade.map(Path::to_owned).collect();
        self.folders.extend(self.unmade.iter().map(|path| (path.clone(), Listing::default())));
    }

    /// Only the plain names.
    pub fn names<'s>(
        &'s self,
        folder: &Path,
        kind: FileKind,
    ) -> impl Iterator<Item = &'s str> + Clone + use<'s> {
        let entries = self.folders.get(folder).unwrap_or(Listing::empty()).iter();
        entries
            .filter(move |entry| entry.kind == kind)
            .filter_map(|entry| entry.name.to_str())
            .filter(|name| is_plain(name))
    }

    /// Those that were surveyed, and those that a script will make.
    pub fn subfolders(&self, parent: &Path) -> Vec<&str> {
        let unmade = self.unmade.iter().filter(|folder| folder.parent() == Some(parent));
        self.names(parent, FileKind::Folder)
            .filter(|name| self.folders.contains_key(&parent.join(name)))
            .chain(unmade.filter_map(|folder| folder.file_name()?.to_str()))
            .collect()
    }

    pub fn has(&self, folder: &Path, name: &str) -> bool {
        self.folders.get(folder).is_some_and(|listing| listing.search(name.as_ref()).is_ok())
    }

    /// Each file with its folder, those near the root first.
    pub fn files(&self) -> impl Iterator<Item = (&Path, &str)> {
        let mut folders: Vec<&PathBuf> = self.folders.keys().collect();
        folders.sort_by_key(|folder| folder.components().count());
        folders.into_iter().flat_map(|folder| {
            self.names(folder, FileKind::File).map(move |name| (folder.as_path(), name))
        })
    }

    /// None if the file is larger than `limit`, or the survey has read enough.
    pub fn read(&self, path: &Path, limit: u64) -> Option<Vec<u8>> {
        self.files_left.set(self.files_left.get().checked_sub(1)?);
        let bytes = self
            .system
            .bytes(&self.root.join(path), limit.min(self.bytes_left.get()))
            .required()
            .ok()?;
        self.bytes_left.set(self.bytes_left.get() - bytes.len() as u64);
        Some(bytes)
    }
}

//! One reading of everything that workers change.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cached_listing::CachedListing;
use super::field_queue::FieldQueueReader;
use super::path_queue::PathQueueReader;
use super::record_files::RecordFiles;
use super::state;
use crate::base::Fact;
use crate::layout::{Counter, Family, Queue, QueueFolder, Stage};
use crate::model::{Folder, Folders, Matched, QueueState, Run, StateFile};
use crate::observe::observer::Scope;
use crate::observe::owners::leftovers;
use crate::observe::walk::matches::matching;
use crate::sys::{FileKind, Stamp, System};

pub(crate) fn read_queue_state(system: &dyn System, run: &Run, scope: Scope) -> QueueState {
    QueueReader::default().read(system, run, scope)
}

/// Of the folder, or of the file that holds its items.
pub(crate) fn stamp_of(system: &dyn System, run: &Run, folder: &Folder) -> Option<Stamp> {
    match &folder.files {
        Some(files) => files.newest,
        None => system.stamp(&run.path().join(&folder.path)).present().copied(),
    }
}

/// Reads one run repeatedly, with caches that speed up later reads.
#[derive(Default)]
pub(crate) struct QueueReader {
    state: Option<Arc<StateFile>>,
    /// Keyed by queue index and folder.
    listings: HashMap<(usize, PathBuf), CachedListing>,
    field_queues: HashMap<usize, FieldQueueReader>,
    path_queues: HashMap<usize, PathQueueReader>,
    pub record_files: Arc<RecordFiles>,
}

impl QueueReader {
    pub fn read(&mut self, system: &dyn System, run: &Run, scope: Scope) -> QueueState {
        let mut queue_state = self.read_without_leftovers(system, run, scope);
        let families = [Family::Claim, Family::Draft, Family::Lock];
        leftovers::find(
            system,
            run,
            if scope == Scope::Locks { &[Family::Lock] } else { &families },
            &self.record_files,
            &mut queue_state,
        );
        leftovers::find_parked(system, run, &mut queue_state);
        queue_state
    }

    pub fn read_without_leftovers(
        &mut self,
        system: &dyn System,
        run: &Run,
        scope: Scope,
    ) -> QueueState {
        let layout = run.layout();
        let mut queue_state = QueueState {
            state: Fact::Absent,
            queues: Vec::new(),
            matched: Vec::new(),
            leftovers: Vec::new(),
            unsearched: Vec::new(),
        };
        if scope == Scope::Everything {
            if let Some(state) = &layout.state {
                queue_state.state = state::read_state(system, run, state, self.state.as_ref());
                self.state = queue_state.state.present().cloned();
            }
            let read = |(index, queue): (usize, &Queue)| match &queue.file {
                Some(file) => self.field_queues.entry(index).or_default().read(
                    system,
                    run.path(),
                    queue,
                    file,
                    &self.record_files,
                ),
                None if queue.is_by_path() => {
                    self.path_queues.entry(index).or_default().read(system, run, queue)
                }
                None => folders(system, run, index, &mut self.listings),
            };
            queue_state.queues = layout.queues.iter().enumerate().map(read).collect();
            queue_state.matched = layout
                .counters
                .iter()
                .map(|counter| matched(system, run.path(), counter))
                .collect();
        }
        queue_state
    }
}

fn folders(
    system: &dyn System,
    run: &Run,
    index: usize,
    listings: &mut HashMap<(usize, PathBuf), CachedListing>,
) -> Folders {
    let root = run.path();
    let queue = &run.layout().queues[index];
    let is_gone = |path: Option<&Path>| {
        path.is_some_and(|path| !system.is(FileKind::Folder, &root.join(path)))
    };
    let mut folder = |stage: Stage, path: &Path| {
        let other_entry = OnceCell::new();
        let is_item = |name: &OsStr| {
            let is_item = queue.items.matches(name);
            if !is_item && !name.as_encoded_bytes().starts_with(b".") {
                other_entry.get_or_init(|| name.to_owned());
            }
            is_item
        };
        let cached_listing = listings.entry((index, path.to_owned())).or_default();
        let listing = cached_listing
            .list(system, &root.join(path), &is_item, false)
            .map(|listed| listed.entries);
        Folder {
            stage,
            path: path.to_owned(),
            files: None,
            other_entry: other_entry
                .into_inner()
                .filter(|_| listing.present().is_some_and(|items| items.is_empty())),
            is_symlink: system.is_symlink(&root.join(path)),
            is_outside: system.is_linked_outside(root, path),
            lost_its_parent: listing.is_absent() && is_gone(path.parent()),
            listing,
        }
    };
    let stage_folders = |(stage, named): (Stage, &QueueFolder)| {
        let Some(pattern) = &named.pattern else { return vec![folder(stage, named.path())] };
        let matches = matching(system, root, pattern);
        // An extra entry for the pattern itself records whether the search may have missed folders.
        let unsearched = matches.unsearched.into_iter().next();
        let listing =
            unsearched.map_or(Fact::Absent, |unreadable| Fact::Unreadable(unreadable.cause));
        let pattern_entry = Folder {
            lost_its_parent: pattern.bases().any(|base| is_gone(base.parent())),
            ..Folder::new(stage, named.path(), listing)
        };
        let paths = matches.paths.iter().filter(|path| {
            run.layout().queue_of(path) == Some((index, stage)) && !is_gone(Some(path))
        });
        paths.map(|path| folder(stage, path)).chain([pattern_entry]).collect()
    };
    Folders(queue.folders().flat_map(stage_folders).collect())
}

fn matched(system: &dyn System, root: &Path, counter: &Counter) -> Matched {
    let mut paths = BTreeSet::new();
    let mut unsearched = None;
    for matches in counter.matches.iter().map(|pattern| matching(system, root, pattern)) {
        paths.extend(matches.paths);
        unsearched = unsearched.or(matches.unsearched.into_iter().next());
    }
    let mut bases =
        counter.matches.iter().flat_map(|pattern| pattern.bases()).filter(|_| paths.is_empty());
    Matched {
        missing_folder: bases.find(|base| !system.is(FileKind::Folder, &root.join(base))),
        paths: Arc::new(paths),
        unsearched,
    }
}

//! Lists the items of a queue whose stages are paths with `{id}`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::record_files::LARGEST_RECORD_FILE;
use crate::base::{Fact, ReadError, Unreadable, encoding, text};
use crate::layout::{Pattern, Queue, QueueFolder, Stage};
use crate::model::{Folder, Folders, ItemFiles, Run};
use crate::observe::walk::matches::matching_each;
use crate::sys::{Entry, FileKind, Listing, Stamp, System, names, parallel};

/// One path of an item.
struct Found {
    id: OsString,
    /// Among the queue's `stages`.
    place: usize,
    /// None for a line of the list.
    path: Option<PathBuf>,
}

pub(super) fn read(system: &dyn System, run: &Run, queue: &Queue) -> Folders {
    let root = run.path();
    let mut stages: Vec<_> =
        queue.stages().map(|_| (Listing::default(), ItemFiles::default())).collect();
    let problem = match items(system, run, queue) {
        Ok(items) => {
            for Found { id, place, path } in items {
                let (listing, files) = &mut stages[place];
                listing.push(Entry { name: &id, kind: FileKind::File });
                files.by_id.extend(path.map(|path| (id, path)));
            }
            None
        }
        Err(problem) => Some(problem),
    };
    let folder =
        |((stage, named), (listing, mut files)): ((Stage, &QueueFolder), (Listing, ItemFiles))| {
            files.path = problem.as_ref().map_or(named.path(), |problem| &problem.path).to_owned();
            files.newest = newest(system, root, named, &files);
            let listing = match &problem {
                Some(problem) => Fact::Unreadable(problem.cause.clone()),
                None => Fact::Present(Arc::new(listing.sorted())),
            };
            Folder { files: Some(Arc::new(files)), ..Folder::new(stage, named.path(), listing) }
        };
    Folders(queue.stages().zip(stages).map(folder).collect())
}

/// Each item once, with the path that decides its stage.
fn items(system: &dyn System, run: &Run, queue: &Queue) -> Result<Vec<Found>, Unreadable> {
    let root = run.path();
    let item_paths = queue.stages().filter_map(|(_, named)| named.item_path.as_ref());
    let patterns: Vec<&Pattern> = item_paths.map(|path| &path.pattern).collect();
    let mut found = listed(system, root, queue)?;
    for matches in matching_each(system, root, &patterns) {
        matches.unsearched.into_iter().next().map_or(Ok(()), Err)?;
        let marks = parallel::map(matches.paths, |path| {
            let mark = queue.mark_at(&path).filter(|_| !run.layout().is_own_file(&path))?;
            Some(Found { id: names::from_bytes(mark.id), place: mark.place, path: Some(path) })
        });
        found.extend(marks.into_iter().flatten());
    }
    let ranks: Vec<usize> = queue.stages().map(|(stage, _)| queue.rank(stage)).collect();
    found.sort_by(|one, other| (&one.id, ranks[one.place]).cmp(&(&other.id, ranks[other.place])));
    // Where items stay, a result or a marker that belongs to none is some other file.
    let needs_pending = queue.stays(Stage::Pending);
    let deciding = found.chunk_by_mut(|one, other| one.id == other.id).filter_map(|paths| {
        let is_an_item = !needs_pending || paths.iter().any(|found| found.place == 0);
        let Found { id, place, path } = &mut paths[0];
        is_an_item.then(|| Found { id: std::mem::take(id), place: *place, path: path.take() })
    });
    Ok(deciding.collect())
}

/// The lines of the queue's list. Fails if the items' list or folder is gone, since the run would then seem finished.
fn listed(system: &dyn System, root: &Path, queue: &Queue) -> Result<Vec<Found>, Unreadable> {
    let Some(list) = queue.id_list() else {
        let pending = queue.pending.iter().filter(|_| queue.stays(Stage::Pending));
        let mut folders = pending.flat_map(QueueFolder::bases);
        let gone = folders.find(|folder| !system.exists(&root.join(folder)));
        return gone.map_or(Ok(Vec::new()), |folder| Err(ReadError::Missing.at(folder)));
    };
    let bytes = system.bytes(&root.join(list), LARGEST_RECORD_FILE).required();
    let text = encoding::decode_lines(&bytes.map_err(|cause| cause.at(list))?);
    let item = |id: &str| match id.contains(['/', '\0']) {
        true => {
            let id = text::shortened(id, 60);
            Err(ReadError::Content(format!("its line `{id}` cannot be part of a name")).at(list))
        }
        false => Ok(Found { id: id.into(), place: 0, path: None }),
    };
    ids_in_list(&text).map(item).collect()
}

pub(in crate::observe) fn ids_in_list(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|id| !id.is_empty() && !id.starts_with('#'))
}

/// The stamp of what changed when an item last came to the stage or left it.
fn newest(
    system: &dyn System,
    root: &Path,
    named: &QueueFolder,
    files: &ItemFiles,
) -> Option<Stamp> {
    let mut paths = named.bases();
    if named.item_path.as_ref().is_some_and(|path| path.is_nested()) {
        paths.extend(files.by_id.values().cloned());
    }
    let stamps = parallel::map(paths, |path| system.stamp(&root.join(path)).present().copied());
    stamps.into_iter().flatten().max_by_key(|stamp| (stamp.changed, stamp.id.inode))
}

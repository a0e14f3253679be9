//! Lists the items of a queue whose stages are paths with `{id}`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cached_listing::is_settled;
use super::id_lists;
use crate::base::{Fact, ReadError, Unreadable, text};
use crate::layout::{IdList, ItemPath, Mark, Pattern, Queue, QueueFolder, Stage};
use crate::model::{Folder, Folders, ItemFiles, Run};
use crate::observe::walk::matches::matching_each;
use crate::sys::{Entry, FileKind, Listing, Stamp, System, names, parallel};

/// One path of an item, or its line in the list.
struct Found<'a> {
    id: &'a [u8],
    /// Among the queue's `stages`.
    place: usize,
    path: &'a Path,
    /// The text that gives `path` from the id, if there is one.
    template: Option<&'a str>,
}

type Stages = Vec<(Listing, ItemFiles)>;

/// Keeps its last reading for as long as the queue's folders are unchanged.
#[derive(Default)]
pub(super) struct PathQueueReader(Option<(Vec<Stamp>, Folders)>);

impl PathQueueReader {
    pub fn read(&mut self, system: &dyn System, run: &Run, queue: &Queue) -> Folders {
        let stamps = settled_stamps(system, run.path(), queue);
        let earlier = self.0.take().filter(|(earlier, _)| Some(earlier) == stamps.as_ref());
        let folders = earlier.map_or_else(|| read(system, run, queue), |(_, folders)| folders);
        self.0 = stamps.filter(|_| folders.unreadable().is_none()).zip(Some(folders.clone()));
        folders
    }
}

fn item_paths(queue: &Queue) -> impl Iterator<Item = &ItemPath> {
    queue.stages().filter_map(|(_, named)| named.item_path.as_ref())
}

/// None unless each change of the queue is certain to change one of them.
fn settled_stamps(system: &dyn System, root: &Path, queue: &Queue) -> Option<Vec<Stamp>> {
    let now = system.now();
    let stamp = |path: PathBuf| {
        let path = root.join(path);
        let stamp = *system.stamp(&path).present()?;
        (stamp.kind != FileKind::Symlink && is_settled(system, &path, stamp, now)).then_some(stamp)
    };
    let folders = item_paths(queue).map(|path| path.pattern.folder());
    folders
        .chain(queue.id_lists().map(|list| Some(list.file.to_owned())))
        .map(|path| stamp(path?))
        .collect()
}

fn read(system: &dyn System, run: &Run, queue: &Queue) -> Folders {
    let (stages, problem) = match stages(system, run, queue) {
        Ok(stages) => (stages, None),
        Err(problem) => (queue.stages().map(|_| Default::default()).collect(), Some(problem)),
    };
    let mut folders = Vec::new();
    for (place, ((stage, named), (listing, mut files))) in queue.stages().zip(stages).enumerate() {
        let list = queue.id_lists().find(|list| list.place == place);
        let own_path = list.map_or(named.path(), |list| list.file);
        files.path = problem.as_ref().map_or(own_path, |problem| &problem.path).to_owned();
        files.newest = newest(system, run.path(), named, &listing, &files);
        let listing = match &problem {
            Some(problem) => Fact::Unreadable(problem.cause.clone()),
            None => Fact::Present(Arc::new(listing)),
        };
        folders.push(Folder {
            files: Some(Arc::new(files)),
            ..Folder::new(stage, named.path(), listing)
        });
    }
    Folders(folders)
}

/// Puts each item at the one stage that its paths give it.
fn stages(system: &dyn System, run: &Run, queue: &Queue) -> Result<Stages, Unreadable> {
    require_items_folder(system, run.path(), queue)?;
    let lists = lists(system, run.path(), queue)?;
    let paths = paths(system, run.path(), queue)?;
    let own_files = run.layout().own_files();
    let marks = parallel::map_places(paths.len(), |index| {
        let path = Path::new(paths.at(index).name);
        let Mark { id, place, template, .. } = queue.mark_at(path)?;
        let is_own = own_files.iter().any(|own| own.as_os_str() == path.as_os_str());
        (!is_own).then_some(Found { id, place, path, template })
    });
    let lines = lists.iter().flat_map(|(place, content)| {
        let ids = id_lists::entries(content).map(|entry| id_lists::id_of(queue, entry));
        ids.map(|id| Found { id, place: *place, path: "".as_ref(), template: None })
    });
    let mut found: Vec<Found<'_>> = lines.chain(marks.into_iter().flatten()).collect();
    let ranks: Vec<usize> = queue.stages().map(|(stage, _)| queue.rank(stage)).collect();
    found.sort_unstable_by_key(|found| (found.id, ranks[found.place], found.path.as_os_str()));

    let mut stages: Stages = ranks.iter().map(|_| Default::default()).collect();
    // Where items stay, a result or a marker that belongs to none is some other file.
    let needs_pending = queue.stays(Stage::Pending);
    let items = found.chunk_by(|one, other| one.id == other.id);
    for paths in items.filter(|paths| !needs_pending || paths.iter().any(|found| found.place == 0))
    {
        let Found { id, place, path, template } = paths[0];
        let (listing, files) = &mut stages[place];
        let id = names::from_bytes(id);
        listing.push(Entry { name: &id, kind: FileKind::File });
        let is_usual = template.is_some_and(|template| {
            files.template.get_or_insert_with(|| template.to_owned()) == template
        });
        if !is_usual && !path.as_os_str().is_empty() {
            files.by_id.insert(id, path.to_owned());
        }
    }
    Ok(stages)
}

/// The paths that may be an item's, as the names of one listing.
fn paths(system: &dyn System, root: &Path, queue: &Queue) -> Result<Listing, Unreadable> {
    let patterns = item_paths(queue).map(|path| &path.pattern);
    let (flat, nested): (Vec<&Pattern>, _) =
        patterns.partition(|pattern| pattern.folder().is_some());
    let mut paths = Listing::default();
    let mut add = |path: &OsStr| paths.push(Entry { name: path, kind: FileKind::File });
    for matches in matching_each(system, root, &nested) {
        matches.unsearched.into_iter().next().map_or(Ok(()), Err)?;
        matches.paths.iter().for_each(|path| add(path.as_os_str()));
    }
    for folder in flat.into_iter().filter_map(Pattern::folder).collect::<BTreeSet<_>>() {
        let entries = system.entries(&root.join(&folder), |_| true).optional();
        let start = folder.join("").into_os_string();
        let mut path = start.clone();
        for entry in entries.map_err(|cause| cause.at(&folder))?.iter().flat_map(Listing::iter) {
            path.clone_from(&start);
            path.push(entry.name);
            add(&path);
        }
    }
    Ok(paths)
}

/// Without the folder of its items, the run would seem finished.
fn require_items_folder(system: &dyn System, root: &Path, queue: &Queue) -> Result<(), Unreadable> {
    let pending = queue.item_path(Stage::Pending).filter(|_| queue.stays(Stage::Pending));
    let mut folders = pending.into_iter().flat_map(|path| path.pattern.bases());
    let gone = folders.find(|folder| !system.exists(&root.join(folder)));
    gone.map_or(Ok(()), |folder| Err(ReadError::Missing.at(folder)))
}

/// Each list's place among the stages, and its entries. Only that of the pending items must exist.
fn lists(
    system: &dyn System,
    root: &Path,
    queue: &Queue,
) -> Result<Vec<(usize, String)>, Unreadable> {
    let read = |list: &IdList<'_>| {
        let content = id_lists::read(system, root, list);
        if list.stage != Stage::Pending {
            return Ok(content.optional()?.unwrap_or_default());
        }
        let content = content.required()?;
        let is_in_a_path = item_paths(queue).next().is_some();
        if let Some(id) =
            id_lists::entries(&content).find(|id| is_in_a_path && id.contains(['/', '\0']))
        {
            let id = text::shortened(id, 60);
            return Err(ReadError::Content(format!("its entry `{id}` cannot be part of a name")));
        }
        Ok(content)
    };
    let lists = queue.id_lists();
    lists.map(|list| Ok((list.place, read(&list).map_err(|cause| cause.at(list.file))?))).collect()
}

/// The stamp of what changed when an item last came to the stage or left it.
fn newest(
    system: &dyn System,
    root: &Path,
    named: &QueueFolder,
    items: &Listing,
    files: &ItemFiles,
) -> Option<Stamp> {
    let mut paths =
        if named.item_path.is_some() { named.bases() } else { vec![files.path.clone()] };
    if named.item_path.as_ref().is_some_and(|path| path.pattern.folder().is_none()) {
        paths.extend(items.iter().map(|item| files.path_of(item.name)));
    }
    let stamps = parallel::map(paths, |path| system.stamp(&root.join(path)).present().copied());
    stamps.into_iter().flatten().max_by_key(|stamp| (stamp.changed, stamp.id.inode))
}

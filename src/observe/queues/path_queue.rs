//! Lists the items of a queue whose stages are paths with `{id}`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cached_listing::is_settled;
use crate::base::{Fact, ReadError, Unreadable, encoding, text};
use crate::layout::{ItemPath, Mark, Pattern, Queue, QueueFolder, Stage};
use crate::model::{Folder, Folders, ItemFiles, Run};
use crate::observe::walk::matches::matching_each;
use crate::sys::read::MIB;
use crate::sys::{Entry, FileKind, Listing, Stamp, System, names, parallel};

const LARGEST_LIST: u64 = 32 * MIB;
const MOST_LISTED_IDS: usize = 1_000_000;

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
        .chain(queue.id_list().map(|list| Some(list.to_owned())))
        .map(|path| stamp(path?))
        .collect()
}

fn read(system: &dyn System, run: &Run, queue: &Queue) -> Folders {
    let (stages, problem) = match stages(system, run, queue) {
        Ok(stages) => (stages, None),
        Err(problem) => (queue.stages().map(|_| Default::default()).collect(), Some(problem)),
    };
    let mut folders = Vec::new();
    for ((stage, named), (listing, mut files)) in queue.stages().zip(stages) {
        files.path = problem.as_ref().map_or(named.path(), |problem| &problem.path).to_owned();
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
    let list = id_list(system, run.path(), queue)?;
    let paths = paths(system, run.path(), queue)?;
    let own_files = run.layout().own_files();
    let marks = parallel::map_places(paths.len(), |index| {
        let path = Path::new(paths.at(index).name);
        let Mark { id, place, template, .. } = queue.mark_at(path)?;
        let is_own = own_files.iter().any(|own| own.as_os_str() == path.as_os_str());
        (!is_own).then_some(Found { id, place, path, template })
    });
    let lines = ids_in_list(&list).map(|id| Found {
        id: id.as_bytes(),
        place: 0,
        path: "".as_ref(),
        template: None,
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

/// The text of the queue's list. Fails if the items' list or folder is gone, since the run would then seem finished.
fn id_list(system: &dyn System, root: &Path, queue: &Queue) -> Result<String, Unreadable> {
    let Some(list) = queue.id_list() else {
        let pending = queue.pending.iter().filter(|_| queue.stays(Stage::Pending));
        let mut folders = pending.flat_map(QueueFolder::bases);
        let gone = folders.find(|folder| !system.exists(&root.join(folder)));
        return gone.map_or(Ok(String::new()), |folder| Err(ReadError::Missing.at(folder)));
    };
    let bytes = system.bytes(&root.join(list), LARGEST_LIST).required();
    let content = encoding::decode_lines(&bytes.map_err(|cause| cause.at(list))?);
    if ids_in_list(&content).nth(MOST_LISTED_IDS).is_some() {
        return Err(ReadError::Content(format!("it has over {MOST_LISTED_IDS} ids")).at(list));
    }
    if let Some(id) = ids_in_list(&content).find(|id| id.contains(['/', '\0'])) {
        let id = text::shortened(id, 60);
        return Err(
            ReadError::Content(format!("its line `{id}` cannot be part of a name")).at(list)
        );
    }
    Ok(content)
}

pub(in crate::observe) fn ids_in_list(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|id| !id.is_empty() && !id.starts_with('#'))
}

/// The stamp of what changed when an item last came to the stage or left it.
fn newest(
    system: &dyn System,
    root: &Path,
    named: &QueueFolder,
    items: &Listing,
    files: &ItemFiles,
) -> Option<Stamp> {
    let mut paths = named.bases();
    if named.item_path.as_ref().is_some_and(|path| path.pattern.folder().is_none()) {
        paths.extend(items.iter().map(|item| files.path_of(item.name)));
    }
    let stamps = parallel::map(paths, |path| system.stamp(&root.join(path)).present().copied());
    stamps.into_iter().flatten().max_by_key(|stamp| (stamp.changed, stamp.id.inode))
}

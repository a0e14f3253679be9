//! Lists the items of a queue whose stages are values of a field.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::record_files::{RecordFile, RecordFiles};
use super::state::once_written;
use crate::base::records::Records;
use crate::base::{Fact, ReadError, Unreadable};
use crate::layout::{Pattern, Queue, Stage};
use crate::model::{Folder, Folders, ItemFiles};
use crate::observe::walk::matches::{Matches, matching};
use crate::sys::{Entry, FileKind, Listing, System, parallel};

/// Stands for each value that the layout does not name.
const OTHER_VALUES: &str = "(other)";

/// The ids at each of the queue's `stages`, and last those at any other value.
type Listings = Vec<Arc<Listing>>;

/// Keeps the listings of a file of records until it changes.
#[derive(Default)]
pub(super) struct FieldQueueReader(Option<(Arc<Records>, Listings)>);

impl FieldQueueReader {
    pub fn read(
        &mut self,
        system: &dyn System,
        root: &Path,
        queue: &Queue,
        pattern: &Pattern,
        record_files: &RecordFiles,
    ) -> Folders {
        let mut files = ItemFiles { path: pattern.to_string().into(), ..ItemFiles::default() };
        let read =
            |path: &Path| record_files.read(system, &root.join(path), queue.records.as_ref());
        let listings = match pattern.literal() {
            Some(path) => read(&path)
                .required()
                .and_then(|file| {
                    files.newest = Some(file.stat.stamp);
                    self.list_records(queue, &path, file.records)
                })
                .map_err(|cause| cause.at(path)),
            None => {
                // A kill, or a write under way, leaves a status file empty.
                let is_whole = |file: RecordFile| {
                    if file.records.len() == 0 { Err(ReadError::Empty) } else { Ok(file) }
                };
                let read = |path: &Path| match queue.stage_in_line {
                    Some(_) => {
                        once_written(system, &root.join(path), || read(path).and_then(is_whole))
                    }
                    None => read(path),
                };
                list_files(queue, matching(system, root, pattern), read, &mut files)
            }
        };
        if let Err(problem) = &listings {
            files.path.clone_from(&problem.path);
        }
        let files = Arc::new(files);
        let stages = queue
            .stages()
            .map(|(stage, value)| (stage, value.path()))
            .chain([(Stage::Other, Path::new(OTHER_VALUES))]);
        let folders = stages.enumerate().map(|(index, (stage, value))| {
            let listing = match &listings {
                Ok(listings) => Fact::Present(listings[index].clone()),
                Err(problem) => Fact::Unreadable(problem.cause.clone()),
            };
            Folder { files: Some(files.clone()), ..Folder::new(stage, value, listing) }
        });
        Folders(folders.collect())
    }

    pub fn list_records(
        &mut self,
        queue: &Queue,
        path: &Path,
        records: Arc<Records>,
    ) -> Result<Listings, ReadError> {
        if let Some((_, listings)) =
            self.0.as_ref().filter(|(earlier, _)| Arc::ptr_eq(earlier, &records))
        {
            return Ok(listings.clone());
        }
        if let Some(wanted) = queue.records.as_ref().filter(|_| !records.has_container()) {
            return Err(ReadError::Content(format!("it has no list or map for `{wanted}`")));
        }
        let items = parallel::map_places(records.len(), |index| {
            queue.is_item(records.text(index)).then(|| item(queue, path, &records, index))
        });
        let listings = listings(queue, &items.into_iter().flatten().collect::<Vec<_>>())?;
        self.0 = Some((records, listings.clone()));
        Ok(listings)
    }
}

/// An item's place among the `stages`, if the layout names its value, and its id.
type Item<'a> = (Option<usize>, Cow<'a, str>);

fn item<'a>(queue: &Queue, path: &Path, records: &'a Records, index: usize) -> Item<'a> {
    let (value, id) = queue.value_and_id_in(records.text(index), path, || records.label(index));
    (queue.stage_of(&value).map(|(place, _)| place), id)
}

fn listings(queue: &Queue, items: &[Item<'_>]) -> Result<Listings, ReadError> {
    // With a misspelt field every item would count as ended, and the run as finished.
    if !items.is_empty() && items.iter().all(|(place, _)| place.is_none()) {
        let field = queue.stage_field.as_deref().unwrap_or("stage_in_line");
        return Err(ReadError::Content(format!(
            "no {} has one of the queue's stages as its `{field}`",
            queue.noun
        )));
    }
    let other = queue.stages().count();
    let mut listings = vec![Listing::default(); other + 1];
    for (place, id) in items {
        listings[place.unwrap_or(other)]
            .push(Entry { name: OsStr::new(&**id), kind: FileKind::File });
    }
    Ok(listings.into_iter().map(|listing| Arc::new(listing.sorted())).collect())
}

fn list_files(
    queue: &Queue,
    matches: Matches,
    read: impl Fn(&Path) -> Fact<RecordFile> + Sync,
    files: &mut ItemFiles,
) -> Result<Listings, Unreadable> {
    matches.unsearched.into_iter().next().map_or(Ok(()), Err)?;
    let first_item = |file: &RecordFile| {
        (0..file.records.len()).find(|index| queue.is_item(file.records.text(*index)))
    };
    let mut present: Vec<(PathBuf, RecordFile)> = Vec::new();
    for (file, path) in parallel::map(matches.paths, |path| (read(&path), path)) {
        let file = file.optional().map_err(|cause| cause.at(&path))?;
        present.extend(file.filter(|file| first_item(file).is_some()).map(|file| (path, file)));
    }
    files.newest =
        present.iter().map(|(_, file)| file.stat.stamp).max_by_key(|stamp| stamp.changed);
    let items = parallel::map_places(present.len(), |index| {
        let (path, file) = &present[index];
        item(queue, path, &file.records, first_item(file).unwrap_or(0))
    });
    files.by_id = items
        .iter()
        .zip(&present)
        .map(|((_, id), (path, _))| ((**id).into(), path.clone()))
        .collect();
    listings(queue, &items).map_err(|cause| cause.at(&files.path))
}

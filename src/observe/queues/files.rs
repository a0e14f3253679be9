//! Checks for the files that a layout requires.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::strays;
use crate::base::{Fact, text, time};
use crate::layout::{RunPath, Stage, with_id};
use crate::model::{FileFacts, Folder, QueueState, Run, UnpairedFile};
use crate::observe::walk::matches::matching;
use crate::sys::{Stat, Symlink, System};

pub(super) const FRESH_FOR: Duration = Duration::from_secs(60);

impl FileFacts {
    pub fn read(system: &dyn System, run: &Run, queue_state: &QueueState) -> Self {
        let root = run.path();
        let layout = run.layout();
        let exists =
            |path: &Path| Fact::from(system.stat(&root.join(path), Symlink::Follow)).map(drop);
        let mut files = Self {
            prepared: layout
                .prepared
                .iter()
                .map(|file| can_be_opened(system, &root.join(file.path.path())))
                .collect(),
            required: layout.required.iter().map(|file| exists(file.path.path())).collect(),
            stray_item: strays::first(system, run, queue_state),
            ..Self::default()
        };
        for (index, pair) in layout.paired.iter().enumerate() {
            let mut matches = matching(system, root, &pair.each);
            let needs = |path: PathBuf| partners(run, queue_state, path, &pair.needs);
            for (path, record, partner) in matches.paths.into_iter().flat_map(needs) {
                match exists(&partner) {
                    Fact::Absent => {
                        let Ok(Stat { stamp, born, .. }) =
                            system.stat(&root.join(&path), Symlink::Keep)
                        else {
                            continue;
                        };
                        let is_fresh =
                            time::age(stamp.arrived(born, None), system.now()) < FRESH_FOR;
                        files.unpaired.push(UnpairedFile {
                            pair: index,
                            path,
                            record,
                            partner,
                            is_fresh,
                        });
                    }
                    Fact::Unreadable(cause) => matches.unsearched.push(cause.at(partner)),
                    Fact::Present(()) => {}
                }
            }
            files.unsearched = files.unsearched.or(matches.unsearched.into_iter().next());
        }
        files.find_torn(system, run);
        files
    }
}

/// The file with its partner or, for a queue's file of records, with the id and the partner of each done record.
fn partners(
    run: &Run,
    queue_state: &QueueState,
    path: PathBuf,
    template: &RunPath,
) -> Vec<(PathBuf, Option<String>, PathBuf)> {
    let mut queues = run.layout().queues.iter().zip(&queue_state.queues);
    let of_records =
        queues.find(|(queue, _)| queue.has_file(&path) && !queue.has_a_file_for_each_item());
    let Some((_, folders)) = of_records else {
        let partner = partner(run, &path, template);
        return vec![(path, None, partner)];
    };
    let done = folders.at(Stage::Done).flat_map(Folder::readable_items).map(|item| {
        let id = item.name.as_encoded_bytes();
        (path.clone(), Some(text::of_bytes(id)), with_id(template.as_str(), id))
    });
    done.collect()
}

/// `{id}` is the item's id if its queue has ids, otherwise the file name without its extension.
fn partner(run: &Run, path: &Path, template: &RunPath) -> PathBuf {
    let queue = path
        .parent()
        .and_then(|folder| run.layout().queue_of(folder))
        .map(|(index, _)| &run.layout().queues[index]);
    let id = match queue.filter(|queue| !queue.id_ends_at.is_empty()) {
        Some(queue) => queue.id(path.file_name().unwrap_or_default()),
        None => path.file_stem().unwrap_or_default().as_encoded_bytes(),
    };
    with_id(template.as_str(), id)
}

fn can_be_opened(system: &dyn System, path: &Path) -> Fact<()> {
    system.regular_file(path).and_then(|_| Ok(system.read(path, 0, 0).map(drop)?))
}

//! The files that a layout says must be there.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::matching;
use crate::base::{Fact, time};
use crate::model::{FileFacts, Run, UnpairedFile};
use crate::sys::{names, read};

const FRESH_FOR: Duration = Duration::from_secs(60);

impl FileFacts {
    pub fn read(run: &Run) -> Self {
        let (root, layout) = (run.path(), run.layout());
        let exists = |path: &Path| Fact::from(root.join(path).metadata()).map(drop);
        let mut files = Self {
            prepared: layout
                .prepared
                .iter()
                .map(|file| read::open(&root.join(file.path.path())).map(drop))
                .collect(),
            required: layout.required.iter().map(|file| exists(file.path.path())).collect(),
            ..Self::default()
        };
        for (index, pair) in layout.paired.iter().enumerate() {
            let mut matches = matching(root, &pair.each);
            for path in matches.paths {
                let partner = partner(run, &path, &pair.needs.to_string());
                match (exists(&partner), read::stamp(&root.join(&path))) {
                    (Fact::Absent, Fact::Present(stamp)) => {
                        let is_fresh = time::age(stamp.changed, SystemTime::now()) < FRESH_FOR;
                        files.unpaired.push(UnpairedFile { pair: index, path, partner, is_fresh });
                    }
                    (Fact::Unreadable(cause), _) => matches.unsearched.push(cause.at(partner)),
                    _ => {}
                }
            }
            files.unsearched = files.unsearched.or(matches.unsearched.into_iter().next());
        }
        files
    }
}

/// `{id}` is the item's id where its queue has ids, and else the name without its extension.
fn partner(run: &Run, path: &Path, template: &str) -> PathBuf {
    let queue = path
        .parent()
        .and_then(|folder| run.layout().queue_of(folder))
        .map(|(index, _)| &run.layout().queues[index]);
    let id = match queue.filter(|queue| !queue.id_ends_at.is_empty()) {
        Some(queue) => queue.id(path.file_name().unwrap_or_default()),
        None => path.file_stem().unwrap_or_default().as_encoded_bytes(),
    };
    let pieces: Vec<&[u8]> = template.split("{id}").map(str::as_bytes).collect();
    names::from_bytes(&pieces.join(id)).into()
}

//! Reads files of records, and parses each again only when its bytes have changed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::cached_listing::is_settled;
use super::state::once_written;
use crate::base::Fact;
use crate::base::records::{self, RecordPath, Records};
use crate::sys::read::MIB;
use crate::sys::{Stat, Symlink, System};

pub(crate) const LARGEST_RECORD_FILE: u64 = 64 * MIB;

#[derive(Clone)]
pub(crate) struct RecordFile {
    pub records: Arc<Records>,
    pub stat: Stat,
    /// Whether any later change is certain to change the stamp.
    is_settled: bool,
}

#[derive(Default)]
pub(crate) struct RecordFiles(Mutex<HashMap<(PathBuf, Option<RecordPath>), RecordFile>>);

impl RecordFiles {
    /// `file` is absolute. With no `path`, the whole file is the one record.
    pub fn read(
        &self,
        system: &dyn System,
        file: &Path,
        path: Option<&RecordPath>,
    ) -> Fact<RecordFile> {
        let cache = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (file.to_owned(), path.cloned());
        let earlier = cache().remove(&key);
        let is_current = |earlier: &&RecordFile| {
            earlier.is_settled
                && system
                    .stat(file, Symlink::Follow)
                    .is_ok_and(|stat| stat.stamp == earlier.stat.stamp)
        };
        let read = || {
            let now = system.now();
            system.bytes_and_stat(file, LARGEST_RECORD_FILE).and_then(|(bytes, stat)| {
                let records =
                    match earlier.as_ref().filter(|earlier| earlier.records.bytes() == bytes) {
                        Some(earlier) => earlier.records.clone(),
                        None => Arc::new(Records::parse(bytes, path, records::has_lines(file))?),
                    };
                Ok(RecordFile {
                    records,
                    stat,
                    is_settled: is_settled(system, file, stat.stamp, now),
                })
            })
        };
        let current = match earlier.as_ref().filter(is_current) {
            Some(earlier) => Fact::Present(earlier.clone()),
            None => once_written(system, file, read),
        };
        cache().extend(current.present().map(|current| (key, current.clone())));
        current
    }
}

//! Stores what the report says about the keeper, and copies of the files that `restore` can bring back.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::Keeper;
use crate::base::time::{self, Moment};
use crate::model::{Cause, KeeperReport, KeeperState, KeeperStatus};
use crate::observe::Restorable;
use crate::sys::{Stamp, Symlink};

/// How many failed items keep the agent's line.
const MOST_FAILURES: usize = 200;
const LEAST_TIME_BETWEEN_SAVES: Duration = Duration::from_secs(1);

pub(super) struct Status {
    stored: KeeperStatus,
    /// Also stays set after a failed write, as on a full disk.
    is_unsaved: bool,
    next_save: Duration,
    /// The stamp of each file at its last copy.
    copied: HashMap<PathBuf, Stamp>,
}

impl Status {
    pub fn new(workers: usize, before: Option<&KeeperStatus>, now: SystemTime) -> Self {
        let failures = before.map(|before| before.failures.clone()).unwrap_or_default();
        Self {
            stored: KeeperStatus { failures, ..KeeperStatus::running(workers, now) },
            is_unsaved: true,
            next_save: Duration::ZERO,
            copied: HashMap::new(),
        }
    }

    pub fn has_copied(&self, file: &Path) -> bool {
        self.copied.contains_key(file)
    }

    /// `line` is the agent's, if the item has failed.
    pub fn note_release(&mut self, id: &str, line: Option<&String>) {
        let failures = &mut self.stored.failures;
        failures.remove(id);
        if let Some(line) = line {
            if failures.len() >= MOST_FAILURES {
                failures.pop_first();
            }
            failures.insert(id.to_owned(), line.clone());
        }
        self.is_unsaved = true;
    }
}

impl Keeper<'_> {
    pub(super) fn set_state(
        &mut self,
        state: KeeperState,
        cause: Option<Cause>,
        message: Option<String>,
    ) {
        let since = self
            .outage
            .as_ref()
            .filter(|_| state == KeeperState::Paused)
            .map(|outage| (outage.since, outage.until));
        let (since, until) = since.unzip();
        let since = time::utc(since.unwrap_or(self.doctor.system.now()));
        self.status.stored.report =
            KeeperReport { state, cause, message, since, until: until.map(time::utc) };
        self.status.is_unsaved = true;
        self.status.next_save = Duration::ZERO;
        self.save_status();
    }

    pub(super) fn save_status(&mut self) {
        if self.status.is_unsaved && self.now() >= self.status.next_save {
            self.status.next_save = self.now() + LEAST_TIME_BETWEEN_SAVES;
            self.status.stored.updated = Moment(self.doctor.system.now());
            self.status.is_unsaved = self.events.files.save_status(&self.status.stored).is_err();
        }
    }

    /// A failure only leaves the earlier copy.
    pub(super) fn copy_sound_files(&mut self) {
        let Self { doctor, run, .. } = *self;
        for file in Restorable::kept_of(run.layout()) {
            let path = run.path().join(&file.file);
            // A file of lines is valid when it is empty, as after a kill.
            let stat = doctor.system.stat(&path, Symlink::Follow).ok();
            let Some(stat) = stat.filter(|stat| stat.size > 0) else { continue };
            if self.status.copied.insert(file.file.clone(), stat.stamp) == Some(stat.stamp) {
                continue;
            }
            let sound =
                file.read(&*doctor.system, run, &path).ok().filter(|sound| !sound.bytes.is_empty());
            if sound.is_some_and(|sound| {
                self.events.files.save_copy(file.keepers_copy(), &sound.bytes, stat).is_err()
            }) {
                self.status.copied.remove(&file.file);
            }
        }
    }
}

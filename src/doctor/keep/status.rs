//! Stores what the report says about the keeper, and a copy of the last sound state file.

use std::time::{Duration, SystemTime};

use super::Keeper;
use crate::base::time::{self, Moment};
use crate::model::{Cause, KeeperReport, KeeperState, KeeperStatus, Snapshot};
use crate::sys::{Stamp, Symlink};

/// How many failed items keep the agent's line.
const MOST_FAILURES: usize = 200;
const LEAST_TIME_BETWEEN_SAVES: Duration = Duration::from_secs(1);

pub(super) struct Status {
    stored: KeeperStatus,
    /// Also stays set after a failed write, as on a full disk.
    is_unsaved: bool,
    next_save: Duration,
    copied_state: Option<Stamp>,
}

impl Status {
    pub fn new(workers: usize, before: Option<&KeeperStatus>, now: SystemTime) -> Self {
        let failures = before.map(|before| before.failures.clone()).unwrap_or_default();
        Self {
            stored: KeeperStatus { failures, ..KeeperStatus::running(workers, now) },
            is_unsaved: true,
            next_save: Duration::ZERO,
            copied_state: None,
        }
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
    pub(super) fn copy_state_file(&mut self, snapshot: &Snapshot) {
        let state = snapshot
            .facts
            .queue_state
            .state
            .present()
            .filter(|_| snapshot.facts.state_faults.is_empty());
        let Some((state, layout)) = state.zip(snapshot.layout().state.as_ref()) else { return };
        if self.status.copied_state == Some(state.stamp) {
            return;
        }
        let like =
            self.doctor.system.stat(&self.run.path().join(layout.file.path()), Symlink::Follow);
        if like.and_then(|like| self.events.files.save_state(&state.bytes, like)).is_ok() {
            self.status.copied_state = Some(state.stamp);
        }
    }
}

//! Follows the items in progress between two looks, at the cost of one listing, and learns which own process holds each.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::observer::Observer;
use crate::layout::Stage;
use crate::sys::Stamp;

/// An item whose holder is unknown is looked at again after this, and then ever more seldom.
const FIRST_RESCAN: Duration = Duration::from_millis(200);
const LONGEST_RESCAN: Duration = Duration::from_secs(120);

pub(crate) struct Claim {
    pub stamp: Stamp,
    /// By the monotonic clock.
    pub first_seen: Duration,
    /// The pid of a process below this one that holds it.
    pub holder: Option<u32>,
}

#[derive(Default)]
pub(crate) struct ClaimWatch {
    /// By their paths from the run's folder.
    pub claims: BTreeMap<PathBuf, Claim>,
    next_scan: Duration,
    rescan_after: Duration,
}

impl ClaimWatch {
    /// `observer` must have `own_holdings`.
    pub fn poll(&mut self, observer: &Observer<'_>, queue: usize) {
        let Observer { system, run, .. } = *observer;
        let queue = &run.layout().queues[queue];
        let now = system.monotonic();
        let mut before = std::mem::take(&mut self.claims);
        if let Some(folder) = queue.target(Stage::InProgress) {
            let is_item = |name: &std::ffi::OsStr| {
                queue.items.matches(name) && queue.unparked(name).is_none()
            };
            for entry in system
                .entries(&run.path().join(folder), is_item)
                .required()
                .unwrap_or_default()
                .iter()
            {
                let path = folder.join(entry.name);
                let Some(&stamp) = system.stamp(&run.path().join(&path)).present() else {
                    continue;
                };
                // A worker may write to its item, which changes the stamp but is no new claim.
                let known = before.remove(&path);
                if known.is_none() {
                    self.next_scan = now;
                    self.rescan_after = FIRST_RESCAN;
                }
                let claim = Claim {
                    stamp,
                    first_seen: known.as_ref().map_or(now, |known| known.first_seen),
                    holder: known
                        .filter(|known| known.stamp == stamp)
                        .and_then(|known| known.holder),
                };
                self.claims.insert(path, claim);
            }
        }
        if now < self.next_scan || self.claims.values().all(|claim| claim.holder.is_some()) {
            return;
        }
        observer.note_own_holdings();
        for (path, claim) in &mut self.claims {
            claim.holder =
                claim.holder.or_else(|| observer.own_holdings?.holder_of(path, &claim.stamp));
        }
        self.next_scan = now + self.rescan_after;
        self.rescan_after = (2 * self.rescan_after).min(LONGEST_RESCAN);
    }
}

//! Follows the items in progress between two looks, at the cost of one listing, and learns which own process holds each.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::observer::{Observer, Scope};
use crate::layout::Stage;
use crate::model::{ItemId, Leftover, Version};

/// An item whose holder is unknown is looked at again after this, and then ever more seldom.
const FIRST_RESCAN: Duration = Duration::from_millis(200);
const LONGEST_RESCAN: Duration = Duration::from_secs(120);

/// After reading a file of records, the watch rests this many times as long, up to a limit.
const READING_SHARE: u32 = 200;
const LONGEST_REST: Duration = Duration::from_secs(5);

pub(crate) struct Claim {
    pub item: ItemId,
    pub version: Version,
    /// The ctime of its file, when this version was first seen.
    pub changed: SystemTime,
    /// By the monotonic clock.
    pub first_seen: Duration,
    /// The pid of a process below this one that holds it.
    pub holder: Option<u32>,
}

#[derive(Default)]
pub(crate) struct ClaimWatch {
    /// By their `Leftover::key`.
    pub claims: BTreeMap<PathBuf, Claim>,
    next_scan: Duration,
    rescan_after: Duration,
    next_reading: Duration,
    /// In a queue with no folders: how many items had failed at the last reading.
    pub failed: usize,
}

impl ClaimWatch {
    /// `observer` must have `own_holdings`.
    pub fn poll(&mut self, observer: &Observer<'_>, queue: usize) {
        let now = observer.system.monotonic();
        if now < self.next_reading {
            return;
        }
        let current = match observer.run.layout().queues[queue].has_folders() {
            false => self.claims_in_files(observer, queue, now),
            true => claims_in_folder(observer, queue, now),
        };
        let mut before = std::mem::take(&mut self.claims);
        for (key, claim) in current {
            let claim = match before.remove(&key) {
                Some(known) if known.version == claim.version => known,
                // A worker may write to its item, which changes the version but is no new claim.
                Some(known) => Claim { first_seen: known.first_seen, ..claim },
                None => {
                    self.next_scan = now;
                    self.rescan_after = FIRST_RESCAN;
                    claim
                }
            };
            self.claims.insert(key, claim);
        }
        if now < self.next_scan || self.claims.values().all(|claim| claim.holder.is_some()) {
            return;
        }
        observer.note_own_holdings();
        for (path, claim) in &mut self.claims {
            claim.holder =
                claim.holder.or_else(|| observer.own_holdings?.holder_of(path, &claim.version));
        }
        self.next_scan = now + self.rescan_after;
        self.rescan_after = (2 * self.rescan_after).min(LONGEST_RESCAN);
    }

    fn claims_in_files(
        &mut self,
        observer: &Observer<'_>,
        queue: usize,
        now: Duration,
    ) -> Vec<(PathBuf, Claim)> {
        let queue_state = observer.read(Scope::Everything);
        self.next_reading =
            now + ((observer.system.monotonic() - now) * READING_SHARE).min(LONGEST_REST);
        self.failed = queue_state.queues[queue]
            .at(Stage::Failed)
            .map(|folder| folder.readable_items().len())
            .sum();
        let claim = |found: Leftover| {
            let item = found.claimed_item.clone().filter(|item| item.queue == queue)?;
            Some((
                found.key(),
                Claim {
                    item,
                    version: found.version(),
                    changed: found.stamp.changed,
                    first_seen: now,
                    holder: None,
                },
            ))
        };
        queue_state.leftovers.into_iter().filter_map(claim).collect()
    }
}

fn claims_in_folder(observer: &Observer<'_>, index: usize, now: Duration) -> Vec<(PathBuf, Claim)> {
    let Observer { system, run, .. } = *observer;
    let queue = &run.layout().queues[index];
    let Some(folder) = queue.target(Stage::InProgress) else { return Vec::new() };
    let is_item = |name: &OsStr| queue.items.matches(name) && queue.unparked(name).is_none();
    let entries = system.entries(&run.path().join(folder), is_item).required().unwrap_or_default();
    let claims = entries.iter().filter_map(|entry| {
        let path = folder.join(entry.name);
        let stamp = *system.stamp(&run.path().join(&path)).present()?;
        let item = ItemId::of(run.layout(), index, entry.name);
        Some((
            path,
            Claim {
                item,
                version: Version::File(stamp),
                changed: stamp.changed,
                first_seen: now,
                holder: None,
            },
        ))
    });
    claims.collect()
}

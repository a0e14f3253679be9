//! The items and locks that a keeper has seen its own workers hold.
//!
//! If other workers may be hidden, only these are known to be free after a worker dies.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::layout::{Family, Role};
use crate::model::{Leftover, OwnerFacts, Run, RunProcesses, Version};
use crate::sys::Stamp;

#[derive(Default)]
pub(crate) struct OwnHoldings {
    held: Mutex<HashMap<PathBuf, Holding>>,
    /// Workers that count as its own although they are not its children.
    adopted: Vec<u32>,
}

struct Holding {
    version: Version,
    pid: u32,
    is_certain: bool,
}

impl OwnHoldings {
    pub fn with_adopted(adopted: Vec<u32>) -> Self {
        Self { adopted, ..Self::default() }
    }

    /// The own process that certainly holds this claim of the item.
    pub fn holder_of(&self, key: &Path, version: &Version) -> Option<u32> {
        self.lock()
            .get(key)
            .filter(|holding| holding.is_certain && holding.version == *version)
            .map(|holding| holding.pid)
    }

    /// For an item that a hidden task of an own worker has recorded as its own.
    pub fn add(&self, path: PathBuf, stamp: Stamp) {
        self.lock()
            .insert(path, Holding { version: Version::File(stamp), pid: 0, is_certain: true });
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<PathBuf, Holding>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `entries` must have been the same before and after the scan that gave `processes`.
    pub(crate) fn note(
        &self,
        run: &Run,
        entries: &[Leftover],
        processes: &RunProcesses,
        facts: &OwnerFacts,
    ) {
        let own_pids: HashSet<u32> = self
            .adopted
            .iter()
            .chain([&facts.host.doctor_pid])
            .flat_map(|root| processes.table.descendants(*root))
            .map(|child| child.pid)
            .chain(self.adopted.iter().copied())
            .collect();
        let mut holdings = self.lock();
        let mut previous = std::mem::take(&mut *holdings);
        for entry in entries {
            let before =
                previous.remove(&entry.key()).filter(|holding| holding.version == entry.version());
            let holder = certain_holder(run, entry, processes, facts, &own_pids);
            // A failing `mv` briefly names another worker's item, so a command line must be seen
            // twice to count.
            let naming = facts
                .naming
                .get(&entry.path)
                .into_iter()
                .flatten()
                .copied()
                .find(|pid| own_pids.contains(pid));
            let holding =
                |pid, is_certain| Some(Holding { version: entry.version(), pid, is_certain });
            let current = match (before, holder, naming) {
                (Some(before), ..) if before.is_certain => Some(before),
                (_, Some(pid), _) => holding(pid, true),
                (before, _, Some(pid)) => {
                    holding(pid, before.is_some_and(|before| before.pid == pid))
                }
                _ => None,
            };
            holdings.extend(current.map(|holding| (entry.key(), holding)));
        }
    }

    pub(crate) fn among(&self, entries: &[Leftover]) -> HashSet<PathBuf> {
        let was_held = |entry: &&Leftover| self.holder_of(&entry.key(), &entry.version()).is_some();
        entries.iter().filter(was_held).map(Leftover::key).collect()
    }
}

/// Returns the keeper's worker that certainly holds the entry. Being older than a lock is not
/// enough, because the script may still be waiting for it.
fn certain_holder(
    run: &Run,
    entry: &Leftover,
    processes: &RunProcesses,
    facts: &OwnerFacts,
    own_pids: &HashSet<u32>,
) -> Option<u32> {
    // A pid from another namespace may happen to equal that of a younger child of the keeper.
    let named = entry.holders().filter(|holder| holder.other_host.is_none()).filter_map(|holder| {
        let process = processes.table.get(holder.pid?)?;
        (!process.started_clearly_after(holder.changed)).then_some(process.pid)
    });
    let lock_holder = facts.kernel_locks.get(&entry.path).and_then(|lock| lock.as_ref().ok()?.pid);
    let openers = facts.open_files.by.get(&entry.path).filter(|_| entry.family != Family::Lock);
    let mut queue_locks = run.layout().queues.iter().filter_map(|queue| queue.lock.as_ref());
    let is_the_queue_lock = queue_locks.next().is_some_and(|lock| lock.path() == entry.path)
        && queue_locks.next().is_none();
    // A claim changes the counters only while it holds the queue's lock.
    let members = processes.members.iter().filter(|member| match member.role {
        Role::Claimer if is_the_queue_lock => {
            processes.below(member.process.pid).any(|below| below.role == Role::Writer)
        }
        _ => member.item.as_ref() == Some(&entry.path),
    });
    let mut pids = named
        .chain(lock_holder)
        .chain(openers.into_iter().flatten().copied())
        .chain(members.map(|member| member.process.pid));
    pids.find(|pid| own_pids.contains(pid))
}

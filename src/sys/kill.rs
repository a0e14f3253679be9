//! Kills process trees. Start times are compared, so a reused pid is never signalled.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::processes::{Process, ProcessTable, Scan};
use super::{scan, signals};

/// How long to wait for killed processes to exit.
/// A process in uninterruptible sleep may outlast it.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);

/// Kills `roots`, the processes that `more` finds in each scan, and all their descendants.
/// With `grace`, they first get SIGTERM and that long to exit. Returns the surviving pids.
pub fn end_trees(
    roots: Vec<Process>,
    mut more: impl FnMut(&ProcessTable) -> Vec<Process>,
    grace: Option<Duration>,
) -> Vec<u32> {
    let mut known = roots;
    let mut survivors = || -> Vec<u32> {
        let table = scan::processes(Scan::All);
        known.extend(more(&table));
        known = with_descendants(&table, &known);
        known.iter().map(|process| process.pid).collect()
    };
    let mut running = survivors();
    if let Some(grace) = grace {
        // Send SIGTERM only once, so that children started for clean-up can finish.
        running.iter().for_each(|pid| signals::terminate(*pid));
        let deadline = Instant::now() + grace;
        while !running.is_empty() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(20));
            running = survivors();
        }
    }
    // SIGSTOP all before killing any, so that none can fork or react to another's death.
    let mut stopped = HashSet::new();
    let deadline = Instant::now() + KILL_TIMEOUT;
    while !running.is_empty() && Instant::now() < deadline {
        if running.iter().all(|pid| stopped.contains(pid)) {
            running.iter().for_each(|pid| signals::kill(*pid));
            std::thread::sleep(Duration::from_millis(2));
        } else {
            running.iter().for_each(|pid| signals::stop(*pid));
            stopped.extend(running);
        }
        running = survivors();
    }
    running.iter().for_each(|pid| signals::kill(*pid));
    running
}

/// Kills a child's process group.
/// If the child is still running, also kills descendants that have left the group.
pub fn kill_child(leader: u32, is_running: bool) {
    if is_running {
        end_trees(Vec::new(), |table| Vec::from_iter(table.get(leader).cloned()), None);
    }
    signals::kill_group(leader);
}

fn with_descendants(table: &ProcessTable, known: &[Process]) -> Vec<Process> {
    let still_there =
        known.iter().filter_map(|old| table.get(old.pid).filter(|now| now.is_same_as(old)));
    let mut seen = HashSet::new();
    let trees = still_there
        .flat_map(|process| std::iter::once(process).chain(table.descendants(process.pid)));
    trees.filter(|process| seen.insert(process.pid)).cloned().collect()
}

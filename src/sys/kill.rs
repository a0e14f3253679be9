//! Ends process trees. A signal goes only to a pid that still has the same process.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::processes::{Process, ProcessTable, Scan};
use super::{scan, signals};

/// How long killed processes get to disappear. One in an uninterruptible call may stay.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);

/// Ends `roots`, the processes that `more` finds in each scan, and all their descendants.
/// With a `grace`, they first get TERM and that much time. Returns the pids that survive.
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
        // Only once, so that what a process starts in order to clean up can finish.
        running.iter().for_each(|pid| signals::terminate(*pid));
        let deadline = Instant::now() + grace;
        while !running.is_empty() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(20));
            running = survivors();
        }
    }
    // All are stopped before any is killed, so that none can fork away, or react to another's end.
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

/// Kills a child that leads its own process group, with that group.
/// If it still runs, that includes descendants that have left the group.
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

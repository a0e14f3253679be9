//! The processes that a pid in a lock or a record may mean.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::sys::{Process, ProcessIdentity, ProcessTable};

/// Who has a pid now.
#[derive(Debug, Clone, Copy)]
pub(crate) struct CurrentPid<'a> {
    pub process: Option<&'a Process>,
    pub start_ticks: Option<u64>,
    /// Whether a process has the pid although the table lacks it, as another user's may.
    pub is_unlisted: bool,
}

/// Whether a process is one of the run's workers, stands in it, names a path in it, or has a file in it open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WorksOnRun {
    Yes,
    /// Some of that is hidden; or nothing shows, but its container has the run mounted.
    Unknown,
    No,
}

#[derive(Debug, Clone)]
pub(crate) struct Candidate {
    /// Its pid as the doctor sees it.
    pub pid: u32,
    pub identity: ProcessIdentity,
    pub works_on_run: WorksOnRun,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct PidFacts {
    /// The process that has each pid here.
    pub here: HashMap<u32, Candidate>,
    /// Those that have it inside their containers.
    pub in_containers: HashMap<u32, Vec<Candidate>>,
    /// Pids that live although the table lacks them, as another user's may.
    pub unlisted: HashSet<u32>,
    /// For each entry, the processes in containers that have its pid and can reach it through their own root.
    pub reaching: HashMap<PathBuf, Vec<u32>>,
}

impl Candidate {
    pub fn current<'a>(&self, table: &'a ProcessTable) -> CurrentPid<'a> {
        CurrentPid {
            process: table.get(self.pid),
            start_ticks: self.identity.start_ticks,
            is_unlisted: false,
        }
    }
}

impl PidFacts {
    pub fn current<'a>(&self, table: &'a ProcessTable, pid: u32) -> CurrentPid<'a> {
        let unused = CurrentPid {
            process: None,
            start_ticks: None,
            is_unlisted: self.unlisted.contains(&pid),
        };
        self.here.get(&pid).map_or(unused, |candidate| candidate.current(table))
    }

    pub fn reaches(&self, pid: u32, entry: &Path) -> bool {
        self.reaching.get(entry).is_some_and(|pids| pids.contains(&pid))
    }

    pub fn inside_containers(&self, pid: u32) -> &[Candidate] {
        self.in_containers.get(&pid).map_or(&[], Vec::as_slice)
    }
}

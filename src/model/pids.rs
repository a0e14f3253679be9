//! The processes that a pid in a lock or a worker record may refer to.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::sys::{Process, ProcessIdentity, ProcessTable};

/// The process that currently has a pid.
#[derive(Debug, Clone, Copy)]
pub(crate) struct CurrentPid<'a> {
    pub process: Option<&'a Process>,
    pub start_ticks: Option<u64>,
    /// Whether the pid exists but is hidden from the process table, as another user's process may
    /// be.
    pub is_unlisted: bool,
}

/// Whether a process works on the run: it is one of the run's workers, or its working directory, an
/// argument or an open file is in the run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WorksOnRun {
    Yes,
    /// Some of those facts are hidden, or the only sign is that the process's container mounts the
    /// run.
    Unknown,
    No,
}

#[derive(Debug, Clone)]
pub(crate) struct Candidate {
    /// The pid in the doctor's pid namespace.
    pub pid: u32,
    pub identity: ProcessIdentity,
    pub works_on_run: WorksOnRun,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct PidFacts {
    /// The process with each pid in the doctor's pid namespace.
    pub here: HashMap<u32, Candidate>,
    /// The processes that have each pid inside their containers.
    pub in_containers: HashMap<u32, Vec<Candidate>>,
    /// Pids that exist but are hidden from the process table, as another user's may be.
    pub unlisted: HashSet<u32>,
    /// For each entry, the processes in containers that have its pid and can access it through
    /// their own root directory.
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

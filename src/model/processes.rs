//! The processes that work on a run.

use std::path::PathBuf;
use std::sync::Arc;

use crate::layout::Role;
use crate::sys::{Process, ProcessTable};

/// A process that works on the run.
#[derive(Debug, Clone)]
pub(crate) struct RunProcess {
    pub process: Process,
    /// Its place among the layout's `workers`.
    pub kind: usize,
    pub role: Role,
    /// The queue item that it names, from the run's folder.
    pub item: Option<PathBuf>,
    /// False if its folder is hidden or its path cannot be followed, so that it only may be this run's.
    pub is_certain: bool,
    /// The pids of the members above it, nearest first.
    pub above: Vec<u32>,
}

#[derive(Debug, Default, Clone)]
pub(crate) struct RunProcesses {
    pub table: Arc<ProcessTable>,
    pub members: Vec<RunProcess>,
    pub unplaced: Vec<UnplacedScript>,
}

/// A process that runs a worker's script, and neither names a run nor stands in one.
#[derive(Debug, Clone)]
pub(crate) struct UnplacedScript {
    pub process: Process,
    /// Its place among the layout's `workers`.
    pub kind: usize,
}

impl RunProcesses {
    /// With no run, no process is a member.
    pub fn of_no_run(table: Arc<ProcessTable>) -> Self {
        Self { table, ..Self::default() }
    }

    pub fn member(&self, pid: u32) -> Option<&RunProcess> {
        self.members.iter().find(|member| member.process.pid == pid)
    }

    pub fn below(&self, pid: u32) -> impl Iterator<Item = &RunProcess> {
        self.members.iter().filter(move |member| member.above.contains(&pid))
    }
}

//! The processes that work on a run.

use std::path::PathBuf;
use std::sync::Arc;

use crate::layout::Role;
use crate::sys::{Process, ProcessTable};

/// A process that works on the run.
#[derive(Debug, Clone)]
pub(crate) struct RunProcess {
    pub process: Process,
    /// The index into the layout's `workers`.
    pub kind: usize,
    pub role: Role,
    /// The queue item on its command line, relative to the run.
    pub item: Option<PathBuf>,
    /// False if the process may belong to another run, because its working directory is hidden or
    /// its path cannot be resolved.
    pub is_certain: bool,
    /// The pids of its ancestors that also work on the run, nearest first.
    pub above: Vec<u32>,
}

#[derive(Debug, Default, Clone)]
pub(crate) struct RunProcesses {
    pub table: Arc<ProcessTable>,
    pub members: Vec<RunProcess>,
    pub unplaced: Vec<UnplacedScript>,
}

/// A process that runs a worker's script, but whose arguments and working directory show no run.
#[derive(Debug, Clone)]
pub(crate) struct UnplacedScript {
    pub process: Process,
    /// The index into the layout's `workers`.
    pub kind: usize,
}

impl RunProcesses {
    /// A process table with no run, and so with no members.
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

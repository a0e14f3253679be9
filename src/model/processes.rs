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
}

impl RunProcesses {
    pub fn member(&self, pid: u32) -> Option<&RunProcess> {
        self.members.iter().find(|member| member.process.pid == pid)
    }

    pub fn below(&self, pid: u32) -> impl Iterator<Item = &RunProcess> {
        self.members.iter().filter(move |member| member.above.contains(&pid))
    }
}

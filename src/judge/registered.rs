//! Whether the process of a registered worker is still there.

use std::collections::HashSet;
use std::time::SystemTime;

use crate::model::{Presence, ProcessId, Registration};
use crate::sys::{Host, Process, ProcessTable};

/// What the doctor can see of this host's processes.
#[derive(Clone, Copy)]
pub(crate) struct Sight<'a> {
    pub host: &'a Host,
    pub table: &'a ProcessTable,
    /// Pids that live although the table lacks them.
    pub unlisted: &'a HashSet<u32>,
}

impl<'a> Sight<'a> {
    /// The worker's own process or its wrapper, if that runs here.
    pub fn find(self, worker: &Registration, id: Option<ProcessId>) -> Option<&'a Process> {
        id.filter(|_| worker.is_on(self.host))?.find(self.table)
    }

    pub fn presence(self, worker: &Registration) -> Presence {
        let runs = |id| self.find(worker, id).is_some();
        match (worker.ended_at, worker.process.filter(|_| worker.is_on(self.host))) {
            (Some(_), _) => Presence::Gone(worker.exit_code.map_or_else(
                || "it has ended".to_owned(),
                |code| format!("it exited with {code}"),
            )),
            _ if runs(worker.process) || runs(worker.wrapper) => Presence::Running,
            (_, Some(id)) if !self.unlisted.contains(&id.pid) => {
                Presence::Gone(format!("pid {} is gone", id.pid))
            }
            _ => Presence::Unchecked,
        }
    }

    pub fn is_alive(self, worker: &Registration, now: SystemTime) -> bool {
        match self.presence(worker) {
            Presence::Running => true,
            Presence::Unchecked => worker.is_beating(now),
            Presence::Gone(_) => false,
        }
    }
}

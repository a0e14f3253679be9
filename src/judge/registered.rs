//! Whether the process of a registered worker is still there.

use std::time::SystemTime;

use crate::model::{Candidate, PidFacts, Presence, ProcessId, Registration, Tie};
use crate::sys::{Host, Process, ProcessTable};

/// What the doctor can see of this host's processes.
#[derive(Clone, Copy)]
pub(crate) struct Sight<'a> {
    pub host: &'a Host,
    pub table: &'a ProcessTable,
    pub pids: &'a PidFacts,
    pub now: SystemTime,
}

impl<'a> Sight<'a> {
    /// What became of the worker's own process or of its wrapper, with that process if it runs.
    pub fn trace(
        self,
        worker: &Registration,
        id: Option<ProcessId>,
    ) -> (Presence, Option<&'a Process>) {
        let Some(id) = id else { return (Presence::Unchecked, None) };
        let (pid, is_beating) = (id.pid, worker.is_beating(self.now));
        let running = |candidate: &Candidate| (Presence::Running, self.table.get(candidate.pid));
        let is_it = |candidate: &&Candidate| {
            id.start_ticks.is_some() && candidate.identity.start_ticks == id.start_ticks
        };
        let same_boot =
            worker.boot_id.as_ref().zip(self.host.boot_id.as_ref()).map(|(then, now)| then == now);
        let presence = match (same_boot, worker.is_on(self.host), self.pids.here.get(&pid)) {
            (Some(true), false, _) if worker.pid_namespace != self.host.pid_namespace => {
                if let Some(candidate) = self.pids.inside_containers(pid).iter().find(is_it) {
                    return running(candidate);
                }
                // Clones of a virtual machine share a boot id, and only their names differ.
                let sees_it = self.host.sees_into_containers()
                    && self.table.is_complete()
                    && (worker.host == self.host.name || !is_beating);
                if sees_it && id.start_ticks.is_some() {
                    Presence::Gone(format!("pid {pid} of its container is gone"))
                } else {
                    Presence::Unchecked
                }
            }
            (_, false, _) => Presence::Unchecked,
            // Another host may have this one's name.
            (Some(false), ..) if is_beating => Presence::Unchecked,
            (Some(false), ..) => Presence::Gone("its host has restarted".to_owned()),
            (.., None)
                if self.pids.unlisted.contains(&pid) || self.table.iter().next().is_none() =>
            {
                Presence::Unchecked
            }
            (.., None) => Presence::Gone(format!("pid {pid} is gone")),
            (.., Some(candidate)) if is_it(&candidate) => return running(candidate),
            (.., Some(candidate)) => {
                let has_ticks =
                    id.start_ticks.is_some() && candidate.identity.start_ticks.is_some();
                let has_its_time =
                    self.table.get(pid).is_some_and(|process| process.started_at(id.started_at.0));
                match (has_ticks, candidate.tie == Tie::Tied) {
                    (false, is_tied) if has_its_time || is_tied => return running(candidate),
                    (true, false) if !is_beating => {
                        Presence::Gone(format!("pid {pid} now belongs to another process"))
                    }
                    _ => Presence::Doubtful(format!(
                        "pid {pid} lives, but with another start time: it was reused, or the clock has stepped"
                    )),
                }
            }
        };
        (presence, None)
    }

    /// It is gone only if its process and its wrapper both are.
    pub fn presence(self, worker: &Registration) -> Presence {
        if worker.ended_at.is_some() {
            return Presence::Gone(worker.exit_code.map_or_else(
                || "it has ended".to_owned(),
                |code| format!("it exited with {code}"),
            ));
        }
        match (
            self.trace(worker, worker.process).0,
            worker.wrapper.map(|id| self.trace(worker, Some(id)).0),
        ) {
            (_, Some(Presence::Running)) => Presence::Running,
            (Presence::Gone(_), Some(wrapper @ (Presence::Doubtful(_) | Presence::Unchecked))) => {
                wrapper
            }
            (process, _) => process,
        }
    }
}

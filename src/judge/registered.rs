//! Decides whether the process of a registered worker is still running.

use std::time::SystemTime;

use super::pid::{PidRecord, PidVerdict, judge_pid};
use crate::model::{PidFacts, ProcessId, ProcessLiveness, Registration, WorksOnRun};
use crate::sys::{Host, Process, ProcessTable};

/// What the doctor can see of this host's processes.
#[derive(Clone, Copy)]
pub(crate) struct ProcessView<'a> {
    pub host: &'a Host,
    pub table: &'a ProcessTable,
    pub pids: &'a PidFacts,
    pub now: SystemTime,
}

impl<'a> ProcessView<'a> {
    /// The liveness of `id`, which is the worker or its wrapper. Also returns the process if it
    /// runs.
    pub fn liveness_of(
        self,
        worker: &Registration,
        id: Option<ProcessId>,
    ) -> (ProcessLiveness, Option<&'a Process>) {
        let Some(id) = id else { return (ProcessLiveness::Unchecked, None) };
        let is_same_boot =
            worker.boot_id.as_ref().zip(self.host.boot_id.as_ref()).map(|(then, now)| then == now);
        if is_same_boot == Some(true) && worker.pid_namespace != self.host.pid_namespace {
            return self.liveness_in_container(worker, id);
        }
        let is_beating = worker.is_beating(self.now);
        // Fresh heartbeats with another boot id come from another host with the same hostname.
        if !worker.is_on(self.host) || (is_same_boot == Some(false) && is_beating) {
            return (ProcessLiveness::Unchecked, None);
        }
        if is_same_boot == Some(false) {
            return (ProcessLiveness::Gone("its host has restarted".to_owned()), None);
        }
        let pid = id.pid;
        let current = self.pids.current(self.table, pid);
        let works_on_run = self
            .pids
            .here
            .get(&pid)
            .is_some_and(|candidate| candidate.works_on_run == WorksOnRun::Yes);
        let status = match judge_pid(PidRecord::Start(id), current) {
            PidVerdict::Same => return (ProcessLiveness::Running, current.process),
            PidVerdict::SeemsReused if works_on_run => {
                return (ProcessLiveness::Running, current.process);
            }
            PidVerdict::Hidden => ProcessLiveness::Unchecked,
            PidVerdict::Ended if self.table.iter().next().is_none() => ProcessLiveness::Unchecked,
            PidVerdict::Ended => ProcessLiveness::Gone(format!("pid {pid} is gone")),
            PidVerdict::Reused if !works_on_run && !is_beating => {
                ProcessLiveness::Gone(format!("pid {pid} now belongs to another process"))
            }
            PidVerdict::Reused | PidVerdict::SeemsReused => ProcessLiveness::Doubtful(format!(
                "pid {pid} is alive, but with another start time: it was reused, or the clock has jumped"
            )),
        };
        (status, None)
    }

    /// The same pid exists in many containers, so only the start ticks identify the process.
    fn liveness_in_container(
        self,
        worker: &Registration,
        id: ProcessId,
    ) -> (ProcessLiveness, Option<&'a Process>) {
        if id.start_ticks.is_none() {
            return (ProcessLiveness::Unchecked, None);
        }
        let mut candidates = self
            .pids
            .inside_containers(id.pid)
            .iter()
            .map(|candidate| candidate.current(self.table));
        if let Some(same) =
            candidates.find(|current| judge_pid(PidRecord::Start(id), *current) == PidVerdict::Same)
        {
            return (ProcessLiveness::Running, same.process);
        }
        // Clones of a virtual machine share a boot id, and differ only in their hostnames.
        let may_be_on_clone = worker.host != self.host.name && worker.is_beating(self.now);
        match self.host.sees_into_containers() && self.table.is_complete() && !may_be_on_clone {
            true => {
                (ProcessLiveness::Gone(format!("pid {} of its container is gone", id.pid)), None)
            }
            false => (ProcessLiveness::Unchecked, None),
        }
    }

    /// A worker is gone only if its process and its wrapper both are.
    pub fn worker_liveness(self, worker: &Registration) -> ProcessLiveness {
        if worker.ended_at.is_some() {
            return ProcessLiveness::Gone(worker.exit_code.map_or_else(
                || "it has ended".to_owned(),
                |code| format!("it exited with {code}"),
            ));
        }
        let (process, _) = self.liveness_of(worker, worker.process);
        let wrapper = worker.wrapper.map(|id| self.liveness_of(worker, Some(id)).0);
        match (process, wrapper) {
            (_, Some(ProcessLiveness::Running)) => ProcessLiveness::Running,
            (
                ProcessLiveness::Gone(_),
                Some(wrapper @ (ProcessLiveness::Doubtful(_) | ProcessLiveness::Unchecked)),
            ) => wrapper,
            (process, _) => process,
        }
    }
}

//! The inputs from which owners are judged, and the answer that one source of evidence gives.

use crate::base::time;
use crate::judge::registered::ProcessView;
use crate::layout::Layout;
use crate::model::{Environment, Options, Owner, OwnerFacts, RunProcesses, shown_command};

pub(crate) struct OwnerJudge<'a> {
    pub layout: &'a Layout,
    pub options: &'a Options,
    pub environment: &'a Environment,
    pub processes: &'a RunProcesses,
    pub facts: &'a OwnerFacts,
}

/// What one source says about an entry's owner.
pub(super) enum Evidence {
    /// The entry has an owner, or may have one.
    MayHaveOwner(Owner),
    /// This source would show an owner, and shows none. The text says what was checked.
    NoOwner(String),
    /// This source cannot be checked here, but others decide. The text says what is unknown.
    Unchecked(String),
    NotApplicable,
}

impl OwnerJudge<'_> {
    pub(super) fn process_view(&self) -> ProcessView<'_> {
        ProcessView {
            host: &self.facts.host,
            table: &self.processes.table,
            pids: &self.facts.pids,
            now: self.facts.now,
        }
    }

    /// The pid with its command and its age, for a message.
    pub(super) fn describe(&self, pid: u32) -> String {
        let Some(process) = self.processes.table.get(pid) else { return format!("pid {pid}") };
        let command = self.environment.secrets.mask(&shown_command(process));
        let age = time::rounded(time::age(process.started, self.facts.now));
        let state = if process.is_suspended { "suspended, started" } else { "started" };
        format!("pid {pid} (`{command}`, {state} {age} ago)")
    }
}

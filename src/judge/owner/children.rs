//! Finds the child of a dead worker, which may go on with its item.

use std::time::Duration;

use super::context::{Evidence, OwnerJudge};
use crate::base::time;
use crate::model::{Leftover, Owner, RunProcess, program_name};
use crate::sys::Process;

/// How much too early the start of a process may be dated.
const EARLY_START: Duration = Duration::from_secs(2);

impl OwnerJudge<'_> {
    /// Only for layouts that count any script, since others name the children of their workers.
    pub(super) fn by_surviving_child(&self, claim: &Leftover) -> Evidence {
        let has_it_open = || {
            let names = claim.record.is_none().then(|| claim.names(self.layout))?;
            let pids = names.iter().find_map(|path| self.facts.open_files.by.get(path))?;
            Some(format!("{} has its item open", self.describe(pids[0])))
        };
        let may_be_its_child = |member: &&RunProcess| {
            let Process { pid, started, .. } = member.process;
            // An older one may be the worker's parent. A record has no date, but pids rise.
            let follows_holder =
                claim.holders().filter_map(|holder| holder.pid).all(|holder| holder < pid);
            let is_younger = match claim.record.is_some() && claim.names_a_pid() {
                true => follows_holder,
                false if claim.stamp.changed <= started => true,
                false => follows_holder && time::age(started, claim.stamp.changed) <= EARLY_START,
            };
            self.layout.workers[member.kind].any_script
                && is_younger
                && self.has_lost_its_parent(member)
        };
        let by_script = || {
            let child = self.processes.members.iter().find(may_be_its_child)?;
            Some(format!(
                "{} has outlived its parent, which may have been the owner",
                self.describe(child.process.pid)
            ))
        };
        let is_asked = claim.is_claim() && self.layout.counts_any_script();
        let sign = is_asked.then(|| has_it_open().or_else(by_script)).flatten();
        sign.map_or(Evidence::NotApplicable, |sign| Evidence::MayHaveOwner(Owner::Live(sign)))
    }

    fn has_lost_its_parent(&self, member: &RunProcess) -> bool {
        let parent = self.processes.table.ancestors(&member.process).next();
        parent.is_none_or(|parent| {
            let program = parent.arguments.first().map(|first| program_name(first));
            parent.pid == 1 || program.as_deref() == Some("systemd")
        })
    }
}

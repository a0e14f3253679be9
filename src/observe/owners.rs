//! What may show who owns a lock, a claimed item or a draft.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use super::Observer;
use super::store::Store;
use crate::judge;
use crate::layout::Family;
use crate::model::{Leftover, OwnerFacts, QueueState, RecentLog, RunProcesses, WorkerRecord};
use crate::sys::{ProcessTable, System};

impl Observer<'_> {
    /// `processes` must come from a scan that was made after `found` were found.
    pub fn owner_facts(
        &self,
        queue_state: &QueueState,
        found: &[Leftover],
        processes: &RunProcesses,
    ) -> OwnerFacts {
        let (system, run, now) = (self.system, self.run, self.system.now());
        if found.is_empty() {
            return OwnerFacts::none(now);
        }
        let claims = found.iter().filter(|found| found.family == Family::Claim);
        let window =
            claims.map(|claim| judge::stale_after(run.layout(), self.options, claim)).max();
        let items =
            found.iter().chain(&queue_state.leftovers).filter(|found| found.family != Family::Lock);
        let paths: HashSet<_> =
            items.flat_map(|item| [item.path.clone(), item.own_path()]).collect();
        let records = Store::in_run(run.path()).all::<WorkerRecord>(system);
        let holders = found.iter().filter_map(|found| found.holder.present()?.pid);
        let kept_open =
            |found: &Leftover| found.rule(run.layout()).is_some_and(|rule| rule.owner.has_it_open);
        OwnerFacts {
            host: system.host(),
            naming: processes.naming(system, run, &paths),
            opened_by: (crate::sys::SHOWS_OPEN_FILES && found.iter().any(kept_open))
                .then(|| self.opened_by(&processes.table)),
            log: window.map_or_else(
                || Ok(RecentLog::default()),
                |window| RecentLog::read(system, run, queue_state, now, window),
            ),
            unlisted: unlisted_pids(
                system,
                &processes.table,
                holders.chain(WorkerRecord::pids(&records)),
            ),
            records,
            ..OwnerFacts::none(now)
        }
    }

    fn opened_by(&self, table: &ProcessTable) -> HashMap<PathBuf, u32> {
        let doctor = self.system.host().doctor_pid;
        let others = table.iter().map(|process| process.pid).filter(|pid| *pid != doctor);
        let open = others.flat_map(|pid| {
            let files = self.system.open_files(pid).into_iter().flatten();
            files.filter_map(move |file| {
                Some((file.strip_prefix(self.run.path()).ok()?.to_owned(), pid))
            })
        });
        open.collect()
    }
}

/// Those of `pids` that live although the table lacks them, as another user's may.
pub(crate) fn unlisted_pids(
    system: &dyn System,
    table: &ProcessTable,
    pids: impl Iterator<Item = u32>,
) -> HashSet<u32> {
    pids.filter(|pid| table.lacks(*pid) && system.has_process(*pid)).collect()
}

//! What may show who owns a lock, a claimed item or a draft.

use std::collections::HashSet;

use super::Observer;
use super::locator::Locator;
use super::store::Store;
use crate::judge;
use crate::layout::Family;
use crate::model::{
    Leftover, OpenFiles, OwnerFacts, PidFacts, QueueState, RecentLog, RunProcesses, WorkerRecord,
};
use crate::sys::ProcessTable;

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
        OwnerFacts {
            host: system.host(),
            naming: processes.naming(system, run, &paths),
            open_files: self.open_files(found, &processes.table),
            log: window.map_or_else(
                || Ok(RecentLog::default()),
                |window| RecentLog::read(system, run, queue_state, now, window),
            ),
            pids: PidFacts::read(
                system,
                Some(run),
                processes,
                holders.chain(WorkerRecord::pids(&records)).collect(),
            ),
            records,
            waiver: self.waiver.clone(),
            ..OwnerFacts::none(now)
        }
    }

    /// For the entries whose rules say that their owners keep them open.
    fn open_files(&self, found: &[Leftover], table: &ProcessTable) -> OpenFiles {
        let kept_open = found.iter().filter(|found| {
            found.rule(self.run.layout()).is_some_and(|rule| rule.owner.has_it_open)
        });
        let (names, mut open) =
            (kept_open.map(Leftover::name).collect::<HashSet<_>>(), OpenFiles::default());
        let (locator, doctor) =
            (Locator::new(self.system, self.run), self.system.host().doctor_pid);
        for process in table.iter().filter(|process| !names.is_empty() && process.pid != doctor) {
            let Some(files) = self.system.open_files(process.pid) else {
                open.some_are_hidden = true;
                continue;
            };
            open.some_are_shown = true;
            let files = files
                .iter()
                .filter(|file| file.file_name().is_some_and(|name| names.contains(name)));
            open.by.extend(files.filter_map(|file| {
                Some((locator.place_of_link(process, file)?.path, process.pid))
            }));
        }
        open
    }
}

//! Gathers evidence of who owns a lock, a claimed item or a draft.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::base::{Fact, ReadError, Unreadable};
use crate::judge;
use crate::layout::Family;
use crate::model::{
    FileInUse, Leftover, OpenFiles, OwnerFacts, PidFacts, QueueState, RecentLog, RunProcesses,
    WorkerRecord,
};
use crate::observe::observer::Observer;
use crate::observe::processes::users::users_of;
use crate::observe::records::store::Store;
use crate::observe::walk::matches::{Matches, matching};
use crate::sys::{FileKind, KernelLock, ProcessTable, Symlink};

/// The files that each rule's `works_with` matches.
type WorkedWith = HashMap<(Family, usize), Vec<Matches>>;

impl Observer<'_> {
    /// `processes` must come from a scan taken after the leftovers in `found` were read.
    pub fn owner_facts(
        &self,
        queue_state: &QueueState,
        found: &[Leftover],
        processes: &RunProcesses,
    ) -> OwnerFacts {
        let system = self.system;
        let run = self.run;
        let now = self.system.now();
        if found.is_empty() {
            return OwnerFacts::none(now);
        }
        let claims = found.iter().filter(|found| found.family == Family::Claim);
        let window =
            claims.map(|claim| judge::stale_after(run.layout(), self.options, claim)).max();
        let items =
            found.iter().chain(&queue_state.leftovers).filter(|found| found.record.is_none());
        let paths: HashSet<_> = items.flat_map(|item| item.names(run.layout())).collect();
        let records = Store::in_run(system, run.path()).all::<WorkerRecord>(system);
        let holders = found.iter().flat_map(Leftover::holders).filter_map(|holder| holder.pid);
        let worked_with = self.files_worked_with(found);
        let open_files = self.open_files(found, &worked_with, &processes.table);
        OwnerFacts {
            host: system.host(),
            folders_modified: self.folders_modified(found),
            shared_devices: self.shared_devices(found),
            held_by_own_workers: self
                .own_holdings
                .map(|holdings| holdings.among(found))
                .unwrap_or_default(),
            naming: processes.naming(system, run, &paths),
            files_in_use: self.files_in_use(&worked_with, &open_files),
            kernel_locks: self.kernel_locks(found, &open_files),
            open_files,
            log: window.map_or_else(
                || Ok(RecentLog::default()),
                |window| RecentLog::read(system, run, queue_state, now, window),
            ),
            pids: PidFacts::read(
                system,
                Some(run),
                processes,
                holders.chain(WorkerRecord::pids(&records)).collect(),
            )
            .with_reach(system, run, found),
            records,
            skip_minimum_age: self.skip_minimum_age.clone(),
            ..OwnerFacts::none(now)
        }
    }

    fn folders_modified(&self, found: &[Leftover]) -> HashMap<PathBuf, SystemTime> {
        let claims = found.iter().filter(|found| found.family == Family::Claim);
        let modified = |folder: &Path| {
            let stat = self.system.stat(&self.run.path().join(folder), Symlink::Follow).ok()?;
            Some((folder.to_owned(), stat.stamp.modified))
        };
        claims
            .map(Leftover::folder)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .filter_map(modified)
            .collect()
    }

    /// A pattern may reach into a share that is mounted below a local run.
    fn shared_devices(&self, found: &[Leftover]) -> HashMap<u64, String> {
        if self.options.no_shared || self.environment.out_of_sight.is_some() {
            return HashMap::new();
        }
        let folders: HashMap<u64, &Path> =
            found.iter().map(|found| (found.stamp.id.device, found.folder())).collect();
        let kind = |(device, folder)| {
            Some((device, self.system.shared_filesystem(&self.run.path().join(folder))?))
        };
        folders.into_iter().filter_map(kind).collect()
    }

    fn files_worked_with(&self, found: &[Leftover]) -> WorkedWith {
        let rules: HashSet<_> =
            found.iter().filter_map(|found| Some((found.family, found.rule?))).collect();
        let files = |(family, index): (Family, usize)| {
            let patterns = self.run.layout().rules(family)[index].owner.works_with.iter();
            patterns.map(|pattern| matching(self.system, self.run.path(), pattern)).collect()
        };
        rules.into_iter().map(|rule| (rule, files(rule))).collect()
    }

    fn files_in_use(
        &self,
        worked_with: &WorkedWith,
        open: &OpenFiles,
    ) -> HashMap<(Family, usize), Result<FileInUse, Unreadable>> {
        let written = |path: &PathBuf| {
            Some(FileInUse { path: path.clone(), pid: Some(*open.writers.get(path)?) })
        };
        let locked = |path: &PathBuf| {
            let openers = open.by.get(path).map_or(&[][..], Vec::as_slice);
            let lock = Fact::from(self.system.kernel_lock(&self.run.path().join(path), openers));
            let lock =
                lock.optional().map_err(|cause| cause.at(path)).map(Option::flatten).transpose()?;
            Some(lock.map(|lock| FileInUse { path: path.clone(), pid: lock.pid }))
        };
        let in_use = |matches: &[Matches]| {
            let files = || matches.iter().flat_map(|found| &found.paths);
            let unsearched = matches.iter().flat_map(|found| &found.unsearched).cloned().map(Err);
            let by_locks =
                || files().filter_map(locked).chain(unsearched).min_by_key(Result::is_err);
            files().find_map(written).map(Ok).or_else(by_locks)
        };
        worked_with.iter().filter_map(|(rule, files)| Some((*rule, in_use(files)?))).collect()
    }

    fn kernel_locks(
        &self,
        found: &[Leftover],
        open: &OpenFiles,
    ) -> HashMap<PathBuf, Result<KernelLock, ReadError>> {
        let locked = found.iter().filter(|found| {
            found.rule(self.run.layout()).is_some_and(|rule| rule.owner.holds_lock)
        });
        let held = locked.filter_map(|found| {
            let openers = open.by.get(&found.path).map_or(&[][..], Vec::as_slice);
            let lock = self.system.kernel_lock(&self.run.path().join(&found.path), openers);
            Some((found.path.clone(), lock.map_err(ReadError::from).transpose()?))
        });
        held.collect()
    }

    /// Finds the processes that have the entries open, for rules whose owners keep them open or
    /// locked.
    fn open_files(
        &self,
        found: &[Leftover],
        worked_with: &WorkedWith,
        table: &ProcessTable,
    ) -> OpenFiles {
        let kept_open = || {
            found.iter().filter(|found| {
                found
                    .rule(self.run.layout())
                    .is_some_and(|rule| rule.owner.has_it_open || rule.owner.holds_lock)
            })
        };
        let others =
            worked_with.values().flatten().flat_map(|found| &found.paths).map(PathBuf::as_path);
        let layout = self.run.layout();
        let claims = found.iter().filter(|found| {
            found.is_claim() && found.record.is_none() && layout.counts_any_script()
        });
        // In a folder a person's shell may stand.
        let is_a_file =
            |path: &PathBuf| self.system.is(FileKind::File, &self.run.path().join(path));
        let items: Vec<PathBuf> =
            claims.flat_map(|claim| claim.names(layout)).filter(is_a_file).collect();
        let entries = kept_open().map(|found| &found.path).chain(&items).map(PathBuf::as_path);
        users_of(self.system, self.run, table, entries.chain(others))
    }
}

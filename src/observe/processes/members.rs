//! Finds the run's processes by command line and working folder.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::Arc;

use super::callers::callers;
use super::command_line::{is_unplaced, possible_paths, target};
use super::locator::{Location, Locator};
use super::python;
use crate::model::{Run, RunProcess, RunProcesses, UnplacedScript};
use crate::sys::{Process, ProcessTable, System};

impl RunProcesses {
    pub fn of(system: &dyn System, run: &Run, table: Arc<ProcessTable>) -> Self {
        let locator = &Locator::new(system, run);
        let workers = &run.layout().workers;
        let mut found = BTreeMap::new();
        let callers: HashSet<u32> = match run.layout().counts_any_script() {
            true => callers(system, &table).into_iter().map(|process| process.pid).collect(),
            false => HashSet::new(),
        };
        for process in table.iter() {
            let kinds = workers
                .iter()
                .enumerate()
                .filter(|(_, worker)| !(worker.any_script && callers.contains(&process.pid)));
            let mut kinds =
                kinds.filter_map(|(kind, worker)| Some((kind, target(locator, worker, process)?)));
            found.extend(kinds.next().map(|hit| (process.pid, hit)));
        }
        // Count each worker once: a subshell repeats its parent's command line, and `timeout`
        // repeats its agent's.
        let is_duplicate = |process: &Process| {
            let hit = &found[&process.pid];
            let mut parents = table.ancestors(process);
            if workers[hit.0].argument.is_some() {
                parents.any(|parent| found.get(&parent.pid) == Some(hit))
            } else {
                let identical_parent =
                    parents.next().filter(|parent| parent.arguments == process.arguments);
                identical_parent.is_some_and(|parent| found.contains_key(&parent.pid))
            }
        };
        let processes = found.keys().filter_map(|pid| table.get(*pid));
        let processes: Vec<&Process> = processes.filter(|process| !is_duplicate(process)).collect();
        let pids: HashSet<u32> = processes.iter().map(|process| process.pid).collect();
        let member = |process: &Process| {
            let (kind, location) = &found[&process.pid];
            let ancestors = table.ancestors(process).map(|parent| parent.pid);
            RunProcess {
                process: process.clone(),
                kind: *kind,
                role: workers[*kind].role,
                item: run.layout().is_item(&location.path).then(|| location.path.clone()),
                is_certain: location.is_certain,
                above: ancestors.filter(|pid| pids.contains(pid)).collect(),
            }
        };
        let members = processes.into_iter().map(member).collect();
        let unplaced = table.iter().filter(|process| !found.contains_key(&process.pid)).filter_map(
            |process| {
                let kind = workers.iter().position(|worker| {
                    is_unplaced(locator, worker, process)
                        || python::may_be_left_by(locator, &table, worker, process)
                })?;
                Some(UnplacedScript { process: process.clone(), kind })
            },
        );
        let unplaced = unplaced.collect();
        Self { table, members, unplaced }
    }

    /// Maps each of `paths` to the pids of the processes that name it. Omits paths that no process
    /// names.
    pub fn naming(
        &self,
        system: &dyn System,
        run: &Run,
        paths: &HashSet<PathBuf>,
    ) -> HashMap<PathBuf, Vec<u32>> {
        let mut naming: HashMap<PathBuf, Vec<u32>> = HashMap::new();
        if paths.is_empty() {
            return naming;
        }
        let names: HashSet<&OsStr> = paths.iter().filter_map(|path| path.file_name()).collect();
        for member in &self.members {
            if let Some(item) = member.item.as_ref().filter(|item| paths.contains(*item)) {
                naming.entry(item.clone()).or_default().push(member.process.pid);
            }
        }
        let locator = Locator::new(system, run);
        let doctor = system.host().doctor_pid;
        // An item may be a folder.
        let may_lead_in = |path: &&PathBuf| path.iter().any(|name| names.contains(name));
        for process in self.table.iter().filter(|process| process.pid != doctor) {
            let words = process.arguments.iter().flat_map(|argument| possible_paths(run, argument));
            let words: Vec<PathBuf> = words.collect();
            let named = words.iter().filter(may_lead_in);
            let named = named.filter_map(|word| locator.locate(process, word));
            // A person's shell may stand there too.
            let cwd = process.cwd.iter().filter(may_lead_in);
            let cwd = cwd.filter(|_| self.member(process.pid).is_some());
            let cwd = cwd.filter_map(|cwd| locator.locate_link(process, cwd));
            for Location { path, .. } in named.chain(cwd) {
                if let Some(item) = path.ancestors().find(|item| paths.contains(*item)) {
                    naming.entry(item.to_owned()).or_default().push(process.pid);
                }
            }
        }
        naming
    }
}

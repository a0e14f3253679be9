//! Finds the processes that a pid may refer to, and whether they work on the run.

use std::collections::HashSet;

use super::command_line::possible_paths;
use super::locator::Locator;
use crate::model::{Candidate, CurrentPid, Leftover, PidFacts, Run, RunProcesses, WorksOnRun};
use crate::sys::{Process, ProcessTable, System};

impl<'a> CurrentPid<'a> {
    pub fn read(system: &dyn System, table: &'a ProcessTable, pid: u32) -> Self {
        Self {
            process: table.get(pid),
            start_ticks: system.identity(pid).start_ticks,
            is_unlisted: table.lacks(pid) && system.has_process(pid),
        }
    }
}

impl PidFacts {
    /// Without a `run`, every process gets `WorksOnRun::No`.
    pub fn read(
        system: &dyn System,
        run: Option<&Run>,
        processes: &RunProcesses,
        pids: HashSet<u32>,
    ) -> Self {
        let mut facts = Self::default();
        let table = &processes.table;
        if pids.is_empty() {
            return facts;
        }
        let locator = run.map(|run| Locator::new(system, run));
        // A kernel thread has no command line, and is in no container.
        for process in table
            .iter()
            .filter(|process| !process.arguments.is_empty() || pids.contains(&process.pid))
        {
            let identity = system.identity_in(table, process);
            let candidate = || Candidate {
                pid: process.pid,
                identity: identity.clone(),
                works_on_run: locator
                    .as_ref()
                    .map_or(WorksOnRun::No, |locator| works_on_run(locator, processes, process)),
            };
            facts.here.extend(pids.contains(&process.pid).then(|| (process.pid, candidate())));
            for inner in identity.inner_pids.iter().filter(|inner| pids.contains(inner)) {
                facts.in_containers.entry(*inner).or_default().push(candidate());
            }
        }
        facts.unlisted =
            pids.into_iter().filter(|pid| table.lacks(*pid) && system.has_process(*pid)).collect();
        facts
    }

    pub fn with_reach(mut self, system: &dyn System, run: &Run, entries: &[Leftover]) -> Self {
        let locator = Locator::new(system, run);
        for entry in entries {
            let candidates = entry
                .holders()
                .filter_map(|holder| holder.pid)
                .flat_map(|pid| self.inside_containers(pid));
            let pids: Vec<u32> = candidates
                .map(|candidate| candidate.pid)
                .filter(|pid| locator.can_reach(*pid, entry))
                .collect();
            self.reaching.extend((!pids.is_empty()).then(|| (entry.path.clone(), pids)));
        }
        self
    }
}

fn works_on_run(locator: &Locator<'_>, processes: &RunProcesses, process: &Process) -> WorksOnRun {
    // The doctor itself names the run and has it open, and may have reused a dead holder's pid.
    if process.pid == locator.system.host().doctor_pid {
        return WorksOnRun::No;
    }
    if processes.member(process.pid).is_some_and(|member| member.is_certain) {
        return WorksOnRun::Yes;
    }
    let open_files = locator.system.open_files_in(&processes.table, process);
    let links =
        process.cwd.iter().chain(open_files.into_iter().flatten().filter(|file| file.has_root()));
    let words = process.arguments.iter().flat_map(|argument| possible_paths(locator.run, argument));
    let locations = links.filter_map(|link| locator.locate_link(process, link));
    let mut is_uncertain = false;
    for location in locations.chain(words.filter_map(|word| locator.locate(process, &word))) {
        if location.is_certain {
            return WorksOnRun::Yes;
        }
        is_uncertain = true;
    }
    let is_hidden = process.cwd.is_none() && locator.can_reach_run(process);
    if is_uncertain || is_hidden || locator.has_run_mounted(process) {
        WorksOnRun::Unknown
    } else {
        WorksOnRun::No
    }
}

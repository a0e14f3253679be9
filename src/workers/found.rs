//! Finds workers in the process table, without their cooperation.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use foldhash::HashSet;

use crate::base::time::Moment;
use crate::base::{Fact, Unreadable, text};
use crate::layout::{Family, Role};
use crate::model::{
    ObservedWorker, ProcessLiveness, QueueState, RecentLog, Run, RunProcess, RunProcesses,
    WorkerFacts, WorkerRow, WorkerSource,
};
use crate::observe::{Finder, command_line};
use crate::sys::{Listing, Process, ProcessTable, System};

/// How far back the run's log is searched for a worker's last line.
const LOG_WINDOW: Duration = Duration::from_secs(24 * 3600);

/// The maximum depth of an item below its run.
const DEEPEST_ITEM: usize = 4;

fn is_listed(role: Role) -> bool {
    matches!(role, Role::Launcher | Role::Worker | Role::Agent)
}

/// The folders of the runs that have a worker.
pub(super) fn runs_at_work(finder: &Finder, table: &ProcessTable) -> Vec<PathBuf> {
    let mut runs = Vec::new();
    for layout in finder.layouts() {
        for worker in layout.workers.iter().filter(|worker| is_listed(worker.role)) {
            for lead in table.iter().flat_map(|process| command_line::leads(worker, process)) {
                // A path from another process's arguments may be on a hung mount.
                if !crate::sys::answers_at_once(&lead) {
                    continue;
                }
                let mut opened = lead
                    .ancestors()
                    .take(DEEPEST_ITEM + 1)
                    .filter_map(|folder| finder.open(folder).ok());
                runs.extend(
                    opened
                        .find(|run| run.layout().name == layout.name)
                        .map(|run| run.path().to_owned()),
                );
            }
        }
    }
    runs
}

/// A row for each launcher with its agent, and for each agent that has lost its launcher.
pub(super) fn observed(
    system: &dyn System,
    run: &Run,
    processes: &RunProcesses,
    queue_state: &QueueState,
    now: SystemTime,
) -> Vec<ObservedWorker> {
    let is_top = |member: &&RunProcess| {
        let mut above = member.above.iter().filter_map(|pid| processes.member(*pid));
        member.is_certain && is_listed(member.role) && !above.any(|parent| is_listed(parent.role))
    };
    let tops: Vec<&RunProcess> = processes.members.iter().filter(is_top).collect();
    if tops.is_empty() {
        return Vec::new();
    }
    let claims = queue_state
        .leftovers
        .iter()
        .filter(|found| found.family == Family::Claim && found.record.is_none());
    let naming = processes.naming(system, run, &claims.map(|claim| claim.path.clone()).collect());
    let log = RecentLog::read(system, run, queue_state, now, LOG_WINDOW);
    let results = results_of(
        system,
        run,
        naming.keys().chain(processes.members.iter().filter_map(|member| member.item.as_ref())),
    );
    let observation = |top: &RunProcess| {
        let pid = top.process.pid;
        let tree: HashSet<u32> =
            processes.table.descendants(pid).iter().map(|below| below.pid).chain([pid]).collect();
        let named = naming
            .iter()
            .filter(|(_, pids)| pids.iter().any(|pid| tree.contains(pid)))
            .map(|(path, _)| path)
            .min();
        let item = named.or_else(|| {
            std::iter::once(top).chain(processes.below(pid)).find_map(|member| member.item.as_ref())
        });
        let mut evidence =
            WorkerFacts { liveness: ProcessLiveness::Running, ..WorkerFacts::default() };
        evidence.note_activity(Some(top.process.started), "its start");
        note_newest_child(&mut evidence, &processes.table, &top.process);
        match item {
            Some(item) => note_work_on(system, &mut evidence, run, item, &log, &results),
            None if processes.below(pid).all(|below| below.role == Role::Helper) => {
                evidence.resting =
                    Some("it has no item, so it is waiting or backing off".to_owned())
            }
            None => {}
        }
        let kind = run.layout().workers[top.kind].name.clone();
        let row = WorkerRow {
            id: format!("{kind}-{pid}"),
            source: WorkerSource::Process,
            kind,
            task: item.and_then(|item| item.file_name()).map(|name| text::of_path(name.as_ref())),
            pid: Some(pid),
            started_at: Some(Moment(top.process.started)),
            process: Some(top.process.clone()),
            home: Some(run.path().to_owned()),
            ..WorkerRow::default()
        };
        ObservedWorker { row, evidence }
    };
    tops.into_iter().map(observation).collect()
}

pub(super) fn note_newest_child(evidence: &mut WorkerFacts, table: &ProcessTable, top: &Process) {
    let children =
        table.descendants(top.pid).into_iter().filter(|child| child.pid != std::process::id());
    evidence
        .note_activity(children.map(|child| child.started).max(), "the start of its newest child");
}

fn note_work_on(
    system: &dyn System,
    evidence: &mut WorkerFacts,
    run: &Run,
    item: &Path,
    log: &Result<RecentLog, Unreadable>,
    results: &[(PathBuf, Fact<Listing>)],
) {
    let layout = run.layout();
    let name = item.file_name().unwrap_or_default();
    let changed =
        |path: PathBuf| system.stamp(&run.path().join(path)).present().map(|stamp| stamp.changed);
    evidence.note_activity(changed(item.to_owned()), "its claim");
    let Some((index, _)) = item.parent().and_then(|folder| layout.queue_of(folder)) else {
        return;
    };
    let queue = &layout.queues[index];
    match log {
        Ok(log) => {
            evidence.note_activity(log.newest_for(queue.id(name)), "its last line in the log")
        }
        Err(problem) => evidence.unreadable_source = Some(problem.into()),
    }
    for (folder, files) in results {
        if let Fact::Unreadable(cause) = files {
            evidence.unreadable_source = Some(cause.clone().at(folder).into());
        }
        for file in files
            .present()
            .into_iter()
            .flat_map(Listing::iter)
            .filter(|file| queue.id(file.name) == queue.id(name))
        {
            evidence.note_activity(changed(folder.join(file.name)), "its last result");
        }
    }
}

/// Lists each results folder, keeping only the files of these items.
fn results_of<'a>(
    system: &dyn System,
    run: &Run,
    items: impl Iterator<Item = &'a PathBuf>,
) -> Vec<(PathBuf, Fact<Listing>)> {
    let layout = run.layout();
    let names: Vec<_> = items.filter_map(|item| item.file_name()).collect();
    let ids: Vec<HashSet<&[u8]>> = layout
        .queues
        .iter()
        .map(|queue| names.iter().map(|name| queue.id(name)).collect())
        .collect();
    let is_wanted = |file: &OsStr| {
        layout.queues.iter().zip(&ids).any(|(queue, ids)| ids.contains(queue.id(file)))
    };
    let patterns = layout
        .verdicts
        .iter()
        .filter(|_| !names.is_empty())
        .flat_map(|verdicts| [&verdicts.findings, &verdicts.files]);
    let with_files =
        |folder: PathBuf| (folder.clone(), system.entries(&run.path().join(folder), is_wanted));
    patterns.filter_map(|pattern| pattern.folder()).map(with_files).collect()
}

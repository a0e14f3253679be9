//! Finds workers in the process table, without their cooperation.

use std::cell::LazyCell;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};

use crate::base::time::Moment;
use crate::base::{Fact, Unreadable, text};
use crate::layout::{Family, Role};
use crate::model::{
    Leftover, ObservedWorker, ProcessLiveness, QueueState, RecentLog, Run, RunProcess,
    RunProcesses, WorkerFacts, WorkerRow, WorkerSource,
};
use crate::observe::{Finder, command_line, items_untaken_since};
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
    let claims = || queue_state.leftovers.iter().filter(|found| found.is_claim());
    let files = || claims().filter(|claim| claim.record.is_none());
    let naming = processes.naming(system, run, &files().map(|claim| claim.path.clone()).collect());
    let mut holders: Vec<_> =
        claims().flat_map(|claim| claim.holders().map(move |holder| (holder, claim))).collect();
    // Of several items that name one pid, the newest shows its last activity.
    holders.sort_by_key(|(_, claim)| claim.stamp.changed);
    let claim_by_pid: HashMap<u32, &Leftover> = holders
        .into_iter()
        .filter(|(holder, _)| holder.other_host.is_none())
        .filter_map(|(holder, claim)| {
            let process = processes.table.get(holder.pid?)?;
            (!process.started_clearly_after(holder.changed)).then_some((process.pid, claim))
        })
        .collect();
    let newest_unowned = claims()
        .filter(|claim| !claim.names_a_pid() && !naming.contains_key(&claim.path))
        .map(|claim| claim.stamp.changed)
        .max();
    let log = RecentLog::read(system, run, queue_state, now, LOG_WINDOW);
    let results = results_of(
        system,
        run,
        naming
            .keys()
            .chain(claim_by_pid.values().map(|claim| &claim.path))
            .chain(processes.members.iter().filter_map(|member| member.item.as_ref())),
    );
    let untaken_since = LazyCell::new(|| items_untaken_since(system, run, queue_state));
    let observation = |top: &RunProcess| {
        let pid = top.process.pid;
        let tree: HashSet<u32> =
            processes.table.descendants(pid).iter().map(|below| below.pid).chain([pid]).collect();
        let named = naming
            .iter()
            .filter(|(_, pids)| pids.iter().any(|pid| tree.contains(pid)))
            .map(|(path, _)| path)
            .min();
        let recorded = tree
            .iter()
            .filter_map(|pid| claim_by_pid.get(pid))
            .max_by_key(|claim| (claim.stamp.changed, claim.key()));
        let item = named.or(recorded.map(|claim| &claim.path)).or_else(|| {
            std::iter::once(top).chain(processes.below(pid)).find_map(|member| member.item.as_ref())
        });
        let mut evidence =
            WorkerFacts { liveness: ProcessLiveness::Running, ..WorkerFacts::default() };
        evidence.note_activity(Some(top.process.started), "its start");
        note_newest_child(&mut evidence, &processes.table, &top.process);
        let may_hold_unnamed_item = top.role == Role::Worker
            && (!run.layout().shows_claims()
                || newest_unowned
                    .is_some_and(|claimed| !top.process.started_clearly_after(claimed)));
        match item {
            Some(item) => note_work_on(system, &mut evidence, run, item, &log, &results),
            None if may_hold_unnamed_item => {
                evidence.why_silence_proves_nothing =
                    Some("nothing shows whether it holds an item".to_owned())
            }
            None if processes.below(pid).all(|below| below.role == Role::Helper) => {
                evidence.resting =
                    Some("it has no item, so it is waiting or backing off".to_owned());
                evidence.items_untaken_since =
                    untaken_since.map(|since| since.max(top.process.started));
            }
            None => {}
        }
        let kind = run.layout().workers[top.kind].name.clone();
        let row = WorkerRow {
            id: format!("{kind}-{pid}"),
            source: WorkerSource::Process,
            kind,
            task: recorded
                .and_then(|claim| {
                    let marked =
                        claim.claimed_item.as_ref().filter(|_| claim.family == Family::Lock);
                    claim
                        .record
                        .as_ref()
                        .map(|record| &record.name)
                        .or(marked.map(|item| &item.id))
                        .cloned()
                })
                .or_else(|| Some(text::of_path(item?.file_name()?.as_ref()))),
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
        Err(problem) => evidence.why_silence_proves_nothing = Some(problem.into()),
    }
    for (folder, files) in results {
        if let Fact::Unreadable(cause) = files {
            evidence.why_silence_proves_nothing = Some(cause.clone().at(folder).into());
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

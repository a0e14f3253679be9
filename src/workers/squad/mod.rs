//! Squad watch instances: their heartbeat files, logs and process trees.

mod forgotten;
mod heartbeat;
mod logs;
mod programs;
pub(super) mod tasks;

use std::path::Path;
use std::time::SystemTime;

use crate::base::text;
use crate::base::time::{self, Moment};
use crate::judge::PidVerdict;
use crate::model::{
    ObservedWorker, Options, ProcessLiveness, WorkerFacts, WorkerRow, WorkerSource, WorkerState,
    breaker,
};
use crate::sys::{Process, ProcessTable};
use heartbeat::HeartbeatFile;
use logs::Logs;
use programs::{is_node_running, is_watch, runs};

pub(super) use forgotten::forget;

pub(super) fn observed(
    table: &ProcessTable,
    options: &Options,
    now: SystemTime,
) -> Vec<ObservedWorker> {
    let Some(home) = std::env::home_dir() else {
        return Vec::new();
    };
    let files = heartbeat::read_all(&home.join(".squad"));
    let watches: Vec<&Process> =
        files.iter().filter_map(|(_, beat)| beat.as_ref().ok()?.process(table, now)).collect();
    let logs = Logs::find(&home, table, &watches);
    let mut observed: Vec<ObservedWorker> = files
        .iter()
        .filter(|(repo, beat)| {
            !beat.as_ref().is_ok_and(|beat| forgotten::is_forgotten(repo, beat, table))
        })
        .map(|(repo, beat)| match beat {
            Ok(beat) => instance(repo, beat, table, &logs, options, now),
            Err(problem) => unknown(repo, format!("its heartbeat file {problem}"), None),
        })
        .collect();
    for process in table.iter().filter(|process| is_watch(process)) {
        let is_related = |other: &Process| {
            other.pid == process.pid
                || [(process, other), (other, process)].iter().any(|(one, above)| {
                    table.ancestors(one).any(|ancestor| ancestor.pid == above.pid)
                })
        };
        if table.ancestors(process).any(is_watch) || watches.iter().any(|watch| is_related(watch)) {
            continue;
        }
        let repo = process
            .cwd
            .as_deref()
            .and_then(Path::file_name)
            .map(|name| text::of_path(name.as_ref()));
        let repo = repo.filter(|repo| observed.iter().all(|known| known.row.id != *repo));
        let repo = repo.unwrap_or_else(|| format!("watch-{}", process.pid));
        observed.push(unknown(
            &repo,
            "a watch runs, and has no heartbeat file".to_owned(),
            Some(process),
        ));
    }
    for task in tasks::names()
        .into_iter()
        .filter(|task| !files.iter().any(|(repo, _)| tasks::is_for(task, repo)))
    {
        observed.push(unknown(
            &task,
            "it has a scheduled task, and no heartbeat file".to_owned(),
            None,
        ));
    }
    observed
}

fn row(repo: &str, process: Option<&Process>) -> WorkerRow {
    WorkerRow {
        id: repo.to_owned(),
        source: WorkerSource::Squad,
        kind: "squad-watch".to_owned(),
        repo: Some(repo.to_owned()),
        pid: process.map(|process| process.pid),
        started_at: process.map(|process| Moment(process.started)),
        process: process.cloned(),
        ..WorkerRow::default()
    }
}

fn unknown(repo: &str, why: String, process: Option<&Process>) -> ObservedWorker {
    let liveness =
        if process.is_some() { ProcessLiveness::Running } else { ProcessLiveness::Unchecked };
    ObservedWorker {
        row: row(repo, process),
        evidence: WorkerFacts { liveness, unreadable: Some(why), ..WorkerFacts::default() },
    }
}

fn instance(
    repo: &str,
    beat: &HeartbeatFile,
    table: &ProcessTable,
    logs: &Logs,
    options: &Options,
    now: SystemTime,
) -> ObservedWorker {
    let process = beat.process(table, now);
    let is_in_round = beat.status == "running";
    let interval = beat.interval();
    let is_hidden = beat.pid_verdict(table) == PidVerdict::Hidden;
    let mut evidence = WorkerFacts {
        liveness: match process {
            Some(_) => ProcessLiveness::Running,
            None if is_hidden => ProcessLiveness::Unchecked,
            None => ProcessLiveness::Gone(format!("pid {} is gone", beat.pid)),
        },
        heartbeat: Some((beat.last_heartbeat, interval)),
        resting: (!is_in_round).then(|| "it is between rounds".to_owned()),
        floor: match beat.failures {
            breaker::OPENS_AT.. => Some((
                WorkerState::Failing,
                format!("{} rounds in a row have failed", beat.failures),
            )),
            _ => (beat.status == "error")
                .then(|| (WorkerState::Degraded, "its last round failed".to_owned())),
        },
        ..WorkerFacts::default()
    };
    if let Some(watch) = process.filter(|_| is_in_round) {
        // In every kind of install, the agent's name is in its program or script path.
        let is_agent =
            |child: &&Process| runs(child, "copilot") || is_node_running(child, "copilot");
        evidence.agent_is_gone = !table.descendants(watch.pid).iter().any(is_agent);
        let mut unreadable = logs.unlisted.clone();
        let mut last_watch_line = || {
            logs.last_watch_line(repo, now).unwrap_or_else(|problem| {
                unreadable = Some(problem);
                None
            })
        };
        match logs.of(watch, evidence.agent_is_gone, options.stuck_after, now) {
            // `agency` outlives its agent only when it hangs.
            // With no log, use the round's start time.
            Ok(None)
                if evidence.agent_is_gone
                    && table.descendants(watch.pid).iter().any(|child| runs(child, "agency")) =>
            {
                evidence
                    .note_activity(beat.last_run.or(Some(watch.started)), "the start of its round");
                evidence.note_activity(last_watch_line(), "the last line of its own log");
            }
            Ok(None) => {
                // A line of an earlier round says nothing about this one.
                let line = last_watch_line();
                evidence.note_activity(line.and(beat.last_run), "the start of its round");
                evidence.note_activity(line, "the last line of its own log");
            }
            Ok(Some(log)) => {
                evidence.note_activity(Some(log.quiet_since), "its last real log line");
                // An idle log may belong to an earlier round.
                if time::age(log.last_line, now) >= options.slow_after.min(options.stuck_after) {
                    evidence.note_activity(
                        beat.last_run.max(last_watch_line()),
                        "the start of its round",
                    );
                }
            }
            Err(problem) => evidence.unreadable = Some(problem.into()),
        }
        evidence.why_silence_proves_nothing = unreadable.as_ref().map(String::from);
    }
    let row = WorkerRow {
        pid: Some(beat.pid),
        round: beat.round,
        phase: Some(beat.status.clone()),
        started_at: beat.last_run.map(Moment),
        last_heartbeat: Some(Moment(beat.last_heartbeat)),
        interval_s: Some(interval.as_secs_f64()),
        ..row(repo, process)
    };
    ObservedWorker { row, evidence }
}

//! A worker is stuck, or items are pending and no worker takes them.

use super::{Check, Need};
use crate::base::{Severity, text};
use crate::layout::{Family, Layout, Queue};
use crate::model::{
    Activity, Finding, HealthCommand, KeeperState, Outcome, Progress, Snapshot, WorkerEnd,
    WorkerRow, WorkerState, codes,
};

pub(super) struct Workers;

impl Check for Workers {
    fn id(&self) -> &str {
        "workers"
    }

    fn title(&self) -> &str {
        "workers"
    }

    fn good_news(&self) -> &str {
        "no stuck workers"
    }

    fn explanation(&self) -> &str {
        "Looks at: the run's workers, as `health workers --run` lists them. A stuck one is a warning, \
         and so are idle ones beside items that have waited as long. Slow, suspended, failing, crashed and unknown ones are notes, and so are pending items with no worker.\n\
         Why it matters: a run with sound state still stalls when its workers hang or quit early.\n\
         Repair: by hand. `health workers --kill-stuck` ends a stuck worker; `--fix` never does."
    }

    fn applies_to(&self, layout: &Layout) -> bool {
        !layout.workers.is_empty()
    }

    fn needs(&self) -> Option<Need> {
        Some(Need::Workers)
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        let mut outcome: Outcome = snapshot.workers.iter().filter_map(worker_finding).collect();
        outcome.findings.extend(untaken_items_finding(snapshot));
        if let Some(problem) = &snapshot.facts.environment.unlisted_workers {
            outcome.leave_undecided(problem);
        }
        if snapshot.workers.iter().all(|worker| !worker.may_be_running()) {
            let waiting = snapshot
                .queues()
                .filter(|(queue, folders)| snapshot.facts.queue_state.awaits_work(queue, folders));
            outcome.findings.extend(waiting.map(|(queue, folders)| {
                no_worker_finding(snapshot, queue, folders.takeable(queue).count())
            }));
        }
        outcome
    }
}

fn worker_finding(worker: &WorkerRow) -> Option<Finding> {
    let (code, condition) = match (worker.activity, worker.state) {
        _ if worker.end() == Some(WorkerEnd::GivenUp) => (codes::WORKER_GIVEN_UP, "was given up"),
        _ if worker.has_ended_badly() => (codes::WORKER_CRASHED, "has crashed"),
        (_, WorkerState::Terminated) => return None,
        (Activity::Suspended, _) => (codes::WORKER_SUSPENDED, "is suspended"),
        _ if worker.is_stuck => (codes::WORKER_STUCK, "is stuck"),
        (_, WorkerState::Failing) => (codes::WORKER_FAILING, "keeps failing"),
        (Activity::Slow, _) => (codes::WORKER_SLOW, "is slow"),
        (Activity::Unknown, _) => (codes::WORKER_UNKNOWN, "cannot be judged"),
        _ => return None,
    };
    let task = worker.task.as_ref().map_or_else(String::new, |task| format!(" on {task}"));
    let finding =
        code.finding(format!("worker {} {condition}{task}", worker.id)).cause(&worker.evidence);
    if let Some(command) = worker.resume_command() {
        let severity = if worker.is_stuck { Severity::Warn } else { code.severity };
        return Some(Finding { severity, ..finding }.advice_to_run("resume it", Some(command)));
    }
    if worker.has_ended_badly() {
        let forget = HealthCommand::ForgetWorker(worker.id.clone());
        return Some(finding.advice_to_use("once you have dealt with it, forget it", Some(forget)));
    }
    let show_command = Some(HealthCommand::ShowWorker(worker.id.clone()));
    Some(match code.severity {
        Severity::Warn => finding
            .advice_to_use("look at it; with --kill-stuck the same command ends it", show_command),
        _ => finding,
    })
}

/// One finding for all, since they wait for the same thing.
fn untaken_items_finding(snapshot: &Snapshot) -> Option<Finding> {
    let idle: Vec<&WorkerRow> =
        snapshot.workers.iter().filter(|worker| worker.leaves_items_waiting).collect();
    let oldest = idle.iter().min_by_key(|worker| worker.started_at)?;
    let ids: Vec<&str> = idle.iter().map(|worker| worker.id.as_str()).collect();
    let message = format!("no worker takes an item; idle: {}", text::listed(&ids));
    let advice = match snapshot.leftovers(Family::Lock).max_by_key(|lock| lock.age) {
        Some(lock) => format!(
            "see whether they wait for {}. If its holder is dead, stop them and run `health recover`",
            lock.found.shown()
        ),
        None => "see what they wait for. If it is a dead worker's lock, give that a rule under `locks` in the layout".to_owned(),
    };
    Some(codes::ITEMS_NOT_TAKEN.finding(message).cause(&oldest.evidence).advice(advice))
}

fn no_worker_finding(snapshot: &Snapshot, queue: &Queue, pending: usize) -> Finding {
    let presence = if snapshot.facts.environment.out_of_sight.is_some() {
        "is visible from here"
    } else {
        "is running"
    };
    let message =
        format!("{} pending, and no worker {presence}", text::counted(pending, &queue.noun));
    let finding = codes::NO_WORKER.finding(message);
    let progress = Progress::of(&snapshot.facts.queue_state);
    let has_lost_its_keeper =
        progress.is_some_and(|items| super::keeper::finding(snapshot, &items).is_some());
    let stopped = snapshot
        .facts
        .keeper
        .status
        .as_ref()
        .filter(|status| status.report.state == KeeperState::Stopped);
    let keep_again = stopped.and_then(|status| super::keeper::keep_again(snapshot, status));
    match snapshot.start_command(queue) {
        _ if snapshot.facts.keeper.is_alive => {
            finding.cause("`health keep` looks after the run; `health log` shows why it waits")
        }
        _ if has_lost_its_keeper => finding.cause("its keeper has given up, or was killed"),
        _ if snapshot.has_failed() || snapshot.is_waiting() => {
            finding.cause("the pipeline's own status says that the run has failed or is waiting")
        }
        _ if keep_again.is_some() => {
            finding.advice_to_use("its keeper was stopped; start a new one", keep_again)
        }
        Ok(command) => finding.advice_to_run("start a worker", Some(command)),
        Err(cause) if queue.start.is_some() => {
            finding.advice(format!("start a worker. Its command cannot be shown, as {cause}"))
        }
        Err(_) => finding.advice("start a worker"),
    }
}

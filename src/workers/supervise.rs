//! Escalation for a stuck worker: nudge, escalate, terminate. Each pass takes at most one step.

use std::time::Duration;

use super::record::record_action;
use super::{Selection, restart};
use crate::base::{Error, json, text, time};
use crate::model::{
    Activity, Escalation, EventKind, Options, Registration, WorkerAction, WorkerListing,
    WorkerRecord, WorkerRow, WorkerSource, WorkerState,
};
use crate::observe::{Store, secrets_of};
use crate::repairs::Consent;
use crate::sys::{child, clock, real};

const HOOK_LIMIT: Duration = Duration::from_secs(60);

pub(crate) struct Supervisor<'a> {
    pub on_nudge: Option<&'a str>,
    pub on_escalate: Option<&'a str>,
    pub kills: bool,
    /// How long a worker has to recover after a step.
    pub step_after: Duration,
    /// Called with a line about each worker that still has time.
    pub on_wait: &'a dyn Fn(&str),
}

impl Supervisor<'_> {
    pub fn pass(
        &self,
        listing: WorkerListing,
        selection: &Selection,
        options: &Options,
        consent: Consent<'_>,
    ) -> Result<(WorkerListing, Vec<WorkerAction>), Error> {
        let mut actions = Vec::new();
        let mut to_kill = Vec::new();
        for row in &listing.workers {
            let has_no_process = row.source == WorkerSource::Registered && row.pid.is_none();
            let is_stuck = row.state == WorkerState::Stuck
                || (row.activity == Activity::Stuck && row.is_stuck)
                || (has_no_process && row.is_stuck);
            if let Some(left) = self.time_to_recover(row).filter(|_| is_stuck) {
                (self.on_wait)(&format!(
                    "{} has {} more to recover before the next step",
                    row.id,
                    time::rounded(left)
                ));
                continue;
            }
            match (is_stuck, row.escalation) {
                (true, Escalation::None) => {
                    actions.push(take_step(row, EventKind::Nudge, self.on_nudge, |record| {
                        record.escalation = Escalation::Nudged;
                        record.nudges += 1;
                    })?)
                }
                (true, Escalation::Nudged) => {
                    actions.push(take_step(row, EventKind::Escalate, self.on_escalate, |record| {
                        record.escalation = Escalation::Escalated;
                        record.escalations += 1;
                    })?)
                }
                (true, Escalation::Escalated) if has_no_process => {
                    actions.push(declare_failing_or_terminated(row))
                }
                (true, Escalation::Escalated) => to_kill.push(row),
                (false, Escalation::Nudged | Escalation::Escalated)
                    if row.state == WorkerState::Healthy && row.activity != Activity::Unknown =>
                {
                    Store::at(row.home.as_deref())?
                        .update(&row.id, |record: &mut WorkerRecord| {
                            record.escalation = Escalation::None
                        })?;
                }
                (false, _) => {}
            }
        }
        if self.kills {
            actions.extend(restart::kill_and_restart(&to_kill, selection, options, consent)?);
        }
        Ok((
            if actions.is_empty() { listing } else { WorkerListing::of(selection, options) },
            actions,
        ))
    }

    fn time_to_recover(&self, row: &WorkerRow) -> Option<Duration> {
        let last_step = row.last_step.filter(|_| row.escalation != Escalation::None)?;
        let waited = time::distance(last_step.0, clock::now().0);
        self.step_after.checked_sub(waited).filter(|left| !left.is_zero())
    }
}

/// A worker without a pid cannot be killed, so it is declared failing, and on the next pass
/// terminated.
fn declare_failing_or_terminated(row: &WorkerRow) -> WorkerAction {
    let (state, event) = match row.state {
        WorkerState::Failing => (WorkerState::Terminated, EventKind::Terminate),
        _ => (WorkerState::Failing, EventKind::Transition),
    };
    let detail = format!(
        "from {} to {}, as it has no pid and stays quiet: {}",
        json::word(row.state),
        json::word(state),
        row.evidence
    );
    record_action(row, event, detail, |record| {
        let has_progressed = |worker: &Registration| Some(worker.last_progress) > row.last_activity;
        if let Some(worker) = record.registration.as_mut().filter(|worker| !has_progressed(worker))
        {
            worker.declared = Some(state);
            worker.is_given_up = state == WorkerState::Terminated;
        }
    })
}

fn take_step(
    row: &WorkerRow,
    event: EventKind,
    hook: Option<&str>,
    note: fn(&mut WorkerRecord),
) -> Result<WorkerAction, Error> {
    let mut detail = row.evidence.clone();
    if let Some(hook) = hook {
        let mut command = child::shell(hook);
        command.envs(
            hook_variables(row, event)
                .map(|(name, value)| (format!("HEALTH_{name}"), value.replace('\0', ""))),
        );
        let finished = child::run(command, HOOK_LIMIT)?;
        if let Some(failure) = finished.ending.failure() {
            let words = text::last_lines(&finished.stderr.text(), &secrets_of(real(), None));
            let colon = if words.is_empty() { "" } else { ": " };
            detail += &format!("; the hook {failure}{colon}{words}");
        }
    }
    Ok(record_action(row, event, detail, note))
}

/// The hook's environment.
/// Passing these as variables keeps names and log text out of the command line.
fn hook_variables(row: &WorkerRow, event: EventKind) -> [(&'static str, String); 10] {
    [
        ("EVENT", json::word(event)),
        ("WORKER_ID", row.id.clone()),
        ("WORKER_SOURCE", json::word(row.source)),
        ("WORKER_PID", row.pid.map(|pid| pid.to_string()).unwrap_or_default()),
        ("WORKER_HOST", row.host.clone()),
        ("WORKER_TASK", row.task.clone().unwrap_or_default()),
        ("WORKER_STATE", json::word(row.state)),
        ("WORKER_EVIDENCE", row.evidence.clone()),
        ("WORKER_LAST_ACTIVITY", row.last_activity.map(String::from).unwrap_or_default()),
        ("RUN", row.run_path.clone().unwrap_or_default()),
    ]
}

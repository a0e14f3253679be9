//! Restarts killed and dead workers that have a known restart method.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Selection;
use super::record::record_action;
use super::squad::tasks;
use crate::base::{Error, text};
use crate::judge::{NextStart, RestartPolicy};
use crate::model::breaker::{self, Circuit};
use crate::model::{
    Activity, EventKind, KEPT_KIND, Options, Run, WorkerAction, WorkerListing, WorkerRow,
    WorkerSource,
};
use crate::observe::{Store, Stored};
use crate::repairs::Consent;
use crate::sys::{child, interrupt, real};

/// The command line of an `exec --restart`.
/// Kept in the user's store, because the doctor never executes anything stored inside a run.
#[derive(Serialize, Deserialize)]
pub(super) struct RestartCommand {
    pub arguments: Vec<OsString>,
    pub folder: OsString,
}

impl Stored for RestartCommand {
    const FOLDER: &str = "restarts";
    const EXPIRES: bool = false;
}

pub(super) fn restart_key(run: Option<&Path>, id: &str) -> String {
    format!("{id} {}", run.map(text::of_path).unwrap_or_default())
}

pub(crate) fn kill_and_restart(
    rows: &[&WorkerRow],
    selection: &Selection,
    options: &Options,
    consent: Consent<'_>,
) -> Result<Vec<WorkerAction>, Error> {
    selection.run.iter().try_for_each(Run::require_trust)?;
    let mut actions = super::kill::kill_stuck(rows, selection, options, consent)?;
    // If a signal interrupts the restarts, still report the kills.
    match interrupt::check()
        .and_then(|()| restart_dead(&WorkerListing::of(selection, options).workers, consent))
    {
        Err(Error::Interrupted(_)) if !actions.is_empty() => {}
        restarted => actions.extend(restarted?),
    }
    for row in rows {
        let is = |action: &WorkerAction, event| action.id == row.id && action.event == event;
        if !actions.iter().any(|action| is(action, EventKind::Restart))
            && let Some(kill) = actions.iter_mut().find(|action| is(action, EventKind::Terminate))
        {
            kill.detail += &format!(". {}", why_not_restarted(row));
        }
    }
    Ok(actions)
}

fn why_not_restarted(row: &WorkerRow) -> &'static str {
    match row.source {
        _ if row.kind == KEPT_KIND => "It was not restarted: that is up to the run's keeper",
        WorkerSource::Squad => "It was not restarted: it has no scheduled task",
        WorkerSource::Process => {
            "It was not restarted: `health keep` and `health recover --workers` start a run's workers"
        }
        _ if !row.restarts => {
            "It was not restarted: its command is known only under `health workers exec --restart`"
        }
        _ if !breaker_allows_restart(row) => "It was not restarted: its breaker is open",
        _ if row.lost_its_wrapper => "It was not restarted: its command is no longer stored",
        _ => "Its `exec --restart` starts it again",
    }
}

/// Skips workers whose `exec --restart` wrapper is alive, since the wrapper restarts them.
fn restart_dead(rows: &[WorkerRow], consent: Consent<'_>) -> Result<Vec<WorkerAction>, Error> {
    let dead =
        rows.iter().filter(|row| row.activity == Activity::Dead && breaker_allows_restart(row));
    let restarts: Vec<(&WorkerRow, RestartMethod)> =
        dead.filter_map(|row| Some((row, RestartMethod::of(row)?))).collect();
    if !restarts.is_empty() {
        consent(
            &restarts.iter().map(|(row, _)| format!("start {} again", row.id)).collect::<Vec<_>>(),
        )?;
    }
    let actions = restarts.into_iter().map(|(row, method)| {
        let detail = method.start().map_or_else(
            |cause| format!("could not start it: {cause}"),
            |()| "started it again".to_owned(),
        );
        record_action(row, EventKind::Restart, detail, |_| ())
    });
    Ok(actions.collect())
}

/// The dead wrapper's circuit breaker still applies.
fn breaker_allows_restart(row: &WorkerRow) -> bool {
    row.breaker.as_ref().is_none_or(|view| {
        match RestartPolicy::of_worker(breaker::COOLDOWN).next_start(view.failures) {
            NextStart::Soon => true,
            NextStart::AfterCooldown => view.state != Circuit::Open,
            NextStart::Never => false,
        }
    })
}

enum RestartMethod {
    Exec(RestartCommand),
    ScheduledTask(String),
}

impl RestartMethod {
    fn of(row: &WorkerRow) -> Option<Self> {
        if row.source == WorkerSource::Squad {
            return tasks::task_of(&row.id).map(Self::ScheduledTask);
        }
        let restart = Store::at(None)
            .ok()
            .filter(|_| row.lost_its_wrapper)?
            .get(real(), &restart_key(row.home.as_deref(), &row.id));
        restart.required().ok().map(Self::Exec)
    }

    fn start(self) -> Result<(), Error> {
        let restart = match self {
            Self::ScheduledTask(task) => return tasks::start(&task),
            Self::Exec(restart) => restart,
        };
        let mut command = Command::new(
            std::env::current_exe().map_err(|error| Error::Failed(error.to_string()))?,
        );
        command.args(restart.arguments).current_dir(PathBuf::from(restart.folder));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        child::lead_new_group(&mut command);
        let mut child = command.spawn().map_err(|error| Error::Failed(error.to_string()))?;
        // Long enough for the new wrapper to register, or to fail at startup.
        std::thread::sleep(Duration::from_millis(500));
        match child.try_wait() {
            Ok(Some(status)) if !status.success() => Err(Error::Failed(status.to_string())),
            _ => {
                std::thread::spawn(move || child.wait());
                Ok(())
            }
        }
    }
}

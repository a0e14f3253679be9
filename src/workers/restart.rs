//! Kills stuck workers, and starts the killed and the dead again where a way is known.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::record::Record;
use super::squad::tasks;
use super::store::{Store, Stored};
use super::{Activity, Listing, Row, Selection, Source};
use crate::base::text;
use crate::repairs::Consent;
use crate::sys::processes::Table;
use crate::sys::{interrupt, signals};
use crate::{Error, Options};

const GRACE: Duration = Duration::from_secs(5);

/// How an `exec --restart` was called. It lies in the user's own store and never in a run, since
/// nothing from inside a run is executed.
#[derive(Serialize, Deserialize)]
pub(super) struct Recipe {
    pub arguments: Vec<OsString>,
    pub folder: OsString,
}

impl Stored for Recipe {
    const FOLDER: &str = "restarts";
    const EXPIRES: bool = false;
}

pub(super) fn recipe_key(run: Option<&Path>, id: &str) -> String {
    format!("{id} {}", run.map(text::of_path).unwrap_or_default())
}

/// One thing that was done to a worker.
#[derive(Debug, Serialize)]
pub(crate) struct Deed {
    pub id: String,
    pub event: &'static str,
    pub detail: String,
}

/// Writes the deed into the worker's history. A store that fails does not undo the deed.
pub(super) fn recorded(
    row: &Row,
    event: &'static str,
    mut detail: String,
    also: impl FnOnce(&mut Record),
) -> Deed {
    let written = Store::at(row.home.as_deref()).and_then(|store| {
        store.make_known();
        store.update(&row.id, |record: &mut Record| {
            record.log(event, &detail);
            also(record);
        })
    });
    if let Err(error) = written {
        detail += &format!(" (not recorded: {error})");
    }
    Deed { id: row.id.clone(), event, detail }
}

/// Stuck by the evidence, and not only by declaration; and with a process on this host.
fn is_killable(row: &Row) -> bool {
    row.activity == Activity::Stuck && row.process.is_some()
}

pub(crate) fn kill_and_restart(
    rows: &[&Row],
    selection: &Selection,
    options: &Options,
    consent: Consent<'_>,
) -> Result<Vec<Deed>, Error> {
    let mut deeds = kill_stuck(rows, selection, options, consent)?;
    deeds.extend(restart_dead(&Listing::of(selection, options).workers, consent)?);
    Ok(deeds)
}

/// Counts down, looks again, and ends the trees of those that are still stuck.
fn kill_stuck(
    stuck: &[&Row],
    selection: &Selection,
    options: &Options,
    consent: Consent<'_>,
) -> Result<Vec<Deed>, Error> {
    let stuck: Vec<&&Row> = stuck.iter().filter(|row| is_killable(row)).collect();
    if stuck.is_empty() {
        return Ok(Vec::new());
    }
    let plan = stuck.iter().map(|row| {
        format!(
            "end {} (pid {}) and its children: {}",
            row.id,
            row.pid.unwrap_or_default(),
            row.evidence
        )
    });
    consent(&plan.collect::<Vec<_>>())?;
    let mut deeds = Vec::new();
    for judged in stuck {
        // Ending one tree takes seconds, so each worker gets a look of its own.
        let again =
            Listing::of(&Selection { id: Some(judged.id.clone()), ..selection.clone() }, options);
        let is_same = |row: &&Row| {
            row.process
                .as_ref()
                .zip(judged.process.as_ref())
                .is_some_and(|(now, then)| now.pid == then.pid && now.is_same_as(then.started))
        };
        deeds.push(match again.workers.iter().find(is_same).filter(|row| is_killable(row)) {
            Some(row) => terminate(row),
            None => Deed {
                id: judged.id.clone(),
                event: "spare",
                detail: "it is no longer stuck".to_owned(),
            },
        });
        interrupt::check()?;
    }
    Ok(deeds)
}

fn terminate(row: &Row) -> Deed {
    let _shield = interrupt::Shield::raise();
    let (top, table) = (row.process.as_ref().expect("it is killable"), Table::scan());
    let is_above_us = table
        .get(std::process::id())
        .is_some_and(|own| table.ancestors(own).any(|above| above.pid == top.pid));
    if top.pid <= 1 || is_above_us {
        return Deed {
            id: row.id.clone(),
            event: "spare",
            detail: "this command runs inside its process tree".to_owned(),
        };
    }
    match &signals::end_tree(top, GRACE)[..] {
        [] => recorded(
            row,
            "terminate",
            format!("ended pid {} and its children: {}", top.pid, row.evidence),
            |record| record.rung = 0,
        ),
        left => {
            recorded(row, "terminate", format!("could not end pid {}", text::listed(left)), |_| ())
        }
    }
}

/// An `exec --restart` that is still there restarts its command by itself.
fn restart_dead(rows: &[Row], consent: Consent<'_>) -> Result<Vec<Deed>, Error> {
    let dead = rows.iter().filter(|row| row.activity == Activity::Dead);
    let ways: Vec<(&Row, Way)> = dead.filter_map(|row| Some((row, Way::of(row)?))).collect();
    if !ways.is_empty() {
        consent(
            &ways.iter().map(|(row, _)| format!("start {} again", row.id)).collect::<Vec<_>>(),
        )?;
    }
    let deeds = ways.into_iter().map(|(row, way)| {
        let detail = way.start().map_or_else(
            |cause| format!("could not start it: {cause}"),
            |()| "started it again".to_owned(),
        );
        recorded(row, "restart", detail, |_| ())
    });
    Ok(deeds.collect())
}

enum Way {
    Exec(Recipe),
    ScheduledTask(String),
}

impl Way {
    fn of(row: &Row) -> Option<Self> {
        if row.source == Source::Squad {
            return tasks::task_of(&row.id).map(Self::ScheduledTask);
        }
        let recipe = Store::at(None)
            .ok()
            .filter(|_| row.lost_its_wrapper)?
            .get(&recipe_key(row.home.as_deref(), &row.id));
        recipe.required().ok().map(Self::Exec)
    }

    fn start(self) -> Result<(), String> {
        let recipe = match self {
            Self::ScheduledTask(task) => return tasks::start(&task),
            Self::Exec(recipe) => recipe,
        };
        let mut command = Command::new(std::env::current_exe().map_err(|error| error.to_string())?);
        command.args(recipe.arguments).current_dir(PathBuf::from(recipe.folder));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.spawn().map_err(|error| error.to_string())?;
        // It registers in this time, or shows that it cannot start.
        std::thread::sleep(Duration::from_millis(500));
        match child.try_wait() {
            Ok(Some(status)) if !status.success() => Err(status.to_string()),
            _ => {
                std::thread::spawn(move || child.wait());
                Ok(())
            }
        }
    }
}

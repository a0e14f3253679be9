//! The commands of `health workers` that read or write one record.

use std::io::IsTerminal;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Common, QuietLimits};
use crate::base::{Error, json, text, time};
use crate::doctor::workers::{self, Selection};
use crate::model::breaker::Circuit;
use crate::model::{
    EventKind, HeartbeatUpdate, ProcessId, Registration, SCHEMA_VERSION, WorkerState,
};
use crate::render;
use crate::render::table::table;

impl Common {
    fn confirm(&self, id: &str, event: EventKind, line: String) -> Result<u8, Error> {
        self.confirm_with(id, event, line, [])
    }

    /// `fields` go into the JSON document.
    fn confirm_with<const N: usize>(
        &self,
        id: &str,
        event: EventKind,
        line: String,
        fields: [(&str, Value); N],
    ) -> Result<u8, Error> {
        let mut document = json!({"schema_version": SCHEMA_VERSION, "id": id, "event": event});
        fields.into_iter().for_each(|(name, value)| document[name] = value);
        self.style.print(&document, || match line.is_empty() {
            true => line,
            false => format!("{}\n", text::escaped(&line)),
        })?;
        Ok(0)
    }
}

#[derive(clap::Args)]
pub(super) struct Register {
    /// Any text of up to 1024 bytes
    #[arg(long, visible_alias = "agent-id", value_parser = super::name)]
    id: String,
    /// What it works on. With --run, an item's name or id keeps that item from being an orphan
    #[arg(long, visible_alias = "task-id", value_name = "ID", value_parser = super::short_text)]
    task: Option<String>,
    /// What kind of worker it is
    #[arg(long, default_value = "worker", value_parser = super::name)]
    kind: String,
    /// Its process on this host. Without it, liveness is judged by heartbeats alone
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pid: Option<u32>,
    /// The time between its heartbeats
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = super::interval)]
    interval: Duration,
    #[command(flatten)]
    common: Common,
}

impl Register {
    pub fn run(&self) -> Result<u8, Error> {
        let worker = Registration {
            task: self.task.clone(),
            process: self.pid.map(ProcessId::of),
            ..Registration::new(&self.kind, self.interval)
        };
        let state = workers::register(&self.common.selection()?, &self.id, worker)?;
        let line = format!(
            "Registered {}: {}, with a heartbeat every {}.",
            self.id,
            json::word(state),
            time::exact(self.interval)
        );
        let fields = [("state", json!(state)), ("interval_s", json!(self.interval.as_secs_f64()))];
        self.common.confirm_with(&self.id, EventKind::Register, line, fields)
    }
}

#[derive(clap::Args)]
pub(super) struct Heartbeat {
    /// The id that it registered with
    #[arg(long, visible_alias = "agent-id")]
    id: String,
    /// What it works on now; empty for nothing
    #[arg(long, visible_alias = "task-id", value_name = "ID", value_parser = super::short_text)]
    task: Option<String>,
    /// What it is doing
    #[arg(long, value_name = "TEXT", value_parser = super::short_text)]
    phase: Option<String>,
    /// How far it is. Once this is given, only a change counts as progress
    #[arg(long, value_name = "0-100", value_parser = clap::value_parser!(u8).range(..=100))]
    progress: Option<u8>,
    #[command(flatten)]
    common: Common,
}

impl Heartbeat {
    pub fn run(&self) -> Result<u8, Error> {
        let update = HeartbeatUpdate {
            task: self.task.clone(),
            phase: self.phase.clone(),
            progress: self.progress,
        };
        let worker = workers::heartbeat(&self.common.selection()?, &self.id, update)?;
        let last = worker.last_heartbeat.0;
        let next = last.checked_add(worker.interval()).unwrap_or(last);
        // A script's log would get a line for each heartbeat.
        let line = match std::io::stdout().is_terminal() {
            true => format!(
                "The next heartbeat is expected in {}, at {}.",
                time::exact(worker.interval()),
                time::local(next)
            ),
            false => String::new(),
        };
        let fields = [("next_heartbeat", json!(time::utc(next)))];
        self.common.confirm_with(&self.id, EventKind::Heartbeat, line, fields)
    }
}

#[derive(clap::Args)]
pub(super) struct Transition {
    /// The id that it registered with
    #[arg(long, visible_alias = "agent-id")]
    id: String,
    /// The next state down, or healthy
    #[arg(value_enum, ignore_case = true)]
    state: WorkerState,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    quiet_limits: QuietLimits,
}

impl Transition {
    pub fn run(&self) -> Result<u8, Error> {
        let options = self.quiet_limits.applied_to(self.common.setup.options()?);
        let from = workers::transition(&self.common.selection()?, &options, &self.id, self.state)?;
        self.common.confirm(
            &self.id,
            EventKind::Transition,
            format!("{}: {} → {}", self.id, json::word(from), json::word(self.state)),
        )
    }
}

#[derive(clap::Args)]
#[command(mut_args(super::super::judging::without(&["config", "shared", "no_shared"])))]
pub(super) struct Finish {
    /// The id that it registered with
    #[arg(long, visible_alias = "agent-id")]
    id: String,
    /// Record the worker as failed
    #[arg(long)]
    failed: bool,
    #[command(flatten)]
    common: Common,
}

impl Finish {
    pub fn run(&self) -> Result<u8, Error> {
        workers::finish(&self.common.selection()?, &self.id, self.failed)?;
        self.common.confirm(
            &self.id,
            EventKind::Exit,
            format!("{} has {}.", self.id, if self.failed { "failed" } else { "finished" }),
        )
    }
}

#[derive(clap::Args)]
pub(super) struct Forget {
    /// A worker's id, a breaker's name, or a watch's repo
    #[arg(long, visible_alias = "agent-id")]
    id: String,
    #[command(flatten)]
    common: Common,
}

impl Forget {
    pub fn run(&self) -> Result<u8, Error> {
        workers::forget(&self.common.selection()?, &self.id)?;
        self.common.confirm(&self.id, EventKind::Forget, format!("Forgot {}.", self.id))
    }
}

#[derive(clap::Args)]
pub(super) struct History {
    /// Only this worker's
    #[arg(long, visible_alias = "agent-id")]
    id: Option<String>,
    /// How many of the newest events to show
    #[arg(long, value_name = "N", default_value = "10")]
    limit: usize,
    #[command(flatten)]
    common: Common,
}

impl History {
    pub fn run(&self) -> Result<u8, Error> {
        let selection = Selection { id: self.id.clone(), ..self.common.selection()? };
        let events = workers::history(&selection, &mut crate::cli::output::note)?;
        let newest = &events[events.len().saturating_sub(self.limit)..];
        let listed: Vec<_> = newest.iter().map(|workers::HistoryEntry { id, event, .. }| json!({"at": event.at, "id": id, "event": event.event, "detail": event.detail})).collect();
        self.common.style.print(
            &json!({"schema_version": SCHEMA_VERSION, "history": listed}),
            || {
                let lines = newest.iter().map(|workers::HistoryEntry { id, event, .. }| {
                    [
                        time::utc(event.at.0),
                        id.clone(),
                        json::word(event.event),
                        event.detail.clone(),
                    ]
                });
                table(["TIME", "WORKER", "EVENT", "DETAIL"], lines)
            },
        )?;
        Ok(0)
    }
}

#[derive(clap::Args)]
pub(super) struct Breakers {
    /// Record a result. A breaker opens at 3 failures in a row, and is half open after 60 s
    #[arg(long, num_args = 2, value_names = ["NAME", "ok|fail"], value_parser = super::name, action = clap::ArgAction::Set)]
    record: Vec<String>,
    /// Drop this breaker
    #[arg(long, value_name = "NAME", conflicts_with = "record")]
    forget: Option<String>,
    #[command(flatten)]
    common: Common,
}

impl Breakers {
    pub fn run(&self) -> Result<u8, Error> {
        let selection = self.common.selection()?;
        if let Some(name) = &self.forget {
            workers::forget_breaker(&selection, name)?;
            return self.common.confirm(name, EventKind::Forget, format!("Forgot {name}."));
        }
        match &self.record[..] {
            [name, result] if result == "ok" || result == "fail" => {
                workers::record_on_breaker(&selection, name, result == "ok")?
            }
            [_, result] => {
                return Err(Error::Usage(format!(
                    "a result is `ok` or `fail`, and not `{result}`"
                )));
            }
            _ => {}
        }
        let mut views = workers::breakers(&selection, crate::cli::output::note);
        views.retain(|view| self.record.first().is_none_or(|recorded| *recorded == view.name));
        self.common
            .style
            .print(&json!({"schema_version": SCHEMA_VERSION, "breakers": views}), || {
                render::workers::breakers(&views)
            })?;
        Ok((self.record.is_empty() && views.iter().any(|view| view.state == Circuit::Open)).into())
    }
}

//! `health workers exec`

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use super::{Common, list};
use crate::base::{Error, text};
use crate::cli::output;
use crate::doctor::workers::{self, Exec, Selection};
use crate::model::{Options, Registration, WorkerListing};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The worker's id [default: the program's name and a pid]
    #[arg(long, visible_alias = "agent-id", value_parser = super::name)]
    id: Option<String>,
    /// What it works on
    #[arg(long, visible_alias = "task-id", value_name = "ID", value_parser = super::short_text)]
    task: Option<String>,
    /// What kind of worker it is
    #[arg(long, default_value = "exec", value_parser = super::name)]
    kind: String,
    /// The time between heartbeats
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = super::interval)]
    interval: Duration,
    /// Start it again after a failure, and with --run while that run has pending items
    #[arg(long)]
    restart: bool,
    /// With --restart: how long its breaker stays open
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = super::interval)]
    cooldown: Duration,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    common: Common,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let selection = arguments.common.selection()?;
    let style = &arguments.common.style;
    let program = Path::new(&arguments.command[0]).file_stem().unwrap_or_default();
    let started_by = std::env::var("HEALTH_WORKER_ID").ok().filter(|id| super::name(id).is_ok());
    // Tasks on several hosts can have the same pid.
    let prefix = started_by.as_ref().map(|id| format!("{id}.")).unwrap_or_default();
    let id = arguments.id.clone().unwrap_or_else(|| {
        format!("{prefix}{}-{}", text::of_path(program.as_ref()), std::process::id())
    });
    let mut own_arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    if arguments.id.is_none() {
        // Insert the id after `workers exec`, so that a restart keeps it.
        own_arguments.insert(2, format!("--id={id}").into());
    }
    let code = workers::exec(Exec {
        id: id.clone(),
        run: selection.run.clone(),
        command: &arguments.command,
        registration: Registration {
            task: arguments.task.clone(),
            restarts: arguments.restart,
            started_by,
            ..Registration::new(&arguments.kind, arguments.interval)
        },
        cooldown: arguments.cooldown,
        own_arguments,
        tell: if style.quiet { |_| () } else { output::note },
    })?;
    if style.json {
        let listing =
            WorkerListing::of(&Selection { id: Some(id), ..selection }, &Options::default());
        match list::print(style, &listing, &[], false) {
            // The signal was forwarded to the command, so return the command's exit code.
            Ok(_) | Err(Error::Interrupted(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(code)
}

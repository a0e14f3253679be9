//! `health workers`

mod exec;
mod list;
mod records;
mod supervise;

use std::path::PathBuf;

use super::interval;
use super::judging::QuietLimits;
use super::output::Style;
use super::target::Setup;
use crate::base::Error;
use crate::doctor::workers::Selection;

const MAX_TEXT_BYTES: usize = 1024;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
#[command(
    after_help = "Exit codes: 0; 1 if a worker is slow or degraded; 2 if one is stuck, failing, crashed or given up; 5 if a store cannot be read."
)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    list: list::Arguments,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a worker known, so that it can send heartbeats
    Register(records::Register),
    /// Say that a worker is alive, and how far it is
    Heartbeat(records::Heartbeat),
    /// Run a command as a worker: send its heartbeats, forward signals, and record its exit
    Exec(exec::Arguments),
    /// Declare a registered worker's state
    Transition(records::Transition),
    /// Record a registered worker's clean or failed end
    Finish(records::Finish),
    /// Drop a worker's record or a breaker, or hide a dead squad watch
    Forget(records::Forget),
    /// Show nudges, escalations, restarts and other events
    History(records::History),
    /// List the circuit breakers (exit 1 while one is open), or record a result on one
    Breakers(records::Breakers),
    /// Take each stuck worker one step further: nudge, escalate, terminate
    Supervise(supervise::Arguments),
}

// The flags that all `workers` commands share.
#[derive(clap::Args)]
#[command(mut_arg("no_shared", |flag| flag.hide(true)))]
struct Common {
    /// The run that the workers belong to. Their records are in its folder
    #[arg(long, value_name = "RUN")]
    run: Option<PathBuf>,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    style: Style,
}

impl Common {
    fn selection(&self) -> Result<Selection, Error> {
        self.selection_in(None)
    }

    fn selection_in(&self, run: Option<&PathBuf>) -> Result<Selection, Error> {
        let find = |run: &PathBuf| self.setup.find(Some(run));
        Ok(Selection {
            run: run.or(self.run.as_ref()).map(find).transpose()?,
            ..Selection::default()
        })
    }
}

fn short_text(text: &str) -> Result<String, String> {
    (text.len() <= MAX_TEXT_BYTES)
        .then(|| text.to_owned())
        .ok_or_else(|| format!("it is over {MAX_TEXT_BYTES} bytes"))
}

fn name(text: &str) -> Result<String, String> {
    if text.is_empty() { Err("it is empty".to_owned()) } else { short_text(text) }
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    match &arguments.command {
        None => list::run(&arguments.list),
        Some(Command::Register(arguments)) => arguments.run(),
        Some(Command::Heartbeat(arguments)) => arguments.run(),
        Some(Command::Exec(arguments)) => exec::run(arguments),
        Some(Command::Transition(arguments)) => arguments.run(),
        Some(Command::Finish(arguments)) => arguments.run(),
        Some(Command::Forget(arguments)) => arguments.run(),
        Some(Command::History(arguments)) => arguments.run(),
        Some(Command::Breakers(arguments)) => arguments.run(),
        Some(Command::Supervise(arguments)) => supervise::run(arguments),
    }
}

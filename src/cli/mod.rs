//! Parses the arguments, runs the command and returns its exit code. Each command has a file.

mod about;
mod check;
mod countdown;
mod explain;
mod format;
mod heal;
mod hook;
mod init;
mod judging;
mod keep;
mod layouts;
mod log;
mod output;
mod probe;
mod recover;
mod rehearse;
mod restore;
mod retry;
mod servers;
mod stop;
mod sweep;
mod target;
mod undo;
mod watch;
mod workers;

use std::process::ExitCode;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::base::{Error, time};
use crate::sys::{interrupt, progress};

const EXIT_CODES: &str = "\
Exit codes:
  0 healthy    1 warnings    2 critical    12 the counter sum is broken
  4 bad usage  5 undecided   6 no report   130 Ctrl-C";

/// A doctor for the on-disk state of file-based pipelines
#[derive(Parser)]
#[command(name = "health", version, args_conflicts_with_subcommands = true, after_help = EXIT_CODES)]
#[command(
    disable_help_subcommand = true,
    override_usage = "health [RUN] [--fix]\n       health --all [DIR]...\n       health <COMMAND>"
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    check: check::Arguments,
}

// Deferred, because building every command's flags would take a tenth of a small diagnosis.
#[derive(Subcommand)]
// Deferred arguments come last, so a doc comment on their struct would replace the command's description.
#[command(defer = true)]
enum Command {
    /// The same as `health RUN`, for a run that is named like a command
    Check(check::Arguments),
    /// Write a guessed layout as a folder's health.yaml, or confirm the one that it has
    Init(init::Arguments),
    /// After a crash: repair dead workers' locks and items without waiting for their minimum age
    Recover(recover::Arguments),
    /// Move failed items back to pending
    Retry(retry::Arguments),
    /// Keep workers alive until the queue is empty
    Keep(keep::Arguments),
    /// End a run's keeper and its workers, and wait for that
    Stop(stop::Arguments),
    /// Show what has happened to a run, and who did it
    Log(log::Arguments),
    /// Remove stale locks at once, and touch nothing else
    Heal(heal::Arguments),
    /// Reverse the last fix's moves and counters
    Undo(undo::Arguments),
    /// Bring back the state file from a checkpoint
    Restore(restore::Arguments),
    /// Find what dead programs have left below some folders: locks, pid files, half downloads
    Sweep(sweep::Arguments),
    /// Show who is working, slow or stuck
    Workers(workers::Arguments),
    /// Probe one HTTP, MCP or A2A endpoint
    Ping(probe::Ping),
    /// Probe the targets of a file, with their dependencies
    Probe(probe::Probe),
    /// Sign in to an MCP target with OAuth
    Login(probe::Login),
    /// List the built-in layouts, show one, or check and rehearse your own
    Layouts(layouts::Arguments),
    /// Serve a status page, JSON and metrics
    Serve(servers::Serve),
    /// Offer the doctor's tools to an agent, over stdio
    Mcp(servers::Mcp),
    /// Answer a hook of Claude Code, whose JSON is on stdin
    Hook(hook::Arguments),
    /// Print a shell's completions
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man {
        /// Write a page for each command into this folder instead
        #[arg(value_name = "DIR")]
        folder: Option<std::path::PathBuf>,
    },
    /// Print this help, or that of a command
    Help {
        /// As in `health help workers exec`
        #[arg(value_name = "COMMAND")]
        words: Vec<String>,
    },
    /// Print the version
    Version(output::Style),
    /// List the checks, or explain a check or the code of a finding
    Explain(explain::Arguments),
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = Duration::from(text.parse::<time::Period>()?);
    if interval.is_zero() { Err("it must be above 0".to_owned()) } else { Ok(interval) }
}

fn worker_count(text: &str) -> Result<usize, String> {
    text.parse()
        .ok()
        .filter(|count| (1..=1000).contains(count))
        .ok_or_else(|| "it must be from 1 to 1000".to_owned())
}

fn is_command(word: &str) -> bool {
    Command::has_subcommand(word)
}

/// The entry point of the `health` binary.
pub fn main() -> ExitCode {
    ExitCode::from(Error::catching_panics(run).unwrap_or_else(|error| {
        output::note(&error.to_string());
        error.exit_code()
    }))
}

fn parse() -> Result<Cli, clap::Error> {
    let mut command = match std::env::args_os().any(|word| word == "-h") {
        true => about::with_short_help(Cli::command()),
        false => about::with_grouped_help(Cli::command()),
    };
    let matches = command.try_get_matches_from_mut(std::env::args_os())?;
    refuse_hidden_flags(&command, &matches)?;
    Cli::from_arg_matches(&matches)
}

/// Commands share groups of flags and hide the ones they do not use, but clap still accepts those.
fn refuse_hidden_flags(command: &clap::Command, matches: &ArgMatches) -> Result<(), clap::Error> {
    if let Some((name, matches)) = matches.subcommand() {
        return command
            .find_subcommand(name)
            .map_or(Ok(()), |command| refuse_hidden_flags(command, matches));
    }
    let is_given = |flag: &&clap::Arg| {
        matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine)
    };
    let Some(flag) = command.get_arguments().filter(|flag| flag.is_hide_set()).find(is_given)
    else {
        return Ok(());
    };
    let message = format!(
        "`{}` does not take --{}",
        command.get_bin_name().unwrap_or_default(),
        flag.get_long().unwrap_or_default()
    );
    Err(command.clone().error(ErrorKind::UnknownArgument, message))
}

fn run() -> Result<u8, Error> {
    let cli = match parse() {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return Ok(if error.use_stderr() { 4 } else { 0 });
        }
    };
    interrupt::install()
        .map_err(|error| Error::Failed(format!("cannot handle signals: {error}")))?;
    progress::enable();
    match cli.command.unwrap_or(Command::Check(cli.check)) {
        Command::Check(arguments) => check::run(&arguments),
        Command::Init(arguments) => init::run(&arguments),
        Command::Recover(arguments) => recover::run(&arguments),
        Command::Retry(arguments) => retry::run(&arguments),
        Command::Keep(arguments) => keep::run(&arguments),
        Command::Stop(arguments) => stop::run(&arguments),
        Command::Log(arguments) => log::run(&arguments),
        Command::Help { words } => about::help(Cli::command(), &words).map(|()| 0),
        Command::Sweep(arguments) => sweep::run(&arguments),
        Command::Heal(arguments) => heal::run(&arguments),
        Command::Undo(arguments) => undo::run(&arguments),
        Command::Restore(arguments) => restore::run(&arguments),
        Command::Workers(arguments) => workers::run(&arguments),
        Command::Ping(arguments) => arguments.run(),
        Command::Probe(arguments) => arguments.run(),
        Command::Login(arguments) => arguments.run(),
        Command::Serve(arguments) => servers::serve(&arguments),
        Command::Mcp(arguments) => servers::mcp(&arguments),
        Command::Hook(arguments) => Ok(hook::run(&arguments)),
        Command::Completions { shell } => about::completions(Cli::command(), shell).map(|()| 0),
        Command::Man { folder } => about::man(Cli::command(), folder.as_deref()).map(|()| 0),
        Command::Version(style) => about::version(&style).map(|()| 0),
        Command::Layouts(arguments) => layouts::run(&arguments),
        Command::Explain(arguments) => explain::run(&arguments),
    }
}

#[test]
fn the_commands_are_well_formed() {
    Cli::command().debug_assert();
}

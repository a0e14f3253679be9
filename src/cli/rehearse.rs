//! `health layouts rehearse FILE`

use std::path::PathBuf;
use std::time::Duration;

use super::output::{self, Style};
use crate::base::{Error, text, time};
use crate::doctor::{self, RehearsalUpdate};
use crate::model::Rehearsal;
use crate::render;
use crate::sys::progress;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
#[command(
    after_help = "The commands run in a fresh scratch folder, so name your own files by absolute paths.\n\
    Exit codes: 0 passed, 2 failed, 4 bad usage, 5 no kill left anything"
)]
pub(super) struct Arguments {
    /// The YAML file, a folder that has a health.yaml, or a built-in layout
    #[arg(default_value = ".")]
    file: PathBuf,
    /// A shell command that makes a run with work to do
    #[arg(long, value_name = "CMD")]
    setup: String,
    /// A shell command for one worker, which ends when no work is left. $HEALTH_WORKER is its number
    #[arg(long, value_name = "CMD")]
    work: String,
    /// A shell command that fails unless all the work was done
    #[arg(long, value_name = "CMD")]
    verify: Option<String>,
    /// How many workers run side by side
    #[arg(long, value_name = "N", default_value = "2", value_parser = super::worker_count)]
    workers: usize,
    /// How many rounds with a kill follow the undisturbed one
    #[arg(long, value_name = "N", default_value = "20", value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Chooses the moments of the kills [default: a random one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Where the setup makes the run, if not in the scratch folder itself
    #[arg(long, value_name = "DIR")]
    run: Option<PathBuf>,
    /// How long a command may take [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = super::interval)]
    timeout: Option<Duration>,
    #[command(flatten)]
    style: Style,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let plan = Rehearsal {
        setup: arguments.setup.clone(),
        work: arguments.work.clone(),
        verify: arguments.verify.clone(),
        run: arguments.run.clone(),
        workers: arguments.workers,
        rounds: arguments.rounds,
        seed: arguments.seed.unwrap_or_else(|| fastrand::u64(..1_000_000)),
        timeout: arguments.timeout.unwrap_or(DEFAULT_TIMEOUT),
    };
    let seed_of = |round: u32| plan.seed.wrapping_add(round.saturating_sub(1).into());
    progress::disable();
    let report =
        doctor::rehearse(&arguments.file, &plan, &mut |RehearsalUpdate { round, so_far }| {
            match round {
                _ if arguments.style.quiet => {}
                0 => output::note("an undisturbed round"),
                _ => {
                    let looks = text::counted(so_far.looks, "look");
                    let repairs = text::counted(so_far.repairs.values().sum(), "repair");
                    output::note(&format!(
                        "round {round} of {}, seed {}; {looks} and {repairs} so far",
                        plan.rounds,
                        seed_of(round)
                    ));
                }
            }
        })?;
    let seed = seed_of(report.failure.as_ref().map_or(0, |failure| failure.round));
    arguments
        .style
        .print(&report, || render::rehearsal::text(&report, &replay_command(arguments, seed)))?;
    Ok(report.exit_code())
}

/// The command line that repeats only the round with this seed.
fn replay_command(arguments: &Arguments, seed: u64) -> String {
    let flags = [
        ("--setup", Some(arguments.setup.clone())),
        ("--work", Some(arguments.work.clone())),
        ("--verify", arguments.verify.clone()),
        ("--run", arguments.run.as_deref().map(text::of_path)),
        ("--timeout", arguments.timeout.map(time::exact)),
        ("--workers", Some(arguments.workers.to_string())),
        ("--seed", Some(seed.to_string())),
    ];
    let flags: String = flags
        .into_iter()
        .filter_map(|(flag, value)| Some(format!(" {flag} {}", text::quoted(&value?))))
        .collect();
    format!(
        "health layouts rehearse {}{flags} --rounds 1",
        text::quoted(&text::of_path(&arguments.file))
    )
}

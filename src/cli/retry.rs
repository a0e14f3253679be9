//! `health retry [RUN] [ID]...`

use std::path::PathBuf;

use super::countdown::Countdown;
use super::format::Formats;
use super::judging::{self, JudgingFlags};
use super::output;
use crate::base::Error;
use crate::doctor::RetryChoice;

#[derive(clap::Args)]
#[command(
    after_help = "Exit codes: 0; 2 if an item could not be moved; 4 if an id is not found, and nothing moves."
)]
#[command(mut_args(judging::without(&["fail_on"])))]
pub(super) struct Arguments {
    /// A path, or a run's name. Default: the run that you stand in, or the only one
    run: Option<PathBuf>,
    /// Only these items, by id or file name
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Only items that failed with this reason in the log
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// No countdown
    #[arg(long, short)]
    yes: bool,
    /// Only show the plan
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    judging: JudgingFlags,
    #[command(flatten)]
    formats: Formats,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let (doctor, run) = arguments.judging.doctor_and_run(arguments.run.as_deref())?;
    let ids: Vec<&str> = arguments.ids.iter().map(String::as_str).collect();
    let mut countdown = Countdown::unless(arguments.yes);
    let choice = RetryChoice { ids: &ids, reason: arguments.reason.as_deref() };
    let report = doctor.retry_with(
        &run,
        &choice,
        if arguments.dry_run { None } else { Some(&mut countdown) },
    )?;
    if report.repairs.iter().all(|repair| repair.id != "retry-item") {
        output::note(&choice.reason.map_or_else(
            || "nothing has failed".to_owned(),
            |reason| format!("nothing has failed with `{reason}`"),
        ));
    }
    super::check::conclude(arguments.formats.print_run(&report), &[report])
}

//! `health recover [RUN]`

use std::path::PathBuf;

use super::countdown::Countdown;
use super::format::Formats;
use super::judging::{self, JudgingFlags};
use crate::base::Error;

#[derive(clap::Args)]
#[command(after_help = "The exit code is that of `health RUN --fix`.")]
#[command(mut_args(judging::without(&[])))]
pub(super) struct Arguments {
    /// A path, or a run's name. Default: the run that you stand in, or the only one
    run: Option<PathBuf>,
    /// Then start this many workers, detached
    #[arg(long, value_name = "N", value_parser = super::worker_count)]
    workers: Option<usize>,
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
    let workers = arguments.workers.unwrap_or(0);
    let report = match arguments.dry_run {
        true => doctor.plan_recovery(&run, workers)?,
        false => doctor.recover_with(&run, workers, &mut Countdown::unless(arguments.yes))?,
    };
    let printed = arguments.formats.print_run(&report);
    super::output::note_if_untrusted(&run);
    super::check::conclude(printed, &[report])
}

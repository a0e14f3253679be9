//! `health sweep [DIR]…`

use std::path::PathBuf;

use super::countdown::Countdown;
use super::format::Formats;
use super::judging::{self, JudgingFlags};
use crate::base::Error;
use crate::doctor::{self, SweepMode};
use crate::model::Options;

#[derive(clap::Args)]
#[command(
    after_help = "It exits 0 if it finds nothing above a note, and else as `health --all` does."
)]
#[command(mut_args(judging::without(&["require", "accept_loss", "slow_after", "stuck_after", "plugin_root"])))]
#[command(mut_arg("layout", |flag| flag.help("A built-in layout, or a layout file. Default: all that are built in")))]
pub(super) struct Arguments {
    /// The folders to walk. Default: this one
    #[arg(value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Remove the locks and drafts whose owners are proved gone
    #[arg(long, help_heading = "Repairing")]
    fix: bool,
    /// With --fix: also delete half downloads and the like, which cannot be undone
    #[arg(long, help_heading = "Repairing")]
    free_space: bool,
    /// With --fix: no countdown
    #[arg(long, short, help_heading = "Repairing")]
    yes: bool,
    /// Only show what --fix would do
    #[arg(long, help_heading = "Repairing")]
    dry_run: bool,
    #[command(flatten)]
    judging: JudgingFlags,
    #[command(flatten)]
    formats: Formats,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let options =
        Options { frees_space: arguments.free_space, ..arguments.judging.options(false)? };
    let consent = &mut Countdown::unless(arguments.yes);
    let mode = match (arguments.dry_run, arguments.fix) {
        (true, _) => SweepMode::Plan,
        (_, true) => SweepMode::Fix(consent),
        _ => SweepMode::Look,
    };
    let sweep = doctor::sweep(options, &arguments.judging.setup.search(&arguments.folders)?, mode)?;
    super::check::conclude(arguments.formats.print_sweep(&sweep), &sweep.reports.runs)
}

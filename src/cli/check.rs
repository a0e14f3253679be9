//! `health [RUN] [--fix]`

use std::path::PathBuf;

use super::countdown::Countdown;
use super::output::{self, Style};
use super::target::{Target, path_from_environment};
use super::workers::Patience;
use crate::report::BROKEN_SUM_EXIT;
use crate::time::Period;
use crate::{Doctor, Error, Options, Report, Severity, render, text};

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    target: Target,
    /// Repair what can be repaired safely, and examine the run again
    #[arg(long, help_heading = "Repairing")]
    fix: bool,
    /// With --fix: no countdown
    #[arg(long, short, requires = "fix", help_heading = "Repairing")]
    yes: bool,
    /// With --fix: only show the plan
    #[arg(long, requires = "fix", help_heading = "Repairing")]
    dry_run: bool,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    style: Style,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Judging")]
struct Judging {
    /// Run only these checks, and make only their repairs
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    only: Vec<String>,
    /// Skip these checks and their repairs
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    skip: Vec<String>,
    /// The least severity that gives a non-zero exit
    #[arg(long, value_enum, default_value = "warn")]
    fail_on: FailOn,
    /// The age at which an unowned item is an orphan [default: 30m]
    #[arg(long, value_name = "AGE")]
    orphan_after: Option<Period>,
    /// The pipeline's plugin. With it, the connector's paid smoke test runs [default: $CLAUDE_PLUGIN_ROOT]
    #[arg(long, value_name = "DIR")]
    plugin_root: Option<PathBuf>,
    /// The time limit of the smoke test [default: 120s]
    #[arg(long, value_name = "TIME")]
    smoke_timeout: Option<Period>,
    #[command(flatten)]
    patience: Patience,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Warn,
    Critical,
}

impl Judging {
    fn applied_to(&self, options: Options) -> Options {
        let ids = |given: &[String]| given.iter().map(|id| id.trim().to_owned()).collect();

        Options {
            only: ids(&self.only),
            skip: [ids(&self.skip), options.skip.clone()].concat(),
            fail_on: match self.fail_on {
                FailOn::Warn => Severity::Warn,
                FailOn::Critical => Severity::Critical,
            },
            orphan_after: self.orphan_after.map(Into::into).or(options.orphan_after),
            plugin_root: self
                .plugin_root
                .clone()
                .or_else(|| path_from_environment("CLAUDE_PLUGIN_ROOT")),
            smoke_timeout: self.smoke_timeout.map_or(options.smoke_timeout, Into::into),
            ..self.patience.applied_to(options)
        }
    }
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let doctor = Doctor::new(arguments.judging.applied_to(arguments.target.setup.options()?));
    doctor.validate_selection()?;
    let run = arguments.target.find()?;
    let report = match (arguments.fix, arguments.dry_run) {
        (false, _) => doctor.diagnose(&run)?,
        (true, true) => doctor.plan(&run)?,
        (true, false) => doctor.fix_with(&run, &mut Countdown::unless(arguments.yes))?,
    };
    let printed = arguments.style.print(&report, || render::text::report(&report));
    announce_broken_sum(&report);
    match printed {
        Err(error) if report.exit_code != BROKEN_SUM_EXIT => Err(error),
        _ => Ok(report.exit_code),
    }
}

fn announce_broken_sum(report: &Report) {
    if let Some(counters) = &report.broken_counters {
        output::note("CRITICAL: counter-sum invariant broken");
        let lines: String = render::json(counters)
            .lines()
            .map(|line| format!("{}\n", text::escaped(line)))
            .collect();
        output::to_stderr(&lines);
    }
}

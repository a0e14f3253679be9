//! The flags that say how runs are judged.

use std::path::{Path, PathBuf};

use super::target::Setup;
use crate::base::time::Period;
use crate::base::{Error, Severity};
use crate::doctor::Doctor;
use crate::model::{Options, Requirement, Run};

#[derive(clap::Args)]
#[command(next_help_heading = "Judging")]
pub(super) struct JudgingFlags {
    /// Run only these checks, and make only their repairs
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    only: Vec<String>,
    /// Skip these checks and their repairs
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    skip: Vec<String>,
    /// The least severity that gives a non-zero exit
    #[arg(long, value_enum, default_value = "warn")]
    fail_on: FailOn,
    /// Conditions that the run must meet; an unmet one is critical
    #[arg(long, value_enum, value_name = "WHAT", value_delimiter = ',')]
    require: Vec<Requirement>,
    /// Write off items that the counters or the manifest count, and that have no file
    #[arg(long)]
    accept_loss: bool,
    /// The age at which an unowned item is an orphan [default: 30m]
    #[arg(long, value_name = "AGE")]
    orphan_after: Option<Period>,
    #[command(flatten)]
    quiet_limits: QuietLimits,
    #[command(flatten)]
    pub setup: Setup,
    /// The pipeline's plugin, with the scripts for its workers and its paid smoke test [default: the layout's plugin_root_variable]
    #[arg(long, value_name = "DIR")]
    plugin_root: Option<PathBuf>,
    /// Hand the connector to the pipeline's paid agent, to test the data source
    #[arg(long, help_heading = "Smoke test")]
    smoke: bool,
    /// Skip the smoke test, even if the configuration enables it
    #[arg(long, conflicts_with = "smoke", help_heading = "Smoke test")]
    no_smoke: bool,
    /// The smoke test's time limit [default: 120s]
    #[arg(long, value_name = "TIME", help_heading = "Smoke test")]
    smoke_timeout: Option<Period>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Warn,
    Critical,
}

/// For `mut_args`: hides the smoke test's flags and `others`. The parser rejects hidden flags.
pub(super) fn without(others: &'static [&str]) -> impl Fn(clap::Arg) -> clap::Arg {
    move |flag| {
        let mut unused = ["smoke", "no_smoke", "smoke_timeout"].iter().chain(others);
        let is_unused = unused.any(|id| flag.get_id() == id);
        flag.hide(is_unused)
    }
}

impl JudgingFlags {
    /// For a command that never runs the smoke test.
    pub fn doctor_and_run(&self, wanted: Option<&Path>) -> Result<(Doctor, Run), Error> {
        Ok((Doctor::new(self.options(false)?), self.setup.find(wanted)?))
    }

    /// The configuration's `smoke` applies only if `examines_once`, because a command that repeats
    /// would pay for the test each time.
    pub fn options(&self, examines_once: bool) -> Result<Options, Error> {
        let options = self.quiet_limits.applied_to(self.setup.options()?);
        let ids =
            |given: &[String]| given.iter().map(|id| id.trim().to_owned()).collect::<Vec<_>>();
        Ok(Options {
            only: ids(&self.only),
            required: self.require.clone(),
            accept_loss: self.accept_loss,
            skip: [ids(&self.skip), options.skip.clone()].concat(),
            fail_on: match self.fail_on {
                FailOn::Warn => Severity::Warn,
                FailOn::Critical => Severity::Critical,
            },
            orphan_after: self.orphan_after.map(Into::into).or(options.orphan_after),
            plugin_root: self.plugin_root.clone(),
            reads_plugin_root: true,
            program: std::env::current_exe().ok(),
            smoke: self.smoke || (options.smoke && examines_once && !self.no_smoke),
            smoke_timeout: self.smoke_timeout.map_or(options.smoke_timeout, Into::into),
            ..options
        })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Judging")]
pub(super) struct QuietLimits {
    /// How long a worker may be quiet before it is slow [default: 10m]
    #[arg(long, value_name = "TIME")]
    slow_after: Option<Period>,
    /// How long a worker may be quiet before it is stuck [default: 30m]
    #[arg(long, value_name = "TIME")]
    stuck_after: Option<Period>,
}

impl QuietLimits {
    pub fn applied_to(&self, options: Options) -> Options {
        Options {
            slow_after: self.slow_after.map_or(options.slow_after, Into::into),
            stuck_after: self.stuck_after.map_or(options.stuck_after, Into::into),
            ..options
        }
    }
}

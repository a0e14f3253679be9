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
    /// What must hold for the run, or be critical
    #[arg(long, value_enum, value_name = "WHAT", value_delimiter = ',')]
    require: Vec<Requirement>,
    /// Let a rebuild write off items that the counters agree on, and that have no file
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
    /// Do not, whatever the configuration says
    #[arg(long, conflicts_with = "smoke", help_heading = "Smoke test")]
    no_smoke: bool,
    /// Its time limit [default: 120s]
    #[arg(long, value_name = "TIME", help_heading = "Smoke test")]
    smoke_timeout: Option<Period>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Warn,
    Critical,
}

/// For `mut_args`: the command refuses the smoke test's flags, and these others.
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

    /// The configuration's `smoke` counts only for one examination: a command that repeats would pay each time.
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

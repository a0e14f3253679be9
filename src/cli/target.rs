//! Which run a command is about.

use std::path::{Path, PathBuf};

use clap::Subcommand;

use crate::base::Error;
use crate::doctor::Doctor;
use crate::model::{Options, Run};
use crate::observe::Finder;

#[derive(clap::Args)]
pub(super) struct RunArguments {
    /// A path, or a run's name. Default: the run that you stand in, or the only one
    pub run: Option<PathBuf>,
    #[command(flatten)]
    pub setup: Setup,
}

/// How runs are recognised and judged.
#[derive(clap::Args)]
#[command(next_help_heading = "Judging")]
pub(super) struct Setup {
    /// A built-in layout, or a layout file. Default: the one that fits
    #[arg(long, value_name = "NAME|FILE")]
    layout: Option<PathBuf>,
    /// Thresholds, skipped checks, ignored findings and checks of your own [default: $HEALTH_CONFIG]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Workers may be out of sight, on other hosts or in other containers
    #[arg(long)]
    shared: bool,
}

/// A variable that is empty counts as unset.
pub(super) fn path_from_environment(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

impl Setup {
    pub fn finder(&self) -> Result<Finder, Error> {
        Finder::new(self.layout.as_deref())
    }

    pub fn options(&self) -> Result<Options, Error> {
        let config = self.config.clone().or_else(|| path_from_environment("HEALTH_CONFIG"));
        Ok(Options {
            shared: self.shared,
            ..config.map_or_else(|| Ok(Options::default()), Options::from_config)?
        })
    }

    pub fn find(&self, wanted: Option<&Path>) -> Result<Run, Error> {
        let (finder, here) = (self.finder()?, std::env::current_dir().unwrap_or_default());
        let run = finder.find(wanted, &here)?;
        if run.layout().recognise.is_some()
            && self.layout.is_some()
            && finder.fitting(run.path()).is_empty()
        {
            super::output::note(&format!(
                "{} lacks the marks of a {} run",
                run.name(),
                run.layout().name()
            ));
        }
        // Printed commands use the short name where that finds the run too.
        let name = run.name().to_owned();
        let finds_it = wanted == Some(name.as_ref())
            || finder
                .find(Some(name.as_ref()), &here)
                .is_ok_and(|other| other.path() == run.path());
        let is_plain = !name.starts_with('-') && !super::Command::has_subcommand(&name);
        Ok(if finds_it && is_plain { run.called(&name) } else { run })
    }
}

impl RunArguments {
    pub fn doctor_and_run(&self) -> Result<(Doctor, Run), Error> {
        Ok((Doctor::new(self.setup.options()?), self.setup.find(self.run.as_deref())?))
    }
}

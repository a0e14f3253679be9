//! Selects the run that a command works on.

use std::path::{Path, PathBuf};

use crate::base::{Error, text};
use crate::doctor::{self, Doctor, Finder, RunSearch};
use crate::model::{Options, Run};

#[derive(clap::Args)]
pub(super) struct RunArguments {
    /// A path, or a run's name. Default: the run that you stand in, or the only one
    pub run: Option<PathBuf>,
    #[command(flatten)]
    pub setup: Setup,
}

// How runs are recognised and judged.
#[derive(clap::Args)]
#[command(next_help_heading = "Judging")]
pub(super) struct Setup {
    /// A built-in layout, or a layout file. Default: the one that fits
    #[arg(long, value_name = "NAME|FILE")]
    layout: Option<PathBuf>,
    /// Thresholds, skipped checks, ignored findings and checks of your own [default: $HEALTH_CONFIG]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Workers may run on other hosts or in other containers, where their processes are hidden
    #[arg(long)]
    shared: bool,
    /// Every worker runs here, although this is a container or the run is on a network filesystem
    #[arg(long, conflicts_with = "shared")]
    no_shared: bool,
}

/// Adds a hint if a path is a YAML file. AgentHealth's `check`, `doctor` and `serve` take a file of
/// targets, whereas ours take folders.
pub(super) fn with_hint_for_yaml(error: Error, paths: &[PathBuf]) -> Error {
    let is_yaml = |path: &&PathBuf| {
        path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml")
            && !path.is_dir()
    };
    match (error, paths.iter().find(is_yaml).map(|path| text::quoted(&text::of_path(path)))) {
        (Error::Usage(_), Some(file)) => Error::Usage(format!(
            "{file} is not a folder. `health probe {file}` probes its targets; `--config {file}` takes the doctor's configuration, \
             which can have targets too; `--layout {file}` takes a layout"
        )),
        (error, _) => error,
    }
}

/// A variable that is empty counts as unset.
fn path_from_environment(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

impl Setup {
    fn finder(&self) -> Result<Finder, Error> {
        Finder::new(self.layout.as_deref())
    }

    pub fn options(&self) -> Result<Options, Error> {
        let config = self.config.clone().or_else(|| path_from_environment("HEALTH_CONFIG"));
        let options = config.map_or_else(|| Ok(Options::default()), Options::from_config)?;
        options.warnings().for_each(|warning| super::output::note(&warning));
        Ok(match self.shared || self.no_shared {
            true => Options { shared: self.shared, no_shared: self.no_shared, ..options },
            false => options,
        })
    }

    pub fn search(&self, folders: &[PathBuf]) -> Result<RunSearch, Error> {
        Ok(RunSearch { finder: self.finder()?, folders: folders.to_vec() })
    }

    pub fn names_layout(&self) -> bool {
        self.layout.is_some()
    }

    pub fn find_or_guess(&self, wanted: Option<&Path>) -> Result<Run, Error> {
        doctor::find_or_guess_run(&self.finder()?, wanted, super::is_command)
    }

    pub fn find(&self, wanted: Option<&Path>) -> Result<Run, Error> {
        doctor::find_run(&self.finder()?, wanted, super::is_command)
    }
}

impl RunArguments {
    pub fn doctor_and_run(&self) -> Result<(Doctor, Run), Error> {
        Ok((Doctor::new(self.setup.options()?), self.setup.find(self.run.as_deref())?))
    }
}

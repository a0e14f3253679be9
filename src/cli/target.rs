//! Which run a command is about.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Subcommand;

use crate::observe::Surroundings;
use crate::repairs::Operation;
use crate::repairs::journal::Occasion;
use crate::run::Finder;
use crate::{Error, Options, Run};

#[derive(clap::Args)]
pub(super) struct Target {
    /// A path, or a run's name. Default: the run that you stand in, or the only one
    pub run: Option<PathBuf>,
    /// Workers may be out of sight, on other hosts or in other containers
    #[arg(long, help_heading = "Judging")]
    pub shared: bool,
}

impl Target {
    pub fn named(run: &std::path::Path) -> Self {
        Self { run: Some(run.to_owned()), shared: false }
    }

    pub fn find(&self) -> Result<Run, Error> {
        let here = std::env::current_dir().unwrap_or_default();
        let run = Finder::builtin().find(self.run.as_deref(), &here)?;
        // Printed commands use the short name where that finds the run too.
        let name = run.name().to_owned();
        let finds_it = self.run.as_deref() == Some(name.as_ref())
            || Finder::builtin()
                .find(Some(name.as_ref()), &here)
                .is_ok_and(|other| other.path() == run.path());
        let is_plain = !name.starts_with('-') && !super::Command::has_subcommand(&name);
        Ok(if finds_it && is_plain { run.called(&name) } else { run })
    }

    pub fn options(&self) -> Options {
        Options { shared: self.shared, ..Options::default() }
    }

    /// Takes this doctor's turn at the run for `work`.
    pub fn operate<T>(
        &self,
        occasion: Occasion,
        work: impl FnOnce(&mut Operation<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (run, options) = (self.find()?, self.options());
        let surroundings = Arc::new(Surroundings::read(&run, &options));
        let mut operation = Operation::begin(&run, &options, surroundings, occasion)?;
        let result = work(&mut operation);
        operation.finish();
        result
    }
}

//! `health heal [RUN]`

use std::path::PathBuf;

use super::output::{self, Style};
use super::target::RunArguments;
use crate::base::Error;
use crate::render;
use crate::sys::interrupt;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Remove this one lock whatever its age, unless its holder is alive and is using the run
    #[arg(long = "break", value_name = "PATH")]
    lock: Option<PathBuf>,
    #[command(flatten)]
    target: RunArguments,
    #[command(flatten)]
    style: Style,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let (doctor, run) = arguments.target.doctor_and_run()?;
    let report = match &arguments.lock {
        Some(lock) => doctor.break_lock(&run, lock)?,
        None => doctor.heal(&run)?,
    };
    arguments.style.print(&report, || render::text::healed(&report))?;
    output::note_if_untrusted(&run);
    interrupt::check().map(|()| report.exit_code)
}

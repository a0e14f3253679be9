//! `health restore [RUN]`

use std::path::PathBuf;

use super::countdown::Countdown;
use super::output::{self, Style};
use super::target::RunArguments;
use crate::base::Error;
use crate::sys::interrupt;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Use this file, and not the newest valid checkpoint
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// No countdown
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    target: RunArguments,
    #[command(flatten)]
    style: Style,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let chosen = arguments.checkpoint.as_deref();
    let mut consent = Countdown::unless(arguments.yes);
    let (doctor, run) = arguments.target.doctor_and_run()?;
    let done = doctor.restore_with(&run, chosen, &mut consent)?;
    let if_nothing =
        "Nothing is damaged, so all was left alone. To go back all the same, name a --checkpoint.";
    output::print_done(&arguments.style, &done, if_nothing)?;
    interrupt::check().map(|()| 0)
}

//! `health undo [RUN]`

use super::countdown::Countdown;
use super::output::{self, Style};
use super::target::RunArguments;
use crate::base::Error;
use crate::render;
use crate::sys::interrupt;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// No countdown
    #[arg(long, short)]
    yes: bool,
    /// Show the journal, and change nothing
    #[arg(long, conflicts_with = "yes")]
    list: bool,
    #[command(flatten)]
    target: RunArguments,
    #[command(flatten)]
    style: Style,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let (doctor, run) = arguments.target.doctor_and_run()?;
    if arguments.list {
        let entries = doctor.journal(&run)?;
        return arguments
            .style
            .print(&render::journal::document(&run, &entries), || render::journal::text(&entries))
            .map(|()| 0);
    }
    let done = doctor.undo_with(&run, &mut Countdown::unless(arguments.yes))?;
    output::print_done(
        &arguments.style,
        &done,
        "There is nothing to undo: the last fix left no move or counter to reverse.",
    )?;
    interrupt::check().map(|()| 0)
}

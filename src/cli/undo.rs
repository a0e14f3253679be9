//! `health undo [RUN]`

use std::path::Path;

use super::countdown::Countdown;
use super::output::{self, Style};
use super::target::RunArguments;
use crate::base::Error;
use crate::doctor::Doctor;
use crate::model::Run;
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

const NOTHING_TO_UNDO: &str =
    "There is nothing to undo: the last fix left nothing that can be put back.";

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let RunArguments { run: wanted, setup } = &arguments.target;
    let style = &arguments.style;
    let doctor = Doctor::new(setup.options()?);
    let run = setup.find(wanted.as_deref());
    let folder = wanted.as_deref().unwrap_or(Path::new("."));
    // A folder that a sweep has repaired need not be a run.
    let is_same_folder = run
        .as_ref()
        .map_or(true, |run| folder.canonicalize().is_ok_and(|folder| folder == run.path()));
    let swept = (is_same_folder && !setup.names_layout())
        .then(|| doctor.swept_runs(folder, run.as_ref().ok()))
        .flatten();
    let consent = &mut Countdown::unless(arguments.yes);
    match (swept.filter(|runs| !runs.is_empty() || run.is_err()), arguments.list) {
        (Some(runs), true) => list(&doctor, &runs, true, style)?,
        (None, true) => list(&doctor, &[run?], false, style)?,
        (Some(runs), false) => {
            let (done, result) = doctor.undo_each(&runs, consent);
            if result.is_ok() || !done.is_empty() {
                output::print_done(style, &done, NOTHING_TO_UNDO)?;
            }
            result?;
        }
        (None, false) => {
            let run = run.map_err(|error| match error {
                Error::Usage(cause) => {
                    Error::Usage(format!("no sweep has changed anything there, and {cause}"))
                }
                other => other,
            })?;
            output::print_done(style, &doctor.undo_with(&run, consent)?, NOTHING_TO_UNDO)?
        }
    }
    interrupt::check().map(|()| 0)
}

fn list(doctor: &Doctor, runs: &[Run], has_headings: bool, style: &Style) -> Result<(), Error> {
    let journals: Vec<_> = runs
        .iter()
        .map(|run| Ok((run, doctor.journal(run)?.collect::<Vec<_>>())))
        .collect::<Result<_, Error>>()?;
    output::print_in_parts(|out| match &journals[..] {
        _ if style.quiet => Ok(()),
        _ if style.json => render::journal::document(out, &journals),
        [(_, entries)] if !has_headings => render::journal::text(out, entries),
        _ => render::journal::of_several(out, &journals),
    })
}

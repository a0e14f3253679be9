//! `health log [RUN]`

use std::io::{self, Seek, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::SystemTime;

use super::format::{Format, Formats};
use super::judging::{self, JudgingFlags};
use super::output;
use crate::base::Error;
use crate::base::time::{self, Period};
use crate::doctor::Doctor;
use crate::model::{Event, Run, SCHEMA_VERSION};
use crate::render::events::{self, Summary};

#[derive(clap::Args)]
#[command(mut_args(judging::without(&["only", "skip", "fail_on", "require", "accept_loss", "orphan_after", "stuck_after", "plugin_root", "shared", "no_shared"])))]
#[command(mut_arg("format", |flag| flag.help("text or json [default: text]").hide_possible_values(true)))]
pub(super) struct Arguments {
    /// A path, or a run's name. Default: the run that you stand in, or the only one
    run: Option<PathBuf>,
    /// Only events from this far back, such as 12h
    #[arg(long, value_name = "TIME")]
    since: Option<Period>,
    /// In text, also show routine clean-up, trials, and the starts and clean exits of workers
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    judging: JudgingFlags,
    #[command(flatten)]
    formats: Formats,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let is_json = match arguments.formats.chosen() {
        Format::Text => false,
        Format::Json => true,
        _ => return Err(Error::Usage("`log` prints text or JSON".to_owned())),
    };
    let (doctor, run) = arguments.judging.doctor_and_run(arguments.run.as_deref())?;
    let now = SystemTime::now();
    if arguments.formats.is_quiet() {
        return Ok(0);
    }
    let since = arguments.since.and_then(|since| now.checked_sub(since.into()));
    output::print_in_parts(|out| {
        let problems = match is_json {
            true => write_json(out, &doctor, &run, since)?,
            false => write_text(out, &doctor, &run, since, arguments.verbose)?,
        };
        problems
            .iter()
            .for_each(|problem| output::note(&format!("events may be missing: {problem}")));
        Ok(())
    })?;
    Ok(0)
}

/// Stops at the first event that cannot be written. Returns the sources that could not be read.
fn each_event(
    doctor: &Doctor,
    run: &Run,
    since: Option<SystemTime>,
    mut write: impl FnMut(Event) -> io::Result<()>,
) -> io::Result<Vec<String>> {
    let mut written = Ok(());
    let problems = doctor.log(run, since, |event| {
        written = write(event);
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    written.map(|()| problems)
}

fn write_json(
    out: &mut dyn Write,
    doctor: &Doctor,
    run: &Run,
    since: Option<SystemTime>,
) -> io::Result<Vec<String>> {
    write!(out, "{{\"schema_version\": {SCHEMA_VERSION}, \"events\": [")?;
    let mut separator = "";
    let problems = each_event(doctor, run, since, |event| {
        write!(out, "{}\n  {}", std::mem::replace(&mut separator, ","), serde_json::json!(event))
    })?;
    writeln!(out, "\n]}}").map(|()| problems)
}

fn write_text(
    out: &mut dyn Write,
    doctor: &Doctor,
    run: &Run,
    since: Option<SystemTime>,
    is_verbose: bool,
) -> io::Result<Vec<String>> {
    // The summary comes first, and a long timeline need not fit in memory.
    let mut timeline = io::BufWriter::new(tempfile::spooled_tempfile(16 << 20));
    let mut summary = Summary::default();
    let mut last_move = None;
    let problems = each_event(doctor, run, since, |event| {
        summary.add(&event);
        last_move = last_move.max(event.item.as_ref().map(|_| event.at));
        if is_verbose || !events::is_routine(&event) {
            timeline.write_all(events::line(&event).as_bytes())
        } else {
            Ok(())
        }
    })?;
    let now = SystemTime::now();
    out.write_all(
        summary.text(doctor.keeper_of(run).as_ref(), run.layout().log.is_some(), now).as_bytes(),
    )?;
    let mut timeline = timeline.into_inner()?;
    timeline.rewind()?;
    io::copy(&mut timeline, out)?;
    if let Some(at) = last_move {
        writeln!(out, "\nThe last move was {} ago.", time::rounded(time::age(at, now)))?;
    }
    Ok(problems)
}

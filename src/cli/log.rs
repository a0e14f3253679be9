//! `health log [RUN]`

use std::io::{BufWriter, ErrorKind, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::SystemTime;

use super::format::{Format, Formats};
use super::judging::Judging;
use super::output;
use crate::base::Error;
use crate::base::time::{self, Period};
use crate::model::SCHEMA_VERSION;
use crate::render;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A path, or a run's name. Default: the run that you stand in, or the only one
    run: Option<PathBuf>,
    /// Only what happened in this time, such as 12h
    #[arg(long, value_name = "TIME")]
    since: Option<Period>,
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    formats: Formats,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let is_json = match arguments.formats.chosen() {
        Format::Text => false,
        Format::Json => true,
        _ => return Err(Error::Usage("`log` prints text or JSON".to_owned())),
    };
    let ((doctor, run), now) =
        (arguments.judging.doctor_and_run(arguments.run.as_deref())?, SystemTime::now());
    if arguments.formats.is_quiet() {
        return Ok(0);
    }
    let (mut out, mut is_first, mut last_move) =
        (BufWriter::new(std::io::stdout().lock()), true, None);
    let mut written = if is_json {
        write!(out, "{{\"schema_version\": {SCHEMA_VERSION}, \"events\": [")
    } else {
        Ok(())
    };
    let problems = doctor.log(
        &run,
        arguments.since.and_then(|since| now.checked_sub(since.into())),
        |event| {
            let separator = if std::mem::take(&mut is_first) { "" } else { "," };
            let text = if is_json {
                format!("{separator}\n  {}", serde_json::json!(event))
            } else {
                render::events::line(&event)
            };
            last_move = last_move.max(event.item.map(|_| event.at));
            written = out.write_all(text.as_bytes());
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        },
    );
    problems.iter().for_each(|problem| output::note(&format!("events may be missing: {problem}")));
    let end = match last_move {
        _ if is_json => "\n]}\n".to_owned(),
        Some(at) => format!("\nThe last move was {} ago.\n", time::rounded(time::age(at, now))),
        None if is_first => "Nothing is on record for that time.\n".to_owned(),
        None => String::new(),
    };
    match written.and_then(|()| out.write_all(end.as_bytes())).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::Failed(format!("cannot write the timeline: {error}")))
        }
        _ => Ok(0),
    }
}

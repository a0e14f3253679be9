//! `health log [RUN]`

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::SystemTime;

use super::format::{Format, Formats};
use super::judging::{self, JudgingFlags};
use super::output;
use crate::base::Error;
use crate::base::time::{self, Period};
use crate::model::SCHEMA_VERSION;
use crate::render;

#[derive(clap::Args)]
#[command(mut_args(judging::without(&["only", "skip", "fail_on", "require", "accept_loss", "orphan_after", "stuck_after", "plugin_root", "shared", "no_shared"])))]
#[command(mut_arg("format", |flag| flag.help("text or json [default: text]").hide_possible_values(true)))]
pub(super) struct Arguments {
    /// A path, or a run's name. Default: the run that you stand in, or the only one
    run: Option<PathBuf>,
    /// Only events from this far back, such as 12h
    #[arg(long, value_name = "TIME")]
    since: Option<Period>,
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
        if is_json {
            write!(out, "{{\"schema_version\": {SCHEMA_VERSION}, \"events\": [")?;
        }
        let mut is_first = true;
        let mut last_move = None;
        let mut written = Ok(());
        let problems = doctor.log(&run, since, |event| {
            let separator = if std::mem::take(&mut is_first) { "" } else { "," };
            let text = if is_json {
                format!("{separator}\n  {}", serde_json::json!(event))
            } else {
                render::events::line(&event)
            };
            last_move = last_move.max(event.item.map(|_| event.at));
            written = out.write_all(text.as_bytes());
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        for problem in problems {
            output::note(&format!("events may be missing: {problem}"));
        }
        written?;
        let age = last_move.map(|at| time::rounded(time::age(at, now)));
        match age {
            _ if is_json => writeln!(out, "\n]}}"),
            Some(age) => writeln!(out, "\nThe last move was {age} ago."),
            None if is_first => writeln!(out, "Nothing is on record for that time."),
            None => Ok(()),
        }
    })?;
    Ok(0)
}

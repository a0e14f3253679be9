//! `health keep [RUN] --workers N`

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::countdown::Countdown;
use super::format::{Format, Formats};
use super::judging::{self, JudgingFlags};
use super::output;
use crate::base::Error;
use crate::doctor::{KeepFrontEnd, KeeperUpdate};
use crate::model::{EventSource, KeepOptions};
use crate::render;
use crate::sys::progress;

#[derive(clap::Args)]
#[command(
    after_help = "Exit codes: 0 all done; 1 finished, but items have failed, are missing or have no result; 2 gave up, or the run has a keeper; 130, 143 after Ctrl-C or TERM."
)]
#[command(mut_args(judging::without(&["fail_on"])))]
pub(super) struct Arguments {
    /// A path, or a run's name. Default: the run that you stand in, or the only one
    run: Option<PathBuf>,
    /// How many workers to keep alive, counting those started by others
    #[arg(long, value_name = "N", value_parser = super::worker_count)]
    workers: usize,
    /// A shell command that gets HEALTH_EVENT (parked, stuck, paused, gave-up or finished), HEALTH_CAUSE, HEALTH_RUN and HEALTH_MESSAGE
    #[arg(long, value_name = "CMD")]
    notify: Option<String>,
    /// The time between two looks at the run
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = super::interval)]
    interval: Duration,
    /// The first pause when the agent names no reset time. It doubles, up to six times this
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = super::interval)]
    pause: Duration,
    /// Give up in a pause once no item has been done for this long. A named reset extends it
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = super::interval)]
    give_up_after: Duration,
    /// End a worker of its own whose item has taken this long, and fail the item
    #[arg(long, value_name = "TIME", value_parser = super::interval)]
    item_timeout: Option<Duration>,
    /// End and replace a worker of its own that is proved stuck
    #[arg(long)]
    kill_stuck: bool,
    /// Go on in the background. `health stop` ends it
    #[arg(long)]
    detach: bool,
    /// No countdown
    #[arg(long, short)]
    yes: bool,
    /// A worker's program and arguments, in place of the layout's `start`
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    judging: JudgingFlags,
    #[command(flatten)]
    formats: Formats,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let Arguments { workers, notify, interval, pause, command, formats, .. } = arguments;
    let (doctor, run) = arguments.judging.doctor_and_run(arguments.run.as_deref())?;
    let options = KeepOptions {
        workers: *workers,
        command: command.clone(),
        notify: notify.clone(),
        interval: *interval,
        pause: *pause,
        give_up_after: arguments.give_up_after,
        item_timeout: arguments.item_timeout,
        kill_stuck: arguments.kill_stuck,
    };
    if arguments.detach {
        let pid = doctor.keep_detached(&run, &options, &mut Countdown::unless(arguments.yes))?;
        let document =
            serde_json::json!({"schema_version": crate::model::SCHEMA_VERSION, "pid": pid});
        formats.style().print(&document, || format!("The keeper runs in the background, as pid {pid}. `health` shows where the run stands, and `health stop` ends the keeper.\n"))?;
        return Ok(0);
    }
    let is_text = formats.chosen() == Format::Text;
    let bar =
        (is_text && !formats.is_quiet() && std::io::stdout().is_terminal()).then(progress_bar);
    let on_update = &mut |update: KeeperUpdate<'_>| match (update, &bar) {
        _ if formats.is_quiet() => {}
        (KeeperUpdate::Look(report), Some(bar)) => {
            let items = report.progress.as_ref();
            bar.set_length(items.map_or(0, |items| items.total as u64));
            bar.set_position(items.map_or(0, |items| items.finished() as u64));
            bar.set_message(
                anstream::adapter::strip_str(&render::text::verdict(report)).to_string(),
            );
        }
        (KeeperUpdate::Look(_), None) => {}
        // The progress bar already counts finished items.
        (KeeperUpdate::Event(event), Some(_))
            if event.source == EventSource::Pipeline && event.kind == "done" => {}
        (KeeperUpdate::Event(event), Some(bar)) => {
            bar.println(render::events::line(event).trim_end())
        }
        // A closed stdout must not stop the keeper.
        (KeeperUpdate::Event(event), None) if is_text => {
            drop(output::print_plain(&render::events::line(event)))
        }
        (KeeperUpdate::Event(event), None) => output::to_stderr(&render::events::line(event)),
    };
    let report = doctor.keep_with(
        &run,
        &options,
        KeepFrontEnd {
            consent: &mut Countdown::unless(arguments.yes),
            on_update,
            warn: output::note,
        },
    );
    bar.iter().for_each(ProgressBar::finish_and_clear);
    let report = report?;
    if let Err(error) = formats.print_run(&report) {
        output::note(&error.to_string());
    }
    Ok(report.exit_code)
}

fn progress_bar() -> ProgressBar {
    progress::disable();
    let style = ProgressStyle::with_template("{bar:20} {wide_msg}").expect("the template is valid");
    ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout()).with_style(style)
}

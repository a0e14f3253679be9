//! `health workers supervise`

use std::time::Duration;

use super::{Common, QuietLimits, list};
use crate::base::Error;
use crate::base::time::Period;
use crate::cli::countdown::Countdown;
use crate::cli::output;
use crate::doctor::workers::{self, Selection, Supervisor};
use crate::model::WorkerListing;
use crate::sys::interrupt;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Only this worker
    #[arg(long, visible_alias = "agent-id")]
    id: Option<String>,
    /// How long a worker has to recover between two steps
    #[arg(long, value_name = "TIME", default_value = "4m")]
    step_after: Period,
    /// A shell command for the nudge. It gets HEALTH_WORKER_ID and more in its environment
    #[arg(long, value_name = "CMD")]
    on_nudge: Option<String>,
    /// A shell command for the escalation
    #[arg(long, value_name = "CMD")]
    on_escalate: Option<String>,
    /// Kill a worker that stays stuck, and restart killed and dead workers whose command is known
    #[arg(long)]
    kill_stuck: bool,
    /// With --kill-stuck: no countdown
    #[arg(long, short)]
    yes: bool,
    /// Keep going, with this pause between passes. Without it, there is one pass
    #[arg(long, value_name = "TIME", value_parser = super::interval)]
    interval: Option<Duration>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    quiet_limits: QuietLimits,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let selection = Selection { id: arguments.id.clone(), ..arguments.common.selection()? };
    let options = arguments.quiet_limits.applied_to(arguments.common.setup.options()?);
    let supervisor = Supervisor {
        on_nudge: arguments.on_nudge.as_deref(),
        on_escalate: arguments.on_escalate.as_deref(),
        kills: arguments.kill_stuck,
        step_after: arguments.step_after.into(),
        on_wait: &|line| {
            if arguments.interval.is_none() && !arguments.common.style.quiet {
                output::note(line);
            }
        },
    };
    let mut consent = Countdown::unless(arguments.yes);
    let mut first = Some(workers::list(&selection, &options)?);
    loop {
        // Only the first pass refuses an unknown id, since the worker may end later.
        let before = first.take().unwrap_or_else(|| WorkerListing::of(&selection, &options));
        let (listing, actions) = supervisor.pass(before, &selection, &options, &mut consent)?;
        let print = || list::print(&arguments.common.style, &listing, &actions, false);
        let Some(interval) = arguments.interval else {
            return print();
        };
        if !actions.is_empty() {
            print()?;
        }
        interrupt::sleep(interval)?;
    }
}

//! `health workers supervise`

use std::time::Duration;

use super::{Common, QuietLimits, list};
use crate::base::Error;
use crate::cli::countdown::Countdown;
use crate::doctor::workers::Supervisor;
use crate::sys::interrupt;

#[derive(clap::Args)]
pub(super) struct Arguments {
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
    let selection = arguments.common.selection()?;
    let options = arguments.quiet_limits.applied_to(arguments.common.setup.options()?);
    let supervisor = Supervisor {
        on_nudge: arguments.on_nudge.as_deref(),
        on_escalate: arguments.on_escalate.as_deref(),
        kills: arguments.kill_stuck,
    };
    let mut consent = Countdown::unless(arguments.yes);
    loop {
        let (listing, actions) = supervisor.pass(&selection, &options, &mut consent)?;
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

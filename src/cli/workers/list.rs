//! `health workers [--kill-stuck]`

use serde::Serialize;

use super::{Common, QuietLimits};
use crate::base::Error;
use crate::base::text::{self, escaped};
use crate::cli::countdown::Countdown;
use crate::cli::output::Style;
use crate::model::{WorkerAction, WorkerListing, WorkerRow};
use crate::render;
use crate::workers::{Selection, commands, restart};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Arguments {
    /// Show this worker in detail
    #[arg(long)]
    id: Option<String>,
    /// Only workers on this task or item
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// Only the squad watch of this repo
    #[arg(long, value_name = "NAME")]
    repo: Option<String>,
    /// End the stuck ones among them, and restart the killed and the dead where a way is known
    #[arg(long)]
    kill_stuck: bool,
    /// With --kill-stuck: no countdown
    #[arg(long, short, requires = "kill_stuck")]
    yes: bool,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    quiet_limits: QuietLimits,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let options = arguments.quiet_limits.applied_to(arguments.common.setup.options()?);
    let selection = Selection {
        id: arguments.id.clone(),
        task: arguments.task.clone(),
        repo: arguments.repo.clone(),
        ..arguments.common.selection()?
    };
    let mut listing = WorkerListing::of(&selection, &options);
    if let Some(id) = arguments.id.as_ref().filter(|_| listing.workers.is_empty()) {
        return Err(commands::unknown(id));
    }
    let mut actions = Vec::new();
    if arguments.kill_stuck {
        let rows: Vec<&WorkerRow> = listing.workers.iter().collect();
        actions = restart::kill_and_restart(
            &rows,
            &selection,
            &options,
            &mut Countdown::unless(arguments.yes),
        )?;
    }
    if !actions.is_empty() {
        listing = WorkerListing::of(&selection, &options);
    }
    print(&arguments.common.style, &listing, &actions, arguments.id.is_some())
}

/// Returns the listing's exit code.
pub(super) fn print(
    style: &Style,
    listing: &WorkerListing,
    actions: &[WorkerAction],
    in_detail: bool,
) -> Result<u8, Error> {
    #[derive(Serialize)]
    struct Document<'a> {
        #[serde(flatten)]
        listing: &'a WorkerListing,
        actions: &'a [WorkerAction],
    }

    style.print(&Document { listing, actions: actions }, || {
        let actions = actions.iter().map(|action| {
            format!("[{}] {}: {}\n", action.event, escaped(&action.id), escaped(&action.detail))
        });
        let rows = match in_detail {
            true => text::joined(listing.workers.iter().map(render::workers::detail), "\n"),
            false => render::workers::list(&listing.workers),
        };
        actions.chain([rows]).collect()
    })?;
    Ok(listing.exit_code())
}

//! `health workers [--kill-stuck]`

use std::path::PathBuf;

use serde::Serialize;

use super::{Common, QuietLimits};
use crate::base::text::{self, escaped};
use crate::base::{Error, json};
use crate::cli::countdown::Countdown;
use crate::cli::output::Style;
use crate::doctor::workers::{self, Selection};
use crate::model::{WorkerAction, WorkerListing};
use crate::render;
use crate::sys::interrupt;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Arguments {
    /// Only this run's workers, as with --run
    #[arg(value_name = "RUN", conflicts_with_all = ["run", "all"])]
    of_run: Option<PathBuf>,
    /// List every worker, which is the default
    #[arg(long, conflicts_with_all = ["id", "task", "repo"])]
    all: bool,
    /// Show this worker in detail
    #[arg(long, visible_alias = "agent-id")]
    id: Option<String>,
    /// Only workers on this task or item
    #[arg(long, visible_alias = "task-id", value_name = "ID")]
    task: Option<String>,
    /// Only the squad watch of this repo
    #[arg(long, value_name = "NAME")]
    repo: Option<String>,
    /// Kill the stuck workers, and restart killed and dead workers whose command is known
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
        ..arguments.common.selection_in(arguments.of_run.as_ref())?
    };
    let (listing, actions) = match arguments.kill_stuck {
        true => workers::kill_stuck(&selection, &options, &mut Countdown::unless(arguments.yes))?,
        false => (workers::list(&selection, &options)?, Vec::new()),
    };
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

    style.print(&Document { listing, actions }, || {
        let actions = actions.iter().map(|action| {
            format!(
                "[{}] {}: {}\n",
                json::word(action.event),
                escaped(&action.id),
                escaped(&action.detail)
            )
        });
        let rows = match in_detail {
            true => text::joined(listing.workers.iter().map(render::workers::detail), "\n"),
            false => render::workers::list(&listing.workers),
        };
        let unreadable = listing
            .unreadable
            .iter()
            .map(|problem| format!("Workers may be missing: {}\n", escaped(problem)));
        actions.chain([rows]).chain(unreadable).collect()
    })?;
    interrupt::check().map(|()| listing.exit_code())
}

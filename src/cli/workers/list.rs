//! `health workers [--kill-stuck]`

use serde::Serialize;

use super::{Common, Patience};
use crate::base::text::{self, escaped};
use crate::cli::countdown::Countdown;
use crate::cli::output::Style;
use crate::workers::restart::{self, Deed};
use crate::workers::{Listing, Row, Selection, commands};
use crate::{Error, render};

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
    patience: Patience,
}

pub(super) fn run(arguments: &Arguments) -> Result<u8, Error> {
    let options = arguments.patience.applied_to(arguments.common.setup.options()?);
    let selection = Selection {
        id: arguments.id.clone(),
        task: arguments.task.clone(),
        repo: arguments.repo.clone(),
        ..arguments.common.selection()?
    };
    let mut listing = Listing::of(&selection, &options);
    if let Some(id) = arguments.id.as_ref().filter(|_| listing.workers.is_empty()) {
        return Err(commands::unknown(id));
    }
    let mut deeds = Vec::new();
    if arguments.kill_stuck {
        let rows: Vec<&Row> = listing.workers.iter().collect();
        deeds = restart::kill_and_restart(
            &rows,
            &selection,
            &options,
            &mut Countdown::unless(arguments.yes),
        )?;
    }
    if !deeds.is_empty() {
        listing = Listing::of(&selection, &options);
    }
    print(&arguments.common.style, &listing, &deeds, arguments.id.is_some())
}

/// Returns the listing's exit code.
pub(super) fn print(
    style: &Style,
    listing: &Listing,
    deeds: &[Deed],
    in_detail: bool,
) -> Result<u8, Error> {
    #[derive(Serialize)]
    struct Document<'a> {
        #[serde(flatten)]
        listing: &'a Listing,
        actions: &'a [Deed],
    }

    style.print(&Document { listing, actions: deeds }, || {
        let deeds = deeds.iter().map(|deed| {
            format!("[{}] {}: {}\n", deed.event, escaped(&deed.id), escaped(&deed.detail))
        });
        let rows = match in_detail {
            true => text::joined(listing.workers.iter().map(render::workers::detail), "\n"),
            false => render::workers::list(&listing.workers),
        };
        deeds.chain([rows]).collect()
    })?;
    Ok(listing.exit_code())
}

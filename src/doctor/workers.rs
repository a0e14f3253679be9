//! What can be asked of the workers.

pub(crate) use crate::workers::Selection;
pub(crate) use crate::workers::commands::{forget, heartbeat, record_on_breaker, transition};
pub(crate) use crate::workers::exec::{Exec, run as exec};
pub(crate) use crate::workers::supervise::Supervisor;

use crate::base::Error;
use crate::model::breaker::{Breaker, BreakerView};
use crate::model::{
    Options, Registration, Run, WorkerAction, WorkerEvent, WorkerListing, WorkerRecord, WorkerRow,
};
use crate::observe::{Store, Stored};
use crate::repairs::Consent;
use crate::sys::real;
use crate::workers::{commands, restart};

pub(crate) fn register(selection: &Selection, id: &str, worker: Registration) -> Result<(), Error> {
    commands::register(&Store::at(selection.run.as_ref().map(Run::path))?, id, worker)
}

/// An id or a repo that names no worker is an error.
pub(crate) fn list(selection: &Selection, options: &Options) -> Result<WorkerListing, Error> {
    let listing = WorkerListing::of(selection, options);
    match (&selection.id, &selection.repo) {
        _ if !listing.workers.is_empty() || !listing.unreadable.is_empty() => Ok(listing),
        (Some(id), _) => Err(commands::unknown(id)),
        (_, Some(repo)) => Err(Error::Usage(format!(
            "no squad watch of `{repo}` is found; `health workers` lists them"
        ))),
        _ => Ok(listing),
    }
}

/// Returns the workers as they are afterwards, and what was done.
pub(crate) fn kill_stuck(
    selection: &Selection,
    options: &Options,
    consent: Consent<'_>,
) -> Result<(WorkerListing, Vec<WorkerAction>), Error> {
    let listing = list(selection, options)?;
    let rows: Vec<&WorkerRow> = listing.workers.iter().collect();
    let actions = restart::kill_and_restart(&rows, selection, options, consent)?;
    Ok((if actions.is_empty() { listing } else { WorkerListing::of(selection, options) }, actions))
}

/// Each event with its worker's id, oldest first. `warn` is told of each damaged file.
pub(crate) fn history(
    selection: &Selection,
    warn: fn(&str),
) -> Result<Vec<(String, WorkerEvent)>, Error> {
    let mut records: Vec<(String, WorkerRecord)> = readable(selection, warn);
    records.retain(|(id, _)| selection.id.as_ref().is_none_or(|wanted| wanted == id));
    if records.is_empty() && selection.id.is_some() {
        list(selection, &Options::default())?;
    }
    let events = records
        .into_iter()
        .flat_map(|(id, record)| record.history.into_iter().map(move |event| (id.clone(), event)));
    let mut events: Vec<(String, WorkerEvent)> = events.collect();
    events.sort_by_key(|(_, event)| event.at);
    Ok(events)
}

pub(crate) fn breakers(selection: &Selection, warn: fn(&str)) -> Vec<BreakerView> {
    let breakers = readable::<Breaker>(selection, warn).into_iter();
    breakers.map(|(name, breaker)| breaker.view(&name, real().now())).collect()
}

/// A damaged file does not hide the rest.
fn readable<T: Stored>(selection: &Selection, warn: fn(&str)) -> Vec<(String, T)> {
    let all = selection.stores().into_iter().flat_map(|store| store.all::<T>(real()));
    all.filter_map(|(id, content)| {
        Some((id, content.inspect_err(|problem| warn(&problem.to_string())).ok()?))
    })
    .collect()
}

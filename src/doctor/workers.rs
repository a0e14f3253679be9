//! Operations on workers.

pub(crate) use crate::workers::Selection;
pub(crate) use crate::workers::commands::{
    finish, forget, forget_breaker, heartbeat, record_on_breaker, transition,
};
pub(crate) use crate::workers::exec::{Exec, run as exec};
pub(crate) use crate::workers::supervise::Supervisor;

use crate::base::Error;
use crate::model::breaker::{Breaker, BreakerView};
use crate::model::{
    EventKind, KEPT_KIND, Options, Registration, Run, WorkerAction, WorkerEnd, WorkerEvent,
    WorkerListing, WorkerRecord, WorkerRow, WorkerState,
};
use crate::observe::{Store, Stored};
use crate::repairs::Consent;
use crate::sys::real;
use crate::workers::{commands, restart};

impl super::Doctor {
    /// Records the clean or failed end of a registered worker. With no `run`, it is looked for in
    /// the user's own store and in the runs that are known.
    pub fn finish_worker(
        &self,
        run: Option<&Run>,
        id: &str,
        has_failed: bool,
    ) -> Result<(), Error> {
        finish(&Selection { run: run.cloned(), ..Selection::default() }, id, has_failed)
    }
}

/// Returns the worker's state.
pub(crate) fn register(
    selection: &Selection,
    id: &str,
    worker: Registration,
) -> Result<WorkerState, Error> {
    let store = Store::for_new_record(selection.run.as_ref())?;
    commands::register(&store, id, worker.clone())?;
    Ok(commands::state_at_start(&store, id, &worker))
}

/// Fails if the selected id or repo matches no worker.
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

pub(crate) struct HistoryEntry {
    pub id: String,
    /// Whether a keeper started the worker.
    pub is_kept: bool,
    pub event: WorkerEvent,
}

/// The workers' events, oldest first. Calls `warn` for each damaged file.
pub(crate) fn history(
    selection: &Selection,
    warn: &mut dyn FnMut(&str),
) -> Result<Vec<HistoryEntry>, Error> {
    let mut records: Vec<(String, WorkerRecord)> = readable_records(selection, warn);
    records.retain(|(id, _)| selection.id.as_ref().is_none_or(|wanted| wanted == id));
    // A killed worker records no event, so list the workers to find crashes.
    let listing = if records.is_empty() {
        list(selection, &Options::default())?
    } else {
        WorkerListing::of(selection, &Options::default())
    };
    Ok(events_of(records, &listing.workers))
}

/// Like `history`, for one run whose workers have just been listed.
#[cfg(feature = "network")]
pub(super) fn history_of_listed(run: &Run, rows: &[WorkerRow]) -> Vec<HistoryEntry> {
    events_of(
        readable_records(
            &Selection { run: Some(run.clone()), ..Selection::default() },
            &mut |_| (),
        ),
        rows,
    )
}

fn events_of(records: Vec<(String, WorkerRecord)>, rows: &[WorkerRow]) -> Vec<HistoryEntry> {
    let is_recorded = |row: &WorkerRow| {
        let mut events =
            records.iter().filter(|(id, _)| *id == row.id).flat_map(|(_, record)| &record.history);
        row.ended_at.is_some()
            || events.any(|event| {
                event.event == EventKind::Terminate && Some(event.at) >= row.last_heartbeat
            })
    };
    let crashed =
        rows.iter().filter(|row| row.end() == Some(WorkerEnd::Crashed) && !is_recorded(row));
    let crashes: Vec<_> = crashed
        .filter_map(|row| {
            let event = commands::unannounced_end(row.last_heartbeat?, &row.evidence);
            Some(HistoryEntry { id: row.id.clone(), is_kept: row.kind == KEPT_KIND, event })
        })
        .collect();
    let events = records.into_iter().flat_map(|(id, record)| {
        let is_kept = record.registration.is_some_and(|worker| worker.kind == KEPT_KIND);
        record.history.into_iter().map(move |event| HistoryEntry { id: id.clone(), is_kept, event })
    });
    let mut events: Vec<HistoryEntry> = events.chain(crashes).collect();
    events.sort_by_key(|entry| entry.event.at);
    events
}

pub(crate) fn breakers(selection: &Selection, mut warn: fn(&str)) -> Vec<BreakerView> {
    let breakers = readable_records::<Breaker>(selection, &mut warn).into_iter();
    breakers.map(|(name, breaker)| breaker.view(&name, real().now())).collect()
}

/// Reads all records, and skips each damaged file with a warning.
fn readable_records<T: Stored>(
    selection: &Selection,
    warn: &mut dyn FnMut(&str),
) -> Vec<(String, T)> {
    let all = selection.stores().into_iter().flat_map(|store| store.all::<T>(real()));
    all.filter_map(|(id, content)| {
        Some((id, content.inspect_err(|problem| warn(&problem.to_string())).ok()?))
    })
    .collect()
}

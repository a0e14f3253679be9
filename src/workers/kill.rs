//! Watches stuck workers, and kills the process trees of those that stay idle.

use std::time::{Duration, Instant};

use super::Selection;
use super::record::record_action;
use crate::base::{Error, text, time};
use crate::judge::{ProvenStuck, TreeSample, Watch};
use crate::model::{
    Activity, Escalation, EventKind, Options, WorkerAction, WorkerListing, WorkerRecord, WorkerRow,
};
use crate::observe::Store;
use crate::repairs::Consent;
use crate::sys::kill::end_trees;
use crate::sys::{ProcessTable, Scan, interrupt, progress, real, work_done};

const GRACE: Duration = Duration::from_secs(5);
const SAMPLE_EVERY: Duration = Duration::from_millis(500);

/// Asks for consent, watches all the workers together, and rechecks each just before killing it.
pub(super) fn kill_stuck(
    rows: &[&WorkerRow],
    selection: &Selection,
    options: &Options,
    consent: Consent<'_>,
) -> Result<Vec<WorkerAction>, Error> {
    // Requires evidence of being stuck, not just a declaration, and a process on this host.
    let stuck: Vec<&WorkerRow> = rows
        .iter()
        .copied()
        .filter(|row| row.activity == Activity::Stuck && row.process.is_some())
        .collect();
    if stuck.is_empty() {
        return Ok(Vec::new());
    }
    let length = Watch::length(options);
    let step = |row: &&WorkerRow| {
        let pid = row.pid.unwrap_or_default();
        let length = time::rounded(length);
        format!(
            "watch {} (pid {pid}) for {length}, and end it with its children if it does nothing: {}",
            row.id, row.evidence
        )
    };
    consent(&stuck.iter().map(step).collect::<Vec<_>>())?;
    let table = real().processes(Scan::WithCpu);
    let began = Instant::now();
    let mut watches: Vec<Watch> =
        stuck.into_iter().map(|row| Watch::begin(row.clone(), sample(&table, row))).collect();
    progress::during("watching the stuck workers", || {
        while began.elapsed() < length && watches.iter().any(Watch::is_open) {
            interrupt::sleep(SAMPLE_EVERY.min(length))?;
            let table = real().processes(Scan::WithCpu);
            watches.iter_mut().for_each(|watch| watch.note(&sample(&table, &watch.row), length));
        }
        Ok::<_, Error>(())
    })?;
    let mut actions = Vec::new();
    for mut watch in watches {
        if interrupt::check().is_err() {
            break;
        }
        // Killing a tree takes seconds, so list each worker again right before its turn.
        let this_worker = Selection { id: Some(watch.row.id.clone()), ..selection.clone() };
        let fresh_rows = if watch.is_open() {
            WorkerListing::of(&this_worker, options).workers
        } else {
            Vec::new()
        };
        watch.note(&sample(&real().processes(Scan::WithCpu), &watch.row), began.elapsed());
        let now = fresh_rows.iter().find(|row| row.pid == watch.row.pid);
        actions.push(match watch.verdict(began.elapsed(), options, now) {
            Ok(proof) => terminate(&watch.row, &proof),
            Err(why) => spared(&watch.row, why),
        });
    }
    Ok(actions)
}

/// Empty if the worker's process has ended.
fn sample(table: &ProcessTable, row: &WorkerRow) -> TreeSample {
    let top = row
        .process
        .as_ref()
        .and_then(|then| table.get(then.pid).filter(|now| now.is_same_as(then)));
    let tree =
        top.into_iter().flat_map(|top| std::iter::once(top).chain(table.descendants(top.pid)));
    tree.map(|process| (process.clone(), work_done(process.pid))).collect()
}

fn spared(row: &WorkerRow, why: impl ToString) -> WorkerAction {
    WorkerAction { id: row.id.clone(), event: EventKind::Spare, detail: why.to_string() }
}

fn terminate(row: &WorkerRow, proof: &ProvenStuck) -> WorkerAction {
    let _signal_guard = interrupt::SignalGuard::begin();
    let top = proof.top();
    let table = real().processes(Scan::All);
    let is_our_ancestor = table
        .get(std::process::id())
        .is_some_and(|doctor| table.ancestors(doctor).any(|above| above.pid == top.pid));
    if top.pid <= 1 || is_our_ancestor {
        return spared(row, "this command runs inside its process tree");
    }
    // Before the kill, since the worker's parent records its end at once. `record_action` reports a store that fails.
    let _ = Store::at(row.home.as_deref()).and_then(|store| {
        store.update(&row.id, |record: &mut WorkerRecord| record.killed_pid = Some(top.pid))
    });
    match &end_trees(vec![top.clone()], |_| Vec::new(), Some(GRACE))[..] {
        [] => {
            let detail = format!("ended pid {} and its children: {}", top.pid, proof.evidence());
            record_action(row, EventKind::Terminate, detail, |record| {
                record.escalation = Escalation::None
            })
        }
        survivors => record_action(
            row,
            EventKind::Terminate,
            format!("could not end pid {}", text::listed(survivors)),
            |record| record.killed_pid = record.killed_pid.filter(|pid| !survivors.contains(pid)),
        ),
    }
}

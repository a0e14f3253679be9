//! Tests a layout by repeatedly killing the user's own pipeline in a scratch folder.

mod blame;
mod requeues;
mod round;

use std::path::Path;
use std::time::Duration;

use super::{Doctor, Finder};
use crate::base::{Error, text};
use crate::layout::{Layout, State};
use crate::model::{
    Options, Progress, Rehearsal, RehearsalFailure, RehearsalOutcome, RehearsalReport,
    SCHEMA_VERSION,
};
use crate::sys::interrupt;
use crate::workers::scratch::Contents;
use round::Round;

pub(crate) struct RehearsalUpdate<'a> {
    /// The round that begins: 0 for the undisturbed one.
    pub round: u32,
    pub so_far: &'a RehearsalReport,
}

/// Why a round ended early.
enum RoundError {
    Failed(Box<RehearsalFailure>),
    Error(Error),
}

impl From<Error> for RoundError {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<RehearsalFailure> for RoundError {
    fn from(failure: RehearsalFailure) -> Self {
        Self::Failed(Box::new(failure))
    }
}

/// How the undisturbed round went.
struct Baseline {
    took: Duration,
    contents: Contents,
    progress: Option<Progress>,
}

/// The files that both workers and repairs rewrite, with no lock in the layout. A lost update is too rare for a rehearsal to meet.
fn unlocked_files(layout: &Layout) -> impl Iterator<Item = String> {
    let is_rewritten = |state: &&State| {
        let mut queues = layout.queues.iter().filter(|queue| queue.has_file(state.file.path()));
        state.lock.is_none() && !layout.counters.is_empty() && queues.next().is_none()
    };
    let state = layout.state.iter().filter(is_rewritten).map(|state| state.file.to_string());
    let jobs = layout.queues.iter().filter_map(|queue| queue.file.as_ref()?.literal());
    state.chain(
        jobs.filter(|file| layout.has_unlocked_records(file)).map(|file| text::of_path(&file)),
    )
}

pub(crate) fn rehearse(
    file: &Path,
    plan: &Rehearsal,
    on_update: &mut dyn FnMut(RehearsalUpdate<'_>),
) -> Result<RehearsalReport, Error> {
    // Skip these checks: the scratch folder's disk and a stub worker's environment say nothing
    // about the layout.
    let skip = ["disk", "env"].map(String::from).to_vec();
    let finder = Finder::new(Some(file))?;
    let doctor = Doctor::new(Options { skip, ..Options::default() });
    let layout = &finder.layouts()[0];
    let _signal_guard = interrupt::SignalGuard::begin();
    let mut report = RehearsalReport {
        schema_version: SCHEMA_VERSION,
        layout: layout.name.clone(),
        seed: plan.seed,
        ..RehearsalReport::default()
    };
    let mut baseline = None;
    for number in 0..=plan.rounds {
        on_update(RehearsalUpdate { round: number, so_far: &report });
        let mut round = Round::set_up(&doctor, &finder, plan, &mut report)?;
        let result = match &baseline {
            None => round.undisturbed().map(|measured| baseline = Some(measured)),
            Some(baseline) => round.killed(baseline, plan.seed.wrapping_add((number - 1).into())),
        };
        match result {
            Ok(()) => {}
            Err(RoundError::Error(error)) => return Err(error),
            Err(RoundError::Failed(failure)) => {
                let failure =
                    Some(RehearsalFailure { round: number, folder: round.keep(), ..*failure });
                return Ok(RehearsalReport {
                    outcome: RehearsalOutcome::Failed,
                    failure,
                    ..report
                });
            }
        }
    }
    let with_repair = layout
        .all_rules()
        .filter(|(.., rule)| rule.repair.is_some())
        .map(|(family, index, _)| family.place(index));
    report.untried = with_repair.filter(|rule| !report.repairs.contains_key(rule)).collect();
    report.unlocked = unlocked_files(layout).filter(|_| plan.workers > 1).collect();
    if report.kills_with_leftovers > 0 {
        report.outcome = RehearsalOutcome::Passed;
    }
    Ok(report)
}

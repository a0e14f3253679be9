//! Tests a layout by repeatedly killing the user's own pipeline in a scratch folder.

mod blame;
mod round;

use std::path::Path;
use std::time::Duration;

use super::{Doctor, Finder};
use crate::base::Error;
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
    if report.kills_with_leftovers > 0 {
        report.outcome = RehearsalOutcome::Passed;
    }
    Ok(report)
}

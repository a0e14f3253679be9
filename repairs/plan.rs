//! Turns findings into an ordered plan, without I/O.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use super::outcome::{Applied, with_outcome};
use crate::model::{Action, CheckReport, Leftover, MoveReason, RepairOutcome, RepairReport};

/// Locks come first because the other phases need them. Counters follow the moves that change them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Locks,
    Orphans,
    Fields,
    Drafts,
    /// The locks whose pids other entries are judged by.
    PidFiles,
    Manifests,
    StateFile,
    Counters,
    Commands,
}

#[derive(Debug, Clone)]
pub(crate) struct Step {
    pub action: Action,
    pub description: String,
}

impl Step {
    fn phase_and_id(&self) -> (Phase, &'static str) {
        match self.action {
            Action::RemoveLock(_) => (Phase::Locks, "remove-lock"),
            Action::Requeue(_, MoveReason::Parked(_) | MoveReason::TimedOut) => {
                (Phase::Orphans, "park-item")
            }
            Action::Requeue(..) => (Phase::Orphans, "requeue-orphan"),
            Action::ChangeFields(_, reason) if reason.moves_to_failed() => {
                (Phase::Fields, "park-item")
            }
            Action::ChangeFields(..) => (Phase::Fields, "change-fields"),
            Action::RemoveRecord(_) => (Phase::Fields, "remove-record"),
            Action::Delete(_) => (Phase::Drafts, "delete-draft"),
            Action::GiveNameBack(_) => (Phase::Drafts, "give-name-back"),
            Action::SetAside(_) => (Phase::Drafts, "set-draft-aside"),
            Action::WriteOff { .. } => (Phase::Manifests, "write-off-items"),
            Action::WriteCountersAnew => (Phase::StateFile, "write-counters-anew"),
            Action::RebuildCounters => (Phase::Counters, "rebuild-counters"),
            Action::Command { .. } => (Phase::Commands, "run-command"),
        }
    }

    /// The path or command that the step acts on. A plan has one step per subject.
    pub fn subject(&self) -> PathBuf {
        match &self.action {
            // Paths in a run are relative, so the leading slash prevents a collision with one.
            Action::Command { line, .. } => format!("/{line}").into(),
            Action::WriteOff { queue, .. } => format!("/manifest {queue}").into(),
            Action::WriteCountersAnew => "/state".into(),
            action => action.target().map(Leftover::key).unwrap_or_default(),
        }
    }

    pub(super) fn report_result(&self, result: Applied) -> RepairReport {
        with_outcome(self.report(RepairOutcome::Planned, None), result)
    }

    pub fn report(&self, outcome: RepairOutcome, reason: Option<String>) -> RepairReport {
        RepairReport {
            id: self.phase_and_id().1.to_owned(),
            description: self.description.clone(),
            outcome,
            reason,
            target: self.action.target().cloned().map(Box::new),
        }
    }
}

/// Skips the subjects already in `planned`, and adds the new ones to it.
pub(crate) fn plan<'a>(
    checks: impl Iterator<Item = &'a CheckReport>,
    planned: &mut HashSet<PathBuf>,
) -> BTreeMap<Phase, Vec<Step>> {
    let steps = checks.flat_map(|check| &check.findings).filter_map(|finding| {
        Some(Step {
            action: *finding.action.clone()?,
            description: finding.repair.as_ref()?.description.clone(),
        })
    });
    let mut steps: Vec<Step> = steps.collect();
    let holders = steps.iter().filter_map(|step| step.action.target()).flat_map(Leftover::holders);
    let pid_files: HashSet<PathBuf> = holders.filter_map(|holder| holder.file.clone()).collect();
    let phase_of = |step: &Step| match &step.action {
        Action::RemoveLock(lock) if pid_files.contains(&lock.path) => Phase::PidFiles,
        _ => step.phase_and_id().0,
    };
    steps.sort_by_key(phase_of);
    let mut phases = BTreeMap::<Phase, Vec<Step>>::new();
    for step in steps.into_iter().filter(|step| planned.insert(step.subject())) {
        phases.entry(phase_of(&step)).or_default().push(step);
    }
    phases
}

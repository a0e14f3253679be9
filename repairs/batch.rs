//! Clears the leftovers of many swept folders at once. They share one process scan and one sync,
//! which dominate the cost.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::cleanup::{BATCH, Cleanup, announce};
use super::drafts::Drafts;
use super::locks::Locks;
use super::outcome::NotApplied;
use super::plan::{Phase, Step};
use super::repairer::Repairer;
use crate::model::{Leftover, RepairReport, Run, RunProcesses};
use crate::observe::Scope;
use crate::sys::{Durability, Scan, interrupt};

/// One folder of a batch.
pub(crate) struct BatchMember<'a> {
    pub repairer: Repairer<'a>,
    pub plan: BTreeMap<Phase, Vec<Step>>,
    pub reports: Vec<RepairReport>,
}

/// Whether every step is a single quick rename. A deletion can take minutes, which would make the
/// shared scan stale. A second hard link to a file must be re-checked after the first has moved.
pub(crate) fn fits_a_batch(run: &Run, plan: &BTreeMap<Phase, Vec<Step>>) -> bool {
    let mut files = HashSet::new();
    let mut is_quick = |step: &Step| {
        step.action
            .target()
            .is_some_and(|found| found.tree_size.is_none() && files.insert(found.stamp.id))
    };
    run.swept.is_some()
        && !run.layout().is_pipeline()
        && plan.iter().all(|(phase, steps)| {
            matches!(phase, Phase::Locks | Phase::Drafts)
                && steps.len() <= BATCH
                && steps.iter().all(&mut is_quick)
        })
}

/// Each plan must pass `fits_a_batch`.
pub(crate) fn clear_batch(members: &mut [BatchMember<'_>]) {
    let _signal_guard = interrupt::SignalGuard::begin();
    clear_phase::<Locks>(members, Phase::Locks, Scope::Locks);
    clear_phase::<Drafts>(members, Phase::Drafts, Scope::Everything);
}

fn clear_phase<C: Cleanup>(members: &mut [BatchMember<'_>], phase: Phase, scope: Scope) {
    let mut members: Vec<_> =
        members.iter_mut().filter(|member| member.plan.contains_key(&phase)).collect();
    let Some(system) = members.first().map(|member| member.repairer.observer.system) else {
        return;
    };
    let table = Arc::new(system.processes(Scan::All));
    let mut announced = Vec::new();
    for BatchMember { repairer, plan, .. } in &mut members {
        let targets: Vec<Leftover> =
            plan[&phase].iter().filter_map(|step| step.action.target()).cloned().collect();
        let judged = repairer.judge_again_with(
            || RunProcesses::of(system, repairer.observer.run, table.clone()),
            &targets,
            scope,
        );
        let proofs: Vec<_> = judged.iter().flatten().cloned().collect();
        repairer.journal.durability = Durability::Cached;
        let pending = announce::<C>(repairer, &proofs);
        announced.push((judged, proofs, pending));
    }
    let mut synced = HashSet::new();
    for (BatchMember { repairer, plan, reports }, (judged, proofs, mut pending)) in
        members.into_iter().zip(announced)
    {
        if let Err(error) = repairer.journal.sync(&mut synced) {
            pending.abandon(&mut repairer.journal, error);
        }
        let mut outcomes = pending.carry_out::<C>(repairer, &proofs).into_iter();
        let results = judged
            .into_iter()
            .map(|proof| proof.and_then(|_| outcomes.next().unwrap_or(Err(NotApplied::NotNeeded))));
        reports.extend(
            plan[&phase]
                .iter()
                .zip(results)
                .map(|(step, result)| step.report_result(result.map(|()| None))),
        );
    }
}

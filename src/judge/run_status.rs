//! Decides whether a run is running, stalled, finished or failed.

use std::time::SystemTime;

use super::loss::{lost_by_counters, may_be_lost_by_counters};
use crate::base::time;
use crate::layout::{Layout, Role};
use crate::model::{
    CounterVerdict, Facts, LeftoverVerdict, MissingItems, Options, Owner, Pace, Progress, Release,
    ReleaseKind, RunState, RunStatus, STREAK, WorkerRow, codes,
};

/// The verdicts from which the status of the run is derived.
pub(super) struct Verdicts<'a> {
    pub leftovers: &'a [LeftoverVerdict],
    pub counters: &'a [CounterVerdict],
    pub missing: &'a [Option<MissingItems>],
    pub workers: &'a [WorkerRow],
}

pub(super) fn run_status(
    layout: &Layout,
    facts: &Facts,
    verdicts: &Verdicts<'_>,
    options: &Options,
) -> RunStatus {
    let now = facts.owners.now;
    let ignores_manifests = options.ignores(codes::MISSING_ITEMS);
    let by_manifests = verdicts.missing.iter().flatten().filter(|_| !ignores_manifests);
    let missing = lost_by_counters(layout, verdicts.counters)
        .max(by_manifests.map(|missing| missing.count).sum());
    let may_be_missing = missing > 0 || may_be_lost_by_counters(layout, verdicts.counters);
    let state = (!facts.queue_state.queues.is_empty())
        .then(|| state(layout, facts, verdicts, may_be_missing, options));
    let is_running = state == Some(RunState::Running);
    let last_done = match layout.log {
        Some(_) => recent_releases(facts)
            .iter()
            .take(STREAK)
            .find(|release| release.kind == ReleaseKind::Done)
            .and_then(|release| release.at),
        None => facts.last_done,
    };
    let items = Progress::of(&facts.queue_state).filter(|_| is_running);
    RunStatus {
        state,
        missing,
        may_be_missing,
        time_left: items
            .and_then(|items| pace(recent_releases(facts), now)?.time_left(items.left())),
        is_finishing_items: is_running
            && last_done.is_some_and(|at| time::age(at, now) < options.stuck_after),
    }
}

/// Newest first.
fn recent_releases(facts: &Facts) -> &[Release] {
    facts.releases.as_ref().map_or(&[], |releases| &releases.recent)
}

fn state(
    layout: &Layout,
    facts: &Facts,
    verdicts: &Verdicts<'_>,
    may_be_missing: bool,
    options: &Options,
) -> RunState {
    let queue_state = &facts.queue_state;
    if queue_state.has_failed(layout) {
        return RunState::Failed;
    }
    let members = || facts.processes.members.iter().filter(|member| member.role != Role::Helper);
    if verdicts.workers.iter().any(WorkerRow::may_be_running)
        || members().any(|member| member.is_certain)
    {
        return RunState::Running;
    }
    let left = Progress::of(queue_state).as_ref().map(Progress::left);
    let workers_are_hidden = layout.workers.is_empty()
        || facts.environment.why_workers_are_hidden(&facts.processes.table).is_some();
    let claims = || verdicts.leftovers.iter().filter(|verdict| verdict.found.is_claim());
    let has_owned_item = claims().any(|claim| {
        matches!(claim.owner, Owner::Live(_) | Owner::PidAlive(_) | Owner::Possible(_))
    });
    let move_times = claims()
        .map(|claim| claim.found.stamp.changed)
        .chain(recent_releases(facts).first().and_then(|release| release.at))
        .chain(facts.last_done);
    let has_moved_lately =
        move_times.max().is_some_and(|at| time::age(at, facts.owners.now) < options.slow_after);
    if workers_are_hidden && left != Some(0) && (has_moved_lately || has_owned_item) {
        return RunState::Running;
    }
    if queue_state.is_waiting(layout) {
        return RunState::Waiting;
    }
    let has_conditions = layout
        .state
        .as_ref()
        .is_some_and(|state| !state.failed_when.is_empty() || !state.waiting_when.is_empty());
    let is_unreadable = left.is_none()
        || queue_state.folders().any(|folder| folder.lost_its_parent)
        || (has_conditions && queue_state.state_value().is_none());
    let has_undecided_item =
        claims().any(|claim| claim.is_undecided() || matches!(claim.owner, Owner::Undecided(_)));
    let may_have_worker =
        workers_are_hidden || has_owned_item || has_undecided_item || members().next().is_some();
    match left {
        _ if is_unreadable => RunState::Unknown,
        Some(0) if may_be_missing || facts.files.stray_item.is_some() => RunState::Unknown,
        Some(0) => RunState::Finished,
        _ if may_have_worker => RunState::Unknown,
        _ => RunState::Stalled,
    }
}

/// Counts the items that have ended since the oldest one in the window. `recent` is newest first.
fn pace(recent: &[Release], now: SystemTime) -> Option<Pace> {
    let ended_releases = recent
        .iter()
        .filter(|release| matches!(release.kind, ReleaseKind::Done | ReleaseKind::Failed));
    let ages = ended_releases.filter_map(|release| release.at).map(|at| time::age(at, now));
    let (items, time) = ages.take_while(|age| *age < Pace::WINDOW).enumerate().last()?;
    Some(Pace { items, time })
}

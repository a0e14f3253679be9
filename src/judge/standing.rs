//! Whether a run is getting anywhere.

use std::time::{Duration, SystemTime};

use super::loss::{lost_by_counters, may_be_lost_by_counters, missing_count};
use crate::base::time;
use crate::layout::{Family, Role};
use crate::model::{
    Options, Owner, Progress, Release, ReleaseKind, RunState, STREAK, Snapshot, Standing, codes,
};

/// How far back the rate is measured.
const RATE_WINDOW: Duration = Duration::from_secs(3600);

pub(crate) fn standing(snapshot: &Snapshot, options: &Options) -> Standing {
    let (now, items) = (snapshot.facts.owners.now, Progress::of(&snapshot.facts.queue_state));
    let recent = snapshot.facts.releases.as_ref().map_or(&[][..], |releases| &releases.recent);
    let is_ignored = options.ignore.iter().any(|code| code == codes::MISSING_ITEMS.name);
    let missing = if is_ignored { lost_by_counters(snapshot) } else { missing_count(snapshot) };
    let may_be_missing = missing > 0 || may_be_lost_by_counters(snapshot);
    let state = (!snapshot.facts.queue_state.queues.is_empty())
        .then(|| state(snapshot, items.as_ref(), may_be_missing, recent, options));
    let is_running = state == Some(RunState::Running);
    let last_done = match snapshot.layout().log {
        Some(_) => recent
            .iter()
            .take(STREAK)
            .find(|release| release.kind == ReleaseKind::Done)
            .and_then(|release| release.at),
        None => snapshot.facts.last_done,
    };
    Standing {
        state,
        missing,
        may_be_missing,
        time_left: items
            .filter(|_| is_running)
            .and_then(|items| time_left(recent, items.left(), now)),
        is_finishing_items: is_running
            && last_done.is_some_and(|at| time::age(at, now) < options.stuck_after),
    }
}

fn state(
    snapshot: &Snapshot,
    items: Option<&Progress>,
    may_be_missing: bool,
    recent: &[Release],
    options: &Options,
) -> RunState {
    let (layout, facts) = (snapshot.layout(), &snapshot.facts);
    let is_unseen = layout.workers.is_empty()
        || facts.environment.why_out_of_sight(&facts.processes.table).is_some();
    let members = || facts.processes.members.iter().filter(|member| member.role != Role::Helper);
    let claims = || snapshot.leftovers(Family::Claim);
    let has_owned_item = claims().any(|claim| {
        matches!(claim.owner, Owner::Live(_) | Owner::LiveUntied(_) | Owner::Possible(_))
    });
    let moves = claims()
        .map(|claim| claim.found.stamp.changed)
        .chain(recent.first().and_then(|release| release.at))
        .chain(facts.last_done);
    let has_moved_lately =
        moves.max().is_some_and(|at| time::age(at, facts.owners.now) < options.slow_after);
    let left = items.map(Progress::left);
    let has_conditions = layout
        .state
        .as_ref()
        .is_some_and(|state| !state.failed_when.is_empty() || !state.waiting_when.is_empty());
    match () {
        () if snapshot.has_failed() => RunState::Failed,
        () if snapshot.live_workers().next().is_some()
            || members().any(|member| member.is_certain) =>
        {
            RunState::Running
        }
        () if is_unseen && left != Some(0) && (has_moved_lately || has_owned_item) => {
            RunState::Running
        }
        () if snapshot.is_waiting() => RunState::Waiting,
        () if left.is_none()
            || facts.queue_state.folders().any(|folder| folder.lost_its_parent)
            || (has_conditions && facts.queue_state.state_value().is_none()) =>
        {
            RunState::Unknown
        }
        () if left == Some(0) && may_be_missing => RunState::Unknown,
        () if left == Some(0) => RunState::Finished,
        () if is_unseen
            || has_owned_item
            || members().next().is_some()
            || claims().any(|claim| {
                claim.is_undecided() || matches!(claim.owner, Owner::Undecided(_))
            }) =>
        {
            RunState::Unknown
        }
        () => RunState::Stalled,
    }
}

/// By the rate at which items have ended lately. `recent` is newest first.
fn time_left(recent: &[Release], left: usize, now: SystemTime) -> Option<Duration> {
    let ends = recent
        .iter()
        .filter(|release| matches!(release.kind, ReleaseKind::Done | ReleaseKind::Failed));
    let ages = ends.filter_map(|release| release.at).map(|at| time::age(at, now));
    let ages: Vec<Duration> = ages.take_while(|age| *age < RATE_WINDOW).collect();
    let (oldest, since) = ages
        .split_last()
        .filter(|(oldest, since)| !since.is_empty() && !oldest.is_zero() && left > 0)?;
    Some(Duration::from_secs(oldest.mul_f64(left as f64 / since.len() as f64).as_secs().max(1)))
}

//! Adds one note to a report when repairs wait because workers are assumed to be hidden, as on
//! another host.

use crate::layout::Family;
use crate::model::{
    CheckReport, CheckStatus, CounterStatus, LeftoverVerdict, Owner, Report, Snapshot, codes,
};

pub(super) fn note_assumed_sharing(checks: &mut [CheckReport], snapshot: &Snapshot) {
    let environment = &snapshot.facts.environment;
    let Some(why) = environment.out_of_sight.as_ref().filter(|_| environment.is_sharing_assumed)
    else {
        return;
    };
    let waits = |verdict: &&LeftoverVerdict| {
        let has_repair =
            verdict.found.rule(snapshot.layout()).is_none_or(|rule| rule.repair.is_some());
        let is_unseen = verdict.is_out_of_sight || verdict.owner == Owner::Unrecorded;
        let is_elsewhere = verdict.found.holders().any(|holder| holder.other_host.is_some());
        has_repair && is_unseen && !is_elsewhere && !verdict.is_abandoned()
    };
    let leftover_codes =
        snapshot.leftovers.iter().filter(waits).map(|verdict| match verdict.found.family {
            Family::Lock => codes::STALE_LOCK,
            Family::Claim => codes::ORPHAN,
            Family::Draft => codes::STALE_DRAFT,
        });
    let mut counters = snapshot.counter_verdicts.counters.iter();
    let counters_wait =
        counters.any(|counter| counter.status == CounterStatus::Moving { seemed_right: false });
    let waiting: Vec<&str> = leftover_codes
        .chain(counters_wait.then_some(codes::COUNTER_DRIFT))
        .map(|code| code.check)
        .collect();
    let mut executed = checks.iter_mut().filter(|check| check.status != CheckStatus::Skipped);
    if let Some(check) = executed.find(|check| waiting.contains(&check.id.as_str())) {
        let note = codes::SHARING_ASSUMED
            .finding("repairs wait, since workers may run where the doctor cannot see them");
        // The advice has no command line, because agents would paste it without checking.
        check.findings.push(note.cause(why).advice(
            "run the doctor where the workers run. Only if no worker of this run can be anywhere else, add --no-shared",
        ));
    }
}

/// Keeps the note only in the first of a sweep's reports.
pub(super) fn dedup_sharing_note(reports: &mut [Report]) {
    let mut is_noted = false;
    for check in reports.iter_mut().flat_map(|report| &mut report.checks) {
        check.findings.retain(|finding| {
            finding.code != codes::SHARING_ASSUMED.name || !std::mem::replace(&mut is_noted, true)
        });
    }
}

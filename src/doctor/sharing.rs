//! Says once in a report that repairs wait because workers are assumed to be out of sight.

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
    let waits = |judged: &&LeftoverVerdict| {
        let has_repair =
            judged.found.rule(snapshot.layout()).is_none_or(|rule| rule.repair.is_some());
        let is_unseen = judged.is_out_of_sight || judged.owner == Owner::Unrecorded;
        let is_elsewhere = judged.found.holders().any(|holder| holder.other_host.is_some());
        has_repair && is_unseen && !is_elsewhere && !judged.is_abandoned()
    };
    let of_leftovers =
        snapshot.leftovers.iter().filter(waits).map(|judged| match judged.found.family {
            Family::Lock => codes::STALE_LOCK,
            Family::Claim => codes::ORPHAN,
            Family::Draft => codes::STALE_DRAFT,
        });
    let mut counters = snapshot.counter_verdicts.counters.iter();
    let counters_wait =
        counters.any(|counter| counter.status == CounterStatus::Moving { seemed_right: false });
    let waiting: Vec<&str> = of_leftovers
        .chain(counters_wait.then_some(codes::COUNTER_DRIFT))
        .map(|code| code.check)
        .collect();
    let mut made = checks.iter_mut().filter(|check| check.status != CheckStatus::Skipped);
    if let Some(check) = made.find(|check| waiting.contains(&check.id.as_str())) {
        let note = codes::SHARING_ASSUMED
            .finding("repairs wait, since workers may run where the doctor cannot see them");
        // It has no command, since agents paste those.
        check.findings.push(note.cause(why).advice(
            "run the doctor where the workers run. Only if no worker of this run can be anywhere else, add --no-shared",
        ));
    }
}

/// A sweep has a report for each place, and only the first keeps the note.
pub(super) fn say_assumed_sharing_once(reports: &mut [Report]) {
    let mut is_said = false;
    for check in reports.iter_mut().flat_map(|report| &mut report.checks) {
        check.findings.retain(|finding| {
            finding.code != codes::SHARING_ASSUMED.name || !std::mem::replace(&mut is_said, true)
        });
    }
}

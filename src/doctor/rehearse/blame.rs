//! Names the entry and the rule that caused a failed round, and suggests a fix.

use std::path::PathBuf;

use crate::base::{Severity, text};
use crate::layout::{Family, Stage};
use crate::model::{
    Action, Finding, Leftover, LeftoverVerdict, Owner, RehearsalFailure, RepairReport, Report,
    Snapshot,
};
use crate::workers::scratch::Difference;

const OWNER_KEYS: &str = "a pid that it names (`pid_file`, `pid_field`, `pid_in_content`, `pid_in_name`, `pid_in_path`), `has_it_open`, `holds_lock` or `workers`";
const LEFT_AGAIN: &str = "the recovery could not take it, or the new workers left it again: run `health` on the kept folder, and read the workers' output";

/// Advice for a layout whose `workers` recognise no live process.
fn workers_advice(snapshot: &Snapshot) -> Option<&'static str> {
    match (&snapshot.layout().workers[..], &snapshot.facts.processes.members[..]) {
        ([], _) => Some("name the pipeline's processes under `workers`"),
        (_, []) => Some(
            "`workers` recognises no running process: correct its `script`, or add `by_cwd: true` if it does not name the run",
        ),
        _ => None,
    }
}

pub(super) fn live_work(
    finding: &Finding,
    found: &Leftover,
    snapshot: &Snapshot,
) -> RehearsalFailure {
    let owner = match found.rule(snapshot.layout()) {
        Some(rule) if !rule.owner.is_empty() => "this rule's `owner` did not show the live worker: correct it, or narrow the rule with `path` or `where`".to_owned(),
        _ => format!("give this rule an `owner`: {OWNER_KEYS}"),
    };
    let entry = found.shown();
    let repair = match finding.action.as_deref() {
        Some(Action::ChangeFields(..)) => format!("change the fields of {entry}"),
        _ => finding.repair.as_ref().map(|repair| repair.description.clone()).unwrap_or_default(),
    };
    RehearsalFailure {
        message: format!("the layout would take live work: it would {repair}"),
        entry: Some(entry),
        rule: Some(found.rule_place()),
        cause: finding.cause.clone(),
        mend: workers_advice(snapshot)
            .map_or_else(|| owner.clone(), |workers| format!("{workers}; or {owner}")),
        ..RehearsalFailure::default()
    }
}

pub(super) fn live_counter(finding: &Finding, snapshot: &Snapshot) -> RehearsalFailure {
    let advice = "see that `state.counters` names their object, make each counter count what the pipeline counts, and let `workers` name each process that changes them";
    RehearsalFailure {
        message: format!("the layout reports correct counters as wrong: {}", finding.message),
        entry: finding.paths.first().cloned(),
        rule: Some("counters".to_owned()),
        mend: workers_advice(snapshot)
            .map_or_else(|| advice.to_owned(), |workers| format!("{advice}; {workers}")),
        ..RehearsalFailure::default()
    }
}

fn worst_path(report: &Report) -> Option<String> {
    report
        .worst_finding()
        .filter(|finding| finding.severity > Severity::Info)?
        .paths
        .first()
        .cloned()
}

pub(super) fn undisturbed_end(
    failure: String,
    report: &Report,
    snapshot: &Snapshot,
) -> RehearsalFailure {
    let entry = worst_path(report);
    let verdict =
        snapshot.leftovers.iter().find(|verdict| Some(text::of_path(&verdict.found.path)) == entry);
    let mend = match (verdict, report.exit_code) {
        (Some(_), _) => {
            "workers that exit cleanly leave this too: narrow the rule with `path`, `where`, `unless_content` or `unless_beside`"
        }
        (None, 0) => "nothing was killed or repaired, so look at the commands and their output",
        (None, _) => {
            "nothing was killed, so the layout does not describe this pipeline: try `health layouts check` on the kept folder"
        }
    };
    RehearsalFailure {
        message: format!("with no kill, {failure}"),
        rule: verdict.map(|verdict| verdict.found.rule_place()),
        entry: entry.filter(|_| verdict.is_some()),
        mend: mend.to_owned(),
        ..RehearsalFailure::default()
    }
}

pub(super) fn after_kill(
    failure: String,
    report: &Report,
    snapshot: &Snapshot,
    differences: &[(Difference, PathBuf)],
) -> RehearsalFailure {
    let described = differences.iter().map(|(difference, path)| {
        let how = match difference {
            Difference::Emptied => "is empty",
            Difference::Left => "is left",
            Difference::Changed => "has different content",
            Difference::Missing => "is missing",
        };
        format!("{} {how}", text::of_path(path))
    });
    let failure = RehearsalFailure {
        message: format!("after a kill, a recovery and new workers, {failure}"),
        differences: described.collect(),
        ..RehearsalFailure::default()
    };
    if let Some(mend) = snapshot.facts.files.advice_on_stray_item() {
        let entry = snapshot.facts.files.stray_item.as_ref().map(|item| text::of_path(&item.path));
        return RehearsalFailure { entry, mend, ..failure };
    }
    let stage = |path: &PathBuf| snapshot.layout().queue_of(path.parent()?).map(|(_, stage)| stage);
    let left = || {
        differences
            .iter()
            .filter(|(difference, _)| *difference == Difference::Left)
            .map(|(_, path)| path)
    };
    let emptied = differences.iter().find(|(difference, _)| *difference == Difference::Emptied);
    // A dead worker's pid file keeps nobody out.
    let is_harmless = |path: &PathBuf| {
        stage(path) == Some(Stage::Pending) || path.extension().is_some_and(|word| word == "pid")
    };
    if let Some((_, path)) = emptied.filter(|(_, path)| {
        left().all(is_harmless) || worst_path(report) == Some(text::of_path(path))
    }) {
        let mend = "a kill has emptied it, which no layout can mend: have the pipeline write a temporary file, and rename that".to_owned();
        return RehearsalFailure { entry: Some(text::of_path(path)), mend, ..failure };
    }
    let innermost =
        || left().filter(|path| !differences.iter().any(|(_, other)| other.parent() == Some(path)));
    let is_described = |path: &PathBuf| {
        snapshot.leftovers.iter().any(|verdict| path.starts_with(&verdict.found.path))
    };
    let undescribed = innermost().find(|path| stage(path).is_none() && !is_described(path));
    let may_be_the_cause = |verdict: &&LeftoverVerdict| match verdict.found.family {
        Family::Lock => true,
        // New workers leave a claim again when a lock that has no rule stops them.
        Family::Claim => undescribed.is_none() || why_not_repaired(verdict, snapshot).is_some(),
        Family::Draft => left().all(|path| path.starts_with(&verdict.found.path)),
    };
    // Blame a remaining lock first, because it blocks all other work.
    if let Some(verdict) = snapshot
        .leftovers
        .iter()
        .min_by_key(|verdict| Family::ALL.iter().position(|family| *family == verdict.found.family))
        .filter(may_be_the_cause)
    {
        return RehearsalFailure {
            entry: Some(text::of_path(&verdict.found.path)),
            rule: Some(verdict.found.rule_place()),
            cause: Some(verdict.evidence()),
            mend: why_not_repaired(verdict, snapshot).unwrap_or_else(|| LEFT_AGAIN.to_owned()),
            ..failure
        };
    }
    let unclaimed =
        left().find(|path| stage(path) == Some(Stage::InProgress) && !is_described(path));
    let changed = || {
        differences
            .iter()
            .filter(|(difference, _)| *difference == Difference::Changed)
            .map(|(_, path)| path)
    };
    let (entry, mend) = match (unclaimed, undescribed) {
        (Some(item), _) => (Some(item), "add a rule under `claims` for it, with `repair: requeue`"),
        (_, Some(other)) => (
            Some(other),
            "add a rule for it: under `locks` if it keeps workers out, `claims` if it is an item, or `drafts`",
        ),
        _ if report.exit_code != 0 => (
            None,
            "the recovery left this: run `health` on the kept folder, which gives its advice",
        ),
        _ if changed().next().is_some() => (
            changed().next(),
            "if a field says that it is claimed, add a rule under `claims` with `where` and `repair: {set: …}`",
        ),
        _ => (
            None,
            "look at the kept folder. If a count in it is wrong, add that under `counters`. If not, the pipeline may lose work or do it twice when it is killed, which no layout can mend",
        ),
    };
    RehearsalFailure {
        entry: entry.map(|path| text::of_path(path)),
        mend: mend.to_owned(),
        ..failure
    }
}

pub(super) fn with_obstacle(failure: RehearsalFailure, repair: RepairReport) -> RehearsalFailure {
    RehearsalFailure {
        cause: Some(format!("the recovery could not {}", repair.description)),
        mend: repair.reason.unwrap_or(failure.mend),
        ..failure
    }
}

/// `None` if nothing in the layout keeps a recovery from repairing the entry.
fn why_not_repaired(verdict: &LeftoverVerdict, snapshot: &Snapshot) -> Option<String> {
    Some(match (verdict.found.rule(snapshot.layout()), &verdict.owner) {
        (Some(rule), _) if rule.repair.is_none() => "this rule only advises: give it a `repair`".to_owned(),
        (Some(rule), _) if rule.deletes() => "`delete` waits for `stale_after` even after a crash: use `set-aside` for a draft that is in the workers' way".to_owned(),
        (_, Owner::Undecided(_)) => "its owner cannot be read: correct the rule's `owner`, or have the pipeline write the entry in one step, by a rename".to_owned(),
        _ if !verdict.may_skip_minimum_age => format!("nothing proves that its owner is gone: name the pipeline's processes under `workers`, or give this rule an `owner`: {OWNER_KEYS}"),
        _ => return None,
    })
}

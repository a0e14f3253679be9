//! Helpers shared by the checks for locks, orphans and drafts.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;

use crate::base::{Severity, text};
use crate::layout::{Family, Pattern, RepairKind, Stage};
use crate::model::codes::Code;
use crate::model::{Action, Finding, Leftover, LeftoverVerdict, MoveReason, Outcome, Snapshot};

/// A finding that names the entry and shows the evidence about its owner.
pub(super) fn finding(verdict: &LeftoverVerdict, code: &Code, message: String) -> Finding {
    code.finding(message).path(&verdict.found.path).cause(verdict.evidence())
}

/// Adds the repair. Adds advice instead if the layout allows no repair, or the repair would reach
/// outside the run.
pub(super) fn with_repair(
    snapshot: &Snapshot,
    verdict: &LeftoverVerdict,
    mut finding: Finding,
    action: Action,
    description: String,
) -> Finding {
    let found = &verdict.found;
    let rule = found.rule(snapshot.layout());
    if rule.is_some_and(|rule| rule.critical_after.is_some())
        && found.family != Family::Lock
        && verdict.age >= verdict.critical_after
    {
        finding.severity = Severity::Critical;
    } else {
        finding.severity = rule.and_then(|rule| rule.severity).unwrap_or(finding.severity);
    }
    if let Some(other) = rule.and_then(|rule| rule.name_is).and_then(|_| decoded_name(verdict)) {
        finding.message += &format!(", and stands for {other}");
    }
    match rule.filter(|rule| rule.repair.is_none()).and_then(|rule| rule.advice.as_ref()) {
        Some(_) => with_advice(snapshot, found, finding),
        None if found.is_outside => finding.advice(format!(
            "a symlink takes it out of the run, so do this by hand: {description}"
        )),
        None if found.tree_size.is_some_and(|tree_size| tree_size.has_mount_or_link) => finding
            .advice(format!(
                "the repair would follow a symlink or cross a mount, so do this by hand: {description}"
            )),
        None if is_also_queue_item(snapshot, found) => finding.advice(
            "the layout takes it for an item of a queue too: \
             narrow the rule's `path`, or the queue's `items`",
        ),
        None => finding.repaired_by(action, description),
    }
}

/// The action and its description, if the repair rewrites the entry's JSON.
pub(super) fn rewrite(
    snapshot: &Snapshot,
    found: &Leftover,
    reason: MoveReason,
) -> Option<(Action, String)> {
    let path = found.shown();
    let change = Action::ChangeFields(found.clone(), reason);
    let new_stage = |stage| {
        let queue = &snapshot.layout().queues[found.claimed_item.as_ref()?.queue];
        Some(format!(
            "in {path}, set {} to {}",
            queue.stage_field.as_ref()?,
            queue.value_for(stage)?
        ))
    };
    Some(match (found.rule(snapshot.layout())?.repair.as_ref()?, reason) {
        (RepairKind::Remove, _) if found.record.is_some() => {
            (Action::RemoveRecord(found.clone()), format!("remove the record {path}"))
        }
        (_, MoveReason::TimedOut) => {
            (change, format!("{}, as it took too long", new_stage(Stage::Failed)?))
        }
        (_, MoveReason::Parked(times)) => (
            change,
            format!(
                "{}, as it has been orphaned {}",
                new_stage(Stage::Failed)?,
                text::counted(times as usize, "time")
            ),
        ),
        (RepairKind::Replace(text), _) => (change, format!("in {path}, set its stage to `{text}`")),
        (RepairKind::Change(changes), _) => (change, format!("in {path}, {changes}")),
        _ => (change, new_stage(Stage::Pending)?),
    })
}

/// The note for an entry whose rule says `undecided`.
pub(super) fn undecided_by_rule(snapshot: &Snapshot, found: &Leftover, code: &Code) -> Finding {
    let note = code.finding(format!("{} cannot be judged", found.shown())).path(&found.path);
    with_advice(snapshot, found, note)
}

/// Adds the advice and the command of the entry's rule.
pub(super) fn with_advice(snapshot: &Snapshot, found: &Leftover, finding: Finding) -> Finding {
    let Some(rule) = found.rule(snapshot.layout()) else { return finding };
    let paths = [Path::new(""), &found.path, found.folder()]
        .map(|path| snapshot.run.path().iter().chain(path).collect::<PathBuf>());
    let [run, path, folder] = paths.each_ref().map(|path| text::quoted(&text::of_path(path)));
    let fill = |template: &str| {
        text::filled(template, &[("run", &run), ("path", &path), ("folder", &folder)])
    };
    // A path that is not UTF-8 cannot be written into the command.
    let command = rule.command.as_deref().filter(|_| paths[1].to_str().is_some());
    finding.advice_to_run(fill(rule.advice.as_deref().unwrap_or_default()), command.map(fill))
}

/// Whether a lock or draft rule matches a queue item by accident. The overlap counts as intended
/// only if the rule's own pattern describes names that `items` matches.
fn is_also_queue_item(snapshot: &Snapshot, found: &Leftover) -> bool {
    let layout = snapshot.layout();
    if let Some((_, mark)) = layout.mark_at(&found.path) {
        let patterns = found.rule(layout).into_iter().flat_map(|rule| rule.path.iter());
        let mut samples = patterns.flat_map(Pattern::samples);
        let is_alike = |sample: PathBuf| {
            layout.mark_at(&sample).is_some_and(|(_, other)| other.place == mark.place)
        };
        return mark.stage != Stage::InProgress
            && found.family != Family::Claim
            && found.record.is_none()
            && !samples.any(is_alike);
    }
    let (Some(rule), Some((queue, _))) = (found.rule(layout), layout.queue_of(found.folder()))
    else {
        return false;
    };
    let items = &layout.queues[queue].items;
    let mut samples =
        rule.path.iter().filter(|pattern| pattern.matches(&found.path)).flat_map(Pattern::samples);
    found.family != Family::Claim
        && found.record.is_none()
        && items.matches(found.name())
        && !samples.any(|sample| sample.file_name().is_some_and(|name| items.matches(name)))
}

/// Returns an unknown outcome if a folder could not be searched for this family, and a pass
/// otherwise.
pub(super) fn search_outcome(snapshot: &Snapshot, family: Family) -> Outcome {
    let mut unsearched = snapshot.facts.queue_state.unsearched.iter();
    let failure = unsearched.find(|(searched_for, _)| *searched_for == family);
    failure.map_or_else(Outcome::pass, |(_, problem)| Outcome::unknown(problem))
}

fn decoded_name(verdict: &LeftoverVerdict) -> Option<String> {
    // A long name is split over folders that start with `@`.
    let folders = verdict.found.folder().iter().filter_map(|part| part.to_str()?.strip_prefix('@'));
    let encoded: String = folders.chain(verdict.found.name().to_str()).collect();
    String::from_utf8(URL_SAFE.decode(encoded).ok()?).ok()
}

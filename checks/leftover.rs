//! What the checks of locks, orphans and drafts have in common.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;

use crate::base::text;
use crate::layout::Family;
use crate::model::codes::Code;
use crate::model::{Action, Finding, LeftoverVerdict, Outcome, Snapshot};

/// A finding that names the entry and shows the evidence about its owner.
pub(super) fn about(judged: &LeftoverVerdict, code: &Code, message: String) -> Finding {
    code.finding(message).path(&judged.found.path).cause(judged.evidence())
}

/// Adds the repair, or advice where the layout allows none or it would leave the run.
pub(super) fn with_repair(
    snapshot: &Snapshot,
    judged: &LeftoverVerdict,
    mut finding: Finding,
    action: Action,
    description: String,
) -> Finding {
    let found = &judged.found;
    let rule = found.rule(snapshot.layout());
    finding.severity = rule.and_then(|rule| rule.severity).unwrap_or(finding.severity);
    if let Some(other) = rule.and_then(|rule| rule.name_is).and_then(|_| decoded_name(judged)) {
        finding.message += &format!(", and stands for {other}");
    }
    match rule.filter(|rule| rule.repair.is_none()).and_then(|rule| rule.advice.as_ref()) {
        Some(advice) => {
            let path = text::quoted(&text::of_path(&snapshot.run.path().join(&found.path)));
            let run = text::quoted(&text::of_path(snapshot.run.path()));
            finding.advice(text::filled(advice, &[("run", &run), ("path", &path)]))
        }
        None if found.is_outside => {
            finding.advice(format!("a symlink takes it out of the run, so by hand: {description}"))
        }
        None => finding.repaired_by(action, description),
    }
}

/// An outcome that is undecided if some place could not be searched.
pub(super) fn searched(snapshot: &Snapshot, family: Family) -> Outcome {
    let mut places = snapshot.facts.queue_state.unsearched.iter();
    let place = places.find(|(searched_for, _)| *searched_for == family);
    place.map_or_else(Outcome::pass, |(_, place)| Outcome::unknown(place))
}

fn decoded_name(judged: &LeftoverVerdict) -> Option<String> {
    // A long name is split over folders that start with `@`.
    let folders = judged.found.folder().iter().filter_map(|part| part.to_str()?.strip_prefix('@'));
    let encoded: String = folders.chain(judged.found.name().to_str()).collect();
    String::from_utf8(URL_SAFE.decode(encoded).ok()?).ok()
}

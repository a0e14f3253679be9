//! Limits the report of a guessed or unconfirmed layout to a diagnosis.

use super::Doctor;
use crate::base::{Severity, text};
use crate::layout::Layout;
use crate::model::{CheckReport, HealthCommand, Origin, Outcome, Report, Run, Status, codes};

/// Takes out the repairs and the commands. What a guess finds is a warning at most.
pub(super) fn restrict(outcome: &mut Outcome, run: &Run) {
    for finding in outcome.findings.iter_mut().filter(|_| !run.is_trusted()) {
        finding.action = None;
        if let Some(repair) = &mut finding.repair {
            let had_command = repair.command.take().is_some();
            if std::mem::take(&mut repair.auto) {
                repair.description = format!(
                    "after `health init`, `health recover` can do this: {}",
                    repair.description
                );
            } else if had_command {
                repair.description += " (the command is shown after `health init`)";
            }
        }
        if matches!(run.origin, Origin::Guessed(_)) && finding.code != codes::REQUIREMENT_UNMET.name
        {
            finding.severity = finding.severity.min(Severity::Warn);
        }
    }
}

/// Says what is not checked or repaired, and keeps a guess or an incomplete layout from being healthy.
pub(super) fn layout_check(run: &Run) -> Option<CheckReport> {
    let Layout { incomplete, not_checked, .. } = run.layout();
    let left_out = (!not_checked.is_empty())
        .then(|| format!("it does not check {}", text::joined(not_checked.iter(), "; nor ")));
    let unconfirmed = (run.origin == Origin::Unconfirmed).then_some(
        "health.yaml is new or has changed, and repairs nothing until you have read it and run `health init`",
    );
    let outcome = match (&run.origin, incomplete) {
        (Origin::Guessed(_), _) => Outcome::unknown(
            "it is a guess from the folder's names, files and scripts, so it may miss things, and repairs nothing",
        ),
        (_, Some(why)) => Outcome::unknown(why),
        _ if left_out.is_none() && unconfirmed.is_none() => return None,
        _ => {
            Outcome::skipped(text::joined(unconfirmed.into_iter().chain(left_out.as_deref()), "; "))
        }
    };
    Some(CheckReport::new("layout", "the layout".to_owned(), outcome))
}

impl Doctor {
    pub(super) fn next_for_untrusted(&self, report: &Report, run: &Run) -> Option<String> {
        let has_something_to_do = report.status != Status::Healthy || report.next.is_some();
        self.command_line(run, &HealthCommand::Init).filter(|_| has_something_to_do)
    }
}

//! Runs the repair that an external check names, between two runs of that check.

use super::journal::Change;
use super::{Applied, Operation, Stop};
use crate::base::text;
use crate::config::ExternalCheck;
use crate::finding::Action;
use crate::observe::external;
use crate::sys::child;

pub(super) fn run(operation: &mut Operation<'_>, action: &Action) -> Applied {
    let Action::Command { check, line } = action else {
        return Err(Stop::NotNeeded);
    };
    let check =
        operation.options.external.iter().find(|own| own.id == *check).ok_or(Stop::NotNeeded)?;
    let evidence = finding_for(operation, check, line)?.ok_or(Stop::NotNeeded)?;
    operation.journal.record([Change::Command { command: line.clone(), evidence }])?;
    let finished =
        child::run(external::prepared(child::shell(line), check, operation.run), check.limit())?;
    if let Some(failure) = finished.ending.failure() {
        return Err(Stop::Failed(format!(
            "it {failure}: {}",
            text::last_lines(&finished.stderr.text())
        )));
    }
    match finding_for(operation, check, line)? {
        Some(message) => Err(Stop::Failed(format!("it ran, but the check still says: {message}"))),
        None => Ok(None),
    }
}

/// The message of a finding that asks for this command now.
fn finding_for(
    operation: &Operation<'_>,
    check: &ExternalCheck,
    wanted: &str,
) -> Result<Option<String>, Stop> {
    let outcome = external::outcome(check, operation.run)?;
    if let Some(reason) = outcome.undecided {
        return Err(Stop::Deferred(reason));
    }
    let mut findings = outcome.findings.into_iter();
    let asks = |action: &Action| matches!(action, Action::Command { line, .. } if line == wanted);
    Ok(findings
        .find(|finding| finding.action.as_deref().is_some_and(asks))
        .map(|finding| finding.message))
}

//! Runs the repair command of an external check, and runs the check before and after it.

use super::journal::Change;
use super::outcome::{Applied, NotApplied};
use super::repairer::Repairer;
use crate::model::{Action, ExternalCheck};
use crate::observe::external;
use crate::sys::child;

pub(super) fn run(repairer: &mut Repairer<'_>, action: &Action) -> Applied {
    let Action::Command { check, line } = action else {
        return Err(NotApplied::NotNeeded);
    };
    let check = repairer
        .observer
        .options
        .external
        .iter()
        .find(|known| known.id == *check)
        .ok_or(NotApplied::NotNeeded)?;
    let evidence = finding_for(repairer, check, line)?.ok_or(NotApplied::NotNeeded)?;
    let environment = repairer.observer.environment.clone();
    let command = environment.secrets.mask(line);
    // A failed command has still run, so its journal line is never retracted.
    let _ = repairer.journal.announce([Change::Command { command, evidence }])?;
    let finished = child::run(
        external::prepared(child::shell(line), check, repairer.folder.run),
        check.limit(),
    )?;
    if let Some(failure) = finished.ending.failure() {
        return Err(NotApplied::Failed(format!(
            "it {failure}{}",
            external::stderr_suffix(&finished, repairer.observer.options, &environment.secrets)
        )));
    }
    match finding_for(repairer, check, line)? {
        Some(message) => {
            Err(NotApplied::Failed(format!("it ran, but the check still says: {message}")))
        }
        None => Ok(None),
    }
}

/// Runs the check, and returns the message of a finding whose repair is the `wanted` command.
fn finding_for(
    repairer: &Repairer<'_>,
    check: &ExternalCheck,
    wanted: &str,
) -> Result<Option<String>, NotApplied> {
    let outcome = external::outcome(
        check,
        repairer.folder.run,
        repairer.observer.options,
        &repairer.observer.environment.secrets,
    )?;
    if let Some(reason) = outcome.undecided {
        return Err(NotApplied::Deferred(reason));
    }
    let mut findings = outcome.findings.into_iter();
    let is_wanted =
        |action: &Action| matches!(action, Action::Command { line, .. } if line == wanted);
    Ok(findings
        .find(|finding| finding.action.as_deref().is_some_and(is_wanted))
        .map(|finding| finding.message))
}

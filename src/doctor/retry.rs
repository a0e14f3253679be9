//! Gives failed items another try.

use std::collections::HashSet;

use super::{Doctor, fix, recover};
use crate::base::{Error, text};
use crate::layout::Stage;
use crate::model::{FailedItem, MoveReason, RepairOutcome, RepairReport, Report, Run, Snapshot};
use crate::observe::Scope;
use crate::repairs::journal::Occasion;
use crate::repairs::{self, Consent, Phase, Repairer};
use crate::sys::interrupt;

/// Which failed items are meant. With neither, all are.
pub(crate) struct RetryChoice<'a> {
    /// Ids or file names.
    pub ids: &'a [&'a str],
    pub reason: Option<&'a str>,
}

impl RetryChoice<'_> {
    fn among<'s>(&self, snapshot: &'s Snapshot) -> Result<Vec<FailedItem<'s>>, Error> {
        let (layout, mut failed) = (snapshot.layout(), snapshot.failed_items());
        recover::worked_queue(layout)?;
        let mut folders =
            snapshot.facts.queue_state.folders().filter(|folder| folder.stage == Stage::Failed);
        let unreadable = folders
            .find_map(|folder| folder.items().err())
            .or_else(|| self.reason.and(snapshot.facts.releases.as_ref().err().cloned()));
        if let Some(problem) = unreadable {
            return Err(Error::Refused(problem.into()));
        }
        let names = |failed: &FailedItem<'_>| {
            let name = failed.path.file_name().unwrap_or_default();
            let untagged = layout.queues[failed.item.queue].untagged_name(name);
            [
                failed.item.id.clone(),
                text::of_path(name.as_ref()),
                text::of_path(untagged.as_ref()),
                text::of_path(&failed.path),
            ]
        };
        let (known, wanted): (HashSet<String>, HashSet<&str>) =
            (failed.iter().flat_map(names).collect(), self.ids.iter().copied().collect());
        if let Some(id) = self.ids.iter().find(|id| !known.contains(**id)) {
            let ids: Vec<&String> = failed.iter().map(|failed| &failed.item.id).collect();
            let those = if ids.is_empty() {
                "none has failed".to_owned()
            } else {
                format!("those are {}", text::listed(&ids))
            };
            return Err(Error::Usage(format!(
                "`{id}` is no failed {}, so nothing was moved; {those}",
                layout.noun()
            )));
        }
        // The operator may copy the reason from the log or, masked, from a report.
        let forms = self
            .reason
            .map(|reason| [reason.to_owned(), snapshot.facts.environment.secrets.mask(reason)]);
        let reason = forms.as_ref();
        failed.retain(|failed| {
            (wanted.is_empty() || names(failed).iter().any(|name| wanted.contains(name.as_str())))
                && reason.is_none_or(|given| {
                    failed.reason().is_some_and(|reason| given.contains(&reason.to_owned()))
                })
        });
        Ok(failed)
    }
}

impl Doctor {
    /// Moves failed items back to pending at once, with their retry tags dropped: those with these `ids`,
    /// or all, and of them those that the log gives this `reason`. An id that is not found is
    /// [`Error::Usage`]. The report's exit code is 0, or 2 if an item could not be moved.
    pub fn retry(&self, run: &Run, ids: &[&str], reason: Option<&str>) -> Result<Report, Error> {
        self.retry_with(run, &RetryChoice { ids, reason }, Some(&mut |_| Ok(())))
    }

    /// With no `consent` to ask, it only shows the plan.
    pub(crate) fn retry_with(
        &self,
        run: &Run,
        choice: &RetryChoice<'_>,
        consent: Option<Consent<'_>>,
    ) -> Result<Report, Error> {
        let (observer, start) = (self.unpaid_observer(run)?, self.system.mark());
        let (before, snapshot) = self.examine_with_snapshot(&observer, Scope::Everything)?;
        let items = choice.among(&snapshot)?;
        let rebuild = self
            .plan(&before, Scope::Everything, &mut HashSet::new())
            .remove(&Phase::Counters)
            .filter(|_| !items.is_empty());
        let moves: Vec<RepairReport> = items
            .iter()
            .map(|item| repairs::planned_retry(run.layout(), item, MoveReason::Retried))
            .collect();
        let Some(consent) = consent.filter(|_| !items.is_empty()) else {
            let rebuild =
                rebuild.iter().flatten().map(|step| step.report(RepairOutcome::Planned, None));
            return Ok(Report {
                exit_code: 0,
                repairs: moves.into_iter().chain(rebuild).collect(),
                ..before
            });
        };
        let plan = fix::first_few(moves.into_iter().map(|planned| planned.description));
        consent(
            &plan
                .chain(rebuild.iter().flatten().map(|step| step.description.clone()))
                .collect::<Vec<_>>(),
        )?;

        self.system.keeps_only(start, (&items, &rebuild));
        let mut repairer = Repairer::begin(observer, Occasion::Retry)?;
        let _deferral = interrupt::Deferral::begin();
        let mut repairs = repairs::retry(
            &mut repairer,
            &items,
            MoveReason::Retried,
            "the operator asked for a retry",
        );
        let is_whole = repairs.iter().all(|repair| {
            matches!(repair.outcome, RepairOutcome::Applied | RepairOutcome::NotNeeded)
        });
        repairs.extend(rebuild.iter().flat_map(|steps| repairer.apply(Phase::Counters, steps)));
        self.system.keeps_only(start, (&repairs, is_whole, &repairer));
        let report = match self.examine(&repairer.observer, Scope::Everything) {
            Err(Error::Interrupted(_)) => before,
            after => after?,
        };
        Ok(fix::with_signals_exit_code(Report {
            exit_code: if is_whole { 0 } else { 2 },
            repairs,
            ..report
        }))
    }
}

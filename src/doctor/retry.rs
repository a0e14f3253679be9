//! Gives failed items another try.

use std::collections::HashSet;
use std::path::Path;

use super::{Doctor, fix, recover};
use crate::base::{Error, text};
use crate::layout::{Layout, Stage};
use crate::model::{FailedItem, MoveReason, RepairOutcome, RepairReport, Report, Run, Snapshot};
use crate::observe::Scope;
use crate::repairs::journal::{Change, JournalLine, Operation};
use crate::repairs::{self, Consent, Phase, Repairer};
use crate::sys::interrupt;

/// Selects failed items. With no ids and no reason, it selects all.
pub(crate) struct RetryChoice<'a> {
    /// Ids or file names.
    pub ids: &'a [&'a str],
    pub reason: Option<&'a str>,
}

impl RetryChoice<'_> {
    /// `moved` has the names of the items that a killed retry has moved already.
    fn select<'s>(
        &self,
        snapshot: &'s Snapshot,
        moved: HashSet<String>,
    ) -> Result<Vec<FailedItem<'s>>, Error> {
        let layout = snapshot.layout();
        let mut failed = snapshot.failed_items();
        recover::worked_queue(layout)?;
        let mut folders =
            snapshot.facts.queue_state.folders().filter(|folder| folder.stage == Stage::Failed);
        let unreadable = folders
            .find_map(|folder| folder.items().err())
            .or_else(|| self.reason.and(snapshot.facts.releases.as_ref().err().cloned()));
        if let Some(problem) = unreadable {
            return Err(Error::Refused(problem.into()));
        }
        // A done item with no result is retried only by its id, because its work would be paid for
        // again.
        if !self.ids.is_empty() {
            failed.extend(snapshot.done_without_result());
        }
        let names = |failed: &FailedItem<'_>| match &layout.queues[failed.item.queue] {
            queue if queue.records.is_some() && !queue.has_a_file_for_each_item() => {
                vec![failed.item.id.clone()]
            }
            queue if !queue.has_folders() => {
                vec![failed.item.id.clone(), text::of_path(&failed.path)]
            }
            _ => names_of(layout, failed.item.queue, &failed.path).to_vec(),
        };
        let known: HashSet<String> = failed.iter().flat_map(names).chain(moved).collect();
        let wanted: HashSet<&str> = self.ids.iter().copied().collect();
        if let Some(id) = self.ids.iter().find(|id| !known.contains(**id)) {
            let ids: Vec<&String> = failed.iter().map(|failed| &failed.item.id).collect();
            let hint = if ids.is_empty() {
                "none has failed".to_owned()
            } else {
                format!("those are {}", text::listed(&ids))
            };
            return Err(Error::Usage(format!(
                "`{id}` is not a failed {}, so nothing was moved; {hint}",
                layout.noun()
            )));
        }
        // The operator may copy the reason from the log or, masked, from a report.
        let plain_and_masked = self
            .reason
            .map(|reason| [reason.to_owned(), snapshot.facts.environment.secrets.mask(reason)]);
        let reason = plain_and_masked.as_ref();
        failed.retain(|failed| {
            (wanted.is_empty() || names(failed).iter().any(|name| wanted.contains(name.as_str())))
                && reason.is_none_or(|given| {
                    failed.reason().is_some_and(|reason| given.contains(&reason.to_owned()))
                })
        });
        Ok(failed)
    }
}

/// The names by which the operator may refer to an item.
fn names_of(layout: &Layout, queue: usize, path: &Path) -> [String; 5] {
    let queue = &layout.queues[queue];
    let name = path.file_name().unwrap_or_default();
    [
        queue.lasting_id(name),
        text::of_path(name.as_ref()),
        text::of_path(queue.untagged_name(name).as_ref()),
        text::of_path(path),
        text::of_path(path.file_stem().unwrap_or_default().as_ref()),
    ]
}

impl Doctor {
    /// The items that a killed retry has already moved, so that the same command can be run again.
    fn moved_by_killed_retry(&self, run: &Run) -> HashSet<String> {
        let entries =
            self.journal(run).into_iter().flatten().rev().filter_map(|(_, entry)| entry.ok());
        let killed = entries
            .take_while(|entry| entry.header.occasion == Operation::Retry && !entry.is_finished);
        let names = |line: JournalLine| {
            let Change::Move { from, .. } = line.change else { return None };
            let (queue, _) = run.layout().queue_of(from.path().parent()?)?;
            Some(names_of(run.layout(), queue, &from.path()))
        };
        killed
            .flat_map(|entry| entry.lines().flatten().filter_map(names).collect::<Vec<_>>())
            .flatten()
            .collect()
    }

    /// Moves failed items back to pending at once, and drops their retry tags. `ids` selects items
    /// (all if empty), and `reason` keeps only those that failed with that reason in the log. A
    /// done item with no result is retried only by its id. An unknown id is [`Error::Usage`]. The
    /// report's exit code is 0, or 2 if an item could not be moved.
    pub fn retry(&self, run: &Run, ids: &[&str], reason: Option<&str>) -> Result<Report, Error> {
        self.retry_with(run, &RetryChoice { ids, reason }, Some(&mut |_| Ok(())))
    }

    /// With no `consent`, this is a dry run.
    pub(crate) fn retry_with(
        &self,
        run: &Run,
        choice: &RetryChoice<'_>,
        consent: Option<Consent<'_>>,
    ) -> Result<Report, Error> {
        run.require_trust()?;
        let observer = self.observer_without_smoke_test(run)?;
        let (before, snapshot) = self.examine_with_snapshot(&observer, Scope::Everything)?;
        let moved =
            if choice.ids.is_empty() { HashSet::new() } else { self.moved_by_killed_retry(run) };
        let items = choice.select(&snapshot, moved)?;
        let rebuild =
            self.plan(&before, Scope::Everything, &mut HashSet::new()).remove(&Phase::Counters);
        let moves: Vec<RepairReport> = items
            .iter()
            .map(|item| repairs::planned_retry(run.layout(), item, MoveReason::Retried))
            .collect();
        let Some(consent) = consent.filter(|_| !items.is_empty() || rebuild.is_some()) else {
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

        let mut repairer = Repairer::begin(observer, Operation::Retry)?;
        let _signal_guard = interrupt::SignalGuard::begin();
        let mut repairs = repairs::retry(
            &mut repairer,
            &items,
            MoveReason::Retried,
            "the operator asked for a retry",
        );
        let all_moved = repairs.iter().all(|repair| {
            matches!(repair.outcome, RepairOutcome::Applied | RepairOutcome::NotNeeded)
        });
        // Retrying a done item lowers the count of passed verdicts. The move does not update that
        // counter, so rebuild it.
        let was_done = |item: &FailedItem<'_>| item.stage == Stage::Done;
        let rebuild = match rebuild {
            None if items.iter().any(was_done) => {
                self.examine(&repairer.observer, Scope::Everything).ok().and_then(|after| {
                    self.plan(&after, Scope::Everything, &mut HashSet::new())
                        .remove(&Phase::Counters)
                })
            }
            planned => planned,
        };
        repairs.extend(rebuild.iter().flat_map(|steps| repairer.apply(Phase::Counters, steps)));

        let report = match self.examine(&repairer.observer, Scope::Everything) {
            Err(Error::Interrupted(_)) => before,
            after => after?,
        };
        Ok(fix::with_signals_exit_code(Report {
            exit_code: if all_moved { 0 } else { 2 },
            repairs,
            ..report
        }))
    }
}

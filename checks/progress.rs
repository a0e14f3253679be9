//! Items have failed, the run has failed, or a `--require` condition does not hold.

use std::collections::{BTreeMap, HashSet};

use super::{Check, keeper};
use crate::base::{json, text};
use crate::layout::{Layout, Stage};
use crate::model::{
    self, FailedItem, Finding, HealthCommand, ItemId, Options, Outcome, Release, ReleaseKind,
    Requirement, RunState, STREAK, Snapshot, codes,
};

const ID: &str = "progress";

pub(super) struct Progress {
    required: Vec<Requirement>,
    /// False if `--only` or `--skip` exclude the check, which then tests only `required`.
    is_selected: bool,
}

impl Progress {
    pub fn new(options: &Options) -> Self {
        Self { required: options.required.clone(), is_selected: options.selects(ID) }
    }
}

impl Check for Progress {
    fn id(&self) -> &str {
        ID
    }

    fn title(&self) -> &str {
        "progress"
    }

    fn good_news(&self) -> &str {
        "no streak of failures"
    }

    fn explanation(&self) -> &str {
        "Looks at: the failed items, with their reasons in the log; the pipeline's own step and \
         status; and what `--require` names.\n\
         Why it matters: a rate limit can fail a whole queue and leave every counter true.\n\
         Repair: by hand. Mend the cause, and `health retry` puts the items back."
    }

    fn applies_to(&self, layout: &Layout) -> bool {
        !layout.queues.is_empty()
            || layout.state.as_ref().is_some_and(|state| !state.failed_when.is_empty())
            || self.always_runs()
    }

    fn always_runs(&self) -> bool {
        !self.required.is_empty()
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        let mut outcome = Outcome::pass();
        let items = model::Progress::of(&snapshot.facts.queue_state);
        for requirement in &self.required {
            check_requirement(snapshot, *requirement, items.as_ref(), &mut outcome);
        }
        if !self.is_selected {
            return outcome;
        }
        outcome.findings.extend(snapshot.has_failed().then(|| run_failed(snapshot)));
        let Some(items) = items else {
            let has_nothing_to_report = outcome.is_clean() && !snapshot.layout().queues.is_empty();
            return if has_nothing_to_report {
                Outcome::skipped("a queue cannot be read")
            } else {
                outcome
            };
        };
        outcome.findings.extend(keeper::finding(snapshot, &items));
        if let Some(problem) =
            snapshot.facts.keeper.unreadable.as_ref().filter(|_| items.left() > 0)
        {
            outcome.leave_undecided(format!("a keeper may have given up: {problem}"));
        }
        let failures = snapshot.failed_items();
        match &snapshot.facts.releases {
            Ok(releases) => outcome.findings.extend(streak_finding(
                snapshot,
                &failures,
                &releases.recent,
                items.finished(),
            )),
            Err(problem) if could_be_streak(failures.len(), items.finished()) => {
                outcome.leave_undecided(format!(
                    "{} failed, and {problem}",
                    text::counted(failures.len(), snapshot.layout().noun())
                ));
            }
            Err(_) => {}
        }
        outcome.findings.extend(findings_by_reason(snapshot, &failures));
        outcome
    }
}

fn half_have_failed(failed: usize, ended: usize) -> bool {
    ended >= STREAK && failed * 2 >= ended
}

fn could_be_streak(failed: usize, ended: usize) -> bool {
    failed >= STREAK || half_have_failed(failed, ended)
}

fn group_by_reason<'a>(
    failures: impl IntoIterator<Item = &'a FailedItem<'a>>,
) -> BTreeMap<Option<&'a str>, Vec<&'a FailedItem<'a>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    failures
        .into_iter()
        .for_each(|failure| groups.entry(failure.reason()).or_default().push(failure));
    groups
}

fn reason_text(reason: Option<&str>) -> String {
    reason.map_or_else(|| "no known reason".to_owned(), |reason| text::shortened(reason, 100))
}

fn if_retryable(snapshot: &Snapshot, command: HealthCommand) -> Option<HealthCommand> {
    let can_requeue = snapshot
        .layout()
        .queues
        .iter()
        .all(|queue| queue.failed.is_none() || queue.can_move_to(Stage::Pending));
    can_requeue.then_some(command)
}

fn streak_finding(
    snapshot: &Snapshot,
    failures: &[FailedItem<'_>],
    recent: &[Release],
    ended: usize,
) -> Option<Finding> {
    let counted: Vec<&FailedItem<'_>> =
        failures.iter().filter(|failure| !failure.is_parked()).collect();
    let ended = ended - (failures.len() - counted.len());
    // A failure counts once, and only while its item is still failed.
    let mut uncounted: HashSet<&ItemId> = counted.iter().map(|failure| &failure.item).collect();
    let releases = recent
        .iter()
        .filter(|release| release.kind != ReleaseKind::Failed || uncounted.remove(&release.item));
    let in_a_row = releases.take_while(|release| release.kind == ReleaseKind::Failed).count();
    let noun = snapshot.layout().noun();
    let message = if in_a_row >= STREAK {
        format!("the last {in_a_row} {noun}s all failed")
    } else if half_have_failed(counted.len(), ended) {
        format!("{} of the {ended} {noun}s that have ended failed", counted.len())
    } else {
        return None;
    };
    let groups = group_by_reason(counted.iter().copied());
    let reasons: Vec<String> = groups
        .iter()
        .map(|(reason, group)| format!("{} with {}", group.len(), reason_text(*reason)))
        .collect();
    // Retry by reason if that leaves out the parked items, each of which would crash three more
    // workers.
    let sole_reason = groups
        .keys()
        .next()
        .copied()
        .flatten()
        .filter(|_| groups.len() == 1 && counted.len() < failures.len());
    let command = if_retryable(
        snapshot,
        sole_reason.map_or(HealthCommand::RetryAll, |reason| {
            HealthCommand::RetryReason(reason.to_owned())
        }),
    );
    Some(
        codes::FAILURE_STREAK
            .finding(message)
            .cause(text::listed(&reasons))
            .advice_to_use("mend the cause, and try them again", command),
    )
}

fn findings_by_reason(snapshot: &Snapshot, failures: &[FailedItem<'_>]) -> Vec<Finding> {
    let finding = |(reason, group): (Option<&str>, Vec<&FailedItem<'_>>)| {
        let ids: Vec<&str> = group.iter().map(|failure| failure.item.id.as_str()).collect();
        let count = text::counted(group.len(), snapshot.layout().noun());
        let command = match reason {
            Some(reason) => HealthCommand::RetryReason(reason.to_owned()),
            None if group.len() == failures.len() => HealthCommand::RetryAll,
            None => HealthCommand::RetryIds(ids.iter().copied().map(String::from).collect()),
        };
        let advice = match group[0].is_parked() {
            true => {
                "these were parked because every worker that took one died; fix them, and try again"
            }
            false => "to try again",
        };
        let has_log = snapshot.layout().log.is_some();
        let why = if has_log { format!(" with {}", reason_text(reason)) } else { String::new() };
        let finding =
            codes::FAILED_ITEMS.finding(format!("{count} failed{why}: {}", text::listed(&ids)));
        let keeper_may_know = (!has_log && snapshot.facts.keeper.status.is_some()).then(|| {
            "`health log` shows whether the keeper parked any, or ended its worker".to_owned()
        });
        Finding { cause: keeper::quotes(snapshot, &ids).or(keeper_may_know), ..finding }
            .paths(group.iter().map(|failure| &failure.path))
            .advice_to_use(advice, if_retryable(snapshot, command))
    };
    group_by_reason(failures).into_iter().map(finding).collect()
}

fn run_failed(snapshot: &Snapshot) -> Finding {
    let state = snapshot.layout().state.iter();
    let met_conditions = state
        .clone()
        .flat_map(|state| &state.failed_when)
        .filter(|when| snapshot.holds(Some(when)));
    let fields = met_conditions.flat_map(|when| when.fields());
    let values =
        fields.filter_map(|field| Some(format!("{field} is {}", snapshot.shown_field(field)?)));
    codes::RUN_FAILED
        .finding("the pipeline says that the run has failed")
        .cause(text::joined(values, ", and "))
        .paths(state.map(|state| state.file.path()))
        .advice("mend what the pipeline reported, and resume the run with its own controller")
}

fn check_requirement(
    snapshot: &Snapshot,
    requirement: Requirement,
    items: Option<&model::Progress>,
    outcome: &mut Outcome,
) {
    let name = json::word(requirement);
    let noun = snapshot.layout().noun();
    let wanted =
        if requirement == Requirement::Running { RunState::Running } else { RunState::Finished };
    let unmet = match (requirement, snapshot.run_status.state, items) {
        (_, None, _) => "the layout has no queue".to_owned(),
        (Requirement::NotStalled, ..)
            if snapshot.workers.iter().any(|row| row.leaves_items_waiting) =>
        {
            "its workers take no item".to_owned()
        }
        // A paused keeper has no workers, and starts them again by itself.
        (Requirement::NotStalled, Some(RunState::Stalled), _) if snapshot.facts.keeper.is_alive => {
            return;
        }
        (Requirement::NoFailures, Some(RunState::Failed), _) => "the run has failed".to_owned(),
        (Requirement::NoFailures, _, Some(items)) if items.failed == 0 => {
            match snapshot.done_without_result().len() {
                0 => return,
                count => format!("{} ended with no result", text::counted(count, noun)),
            }
        }
        (Requirement::NoFailures, _, Some(items)) => {
            format!("{} failed", text::counted(items.failed, noun))
        }
        (Requirement::Finished, _, Some(items)) if items.left() > 0 => {
            format!("it has {} left", text::counted(items.left(), noun))
        }
        (Requirement::Finished, ..) if snapshot.run_status.missing > 0 => {
            format!("{} cannot be found", text::counted(snapshot.run_status.missing, noun))
        }
        (Requirement::NoFailures, ..) | (_, Some(RunState::Unknown), _) => {
            outcome.wants_another_look |= snapshot.run_status.may_be_missing;
            return outcome
                .leave_undecided(format!("the evidence does not show whether `{name}` holds"));
        }
        (Requirement::NotStalled, Some(state), _) if state != RunState::Stalled => return,
        (_, Some(state), _) if state == wanted => return,
        (_, Some(state), _) => format!("its state is `{}`", json::word(state)),
    };
    outcome.add(codes::REQUIREMENT_UNMET.finding(format!("`{name}` is required, but {unmet}")));
}

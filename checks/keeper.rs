//! The findings of the check `progress` about the run's keeper.

use std::time::Duration;

use crate::base::{text, time};
use crate::model::{Finding, HealthCommand, KeeperState, KeeperStatus, Progress, Snapshot, codes};

/// A keeper stores its status about once a second while items end.
const STATUS_LAG: Duration = Duration::from_secs(2);

pub(super) fn finding(snapshot: &Snapshot, items: &Progress) -> Option<Finding> {
    let status = snapshot.facts.keeper.status.as_ref()?;
    let keeper = &status.report;
    let left = text::counted(items.left(), snapshot.layout().noun());
    let remedy = keeper.cause.and_then(|cause| cause.remedy());
    let quote = keeper
        .message
        .as_ref()
        .map(|message| format!(": {}", snapshot.facts.environment.secrets.mask(message)))
        .unwrap_or_default();
    let finding = match keeper.state {
        KeeperState::Paused => {
            let advice = format!("{}; the keeper then goes on by itself", remedy?);
            return Some(
                codes::KEEPER_NEEDS_HELP
                    .finding(format!("the keeper has paused, and needs you{quote}"))
                    .advice(advice),
            );
        }
        _ if items.left() == 0 || has_an_item_ended_since(snapshot, status) => return None,
        KeeperState::GaveUp => {
            codes::KEEPER_GAVE_UP.finding(format!("the keeper gave up with {left} left{quote}"))
        }
        KeeperState::Gone => {
            codes::KEEPER_GONE.finding(format!("the keeper was killed with {left} left"))
        }
        _ => return None,
    };
    let advice = remedy.map_or_else(
        || "start a new keeper".to_owned(),
        |remedy| format!("{remedy}, and start a new keeper"),
    );
    Some(finding.advice_to_use(advice, keep_again(snapshot, status)))
}

fn has_an_item_ended_since(snapshot: &Snapshot, status: &KeeperStatus) -> bool {
    let last_release =
        snapshot.facts.releases.as_ref().ok().and_then(|releases| releases.recent.first()?.at);
    last_release
        .max(snapshot.facts.last_done)
        .is_some_and(|ended| time::age(status.updated.0, ended) > STATUS_LAG)
}

/// None if the worker's command holds a secret.
pub(super) fn keep_again(snapshot: &Snapshot, status: &KeeperStatus) -> Option<HealthCommand> {
    let arguments = snapshot.facts.keeper.arguments.clone();
    let can_be_shown =
        arguments.command.iter().all(|word| snapshot.facts.environment.secrets.mask(word) == *word);
    can_be_shown.then_some(HealthCommand::Keep { workers: status.workers.max(1), arguments })
}

/// The agent's lines for these failed items, each with the items that it is about.
pub(super) fn quotes(snapshot: &Snapshot, ids: &[&str]) -> Option<String> {
    let failures = &snapshot.facts.keeper.status.as_ref()?.failures;
    let mut by_line = std::collections::BTreeMap::<&String, Vec<&str>>::new();
    ids.iter()
        .filter_map(|id| Some((id, failures.get(*id)?)))
        .for_each(|(id, line)| by_line.entry(line).or_default().push(id));
    let quotes: Vec<String> = by_line
        .iter()
        .map(|(line, ids)| {
            format!("\"{}\" ({})", snapshot.facts.environment.secrets.mask(line), text::listed(ids))
        })
        .collect();
    (!quotes.is_empty()).then(|| format!("its worker last printed {}", text::listed(&quotes)))
}

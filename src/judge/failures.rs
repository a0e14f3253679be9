//! Tracks what fails under a keeper, and decides when the keeper pauses and which items go back to pending.

use std::collections::HashSet;

use crate::layout::Layout;
use crate::model::{Cause, ItemId, MoveReason, Release, ReleaseKind, STREAK, Trouble};

/// With no other item to try, an outage cannot be told from a bad item. After this many trials it stays in failed.
const TRIALS_OF_THE_LAST_ITEM: u32 = 3;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Mode {
    #[default]
    Working,
    Paused,
    /// After a pause, a single worker tests whether items still fail.
    Trying,
}

/// What a keeper has to do about the events so far.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Reaction {
    Pause(Trouble),
    Resume,
}

#[derive(Default)]
pub(crate) struct Failures {
    pub mode: Mode,
    /// How many releases were seen. A change shows the restart policy that work goes on.
    pub releases: u64,
    /// The items that failed since the last success, and that a pause puts back.
    streak: Vec<ItemId>,
    /// How many items were left in progress since the last success.
    left_behind: usize,
    last_line: Option<String>,
    /// The item of each failed trial. It stays in failed, so that the next trial takes another.
    failed_trials: HashSet<ItemId>,
    last_trial: Option<(ItemId, u32)>,
    reaction: Option<Reaction>,
    logged: HashSet<ItemId>,
    transient: HashSet<ItemId>,
    retried: HashSet<ItemId>,
}

impl Failures {
    /// `trouble` is what the worker's output says about a failure.
    pub fn note(&mut self, layout: &Layout, release: &Release, trouble: Trouble) {
        let item = &release.item;
        self.transient.remove(item);
        self.logged.remove(item);
        if release.is_failure() {
            self.releases += 1;
            self.logged.insert(item.clone());
        }
        match release.kind {
            ReleaseKind::ByDoctor(MoveReason::Retried) => self.retried.extend([item.clone()]),
            ReleaseKind::Failed | ReleaseKind::ByDoctor(MoveReason::TimedOut) => {
                let is_transient = layout
                    .log
                    .as_ref()
                    .zip(release.reason.as_ref())
                    .is_some_and(|(log, reason)| log.transient.contains(reason));
                self.transient.extend(is_transient.then(|| item.clone()));
                // No pause helps an item that is itself at fault.
                let has_refused_name = layout.queues[item.queue]
                    .refuses
                    .iter()
                    .any(|refused| refused.matches(release.name.as_ref()));
                if !has_refused_name && trouble.cause != Cause::Item {
                    self.add_to_streak(item, trouble);
                }
            }
            ReleaseKind::ByDoctor(_) => {}
            ReleaseKind::Done | ReleaseKind::Other => self.note_success(),
        }
    }

    fn add_to_streak(&mut self, item: &ItemId, trouble: Trouble) {
        if self.mode == Mode::Trying && self.reaction.is_none() {
            if self.count_failed_trial(item, &trouble) >= TRIALS_OF_THE_LAST_ITEM {
                return;
            }
            self.failed_trials.insert(item.clone());
        } else {
            self.streak.push(item.clone());
        }
        self.last_line = trouble.line.clone().or(self.last_line.take());
        if trouble.cause != Cause::Unknown
            || self.mode == Mode::Trying
            || self.streak.len() >= STREAK
        {
            self.request_pause(Trouble { line: self.last_line.clone(), ..trouble });
        }
    }

    /// How many trials in a row this item has failed for no known cause. It gets a second only if nothing else is pending.
    fn count_failed_trial(&mut self, item: &ItemId, trouble: &Trouble) -> u32 {
        let earlier =
            self.last_trial.take().filter(|(last, _)| last == item).map_or(0, |(_, count)| count);
        let count = if trouble.cause == Cause::Unknown { earlier + 1 } else { 0 };
        self.last_trial = Some((item.clone(), count));
        count
    }

    fn note_success(&mut self) {
        self.releases += 1;
        if self.is_due_to_pause() || self.mode == Mode::Paused {
            return;
        }
        self.streak.clear();
        self.left_behind = 0;
        self.last_line = None;
        if self.mode == Mode::Trying {
            self.mode = Mode::Working;
            self.reaction = Some(Reaction::Resume);
        }
    }

    /// How many more items left behind make a pause.
    pub fn left_behind_until_pause(&self) -> usize {
        if self.mode == Mode::Trying { 1 } else { STREAK.saturating_sub(self.left_behind).max(1) }
    }

    /// For items that workers left in progress although they did not die. There is at least one.
    pub fn note_left_behind(&mut self, count: usize, trouble: Trouble) {
        if !matches!(trouble.cause, Cause::Unknown | Cause::Item) {
            self.request_pause(trouble);
        } else if count >= self.left_behind_until_pause() {
            self.request_pause(Trouble { cause: Cause::NoResults, ..trouble });
        }
        self.left_behind += count;
    }

    /// A known cause replaces an unknown one.
    pub fn request_pause(&mut self, trouble: Trouble) {
        let is_news = match &self.reaction {
            Some(Reaction::Pause(known)) => {
                known.cause == Cause::Unknown && trouble.cause != Cause::Unknown
            }
            _ => self.mode != Mode::Paused,
        };
        if is_news {
            self.reaction = Some(Reaction::Pause(trouble));
        }
    }

    pub fn is_due_to_pause(&self) -> bool {
        matches!(self.reaction, Some(Reaction::Pause(_)))
    }

    pub fn take_reaction(&mut self) -> Option<Reaction> {
        self.reaction.take()
    }

    /// Returns the items of the current streak of failures, and resets the streak.
    pub fn take_streak(&mut self) -> HashSet<ItemId> {
        self.streak.drain(..).collect()
    }

    pub fn forget_streak(&mut self) {
        self.streak.clear();
        self.reaction = None;
    }

    pub fn has_streak(&self) -> bool {
        !self.streak.is_empty()
    }

    pub fn take_failed_trials(&mut self) -> HashSet<ItemId> {
        std::mem::take(&mut self.failed_trials)
    }

    /// Whether the item's current failure is in the log.
    pub fn is_logged(&self, item: &ItemId) -> bool {
        self.logged.contains(item)
    }

    /// Returns the items that failed for a transient reason and have not been retried. Each item is
    /// returned only once.
    pub fn take_transient(&mut self) -> HashSet<ItemId> {
        let to_retry: HashSet<ItemId> = self.transient.difference(&self.retried).cloned().collect();
        self.retried.extend(to_retry.iter().cloned());
        to_retry
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds in one event per letter: `d` done, `f` a transient failure, `x` any other failure, `l` one at a limit,
    /// `i` one by the item's fault, `r` a refused name, `o` an orphan, `b` an item left behind.
    fn play(failures: &mut Failures, events: &str) -> Option<Cause> {
        for letter in events.chars() {
            let name =
                format!("T{}{}.md", failures.releases, if letter == 'r' { "__phase" } else { "" });
            let layout = &crate::layout::builtin()[0];
            let cause = match letter {
                'l' => Cause::UsageLimit,
                'i' => Cause::Item,
                _ => Cause::Unknown,
            };
            let trouble = Trouble { cause, ..Trouble::default() };
            let kind = match letter {
                'b' => {
                    failures.note_left_behind(1, trouble);
                    continue;
                }
                'd' => ReleaseKind::Done,
                'o' => ReleaseKind::ByDoctor(MoveReason::Orphaned),
                _ => ReleaseKind::Failed,
            };
            let reason = Some(if letter == 'f' { "transient-error" } else { "other" }.to_owned());
            let release = Release {
                at: None,
                item: ItemId::of(layout, 0, name.as_ref()),
                name,
                kind,
                outcome: String::new(),
                reason,
            };
            failures.note(layout, &release, trouble);
        }
        match failures.take_reaction()? {
            Reaction::Pause(trouble) => Some(trouble.cause),
            Reaction::Resume => None,
        }
    }

    #[test]
    fn a_known_cause_pauses_at_once_and_others_at_the_fifth_in_a_row() {
        for (events, expected) in [
            ("ffffdffff", None),
            ("ffxoff", Some((Cause::Unknown, 5))),
            ("fffffd", Some((Cause::Unknown, 5))),
            ("ffrrrffiiiii", None),
            ("fdxl", Some((Cause::UsageLimit, 2))),
            ("fffffl", Some((Cause::UsageLimit, 6))),
            ("bbbbdbbbb", None),
            ("bbbbb", Some((Cause::NoResults, 0))),
        ] {
            let mut failures = Failures::default();
            assert_eq!(
                play(&mut failures, events).map(|cause| (cause, failures.take_streak().len())),
                expected,
                "{events}"
            );
        }
    }

    #[test]
    fn only_the_first_item_of_a_failed_trial_stays_failed() {
        let mut failures = Failures { mode: Mode::Trying, ..Failures::default() };
        assert_eq!(play(&mut failures, "ifff"), Some(Cause::Unknown));
        assert_eq!([failures.take_failed_trials().len(), failures.take_streak().len()], [1, 2]);
        assert_eq!((play(&mut failures, "idf"), failures.mode), (None, Mode::Working));
    }

    #[test]
    fn a_transient_failure_is_due_once() {
        let mut failures = Failures::default();
        play(&mut failures, "fxdf");
        assert_eq!([failures.take_transient().len(), failures.take_transient().len()], [2, 0]);
    }
}

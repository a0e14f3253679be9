//! Tracks the items that fail under a keeper, and decides when the keeper pauses.

use std::collections::HashSet;
use std::time::Duration;

use crate::layout::Layout;
use crate::model::{ItemId, MoveReason, Release, ReleaseKind, STREAK};

/// How many pauses in a row a keeper makes before it gives up.
pub(crate) const MOST_PAUSES: u32 = 5;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Mode {
    #[default]
    Working,
    /// Paused until this monotonic time.
    Paused(Duration),
    /// After a pause, a single worker tests whether items still fail.
    Trying,
}

/// What a keeper has to do about the releases so far.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reaction {
    Pause,
    Resume,
}

#[derive(Default)]
pub(crate) struct Failures {
    pub mode: Mode,
    /// The number of consecutive pauses.
    pub pauses: u32,
    /// How many items have been released or parked.
    pub releases: u64,
    pub last_reason: Option<String>,
    streak: Vec<ItemId>,
    reaction: Option<Reaction>,
    logged: HashSet<ItemId>,
    transient: HashSet<ItemId>,
    retried: HashSet<ItemId>,
}

impl Failures {
    pub fn note(&mut self, layout: &Layout, release: &Release) {
        let item = &release.item;
        self.transient.remove(item);
        self.logged.remove(item);
        match release.kind {
            ReleaseKind::ByDoctor(MoveReason::Retried) => self.retried.extend([item.clone()]),
            ReleaseKind::ByDoctor(MoveReason::Parked(_)) => self.note_failure(item),
            ReleaseKind::ByDoctor(_) => {}
            ReleaseKind::Failed => {
                self.note_failure(item);
                let is_transient = layout
                    .log
                    .as_ref()
                    .zip(release.reason.as_ref())
                    .is_some_and(|(log, reason)| log.transient.contains(reason));
                self.transient.extend(is_transient.then(|| item.clone()));
                // A name that workers refuse fails after any pause, so it is not part of a streak.
                if !layout.queues[item.queue]
                    .refuses
                    .iter()
                    .any(|refused| refused.matches(release.name.as_ref()))
                {
                    self.streak.push(item.clone());
                    self.last_reason.clone_from(&release.reason);
                    if self.mode == Mode::Trying
                        || (self.mode == Mode::Working && self.streak.len() >= STREAK)
                    {
                        self.reaction = Some(Reaction::Pause);
                    }
                }
            }
            ReleaseKind::Done | ReleaseKind::Other => {
                self.releases += 1;
                if !self.is_due_to_pause() && !matches!(self.mode, Mode::Paused(_)) {
                    self.streak.clear();
                    if self.mode == Mode::Trying {
                        self.mode = Mode::Working;
                        self.pauses = 0;
                        self.reaction = Some(Reaction::Resume);
                    }
                }
            }
        }
    }

    fn note_failure(&mut self, item: &ItemId) {
        self.releases += 1;
        self.logged.insert(item.clone());
    }

    pub fn is_due_to_pause(&self) -> bool {
        self.reaction == Some(Reaction::Pause)
    }

    pub fn take_reaction(&mut self) -> Option<Reaction> {
        self.reaction.take()
    }

    /// Starts a pause, each twice as long as the last. Returns its length, or `None` once it is
    /// time to give up.
    pub fn begin_pause(&mut self, first: Duration, now: Duration) -> Option<Duration> {
        let length = first.saturating_mul(1 << self.pauses);
        self.mode = Mode::Paused(now.saturating_add(length));
        self.pauses = self.pauses + 1;
        (self.pauses <= MOST_PAUSES).then_some(length)
    }

    /// Returns the items of the current streak of failures, and resets the streak.
    pub fn take_streak(&mut self) -> HashSet<ItemId> {
        self.streak.drain(..).collect()
    }

    pub fn has_streak(&self) -> bool {
        !self.streak.is_empty()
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

    /// Feeds in one release per letter: `d` done, `f` a transient failure, `x` any other failure,
    /// `o` an orphan, `r` a refused name.
    fn play(failures: &mut Failures, releases: &str) -> Option<Reaction> {
        for letter in releases.chars() {
            let name =
                format!("T{}{}.md", failures.releases, if letter == 'r' { "__phase" } else { "" });
            let layout = &crate::layout::builtin()[0];
            let kind = match letter {
                'd' => ReleaseKind::Done,
                'o' => ReleaseKind::ByDoctor(MoveReason::Orphaned),
                _ => ReleaseKind::Failed,
            };
            let reason = Some(if letter == 'f' { "transient-error" } else { "other" }.to_owned());
            failures.note(
                layout,
                &Release {
                    at: None,
                    item: ItemId::of(layout, 0, name.as_ref()),
                    name,
                    kind,
                    outcome: String::new(),
                    reason,
                },
            );
        }
        failures.take_reaction()
    }

    #[test]
    fn five_in_a_row_are_a_streak() {
        for (releases, streak) in
            [("ffffdffff", None), ("ffxoff", Some(5)), ("fffffd", Some(5)), ("ffrrrff", None)]
        {
            let mut failures = Failures::default();
            assert_eq!(
                play(&mut failures, releases).map(|_| failures.take_streak().len()),
                streak,
                "{releases}"
            );
        }
    }

    #[test]
    fn the_pause_doubles_five_times_and_a_success_starts_it_anew() {
        let mut failures = Failures::default();
        let minute = Duration::from_secs(60);
        let mut pause_after = |releases| {
            failures.mode = Mode::Trying;
            (play(&mut failures, releases) == Some(Reaction::Pause)).then(|| {
                failures.begin_pause(minute, Duration::ZERO).map(|pause| pause.as_secs() / 60)
            })
        };
        let pauses = ["f", "fd", "df", "f", "f", "f", "f", "f", "f"].map(&mut pause_after);
        let minutes = |count| Some(Some(count));
        assert_eq!(
            pauses,
            [
                minutes(1),
                minutes(2),
                None,
                minutes(1),
                minutes(2),
                minutes(4),
                minutes(8),
                minutes(16),
                Some(None)
            ]
        );
    }

    #[test]
    fn a_transient_failure_is_due_once() {
        let mut failures = Failures::default();
        play(&mut failures, "fxdf");
        assert_eq!([failures.take_transient().len(), failures.take_transient().len()], [2, 0]);
    }
}

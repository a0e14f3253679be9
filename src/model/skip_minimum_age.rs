//! Says which entries may be repaired before their minimum age, once their owner is proved gone.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::SystemTime;

use super::{Leftover, Version};

#[derive(Debug, Clone, Default)]
pub(crate) enum SkipMinimumAge {
    #[default]
    Never,
    /// The operator says that the run has crashed.
    IfOwnerGone,
    /// Also where nothing would show an owner, unless workers may be hidden. Only for a guess, which repairs nothing.
    IfNoOwnerSeen,
    /// Every minimum age is zero, whatever the evidence. Only for a look that repairs nothing.
    Always,
    /// Only entries that were claimed or locked while one of these workers was alive.
    ForEndedWorkers(Vec<Lifetime>),
}

/// The time from the start of a worker to its exit.
#[derive(Debug, Clone)]
pub(crate) struct Lifetime {
    pub span: RangeInclusive<SystemTime>,
    /// Whether a keeper stopped the worker.
    pub was_stopped: bool,
    /// The key and version of the claim for which the keeper stopped the worker, if it took too long.
    pub timed_out: Option<(PathBuf, Version)>,
}

impl Lifetime {
    pub fn new(span: RangeInclusive<SystemTime>, was_stopped: bool) -> Self {
        Self { span, was_stopped, timed_out: None }
    }

    fn has_timed_out(&self, found: &Leftover) -> bool {
        self.timed_out
            .as_ref()
            .is_some_and(|(key, version)| *key == found.key() && *version == found.version())
    }
}

impl SkipMinimumAge {
    fn lifetimes(&self, found: &Leftover) -> impl Iterator<Item = &Lifetime> {
        let all = if let Self::ForEndedWorkers(lifetimes) = self { &lifetimes[..] } else { &[] };
        all.iter().filter(|lifetime| {
            lifetime.span.contains(&found.stamp.changed) || lifetime.has_timed_out(found)
        })
    }

    pub fn covers(&self, found: &Leftover) -> bool {
        matches!(self, Self::IfOwnerGone) || self.lifetimes(found).next().is_some()
    }

    pub fn has_timed_out(&self, found: &Leftover) -> bool {
        self.lifetimes(found).any(|lifetime| lifetime.has_timed_out(found))
    }

    /// Whether the entry may belong to a worker that a keeper has stopped.
    pub fn was_interrupted(&self, found: &Leftover) -> bool {
        self.lifetimes(found).any(|lifetime| lifetime.was_stopped)
    }
}

//! Decides when a worker that has ended is started again.

use std::time::Duration;

use crate::model::breaker;

/// The minimum delay between the exit of a worker and its restart.
pub(crate) const RESTART_PAUSE: Duration = Duration::from_millis(500);

/// `cooldown_at` and `give_up_at` count consecutive failed starts.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RestartPolicy {
    cooldown_at: u64,
    give_up_at: u64,
    pub cooldown: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum NextStart {
    /// After `RESTART_PAUSE`.
    Soon,
    AfterCooldown,
    Never,
}

impl RestartPolicy {
    /// A keeper's limit is high, because it counts the exits of all its workers together and a
    /// launcher may quit by chance.
    pub const OF_KEEPER: Self =
        Self { cooldown_at: 20, give_up_at: 20, cooldown: breaker::COOLDOWN };

    /// The policy for a single worker: cool down when its breaker opens, then try three more times.
    pub const fn of_worker(cooldown: Duration) -> Self {
        Self { cooldown_at: breaker::OPENS_AT, give_up_at: breaker::OPENS_AT + 3, cooldown }
    }

    pub fn next_start(self, failures: u64) -> NextStart {
        if failures >= self.give_up_at {
            NextStart::Never
        } else if failures >= self.cooldown_at {
            NextStart::AfterCooldown
        } else {
            NextStart::Soon
        }
    }
}

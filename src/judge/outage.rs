//! Decides how long a keeper pauses, and when it gives up.

use std::time::{Duration, SystemTime};

use super::output::FURTHEST_RESET;
use crate::base::time;
use crate::model::{Cause, KeepOptions, Trouble};

/// Reset times move, so a keeper tries at least this often before one.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// Allows for a clock that is a little ahead of the provider's.
const AFTER_RESET: Duration = Duration::from_secs(5);
const MOST_TIMES_THE_PAUSE: u32 = 6;

/// One moment by both clocks. The monotonic one stands still while the machine sleeps.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Now {
    pub wall: SystemTime,
    pub monotonic: Duration,
}

/// The time from a keeper's pause until an item is done again, however many trials that takes.
#[derive(Debug, Clone)]
pub(crate) struct Outage {
    pub trouble: Trouble,
    pub since: SystemTime,
    /// The named reset, or else the next trial.
    pub until: SystemTime,
    /// By the monotonic clock.
    trial_at: Duration,
    /// How many of its pauses had no reset time.
    blind_pauses: u32,
    last_named_reset: Option<SystemTime>,
}

impl Outage {
    /// Begins a pause. `earlier` is the outage so far, if a trial has failed.
    pub fn pause(
        earlier: Option<Self>,
        mut trouble: Trouble,
        options: &KeepOptions,
        now: Now,
    ) -> Self {
        trouble.reset.take_if(|reset| *reset + AFTER_RESET <= now.wall);
        if let Some(earlier) =
            earlier.as_ref().filter(|_| trouble.cause == Cause::Unknown && trouble.line.is_none())
        {
            trouble = Trouble { reset: None, ..earlier.trouble.clone() };
        }
        let blind_pauses = earlier.as_ref().map_or(0, |earlier| earlier.blind_pauses);
        let wait = match trouble.reset {
            Some(reset) => time::age(now.wall, reset + AFTER_RESET).min(LONGEST_WAIT),
            None => options
                .pause
                .saturating_mul(2_u32.saturating_pow(blind_pauses).min(MOST_TIMES_THE_PAUSE)),
        };
        Self {
            since: earlier.as_ref().map_or(now.wall, |earlier| earlier.since),
            until: trouble.reset.unwrap_or(now.wall + wait),
            trial_at: now.monotonic + wait,
            blind_pauses: blind_pauses + u32::from(trouble.reset.is_none()),
            last_named_reset: trouble
                .reset
                .or(earlier.and_then(|earlier| earlier.last_named_reset)),
            trouble,
        }
    }

    /// By either clock, so that neither a sleep of the machine nor a clock jump delays it.
    pub fn is_trial_due(&self, now: Now) -> bool {
        now.monotonic >= self.trial_at || now.wall >= self.until + AFTER_RESET
    }

    /// `idle` is the time since an item was last done. A named reset extends the limit, with an hour for trials after it.
    pub fn is_hopeless(&self, idle: Duration, options: &KeepOptions, now: Now) -> bool {
        let awaits_reset = self.last_named_reset.is_some_and(|reset| {
            now.wall < reset + options.give_up_after.min(LONGEST_WAIT) + AFTER_RESET
        });
        idle >= options.give_up_after && !(awaits_reset && idle < FURTHEST_RESET)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(minutes: u64) -> Now {
        let monotonic = Duration::from_secs(60 * minutes);
        Now { wall: SystemTime::UNIX_EPOCH + monotonic, monotonic }
    }

    fn limit_until(minutes: u64) -> Trouble {
        Trouble { cause: Cause::UsageLimit, line: None, reset: Some(at(minutes).wall) }
    }

    #[test]
    fn the_pause_doubles_up_to_six_times() {
        let mut outage = None;
        let mut pause = |_| {
            let next =
                Outage::pause(outage.take(), Trouble::default(), &KeepOptions::new(1), at(0));
            outage.insert(next).trial_at.as_secs() / 60
        };
        assert_eq!([0; 5].map(&mut pause), [5, 10, 20, 30, 30]);
    }

    #[test]
    fn a_named_reset_is_tried_hourly_and_soon_after_it() {
        let options = KeepOptions::new(1);
        let first = Outage::pause(None, limit_until(90), &options, at(0));
        assert_eq!([59, 60].map(|minutes| first.is_trial_due(at(minutes))), [false, true]);
        assert!(first.is_trial_due(Now { monotonic: Duration::ZERO, ..at(91) }), "after a sleep");
        let second = Outage::pause(Some(first), limit_until(90), &options, at(60));
        assert_eq!(
            (second.since, second.until, second.trial_at),
            (at(0).wall, at(90).wall, at(90).monotonic + AFTER_RESET)
        );
        assert_eq!(
            Outage::pause(Some(second), limit_until(90), &options, at(91)).until,
            at(96).wall
        );
    }

    #[test]
    fn a_named_reset_puts_off_giving_up_for_eight_days_at_most() {
        let options = KeepOptions::new(1);
        let is_hopeless = |trouble, hours: u64| {
            Outage::pause(None, trouble, &options, at(0)).is_hopeless(
                at(hours * 60).monotonic,
                &options,
                at(hours * 60),
            )
        };
        assert_eq!([23, 24].map(|hours| is_hopeless(Trouble::default(), hours)), [false, true]);
        assert_eq!([72, 74].map(|hours| is_hopeless(limit_until(72 * 60), hours)), [false, true]);
        assert_eq!(
            [191, 192].map(|hours| is_hopeless(limit_until(300 * 60), hours)),
            [false, true]
        );
    }
}

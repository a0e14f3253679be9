//! Pauses the keeper, makes its trials, and resumes it.

use std::collections::HashSet;

use super::events::Notice;
use super::{Ending, Keeper};
use crate::base::{Error, text, time};
use crate::judge::{Mode, Now, Outage, Reaction};
use crate::model::{Cause, ItemId, KeeperState, MoveReason, Origin, Snapshot, Trouble};
use crate::observe::unknown_lock;

/// What has happened, in the keeper's own words.
fn headline(cause: Cause, noun: &str) -> String {
    match cause {
        Cause::UsageLimit => "the agent is at its usage limit".to_owned(),
        Cause::Overloaded => "the agent's provider is overloaded".to_owned(),
        Cause::Login => "the agent is not logged in".to_owned(),
        Cause::Credit => "the agent has no credit left".to_owned(),
        Cause::MissingProgram => "a worker cannot find a program".to_owned(),
        Cause::NoResults => format!("workers leave their {noun}s unfinished"),
        Cause::DiskFull => "the disk is full".to_owned(),
        Cause::Item | Cause::Unknown => "the workers keep failing".to_owned(),
    }
}

impl Keeper<'_> {
    fn clocks(&self) -> Now {
        Now { wall: self.doctor.system.now(), monotonic: self.now() }
    }

    /// The headline with the agent's own line.
    fn describe(&self, trouble: &Trouble) -> String {
        headline(trouble.cause, self.noun())
            + &trouble.line.as_ref().map(|line| format!(": \"{line}\"")).unwrap_or_default()
    }

    /// Acts on the failures and successes so far, and on the clock.
    pub(super) fn react(&mut self) -> Option<Ending> {
        match self.failures.take_reaction() {
            Some(Reaction::Pause(trouble)) => self.pause(trouble),
            Some(Reaction::Resume) => self.resume(),
            None => {}
        }
        let outage = self.outage.as_ref().filter(|_| self.failures.mode == Mode::Paused)?;
        if outage.is_hopeless(
            self.now().saturating_sub(self.last_done),
            self.options,
            self.clocks(),
        ) {
            let idle = time::rounded(self.now().saturating_sub(self.last_done));
            return Some(Ending::GaveUp(format!(
                "no {} was done in {idle}, and {}",
                self.noun(),
                self.describe(&outage.trouble)
            )));
        }
        // The message may be about another disk than the run's, so only a full one is waited for.
        let is_due = if self.awaits_space {
            !self.is_disk_full()
        } else {
            outage.is_trial_due(self.clocks())
        };
        if is_due {
            self.events.emit("trying", "the pause is over; starting one worker as a trial");
            self.failures.mode = Mode::Trying;
            // What was said before the pause must not explain a later failure.
            self.pool.unread_output().iter().for_each(|output| self.pool.mark_read(&output.worker));
            self.state.forget_exits();
            self.look_soon();
        } else if self.failures.has_streak() {
            // Workers started by others keep running during a pause, and would fail the whole queue.
            self.look_soon();
        }
        None
    }

    fn pause(&mut self, trouble: Trouble) {
        let earlier = self.outage.take();
        // One outage is one notice, unless it comes to need a person.
        let is_news = earlier.as_ref().is_none_or(|earlier| {
            trouble.cause != earlier.trouble.cause && trouble.cause.remedy().is_some()
        });
        let outage = Outage::pause(earlier, trouble, self.options, self.clocks());
        self.outage = Some(outage.clone());
        self.failures.mode = Mode::Paused;
        self.awaits_space = outage.trouble.cause == Cause::DiskFull && self.is_disk_full();
        self.stop_pool(None);
        self.ended_workers.excuse_clean_exits();
        // Whoever hears of the pause looks at the run, so repair what the stopped workers left first.
        // The look that follows reports an error of this one, such as a full disk.
        drop(self.look(false));

        let Trouble { cause, line, reset } = &outage.trouble;
        let until = time::local_short(outage.until, self.doctor.system.now());
        let plan = match (cause.remedy(), reset) {
            _ if self.awaits_space => "The keeper waits until there is space".to_owned(),
            (Some(remedy), _) => format!("Please {remedy}. The keeper tries again at {until}"),
            (_, Some(_)) => format!("The keeper waits until {until}"),
            (_, None) => format!("The keeper tries again at {until}"),
        };
        let hint = self.hint_at_a_lock(*cause).unwrap_or_default();
        let message = format!("{}{hint}. {plan}", self.describe(&outage.trouble));
        self.set_state(
            KeeperState::Paused,
            Some(*cause),
            Some(line.clone().unwrap_or_else(|| headline(*cause, self.noun())) + &hint),
        );
        match is_news {
            true => self.events.notify(Notice::Paused, Some(*cause), &message),
            false => self.events.emit_with_cause("trial-failed", *cause, &message),
        }
        self.look_soon();
    }

    /// Workers pass over an item whose lock was left, and a guess sees only some locks before they exist.
    fn hint_at_a_lock(&self, cause: Cause) -> Option<String> {
        let may_be_blocked =
            self.run.origin == Origin::Own && matches!(cause, Cause::Unknown | Cause::NoResults);
        let lock = may_be_blocked.then(|| unknown_lock(&*self.doctor.system, self.run))??;
        Some(format!(
            "; {} looks like a lock that the layout lacks: add a rule, or delete health.yaml and run `health init` again",
            text::of_path(&lock)
        ))
    }

    fn resume(&mut self) {
        self.outage = None;
        self.to_put_back.extend(self.failures.take_failed_trials());
        self.set_state(KeeperState::Running, None, None);
        self.events.emit("resumed", "the trial went well, so the work goes on");
        self.look_soon();
    }

    /// Moves back to pending what failed in a pause. Returns whether anything moved.
    pub(super) fn put_failures_back(
        &mut self,
        snapshot: &Snapshot,
        is_ending: bool,
    ) -> Result<bool, Error> {
        let is_paused = self.failures.mode == Mode::Paused;
        let has_pending = snapshot
            .queues()
            .nth(self.queue)
            .is_some_and(|(queue, folders)| folders.takeable(queue).next().is_some());
        if is_paused || (is_ending && self.outage.is_some()) {
            self.to_put_back.extend(self.failures.take_streak());
        }
        if is_ending
            || (!has_pending && self.to_put_back.is_empty() && !self.failures.is_due_to_pause())
        {
            self.to_put_back.extend(self.failures.take_failed_trials());
        }
        let after_sleep = self.timeouts.take_to_retry();
        let why = match after_sleep.is_empty() {
            true => "it failed in an outage",
            false => "it failed in an outage, or while the machine slept",
        };
        self.to_put_back.extend(after_sleep);
        if self.to_put_back.is_empty() && !is_paused {
            return Ok(false);
        }
        // A worker that was stopped during a release may have moved its item without logging it.
        let is_unlogged = |item: &ItemId| {
            is_paused && !self.follower.had_failed(item) && !self.failures.is_logged(item)
        };
        let mut failed = snapshot.failed_items();
        failed
            .retain(|failed| self.to_put_back.contains(&failed.item) || is_unlogged(&failed.item));
        // Those that cannot be moved now, as on a full disk, are tried again at the next look.
        let unmoved: HashSet<ItemId> = self.put_back(&failed, MoveReason::Paused, why)?;
        let has_moved = unmoved.len() < failed.len();
        self.to_put_back = unmoved;
        Ok(has_moved)
    }
}

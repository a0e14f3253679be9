//! The keeper's loop: cheap polls all the time, and a full look when one is due.

use std::time::Duration;

use super::surplus::has_quit_at_once;
use super::{Ending, Keeper};
use crate::base::{Error, time};
use crate::judge::{Mode, RESTART_PAUSE};
use crate::model::{Cause, Report, Status, Trouble};
use crate::workers::Ended;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const CLAIMS_INTERVAL: Duration = Duration::from_millis(200);
/// How often to record what the own workers hold, where others may be hidden. Under a second, so that a lock
/// or an item that is held for a second is not missed.
const HOLDINGS_INTERVAL: Duration = Duration::from_millis(800);
/// A look reads every item, so the time between two looks at a sound run grows with it.
const REST_FOR_EACH_ITEM: Duration = Duration::from_millis(4);
const LONGEST_REST: Duration = Duration::from_secs(600);
/// A poll that is this late shows that the machine has slept, or that the keeper was suspended.
const SLEEP_GAP: Duration = Duration::from_secs(3);

impl Keeper<'_> {
    pub(super) fn look_soon(&mut self) {
        self.next_look = Duration::ZERO;
    }

    pub(super) fn work(&mut self) -> Result<Ending, Error> {
        let mut next_claims_poll = self.now();
        let mut next_holdings_scan = self.now();
        loop {
            self.note_exits_and_releases();
            if self.now() >= next_claims_poll {
                next_claims_poll = self.now() + CLAIMS_INTERVAL;
                if self.events.files.is_asked_to_stop() {
                    return Ok(Ending::AskedToStop);
                }
                self.poll_claims();
            }
            if let Some(ending) = self.react() {
                return Ok(ending);
            }
            if self.now() >= self.next_look {
                match self.look_and_decide() {
                    Ok(Some(ending)) => return Ok(ending),
                    Err(Error::Failed(_) | Error::Refused(_)) if self.is_disk_full() => self
                        .failures
                        .request_pause(Trouble { cause: Cause::DiskFull, ..Trouble::default() }),
                    other => drop(other?),
                }
            }
            if self.own_holdings.is_some() && self.now() >= next_holdings_scan {
                next_holdings_scan = self.now() + HOLDINGS_INTERVAL;
                self.watcher.note_own_holdings();
            }
            self.save_status();
            self.rest()?;
        }
    }

    fn look_and_decide(&mut self) -> Result<Option<Ending>, Error> {
        self.next_look = self.now() + self.options.interval;
        let (report, snapshot) = self.look(false)?;
        self.next_look = self.now() + self.time_to_next_look(&report);
        self.decide(&report, &snapshot)
    }

    /// Exits, failures and items left behind show between two looks, so a large run is looked at seldom while all is well.
    fn time_to_next_look(&self, report: &Report) -> Duration {
        let is_in_own_hands = self.state.foreign_workers.is_empty()
            && self.own_holdings.is_none()
            && report.repairs.is_empty();
        let is_well = match (&report.progress, self.failures.mode) {
            (Some(items), Mode::Working) => {
                items.in_progress > 0
                    && self.pool.workers().len() >= items.in_progress
                    && report.status <= Status::Unknown
            }
            (_, Mode::Paused) => {
                self.to_put_back.is_empty()
                    && report.progress.as_ref().is_some_and(|items| items.in_progress == 0)
            }
            _ => false,
        };
        let items = report
            .progress
            .as_ref()
            .filter(|_| is_well && is_in_own_hands)
            .map_or(0, |items| items.total);
        REST_FOR_EACH_ITEM
            .saturating_mul(items.try_into().unwrap_or(u32::MAX))
            .min(LONGEST_REST)
            .max(self.options.interval)
    }

    fn poll_claims(&mut self) {
        let failed_before = self.claims.failed;
        self.claims.poll(&self.watcher, self.queue);
        for claim in self.claims.claims.values() {
            let item = claim.item.clone();
            if let Some(worker) = claim
                .holder
                .filter(|_| !self.attribution.holders.contains_key(&item))
                .and_then(|pid| self.pool.worker_of(pid))
            {
                // A worker holds one item at a time.
                self.attribution.holders.retain(|_, holder| *holder != worker);
                self.attribution.holders.insert(item, worker);
            }
        }
        if self.has_new_overdue_item()
            | self.follower.has_unseen_failure(&*self.doctor.system, self.run)
            || self.claims.failed > failed_before
        {
            self.look_soon();
        }
        let newest = self.claims.claims.values().map(|claim| claim.changed).max();
        if self.may_have_left_behind()
            && std::mem::replace(&mut self.attribution.newest_examined, newest) != newest
        {
            self.look_for_items_left_behind();
        }
    }

    pub(super) fn note_exits_and_releases(&mut self) {
        let mut events = Vec::new();
        for ended in self.pool.tend() {
            match ended.exit_code {
                Some(0) => self.ended_workers.add_clean_exit(ended.lifetime.clone()),
                _ => {
                    self.attribution.deaths += 1;
                    self.timeouts.last_death = Some(self.doctor.system.now());
                }
            }
            // The next release marks its output as read.
            let line = self.trouble_of_worker(&ended.id).line;
            self.attribution.last_lines.remove(&ended.id);
            self.attribution.last_lines.extend(line.map(|line| (ended.id.clone(), line)));
            // Only the next look shows whether such a worker has crashed, or was one too many.
            if !has_quit_at_once(&ended) {
                events.push((ended.id.clone(), self.exit_event(&ended, false)));
            }
            self.ended_workers.add([ended.lifetime.clone()]);
            self.attribution.exits.push(ended);
            self.next_look = self.next_look.min(self.now() + RESTART_PAUSE);
        }
        // A worker's last release comes before its end.
        self.follow_releases();
        for (id, (kind, message)) in events {
            self.events.emit_for_worker(&id, kind, &message);
        }
    }

    pub(super) fn tell_of_exit(&mut self, ended: &Ended, was_surplus: bool) {
        let (kind, message) = self.exit_event(ended, was_surplus);
        self.events.emit_for_worker(&ended.id, kind, &message);
    }

    /// Its kind and its message.
    fn exit_event(&self, ended: &Ended, was_surplus: bool) -> (&'static str, String) {
        let line = self.attribution.last_lines.get(&ended.id);
        let last = line.map(|line| format!("; its last output was: {line}")).unwrap_or_default();
        let (kind, how) = match ended.exit_code {
            _ if ended.was_killed => ("exit", "was ended by `--kill-stuck`".to_owned()),
            Some(0) => ("exit", format!("has quit{last}")),
            Some(code) if was_surplus => {
                ("exit", format!("has quit at once with {code}, beside a live one{last}"))
            }
            Some(code @ 129..=192) => ("crash", format!("was killed by signal {}", code - 128)),
            Some(code) => ("crash", format!("exited with {code}{last}")),
            None => ("exit", format!("has ended, with an unknown exit status{last}")),
        };
        (kind, format!("worker {} {how}", ended.id))
    }

    fn rest(&mut self) -> Result<(), Error> {
        let system = &*self.doctor.system;
        let wall_clock_before = system.now();
        let before = self.now();
        system.sleep(POLL_INTERVAL.min(self.options.interval))?;
        let counted = self.now() - before;
        if counted.max(time::age(wall_clock_before, system.now())) > SLEEP_GAP {
            self.note_sleep(counted);
        }
        Ok(())
    }
}

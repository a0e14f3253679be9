//! Supervises a run to its end: keeps its workers alive, repairs what dead workers leave, and
//! pauses when items keep failing.

mod decide;
mod events;
mod follow;
mod look;

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use super::{Doctor, fix, recover};
use crate::base::{Error, text};
use crate::judge::{Failures, MOST_PAUSES, Mode, RESTART_PAUSE, Reaction};
use crate::model::{
    Event, KeepOptions, Lifetime, MoveReason, Report, Run, SkipMinimumAge, Snapshot, codes,
};
use crate::observe::{Observer, OwnHoldings, Scope};
use crate::repairs::Consent;
use crate::sys::interrupt;
use crate::workers::{Ended, KeeperFiles, KeeperStore, Pool, ProcessPool, launch};
use decide::KeeperState;
use events::{EventSink, Notice};
use follow::ReleaseFollower;
use look::EndedWorkers;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How often to record what the keeper's own workers hold. Under a second, so that an item that is
/// held for a second is not missed.
const HOLDINGS_INTERVAL: Duration = Duration::from_millis(800);

/// An update from a running keeper to its front end.
pub(crate) enum KeeperUpdate<'a> {
    Event(&'a Event),
    /// The report of its latest look.
    Look(&'a Report),
}

pub(crate) struct KeepFrontEnd<'a> {
    /// Called once, before anything is changed.
    pub consent: Consent<'a>,
    pub on_update: &'a mut dyn FnMut(KeeperUpdate<'_>),
    /// Called for errors that do not stop the keeper, such as a failed write to the worker store.
    pub warn: fn(&str),
}

enum Ending {
    Finished,
    GaveUp(String),
    Signalled(u8),
}

struct Keeper<'a> {
    doctor: &'a Doctor,
    run: &'a Run,
    options: &'a KeepOptions,
    /// The index of the queue that its workers process.
    queue: usize,
    pool: Box<dyn Pool + 'a>,
    events: EventSink<'a>,
    follower: ReleaseFollower,
    failures: Failures,
    ended_workers: EndedWorkers,
    /// The locks and items that its own workers hold. Tracked only if other workers may be hidden,
    /// as on another host.
    own_holdings: Option<&'a OwnHoldings>,
    state: KeeperState,
    /// The warnings of the last look, so that each is emitted only once.
    warnings: HashSet<String>,
}

impl Doctor {
    /// Keeps workers alive until the queue is empty, and calls `on_event` for each event. The
    /// report's exit code is 0 if all items are done, 1 if some have failed, are missing or have no
    /// result, and 2 if the keeper gave up. If the run has a keeper already, the result is
    /// [`Error::Refused`].
    pub fn keep(
        &self,
        run: &Run,
        options: &KeepOptions,
        mut on_event: impl FnMut(&Event),
    ) -> Result<Report, Error> {
        let on_update = &mut |update: KeeperUpdate<'_>| {
            if let KeeperUpdate::Event(event) = update {
                on_event(event);
            }
        };
        self.keep_with(
            run,
            options,
            KeepFrontEnd { consent: &mut |_| Ok(()), on_update, warn: |_| () },
        )
    }

    pub(crate) fn keep_with<'a>(
        &'a self,
        run: &'a Run,
        options: &'a KeepOptions,
        front_end: KeepFrontEnd<'a>,
    ) -> Result<Report, Error> {
        let pool = Box::new(ProcessPool::new(run, front_end.warn));
        self.keep_pool(run, options, front_end, pool, &|| Ok(Box::new(KeeperFiles::take(run)?)))
    }

    pub(crate) fn keep_pool<'a>(
        &'a self,
        run: &'a Run,
        options: &'a KeepOptions,
        front_end: KeepFrontEnd<'a>,
        pool: Box<dyn Pool + 'a>,
        take_store: &dyn Fn() -> Result<Box<dyn KeeperStore>, Error>,
    ) -> Result<Report, Error> {
        let layout = run.layout();
        let queue = recover::worked_queue(run.layout())?;
        if options.workers == 0 {
            return Err(Error::Usage("a keeper needs at least one worker".to_owned()));
        }
        let observer = Observer {
            skip_minimum_age: SkipMinimumAge::IfOwnerGone,
            ..self.observer_without_smoke_test(run)?
        };
        let (report, snapshot) = self.examine_with_snapshot(&observer, Scope::Everything)?;
        launch::worker_command(&snapshot, &layout.queues[queue], &options.command).map_err(
            |cause| {
                Error::Usage(format!("{cause}. A worker's command can also be given after `--`"))
            },
        )?;
        let files = take_store()?;
        let task = format!(
            "keep {} alive until no {} is left",
            text::counted(options.workers, "worker"),
            layout.queues[queue].noun
        );
        let plan = fix::described(&self.plan(&report, Scope::Everything, &mut HashSet::new()));
        (front_end.consent)(&[plan, vec![task.clone()]].concat())?;

        let _signal_guard = interrupt::SignalGuard::begin();
        let mut follower = ReleaseFollower::new(&*self.system, &snapshot, queue);
        let killed = files.begin(follower.offset)?;
        let mut failures = Failures::default();
        if let Some(killed) = &killed {
            follower.catch_up(&*self.system, run, killed.log_offset, &mut failures);
        }
        let events = EventSink::new(
            &*self.system,
            run,
            files,
            options.notify.as_deref(),
            &mut *front_end.on_update,
        );
        // Start with a recovery: leftovers older than the keeper skip their minimum age.
        let ended_workers = EndedWorkers::new(Lifetime {
            span: SystemTime::UNIX_EPOCH..=self.system.now(),
            was_stopped: false,
        });
        let own_holdings =
            snapshot.facts.environment.out_of_sight.is_some().then(OwnHoldings::default);
        let mut keeper = Keeper {
            doctor: self,
            run,
            options,
            queue,
            pool,
            events,
            follower,
            failures,
            ended_workers,
            own_holdings: own_holdings.as_ref(),
            state: KeeperState::default(),
            warnings: HashSet::new(),
        };
        let takeover = killed.map_or_else(String::new, |killed| {
            format!("; it takes over from pid {}, which was killed", killed.pid)
        });
        keeper.events.emit(
            "started",
            &format!("a keeper (pid {}) will {task}{takeover}", self.system.host().doctor_pid),
        );
        let ending = match recover::beyond_repair(&report) {
            Some(obstacle) => Ok(Ending::GaveUp(obstacle.to_owned())),
            None => keeper.work(),
        };
        keeper.end(ending.unwrap_or_else(|error| match error {
            Error::Interrupted(signal) => Ending::Signalled(signal),
            other => Ending::GaveUp(other.to_string()),
        }))
    }
}

impl Keeper<'_> {
    fn now(&self) -> Duration {
        self.doctor.system.monotonic()
    }

    fn noun(&self) -> &str {
        &self.run.layout().queues[self.queue].noun
    }

    fn work(&mut self) -> Result<Ending, Error> {
        let mut next_look = self.now();
        let mut next_holdings_scan = self.now();
        loop {
            for ended in self.pool.tend() {
                self.record_exit(ended);
                next_look = next_look.min(self.now() + RESTART_PAUSE);
            }
            self.follow_log();
            match (self.failures.take_reaction(), self.failures.mode) {
                (Some(Reaction::Pause), _) => {
                    if let Some(ending) = self.pause()? {
                        return Ok(ending);
                    }
                }
                (Some(Reaction::Resume), _) => {
                    self.events.emit("resumed", "the trial went well, so the work goes on");
                    next_look = self.now();
                }
                // Workers started by others keep running during a pause. Requeue their failures
                // too, or they would fail the whole queue.
                (None, Mode::Paused(_)) if self.failures.has_streak() => self.put_streak_back()?,
                (None, Mode::Paused(until)) if self.now() >= until => {
                    self.events.emit("trying", "the pause is over; starting one worker as a trial");
                    self.failures.mode = Mode::Trying;
                    next_look = self.now();
                }
                (None, _) => {}
            }
            if self.now() >= next_look {
                let (report, snapshot) = self.look()?;
                if let Some(ending) = self.decide(&report, &snapshot)? {
                    return Ok(ending);
                }
                next_look = self.now() + self.options.interval;
            }
            if self.own_holdings.is_some() && self.now() >= next_holdings_scan {
                next_holdings_scan = self.now() + HOLDINGS_INTERVAL;
                self.note_own_holdings();
            }
            self.doctor.system.sleep(POLL_INTERVAL.min(self.options.interval))?;
        }
    }

    fn record_exit(&mut self, Ended { id, exit_code, last_lines, lifetime }: Ended) {
        let how = match exit_code {
            129..=192 => format!("was killed by signal {}", exit_code - 128),
            _ => format!("exited with {exit_code}"),
        };
        let last_line = last_lines.last();
        match (exit_code, last_line) {
            (0, Some(line)) => self.events.emit_for_worker(
                &id,
                "exit",
                &format!("worker {id} has quit; its last output was: {line}"),
            ),
            (0, None) => self.events.emit_for_worker(&id, "exit", &format!("worker {id} has quit")),
            _ => self.events.emit_for_worker(&id, "crash", &format!("worker {id} {how}")),
        }
        let output_tail = if last_lines.is_empty() {
            String::new()
        } else {
            format!(", and its output ends: {}", last_lines.join(" | "))
        };
        self.state.record_exit(format!("the last, {id}, {how}{output_tail}"));
        self.ended_workers.add([lifetime]);
    }

    fn follow_log(&mut self) {
        let mut parked = Vec::new();
        self.follower.read(&*self.doctor.system, self.run, &mut |release| {
            self.failures.note(self.run.layout(), &release);
            self.events.show_release(&release);
            parked.extend(release.is_parking().then_some(release));
        });
        for release in parked {
            let reason = release.reason.unwrap_or_default();
            self.events.notify(
                Notice::Parked,
                &format!(
                    "{} is parked ({reason}): each worker that took it has died",
                    release.item.id
                ),
            );
        }
    }

    fn stop_pool(&mut self) {
        if self.own_holdings.is_some() {
            self.note_own_holdings();
        }
        self.ended_workers.add(self.pool.stop());
    }

    /// Stops the keeper's own workers, and requeues their items.
    fn stop_workers(&mut self) -> Result<(Report, Snapshot), Error> {
        self.pool.tend().into_iter().for_each(|ended| self.record_exit(ended));
        self.stop_pool();
        self.look()
    }

    fn pause(&mut self) -> Result<Option<Ending>, Error> {
        let reason =
            self.failures.last_reason.as_ref().map_or_else(String::new, |reason| {
                format!(" with {}", text::shortened(reason, 100))
            });
        let noun = self.noun().to_owned();
        let now = self.now();
        let why = if self.failures.mode == Mode::Trying {
            format!("the trial's {noun} failed{reason}")
        } else {
            format!("five {noun}s in a row have failed{reason}")
        };
        let length = self.failures.begin_pause(self.options.pause, now);
        self.stop_pool();
        if let Some(length) = length {
            let message = format!(
                "{why}, so the keeper stops its workers, puts the {noun}s back, and waits {}",
                crate::base::time::rounded(length)
            );
            self.events.notify(Notice::Paused, &message);
        }
        self.put_streak_back()?;
        Ok(length
            .is_none()
            .then(|| Ending::GaveUp(format!("after {MOST_PAUSES} pauses in a row, {why}"))))
    }

    fn put_streak_back(&mut self) -> Result<(), Error> {
        let (_, snapshot) = self.look()?;
        let streak = self.failures.take_streak();
        let mut failed = snapshot.failed_items();
        // A worker that was stopped during a release may have moved its item without logging it.
        failed.retain(|failed| {
            streak.contains(&failed.item)
                || (!self.follower.had_failed(&failed.item)
                    && !self.failures.is_logged(&failed.item))
        });
        self.put_back(
            &failed,
            MoveReason::Paused,
            "it was in a streak of failures, for which the keeper paused",
        )
        .map(drop)
    }

    fn end(mut self, ending: Ending) -> Result<Report, Error> {
        interrupt::clear();
        let (_, snapshot) = self.stop_workers()?;
        self.pool.settle(&snapshot.workers);
        self.events.release_run();
        let (report, snapshot) = self.doctor.examine_with_snapshot(
            &self.doctor.observer_without_smoke_test(self.run)?,
            Scope::Everything,
        )?;
        let items = report.progress.as_ref();
        let losses = [
            (snapshot.run_status.missing, "missing"),
            (snapshot.done_without_result().len(), "done with no result"),
        ];
        let losses: String = losses
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, how)| format!(", {count} {how}"))
            .collect();
        let tally = items.map_or_else(String::new, |items| {
            format!("{} done, {} failed, {} left{losses}", items.done, items.failed, items.left())
        });
        let unmet = report
            .findings()
            .find(|finding| finding.code == codes::REQUIREMENT_UNMET.name)
            .map(|finding| finding.message.as_str());
        let ending = match (ending, recover::beyond_repair(&report).or(unmet)) {
            (Ending::Finished, Some(obstacle)) => Ending::GaveUp(obstacle.to_owned()),
            (ending, _) => ending,
        };
        let exit_code = match ending {
            Ending::Finished => {
                self.events.notify(Notice::Finished, &format!("the queue is empty: {tally}"));
                (items.is_some_and(|items| items.failed > 0) || !losses.is_empty()).into()
            }
            Ending::GaveUp(why) => {
                self.events
                    .notify(Notice::GaveUp, &format!("the keeper gives up at {tally}: {why}"));
                2
            }
            Ending::Signalled(signal) => {
                self.events.emit(
                    "stopped",
                    &format!("the keeper got signal {signal}, and has ended its workers: {tally}"),
                );
                Error::Interrupted(signal).exit_code()
            }
        };
        Ok(Report { exit_code, ..report })
    }
}

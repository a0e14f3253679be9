//! Supervises a run to its end: keeps its workers alive, repairs what dead workers leave, and
//! pauses when items keep failing.

mod causes;
mod decide;
mod detach;
mod events;
mod follow;
mod look;
mod pause;
mod status;
mod surplus;
mod timeouts;
mod work;

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use super::{Doctor, fix, recover};
use crate::base::{Error, Severity, text, time};
use crate::judge::{Failures, Outage};
use crate::model::{
    Event, ItemId, KeepArguments, KeepOptions, KeeperState, Lifetime, Report, Run, SkipMinimumAge,
    Snapshot, codes,
};
use crate::observe::{ClaimWatch, Observer, OwnHoldings, Scope};
use crate::repairs::Consent;
use crate::sys::interrupt;
use crate::workers::{KeeperFiles, KeeperStore, Pool, ProcessPool, launch};
use causes::Attribution;
use decide::LoopState;
use events::{EventSink, Notice};
use follow::ReleaseFollower;
use look::EndedWorkers;
use status::Status;
use surplus::Surplus;
use timeouts::Timeouts;

const SIGTERM: u8 = 15;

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
    /// By `health stop`.
    AskedToStop,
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
    /// For the cheap polls between two looks. It notes what the own workers hold.
    watcher: Observer<'a>,
    claims: ClaimWatch,
    /// The same holdings, if other workers may be hidden, as on another host. Only they are then repaired at once.
    own_holdings: Option<&'a OwnHoldings>,
    attribution: Attribution,
    timeouts: Timeouts,
    status: Status,
    state: LoopState,
    surplus: Surplus,
    outage: Option<Outage>,
    /// Whether the pause lasts until the run's disk has space.
    awaits_space: bool,
    /// Failed items that are due to go back to pending, and those of which a move has failed.
    to_put_back: HashSet<ItemId>,
    unmovable: HashSet<ItemId>,
    /// How often each item was orphaned, if the layout has no log that tells.
    orphanings: HashMap<ItemId, u32>,
    /// By the monotonic clock. At first, when the keeper began.
    last_done: Duration,
    next_look: Duration,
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
        let plugin_root =
            self.options.plugin_root.as_ref().and_then(|root| std::path::absolute(root).ok());
        let command =
            options.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let arguments = KeepArguments {
            plugin_root: plugin_root.map(|root| text::of_path(&root)),
            command,
            folder: std::env::current_dir().ok().and_then(|here| here.to_str().map(String::from)),
            item_timeout: options.item_timeout.map(time::exact),
            kill_stuck: options.kill_stuck,
        };
        let pool = Box::new(ProcessPool::new(run, arguments, front_end.warn));
        self.keep_pool(run, options, front_end, pool, &|| Ok(Box::new(KeeperFiles::take(run)?)))
    }

    /// Fails if no worker could be started. Else returns the run as it is, and what the keeper will do, its task last.
    fn plan_keeping(
        &self,
        run: &Run,
        options: &KeepOptions,
    ) -> Result<(Report, Snapshot, Vec<String>), Error> {
        run.require_trust()?;
        let queue = &run.layout().queues[recover::worked_queue(run.layout())?];
        if options.workers == 0 {
            return Err(Error::Usage("a keeper needs at least one worker".to_owned()));
        }
        let observer = Observer {
            skip_minimum_age: SkipMinimumAge::IfOwnerGone,
            ..self.observer_without_smoke_test(run)?
        };
        let (report, snapshot) = self.examine_with_snapshot(&observer, Scope::Everything)?;
        launch::worker_command(&snapshot, queue, &options.command).map_err(|cause| {
            Error::Usage(format!("{cause}. A worker's command can also be given after `--`"))
        })?;
        let mut plan = fix::described(&self.plan(&report, Scope::Everything, &mut HashSet::new()));
        plan.push(format!(
            "keep {} alive until no {} is left",
            text::counted(options.workers, "worker"),
            queue.noun
        ));
        Ok((report, snapshot, plan))
    }

    pub(crate) fn keep_pool<'a>(
        &'a self,
        run: &'a Run,
        options: &'a KeepOptions,
        front_end: KeepFrontEnd<'a>,
        mut pool: Box<dyn Pool + 'a>,
        take_store: &dyn Fn() -> Result<Box<dyn KeeperStore>, Error>,
    ) -> Result<Report, Error> {
        let (report, snapshot, mut plan) = self.plan_keeping(run, options)?;
        let queue = recover::worked_queue(run.layout())?;
        let files = take_store()?;
        (front_end.consent)(&plan)?;
        let task = plan.pop().unwrap_or_default();

        let _signal_guard = interrupt::SignalGuard::begin();
        let mut follower = ReleaseFollower::new(&*self.system, &snapshot, queue);
        let killed = files.begin(follower.offset)?;
        let mut failures = Failures::default();
        if let Some(killed) = &killed {
            follower.catch_up(&*self.system, run, killed.log_offset, &mut failures);
        }
        // On a finished run, as from cron, there is nothing to tell.
        let is_finished =
            report.progress.as_ref().is_some_and(|items| items.total > 0 && items.left() == 0);
        let events = EventSink::new(
            &*self.system,
            run,
            files,
            options.notify.as_deref().filter(|_| !is_finished),
            &mut *front_end.on_update,
        );
        // Start with a recovery: leftovers older than the keeper skip their minimum age.
        let ended_workers =
            EndedWorkers::new(Lifetime::new(SystemTime::UNIX_EPOCH..=self.system.now(), false));
        let adopted = pool.adopt();
        let holdings =
            OwnHoldings::with_adopted(pool.workers().into_iter().map(|(_, pid)| pid).collect());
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
            watcher: Observer {
                own_holdings: Some(&holdings),
                ..self.observer_without_probes(run)
            },
            claims: ClaimWatch::default(),
            own_holdings: snapshot.facts.environment.out_of_sight.as_ref().map(|_| &holdings),
            attribution: Attribution::new(self.system.now()),
            timeouts: Timeouts::default(),
            status: Status::new(
                options.workers,
                snapshot.facts.keeper.status.as_ref(),
                self.system.now(),
            ),
            state: LoopState::default(),
            surplus: Surplus::default(),
            outage: None,
            awaits_space: false,
            to_put_back: HashSet::new(),
            unmovable: HashSet::new(),
            orphanings: HashMap::new(),
            last_done: self.system.monotonic(),
            next_look: Duration::ZERO,
            warnings: HashSet::new(),
        };
        keeper.save_status();
        let takeover = killed.map_or_else(String::new, |killed| {
            format!(
                "; it takes over from pid {}, which was killed, with {}",
                killed.pid,
                text::counted(adopted, "live worker")
            )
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

/// What a finished run still has wrong, or may have.
fn loose_end(report: &Report) -> String {
    let mut repairable = report.findings().filter(|finding| finding.action.is_some());
    let unrepaired = repairable.find(|finding| finding.severity > Severity::Info);
    let undecided = || {
        let mut checks = report.checks.iter().filter(|check| check.is_undecided);
        Some(format!("; undecided: {}", checks.find_map(|check| check.reason.as_ref())?))
    };
    let unrepaired = unrepaired.map(|finding| format!("; not repaired: {}", finding.message));
    unrepaired.or_else(undecided).unwrap_or_default()
}

impl Keeper<'_> {
    fn now(&self) -> Duration {
        self.doctor.system.monotonic()
    }

    fn noun(&self) -> &str {
        &self.run.layout().queues[self.queue].noun
    }

    /// Ends one of its own workers, or all.
    fn stop_pool(&mut self, only: Option<&str>) -> Vec<Lifetime> {
        if self.own_holdings.is_some() {
            self.watcher.note_own_holdings();
        }
        let lifetimes = self.pool.stop(only);
        self.ended_workers.add(lifetimes.clone());
        let alive: HashSet<String> = self.pool.workers().into_iter().map(|(id, _)| id).collect();
        self.attribution.productive.retain(|id| alive.contains(id));
        self.attribution.holders.retain(|_, id| alive.contains(id));
        lifetimes
    }

    /// Stops the keeper's own workers, and requeues their items.
    fn stop_workers(&mut self, is_ending: bool) -> Result<(Report, Snapshot), Error> {
        self.note_exits_and_releases();
        self.stop_pool(None);
        self.look(is_ending)
    }

    fn end(mut self, ending: Ending) -> Result<Report, Error> {
        interrupt::clear();
        let (_, snapshot) = self.stop_workers(true)?;
        self.pool.settle(&snapshot.workers);
        let (report, snapshot) = self.doctor.examine_with_snapshot(
            &self.doctor.observer_without_smoke_test(self.run)?,
            Scope::Everything,
        )?;
        let items = report.progress.as_ref();
        let losses = [
            (snapshot.run_status.missing, "missing"),
            (snapshot.done_without_result().len(), "done with no result"),
            (snapshot.facts.files.stray_item.iter().count(), "or more in no stage"),
        ];
        let losses: String = losses
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, how)| format!(", {count} {how}"))
            .collect();
        let tally = items.map_or_else(
            || "an unknown count".to_owned(),
            |items| {
                format!(
                    "{} done, {} failed, {} left{losses}",
                    items.done,
                    items.failed,
                    items.left()
                )
            },
        );
        let unmet = report
            .findings()
            .find(|finding| finding.code == codes::REQUIREMENT_UNMET.name)
            .map(|finding| finding.message.as_str());
        let ending = match (ending, recover::beyond_repair(&report).or(unmet)) {
            (Ending::Finished, Some(obstacle)) => Ending::GaveUp(obstacle.to_owned()),
            (ending, _) => ending,
        };
        let cause = self
            .outage
            .as_ref()
            .map(|outage| outage.trouble.cause)
            .filter(|_| matches!(ending, Ending::GaveUp(_)));
        let has_failures = items.is_some_and(|items| items.failed > 0) || !losses.is_empty();
        let stopped = |how: String, signal| {
            (
                KeeperState::Stopped,
                format!("the keeper {how}, and has ended its workers: {tally}"),
                Error::Interrupted(signal).exit_code(),
            )
        };
        let (state, message, exit_code) = match &ending {
            Ending::Finished => {
                let message = format!("the queue is empty: {tally}{}", loose_end(&report));
                (KeeperState::Finished, message, has_failures.into())
            }
            Ending::GaveUp(why) => {
                (KeeperState::GaveUp, format!("the keeper gives up at {tally}: {why}"), 2)
            }
            Ending::Signalled(signal) => stopped(format!("got signal {signal}"), *signal),
            Ending::AskedToStop => stopped("was stopped by `health stop`".to_owned(), SIGTERM),
        };
        self.set_state(
            state,
            cause,
            Some(if let Ending::GaveUp(why) = ending { why } else { tally }),
        );
        if state == KeeperState::Stopped {
            self.events.emit("stopped", &message);
        }
        // The notify command may look at the run, or start another keeper.
        self.events.release_run();
        match state {
            KeeperState::Finished => self.events.notify(Notice::Finished, None, &message),
            KeeperState::GaveUp => self.events.notify(Notice::GaveUp, cause, &message),
            _ => {}
        }
        let report = self
            .doctor
            .examine(&self.doctor.observer_without_smoke_test(self.run)?, Scope::Everything)?;
        Ok(Report { exit_code, ..report })
    }
}

//! Runs a command as a registered worker.

use std::ffi::OsString;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use super::managed::Managed;
use super::restart::{RestartCommand, restart_key};
use crate::base::Error;
use crate::base::time::Moment;
use crate::judge::{NextStart, RESTART_PAUSE, RestartPolicy};
use crate::model::breaker::Breaker;
use crate::model::{Environment, EventKind, Options, ProcessId, Registration, Run};
use crate::observe::{ClaimWatch, Observer, OwnHoldings, Scope, Store, read_queue_state};
use crate::sys::interrupt::{Relay, SignalGuard};
use crate::sys::real;
use std::sync::Arc;

const POLL: Duration = Duration::from_millis(20);

/// A command that runs this long counts as recovered, however it later exits.
const RECOVERED_AFTER: Duration = Duration::from_secs(60);

const ITEM_POLL: Duration = Duration::from_millis(250);

pub(crate) struct Exec<'a> {
    pub id: String,
    pub run: Option<Run>,
    pub command: &'a [OsString],
    pub registration: Registration,
    pub cooldown: Duration,
    /// The arguments of `health` that rerun this `exec`.
    pub own_arguments: Vec<OsString>,
    /// Reports restarts, and store errors while the command runs.
    pub tell: fn(&str),
}

/// Learns which item the command holds.
struct ItemWatch<'a> {
    observer: Observer<'a>,
    queue: usize,
    claims: ClaimWatch,
    next_poll: Instant,
    recorded: Option<(String, Moment)>,
}

struct Wrapper<'a> {
    exec: Exec<'a>,
    item_watch: Option<ItemWatch<'a>>,
    worker: Managed,
    relay: Relay,
    /// The reason for giving up on restarts, if that happened.
    given_up: Option<String>,
}

/// Returns the command's last exit code.
pub(crate) fn run(mut exec: Exec<'_>) -> Result<u8, Error> {
    let _signal_guard = SignalGuard::begin();
    let relay =
        Relay::new().map_err(|error| Error::Failed(format!("cannot handle signals: {error}")))?;
    let store = Store::for_new_record(exec.run.as_ref())?;
    let this_process = Some(ProcessId::of(std::process::id()));
    exec.registration.wrapper = this_process;
    exec.registration.process = this_process;
    super::commands::register(&store, &exec.id, exec.registration.clone())?;
    let key = restart_key(store.run.as_deref(), &exec.id);
    let store_restart =
        |restart: Option<RestartCommand>| Store::at(None)?.change(&key, |_| Ok(restart));
    let restarts = exec.registration.restarts;
    if restarts {
        let folder = std::env::current_dir().unwrap_or_default().into();
        store_restart(Some(RestartCommand { arguments: exec.own_arguments.clone(), folder }))?;
        let cooldown_s = Some(exec.cooldown.as_secs_f64());
        store.change(&exec.id, |_| Ok(Some(Breaker { cooldown_s, ..Breaker::default() })))?;
    }
    let worker = Managed::new(store, exec.id.clone(), exec.registration.clone(), exec.tell);
    let run = exec.run.clone().filter(|_| exec.registration.task.is_none());
    let options = Options::default();
    let holdings = OwnHoldings::default();
    let item_watch = run.as_ref().and_then(|run| {
        let queue = run.layout().worked_queue()?;
        let environment = Arc::new(Environment::read(real(), run, &options));
        let observer = Observer {
            own_holdings: Some(&holdings),
            ..Observer::new(real(), run, &options, environment)
        };
        Some(ItemWatch {
            observer,
            queue,
            claims: ClaimWatch::default(),
            next_poll: Instant::now(),
            recorded: None,
        })
    });
    let mut wrapper = Wrapper { exec, item_watch, worker, relay, given_up: None };
    let code = wrapper.run_until_done();
    wrapper.worker.record_end(code, |record, worker| {
        worker.is_given_up = wrapper.given_up.is_some();
        wrapper.given_up.iter().for_each(|why| record.log(EventKind::GiveUp, why));
    });
    if restarts {
        let _ = store_restart(None);
    }
    Ok(u8::try_from(code).unwrap_or(1))
}

impl Wrapper<'_> {
    fn run_until_done(&mut self) -> i32 {
        // Also kept in memory, so that a failing store cannot cause endless restarts.
        let mut breaker =
            Breaker { cooldown_s: Some(self.exec.cooldown.as_secs_f64()), ..Breaker::default() };
        loop {
            let pending = self.pending();
            let started = Instant::now();
            let code = self.run_once(&mut breaker);
            let still_pending = self.pending();
            if !self.exec.registration.restarts || self.relay.was_told_to_stop() {
                return code;
            }
            // A launcher that exits with items pending has failed, unless it claimed some of them.
            let took_work = pending.iter().any(|name| still_pending.binary_search(name).is_err());
            let succeeded = code == 0
                && (still_pending.is_empty() || took_work || started.elapsed() >= RECOVERED_AFTER);
            self.record(&mut breaker, succeeded);
            if code == 0 && still_pending.is_empty() {
                return 0;
            }
            let policy = RestartPolicy::of_worker(self.exec.cooldown);
            let pause = match policy.next_start(breaker.failures) {
                NextStart::Soon => RESTART_PAUSE,
                NextStart::AfterCooldown => policy.cooldown.max(RESTART_PAUSE),
                NextStart::Never => {
                    let why =
                        format!("has failed {} times in a row, and is given up", breaker.failures);
                    (self.exec.tell)(&format!("{} {why}", self.exec.id));
                    self.given_up = Some(format!("it {why}"));
                    return code.max(1);
                }
            };
            let why = if code == 0 {
                format!("it quit with {} pending", still_pending.len())
            } else {
                format!("it exited with {code}")
            };
            (self.exec.tell)(&format!("{} will be started again: {why}", self.exec.id));
            self.worker.write(|record, worker| {
                worker.process = worker.wrapper;
                record.log(EventKind::Restart, why);
            });
            let ended = Instant::now();
            while ended.elapsed() < pause {
                self.tick();
                if self.relay.was_told_to_stop() {
                    return code;
                }
            }
        }
    }

    fn run_once(&mut self, breaker: &mut Breaker) -> i32 {
        if let Err(error) =
            self.worker.start(Command::new(&self.exec.command[0]).args(&self.exec.command[1..]))
        {
            (self.exec.tell)(&format!("{}: {error}", self.exec.command[0].display()));
            return if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 };
        }
        let started = Instant::now();
        loop {
            if let Some(code) = self.worker.exit_code() {
                return code;
            }
            self.tick();
            if breaker.failures > 0 && started.elapsed() >= RECOVERED_AFTER {
                self.record(breaker, true);
            }
        }
    }

    fn tick(&mut self) {
        std::thread::sleep(POLL);
        self.relay.pass_on(self.worker.pid());
        self.worker.beat(self.worker.pid());
        self.record_item();
    }

    /// A keeper on another host then knows what to requeue when this worker ends.
    fn record_item(&mut self) {
        let Some(watch) =
            self.item_watch.as_mut().filter(|watch| Instant::now() >= watch.next_poll)
        else {
            return;
        };
        watch.next_poll = Instant::now() + ITEM_POLL;
        watch.claims.poll(&watch.observer, watch.queue);
        let held = watch
            .claims
            .claims
            .iter()
            .filter(|(_, claim)| claim.holder.is_some())
            .max_by_key(|(_, claim)| claim.changed);
        let held = held.and_then(|(path, claim)| {
            let has_folders = watch.observer.run.layout().queues[watch.queue].has_folders();
            let task = if has_folders { path.file_name()?.to_str()? } else { &claim.item.id };
            Some((task.to_owned(), Moment(claim.changed)))
        });
        if held != watch.recorded {
            watch.recorded.clone_from(&held);
            self.worker.write(|_, worker| {
                (worker.task, worker.claimed_at) = held.unzip();
                worker.note_progress();
            });
        }
    }

    fn record(&self, breaker: &mut Breaker, succeeded: bool) {
        breaker.record(succeeded, SystemTime::now());
        self.worker.report(self.worker.store.change(&self.exec.id, |_| Ok(Some(breaker.clone()))));
    }

    /// The sorted names of the run's pending items.
    fn pending(&self) -> Vec<OsString> {
        let Some(run) = self.exec.run.as_ref().filter(|_| self.exec.registration.restarts) else {
            return Vec::new();
        };
        let queue_state = read_queue_state(real(), run, Scope::Everything);
        let queues = run.layout().queues.iter().zip(&queue_state.queues);
        let mut names: Vec<OsString> = queues
            .flat_map(|(queue, folders)| folders.takeable(queue))
            .map(|item| item.name.to_owned())
            .collect();
        names.sort_unstable();
        names
    }
}

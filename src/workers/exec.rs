//! Runs a command as a registered worker.

use std::ffi::OsString;
use std::process::{Child, Command};
use std::time::{Duration, Instant, SystemTime};

use super::restart::{RestartCommand, restart_key};
use crate::base::Error;
use crate::model::breaker::{self, Breaker, Circuit};
use crate::model::{EventKind, ProcessId, Registration, Run, WorkerRecord};
use crate::observe::{Scope, Store, read_queue_state};
use crate::sys::interrupt::{Deferral, Relay};
use crate::sys::{Scan, child, clock, real};

const POLL: Duration = Duration::from_millis(20);
const RESTART_PAUSE: Duration = Duration::from_millis(500);

/// How many tries through a half-open breaker may fail.
const FAILED_RECOVERIES: u64 = 3;

/// A command that ran this long had recovered, however it ends.
const RECOVERED_AFTER: Duration = Duration::from_secs(60);

pub(crate) struct Exec<'a> {
    pub id: String,
    pub run: Option<Run>,
    pub command: &'a [OsString],
    pub registration: Registration,
    pub cooldown: Duration,
    /// The arguments of `health` that start this again.
    pub own_arguments: Vec<OsString>,
    /// Is told of restarts, and of a store that fails while the command runs.
    pub tell: fn(&str),
}

struct Wrapper<'a> {
    exec: Exec<'a>,
    store: Store,
    relay: Relay,
    last_beat: Instant,
    /// The CPU time of the command's tree at the last beat.
    cpu_time: Duration,
}

/// Returns the command's last exit code.
pub(crate) fn run(mut exec: Exec<'_>) -> Result<u8, Error> {
    let _deferral = Deferral::begin();
    let relay =
        Relay::new().map_err(|error| Error::Failed(format!("cannot handle signals: {error}")))?;
    let store = Store::at(exec.run.as_ref().map(Run::path))?;
    let this_process = Some(ProcessId::of(std::process::id()));
    (exec.registration.wrapper, exec.registration.process) = (this_process, this_process);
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
    let mut wrapper =
        Wrapper { exec, store, relay, last_beat: Instant::now(), cpu_time: Duration::ZERO };
    let code = wrapper.run_until_done();
    wrapper.write(|record, worker| {
        (worker.ended_at, worker.exit_code) = (Some(clock::now()), Some(code));
        record.log(EventKind::Exit, format!("it exited with {code}"));
    });
    if restarts {
        let _ = store_restart(None);
    }
    Ok(u8::try_from(code).unwrap_or(1))
}

impl Wrapper<'_> {
    fn run_until_done(&mut self) -> i32 {
        // Kept here too, so that a store that fails cannot make this restart for ever.
        let mut breaker =
            Breaker { cooldown_s: Some(self.exec.cooldown.as_secs_f64()), ..Breaker::default() };
        loop {
            let (pending, started) = (self.pending(), Instant::now());
            let code = self.run_once(&mut breaker);
            let still_pending = self.pending();
            if !self.exec.registration.restarts || self.relay.was_told_to_stop() {
                return code;
            }
            // A launcher that quits with work left has failed, unless it took some of that work.
            let took_work = pending.iter().any(|name| still_pending.binary_search(name).is_err());
            let succeeded = code == 0
                && (still_pending.is_empty() || took_work || started.elapsed() >= RECOVERED_AFTER);
            self.record(&mut breaker, succeeded);
            if code == 0 && still_pending.is_empty() {
                return 0;
            }
            if breaker.failures >= breaker::OPENS_AT + FAILED_RECOVERIES {
                (self.exec.tell)(&format!(
                    "{} has failed {} times in a row, and is given up",
                    self.exec.id, breaker.failures
                ));
                return code.max(1);
            }
            let why = if code == 0 {
                format!("it quit with {} pending", still_pending.len())
            } else {
                format!("it exited with {code}")
            };
            (self.exec.tell)(&format!("{} will be started again: {why}", self.exec.id));
            self.write(|record, worker| {
                worker.process = worker.wrapper;
                record.log(EventKind::Restart, why);
            });
            let pause = Instant::now();
            while pause.elapsed() < RESTART_PAUSE
                || breaker.circuit(SystemTime::now()) == Circuit::Open
            {
                self.tick(None);
                if self.relay.was_told_to_stop() {
                    return code;
                }
            }
        }
    }

    fn run_once(&mut self, breaker: &mut Breaker) -> i32 {
        let mut command = Command::new(&self.exec.command[0]);
        let mut child: Child = match command
            .args(&self.exec.command[1..])
            .env("HEALTH_WORKER_ID", &self.exec.id)
            .spawn()
        {
            Ok(child) => child,
            Err(error) => {
                (self.exec.tell)(&format!("{}: {error}", self.exec.command[0].display()));
                return if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 };
            }
        };
        let (identity, started) = (ProcessId::of(child.id()), Instant::now());
        self.write(|_, worker| {
            worker.process = Some(identity);
            worker.note_progress();
        });
        loop {
            match child.try_wait() {
                Ok(None) => self.tick(Some(child.id())),
                ended => return ended.ok().flatten().map_or(1, child::exit_code),
            }
            if breaker.failures > 0 && started.elapsed() >= RECOVERED_AFTER {
                self.record(breaker, true);
            }
        }
    }

    /// Passes on signals, and beats when that is due. A beat of ours is no sign of work; CPU is.
    fn tick(&mut self, child: Option<u32>) {
        std::thread::sleep(POLL);
        self.relay.pass_on(child);
        if self.last_beat.elapsed() < self.exec.registration.interval() {
            return;
        }
        self.last_beat = Instant::now();
        let table = real().processes(Scan::WithCpu);
        let tree = child
            .into_iter()
            .flat_map(|pid| table.descendants(pid).into_iter().chain(table.get(pid)));
        let cpu_time: Duration = tree.map(|process| process.cpu_time).sum();
        let has_worked = std::mem::replace(&mut self.cpu_time, cpu_time) != cpu_time;
        self.write(|_, worker| {
            if has_worked {
                worker.note_progress();
            }
        });
    }

    fn record(&self, breaker: &mut Breaker, succeeded: bool) {
        breaker.record(succeeded, SystemTime::now());
        self.report(self.store.change(&self.exec.id, |_| Ok(Some(breaker.clone()))));
    }

    /// Each write is a heartbeat too. A record that has gone is made again.
    fn write(&self, change: impl FnOnce(&mut WorkerRecord, &mut Registration)) {
        self.report(self.store.update(&self.exec.id, |record: &mut WorkerRecord| {
            let mut worker =
                record.registration.take().unwrap_or_else(|| self.exec.registration.clone());
            worker.last_heartbeat = clock::now();
            change(record, &mut worker);
            record.registration = Some(worker);
        }));
    }

    fn report<T>(&self, result: Result<T, Error>) {
        if let Err(error) = result {
            (self.exec.tell)(&format!("the heartbeat was not stored: {error}"));
        }
    }

    /// The names of the run's items that wait for a worker, sorted.
    fn pending(&self) -> Vec<OsString> {
        let Some(run) = self.exec.run.as_ref().filter(|_| self.exec.registration.restarts) else {
            return Vec::new();
        };
        let queue_state = read_queue_state(real(), run, Scope::Everything);
        let queues = run.layout().queues.iter().zip(&queue_state.queues);
        let mut names: Vec<OsString> = queues
            .flat_map(|(queue, folders)| folders.takeable(queue))
            .map(|item| item.name.clone())
            .collect();
        names.sort_unstable();
        names
    }
}

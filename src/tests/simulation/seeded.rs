//! A large world in which a seed decides everything: its size, its faults, and how long each step takes.
//!
//! Each doctor has a thread, and only the one whose turn it is runs. It also takes the workers' steps.
//!
//! A seed picks among: kills of one process, one worker or all; kills of doctors; a second doctor; suspensions;
//! reused pids; steps of the clock; failed writes; NFS with cached attributes and unseen workers; a doctor in a
//! sandbox with no flag; `requeue.sh`; and locks cleared by hand. A run that meets a limit stated in
//! `docs/safety.md` ends there and is counted. A trial fails if most of its seeds end so.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use fastrand::Rng;

use super::faults::{Fault, Faults};
use super::invariants::{self, Breach, Command, Witness};
use super::keeper::{self, Keeping};
use super::pipeline::{Grain, Pipeline};
use super::scripts::{Outcome, Script, Step, at};
use crate::tests::memory::World;
use crate::tests::memory::system::{AttributeCache, Call, InMemory, Machine};

/// How often a script tries a lock before it gives up, at 100 ms a try.
const TRIES: u32 = 300;
const COMMANDS_PER_DOCTOR: usize = 12;

/// Any length up to `longest`, and mostly a far shorter one.
pub fn uneven(random: &mut Rng, longest: Duration) -> Duration {
    longest.mul_f64(random.f64().powi(4))
}

/// Who starts the workers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Starter {
    Operator,
    Keeper,
}

#[derive(Default)]
struct Doctor {
    /// None once it has run its last command.
    ready_at: Option<Duration>,
    pid: u32,
    /// None between its commands, and once it has been killed.
    witness: Option<Witness>,
}

pub struct Simulation {
    pub pipeline: Pipeline,
    pub faults: Faults,
    pub breach: Option<Breach>,
    pub commands: usize,
    /// With this, the first doctor is a keeper, and it alone starts workers.
    pub keeping: Option<Keeping>,
    random: Rng,
    pub workers: usize,
    longest_step: Duration,
    longest_call: Duration,
    /// For each process with no child: when it takes its next step, and how often it has tried its lock.
    due: BTreeMap<u32, (Duration, u32)>,
    next_fault: Duration,
    doctors: [Doctor; 2],
    turn: usize,
}

impl Simulation {
    pub fn new(seed: u64, starter: Starter, has_trace: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let outcome = |number| {
            [Outcome::Failed, Outcome::Requeue].get(number).copied().unwrap_or(Outcome::Done)
        };
        let mut outcomes: Vec<Outcome> =
            (0..random.usize(4..40)).map(|_| outcome(random.usize(..12))).collect();
        let is_kept = starter == Starter::Keeper;
        let keeping = is_kept.then(|| Keeping::with_outage(&mut outcomes, &mut random));
        let mut pipeline = Pipeline {
            last_pid: Some(300),
            trace: has_trace.then(Vec::new),
            ..Pipeline::new(&outcomes, Grain::Call)
        };
        let mut faults = Faults::choose(&mut random);
        if is_kept {
            // A keeper sees its own workers.
            faults.counts.retain(|kind, _| !matches!(kind, Fault::StaleCaches | Fault::Sandbox));
            for _ in 0..random.usize(..4).saturating_sub(1) {
                pipeline.start_launcher(u32::MAX);
            }
        }
        let second = Doctor {
            ready_at: faults.has(Fault::SecondDoctor).then_some(Duration::ZERO),
            ..Doctor::default()
        };
        Self {
            pipeline,
            breach: None,
            commands: 0,
            keeping,
            workers: random.usize(2..7),
            longest_step: Duration::from_millis(*random.choice(&[2, 30, 300]).unwrap()),
            longest_call: Duration::from_micros(*random.choice(&[1000, 5000, 40_000]).unwrap()),
            due: BTreeMap::new(),
            next_fault: Duration::ZERO,
            doctors: [Doctor { ready_at: Some(Duration::ZERO), ..Doctor::default() }, second],
            turn: 0,
            faults,
            random,
        }
    }

    /// Lets all happen that comes before the next call of a doctor, and says whose that is.
    fn advance(&mut self) -> Option<usize> {
        let (until, doctor) =
            (0..2).filter_map(|doctor| Some((self.doctors[doctor].ready_at?, doctor))).min()?;
        while self.breach.is_none() {
            self.schedule_steps();
            let step = self
                .due
                .iter()
                .map(|(pid, (due, _))| (self.faults.not_before(*pid, *due), Some(*pid)))
                .min();
            let (time, pid) = step.into_iter().chain([(self.next_fault, None)]).min()?;
            if time >= until {
                break;
            }
            self.pipeline.world.elapsed = time.max(self.pipeline.world.elapsed);
            match pid {
                Some(pid) => self.step(pid),
                None => self.disturb(),
            }
        }
        self.pipeline.world.elapsed = until.max(self.pipeline.world.elapsed);
        self.faults.resume_due(&mut self.pipeline);
        Some(doctor)
    }

    fn schedule_steps(&mut self) {
        let Self { pipeline, due, random, .. } = self;
        due.retain(|pid, _| pipeline.job(*pid).is_some());
        for job in pipeline.jobs.iter().filter(|job| !job.has_child()) {
            due.entry(job.pid).or_insert_with(|| {
                let length = match job.next() {
                    Some(Step::BackOff(pause)) => *pause,
                    Some(Step::Think(_)) => uneven(random, Duration::from_secs(20)),
                    _ => uneven(random, self.longest_step),
                };
                (pipeline.world.elapsed + length, 0)
            });
        }
    }

    fn step(&mut self, pid: u32) {
        let (_, tries) = self.due.remove(&pid).unwrap();
        self.faults.resume_due(&mut self.pipeline);
        match self.pipeline.is_blocked(self.pipeline.job(pid).unwrap()) {
            false => self.pipeline.step(pid),
            true if tries == TRIES => self.pipeline.give_up(pid),
            true => drop(self.due.insert(
                pid,
                (self.pipeline.world.elapsed + Duration::from_millis(100), tries + 1),
            )),
        }
    }

    fn disturb(&mut self) {
        self.next_fault =
            self.pipeline.world.elapsed + uneven(&mut self.random, Duration::from_secs(30));
        self.faults.have_stopped =
            self.keeping.is_some() && self.pipeline.world.elapsed > keeper::TIME_OF_FAULTS;
        self.faults.strike(&mut self.pipeline, &mut self.random);
        self.start_a_worker();
    }

    fn start_a_worker(&mut self) {
        let launchers =
            self.pipeline.jobs.iter().filter(|job| job.script == Script::Launcher).count();
        if self.keeping.is_none()
            && launchers < self.workers
            && self.pipeline.world.files.inside(&at("topics/pending")).next().is_some()
        {
            self.pipeline.start_launcher(u32::MAX);
        }
    }

    fn begin_command(&mut self, doctor: usize) -> (Command, u32) {
        let commands = [
            Command::Diagnose,
            Command::Heal,
            Command::Fix,
            Command::Fix,
            Command::Recover,
            Command::Recover,
            Command::Retry,
            Command::Keep(self.faults.ended_workers.clone()),
        ];
        let command = match self.random.choice(commands).unwrap() {
            // It would fill the queue again behind a keeper that has finished.
            Command::Retry if self.keeping.is_some() => Command::Fix,
            command => command,
        };
        let pid = self.begin(doctor, format!("{command:?}").split('(').next().unwrap());
        self.start_a_worker();
        (command, pid)
    }

    fn begin(&mut self, doctor: usize, command: &str) -> u32 {
        let pid = self.pipeline.add_process(None, &["health".to_owned(), at("")]);
        self.pipeline.note(|| format!("doctor {pid} starts: {command}"));
        (self.doctors[doctor].pid, self.doctors[doctor].witness) = (pid, Some(Witness::default()));
        self.commands += 1;
        pid
    }

    fn end_command(&mut self, doctor: usize) -> Option<Witness> {
        let Doctor { pid, witness, .. } = &mut self.doctors[doctor];
        witness.take().inspect(|_| self.pipeline.remove_process(*pid))
    }

    fn length_of(&mut self, call: Call<'_>) -> Duration {
        let own = match call {
            Call::Sleep(duration) => duration,
            Call::Processes(_) => Duration::from_millis(2),
            _ => Duration::ZERO,
        };
        own + uneven(&mut self.random, self.longest_call)
            + self.faults.stall(&mut self.pipeline, &mut self.random, call)
    }
}

struct Shared {
    simulation: Mutex<Simulation>,
    turn_passed: Condvar,
}

/// The simulation as one of its doctors has it.
pub struct Seat {
    shared: Arc<Shared>,
    doctor: usize,
}

impl Seat {
    /// Returns once this doctor is next. With no `delay` it has left, and returns at once.
    fn wait<'a>(
        &'a self,
        mut own: MutexGuard<'a, Simulation>,
        delay: Option<Duration>,
    ) -> MutexGuard<'a, Simulation> {
        own.doctors[self.doctor].ready_at = delay.map(|delay| own.pipeline.world.elapsed + delay);
        if let Some(other) = own.advance().filter(|next| *next != self.doctor) {
            own.turn = other;
            self.shared.turn_passed.notify_all();
        }
        self.shared
            .turn_passed
            .wait_while(own, |own| delay.is_some() && own.turn != self.doctor)
            .unwrap()
    }

    pub fn lock(&self) -> MutexGuard<'_, Simulation> {
        self.shared.simulation.lock().unwrap()
    }

    /// Starts one keeper after another, until one has finished.
    fn run_keepers(self: Arc<Self>) {
        loop {
            let mut own = self.lock();
            let pause = uneven(&mut own.random, Duration::from_secs(60));
            let pid = self.wait(own, Some(pause)).begin(self.doctor, "keep");
            let keep = || {
                keeper::keep(&InMemory {
                    machine: self.clone(),
                    pid,
                    cache: None,
                    is_sandboxed: false,
                })
            };
            let ended = std::panic::catch_unwind(std::panic::AssertUnwindSafe(keep));
            let mut own = self.lock();
            let was_killed = own.end_command(self.doctor).is_none();
            let has_finished = match ended {
                _ if was_killed => Ok(false),
                Ok(ended) => keeper::judge(&mut own, ended),
                Err(_) => Err(Breach::Fault("the keeper panicked".to_owned())),
            };
            own.breach = own.breach.take().or(has_finished.clone().err());
            if own.breach.is_some() || has_finished == Ok(true) {
                return drop(self.wait(own, None));
            }
        }
    }

    fn run_commands(self: Arc<Self>) {
        drop(
            self.shared.turn_passed.wait_while(self.lock(), |own| own.turn != self.doctor).unwrap(),
        );
        let cache = self.lock().faults.has(Fault::StaleCaches).then(AttributeCache::default);
        let is_sandboxed = self.lock().faults.has(Fault::Sandbox);
        for _ in 0..COMMANDS_PER_DOCTOR {
            let mut own = self.lock();
            // Out of sight, only a long age shows that an owner has gone.
            let longest = if (cache.is_some() || is_sandboxed) && own.pipeline.faults > 0 {
                4000
            } else {
                60
            };
            let pause = uneven(&mut own.random, Duration::from_secs(longest));
            let (command, pid) = self.wait(own, Some(pause)).begin_command(self.doctor);
            let system =
                InMemory { machine: self.clone(), pid, cache: cache.clone(), is_sandboxed };
            // After a panic the other doctor must still get its turn.
            let report =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| command.run(&system)));
            let mut own = self.lock();
            if let Some(witness) = own.end_command(self.doctor).filter(|_| own.breach.is_none()) {
                let judged = report
                    .map_or(Err(Breach::Fault("the doctor panicked".to_owned())), |report| {
                        witness.judge_report(&own.pipeline, &report)
                    });
                own.breach = judged.err();
            }
            if own.breach.is_some() {
                break;
            }
        }
        drop(self.wait(self.lock(), None));
    }
}

impl Machine for Seat {
    /// Each call of a killed doctor fails, so that it ends with no effect.
    fn call<T>(
        &self,
        call: Call<'_>,
        make: impl FnOnce(&mut World) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut own = self.lock();
        if own.doctors[self.doctor].witness.is_none() || own.breach.is_some() {
            return Err(ErrorKind::Other.into());
        }
        if own.keeping.is_some() && own.pipeline.world.elapsed > keeper::LONGEST_RUN {
            own.breach = Some(Breach::Fault("the keeper does not come to an end".to_owned()));
        }
        let length = own.length_of(call);
        let own = &mut *self.wait(own, Some(length));
        let Simulation { pipeline, faults, random, doctors, breach, .. } = own;
        let Doctor { pid, witness: Some(witness), .. } = &mut doctors[self.doctor] else {
            unreachable!()
        };
        match faults.at_call(pipeline, random, call) {
            _ if breach.is_some() => {}
            Some(Fault::DoctorKills) => drop(own.end_command(self.doctor)),
            Some(_) => {
                return Err(random
                    .choice([ErrorKind::StorageFull, ErrorKind::Other])
                    .unwrap()
                    .into());
            }
            None => match witness.call(pipeline, *pid, call, make) {
                Ok(answer) => return answer,
                Err(found) => *breach = Some(found),
            },
        }
        Err(ErrorKind::Other.into())
    }

    fn peek<T>(&self, look: impl FnOnce(&World) -> T) -> T {
        look(&self.lock().pipeline.world)
    }
}

pub fn simulate(seed: u64, starter: Starter, has_trace: bool) -> Simulation {
    play(Simulation::new(seed, starter, has_trace), starter)
}

pub fn play(simulation: Simulation, starter: Starter) -> Simulation {
    let has_second = simulation.faults.has(Fault::SecondDoctor);
    let shared =
        Arc::new(Shared { simulation: Mutex::new(simulation), turn_passed: Condvar::new() });
    let seat = |doctor| Arc::new(Seat { shared: shared.clone(), doctor });
    std::thread::scope(|scope| {
        if has_second {
            scope.spawn(|| seat(1).run_commands());
        }
        match starter {
            Starter::Operator => seat(0).run_commands(),
            Starter::Keeper => seat(0).run_keepers(),
        }
    });
    let mut ended = Arc::into_inner(shared).unwrap().simulation.into_inner().unwrap();
    ended.breach =
        ended.breach.take().or_else(|| invariants::one_fix_is_enough(&mut ended.pipeline).err());
    ended
}

pub fn faults_of(seed: u64) -> Faults {
    Simulation::new(seed, Starter::Operator, false).faults
}

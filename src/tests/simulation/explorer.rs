//! Runs the doctor once for each sequence of answers that its calls can get.
//!
//! The doctor is the real code, whose state is its stack and cannot be copied, as a model checker such as stateright
//! needs. So each run is from its start. Beside it goes the set of all states that fit its answers so far, so that one
//! run tests every interleaving that gives them. Where the doctor says what it keeps (`sys::stages`), runs that keep
//! the same go on as one. What a look can read in each state is worked out once.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::possible::{Bound, Possible};
use super::printed::fingerprint_of;
use super::states::{Id, States, changes_the_world};
use crate::sys::stages::{Mark, Shared, Stages};
use crate::tests::memory::World;
use crate::tests::memory::files::fingerprint;
use crate::tests::memory::system::{Call, Machine, ScanStep};

/// One call of a run.
#[derive(Clone, Copy)]
struct Answered {
    call: u64,
    /// A state that gives its answer. For a look, the place of its result.
    source: usize,
    /// Stands for the doctor's state after it.
    doctor: u64,
}

/// A way to go on after the calls of another run.
struct Branch {
    after_calls: usize,
    next: Answered,
    possible: Vec<Possible>,
}

/// The calls of one of the runs that keep the same, and the states of all of them.
type Merged = (Vec<Answered>, HashMap<Id, u128>);

/// The runs of a command, or of one look.
#[derive(Default)]
struct Runs {
    /// A run first repeats these.
    answered: Vec<Answered>,
    calls: usize,
    possible: Vec<Possible>,
    /// Whether `possible` has all that the workers may do next.
    is_closed: bool,
    /// For each mark, how often the doctor has said what it keeps since. It only grows, in the order of words.
    progress: Vec<u32>,
    /// Whether this run goes on later, with others.
    is_merged: bool,
    branches: Vec<Branch>,
    /// By their progress, and the doctor's state.
    waiting: BTreeMap<Vec<u32>, BTreeMap<u64, Merged>>,
    due: Vec<Merged>,
}

impl Runs {
    fn doctor(&self) -> u64 {
        self.calls.checked_sub(1).map_or(0, |last| self.answered[last].doctor)
    }

    fn repeat(&mut self, call: u64) -> Option<usize> {
        let earlier = self.answered.get(self.calls)?;
        assert!(earlier.call == call, "the same answers have led to another call");
        self.calls += 1;
        Some(earlier.source)
    }

    /// Takes one of the answers, each of which has its source and its states, and leaves the others for later runs.
    fn fork(&mut self, call: u64, answers: BTreeMap<u64, (usize, Vec<Possible>)>) -> usize {
        let (after_calls, before) = (self.calls, self.doctor());
        self.is_closed &= answers.len() == 1;
        self.branches.extend(answers.into_iter().map(|(answer, (source, possible))| {
            let next = Answered { call, source, doctor: fingerprint((before, call, answer)) };
            Branch { after_calls, next, possible }
        }));
        let Branch { next, possible, .. } = self.branches.pop().unwrap();
        self.answered.push(next);
        (self.calls, self.possible) = (after_calls + 1, possible);
        next.source
    }

    /// Returns false if there is none.
    fn prepare_next(&mut self) -> bool {
        (self.calls, self.progress, self.is_closed, self.is_merged) = Default::default();
        if let Some(Branch { after_calls, next, possible }) = self.branches.pop() {
            self.answered.truncate(after_calls);
            self.answered.push(next);
            self.possible = possible;
            return true;
        }
        if self.due.is_empty() {
            self.due.extend(
                self.waiting.pop_first().into_iter().flat_map(|(_, all)| all.into_values()),
            );
            // The first to look then works out the looks of the others too.
            self.due.sort_by_key(|(_, states)| states.len());
        }
        let Some((answered, states)) = self.due.pop() else { return false };
        self.answered = answered;
        self.possible = states.into_iter().map(Possible::from).collect();
        self.possible.sort_unstable_by_key(|possible| possible.state);
        true
    }
}

/// What a look can read from up to 128 states.
struct Looks {
    /// The bit that stands for each.
    origins: HashMap<Id, u128>,
    /// The place of a result, a state in which the look can end with it, and the states from which it can.
    ends: Vec<(usize, Id, u128)>,
}

#[derive(Default)]
pub struct Explorer {
    pub states: States,
    pub bound: Option<Bound>,
    pub merges: bool,
    /// Of the doctor, and of single looks.
    pub run_count: usize,
    pub merged_count: usize,
    runs: Runs,
    /// The clock and the doctor's kernel locks, which are the same in all states.
    own: World,
    looks: HashMap<u64, Vec<Looks>>,
    results: Vec<Arc<dyn Shared>>,
    result_places: HashMap<u64, usize>,
}

fn name(call: Call<'_>) -> u64 {
    match call {
        Call::Stat(path) => fingerprint((0, path)),
        Call::Read(path) => fingerprint((1, path)),
        Call::List(path, _) => fingerprint((2, path)),
        Call::Processes(step) => fingerprint((3, step)),
        Call::Change(change) => fingerprint((4, change)),
        Call::Sleep(duration) => fingerprint((5, duration)),
        Call::DoctorLock => 6,
    }
}

impl Explorer {
    pub fn new(states: States, bound: Option<Bound>, merges: bool) -> Self {
        let own = World { elapsed: states.timing.age, ..World::default() };
        Self { states, bound, merges, own, ..Self::default() }
    }

    fn own_fingerprint(&self) -> u64 {
        fingerprint((self.own.elapsed, &self.own.kernel_locks))
    }

    /// Lets the workers do all that they may before the next call.
    fn closed(&mut self) -> Vec<Possible> {
        let possible = std::mem::take(&mut self.runs.possible);
        match std::mem::replace(&mut self.runs.is_closed, true) {
            true => possible,
            false => Possible::with_later(possible, &mut self.states, self.bound),
        }
    }

    /// A state that gives the call's answer in this run.
    fn answer(&mut self, call: Call<'_>) -> Id {
        let name = name(call);
        self.runs.repeat(name).unwrap_or_else(|| {
            let mut answers = BTreeMap::new();
            for before in self.closed() {
                let (answer, state) = self.states.call(before.state, call, name);
                let (_, possible) = answers.entry(answer).or_insert((before.state, Vec::new()));
                possible.push(Possible { state, ..before });
                self.runs.is_closed &= state == before.state;
            }
            self.runs.fork(name, answers)
        })
    }

    fn place_of(&mut self, result: Arc<dyn Shared>) -> usize {
        *self.result_places.entry(fingerprint_of(&result)).or_insert_with(|| {
            self.results.push(result);
            self.results.len() - 1
        })
    }

    /// The place of the look's result in this run.
    fn answer_look(&mut self, name: u64, from: &[Possible]) -> usize {
        let mut answers = BTreeMap::new();
        for Looks { origins, ends } in &self.looks[&name] {
            let from = from.iter().filter_map(|possible| origins.get(&possible.state));
            let from = from.fold(0, |all, bit| all | bit);
            let ends = if from == 0 { &[] } else { &ends[..] };
            for (result, state, _) in ends.iter().filter(|(.., origins)| origins & from != 0) {
                let (_, possible) = answers.entry(*result as u64).or_insert((*result, Vec::new()));
                possible.push(Possible::from((*state, 0)));
            }
        }
        self.runs.is_closed = false;
        self.runs.fork(name, answers)
    }
}

/// Gives `visit` the result of each run, and the states in which it can end so.
pub fn each_run<T>(
    explorer: &Mutex<Explorer>,
    from: Vec<Possible>,
    run: impl Fn() -> T,
    mut visit: impl FnMut(&mut Explorer, T, Vec<Possible>),
) {
    let (outer, own) = {
        let Explorer { runs, own, .. } = &mut *explorer.lock().unwrap();
        (std::mem::replace(runs, Runs { possible: from, ..Runs::default() }), own.clone())
    };
    loop {
        let result = catch_unwind(AssertUnwindSafe(&run));
        let explorer = &mut *explorer.lock().unwrap();
        match result {
            _ if explorer.runs.is_merged => {}
            Ok(result) => {
                let possible = std::mem::take(&mut explorer.runs.possible);
                visit(explorer, result, possible);
            }
            Err(panic) => resume_unwind(panic),
        }
        explorer.run_count += 1;
        explorer.own = own.clone();
        if !explorer.runs.prepare_next() {
            explorer.runs = outer;
            return;
        }
    }
}

impl Machine for Mutex<Explorer> {
    fn call<T>(
        &self,
        call: Call<'_>,
        make: impl FnOnce(&mut World) -> io::Result<T>,
    ) -> io::Result<T> {
        if std::thread::panicking() {
            return Err(io::ErrorKind::Other.into());
        }
        let explorer = &mut *self.lock().unwrap();
        let state = explorer.answer(call);
        explorer.own.elapsed += explorer.states.timing.of(call);
        let world = &mut explorer.states.all[state].pipeline.world;
        match call {
            Call::DoctorLock => make(&mut explorer.own),
            Call::Processes(ScanStep::List) | Call::Sleep(_) => make(&mut World::default()),
            _ if changes_the_world(call) => make(&mut world.clone()),
            _ => make(world),
        }
    }

    fn peek<T>(&self, look: impl FnOnce(&World) -> T) -> T {
        look(&self.lock().unwrap_or_else(std::sync::PoisonError::into_inner).own)
    }

    fn stages(&self) -> Option<&dyn Stages> {
        self.lock().unwrap().merges.then_some(self)
    }
}

impl Stages for Mutex<Explorer> {
    fn mark(&self) -> Mark {
        let runs = &mut self.lock().unwrap().runs;
        runs.progress.push(0);
        Mark { state: runs.doctor(), depth: runs.progress.len() }
    }

    fn keeps_only(&self, since: Mark, state: &dyn Debug) {
        let mut explorer = self.lock().unwrap();
        let own = explorer.own_fingerprint();
        let Explorer { runs, merged_count, .. } = &mut *explorer;
        runs.progress.truncate(since.depth);
        runs.progress[since.depth - 1] += 1;
        if runs.repeat(0).is_some() {
            return;
        }
        let doctor = fingerprint((since.state, &runs.progress, own, fingerprint_of(state)));
        let waiting = runs.waiting.entry(runs.progress.clone()).or_default();
        let (_, states) = waiting.entry(doctor).or_insert_with(|| {
            *merged_count += 1;
            let last = Answered { call: 0, source: 0, doctor };
            ([&runs.answered[..], &[last]].concat(), HashMap::default())
        });
        for possible in &runs.possible {
            *states.entry(possible.state).or_default() |= possible.origins;
        }
        runs.is_merged = true;
        drop(explorer);
        resume_unwind(Box::new(()));
    }

    fn reads_by(&self, inputs: &dyn Debug, read: &dyn Fn() -> Arc<dyn Shared>) -> Arc<dyn Shared> {
        let mut explorer = self.lock().unwrap();
        let name = fingerprint((fingerprint_of(inputs), explorer.own_fingerprint()));
        if let Some(result) = explorer.runs.repeat(name) {
            return explorer.results[result].clone();
        }
        let (from, known) = (explorer.closed(), explorer.looks.entry(name).or_default());
        let is_new = |state: &Id| known.iter().all(|looks| !looks.origins.contains_key(state));
        let new: Vec<Id> = from.iter().map(|possible| possible.state).filter(is_new).collect();
        drop(explorer);
        for states in new.chunks(u128::BITS as usize) {
            let origins = || states.iter().enumerate().map(|(bit, state)| (*state, 1 << bit));
            let mut ends = BTreeMap::<_, u128>::new();
            each_run(
                self,
                origins().map(Possible::from).collect(),
                read,
                |explorer, result, last| {
                    let result = explorer.place_of(result);
                    last.iter().for_each(|end| {
                        *ends.entry((result, end.state)).or_default() |= end.origins
                    });
                },
            );
            let ends = ends.into_iter().map(|((result, state), from)| (result, state, from));
            let looks = Looks { origins: origins().collect(), ends: ends.collect() };
            self.lock().unwrap().looks.entry(name).or_default().push(looks);
        }
        let mut explorer = self.lock().unwrap();
        let result = explorer.answer_look(name, &from);
        explorer.results[result].clone()
    }
}

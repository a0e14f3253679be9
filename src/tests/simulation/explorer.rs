//! Runs the doctor once for each sequence of answers that its calls can get.
//!
//! The doctor is the real code. Its state is its stack, which a model checker such as stateright cannot copy,
//! so each run starts from the beginning. The explorer tracks all states of the world that fit the answers
//! so far, so one run tests every interleaving that gives those answers.

use std::collections::BTreeMap;
use std::io;
use std::sync::Mutex;

use super::possible::{Bound, Possible};
use super::states::{Id, States, changes_the_world};
use crate::tests::memory::World;
use crate::tests::memory::files::fingerprint;
use crate::tests::memory::system::{Call, Machine, ScanStep};

/// One call of a run.
#[derive(Clone, Copy)]
struct Answered {
    call: u64,
    /// A state that gives its answer.
    source: Id,
}

/// An answer that a later run will try.
struct Branch {
    after_calls: usize,
    next: Answered,
    possible: Vec<Possible>,
}

#[derive(Default)]
pub struct Explorer {
    pub states: States,
    bound: Option<Bound>,
    /// The clock and the doctor's kernel locks, which are the same in all states.
    own: World,
    /// A run first repeats these.
    answered: Vec<Answered>,
    calls: usize,
    possible: Vec<Possible>,
    /// Whether `possible` already has all that the workers may do next.
    is_closed: bool,
    branches: Vec<Branch>,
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
    pub fn new(states: States, starts: Vec<Possible>, bound: Option<Bound>) -> Self {
        let own = World { elapsed: states.timing.age, ..World::default() };
        Self { states, bound, own, possible: starts, ..Self::default() }
    }

    /// A state that gives the call's answer in this run. Other answers are left for later runs.
    fn answer(&mut self, call: Call<'_>) -> Id {
        let name = name(call);
        if self.calls == self.answered.len() {
            self.branch(call, name);
        }
        let Answered { call, source } = self.answered[self.calls];
        assert!(call == name, "the same answers have led to another call");
        self.calls += 1;
        source
    }

    fn branch(&mut self, call: Call<'_>, name: u64) {
        let mut possible = std::mem::take(&mut self.possible);
        if !self.is_closed {
            possible = Possible::with_later(possible, &mut self.states, self.bound);
        }
        let mut changes_state = false;
        let mut answers = BTreeMap::new();
        for before in possible {
            let (answer, state) = self.states.call(before.state, call, name);
            let (_, after) = answers.entry(answer).or_insert((before.state, Vec::new()));
            after.push(Possible { state, ..before });
            changes_state |= state != before.state;
        }
        self.is_closed = !changes_state && answers.len() == 1;
        self.branches.extend(answers.into_values().map(|(source, possible)| Branch {
            after_calls: self.calls,
            next: Answered { call: name, source },
            possible,
        }));
        self.take_branch();
    }

    /// Returns false if none is left.
    fn take_branch(&mut self) -> bool {
        let Some(Branch { after_calls, next, possible }) = self.branches.pop() else {
            return false;
        };
        self.answered.truncate(after_calls);
        self.answered.push(next);
        self.possible = possible;
        true
    }
}

/// Gives `visit` the result of each run, and the states in which that run can end.
pub fn each_run<T>(
    explorer: &Mutex<Explorer>,
    run: impl Fn() -> T,
    mut visit: impl FnMut(&mut States, T, Vec<Possible>),
) {
    let own_at_start = explorer.lock().unwrap().own.clone();
    loop {
        let result = run();
        let explorer = &mut *explorer.lock().unwrap();
        visit(&mut explorer.states, result, std::mem::take(&mut explorer.possible));
        explorer.own = own_at_start.clone();
        explorer.calls = 0;
        explorer.is_closed = false;
        if !explorer.take_branch() {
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
}

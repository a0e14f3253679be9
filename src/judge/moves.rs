//! How far the moves under way can take each counter from the files.

use std::collections::{BTreeSet, HashMap};

use crate::base::text;
use crate::layout::{Family, Layout, Role};
use crate::model::{LeftoverVerdict, Owner, QueueState, RunProcess, RunProcesses, Span};

/// A counter step that is still owed leaves its counter 1 too low, or 1 too high.
const OWED_RAISE: Span = Span { low: -1, high: 0 };
const OWED_LOWERING: Span = Span { low: 0, high: 1 };

#[derive(Debug, Default)]
pub(crate) struct MovesUnderWay {
    by_counter: HashMap<String, Span>,
    for_all: Span,
    /// Whether a script is about to rewrite the state file.
    pub has_writer: bool,
    causes: BTreeSet<String>,
}

impl MovesUnderWay {
    /// With `locked`, the doctor holds the claim lock, so a claim can only be waiting.
    pub fn of(
        layout: &Layout,
        queue_state: &QueueState,
        processes: &RunProcesses,
        locked: bool,
    ) -> Self {
        let mut moves = Self::default();
        for member in &processes.members {
            let worker = &layout.workers[member.kind];
            let has_list = !worker.raises.is_empty() || !worker.lowers.is_empty();
            match member.role {
                Role::Launcher | Role::Helper => continue,
                Role::Claimer if locked => continue,
                Role::Agent if !has_released(queue_state, member) => continue,
                Role::Producer => moves.for_all = Span::ANY,
                Role::Writer => moves.note_writer(layout, queue_state, processes, member),
                Role::Worker | Role::Claimer | Role::Mover if !has_list => {
                    moves.for_all = moves.for_all + OWED_RAISE + OWED_LOWERING;
                }
                Role::Worker | Role::Claimer | Role::Mover | Role::Agent => {
                    worker.raises.iter().for_each(|name| moves.widen(name, OWED_RAISE));
                    worker.lowers.iter().for_each(|name| moves.widen(name, OWED_LOWERING));
                }
            }
            moves.causes.insert(format!("{} (pid {}) is at work", worker.name, member.process.pid));
        }
        moves
    }

    fn note_writer(
        &mut self,
        layout: &Layout,
        queue_state: &QueueState,
        processes: &RunProcesses,
        writer: &RunProcess,
    ) {
        self.has_writer = true;
        let above = || writer.above.iter().filter_map(|pid| processes.member(*pid));
        if above().any(|member| matches!(member.role, Role::Claimer | Role::Mover)) {
            return;
        }
        let owing =
            above().find(|member| member.role == Role::Agent && has_released(queue_state, member));
        let allowed_for = owing.map_or(&[][..], |agent| &layout.workers[agent.kind].raises);
        // On its own, it may set the counter that it names to anything.
        for argument in &writer.process.arguments {
            let argument = argument.to_string_lossy();
            let name = argument.rsplit('.').next().unwrap_or_default().trim_matches('"');
            if allowed_for.iter().any(|allowed| allowed == name) {
                continue;
            }
            if layout.state.as_ref().is_some_and(|state| state.counters == name) {
                self.for_all = Span::ANY;
            } else if queue_state
                .counters(layout)
                .is_some_and(|counters| counters.contains_key(name))
                || layout.counters.iter().any(|counter| counter.name == name)
            {
                self.widen(name, Span::ANY);
            }
        }
    }

    fn widen(&mut self, name: &str, by: Span) {
        let span = self.by_counter.entry(name.to_owned()).or_default();
        *span = *span + by;
    }

    /// Another doctor, or a worker out of sight, may do anything under its lock.
    pub fn allow_for_lock_holders(&mut self, leftovers: &[LeftoverVerdict]) {
        let locks = || leftovers.iter().filter(|judged| judged.found.family == Family::Lock);
        if locks().any(|lock| lock.found.made_by_doctor && matches!(lock.owner, Owner::Live(_))) {
            self.allow_anything("another doctor is repairing the run");
        }
        if locks().any(|lock| matches!(lock.owner, Owner::Unseen(_)) && !lock.is_abandoned()) {
            self.allow_anything("a worker out of sight may hold a lock");
        }
    }

    pub fn allow_anything(&mut self, cause: &str) {
        self.for_all = Span::ANY;
        self.causes.insert(cause.to_owned());
    }

    /// Allows for this many unseen agents that have released an item and not yet counted it.
    pub fn allow_owed(&mut self, layout: &Layout, agents: usize) {
        let of_agents = layout.workers.iter().filter(|worker| worker.role == Role::Agent);
        for name in of_agents.flat_map(|worker| worker.raises.iter()).filter(|_| agents > 0) {
            self.widen(name, Span { low: -(agents as i64), high: 0 });
            self.causes.insert(format!("an agent out of sight may still add to {name}"));
        }
    }

    /// The bounds of recorded less counted that these moves explain.
    pub(super) fn slack(&self, name: &str) -> Span {
        self.for_all + self.by_counter.get(name).copied().unwrap_or_default()
    }

    pub fn touches(&self, name: &str) -> bool {
        self.slack(name) != Span::default()
    }

    pub fn cause(&self) -> String {
        text::listed(&self.causes.iter().collect::<Vec<_>>())
    }
}

fn has_released(queue_state: &QueueState, agent: &RunProcess) -> bool {
    agent.item.as_ref().is_none_or(|item| !queue_state.has_item(item))
}

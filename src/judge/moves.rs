//! Works out how far the moves under way can put each counter out of step with the files.

use std::collections::{BTreeSet, HashMap};

use crate::base::text;
use crate::layout::{Family, Layout, Role};
use crate::model::{LeftoverVerdict, Owner, QueueState, RunProcess, RunProcesses, Span};

/// A pending increment leaves its counter 1 too low, and a pending decrement 1 too high.
const PENDING_INCREMENT: Span = Span { low: -1, high: 0 };
const PENDING_DECREMENT: Span = Span { low: 0, high: 1 };

#[derive(Debug, Default)]
pub(crate) struct MovesUnderWay {
    slack_by_counter: HashMap<String, Span>,
    slack_for_all: Span,
    /// Whether a script is about to rewrite the state file.
    pub has_writer: bool,
    causes: BTreeSet<String>,
}

impl MovesUnderWay {
    /// `locked` means that the doctor holds the claim lock, so every claimer is still waiting for
    /// it.
    pub fn of(
        layout: &Layout,
        queue_state: &QueueState,
        processes: &RunProcesses,
        locked: bool,
    ) -> Self {
        let mut moves = Self::default();
        for member in &processes.members {
            let worker = &layout.workers[member.kind];
            let lists_counters = !worker.raises.is_empty() || !worker.lowers.is_empty();
            match member.role {
                // Nothing is known of how it counts.
                _ if worker.any_script => moves.slack_for_all = Span::ANY,
                Role::Launcher | Role::Helper => continue,
                Role::Claimer if locked => continue,
                Role::Agent if !has_released(queue_state, member) => continue,
                Role::Producer => moves.slack_for_all = Span::ANY,
                Role::Writer => moves.note_writer(layout, queue_state, processes, member),
                Role::Worker | Role::Claimer | Role::Mover if !lists_counters => {
                    moves.slack_for_all =
                        moves.slack_for_all + PENDING_INCREMENT + PENDING_DECREMENT;
                }
                Role::Worker | Role::Claimer | Role::Mover | Role::Agent => {
                    worker.raises.iter().for_each(|name| moves.widen(name, PENDING_INCREMENT));
                    worker.lowers.iter().for_each(|name| moves.widen(name, PENDING_DECREMENT));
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
        let ancestors = || writer.above.iter().filter_map(|pid| processes.member(*pid));
        if ancestors().any(|member| matches!(member.role, Role::Claimer | Role::Mover)) {
            return;
        }
        let releasing_agent = ancestors()
            .find(|member| member.role == Role::Agent && has_released(queue_state, member));
        let already_allowed =
            releasing_agent.map_or(&[][..], |agent| &layout.workers[agent.kind].raises);
        // A writer that is not part of a move may set the counter that it names to any value.
        for argument in &writer.process.arguments {
            let argument = argument.to_string_lossy();
            let name = argument.rsplit('.').next().unwrap_or_default().trim_matches('"');
            if already_allowed.iter().any(|allowed| allowed == name) {
                continue;
            }
            if layout.state.as_ref().is_some_and(|state| state.counters == name) {
                self.slack_for_all = Span::ANY;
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
        let span = self.slack_by_counter.entry(name.to_owned()).or_default();
        *span = *span + by;
    }

    /// Allows any difference while another doctor or a hidden worker may hold a lock.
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
        self.slack_for_all = Span::ANY;
        self.causes.insert(cause.to_owned());
    }

    /// Allows for `agents` hidden agents that have released an item and not yet updated its
    /// counters.
    pub fn allow_owed(&mut self, layout: &Layout, agents: usize) {
        let agent_kinds = layout.workers.iter().filter(|worker| worker.role == Role::Agent);
        for name in agent_kinds.flat_map(|worker| worker.raises.iter()).filter(|_| agents > 0) {
            self.widen(name, Span { low: -(agents as i64), high: 0 });
            self.causes.insert(format!("an agent out of sight may still add to {name}"));
        }
    }

    /// The range of `recorded - counted` that these moves can explain.
    pub(super) fn slack(&self, name: &str) -> Span {
        self.slack_for_all + self.slack_by_counter.get(name).copied().unwrap_or_default()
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

//! One process of the simulated pipeline.

use std::hash::{Hash, Hasher};
use std::time::Duration;

use super::scripts::{self, Outcome, Script, Step};

#[derive(Clone)]
pub struct Job {
    pub pid: u32,
    /// The pid of the process from which it descends, and which has no parent in the pipeline.
    pub worker: u32,
    /// The number that a keeper gave that worker, which no other gets.
    pub session: Option<usize>,
    pub script: Script,
    /// The next is the last.
    pub steps: Vec<Step>,
    pub child: Option<u32>,
    pub children_so_far: u32,
    /// The locks, drafts and topics that are truly its own.
    pub holds: Vec<String>,
    /// Whether the clock has stepped forward in its life.
    pub seems_younger: bool,
    pub has_failed: bool,
    /// Of a launcher.
    pub claims_left: u32,
    pub failed_attempts: u32,
}

impl Job {
    pub fn next(&self) -> Option<&Step> {
        self.steps.last()
    }

    pub fn is_new(&self) -> bool {
        self.script == Script::Launcher && self.children_so_far == 0
    }

    pub fn has_child(&self) -> bool {
        self.child.is_some()
    }
}

impl Hash for Job {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.pid, &self.script, self.steps.len(), self.child, self.children_so_far).hash(state);
        (&self.holds, self.has_failed, self.claims_left, self.failed_attempts).hash(state);
    }
}

/// A launcher quits after a failed claim, and gives an agent three attempts.
pub fn go_on_launching(launcher: &mut Job, ended: Job, has_failed: bool, outcomes: &[Outcome]) {
    launcher.steps = match ended.script {
        Script::Claim if has_failed => Vec::new(),
        Script::Claim => {
            (launcher.holds, launcher.failed_attempts) = (ended.holds, 0);
            let topic = launcher.holds[0].clone();
            let number: usize = scripts::id(&topic)[1..].parse().unwrap();
            let outcome =
                if topic.contains("__retry") { Outcome::Done } else { outcomes[number - 1] };
            vec![Step::Run(Script::Agent(topic, outcome))]
        }
        Script::Agent(topic, outcome) if has_failed => {
            launcher.failed_attempts += 1;
            let next = if launcher.failed_attempts < 3 {
                Script::Agent(topic, outcome)
            } else {
                Script::Release(topic, Outcome::Failed)
            };
            vec![Step::Run(next), Step::BackOff(Duration::from_secs(10) * launcher.failed_attempts)]
        }
        _ => {
            launcher.holds.clear();
            let claim = (launcher.claims_left > 0).then_some(Step::Run(Script::Claim));
            launcher.claims_left = launcher.claims_left.saturating_sub(1);
            Vec::from_iter(claim)
        }
    };
}

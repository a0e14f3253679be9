//! A rehearsal of a layout: what to run, and what came of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

/// The commands are for the shell, and run in a round's scratch folder.
pub(crate) struct Rehearsal {
    pub setup: String,
    pub work: String,
    pub verify: Option<String>,
    /// Where the setup makes the run, from the scratch folder.
    pub run: Option<PathBuf>,
    pub workers: usize,
    /// Each has a kill. An undisturbed one comes before them.
    pub rounds: u32,
    /// That of the first round. Each further one has the next number.
    pub seed: u64,
    /// For each command of the undisturbed round.
    pub timeout: Duration,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum RehearsalOutcome {
    Passed,
    Failed,
    /// No kill left anything.
    #[default]
    Unproved,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct RehearsalReport {
    pub schema_version: u32,
    pub layout: String,
    pub outcome: RehearsalOutcome,
    pub seed: u64,
    /// At live workers.
    pub looks: usize,
    pub kills: usize,
    /// How many of the kills left something.
    pub kills_with_leftovers: usize,
    /// By rule, as `claims[0]`, and `counters` for the rebuilds.
    pub repairs: BTreeMap<String, usize>,
    /// The rules that have a repair, and have never made it.
    pub untried: Vec<String>,
    /// What kills left to the end of a round that passed all the same.
    pub left_behind: BTreeSet<String>,
    pub failure: Option<RehearsalFailure>,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct RehearsalFailure {
    /// 0 for the undisturbed one.
    pub round: u32,
    pub message: String,
    pub entry: Option<String>,
    /// None if no rule matches the entry.
    pub rule: Option<String>,
    pub cause: Option<String>,
    pub mend: String,
    /// What is left, or missing, beside the end of the undisturbed round.
    pub differences: Vec<String>,
    /// It is kept, with the commands' output.
    pub folder: String,
}

impl RehearsalReport {
    pub fn exit_code(&self) -> u8 {
        match self.outcome {
            RehearsalOutcome::Passed => 0,
            RehearsalOutcome::Failed => 2,
            RehearsalOutcome::Unproved => 5,
        }
    }
}

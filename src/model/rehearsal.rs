//! The settings and the result of a rehearsal of a layout.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

/// `setup`, `work` and `verify` are shell commands that run in each round's scratch folder.
pub(crate) struct Rehearsal {
    pub setup: String,
    pub work: String,
    pub verify: Option<String>,
    /// Where `setup` creates the run, relative to the scratch folder.
    pub run: Option<PathBuf>,
    pub workers: usize,
    /// The number of rounds with a kill. One undisturbed round runs before them.
    pub rounds: u32,
    /// The seed of the first round. Each later round adds 1.
    pub seed: u64,
    /// The time limit for each command of the undisturbed round.
    pub timeout: Duration,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum RehearsalOutcome {
    Passed,
    Failed,
    /// No kill left anything to repair.
    #[default]
    Unproved,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct RehearsalReport {
    pub schema_version: u32,
    pub layout: String,
    pub outcome: RehearsalOutcome,
    pub seed: u64,
    /// The number of looks taken while workers were running.
    pub looks: usize,
    pub kills: usize,
    /// How many of the kills began with one worker, whose leftovers were recovered beside the others.
    pub single_kills: usize,
    /// How many of the kills left something to repair.
    pub kills_with_leftovers: usize,
    /// The number of repairs by rule, such as `claims[0]`. Rebuilds are under `counters`.
    pub repairs: BTreeMap<String, usize>,
    /// The rules whose repair was never exercised.
    pub untried: Vec<String>,
    /// The files that repairs rewrite beside the workers, and for which the layout names no lock.
    pub unlocked: Vec<String>,
    /// Entries left by kills that were still there at the end of a round that passed.
    pub left_behind: BTreeSet<String>,
    pub failure: Option<RehearsalFailure>,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct RehearsalFailure {
    /// 0 is the undisturbed round.
    pub round: u32,
    pub message: String,
    pub entry: Option<String>,
    /// None if no rule matches the entry.
    pub rule: Option<String>,
    pub cause: Option<String>,
    pub mend: String,
    /// Extra or missing entries, compared with the end of the undisturbed round.
    pub differences: Vec<String>,
    /// The round's scratch folder, which is kept with the commands' output.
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

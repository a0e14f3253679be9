//! Whether a run is making progress.

use std::time::Duration;

use serde::Serialize;

/// Where a run stands. The first that fits holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RunState {
    /// The pipeline's own step or status says so.
    Failed,
    /// A worker is alive or, out of sight, items have moved lately.
    Running,
    /// It waits for a person or a controller.
    Waiting,
    /// Nothing is pending, in progress or missing. Later steps may still be to come.
    Finished,
    /// Items are pending or in progress, and no worker is alive.
    Stalled,
    /// The evidence does not decide.
    Unknown,
}

#[derive(Debug, Clone)]
pub(crate) struct RunStatus {
    /// None if the layout has no queue, or the queues were not looked at.
    pub state: Option<RunState>,
    /// How many items have no file, by the counters or by a manifest.
    pub missing: usize,
    /// Whether items may be missing. Also true if only one look suggests it so far.
    pub may_be_missing: bool,
    /// The estimated time left. Known only while the run is running and items have ended recently.
    pub time_left: Option<Duration>,
    /// Whether live workers have finished an item lately.
    pub is_finishing_items: bool,
}

/// What `--require` can ask of a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Requirement {
    Finished,
    NoFailures,
    NotStalled,
    Running,
}

/// How many failures in a row are a streak.
pub(crate) const STREAK: usize = 5;

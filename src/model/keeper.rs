//! What a keeper is doing, or how it ended, and why.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::base::Unreadable;
use crate::base::time::{self, Moment};

/// Why workers fail.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// The agent's quota is used up until a reset.
    UsageLimit,
    /// The provider refuses requests for now.
    Overloaded,
    /// The agent is not logged in.
    Login,
    /// The account has no credit left.
    Credit,
    /// A program cannot be found or run.
    MissingProgram,
    /// Workers leave their items in progress, and go on to the next.
    NoResults,
    /// The disk has no space left.
    DiskFull,
    /// The item itself is at fault. This never causes a pause.
    Item,
    /// Items keep failing, and no known message says why.
    #[default]
    Unknown,
}

impl Cause {
    /// What the operator must do, if waiting does not help.
    pub(crate) fn remedy(self) -> Option<&'static str> {
        match self {
            Self::Login => Some("log the agent in"),
            Self::Credit => Some("add credit to the agent's account"),
            Self::MissingProgram => Some("install the program, or put it on the keeper's PATH"),
            _ => None,
        }
    }
}

/// What a worker's output says about a failure.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Trouble {
    pub cause: Cause,
    /// The agent's own line, masked.
    pub line: Option<String>,
    /// When a limit ends, if the output names a credible time.
    pub reset: Option<SystemTime>,
}

/// What a keeper is doing, or how it ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum KeeperState {
    /// It keeps workers alive.
    Running,
    /// It waits, and tries one worker from time to time.
    Paused,
    /// It ended with work that it could not get done.
    GaveUp,
    /// It ended with the queue empty.
    Finished,
    /// It was told to stop.
    Stopped,
    /// It was killed, or its machine went down.
    Gone,
}

/// The run's present or last keeper.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct KeeperReport {
    /// What it is doing, or how it ended.
    pub state: KeeperState,
    /// Why it pauses, or gave up.
    pub cause: Option<Cause>,
    /// The agent's own line, or else the keeper's words. Only the keeper's user can read it.
    pub message: Option<String>,
    /// When that state began, in RFC 3339. For `gone`, when the keeper was last known to be alive.
    pub since: String,
    /// In a pause: the reset that the agent named, or else the next trial.
    pub until: Option<String>,
}

/// What a keeper stores for the report.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct KeeperStatus {
    #[serde(flatten)]
    pub report: KeeperReport,
    pub workers: usize,
    /// The keeper knew of every item that had ended by then.
    pub updated: Moment,
    /// The agent's line for each of the latest failed items, by id.
    #[serde(default)]
    pub failures: BTreeMap<String, String>,
}

impl KeeperStatus {
    pub fn running(workers: usize, now: SystemTime) -> Self {
        let report = KeeperReport {
            state: KeeperState::Running,
            cause: None,
            message: None,
            since: time::utc(now),
            until: None,
        };
        Self { report, workers, updated: Moment(now), failures: BTreeMap::new() }
    }
}

/// The arguments of the last keeper that a new one needs too. They come from the user's data folder.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct KeepArguments {
    pub plugin_root: Option<String>,
    pub command: Vec<String>,
    /// Where `command` ran.
    #[serde(default)]
    pub folder: Option<String>,
    #[serde(default)]
    pub item_timeout: Option<String>,
    #[serde(default)]
    pub kill_stuck: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct KeeperFacts {
    /// Whether a keeper holds the run's lock.
    pub is_alive: bool,
    /// Its state is `Gone` if the keeper recorded no end.
    pub status: Option<KeeperStatus>,
    /// Why it is not known how the last keeper ended.
    pub unreadable: Option<Unreadable>,
    /// Only for a keeper that gave up, was stopped or is gone.
    pub arguments: KeepArguments,
}

//! The options of an examination.

use std::path::PathBuf;
use std::time::Duration;

use super::probe::Graph;
use super::{AgentMessage, ExternalCheck, Requirement};
use crate::base::Severity;

/// Choices for a [`Doctor`](crate::Doctor). Start from `Options::default()`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// If not empty, the ids of the only checks to run.
    pub only: Vec<String>,
    /// The ids of checks to skip.
    pub skip: Vec<String>,
    /// The least severity that gives a non-zero exit code.
    pub fail_on: Severity,
    /// The age at which an unowned item is an orphan, in place of the layout's.
    pub orphan_after: Option<Duration>,
    /// Where the pipeline's scripts are, if they are not installed in their usual place.
    pub plugin_root: Option<PathBuf>,
    /// Whether a diagnosis hands the connector to the pipeline's paid agent, to test it.
    pub smoke: bool,
    /// The time limit of the smoke test.
    pub smoke_timeout: Duration,
    /// Whether workers may be on other hosts or in other containers.
    pub shared: bool,
    /// Whether every worker runs here, although the doctor is in a container or the run on a network filesystem.
    pub no_shared: bool,
    /// Whether a rebuild may write off items that the counters agree on, and that have no file.
    pub accept_loss: bool,
    /// How long a worker may be quiet before it is slow.
    pub slow_after: Duration,
    /// How long a worker may be quiet before it is stuck.
    pub stuck_after: Duration,
    /// The `--require` conditions. One that does not hold is critical.
    pub(crate) required: Vec<Requirement>,
    /// Whether the layout's environment variable is read if `plugin_root` is not set.
    pub(crate) reads_plugin_root: bool,
    /// False for the servers, because the stderr of an external check or a stdio server can hold
    /// secrets.
    pub(crate) shows_stderr_of_checks: bool,
    /// Whether the configuration asks for the smoke test, so that a printed command would run it again.
    pub(crate) is_smoke_configured: bool,
    /// Whether a sweep makes irreversible deletions (`--free-space`).
    pub(crate) frees_space: bool,
    pub(crate) lock_stale_after: Option<Duration>,
    pub(crate) lock_critical_after: Option<Duration>,
    pub(crate) least_disk_percent: f64,
    /// The codes of findings to leave out.
    pub(crate) ignore: Vec<String>,
    pub(crate) external: Vec<ExternalCheck>,
    pub(crate) agent_messages: Vec<AgentMessage>,
    /// The `health` binary, if that is what is running. A detached keeper is a process of it.
    pub(crate) program: Option<PathBuf>,
    pub(crate) targets: Option<Graph>,
    /// The file that these options came from.
    pub(crate) config: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            only: Vec::new(),
            skip: Vec::new(),
            fail_on: Severity::Warn,
            orphan_after: None,
            plugin_root: None,
            smoke_timeout: Duration::from_secs(120),
            shared: false,
            no_shared: false,
            accept_loss: false,
            required: Vec::new(),
            reads_plugin_root: false,
            shows_stderr_of_checks: true,
            smoke: false,
            is_smoke_configured: false,
            frees_space: false,
            lock_stale_after: None,
            lock_critical_after: None,
            least_disk_percent: 5.0,
            ignore: Vec::new(),
            external: Vec::new(),
            agent_messages: Vec::new(),
            program: None,
            targets: None,
            config: None,
            slow_after: Duration::from_secs(10 * 60),
            stuck_after: Duration::from_secs(30 * 60),
        }
    }
}

impl Options {
    pub(crate) fn ignores(&self, code: &super::codes::Code) -> bool {
        self.ignore.iter().any(|name| name == code.name)
    }

    pub(crate) fn selects(&self, check: &str) -> bool {
        self.lists(check) && !self.skips(check)
    }

    pub(crate) fn skips(&self, check: &str) -> bool {
        self.skip.iter().any(|id| id == check)
    }

    /// Whether the report has a line for the check, if only to say that it was skipped.
    pub(crate) fn lists(&self, check: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|id| id == check)
    }
}

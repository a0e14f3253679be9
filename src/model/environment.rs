//! Facts that are gathered once per call, not per look: the connector, its variables, the disk and
//! the probes.

use std::io;
use std::sync::Arc;

use super::RunProcesses;
use super::probe::ProbeResults;
use crate::base::secrets::Secrets;
use crate::base::{Error, Fact, Unreadable};
use crate::layout::Layout;
use crate::sys::{DiskSpace, ProcessTable};

pub(crate) struct Environment {
    pub connector: Fact<ConnectorFacts>,
    pub secrets: Secrets,
    pub smoke: SmokeTest,
    pub probed: Arc<Result<ProbeResults, Error>>,
    pub disk_space: io::Result<DiskSpace>,
    pub least_disk_percent: f64,
    /// Why workers may run where the doctor cannot see them, such as on another host.
    pub out_of_sight: Option<String>,
    /// Whether `out_of_sight` is only an assumption, which `--no-shared` overrides.
    pub is_sharing_assumed: bool,
    /// Why the run's registered workers cannot be listed.
    pub unlisted_workers: Option<Unreadable>,
    /// Whether a rebuild may write off items that have no file.
    pub accepts_loss: bool,
    /// Whether the run is another user's, on a system that hides other users' command lines.
    pub hides_owners_commands: bool,
    /// The plugin root, as given by the operator or the pipeline's host.
    pub plugin_root: Option<std::path::PathBuf>,
    /// The absolute folder that has the scripts of the layout's `start`.
    pub scripts: Option<std::path::PathBuf>,
}

pub(crate) struct ConnectorFacts {
    pub headings: Vec<String>,
    /// The unset or empty variables that the connector mentions.
    pub unset: Vec<(String, VariableNeed)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum VariableNeed {
    /// The variable has a default, or the connector file or the shell sets it.
    No,
    /// The variable is used only in examples, comments or single quotes.
    Unclear,
    Yes,
}

pub(crate) enum SmokeTest {
    NotRun(String),
    Passed,
    /// The agent itself could not work, so the test says nothing about the connector.
    AgentUnavailable(super::Trouble),
    Failed {
        what: String,
        /// The last lines that the adapter wrote, without secrets.
        last_words: String,
    },
}

impl Environment {
    /// Why workers may exist that this table does not show.
    pub fn why_workers_are_hidden(&self, table: &ProcessTable) -> Option<String> {
        let hidden = || (!table.is_complete()).then(|| "some processes are hidden".to_owned());
        let hidden_commands = || {
            (self.hides_owners_commands && table.iter().any(|process| process.arguments.is_empty()))
                .then(|| "the run is another user's, whose command lines are hidden".to_owned())
        };
        self.out_of_sight.clone().or_else(hidden).or_else(hidden_commands)
    }

    /// Why a worker in the middle of a move may go unnoticed. Covers `why_workers_are_hidden` too.
    pub fn why_moves_are_unseen(
        &self,
        layout: &Layout,
        processes: &RunProcesses,
    ) -> Option<String> {
        let no_workers_in_layout =
            || layout.workers.is_empty().then(|| "the layout names no workers".to_owned());
        let unplaced = || {
            let pid = processes.unplaced.first()?.process.pid;
            Some(format!("pid {pid} runs a worker's script, and names no run"))
        };
        self.why_workers_are_hidden(&processes.table)
            .or_else(no_workers_in_layout)
            .or_else(unplaced)
    }
}

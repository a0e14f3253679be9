//! The result of an examination, from which every output is made.

use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value};

use super::{Finding, KeeperReport, Outcome, QueueState, RunState, Snapshot, WorkerRow, codes};
use crate::base::{Error, Severity, text};
use crate::layout::Stage;
use crate::sys::Listing;

pub(crate) const SCHEMA_VERSION: u32 = 1;
pub(crate) const BROKEN_SUM_EXIT: u8 = 12;

/// What a doctor says of one run.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Report {
    /// The version of this format: 1. Fields may be added within a version.
    pub schema_version: u32,
    /// The run's name.
    pub run: String,
    /// The run's absolute path.
    pub path: String,
    /// The layout's name.
    pub layout: String,
    /// The run's condition, whatever `--fail-on` says.
    pub status: Status,
    /// The exit code of `health` for this report.
    pub exit_code: u8,
    /// Whether it is getting anywhere. Null where the layout has no queue, and from `heal`.
    pub run_state: Option<RunState>,
    /// The one command that helps most, quoted for a POSIX shell.
    pub next: Option<String>,
    /// The step that the state file gives.
    pub step: Option<String>,
    /// Null where the layout has no queue, or one cannot be read.
    pub progress: Option<Progress>,
    /// How many workers are running. Null if that check was not made.
    pub workers: Option<usize>,
    /// Null if the run has had no keeper.
    pub keeper: Option<KeeperReport>,
    /// How many checks have each status.
    pub summary: Summary,
    /// After a fix, this is the second diagnosis.
    pub checks: Vec<CheckReport>,
    /// Empty without a fix.
    pub repairs: Vec<RepairReport>,
    /// The state file's counters, if their sum is broken.
    #[serde(skip)]
    pub(crate) broken_counters: Option<Map<String, Value>>,
    #[serde(skip)]
    pub(crate) worker_rows: Arc<Vec<WorkerRow>>,
    #[serde(skip)]
    pub(crate) fail_on: Severity,
    #[serde(skip)]
    pub(crate) time_left: Option<std::time::Duration>,
    /// Whether the run waits for a person, and not for its next step.
    #[serde(skip)]
    #[cfg_attr(not(feature = "network"), allow(dead_code, reason = "only `serve` shows it"))]
    pub(crate) is_blocked: bool,
    #[serde(skip)]
    pub(crate) is_guess: bool,
    /// Whether `next` makes the automatic repairs.
    #[serde(skip)]
    pub(crate) next_makes_repairs: bool,
    /// The bytes that a sweep could delete in this run.
    #[serde(skip)]
    pub(crate) freeable_bytes: u64,
    /// In a sweep, the absolute paths of the entries whose owners were judged.
    #[serde(skip)]
    pub(crate) judged: Vec<std::path::PathBuf>,
}

/// The items in the run's queues, as the files have them.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is named after its stage")]
pub struct Progress {
    pub total: usize,
    pub pending: usize,
    pub in_progress: usize,
    pub done: usize,
    pub failed: usize,
}

impl Progress {
    pub(crate) fn of(queue_state: &QueueState) -> Option<Self> {
        let count = |stage: Option<Stage>| {
            let folders = queue_state
                .folders()
                .filter(|folder| stage.is_none_or(|stage| stage == folder.stage));
            folders.map(|folder| folder.items().ok().map(Listing::len)).sum::<Option<usize>>()
        };
        Some(Self {
            total: count(None).filter(|_| !queue_state.queues.is_empty())?,
            pending: count(Some(Stage::Pending))?,
            in_progress: count(Some(Stage::InProgress))?,
            done: count(Some(Stage::Done))?,
            failed: count(Some(Stage::Failed))?,
        })
    }

    pub(crate) fn left(&self) -> usize {
        self.pending + self.in_progress
    }

    pub(crate) fn finished(&self) -> usize {
        self.total - self.pending - self.in_progress
    }
}

/// The condition of a run, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// Nothing above a note.
    Healthy,
    /// A check could not decide, and none found anything worse than a note.
    Unknown,
    /// Warnings.
    Degraded,
    /// Something critical.
    Unhealthy,
}

/// Counts of checks. `checked` is `passed` + `warn` + `critical`.
#[derive(Debug, Clone, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is named after its status")]
pub struct Summary {
    pub checked: usize,
    pub passed: usize,
    pub warn: usize,
    pub critical: usize,
    pub skipped: usize,
    pub unknown: usize,
}

/// The result of one check.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct CheckReport {
    /// The id that `--only` and `--skip` take.
    pub id: String,
    /// What it looks for, in a few words.
    pub title: String,
    /// Its worst finding, if that is a warning or worse.
    pub status: CheckStatus,
    /// Why it was skipped, or what it could not decide.
    pub reason: Option<String>,
    /// All of them, notes too.
    pub findings: Vec<Finding>,
    /// The line to show when the check has passed.
    #[serde(skip)]
    pub(crate) good_news: String,
    /// Whether anything is undecided, even if `status` shows something worse.
    #[serde(skip)]
    pub(crate) is_undecided: bool,
}

/// How a check ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CheckStatus {
    /// Notes at most.
    Pass,
    /// Its worst finding is a warning.
    Warn,
    /// It has a critical finding.
    Critical,
    /// It was not made.
    Skipped,
    /// The evidence does not decide.
    Unknown,
}

/// One repair of a fix.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RepairReport {
    /// A stable name for this kind of repair, such as `remove-lock`.
    pub id: String,
    /// What it does.
    pub description: String,
    /// What came of it.
    pub outcome: RepairOutcome,
    /// Why it was not applied.
    pub reason: Option<String>,
    #[serde(skip)]
    pub(crate) target: Option<Box<super::Leftover>>,
}

/// What came of a repair.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RepairOutcome {
    /// It would be made, but this is a dry run.
    Planned,
    /// It was made.
    Applied,
    /// The run had moved on.
    NotNeeded,
    /// No safe moment came. A later fix tries again.
    Deferred,
    /// The system refused it.
    Failed,
}

impl CheckReport {
    /// The check result for a folder that cannot be examined as a run.
    pub(crate) fn of_folder(reason: String) -> Self {
        Self::new("run", "the run's folder".to_owned(), Outcome::unknown(reason))
    }

    pub(crate) fn new(id: &str, title: String, outcome: Outcome) -> Self {
        let worst = outcome.findings.iter().map(|finding| finding.severity).max();
        let status = match worst {
            Some(Severity::Critical) => CheckStatus::Critical,
            Some(Severity::Warn) => CheckStatus::Warn,
            _ if outcome.undecided.is_some() => CheckStatus::Unknown,
            _ if outcome.skipped.is_some() => CheckStatus::Skipped,
            _ => CheckStatus::Pass,
        };
        Self {
            id: id.to_owned(),
            good_news: title.clone(),
            title,
            status,
            is_undecided: outcome.undecided.is_some(),
            reason: outcome.undecided.or(outcome.skipped),
            findings: outcome.findings,
        }
    }
}

impl Report {
    pub(crate) fn new(
        snapshot: &Snapshot,
        checks: Vec<CheckReport>,
        broken_counters: Option<Map<String, Value>>,
        fail_on: Severity,
    ) -> Self {
        Self {
            layout: snapshot.layout().name.clone(),
            run_state: snapshot.run_status.state,
            time_left: snapshot.run_status.time_left,
            is_blocked: snapshot.is_blocked(),
            step: snapshot
                .layout()
                .state
                .as_ref()
                .and_then(|state| snapshot.shown_field(state.step.as_ref()?)),
            progress: Progress::of(&snapshot.facts.queue_state),

            worker_rows: snapshot.workers.clone(),
            keeper: snapshot.facts.keeper.status.as_ref().map(|status| status.report.clone()),
            ..Self::of_checks(snapshot.run.path(), checks, broken_counters, fail_on)
        }
    }

    /// The report for a run or a folder that could not be examined.
    pub(crate) fn unexamined(path: &Path, cause: &Error) -> Self {
        Self::of_checks(path, vec![CheckReport::of_folder(cause.to_string())], None, Severity::Warn)
    }

    fn of_checks(
        path: &Path,
        checks: Vec<CheckReport>,
        broken_counters: Option<Map<String, Value>>,
        fail_on: Severity,
    ) -> Self {
        let count = |status| checks.iter().filter(|check| check.status == status).count();
        let passed = count(CheckStatus::Pass);
        let warn = count(CheckStatus::Warn);
        let critical = count(CheckStatus::Critical);
        let summary = Summary {
            checked: passed + warn + critical,
            passed,
            warn,
            critical,
            skipped: count(CheckStatus::Skipped),
            unknown: count(CheckStatus::Unknown),
        };
        let (status, exit_code) = match (critical, warn, summary.unknown) {
            _ if broken_counters.is_some() => (Status::Unhealthy, BROKEN_SUM_EXIT),
            (1.., _, _) => (Status::Unhealthy, 2),
            (_, 1.., _) if fail_on < Severity::Critical => (Status::Degraded, 1),
            (_, 1.., _) => (
                Status::Degraded,
                if checks.iter().any(|check| check.is_undecided) { 5 } else { 0 },
            ),
            (_, _, 1..) => (Status::Unknown, 5),
            _ => (Status::Healthy, 0),
        };
        Self {
            schema_version: SCHEMA_VERSION,
            run: text::of_path(path.file_name().map_or(path, Path::new)),
            path: text::of_path(path),
            layout: String::new(),
            status,
            exit_code,
            run_state: None,
            next: None,
            is_guess: false,
            next_makes_repairs: false,
            time_left: None,
            is_blocked: false,
            freeable_bytes: 0,
            judged: Vec::new(),
            step: None,
            progress: None,
            workers: None,
            keeper: None,
            summary,
            checks,
            repairs: Vec::new(),
            broken_counters,
            worker_rows: Arc::default(),
            fail_on,
        }
    }

    /// The report as it would be without the check `id`.
    #[cfg(feature = "network")]
    pub(crate) fn without_check(&self, id: &str) -> Self {
        let checks = self.checks.iter().filter(|check| check.id != id).cloned().collect();
        let Self { status, exit_code, summary, checks, .. } =
            Self::of_checks(self.path.as_ref(), checks, self.broken_counters.clone(), self.fail_on);
        Self { status, exit_code, summary, checks, ..self.clone() }
    }

    /// A repair that failed shows in the exit code, whatever the checks and `--fail-on` say.
    pub(crate) fn with_repairs(mut self, repairs: Vec<RepairReport>) -> Self {
        if repairs.iter().any(|repair| repair.outcome == RepairOutcome::Failed)
            && self.status <= Status::Degraded
        {
            self.status = Status::Degraded;
            self.exit_code = 1;
        }
        Self { repairs, ..self }
    }

    pub(crate) fn findings(&self) -> impl DoubleEndedIterator<Item = &Finding> {
        self.checks.iter().flat_map(|check| &check.findings)
    }

    pub(crate) fn has_any(&self, codes: &[&codes::Code]) -> bool {
        self.findings().any(|finding| codes.iter().any(|code| code.name == finding.code))
    }

    /// The first finding of the highest severity. A broken sum outranks all others.
    pub(crate) fn worst_finding(&self) -> Option<&Finding> {
        self.findings()
            .rev()
            .max_by_key(|finding| (finding.code == codes::BROKEN_SUM.name, finding.severity))
    }

    /// The result of the check with this id, if the report has it.
    pub fn check(&self, id: &str) -> Option<&CheckReport> {
        self.checks.iter().find(|check| check.id == id)
    }
}

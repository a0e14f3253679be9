//! The output of a check: findings, each with its repair as data.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Map, Value};

use super::{KeepArguments, Leftover, MissingItems, MoveReason};
use crate::base::{Severity, text};
use crate::layout::Family;

/// One thing that is wrong with a run, or worth a note.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Finding {
    /// A stable name for this kind of problem, such as `stale-lock`.
    pub code: String,
    /// How much it matters.
    pub severity: Severity,
    /// What is wrong.
    pub message: String,
    /// Why, or the evidence.
    pub cause: Option<String>,
    /// The files concerned, from the run's folder.
    pub paths: Vec<String>,
    /// What to do about it.
    pub repair: Option<Repair>,
    #[serde(skip)]
    pub(crate) action: Option<Box<Action>>,
    /// The doctor turns it into the repair's `command`.
    #[serde(skip)]
    pub(crate) suggested: Option<Box<HealthCommand>>,
}

/// What to do about a finding.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Repair {
    /// Whether `--fix` does it.
    pub auto: bool,
    /// What is done, or what to do.
    pub description: String,
    /// A command for it, quoted for a POSIX shell.
    pub command: Option<String>,
}

/// A command of `health` for the run, without the flags that repeat the operator's choices.
#[derive(Debug, Clone)]
pub(crate) enum HealthCommand {
    /// A fix with only these checks, or with the operator's selection.
    Fix {
        only: Option<Vec<String>>,
    },
    /// A fix of one check that treats every unowned item as an orphan, whatever its age.
    RequeueNow {
        check: &'static str,
    },
    /// A fix that writes off the items that have no file.
    AcceptLoss,
    Recover {
        only: Option<Vec<String>>,
    },
    Restore,
    Log,
    Init,
    Keep {
        workers: usize,
        arguments: KeepArguments,
    },
    BreakLock(PathBuf),
    RetryAll,
    RetryReason(String),
    RetryIds(Vec<String>),
    ShowWorker(String),
    ForgetWorker(String),
}

/// A repair that the doctor can make.
#[derive(Debug, Clone)]
pub(crate) enum Action {
    RemoveLock(Leftover),
    /// Takes an item out of in-progress.
    Requeue(Leftover, MoveReason),
    GiveNameBack(Leftover),
    /// Sets the fields that the entry's rule names, or its queue's stage.
    ChangeFields(Leftover, MoveReason),
    RemoveRecord(Leftover),
    SetAside(Leftover),
    Delete(Leftover),
    /// Records in a queue's manifest that these items are given up.
    WriteOff {
        queue: usize,
        missing: MissingItems,
    },
    RebuildCounters,
    /// Replaces a torn state file that held only counters.
    WriteCountersAnew,
    /// A shell command that an external check has named.
    Command {
        check: String,
        line: String,
    },
}

impl Action {
    pub fn target(&self) -> Option<&Leftover> {
        match self {
            Self::RemoveLock(found)
            | Self::Requeue(found, _)
            | Self::ChangeFields(found, _)
            | Self::RemoveRecord(found)
            | Self::GiveNameBack(found)
            | Self::SetAside(found)
            | Self::Delete(found) => Some(found),
            Self::WriteOff { .. }
            | Self::RebuildCounters
            | Self::WriteCountersAnew
            | Self::Command { .. } => None,
        }
    }

    /// A sweep leaves a run's items and counters to the run's own command.
    pub fn is_part_of_sweep(&self) -> bool {
        match self {
            Self::ChangeFields(found, _) | Self::RemoveRecord(found) => {
                found.family == Family::Lock
            }
            other => matches!(other, Self::RemoveLock(_) | Self::SetAside(_) | Self::Delete(_)),
        }
    }

    pub fn takes_pipeline_locks(&self) -> bool {
        matches!(
            self,
            Self::Requeue(..)
                | Self::ChangeFields(..)
                | Self::RemoveRecord(_)
                | Self::RebuildCounters
                | Self::WriteCountersAnew
        )
    }
}

impl Finding {
    /// A finding with no cause, paths or repair yet.
    pub fn new(code: &str, severity: Severity, message: impl Into<String>) -> Self {
        Self {
            code: code.to_owned(),
            severity,
            message: message.into(),
            cause: None,
            paths: Vec::new(),
            repair: None,
            action: None,
            suggested: None,
        }
    }

    /// Says why, or gives the evidence.
    #[must_use]
    pub fn cause(mut self, cause: impl Into<String>) -> Self {
        self.cause = Some(cause.into());
        self
    }

    /// Adds a path, relative to the run.
    #[must_use]
    pub fn path(self, path: impl AsRef<Path>) -> Self {
        self.paths([path])
    }

    /// Says what the operator should do.
    #[must_use]
    pub fn advice(self, description: impl Into<String>) -> Self {
        self.advice_to_run(description, None)
    }

    pub(crate) fn paths(mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        self.paths.extend(paths.into_iter().map(|path| text::of_path(path.as_ref())));
        self
    }

    pub(crate) fn advice_to_run(
        mut self,
        description: impl Into<String>,
        command: Option<String>,
    ) -> Self {
        self.repair = Some(Repair { auto: false, description: description.into(), command });
        self
    }

    pub(crate) fn advice_to_use(
        mut self,
        description: impl Into<String>,
        command: Option<HealthCommand>,
    ) -> Self {
        self.suggested = command.map(Box::new);
        self.advice(description)
    }

    /// Attaches an automatic repair. The doctor adds the command later, because it knows the check
    /// and the options.
    pub(crate) fn repaired_by(mut self, action: Action, description: impl Into<String>) -> Self {
        self.action = Some(Box::new(action));
        self.repair = Some(Repair { auto: true, description: description.into(), command: None });
        self
    }
}

/// The result of a check. The check passes unless a finding is a warning or worse.
#[derive(Debug, Clone, Default)]
pub struct Outcome {
    pub(crate) findings: Vec<Finding>,
    pub(crate) skipped: Option<String>,
    pub(crate) undecided: Option<String>,
    /// Whether another look may decide more. This outcome is final if there is no time for one.
    pub(crate) wants_another_look: bool,
    /// The state file's counters, if their sum is broken. That is exit 12.
    pub(crate) broken_counters: Option<Map<String, Value>>,
}

impl Outcome {
    /// Nothing was found.
    pub fn pass() -> Self {
        Self::default()
    }

    /// The check could not run, for a reason unrelated to what it checks.
    pub fn skipped(reason: impl Into<String>) -> Self {
        Self { skipped: Some(reason.into()), ..Self::default() }
    }

    /// The evidence does not decide.
    pub fn unknown(reason: impl Into<String>) -> Self {
        Self { undecided: Some(reason.into()), ..Self::default() }
    }

    pub(crate) fn is_clean(&self) -> bool {
        self.undecided.is_none()
            && self.findings.iter().all(|finding| finding.severity == Severity::Info)
    }

    pub(crate) fn add(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    pub(crate) fn leave_undecided(&mut self, reason: impl Into<String>) {
        self.undecided.get_or_insert(reason.into());
    }

    /// Adds a finding that a race with a move could have caused. If the files changed during the
    /// look, asks for another look instead.
    pub(crate) fn add_if_stable(&mut self, is_stable: bool, finding: Finding) {
        if is_stable {
            return self.add(finding);
        }
        self.wants_another_look = true;
        if finding.severity > Severity::Info {
            self.leave_undecided(format!(
                "the files keep changing, so this is not certain: {}",
                finding.message
            ));
        }
    }
}

impl From<Finding> for Outcome {
    fn from(finding: Finding) -> Self {
        Self::from_iter([finding])
    }
}

impl FromIterator<Finding> for Outcome {
    fn from_iter<I: IntoIterator<Item = Finding>>(findings: I) -> Self {
        Self { findings: findings.into_iter().collect(), ..Self::default() }
    }
}

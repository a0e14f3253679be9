//! The codes of the built-in findings. The docs, `health explain` and `ignore` all read this table.

use super::Finding;
use crate::base::Severity;

/// One kind of finding.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Code {
    pub name: &'static str,
    /// The id of the check that reports it.
    pub check: &'static str,
    /// The default severity. `meaning` names the exceptions, and a layout's rule may set its own.
    pub severity: Severity,
    pub meaning: &'static str,
}

impl Code {
    pub fn finding(&self, message: impl Into<String>) -> Finding {
        Finding::new(self.name, self.severity, message)
    }
}

/// Defines a constant for each row, and the list `ALL`.
macro_rules! codes {
    ($($constant:ident $name:literal $check:literal $severity:ident $meaning:literal;)*) => {
        $(pub(crate) const $constant: &Code =
            &Code { name: $name, check: $check, severity: Severity::$severity, meaning: $meaning };)*

        pub(crate) const ALL: &[&Code] = &[$($constant),*];
    };
}

codes! {
    STATE_MISSING "state-missing" "state" Critical
        "The state file does not exist. It is a warning if the workers make it.";
    STATE_UNREADABLE "state-unreadable" "state" Critical
        "The state file cannot be read, or is not in its format.";
    STATE_INVALID "state-invalid" "state" Critical
        "The state file lacks a required field, or has one of the wrong type.";
    UNKNOWN_VALUE "unknown-value" "state" Info
        "The step, the status or a field is one that the layout does not know.";
    STALE_LOCK "stale-lock" "locks" Warn
        "A lock has no live holder. It is critical after 10 min.";
    LOCK_HELD "lock-held" "locks" Info
        "A live process has held a lock for over 30 s, or holds one whose file always stays.";
    LOCK_MAY_BLOCK "lock-may-block" "locks" Warn
        "A lock that names no holder is older than `--stuck-after`, and none of several workers has finished an item for as long.";
    LOCK_HELD_TOO_LONG "lock-held-too-long" "locks" Critical
        "A live process has held a lock for over 10 min.";
    LOCK_FROM_FUTURE "lock-from-future" "locks" Warn
        "A lock is dated over a minute into the future, so a clock is wrong.";
    LOCK_UNVERIFIED "lock-unverified" "locks" Info
        "A lock's holder may be out of sight, so the lock is kept for 10 min.";
    LOCK_YOUNG "lock-young" "locks" Info
        "A lock has no holder, but is too young to be stale.";
    LOCK_UNDECIDED "lock-undecided" "locks" Info
        "The evidence does not show whether a lock's holder lives. The check is then unknown.";
    ORPHAN "orphan" "orphans" Warn
        "An item is in progress, and nobody works on it.";
    UNOWNED_ITEM "unowned-item" "orphans" Info
        "An item in progress has no live owner, but is too young to be an orphan.";
    POSSIBLY_OWNED "possibly-owned" "orphans" Info
        "An item may be an orphan, or may belong to a worker that names no item.";
    ITEM_UNDECIDED "item-undecided" "orphans" Info
        "The evidence does not show whether an item's owner lives. The check is then unknown.";
    SHARING_ASSUMED "sharing-assumed" "orphans" Info
        "Repairs wait, since the doctor is in a container or the run on a network filesystem. The first check whose repairs wait has this note.";
    COUNTER_DRIFT "counter-drift" "counters" Warn
        "A counter differs from the files by more than moves under way explain.";
    BROKEN_SUM "broken-sum" "invariant" Critical
        "A total is not the sum of its parts. This is exit 12, and cannot be ignored.";
    MISSING_OUTPUT "missing-output" "adapter-outputs" Critical
        "Items exist, but a file that their workers need does not.";
    NO_VERDICT "no-verdict" "validator-coverage" Warn
        "A finding has no readable verdict. It is a note while its item is unfinished.";
    UNREADABLE_RESULTS "unreadable-results" "validator-coverage" Warn
        "The folder of the findings or of the verdicts cannot be read.";
    GATE_WITHOUT_REPORT "gate-without-report" "gates" Warn
        "A gate has passed, and its report cannot be found.";
    CONNECTOR_MISSING "connector-missing" "connector" Critical
        "The connector file is missing or cannot be read.";
    CONNECTOR_FAILED "connector-failed" "connector" Critical
        "The smoke test failed, timed out or listed nothing.";
    CONNECTOR_SECTION_MISSING "connector-section-missing" "connector" Info
        "The connector file lacks one of its sections.";
    VARIABLE_UNSET "variable-unset" "env" Critical
        "A variable that the connector needs is unset or empty. It is a note while workers finish items, and once the run is done.";
    VARIABLE_UNCLEAR "variable-unclear" "env" Info
        "An unset variable is used only in an example or a quotation.";
    LOW_SPACE "low-space" "disk" Warn
        "Under 5% of the filesystem's space is available.";
    LOW_INODES "low-inodes" "disk" Warn
        "Under 5% of the filesystem's inodes are available.";
    TORN_QUEUE "torn-queue" "queue" Info
        "A file of jobs, of one job or of ids is torn or gone. The check is then unknown.";
    DONE_LIST_LOST "done-list-lost" "queue" Warn
        "The list of done items is missing or empty, and a keeper's copy of it is not.";
    UNREADABLE_QUEUE "unreadable-queue" "queue" Critical
        "A queue folder cannot be read.";
    SYMLINK_IN_QUEUE "symlink-in-queue" "queue" Critical
        "The pending folder or an item in it is a symlink, which stops every claim.";
    MISSING_ITEMS "missing-items" "queue" Warn
        "The manifest counts items that no folder holds.";
    DUPLICATE_ITEM "duplicate-item" "queue" Warn
        "One id is in two places.";
    UNREADABLE_MANIFEST "unreadable-manifest" "queue" Warn
        "The manifest cannot be read, so a lost item would go unnoticed.";
    REFUSED_NAME "refused-name" "queue" Info
        "Workers will refuse a pending item, or never take it.";
    DONE_WITHOUT_FINDING "done-without-finding" "queue" Info
        "A done item has no finding.";
    STALE_DRAFT "stale-draft" "queue" Info
        "A file is left from an interrupted write. Where it takes much space, its layout makes it a warning.";
    HALF_MOVED_ITEM "half-moved-item" "queue" Info
        "An item still has the name that an interrupted move gave it.";
    WORKER_STUCK "worker-stuck" "workers" Warn
        "A worker has shown no activity for `--stuck-after`.";
    ITEMS_NOT_TAKEN "items-not-taken" "workers" Warn
        "Workers run and items are pending, but none has been taken for `--stuck-after`.";
    WORKER_SUSPENDED "worker-suspended" "workers" Info
        "A worker is stopped, as by Ctrl-Z. It is a warning after `--stuck-after`, and is never killed.";
    WORKER_SLOW "worker-slow" "workers" Info
        "A worker has shown no activity for `--slow-after`.";
    WORKER_FAILING "worker-failing" "workers" Info
        "A worker's breaker is open, or it was declared failing.";
    WORKER_UNKNOWN "worker-unknown" "workers" Info
        "The evidence does not show how a worker is.";
    WORKER_CRASHED "worker-crashed" "workers" Info "A registered worker has ended with a failure, or with no word of its end.";
    WORKER_GIVEN_UP "worker-given-up" "workers" Info "`workers exec --restart` or `workers supervise` has given a worker up.";
    NO_WORKER "no-worker" "workers" Info
        "Items are pending, and no worker runs.";
    FAILED_ITEMS "failed-items" "progress" Info "Items have failed. There is one finding for each reason in the log.";
    FAILURE_STREAK "failure-streak" "progress" Warn "The last five releases all failed, or at least half of five or more ended items did. Parked items do not count.";
    KEEPER_NEEDS_HELP "keeper-needs-help" "progress" Warn "The keeper has paused for a login, for credit or for a missing program. It goes on once you have acted.";
    KEEPER_GAVE_UP "keeper-gave-up" "progress" Warn "The keeper gave up. Items are left, and none has ended since.";
    KEEPER_GONE "keeper-gone" "progress" Warn "The keeper was killed. Items are left, and none has ended since.";
    RUN_FAILED "run-failed" "progress" Warn "The pipeline says that the run has failed.";
    REQUIREMENT_UNMET "requirement-unmet" "progress" Critical "Something that `--require` names does not hold.";
    MISSING_FILE "missing-file" "required-files" Critical
        "A path that the layout requires does not exist.";
    UNPAIRED_FILE "unpaired-file" "paired-files" Warn
        "A file lacks the one that belongs with it.";
    TORN_FILE "torn-file" "json-files" Warn "A JSON file is empty or cut off, and no process is writing it.";
    DEPENDENCY_DOWN "dependency-down" "dependencies" Critical
        "A critical target fails its probe.";
    DEPENDENCY_DEGRADED "dependency-degraded" "dependencies" Warn
        "A target is degraded, or an optional one fails.";
}

/// The findings of a run whose keeper has ended with items left.
pub(crate) const KEEPER_LOST: [&Code; 2] = [KEEPER_GAVE_UP, KEEPER_GONE];

pub(crate) fn named(name: &str) -> Option<&'static Code> {
    ALL.iter().copied().find(|code| code.name == name)
}

pub(crate) fn of_check(id: &str) -> impl Iterator<Item = &'static Code> {
    ALL.iter().copied().filter(move |code| code.check == id)
}

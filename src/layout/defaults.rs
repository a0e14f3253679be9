//! Default values of layout keys. They match ultra-analyzer.

use super::List;

pub(super) fn plugin_root_variable() -> String {
    "CLAUDE_PLUGIN_ROOT".to_owned()
}

pub(super) fn noun() -> String {
    "item".to_owned()
}

pub(super) fn counters() -> String {
    "counters".to_owned()
}

pub(super) fn run() -> String {
    "run".to_owned()
}

pub(super) fn verdict() -> String {
    "verdict".to_owned()
}

pub(super) fn report() -> String {
    "report".to_owned()
}

pub(super) fn pass_word() -> String {
    "PASS".to_owned()
}

pub(super) fn fail_word() -> String {
    "FAIL".to_owned()
}

pub(super) fn ts() -> String {
    "ts".to_owned()
}

pub(super) fn outcome() -> String {
    "outcome".to_owned()
}

pub(super) fn reason() -> String {
    "reason".to_owned()
}

pub(super) fn heartbeat() -> String {
    "heartbeat".to_owned()
}

pub(super) fn requeue() -> String {
    "requeue".to_owned()
}

pub(super) fn orphaned() -> String {
    "orphaned".to_owned()
}

pub(crate) fn task_id_ends_at() -> List<String> {
    List::from(["__", "."].map(String::from).to_vec())
}

pub(super) fn done() -> String {
    "done".to_owned()
}

pub(super) fn failed() -> String {
    "failed".to_owned()
}

//! Recognises squad's programs by their command lines.

use std::path::Path;

use crate::observe::command_line::script_arguments;
use crate::sys::Process;

pub(super) fn runs(process: &Process, program: &str) -> bool {
    ["", ".js", ".cmd", ".ps1", ".sh"]
        .iter()
        .any(|end| script_arguments(&format!("{program}{end}"), &process.arguments).is_some())
}

pub(super) fn is_watch(process: &Process) -> bool {
    let is_squad_watch =
        || runs(process, "squad") && process.arguments.iter().any(|word| word == "watch");
    runs(process, "ralph-watch") || is_squad_watch()
}

/// Whether node is running a script of `package`, as in `node …/@github/copilot/index.js`.
pub(super) fn is_node_running(process: &Process, package: &str) -> bool {
    let script = process
        .arguments
        .iter()
        .skip(1)
        .map(Path::new)
        .find(|word| word.extension().is_some_and(|end| end == "js"));
    script.and_then(Path::parent).is_some_and(|folder| folder.ends_with(package))
}

//! The command lines by which a run's own processes are found.

use serde::Deserialize;

use super::{List, RunPath, TextPattern};

/// One kind of process that works on a run.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Worker {
    /// The name by which `owner.workers` refers to it.
    pub name: String,
    #[serde(default)]
    pub role: Role,
    /// The file name of its program or script. With a folder, as in `./run.sh`, it is that file of the run.
    pub script: Option<String>,
    /// Text on its command line, where `{path}` stands for the run or a path in it.
    pub argument: Option<String>,
    /// In place of both: any process that runs a file of the run, or stands in the run and runs a script. The doctor's own callers do not count.
    #[serde(default)]
    pub any_script: bool,
    /// Whether it belongs to the run that it stands in, also if it names another. A `script` that names none always does.
    #[serde(default)]
    pub by_cwd: bool,
    /// A name such as `.git`. The nearest such entry at or above its folder is its run, or a file that ends in the run's path.
    pub finds_run_by: Option<RunPath>,
    /// Variables of its environment that may hold the path of its run, or of something in it.
    #[serde(default)]
    pub run_variables: List<String>,
    /// A regular expression. A process whose command line matches it does not count.
    pub unless_command: Option<TextPattern>,
    /// Counters to which it may still have to add 1 after the files have changed.
    #[serde(default)]
    pub raises: List<String>,
    /// Counters from which it may still have to take 1.
    #[serde(default)]
    pub lowers: List<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Role {
    /// Does everything itself: it may own an item, and be 1 behind with any counter.
    #[default]
    Worker,
    /// Loops over items, and leaves the moves to other scripts. It may own an item unnamed.
    Launcher,
    /// Works on the item that it names, and owes its counters once that item has moved on.
    Agent,
    /// Claims an item under the queue's lock.
    Claimer,
    /// Moves one item with no lock.
    Mover,
    /// Rewrites the state file, and names its counter on its command line.
    Writer,
    /// Fills a queue, and sets the counters afterwards.
    Producer,
    /// Counts only as an owner, where a rule names it.
    Helper,
}

impl Worker {
    pub fn script_name(&self) -> Option<&str> {
        self.script.as_deref()?.rsplit('/').next()
    }

    pub fn is_script_of_the_run(&self) -> bool {
        self.script.as_ref().is_some_and(|script| script.contains('/'))
    }
}

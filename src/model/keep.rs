//! The options of `health keep`.

use std::ffi::OsString;
use std::time::Duration;

/// Choices for [`Doctor::keep`](crate::Doctor::keep). Start from [`KeepOptions::new`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct KeepOptions {
    /// How many workers to keep alive, including those that others have started.
    pub workers: usize,
    /// A worker's program and arguments. If empty, the layout's `start` is used.
    pub command: Vec<OsString>,
    /// A shell command that is run when an item is parked or stuck, and when the keeper pauses, gives up or finishes.
    pub notify: Option<String>,
    /// The time between two looks at the run. A worker's exit is noticed at once.
    pub interval: Duration,
    /// The first pause when the agent names no reset time. It doubles, up to six times this.
    pub pause: Duration,
    /// How long a paused keeper goes on with no item done.
    pub give_up_after: Duration,
    /// How long one of its own workers may hold an item.
    pub item_timeout: Option<Duration>,
    /// Whether it ends and replaces a worker of its own that is proved stuck.
    pub kill_stuck: bool,
}

impl KeepOptions {
    /// Defaults to a look every 5 s and a first pause of 5 min.
    pub fn new(workers: usize) -> Self {
        Self {
            workers,
            command: Vec::new(),
            notify: None,
            interval: Duration::from_secs(5),
            pause: Duration::from_secs(300),
            give_up_after: Duration::from_secs(24 * 3600),
            item_timeout: None,
            kill_stuck: false,
        }
    }
}

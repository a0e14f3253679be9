//! A keeper's only interface to its workers, so that tests can simulate them.

use std::collections::HashSet;
use std::io;
use std::process::Command;
use std::time::SystemTime;

use crate::model::{Lifetime, Options, Registration, WorkerRow};

/// A pool worker that exited on its own.
pub(crate) struct Ended {
    pub id: String,
    /// None for an adopted worker.
    pub exit_code: Option<i32>,
    /// Whether another doctor has ended it as stuck.
    pub was_killed: bool,
    pub lifetime: Lifetime,
}

/// The end of what a worker has written since its output was last marked as read.
pub(crate) struct UnreadOutput {
    pub worker: String,
    pub text: String,
    pub written: SystemTime,
}

pub(crate) trait Pool {
    /// The id and pid of each worker that is not known to have exited.
    fn workers(&self) -> Vec<(String, u32)>;

    /// The worker that has this pid, or in whose session it is.
    fn worker_of(&self, pid: u32) -> Option<String>;

    /// Takes over the live workers of this user's last keeper of the run. Returns how many there are.
    fn adopt(&mut self) -> usize {
        0
    }

    /// Starts a worker. Returns its id, which is not in `ids_in_use`, and its pid.
    fn start(&mut self, command: Command, ids_in_use: &HashSet<&str>) -> io::Result<(String, u32)>;

    /// Sends the workers' heartbeats, trims their output, and returns the workers that have exited.
    fn tend(&mut self) -> Vec<Ended>;

    /// One for each worker, also for those that have exited and have not been replaced.
    fn unread_output(&self) -> Vec<UnreadOutput>;

    fn mark_read(&mut self, worker: &str);

    /// Forgets sessions that have no process left, before their leaders' pids can be reused.
    fn forget_empty_sessions(&mut self);

    /// Kills one worker, or all, with their descendants. Returns their lifetimes.
    fn stop(&mut self, only: Option<&str>) -> Vec<Lifetime>;

    /// Watches these stuck workers in the background, and kills those that do nothing.
    fn kill_stuck(&mut self, _rows: Vec<WorkerRow>, _options: &Options) {}

    /// The records of the remote tasks of workers that have ended. Each is returned once.
    fn take_ended_tasks(&mut self) -> Vec<Registration> {
        Vec::new()
    }

    /// Marks the failures of this keeper's workers, and an earlier keeper's, as handled.
    fn settle(&self, rows: &[WorkerRow]);
}

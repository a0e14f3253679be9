//! Which processes work on a run.

pub(super) mod callers;
pub(crate) mod command_line;
pub(super) mod container;
pub(super) mod locator;
mod members;
mod pids;
mod python;
pub(super) mod users;

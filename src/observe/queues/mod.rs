//! The state file, the queue folders and the results.

pub(super) mod files;
pub(super) mod gates;
pub(super) mod queue_state;
mod relisting;
pub(super) mod results;
pub(crate) mod state;

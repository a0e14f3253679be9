//! The state file, the queue folders and the results.

mod cached_listing;
pub(super) mod files;
pub(super) mod gates;
pub(super) mod queue_state;
pub(super) mod results;
pub(crate) mod state;

//! The state file, the queue folders and the results.

mod cached_listing;
pub(super) mod checkpoints;
pub(super) mod damage;
mod field_queue;
pub(super) mod files;
pub(super) mod gates;
pub(super) mod id_lists;
pub(crate) mod manifest;
mod path_queue;
pub(super) mod queue_state;
pub(crate) mod record_files;
pub(super) mod results;
pub(crate) mod state;
mod strays;
pub(super) mod untaken;
mod whole_files;

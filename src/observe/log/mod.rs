//! Reads the pipeline's log.

mod heartbeats;
pub(super) mod releases;
pub(crate) mod tail;

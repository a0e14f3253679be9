//! Locks, claimed items and drafts, and the evidence of who owns them.

pub(super) mod doctor_lock;
pub(super) mod entry;
mod facts;
pub(super) mod holdings;
pub(super) mod leftovers;
mod markers;
pub(super) mod sources;
pub(super) mod unknown_locks;

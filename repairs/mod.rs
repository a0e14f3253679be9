//! The only code that writes to a pipeline's files.
//!
//! Each repair re-checks its finding, prepares everything it needs, writes to the journal, and only
//! then acts. A repair that removes or moves a leftover needs an `OwnerGone` proof.

mod abandoned;
mod apply;
mod batch;
mod cleanup;
mod command;
mod counters;
mod doctor_folder;
mod doctor_lock;
mod drafts;
mod item_log;
pub(crate) mod journal;
mod locks;
mod markers;
mod moves;
mod orphans;
mod outcome;
mod pipeline_locks;
mod plan;
mod records;
mod repairer;
mod restore;
mod retry;
mod run_folder;
mod set_aside;
mod shift;
mod state_file;
mod swap;
mod torn_counters;
mod undo;
mod write_off;

pub(crate) use batch::{BatchMember, clear_batch, fits_a_batch};
pub(crate) use doctor_folder::ensure_doctor_folder;
pub(crate) use plan::{Phase, Step, plan};
pub(crate) use repairer::{Consent, Repairer};
pub(crate) use restore::restore;
pub(crate) use retry::{planned_retry, retry};
pub(crate) use undo::undo;

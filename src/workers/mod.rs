//! Who is working, who is slow, and who is stuck: one model over three sources.

pub(crate) mod breaker;
pub(crate) mod commands;
pub(crate) mod exec;
mod found;
mod listing;
mod model;
pub(crate) mod record;
mod registered;
pub(crate) mod restart;
mod row;
mod squad;
pub(crate) mod store;
pub(crate) mod supervise;

pub(crate) use listing::{Selection, WorkerListing, of_run};
pub(crate) use model::{Activity, Liveness, WorkerState};
pub(crate) use registered::{beating_tasks, other_host};
pub(crate) use row::{WorkerRow, WorkerSource};

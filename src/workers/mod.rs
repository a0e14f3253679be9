//! Who is working, who is slow, and who is stuck: one model over three sources.

pub(crate) mod commands;
pub(crate) mod exec;
mod found;
mod kill;
mod listing;
mod managed;
mod record;
mod registered;
pub(crate) mod restart;
mod squad;
pub(crate) mod store;
pub(crate) mod supervise;

pub(crate) use listing::{Selection, of_run};

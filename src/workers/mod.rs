//! Lists and supervises workers from three sources: registrations, the process table and squad.

pub(crate) mod commands;
pub(crate) mod exec;
mod found;
mod keeper_files;
mod kill;
pub(crate) mod launch;
mod listing;
mod managed;
mod pool;
mod process_pool;
mod record;
mod registered;
pub(crate) mod restart;
pub(crate) mod scratch;
mod squad;
pub(crate) mod store;
pub(crate) mod supervise;

pub(crate) use keeper_files::{KeeperFiles, KeeperStore, ask_keeper_to_stop};
pub(crate) use listing::{Selection, of_run};
pub(crate) use pool::{Ended, Pool, UnreadOutput};
pub(crate) use process_pool::ProcessPool;

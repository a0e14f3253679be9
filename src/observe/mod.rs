//! Gathers facts about a run. Everything here only reads, apart from the programs that the
//! operator asks for: the smoke test's agent, and external checks.

pub(crate) mod command_line;
pub(crate) mod doctor_lock;
mod environment;
pub(crate) mod external;
mod files;
mod gates;
mod leftovers;
mod log;
mod matches;
mod observer;
mod processes;
mod queue_state;
mod results;
mod smoke;
pub(crate) mod state;
mod variables;

pub(crate) use environment::Environment;
pub(crate) use files::FileFacts;
pub(crate) use gates::PassedGate;
pub(crate) use leftovers::{DOCTOR_MARK, look_again};
pub(crate) use log::RecentLog;
pub(crate) use matches::matching;
pub(crate) use observer::{CommonScan, Observer, Scope};
pub(crate) use processes::{RunProcess, RunProcesses};
pub(crate) use queue_state::read_queue_state;
pub(crate) use results::Results;
pub(crate) use smoke::SmokeTest;
pub(crate) use variables::VariableNeed;

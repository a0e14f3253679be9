//! Gathers facts about a run. Everything here only reads, apart from the programs that the
//! operator asks for: the smoke test's agent, and external checks.

pub(crate) mod command_line;
mod crew;
pub(crate) mod external;
mod files;
mod flow;
mod gates;
mod leftovers;
mod log;
mod matches;
mod observer;
mod results;
mod smoke;
pub(crate) mod state;
mod surroundings;
pub(crate) mod turn;
mod variables;

pub(crate) use crew::{Crew, Member};
pub(crate) use files::Files;
pub(crate) use flow::read_flow;
pub(crate) use gates::Gate;
pub(crate) use leftovers::{DOCTOR_MARK, look_again};
pub(crate) use log::Heartbeats;
pub(crate) use matches::matching;
pub(crate) use observer::{CommonScan, Observer, Scope};
pub(crate) use results::Results;
pub(crate) use smoke::Smoke;
pub(crate) use surroundings::Surroundings;
pub(crate) use variables::Need;

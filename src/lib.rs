//! A doctor for the on-disk state of file-based pipelines.
//!
//! ```
//! use run_health::{Doctor, Options, Run};
//!
//! let run = Run::open("testdata/crashed")?;
//! let report = Doctor::new(Options::default()).diagnose(&run)?;
//! assert_eq!(report.exit_code, 12);
//! # Ok::<(), run_health::Error>(())
//! ```

#![warn(missing_docs)]

#[deny(clippy::disallowed_methods)]
#[path = "../checks/mod.rs"]
mod checks;
#[deny(clippy::disallowed_methods)]
#[path = "../repairs/mod.rs"]
mod repairs;

#[deny(clippy::disallowed_methods)]
mod base;
mod cli;
#[deny(clippy::disallowed_methods)]
mod doctor;
#[deny(clippy::disallowed_methods)]
mod judge;
#[deny(clippy::disallowed_methods)]
mod layout;
#[cfg(feature = "network")]
mod mcp;
#[deny(clippy::disallowed_methods)]
mod model;
#[deny(clippy::disallowed_methods)]
mod observe;
mod probe;
mod render;
#[cfg(feature = "network")]
mod serve;
mod sys;
#[cfg(any(test, fuzzing))]
mod tests;
mod workers;

pub use base::{Error, Severity};
pub use checks::Check;
#[doc(hidden)]
pub use cli::main;
pub use doctor::Doctor;
pub use layout::Layout;
pub use model::{
    Cause, CheckReport, CheckStatus, Event, EventSource, Finding, KeepOptions, KeeperReport,
    KeeperState, Options, Outcome, Progress, Repair, RepairOutcome, RepairReport, Report, Run,
    RunState, Snapshot, Status, Summary,
};
#[cfg(fuzzing)]
pub use tests::parsers::try_parser;

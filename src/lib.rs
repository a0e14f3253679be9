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

#[path = "../checks/mod.rs"]
mod checks;
#[path = "../repairs/mod.rs"]
mod repairs;

mod base;
mod cli;
mod config;
mod doctor;
mod finder;
mod finding;
mod fleet;
mod judge;
mod layout;
#[cfg(feature = "network")]
mod mcp;
mod observe;
mod options;
mod probe;
#[cfg(test)]
mod published;
mod render;
mod report;
mod run;
#[cfg(feature = "network")]
mod serve;
mod snapshot;
mod sys;
mod tail;
mod workers;

pub use base::Error;
pub use checks::Check;
#[doc(hidden)]
pub use cli::main;
pub use doctor::Doctor;
pub use finding::{Finding, Outcome, Repair, Severity};
pub use layout::Layout;
pub use options::Options;
pub use report::{
    CheckReport, CheckStatus, Progress, RepairOutcome, RepairReport, Report, Status, Summary,
};
pub use run::Run;
pub use snapshot::Snapshot;

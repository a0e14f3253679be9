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
mod doctor;
mod judge;
mod layout;
#[cfg(feature = "network")]
mod mcp;
mod model;
mod observe;
mod probe;
mod render;
#[cfg(feature = "network")]
mod serve;
mod sys;
#[cfg(test)]
mod tests;
mod workers;

pub use base::Error;
pub use checks::Check;
#[doc(hidden)]
pub use cli::main;
pub use doctor::Doctor;
pub use layout::Layout;
pub use model::{
    CheckReport, CheckStatus, Finding, Options, Outcome, Progress, Repair, RepairOutcome,
    RepairReport, Report, Run, Severity, Snapshot, Status, Summary,
};

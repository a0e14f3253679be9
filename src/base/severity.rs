//! How much a finding matters. Layouts name it too.

use serde::{Deserialize, Serialize};

/// How much a finding matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// A note, which leaves the check passed.
    Info,
    /// Something is wrong, and the run may still finish.
    Warn,
    /// The run cannot go on, or cannot be trusted.
    Critical,
}

//! An external check from the operator's configuration.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use crate::base::time::Period;
use crate::layout::List;

/// A program that gets the run's path as its last argument, and prints findings as JSON.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct ExternalCheck {
    /// For `--only` and `--skip`.
    pub id: String,
    pub title: Option<String>,
    /// The program and its arguments: a list, or one text that is split as a shell would.
    pub command: List<String>,
    /// The limit for the check, and for each of its repairs: 60s.
    timeout: Option<Period>,
    #[serde(skip)]
    pub words: Vec<String>,
    /// The configuration's folder, in which it runs.
    #[serde(skip)]
    pub folder: PathBuf,
}

impl ExternalCheck {
    pub fn limit(&self) -> Duration {
        self.timeout.map_or(Duration::from_secs(60), Duration::from)
    }
}

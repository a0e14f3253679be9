//! Loads and probes a file of targets.

use std::path::Path;

use serde::Deserialize;

use crate::base::{Error, Invalid, yaml};
use crate::model::Options;
use crate::model::probe::Graph;
use crate::model::probe::target::Target;
use crate::sys::named_file;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: String,
    concurrency: Option<usize>,
    targets: Vec<Target>,
}

impl Graph {
    /// Paths in the file are relative to the current folder, as in AgentHealth.
    fn load(path: &Path) -> Result<Self, Error> {
        named_file(path, |text| match yaml::parse::<File>(text)? {
            file if file.version != "v1" => Err(Invalid::new("version", "this release reads v1")),
            file if file.targets.is_empty() => Err(Invalid::new("targets", "the list is empty")),
            file => Self::new(
                file.targets,
                file.concurrency,
                std::env::current_dir().unwrap_or_default(),
            ),
        })
    }
}

/// Accepts AgentHealth's format (`version: v1`) or the doctor's configuration (`version: 1`).
pub(crate) fn load_targets(file: &Path) -> Result<Graph, Error> {
    Graph::load(file).or_else(|error| {
        Options::from_config(file).ok().and_then(|options| options.targets).ok_or(error)
    })
}

#[cfg(feature = "network")]
pub(crate) use crate::probe::oauth::login;
pub(crate) use crate::probe::probe;

//! Targets to probe and their results, in AgentHealth's model.

#![cfg_attr(
    not(feature = "network"),
    allow(dead_code, unused_imports, reason = "a configuration is still read in full")
)]

mod graph;
mod result;
mod rules;
pub(crate) mod target;

pub(crate) use graph::{Graph, Node};
pub(crate) use result::{Dimension, DimensionResult, Health, OwnChecks, ProbeResult, ProbeResults};

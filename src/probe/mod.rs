//! Probes of HTTP, MCP and A2A dependencies, with AgentHealth's model and files.

#![cfg_attr(
    not(feature = "network"),
    allow(dead_code, reason = "a configuration is still read in full")
)]

#[cfg(feature = "network")]
mod adapters;
#[cfg(feature = "network")]
mod engine;
mod graph;
#[cfg(feature = "network")]
mod net;
#[cfg(feature = "network")]
pub(crate) mod oauth;
mod result;
mod target;

#[cfg(feature = "network")]
pub(crate) use engine::probe;
pub(crate) use graph::Graph;
pub(crate) use result::{Dimension, Health, ProbeResult, ProbeResults};
pub(crate) use target::Target;

#[cfg(not(feature = "network"))]
pub(crate) fn probe(_: &Graph) -> Result<ProbeResults, Error> {
    Err(Error::without_network())
}

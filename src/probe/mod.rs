//! Probes of HTTP, MCP and A2A dependencies, with AgentHealth's model and files.

#[cfg(feature = "network")]
mod adapters;
#[cfg(feature = "network")]
mod engine;
#[cfg(feature = "network")]
mod net;
#[cfg(feature = "network")]
pub(crate) mod oauth;

#[cfg(feature = "network")]
pub(crate) use engine::probe;

#[cfg(not(feature = "network"))]
pub(crate) fn probe(_: &Graph) -> Result<ProbeResults, Error> {
    Err(Error::without_network())
}

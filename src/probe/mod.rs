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
mod tls;

#[cfg(feature = "network")]
pub(crate) use engine::probe;

#[cfg(not(feature = "network"))]
pub(crate) fn probe(
    _: &crate::model::probe::Graph,
    _shows_stderr: bool,
) -> Result<crate::model::probe::ProbeResults, crate::base::Error> {
    Err(crate::base::Error::without_network())
}

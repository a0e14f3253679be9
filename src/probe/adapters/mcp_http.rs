//! Diagnoses an HTTP endpoint that the MCP client could not use.
//! That client discards response headers.

use reqwest::{Method, header};

use super::Endpoint;
use crate::model::probe::Health;
use crate::probe::net::{self, Fault};
use crate::probe::oauth;

/// Requests the endpoint directly, to find a more specific fault than the MCP client's.
pub(super) async fn diagnose_endpoint(endpoint: &Endpoint) -> Option<Fault> {
    let ping = oauth::ping(endpoint.request(Method::POST, &endpoint.url)).send().await.ok()?;
    if ping.status().is_redirection() {
        return Some(net::unexpected(&ping, "mcp_http"));
    }
    let mut stream = endpoint
        .request(Method::GET, &endpoint.url)
        .header(header::ACCEPT, "text/event-stream")
        .send()
        .await
        .ok()?;
    let mut start = Vec::new();
    while start.len() < 1024 && stream.status().is_success() {
        start.extend(stream.chunk().await.ok()??);
        if crate::base::encoding::decode(&start)
            .lines()
            .any(|line| line.strip_prefix("event:").is_some_and(|name| name.trim() == "endpoint"))
        {
            let url = net::masked_url(endpoint.url.as_str());
            return Some(Fault::new(
                Health::Unhealthy,
                "mcp_sse",
                format!("{url} speaks the legacy HTTP+SSE transport, which is not supported"),
            ));
        }
    }
    None
}

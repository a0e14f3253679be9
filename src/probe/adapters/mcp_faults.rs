//! Maps the MCP client's errors to faults.

use reqwest::StatusCode;
use rmcp::service::{ClientInitializeError, ServiceError};
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

use crate::model::probe::Health;
use crate::probe::net::{self, Fault};

fn wrong_protocol(cause: impl std::fmt::Display) -> Fault {
    Fault::new(Health::Unhealthy, "mcp_protocol", format!("it does not speak MCP: {cause}"))
}

fn too_large() -> Fault {
    Fault::new(Health::Unknown, "mcp_limit", "its answer is too large, or has too many pages")
}

fn rpc(error: &rmcp::ErrorData) -> Fault {
    Fault::new(
        Health::Unhealthy,
        "mcp_rpc",
        format!("it answered error {}: {}", error.code.0, error.message),
    )
}

fn ended() -> Fault {
    Fault::new(Health::Unreachable, "mcp_process", "it ended without an answer")
}

pub(super) fn handshake_fault(error: ClientInitializeError, is_stdio: bool) -> Fault {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => {
            handshake_fault(*fallback, is_stdio)
        }
        ClientInitializeError::TransportError { error, .. } => transport_fault(&error),
        ClientInitializeError::ConnectionClosed(_) if is_stdio => ended(),
        ClientInitializeError::ConnectionClosed(_) => {
            Fault::new(Health::Unknown, "", "its answer broke off")
        }
        ClientInitializeError::JsonRpcError(error) => rpc(&error),
        ClientInitializeError::ResponseTooLarge { .. } => too_large(),
        error @ ClientInitializeError::NoCompatibleProtocolVersion { .. } => {
            Fault::new(Health::Unhealthy, "mcp_version", error.to_string())
        }
        other => wrong_protocol(other),
    }
}

pub(super) fn request_fault(error: ServiceError) -> Fault {
    match error {
        ServiceError::McpError(error) => rpc(&error),
        ServiceError::TransportSend(error) => transport_fault(&error),
        ServiceError::TransportClosed => Fault::new(Health::Unknown, "", "its answer broke off"),
        ServiceError::ResponseTooLarge { .. } | ServiceError::ListPaginationExceeded { .. } => {
            too_large()
        }
        other => wrong_protocol(other),
    }
}

fn status_fault(status: u16) -> Fault {
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST);
    let (state, code) = if net::is_refusal(status) {
        (Health::Misconfigured, "mcp_auth")
    } else {
        (Health::Unhealthy, "mcp_http")
    };
    Fault {
        http_status: Some(status.as_u16()),
        ..Fault::new(state, code, format!("it answered {status}"))
    }
}

/// Only a 401, since a new token would not fix a 403.
pub(super) fn is_refused_token(fault: &Fault) -> bool {
    fault.http_status == Some(StatusCode::UNAUTHORIZED.as_u16())
}

fn transport_fault(error: &DynamicTransportError) -> Fault {
    let Some(error) = error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() else {
        return ended();
    };
    match error {
        StreamableHttpError::Client(error) => net::transport_fault(error),
        StreamableHttpError::AuthRequired(_) => status_fault(401),
        StreamableHttpError::InsufficientScope(_) => status_fault(403),
        StreamableHttpError::HttpStatus(error) => status_fault(error.status),
        StreamableHttpError::ResponseBodyTooLarge { .. } => too_large(),
        StreamableHttpError::Sse(_) | StreamableHttpError::UnexpectedEndOfStream => Fault::new(
            Health::Unknown,
            "mcp_limit",
            format!("its stream gave no whole answer: {}", net::causes(error)),
        ),
        // The client reports some HTTP statuses only in the error text.
        StreamableHttpError::UnexpectedServerResponse(words) => {
            let status = words.strip_prefix("HTTP ").and_then(|rest| rest.get(..3)?.parse().ok());
            status.map_or_else(|| wrong_protocol("its answer is not JSON-RPC"), status_fault)
        }
        other => wrong_protocol(net::causes(other)),
    }
}

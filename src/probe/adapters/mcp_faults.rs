//! The state for each error of the MCP client.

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
    Fault::new(Health::Unknown, "mcp_limit", "its answer is over the limit of size or of pages")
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

pub(super) fn of_handshake(error: ClientInitializeError, is_stdio: bool) -> Fault {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => {
            of_handshake(*fallback, is_stdio)
        }
        ClientInitializeError::TransportError { error, .. } => of_transport(&error),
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

pub(super) fn of_request(error: ServiceError) -> Fault {
    match error {
        ServiceError::McpError(error) => rpc(&error),
        ServiceError::TransportSend(error) => of_transport(&error),
        ServiceError::TransportClosed => Fault::new(Health::Unknown, "", "its answer broke off"),
        ServiceError::ResponseTooLarge { .. } | ServiceError::ListPaginationExceeded { .. } => {
            too_large()
        }
        other => wrong_protocol(other),
    }
}

fn of_status(status: u16) -> Fault {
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

/// A 403 would come with a new token too.
pub(super) fn is_refused_token(fault: &Fault) -> bool {
    fault.http_status == Some(StatusCode::UNAUTHORIZED.as_u16())
}

fn of_transport(error: &DynamicTransportError) -> Fault {
    let Some(error) = error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() else {
        return ended();
    };
    match error {
        StreamableHttpError::Client(error) => net::transport_fault(error),
        StreamableHttpError::AuthRequired(_) => of_status(401),
        StreamableHttpError::InsufficientScope(_) => of_status(403),
        StreamableHttpError::HttpStatus(error) => of_status(error.status),
        StreamableHttpError::ResponseBodyTooLarge { .. } => too_large(),
        StreamableHttpError::Sse(_) | StreamableHttpError::UnexpectedEndOfStream => Fault::new(
            Health::Unknown,
            "mcp_limit",
            format!("its stream gave no whole answer: {}", net::causes(error)),
        ),
        // The client gives some statuses only in words.
        StreamableHttpError::UnexpectedServerResponse(words) => {
            let status = words.strip_prefix("HTTP ").and_then(|rest| rest.get(..3)?.parse().ok());
            status.map_or_else(|| wrong_protocol("its answer is not JSON-RPC"), of_status)
        }
        other => wrong_protocol(net::causes(other)),
    }
}

//! MCP over stdio and streamable HTTP, with `server/discover` or the older `initialize`.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::{Either, LocalBoxFuture, select};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ClientConfig, Implementation, ProtocolVersion, Tool,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use tokio_util::io::InspectReader;

use super::mcp_faults::{handshake_fault, is_refused_token, request_fault};
use super::mcp_http::diagnose_endpoint;
use super::stdio::{Launch, Server};
use super::{Adapter, Checking, Endpoint, Setting, not_reached, raise_handshake_fault, require};
use crate::model::probe::{Dimension, Health, target};
use crate::probe::net::{self, Fault};
use crate::probe::oauth::Authority;

const LARGEST_ANSWER: usize = 1 << 20;
const MOST_PAGES: usize = 100;

/// The fraction of the timeout after which `initialize` is tried too, if `server/discover` gets no
/// answer. The server may just be slow to start, so the first attempt continues.
const LEGACY_FALLBACK_AFTER: f64 = 0.6;

enum Transport<'a> {
    Stdio(Launch<'a>),
    Http(Box<Endpoint>, Option<Authority<'a>>),
}

struct Session {
    client: RunningService<RoleClient, ClientConfig>,
    server: Option<Server>,
}

pub(super) struct Mcp<'a> {
    transport: Transport<'a>,
    wanted: target::Mcp,
    first_answer_timeout: Duration,
    session: Result<Session, Fault>,
    tools: Option<Vec<Tool>>,
    /// Whether a stdio server has printed anything.
    has_written: Arc<AtomicBool>,
}

impl<'a> Mcp<'a> {
    pub fn new(setting: Setting<'a>) -> Result<Self, Fault> {
        let transport = match setting.target.stdio() {
            Some(stdio) => Transport::Stdio(Launch::new(stdio, setting.net)?),
            None => Transport::Http(
                Box::new(Endpoint::new(&setting)?),
                Authority::of(setting.target, setting.net)?,
            ),
        };
        let wanted = setting.target.mcp.clone().unwrap_or_default();
        Ok(Self {
            transport,
            wanted,
            first_answer_timeout: setting.first_answer_timeout,
            session: Err(not_reached()),
            tools: None,
            has_written: Arc::default(),
        })
    }

    async fn connect(
        &self,
        lifecycle: ClientLifecycleMode,
        old_version: ProtocolVersion,
    ) -> Result<Session, Fault> {
        let mut client = ClientConfig::default();
        client.client_info = Implementation::new("health", env!("CARGO_PKG_VERSION"));
        client.protocol_version = old_version;
        let (client, server) = match &self.transport {
            Transport::Stdio(launch) => {
                let (server, output, input) = launch.start()?;
                let has_written = self.has_written.clone();
                let output = InspectReader::new(output, move |bytes| {
                    has_written.fetch_or(!bytes.is_empty(), Relaxed);
                });
                let transport = AsyncRwTransport::new_client(output, input)
                    .with_max_line_length(LARGEST_ANSWER);
                (client.serve_with_lifecycle(transport, lifecycle).await, Some(server))
            }
            Transport::Http(endpoint, _) => {
                let mut config =
                    StreamableHttpClientTransportConfig::with_uri(endpoint.url.as_str());
                config = config
                    .max_sse_event_size(LARGEST_ANSWER)
                    .max_json_response_size(LARGEST_ANSWER);
                config.auth_header.clone_from(&endpoint.token);
                (
                    client
                        .serve_with_lifecycle(
                            StreamableHttpClientTransport::with_client(
                                endpoint.client.clone(),
                                config,
                            ),
                            lifecycle,
                        )
                        .await,
                    None,
                )
            }
        };
        Ok(Session {
            client: client.map_err(|error| handshake_fault(error, server.is_some()))?,
            server,
        })
    }

    /// If the server rejects a stored token, renews it and retries once.
    async fn handshake(&mut self) -> Result<Session, Fault> {
        let mut stored = None;
        if let Transport::Http(endpoint, Some(authority)) = &mut self.transport {
            let token = authority.access_token(None).await?;
            stored = token.was_stored.then(|| token.text.clone());
            endpoint.token = Some(token.text);
        }
        match (self.open_session().await, &mut self.transport) {
            (Err(fault), Transport::Http(endpoint, Some(authority)))
                if stored.is_some() && is_refused_token(&fault) =>
            {
                endpoint.token = Some(authority.access_token(stored.as_deref()).await?.text);
                self.open_session().await
            }
            (session, _) => session,
        }
    }

    async fn open_session(&self) -> Result<Session, Fault> {
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let old = ProtocolVersion::V_2025_11_25;
        if !self.wanted.protocol_version.is_empty() {
            let pinned: ProtocolVersion =
                serde_json::from_value(self.wanted.protocol_version.clone().into()).unwrap_or(old);
            let lifecycle = if preferred_versions.contains(&pinned) {
                ClientLifecycleMode::Discover { preferred_versions }
            } else {
                ClientLifecycleMode::Initialize
            };
            let session = self.connect(lifecycle, pinned.clone()).await?;
            let spoken = session
                .client
                .peer_info()
                .map(|server| server.protocol_version.clone())
                .filter(|spoken| *spoken != pinned);
            return spoken.map_or(Ok(session), |spoken| {
                Err(Fault::new(
                    Health::Unhealthy,
                    "mcp_version",
                    format!("it speaks {spoken}, and not {pinned}"),
                ))
            });
        }
        let connect_legacy = || self.connect(ClientLifecycleMode::Initialize, old.clone());
        let negotiated = pin!(self.connect(
            ClientLifecycleMode::Auto { preferred_versions, legacy_version: None },
            old.clone()
        ));
        let delayed_legacy = pin!(async {
            tokio::time::sleep(self.first_answer_timeout.mul_f64(LEGACY_FALLBACK_AFTER)).await;
            connect_legacy().await
        });
        match select(negotiated, delayed_legacy).await {
            // Some older servers exit on an unknown first request, or reject it in a non-standard
            // way.
            Either::Left((Err(fault), _))
                if matches!(
                    fault.code,
                    Some("mcp_process" | "mcp_http" | "mcp_protocol" | "mcp_version")
                ) =>
            {
                connect_legacy().await
            }
            Either::Left((result, _)) | Either::Right((result @ Ok(_), _)) => result,
            Either::Right((Err(_), first)) => first.await,
        }
    }

    fn client(&self) -> Result<&RunningService<RoleClient, ClientConfig>, Fault> {
        self.session.as_ref().map(|session| &session.client).map_err(Fault::clone)
    }

    async fn tools(&mut self) -> Result<&[Tool], Fault> {
        let client = self.client()?;
        if self.tools.is_none()
            && client.peer_info().is_some_and(|server| server.capabilities.tools.is_some())
        {
            self.tools = Some(
                client
                    .list_all_tools_with_max_pages(MOST_PAGES)
                    .await
                    .map_err(request_fault)?
                    .items,
            );
        }
        Ok(self.tools.as_deref().unwrap_or_default())
    }

    async fn check_capabilities(&mut self) -> Result<(), Fault> {
        let tools: Vec<String> =
            self.tools().await?.iter().map(|tool| tool.name.to_string()).collect();
        let client = self.client()?;
        let wanted = &self.wanted;
        let offers =
            client.peer_info().map(|server| server.capabilities.clone()).unwrap_or_default();
        let mut resources = Vec::new();
        let mut prompts = Vec::new();
        if offers.resources.is_some() && !wanted.required_resources.is_empty() {
            resources.extend(
                client
                    .list_all_resources_with_max_pages(MOST_PAGES)
                    .await
                    .map_err(request_fault)?
                    .items
                    .into_iter()
                    .map(|resource| resource.uri),
            );
        }
        if offers.prompts.is_some() && !wanted.required_prompts.is_empty() {
            prompts.extend(
                client
                    .list_all_prompts_with_max_pages(MOST_PAGES)
                    .await
                    .map_err(request_fault)?
                    .items
                    .into_iter()
                    .map(|prompt| prompt.name),
            );
        }
        require("tool", &wanted.required_tools, &tools, Health::Unhealthy, "mcp_required")?;
        require(
            "resource",
            &wanted.required_resources,
            &resources,
            Health::Unhealthy,
            "mcp_required",
        )?;
        require("prompt", &wanted.required_prompts, &prompts, Health::Unhealthy, "mcp_required")?;
        require("tool", &wanted.optional_tools, &tools, Health::Degraded, "mcp_optional")
    }

    async fn call_tool(&mut self) -> Result<(), Fault> {
        let call = self.wanted.functional.clone().ok_or_else(not_reached)?;
        let tool = self.tools().await?.iter().find(|tool| tool.name == call.tool);
        let tool = tool.ok_or_else(|| {
            Fault::new(
                Health::Unhealthy,
                "mcp_required",
                format!("it lacks the tool {}", call.tool),
            )
        })?;
        if !tool.annotations.as_ref().is_some_and(|hints| {
            hints.read_only_hint == Some(true) && hints.destructive_hint != Some(true)
        }) {
            return Err(Fault::new(
                Health::Misconfigured,
                "mcp_unsafe",
                format!("{} is not annotated as read-only, and was not called", call.tool),
            ));
        }
        let request = CallToolRequestParams::new(call.tool.clone())
            .with_arguments(call.arguments().unwrap_or_default());
        match self.client()?.call_tool_once(request).await.map_err(request_fault)? {
            CallToolResponse::Complete(result) if result.is_error != Some(true) => Ok(()),
            CallToolResponse::Complete(_) => Err(Fault::new(
                Health::Unhealthy,
                "mcp_functional",
                format!("{} answered with an error", call.tool),
            )),
            _ => Err(Fault::new(
                Health::Unknown,
                "mcp_input",
                format!("{} wants more input or more time", call.tool),
            )),
        }
    }
}

impl Adapter for Mcp<'_> {
    fn check(&mut self, dimension: Dimension) -> Checking<'_> {
        Box::pin(async move {
            if dimension == Dimension::Reachability {
                self.session = match self.handshake().await {
                    Err(fault)
                        if fault.status == Health::Unreachable
                            || matches!(
                                fault.code,
                                Some("mcp_process" | "mcp_login" | "mcp_oauth")
                            ) =>
                    {
                        return Err(fault);
                    }
                    session => session,
                };
                return Ok(());
            }
            raise_handshake_fault(dimension, &self.session)?;
            match dimension {
                Dimension::Capability => self.check_capabilities().await,
                Dimension::Functional => self.call_tool().await,
                _ => Ok(()),
            }
        })
    }

    fn has_begun_to_answer(&self) -> bool {
        self.session.is_ok() || self.has_written.load(Relaxed)
    }

    fn explain<'f>(&'f self, fault: &'f mut Fault) -> LocalBoxFuture<'f, ()> {
        Box::pin(async move {
            let endpoint = match &self.transport {
                Transport::Stdio(launch) => {
                    return fault.message.extend(launch.stderr_tail().await);
                }
                Transport::Http(endpoint, _) => endpoint,
            };
            let url = net::masked_url(endpoint.url.as_str());
            if let Some(rest) = fault
                .message
                .strip_prefix("it ")
                .filter(|_| matches!(fault.code, Some("mcp_http" | "mcp_auth" | "mcp_protocol")))
            {
                fault.message = format!("{url} {rest}");
            }
            if self.session.is_err()
                && matches!(fault.code, Some("mcp_http" | "mcp_protocol"))
                && let Ok(Some(specific)) =
                    tokio::time::timeout(Duration::from_secs(1), diagnose_endpoint(endpoint)).await
            {
                *fault = specific;
            }
        })
    }

    fn close(&mut self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {
            let Ok(mut session) = std::mem::replace(&mut self.session, Err(not_reached())) else {
                return;
            };
            // Kill the server before closing its stdin: once it exits, its children cannot be
            // found.
            if let Some(server) = session.server.take() {
                server.end().await;
            }
            let _ = session.client.close_with_timeout(Duration::from_millis(500)).await;
        })
    }
}

//! A target, as AgentHealth's configuration writes it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Dimension;

/// Something to probe, or with `ref` a target that is declared elsewhere in the file.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Target {
    pub id: Option<String>,
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Option<TargetKind>,
    pub endpoint: String,
    /// Whether its failure makes the target above it unhealthy: true.
    pub critical: Option<bool>,
    pub relationship: Option<Relationship>,
    pub checks: Option<Vec<Dimension>>,
    /// The limit for each try of each check: 5000.
    pub timeout_ms: Option<u64>,
    pub check_timeouts_ms: BTreeMap<Dimension, u64>,
    /// The limit for all of its own checks together.
    pub budget_ms: Option<u64>,
    /// Further tries while it is unreachable, up to 3.
    pub retries: u8,
    pub retry_delay_ms: Option<u64>,
    pub thresholds: LatencyThreshold,
    pub auth: Option<Auth>,
    pub http: Option<Http>,
    pub agent: Option<Agent>,
    pub mcp: Option<Mcp>,
    pub a2a: Option<A2a>,
    pub dependencies: Vec<Target>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum TargetKind {
    #[default]
    Http,
    Api,
    Gateway,
    Router,
    Agent,
    MultiAgent,
    Mcp,
    A2a,
}

/// A label, which changes no result.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum Relationship {
    Supporting,
    Downstream,
    Path,
    Gateway,
    Router,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct LatencyThreshold {
    pub latency_ms: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Auth {
    /// The variable that holds a bearer token.
    pub bearer_env: String,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Http {
    pub method: Method,
    /// By default any 2xx.
    pub expected_status: Vec<u16>,
    /// Headers that the response must have.
    pub headers: BTreeMap<String, String>,
    pub body_contains: String,
    pub max_body_bytes: Option<usize>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum Method {
    #[default]
    Get,
    Head,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Agent {
    pub required_capabilities: Vec<String>,
    pub optional_capabilities: Vec<String>,
    pub functional: Option<AgentTask>,
}

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct AgentTask {
    pub safe: bool,
    pub text: String,
    /// The agent that this one has to reach for the task.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub downstream: String,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, default)]
pub(crate) struct A2a {
    pub card_url: String,
    /// `1.0` or `0.3.0`. By default, the newer one that the card offers.
    pub protocol_version: String,
    pub required_skills: Vec<String>,
    pub optional_skills: Vec<String>,
    pub required_capabilities: Vec<String>,
    pub functional: Option<A2aMessage>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct A2aMessage {
    pub safe: bool,
    pub text: String,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Mcp {
    /// `http` or `stdio`.
    pub transport: String,
    pub stdio: Option<Stdio>,
    /// By default, the newest that the server speaks.
    pub protocol_version: String,
    pub required_tools: Vec<String>,
    pub optional_tools: Vec<String>,
    pub required_resources: Vec<String>,
    pub required_prompts: Vec<String>,
    pub functional: Option<ToolCall>,
    pub oauth: Option<OAuth>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Stdio {
    pub command: String,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub directory: PathBuf,
    /// For each variable of the server, the name of ours that gives its value.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct ToolCall {
    pub tool: String,
    pub safe: bool,
    /// A JSON object, as a text.
    pub arguments_json: Option<String>,
}

impl ToolCall {
    pub fn arguments(
        &self,
    ) -> Result<serde_json::Map<String, serde_json::Value>, serde_json::Error> {
        serde_json::from_str(
            self.arguments_json.as_deref().filter(|text| !text.is_empty()).unwrap_or("{}"),
        )
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct OAuth {
    pub issuer: String,
    pub client_id: String,
    pub grant: Grant,
    pub client_secret_env: Option<String>,
    pub refresh_token_env: Option<String>,
    pub token_file: Option<PathBuf>,
    #[serde(default)]
    pub scopes: Vec<String>,
    /// For `login`. By default any free one.
    #[serde(default)]
    pub redirect_port: u16,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Grant {
    AuthorizationCode,
    ClientCredentials,
    RefreshToken,
}

impl Target {
    pub fn kind(&self) -> TargetKind {
        self.kind.unwrap_or_default()
    }

    pub fn stdio(&self) -> Option<&Stdio> {
        self.mcp.as_ref()?.stdio.as_ref()
    }

    pub fn oauth(&self) -> Option<&OAuth> {
        self.mcp.as_ref()?.oauth.as_ref()
    }

    /// If it has a functional test, whether that is declared safe.
    pub fn functional_is_safe(&self) -> Option<bool> {
        let agent_is_safe =
            self.agent.as_ref().and_then(|section| Some(section.functional.as_ref()?.safe));
        let a2a_is_safe =
            self.a2a.as_ref().and_then(|section| Some(section.functional.as_ref()?.safe));
        agent_is_safe
            .or(a2a_is_safe)
            .or(self.mcp.as_ref().and_then(|section| Some(section.functional.as_ref()?.safe)))
    }

    pub fn is_plain_http(&self) -> bool {
        matches!(
            self.kind(),
            TargetKind::Http | TargetKind::Api | TargetKind::Gateway | TargetKind::Router
        )
    }

    pub fn wants(&self, dimension: Dimension) -> bool {
        match (&self.checks, dimension) {
            (Some(checks), _) => checks.contains(&dimension),
            (None, Dimension::Capability) => !self.is_plain_http(),
            (None, Dimension::Functional) => self.functional_is_safe() == Some(true),
            (None, Dimension::Dependency) => {
                matches!(self.kind(), TargetKind::Agent | TargetKind::MultiAgent)
            }
            (None, _) => true,
        }
    }
}

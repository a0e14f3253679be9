//! AgentHealth's result format, and how a target's state follows from its dependencies.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::graph::{Edge, Graph};
use super::target::{Relationship, TargetKind};

/// Ordered from best to worst. The discriminant is the exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum Health {
    Healthy,
    Degraded,
    Unhealthy,
    Unreachable,
    Misconfigured,
    Unknown,
}

impl Health {
    /// The state that a dependency in this state contributes to its dependent.
    pub fn as_dependency(self, critical: bool) -> Self {
        match self {
            Self::Healthy | Self::Degraded => self,
            _ if !critical => Self::Degraded,
            Self::Unknown => Self::Unknown,
            _ => Self::Unhealthy,
        }
    }
}

/// In the order in which they are checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum Dimension {
    Configuration,
    Reachability,
    Authentication,
    Protocol,
    Capability,
    Functional,
    Latency,
    Dependency,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct DimensionResult {
    pub status: Health,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<&'static str>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The status code of an HTTP response that failed the check.
    #[serde(skip)]
    pub http_status: Option<u16>,
}

impl DimensionResult {
    pub fn plain(status: Health) -> Self {
        Self { status, code: None, message: String::new(), http_status: None }
    }

    pub fn advice(&self) -> &'static str {
        match (self.code.unwrap_or_default(), self.status) {
            ("mcp_login", _) => "run `health login FILE TARGET`",
            ("mcp_process", _) => {
                "run the server's command by hand, and check `stdio.command`, `directory` and `env`"
            }
            ("mcp_issuer", _) => {
                "probe it again once the issuer answers; the credential may well be good"
            }
            ("mcp_sse", _) => {
                "probe its streamable HTTP endpoint, which is often /mcp, or update the server"
            }
            ("tls_issuer", _) => {
                "if that authority is your own, name its PEM file in SSL_CERT_FILE"
            }
            ("tls_certificate", _) => {
                "give the server a new certificate, or probe it by the name in the one that it has"
            }
            _ if self.message.contains("redirects are not followed") => {
                "if that address is the right one, make it the endpoint"
            }
            ("mcp_unsafe", _) => "choose a tool that is annotated as read-only and not destructive",
            ("a2a_origin", _) => "probe the agent at the address in its card, or correct the card",
            ("mcp_version" | "a2a_version", _) => "change `protocol_version`, or update the server",
            (code, _) if code.ends_with("auth") => {
                "check the credential: that it is set, current, and meant for this target"
            }
            (code, _) if code.ends_with("_required") || code.ends_with("_optional") => {
                "deploy what is missing, or take it out of the configuration"
            }
            (_, Health::Unreachable) => {
                "check that it is running, and the address, the network and the certificate"
            }
            (_, Health::Misconfigured) => "correct the target's settings",
            (_, Health::Unhealthy) => {
                "check that the endpoint is the right one, and then the service's own log"
            }
            (_, Health::Degraded) => "look at its load, or raise `thresholds.latency_ms`",
            _ => "probe it again; if this stays, look at the size and the speed of its answers",
        }
    }
}

/// The results of a target's own checks, without its dependencies.
#[derive(Debug, Clone, Default)]
pub(crate) struct OwnChecks {
    pub checks: BTreeMap<Dimension, DimensionResult>,
    pub latency_ms: Option<f64>,
    /// The target's name. Secrets are masked here and in `endpoint`.
    pub name: String,
    pub endpoint: String,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct TargetName {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: TargetKind,
    #[serde(skip)]
    pub endpoint: String,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct ProbeResult {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relationship: Option<Relationship>,
    /// `None` for a critical top-level target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub critical: Option<bool>,
    pub target: TargetName,
    pub status: Health,
    pub latency_ms: Option<f64>,
    pub checks: BTreeMap<Dimension, DimensionResult>,
    pub dependencies: Vec<ProbeResult>,
}

impl ProbeResult {
    fn of(graph: &Graph, checked: &[OwnChecks], edge: &Edge) -> Self {
        let node = &graph.nodes[edge.to];
        let result = &checked[edge.to];
        let dependencies: Vec<Self> =
            node.edges.iter().map(|edge| Self::of(graph, checked, edge)).collect();
        let worst_dependency =
            dependencies.iter().map(Self::contribution).max().unwrap_or(Health::Healthy);
        let mut checks = result.checks.clone();
        let status = checks.values().map(|check| check.status).max().unwrap_or(Health::Unknown);
        if node.target.wants(Dimension::Dependency) {
            checks.insert(Dimension::Dependency, DimensionResult::plain(worst_dependency));
        }
        Self {
            relationship: edge.relationship,
            critical: Some(edge.critical),
            target: TargetName {
                id: node.target.id.clone(),
                name: result.name.clone(),
                kind: node.target.kind(),
                endpoint: result.endpoint.clone(),
            },
            status: status.max(worst_dependency),
            latency_ms: result.latency_ms,
            checks,
            dependencies,
        }
    }

    pub fn contribution(&self) -> Health {
        self.status.as_dependency(self.critical != Some(false))
    }

    /// The target's own checks that are not healthy.
    pub fn faults(&self) -> impl Iterator<Item = (Dimension, &DimensionResult)> {
        let faults = self.checks.iter().filter(|(dimension, check)| {
            **dimension != Dimension::Dependency && check.status != Health::Healthy
        });
        faults.map(|(dimension, check)| (*dimension, check))
    }

    /// This result and those of all its dependencies, each with its path of target names.
    pub fn flattened(&self) -> Vec<(String, &Self)> {
        let descendants = self
            .dependencies
            .iter()
            .flat_map(Self::flattened)
            .map(|(path, result)| (format!("{} > {path}", self.target.name), result));
        std::iter::once((self.target.name.clone(), self)).chain(descendants).collect()
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct ProbeResults {
    pub results: Vec<ProbeResult>,
}

impl ProbeResults {
    /// `checked` has an entry for each node of the graph.
    pub fn of(graph: &Graph, checked: &[OwnChecks]) -> Self {
        let root = |edge: &Edge| ProbeResult {
            critical: (!edge.critical).then_some(false),
            ..ProbeResult::of(graph, checked, edge)
        };
        Self { results: graph.roots.iter().map(root).collect() }
    }

    pub fn worst(&self) -> Health {
        let counted = self.results.iter().map(|result| {
            if result.critical == Some(false) { result.contribution() } else { result.status }
        });
        counted.max().unwrap_or(Health::Healthy)
    }
}

impl Serialize for ProbeResults {
    fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Document<'a> {
            spec_version: &'static str,
            #[serde(flatten)]
            only: Option<&'a ProbeResult>,
            #[serde(skip_serializing_if = "Option::is_none")]
            results: Option<&'a [ProbeResult]>,
        }

        let only = self.results.first().filter(|_| self.results.len() == 1);
        Document { spec_version: "v1", only, results: only.is_none().then_some(&self.results) }
            .serialize(output)
    }
}

//! Validates a target beyond what its types enforce.

use super::Dimension;
use super::target::{Grant, OAuth, Target, TargetKind};

impl Target {
    /// Returns the first invalid key, and the rule that it breaks.
    pub fn fault(&self) -> Option<(&'static str, &'static str)> {
        const VERSIONS: [&str; 6] =
            ["", "2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"];
        let http = self.http.clone().unwrap_or_default();
        let mcp = self.mcp.clone().unwrap_or_default();
        let agent = self.agent.clone().unwrap_or_default();
        let a2a = self.a2a.clone().unwrap_or_default();
        let mut timeouts = self.timeout_ms.iter().chain(self.check_timeouts_ms.values());
        let required = [
            &mcp.required_tools,
            &mcp.required_resources,
            &mcp.required_prompts,
            &a2a.required_skills,
            &a2a.required_capabilities,
            &agent.required_capabilities,
        ];
        let is_id = |id: &String| {
            (1..=64).contains(&id.len())
                && id.starts_with(|first: char| first.is_ascii_alphanumeric())
                && id.chars().all(|letter| letter.is_ascii_alphanumeric() || "_.-".contains(letter))
        };
        let has_credential_source = |oauth: &OAuth| match oauth.grant {
            Grant::AuthorizationCode => oauth.token_file.is_some(),
            Grant::ClientCredentials => oauth.client_secret_env.is_some(),
            Grant::RefreshToken => oauth.token_file.is_some() || oauth.refresh_token_env.is_some(),
        };
        let has_expectations = !http.expected_status.is_empty()
            || !http.headers.is_empty()
            || !http.body_contains.is_empty();
        let rules = [
            (!self.name.trim().is_empty(), "name", "is required"),
            (self.kind.is_some(), "type", "is required"),
            (!self.endpoint.trim().is_empty() || mcp.stdio.is_some(), "endpoint", "is required"),
            (
                self.id.as_ref().is_none_or(is_id),
                "id",
                "must be up to 64 letters, digits, and `_.-` after the first",
            ),
            (
                timeouts.all(|limit| (1..=300_000).contains(limit)),
                "timeout_ms",
                "must be from 1 to 300000",
            ),
            (
                self.budget_ms.is_none_or(|limit| (1..=60_000).contains(&limit)),
                "budget_ms",
                "must be from 1 to 60000",
            ),
            (self.retries <= 3, "retries", "must be from 0 to 3"),
            (
                self.retry_delay_ms.is_none_or(|delay| delay <= 60_000),
                "retry_delay_ms",
                "must be up to 60000",
            ),
            (
                self.thresholds.latency_ms.is_none_or(|limit| limit >= 0.0),
                "thresholds.latency_ms",
                "must be 0 or more",
            ),
            (
                self.http.is_none() || self.is_plain_http(),
                "http",
                "is for the types http, api, gateway and router",
            ),
            (
                self.agent.is_none()
                    || matches!(self.kind(), TargetKind::Agent | TargetKind::MultiAgent),
                "agent",
                "is for the types agent and multi-agent",
            ),
            (self.mcp.is_none() || self.kind() == TargetKind::Mcp, "mcp", "is for the type mcp"),
            (self.a2a.is_none() || self.kind() == TargetKind::A2a, "a2a", "is for the type a2a"),
            (
                self.functional_is_safe() != Some(false),
                "functional",
                "is run only with `safe: true`",
            ),
            (
                self.is_plain_http()
                    || self.wants(Dimension::Functional) == self.functional_is_safe().is_some(),
                "checks",
                "must have `functional` exactly if there is a functional test",
            ),
            (
                self.wants(Dimension::Capability) || required.iter().all(|list| list.is_empty()),
                "checks",
                "needs `capability` if a `required_*` list is set",
            ),
            (
                !has_expectations
                    || self.wants(Dimension::Protocol)
                    || self.wants(Dimension::Functional),
                "checks",
                "needs `protocol` or `functional` if `http` expects a status, a header or a body",
            ),
            (
                http.expected_status.iter().all(|status| (200..600).contains(status)),
                "http.expected_status",
                "must be from 200 to 599",
            ),
            (
                http.max_body_bytes.is_none_or(|limit| (1..=1 << 20).contains(&limit)),
                "http.max_body_bytes",
                "must be from 1 to 1048576",
            ),
            (
                ["", "1.0", "0.3", "0.3.0"].contains(&a2a.protocol_version.as_str()),
                "a2a.protocol_version",
                "must be 1.0 or 0.3.0",
            ),
            (
                VERSIONS.contains(&mcp.protocol_version.as_str()),
                "mcp.protocol_version",
                "must be 2024-11-05, 2025-03-26, 2025-06-18, 2025-11-25 or 2026-07-28",
            ),
            (
                ["", "http", "stdio"].contains(&mcp.transport.as_str()),
                "mcp.transport",
                "must be http or stdio",
            ),
            (
                mcp.transport.is_empty() || (mcp.transport == "stdio") == mcp.stdio.is_some(),
                "mcp.stdio",
                "goes with `transport: stdio`",
            ),
            (
                mcp.functional.as_ref().is_none_or(|call| call.arguments().is_ok()),
                "mcp.functional.arguments_json",
                "must hold a JSON object",
            ),
            (
                u8::from(self.auth.is_some())
                    + u8::from(mcp.oauth.is_some())
                    + u8::from(mcp.stdio.is_some())
                    <= 1,
                "auth",
                "only one of `auth`, `mcp.oauth` and `mcp.stdio` may be given",
            ),
            (
                mcp.oauth.as_ref().is_none_or(has_credential_source),
                "mcp.oauth",
                "its grant needs `token_file`, `client_secret_env` or `refresh_token_env`",
            ),
        ];
        rules.into_iter().find(|(holds, ..)| !holds).map(|(_, key, rule)| (key, rule))
    }
}

//! Fetches issuer and protected-resource metadata from the URLs in MCP's authorization spec.

use oauth2::Scope;
use reqwest::{RequestBuilder, Response, StatusCode, Url, header};
use serde_json::{Value, json};

use super::{Authority, LARGEST_ANSWER, is_same, refused};
use crate::base::text;
use crate::model::probe::Health;
use crate::probe::net::{self, Fault};

/// The parameters of a token request for the target.
pub(super) struct Needs {
    pub resource: String,
    pub scopes: Vec<Scope>,
}

/// A minimal MCP request with no side effects.
pub(in crate::probe) fn ping(post: RequestBuilder) -> RequestBuilder {
    post.header(header::ACCEPT, "application/json, text/event-stream")
        .json(&json!({"jsonrpc": "2.0", "id": 0, "method": "ping"}))
}

/// Reports an issuer that is down or busy as unreachable, since that says nothing about the
/// credential.
pub(super) fn require_working(response: &Response) -> Result<(), Fault> {
    let status = response.status();
    if status.is_server_error()
        || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT)
    {
        return Err(Fault::new(
            Health::Unreachable,
            "mcp_issuer",
            format!("the issuer is not available: {}", net::answered(response)),
        ));
    }
    Ok(())
}

/// Substitutes the path of `base` for `{}` in each template, and drops duplicates.
fn metadata_urls(base: &Url, templates: &[&str]) -> Vec<Url> {
    let mut urls = Vec::new();
    for template in templates {
        let mut url = base.clone();
        url.set_path(&template.replace("{}", base.path().trim_end_matches('/')));
        url.set_query(None);
        if !urls.contains(&url) {
            urls.push(url);
        }
    }
    urls
}

impl Authority<'_> {
    async fn document(&self, url: &Url) -> Result<Option<Value>, Fault> {
        let response = net::send(self.net.client(url)?.get(url.clone())).await?;
        require_working(&response)?;
        let is_there = response.status().is_success();
        let document =
            serde_json::from_slice(&net::body(response, LARGEST_ANSWER, "mcp_limit").await?).ok();
        Ok(document.filter(|document: &Value| is_there && document.is_object()))
    }

    pub(super) async fn issuer_metadata(&self) -> Result<Value, Fault> {
        let templates = [
            "/.well-known/oauth-authorization-server{}",
            "/.well-known/openid-configuration{}",
            "{}/.well-known/openid-configuration",
        ];
        let urls = metadata_urls(&self.issuer, &templates);
        let mut first_fault = None;
        let is_for_issuer = |document: &Value| {
            document["issuer"].as_str().is_some_and(|issuer| is_same(issuer, self.issuer.as_str()))
        };
        for url in &urls {
            match self.document(url).await {
                Ok(Some(document)) if is_for_issuer(&document) => return Ok(document),
                Ok(_) => {}
                Err(fault) => drop(first_fault.get_or_insert(fault)),
            }
        }
        let tried = text::joined(urls.iter().map(|url| net::masked_url(url.as_str())), ", ");
        Err(first_fault.unwrap_or_else(|| {
            refused(format!("the issuer has no metadata with a matching `issuer` at {tried}"))
        }))
    }

    /// The parameters `resource_metadata` and `scope` of the target's answer to a request with no token.
    async fn challenge(&self) -> Option<[Option<String>; 2]> {
        let response = ping(self.net.client(&self.resource).ok()?.post(self.resource.clone()))
            .send()
            .await
            .ok()?;
        let headers = response
            .headers()
            .get_all(header::WWW_AUTHENTICATE)
            .iter()
            .filter_map(|value| value.to_str().ok());
        let mut challenges =
            headers.flat_map(|value| http_auth::ChallengeParser::new(value).map_while(Result::ok));
        let bearer =
            challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
        let parameter = |name| {
            bearer
                .params
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
                .map(|(_, value)| value.to_unescaped())
        };
        Some(["resource_metadata", "scope"].map(parameter))
    }

    /// Accepts metadata only if its `resource` is the target's URL or a parent of it.
    async fn resource_metadata(&self, named: Option<String>) -> Option<Value> {
        let named = named.and_then(|url| self.resource.join(&url).ok());
        let named = named.filter(|url| {
            url.origin() == self.resource.origin()
                || (url.scheme(), self.resource.scheme()) == ("https", "https")
        });
        let folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
        let covers = |url: Url| {
            url.origin() == self.resource.origin()
                && folder(&self.resource).starts_with(&folder(&url))
        };
        let usual = metadata_urls(
            &self.resource,
            &["/.well-known/oauth-protected-resource{}", "/.well-known/oauth-protected-resource"],
        );
        for url in named.into_iter().chain(usual) {
            let document = self.document(&url).await.ok().flatten();
            let fits = |document: &Value| {
                document["resource"]
                    .as_str()
                    .is_none_or(|resource| Url::parse(resource).is_ok_and(covers))
            };
            if let Some(document) = document.filter(fits) {
                return Some(document);
            }
        }
        None
    }

    /// Takes the scopes from the configuration, or else the target's challenge, or else its
    /// metadata.
    pub(super) async fn needs(&self) -> Needs {
        let [metadata_url, asked] = self.challenge().await.unwrap_or_default();
        let metadata = self.resource_metadata(metadata_url).await.unwrap_or_default();
        let asked =
            asked.iter().flat_map(|scopes| scopes.split_whitespace()).map(str::to_owned).collect();
        let supported =
            serde_json::from_value(metadata["scopes_supported"].clone()).unwrap_or_default();
        let scopes = [self.wanted.scopes.clone(), asked, supported]
            .into_iter()
            .find(|scopes| !scopes.is_empty());
        Needs {
            resource: metadata["resource"].as_str().unwrap_or(self.resource.as_str()).to_owned(),
            scopes: scopes.into_iter().flatten().map(Scope::new).collect(),
        }
    }
}

//! The metadata of an issuer and of a protected target, from the places that MCP's authorization spec lists.

use oauth2::Scope;
use reqwest::{RequestBuilder, Response, StatusCode, Url, header};
use serde_json::{Value, json};

use super::{Authority, LARGEST_ANSWER, is_same, refused};
use crate::base::text;
use crate::model::probe::Health;
use crate::probe::net::{self, Fault};

/// What a token for the target has to be asked for with.
pub(super) struct Needs {
    pub resource: String,
    pub scopes: Vec<Scope>,
}

/// The least MCP request, which changes nothing.
pub(in crate::probe) fn ping(post: RequestBuilder) -> RequestBuilder {
    post.header(header::ACCEPT, "application/json, text/event-stream")
        .json(&json!({"jsonrpc": "2.0", "id": 0, "method": "ping"}))
}

/// An issuer that is down or busy says nothing of the credential.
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

/// `{}` in each template stands for the path of `base`. One that comes out twice is given once.
fn places(base: &Url, templates: &[&str]) -> Vec<Url> {
    let mut places = Vec::new();
    for template in templates {
        let mut url = base.clone();
        url.set_path(&template.replace("{}", base.path().trim_end_matches('/')));
        url.set_query(None);
        if !places.contains(&url) {
            places.push(url);
        }
    }
    places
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
        let places = places(&self.issuer, &templates);
        let mut first_fault = None;
        let is_own = |document: &Value| {
            document["issuer"].as_str().is_some_and(|issuer| is_same(issuer, self.issuer.as_str()))
        };
        for place in &places {
            match self.document(place).await {
                Ok(Some(document)) if is_own(&document) => return Ok(document),
                Ok(_) => {}
                Err(fault) => drop(first_fault.get_or_insert(fault)),
            }
        }
        let tried = text::joined(places.iter().map(|place| net::masked_url(place.as_str())), ", ");
        Err(first_fault.unwrap_or_else(|| {
            refused(format!("the issuer has no metadata in its own name at {tried}"))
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

    /// Metadata counts if its `resource` is the target, or lies above it.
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
        let usual = places(
            &self.resource,
            &["/.well-known/oauth-protected-resource{}", "/.well-known/oauth-protected-resource"],
        );
        for place in named.into_iter().chain(usual) {
            let document = self.document(&place).await.ok().flatten();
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

    /// The scopes are those of the configuration, or else of the target's challenge, or else of its metadata.
    pub(super) async fn needs(&self) -> Needs {
        let [place, asked] = self.challenge().await.unwrap_or_default();
        let metadata = self.resource_metadata(place).await.unwrap_or_default();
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

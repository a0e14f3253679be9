//! An adapter speaks one protocol. Each has a file, and a line in `for_target`.

mod a2a;
mod agent;
mod gateway;
mod http;
mod mcp;
mod mcp_faults;
mod mcp_http;
mod stdio;

use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use reqwest::{Client, Method, RequestBuilder, Response, Url};

use super::net::{self, Fault, Net};
use crate::base::text;
use crate::model::probe::target::{Target, TargetKind};
use crate::model::probe::{Dimension, Health};

pub(super) type Checking<'a> = LocalBoxFuture<'a, Result<(), Fault>>;

pub(super) trait Adapter {
    /// Called for reachability first, and for each later dimension only if the earlier ones passed.
    /// The future may be dropped at a deadline, and the call repeated.
    fn check(&mut self, dimension: Dimension) -> Checking<'_>;

    /// Whether the check that timed out had received part of a response.
    fn has_begun_to_answer(&self) -> bool;

    /// Adds details about the cause to `fault`. Takes at most a second.
    fn explain<'a>(&'a self, _fault: &'a mut Fault) -> LocalBoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn close(&mut self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

pub(super) struct Setting<'a> {
    pub target: &'a Target,
    pub net: &'a Net,
    /// The names of the target's direct dependencies.
    pub dependencies: Vec<&'a str>,
    /// How long the engine waits for the first answer.
    pub first_answer_timeout: Duration,
}

/// An error is the result of the configuration check.
pub(super) fn for_target<'a>(setting: Setting<'a>) -> Result<Box<dyn Adapter + 'a>, Fault> {
    if setting.target.is_plain_http() && setting.target.wants(Dimension::Capability) {
        return Err(Fault::new(
            Health::Misconfigured,
            "",
            "plain HTTP has no capabilities to check",
        ));
    }
    Ok(match setting.target.kind() {
        TargetKind::Http | TargetKind::Api => Box::new(http::Http::new(&setting)?),
        TargetKind::Gateway | TargetKind::Router => Box::new(gateway::Gateway::new(&setting)?),
        TargetKind::Agent | TargetKind::MultiAgent => Box::new(agent::Agent::new(setting)?),
        TargetKind::Mcp => Box::new(mcp::Mcp::new(setting)?),
        TargetKind::A2a => Box::new(a2a::A2a::new(&setting)?),
    })
}

/// A target's URL and bearer token. The token is sent only to that URL's origin.
struct Endpoint {
    url: Url,
    client: Client,
    token: Option<String>,
    /// Whether the last request received response headers.
    has_answer: bool,
}

impl Endpoint {
    fn new(setting: &Setting<'_>) -> Result<Self, Fault> {
        let url = setting.net.url(&setting.target.endpoint)?;
        let token = setting.target.auth.as_ref().map(|auth| {
            match setting.net.secret(&auth.bearer_env)?.trim() {
                token if token.contains(char::is_control) => Err(Fault::new(
                    Health::Misconfigured,
                    "",
                    format!("${} has a control character", auth.bearer_env),
                )),
                token => Ok(token.to_owned()),
            }
        });
        Ok(Self {
            client: setting.net.client(&url)?,
            url,
            token: token.transpose()?,
            has_answer: false,
        })
    }

    /// `url` must have the endpoint's origin.
    fn request(&self, method: Method, url: &Url) -> RequestBuilder {
        let request = self.client.request(method, url.clone());
        match self.token.as_ref().filter(|_| url.origin() == self.url.origin()) {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    async fn send(&mut self, request: RequestBuilder) -> Result<Response, Fault> {
        self.has_answer = false;
        let response = net::send(request).await?;
        self.has_answer = true;
        Ok(response)
    }
}

/// Fails if any of `wanted` is not `offered`. `what` names their kind, such as "tool".
fn require(
    what: &str,
    wanted: &[String],
    offered: &[impl AsRef<str>],
    status: Health,
    code: &'static str,
) -> Result<(), Fault> {
    let missing: Vec<&String> =
        wanted.iter().filter(|name| !offered.iter().any(|offer| offer.as_ref() == *name)).collect();
    match missing[..] {
        [] => Ok(()),
        _ => {
            Err(Fault::new(status, code, format!("it lacks the {what} {}", text::listed(&missing))))
        }
    }
}

/// Holds back a handshake fault until the check that it belongs to: authentication for credentials,
/// else a later one.
fn raise_handshake_fault<T>(dimension: Dimension, result: &Result<T, Fault>) -> Result<(), Fault> {
    match result {
        Err(fault) if fault.is_about_credentials() || dimension > Dimension::Authentication => {
            Err(fault.clone())
        }
        _ => Ok(()),
    }
}

fn not_reached() -> Fault {
    Fault::new(Health::Unknown, "", "it has not answered")
}

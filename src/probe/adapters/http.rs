//! HTTP and API: one request. The body is read only if the target has expectations for it.

use reqwest::{Method, Response};

use super::{Adapter, Checking, Endpoint, Setting, not_reached};
use crate::model::probe::{Dimension, Health, target};
use crate::probe::net::{self, Fault};
use crate::sys::names;

const USUAL_BODY_LIMIT: usize = 64 << 10;

pub(super) struct Http {
    endpoint: Endpoint,
    expected: target::Http,
    /// The check that looks at the body.
    body_check: Dimension,
    response: Option<Response>,
    pub status: Option<reqwest::StatusCode>,
}

impl Http {
    pub fn new(setting: &Setting<'_>) -> Result<Self, Fault> {
        let target = setting.target;
        Ok(Self {
            endpoint: Endpoint::new(setting)?,
            expected: target.http.clone().unwrap_or_default(),
            body_check: if target.wants(Dimension::Functional) {
                Dimension::Functional
            } else {
                Dimension::Protocol
            },
            response: None,
            status: None,
        })
    }

    fn reads_body(&self) -> bool {
        !self.expected.body_contains.is_empty() || self.expected.max_body_bytes.is_some()
    }

    fn check_head(&self, response: &Response) -> Result<(), Fault> {
        let status = response.status();
        let is_expected = match &self.expected.expected_status[..] {
            [] => status.is_success(),
            listed => listed.contains(&status.as_u16()),
        };
        if !is_expected {
            return Err(net::unexpected(response, "http_status"));
        }
        let has = |name: &str, value: &str| {
            response.headers().get_all(name).iter().any(|given| given == value)
        };
        let wrong = self.expected.headers.iter().find(|(name, value)| !has(name, value));
        wrong.map_or(Ok(()), |(name, _)| {
            Err(Fault::new(
                Health::Unhealthy,
                "http_headers",
                format!("its header {name} is not as expected"),
            ))
        })
    }

    async fn check_body(&mut self) -> Result<(), Fault> {
        let limit = self.expected.max_body_bytes.unwrap_or(USUAL_BODY_LIMIT);
        let body =
            net::body(self.response.take().ok_or_else(not_reached)?, limit, "http_body_limit")
                .await?;
        let wanted = self.expected.body_contains.as_bytes();
        if !wanted.is_empty() && names::find(&body, wanted).is_none() {
            return Err(Fault::new(
                Health::Unhealthy,
                "http_body",
                "its body lacks the expected text",
            ));
        }
        Ok(())
    }
}

impl Adapter for Http {
    fn check(&mut self, dimension: Dimension) -> Checking<'_> {
        Box::pin(async move {
            if dimension == Dimension::Reachability {
                let is_head = self.expected.method == target::Method::Head && !self.reads_body();
                let request = self
                    .endpoint
                    .request(if is_head { Method::HEAD } else { Method::GET }, &self.endpoint.url);
                self.status =
                    Some(self.response.insert(self.endpoint.send(request).await?).status());
                return Ok(());
            }
            let response = self.response.as_ref().ok_or_else(not_reached)?;
            if dimension == Dimension::Authentication {
                return net::require_admitted(response, "http_auth");
            }
            self.check_head(response)?;
            if dimension == self.body_check && self.reads_body() {
                self.check_body().await
            } else {
                Ok(())
            }
        })
    }

    fn has_begun_to_answer(&self) -> bool {
        self.endpoint.has_answer
    }
}

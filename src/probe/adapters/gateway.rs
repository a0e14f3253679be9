//! Gateway and router: an HTTP check of the gateway's own health endpoint.
//!
//! Routes and backends are separate dependencies, so that a failed backend is not reported as a
//! failed gateway.

use reqwest::StatusCode;

use super::http::Http;
use super::{Adapter, Checking, Setting};
use crate::model::probe::Dimension;
use crate::probe::net::Fault;

pub(super) struct Gateway(Http);

impl Gateway {
    pub fn new(setting: &Setting<'_>) -> Result<Self, Fault> {
        Http::new(setting).map(Self)
    }
}

impl Adapter for Gateway {
    fn check(&mut self, dimension: Dimension) -> Checking<'_> {
        Box::pin(async move {
            self.0.check(dimension).await.map_err(|mut fault| {
                if matches!(
                    self.0.status,
                    Some(StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT)
                ) && fault.code == Some("http_status")
                {
                    fault.message += ": it is up, and what lies behind this address is not";
                }
                fault
            })
        })
    }

    fn has_begun_to_answer(&self) -> bool {
        self.0.has_begun_to_answer()
    }
}

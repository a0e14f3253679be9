//! Agent and multi-agent: a health document, and a test task that may be routed through another
//! agent.

use reqwest::{Method, Response, header};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Adapter, Checking, Endpoint, Setting, not_reached, require};
use crate::model::probe::{Dimension, Health, target};
use crate::probe::net::{self, Fault};

const LARGEST_DOCUMENT: usize = 64 << 10;

#[derive(Deserialize)]
struct Document {
    version: String,
    name: String,
    live: bool,
    ready: bool,
    capabilities: Vec<String>,
    dependencies: Vec<String>,
}

#[derive(Deserialize)]
struct TaskResult {
    #[serde(default)]
    completed: bool,
    success: Option<bool>,
    #[serde(default)]
    downstream: String,
}

pub(super) struct Agent<'a> {
    endpoint: Endpoint,
    wanted: target::Agent,
    dependencies: Vec<&'a str>,
    response: Option<Response>,
    document: Option<Document>,
}

fn invalid(cause: impl std::fmt::Display) -> Fault {
    Fault::new(
        Health::Unhealthy,
        "agent_document",
        format!("its answer is not a valid v1 document: {cause}"),
    )
}

async fn read<T: DeserializeOwned>(response: Response) -> Result<T, Fault> {
    net::require_admitted(&response, "http_auth")?;
    if !response.status().is_success() {
        return Err(net::unexpected(&response, "http_status"));
    }
    serde_json::from_slice(&net::body(response, LARGEST_DOCUMENT, "http_body_limit").await?)
        .map_err(invalid)
}

impl<'a> Agent<'a> {
    pub fn new(setting: Setting<'a>) -> Result<Self, Fault> {
        Ok(Self {
            endpoint: Endpoint::new(&setting)?,
            wanted: setting.target.agent.clone().unwrap_or_default(),
            dependencies: setting.dependencies,
            response: None,
            document: None,
        })
    }

    async fn document(&mut self) -> Result<&Document, Fault> {
        if let Some(response) = self.response.take() {
            self.document = Some(read(response).await?);
        }
        match self.document.as_ref().ok_or_else(not_reached)? {
            document if document.version != "v1" || document.name.trim().is_empty() => {
                Err(invalid("`version` must be v1, and `name` must not be empty"))
            }
            document => Ok(document),
        }
    }

    async fn check_capabilities(&mut self) -> Result<(), Fault> {
        let wanted = self.wanted.clone();
        let configured = self.dependencies.clone();
        let document = self.document().await?;
        require(
            "capability",
            &wanted.required_capabilities,
            &document.capabilities,
            Health::Unhealthy,
            "agent_required",
        )?;
        if let Some(name) =
            document.dependencies.iter().find(|name| !configured.contains(&name.as_str()))
        {
            return Err(Fault::new(
                Health::Unknown,
                "agent_required",
                format!("it depends on `{name}`, and no dependency of that name is configured"),
            ));
        }
        require(
            "capability",
            &wanted.optional_capabilities,
            &document.capabilities,
            Health::Degraded,
            "agent_optional",
        )
    }

    async fn run_task(&mut self) -> Result<(), Fault> {
        let task = self.wanted.functional.clone().ok_or_else(not_reached)?;
        let request = self.endpoint.request(Method::POST, &self.endpoint.url).json(&task);
        let result: TaskResult = read(self.endpoint.send(request).await?).await?;
        let failed = |message: String| Err(Fault::new(Health::Unhealthy, "agent_task", message));
        match (result.completed, result.success) {
            (false, _) | (_, None) => {
                Err(Fault::new(Health::Unknown, "agent_pending", "its task has no result yet"))
            }
            (_, Some(false)) if task.downstream.is_empty() => failed("its task failed".to_owned()),
            (_, Some(false)) => failed(format!("its task by way of {} failed", task.downstream)),
            _ if result.downstream != task.downstream => failed(format!(
                "its task went by way of `{}`, and not `{}`",
                result.downstream, task.downstream
            )),
            _ => Ok(()),
        }
    }
}

impl Adapter for Agent<'_> {
    fn check(&mut self, dimension: Dimension) -> Checking<'_> {
        Box::pin(async move {
            match dimension {
                Dimension::Reachability => {
                    let request = self
                        .endpoint
                        .request(Method::GET, &self.endpoint.url)
                        .header(header::ACCEPT, "application/json");
                    self.response = Some(self.endpoint.send(request).await?);
                    Ok(())
                }
                Dimension::Authentication => net::require_admitted(
                    self.response.as_ref().ok_or_else(not_reached)?,
                    "http_auth",
                ),
                Dimension::Protocol => match self.document().await? {
                    document if document.live && document.ready => Ok(()),
                    document => Err(Fault::new(
                        Health::Unhealthy,
                        "agent_readiness",
                        format!(
                            "it says that it is not {}",
                            if document.live { "ready" } else { "live" }
                        ),
                    )),
                },
                Dimension::Capability => self.check_capabilities().await,
                _ => self.run_task().await,
            }
        })
    }

    fn has_begun_to_answer(&self) -> bool {
        self.endpoint.has_answer
    }
}

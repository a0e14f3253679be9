//! A2A 1.0 and 0.3 over JSON-RPC: fetches the agent card, then queries a task that does not exist.

use reqwest::{Method, Response, Url};
use serde_json::{Value, json};

use super::{Adapter, Checking, Endpoint, Setting, not_reached, raise_handshake_fault, require};
use crate::base::json;
use crate::model::probe::{Dimension, Health, target};
use crate::probe::net::{self, Fault};

const CARD_PATH: &str = "/.well-known/agent-card.json";
const LARGEST_ANSWER: usize = 1 << 20;
const TASK_NOT_FOUND: i64 = -32001;
const VERSION_NOT_SUPPORTED: i64 = -32009;

#[derive(Clone)]
struct Interface {
    url: Url,
    is_v1: bool,
    tenant: Option<Value>,
}

pub(super) struct A2a {
    endpoint: Endpoint,
    wanted: target::A2a,
    card_url: Url,
    /// The fallback URL of the card, for an endpoint with a path.
    card_at_root: Option<Url>,
    response: Option<Response>,
    card: Value,
    /// Set by the query for a nonexistent task.
    interface: Result<Interface, Fault>,
}

fn unhealthy(code: &'static str, message: impl Into<String>) -> Fault {
    Fault::new(Health::Unhealthy, code, message)
}

fn join_same_origin(endpoint: &Url, url: &str) -> Result<Url, Fault> {
    let same_origin = endpoint.join(url).ok().filter(|url| url.origin() == endpoint.origin());
    same_origin.ok_or_else(|| {
        Fault::new(
            Health::Misconfigured,
            "a2a_origin",
            format!("{} is of another origin, and was not contacted", net::masked_url(url)),
        )
    })
}

fn fresh_id() -> String {
    format!("health-{}", oauth2::CsrfToken::new_random().secret())
}

/// A JSON-RPC error may come with any status.
async fn read(response: Response, code: &'static str) -> Result<Value, Fault> {
    let status = response.status();
    let unexpected = net::unexpected(&response, "a2a_http");
    let url = net::masked_url(response.url().as_str());
    net::require_admitted(&response, "a2a_auth")?;
    match serde_json::from_slice::<Value>(&net::body(response, LARGEST_ANSWER, "a2a_limit").await?)
    {
        Ok(value) if status.is_success() || value["error"]["code"].is_i64() => Ok(value),
        Err(error) if status.is_success() => {
            Err(unhealthy(code, format!("the answer of {url} is not JSON: {error}")))
        }
        _ => Err(unexpected),
    }
}

fn as_card(card: Value, url: &Url) -> Result<Value, Fault> {
    let has_address = card["supportedInterfaces"].is_array() || card["url"].is_string();
    let lacks = || {
        unhealthy(
            "a2a_card",
            format!("the card at {} lacks a name or an address", net::masked_url(url.as_str())),
        )
    };
    (card["name"].is_string() && has_address).then_some(card).ok_or_else(lacks)
}

/// The card's interfaces, converted to the 1.0 format.
fn offers(card: &Value) -> Vec<Value> {
    let from_v0_3 = |url: &Value, transport: &Value| json!({"url": url, "protocolVersion": card["protocolVersion"], "protocolBinding": transport});
    let listed = |name: &str| card[name].as_array().into_iter().flatten();
    let preferred =
        from_v0_3(&card["url"], card.get("preferredTransport").unwrap_or(&json!("JSONRPC")));
    let additional = listed("additionalInterfaces")
        .map(|interface| from_v0_3(&interface["url"], &interface["transport"]));
    listed("supportedInterfaces").cloned().chain([preferred]).chain(additional).collect()
}

fn rpc_fault(error: &Value) -> Fault {
    let code = if error["code"] == VERSION_NOT_SUPPORTED { "a2a_version" } else { "a2a_rpc" };
    unhealthy(
        code,
        format!("it answered error {}: {}", error["code"], json::plain_text(&error["message"])),
    )
}

impl A2a {
    pub fn new(setting: &Setting<'_>) -> Result<Self, Fault> {
        let endpoint = Endpoint::new(setting)?;
        let wanted = setting.target.a2a.clone().unwrap_or_default();
        let at_root = join_same_origin(&endpoint.url, CARD_PATH)?;
        let card_url = match endpoint.url.path().trim_end_matches('/') {
            _ if !wanted.card_url.is_empty() => join_same_origin(&endpoint.url, &wanted.card_url)?,
            path if path.ends_with(CARD_PATH) => endpoint.url.clone(),
            path => join_same_origin(&endpoint.url, &format!("{path}{CARD_PATH}"))?,
        };
        let card_at_root =
            (wanted.card_url.is_empty() && card_url != at_root && card_url != endpoint.url)
                .then_some(at_root);
        Ok(Self {
            endpoint,
            wanted,
            card_url,
            card_at_root,
            response: None,
            card: Value::Null,
            interface: Err(not_reached()),
        })
    }

    /// Falls back to the root's card only if it has an interface at the endpoint's path, since it
    /// may describe another agent.
    async fn read_card(&mut self, response: Response) -> Result<Value, Fault> {
        let at_path =
            read(response, "a2a_card").await.and_then(|card| as_card(card, &self.card_url));
        let (Err(fault), Some(root)) = (&at_path, self.card_at_root.clone()) else {
            return at_path;
        };
        let request = self.endpoint.request(Method::GET, &root);
        let at_root = read(self.endpoint.send(request).await?, "a2a_card")
            .await
            .and_then(|card| as_card(card, &root));
        let folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
        let endpoint_path = folder(&self.endpoint.url);
        let serves_endpoint = |offer: &Value| {
            let path =
                offer["url"].as_str().and_then(|url| root.join(url).ok()).map(|url| folder(&url));
            path.is_some_and(|path| {
                path.starts_with(&endpoint_path) || endpoint_path.starts_with(&path)
            })
        };
        let (worse, other) = match at_root {
            Ok(card) if offers(&card).iter().any(serves_endpoint) => return Ok(card),
            Ok(_) => (
                fault.clone(),
                "the card at the root is that of an agent at another path".to_owned(),
            ),
            Err(at_root) if at_root.is_about_credentials() => (at_root, fault.message.clone()),
            Err(at_root) => (fault.clone(), at_root.message),
        };
        Err(Fault { message: format!("{}; {other}", worse.message), ..worse })
    }

    fn choose_interface(&self) -> Result<Interface, Fault> {
        let mut offers = offers(&self.card);
        offers.retain(|offer| offer["protocolBinding"] == "JSONRPC" && offer["url"].is_string());
        offers.sort_by_key(|offer| {
            join_same_origin(&self.endpoint.url, offer["url"].as_str().unwrap_or_default()).is_err()
        });
        let versions = ["1.0", "0.3"].into_iter().filter(|version| {
            self.wanted.protocol_version.is_empty()
                || self.wanted.protocol_version.starts_with(version)
        });
        let speaks = |offer: &Value, version| {
            offer["protocolVersion"].as_str().is_some_and(|offered| offered.starts_with(version))
        };
        let mut fitting = versions.filter_map(|version| {
            Some((version, offers.iter().find(|offer| speaks(offer, version))?))
        });
        let (version, offer) = fitting.next().ok_or_else(|| {
            unhealthy("a2a_version", "its card offers no JSON-RPC in a wanted version")
        })?;
        Ok(Interface {
            url: join_same_origin(&self.endpoint.url, offer["url"].as_str().unwrap_or_default())?,
            is_v1: version == "1.0",
            tenant: offer.get("tenant").filter(|tenant| *tenant != "").cloned(),
        })
    }

    /// Returns the JSON-RPC result, or its error object.
    async fn call(
        &mut self,
        interface: &Interface,
        method: &str,
        mut params: Value,
    ) -> Result<Result<Value, Value>, Fault> {
        if let Some(tenant) = &interface.tenant {
            params["tenant"] = tenant.clone();
        }
        let id = fresh_id();
        let request = self
            .endpoint
            .request(Method::POST, &interface.url)
            .json(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        let request = if interface.is_v1 { request.header("A2A-Version", "1.0") } else { request };
        let answer = read(self.endpoint.send(request).await?, "a2a_protocol").await?;
        match (answer.get("result"), answer.get("error").filter(|error| error.is_object())) {
            (_, Some(error)) => Ok(Err(error.clone())),
            (Some(result), _) if answer["id"] == id => Ok(Ok(result.clone())),
            _ => Err(unhealthy("a2a_protocol", "its answer is not JSON-RPC")),
        }
    }

    async fn query_nonexistent_task(&mut self) -> Result<Interface, Fault> {
        if let Some(response) = self.response.take() {
            self.card = self.read_card(response).await?;
        }
        let interface = self.choose_interface()?;
        let task = fresh_id();
        match self
            .call(
                &interface,
                if interface.is_v1 { "GetTask" } else { "tasks/get" },
                json!({"id": task}),
            )
            .await?
        {
            Err(error) if error["code"] == TASK_NOT_FOUND => Ok(interface),
            Err(error) => Err(rpc_fault(&error)),
            Ok(found) if found["id"] == task => Ok(interface),
            Ok(_) => Err(unhealthy(
                "a2a_protocol",
                "it answered with another task than the one asked for",
            )),
        }
    }

    fn check_capabilities(&self) -> Result<(), Fault> {
        let skills: Vec<&str> = self.card["skills"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|skill| skill["id"].as_str())
            .collect();
        let flags = self.card["capabilities"].as_object().into_iter().flatten();
        let flags: Vec<&String> =
            flags.filter(|(_, value)| **value == true).map(|(name, _)| name).collect();
        require("skill", &self.wanted.required_skills, &skills, Health::Unhealthy, "a2a_required")?;
        require(
            "capability",
            &self.wanted.required_capabilities,
            &flags,
            Health::Unhealthy,
            "a2a_required",
        )?;
        require("skill", &self.wanted.optional_skills, &skills, Health::Degraded, "a2a_optional")
    }

    async fn send_message(&mut self) -> Result<(), Fault> {
        let interface = self.interface.clone()?;
        let text = self.wanted.functional.clone().ok_or_else(not_reached)?.text;
        let (method, params) = if interface.is_v1 {
            (
                "SendMessage",
                json!({"message": {"messageId": fresh_id(), "role": "ROLE_USER", "parts": [{"text": text}]}}),
            )
        } else {
            let message = json!({"kind": "message", "messageId": fresh_id(), "role": "user", "parts": [{"kind": "text", "text": text}]});
            ("message/send", json!({"message": message, "configuration": {"blocking": true}}))
        };
        let result =
            self.call(&interface, method, params).await?.map_err(|error| rpc_fault(&error))?;
        let reply = result.get("task").or(result.get("message")).unwrap_or(&result);
        let state = reply["status"]["state"]
            .as_str()
            .map(|state| state.trim_start_matches("TASK_STATE_").to_lowercase().replace('_', "-"));
        match state.as_deref() {
            None if reply["parts"].is_array() => Ok(()),
            None => Err(unhealthy("a2a_protocol", "its answer is neither a message nor a task")),
            Some("completed") => Ok(()),
            Some(state @ ("failed" | "rejected" | "canceled")) => {
                Err(unhealthy("a2a_functional", format!("its task ended as {state}")))
            }
            Some("auth-required") => {
                Err(Fault::new(Health::Misconfigured, "a2a_auth", "its task asks for credentials"))
            }
            Some(state) => Err(Fault::new(
                Health::Unknown,
                "a2a_pending",
                format!("its task is still {state}"),
            )),
        }
    }
}

impl Adapter for A2a {
    fn check(&mut self, dimension: Dimension) -> Checking<'_> {
        Box::pin(async move {
            if dimension == Dimension::Reachability {
                let request = self.endpoint.request(Method::GET, &self.card_url);
                self.response = Some(self.endpoint.send(request).await?);
                return Ok(());
            }
            if dimension == Dimension::Authentication {
                self.interface = match self.query_nonexistent_task().await {
                    Err(fault) if fault.status == Health::Unreachable => return Err(fault),
                    asked => asked,
                };
            }
            raise_handshake_fault(dimension, &self.interface)?;
            match dimension {
                Dimension::Capability => self.check_capabilities(),
                Dimension::Functional => self.send_message().await,
                _ => Ok(()),
            }
        })
    }

    fn has_begun_to_answer(&self) -> bool {
        self.endpoint.has_answer
    }
}

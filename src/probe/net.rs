//! HTTP for the adapters: no redirects, bounded bodies, and a health state for each failure.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;

use reqwest::{Client, RequestBuilder, Response, StatusCode, Url, header};

use crate::base::secrets::{self, Secrets};
use crate::base::{Error, text};
use crate::model::probe::{DimensionResult, Health};
use crate::sys::interrupt;

/// Why a check is not healthy.
pub(crate) type Fault = DimensionResult;

impl Fault {
    pub(super) fn new(status: Health, code: &'static str, message: impl Into<String>) -> Self {
        Self {
            status,
            code: Some(code).filter(|code| !code.is_empty()),
            message: message.into(),
            http_status: None,
        }
    }

    pub(super) fn is_about_credentials(&self) -> bool {
        self.code.is_some_and(|code| code.ends_with("auth") || code == "mcp_login")
    }
}

/// State shared by all targets of one probe run.
#[derive(Default)]
pub(super) struct Net {
    /// The base for relative paths.
    pub folder: PathBuf,
    /// Whether a message may hold what a server wrote on stderr.
    pub shows_stderr: bool,
    /// Keyed by (uses TLS, is loopback).
    clients: RefCell<HashMap<(bool, bool), Client>>,
    secrets: RefCell<Secrets>,
}

impl Net {
    pub fn new(folder: PathBuf) -> Self {
        #[allow(deprecated, reason = "ring has no post-quantum keys, but builds for every target")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        Self {
            folder,
            secrets: Secrets::in_variables(std::env::vars_os()).into(),
            ..Self::default()
        }
    }

    pub fn keep_secrets_of(&self, url: &str) {
        self.secrets.borrow_mut().add_from_url(url);
    }

    pub fn client(&self, url: &Url) -> Result<Client, Fault> {
        let uses_tls = url.scheme() == "https";
        let is_local = is_loopback(url);
        let kind = (uses_tls, is_local);
        if let Some(client) = self.clients.borrow().get(&kind) {
            return Ok(client.clone());
        }
        let mut builder = Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("health/", env!("CARGO_PKG_VERSION")));
        if !uses_tls {
            // Loading the system's certificates takes time, and fails where there are none.
            builder = builder.tls_certs_only([]);
        }
        if is_local {
            builder = builder.no_proxy();
        }
        let client = builder
            .build()
            .map_err(|error| Fault::new(Health::Misconfigured, "", causes(&error)))?;
        Ok(self.clients.borrow_mut().entry(kind).or_insert(client).clone())
    }

    pub fn keep_secret(&self, name: &str, value: &str) {
        self.secrets.borrow_mut().add(name, value);
    }

    /// Reads a required environment variable, and masks its value from now on.
    pub fn secret(&self, name: &str) -> Result<String, Fault> {
        let value = std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        let value = value
            .ok_or_else(|| Fault::new(Health::Misconfigured, "", format!("${name} is not set")))?;
        self.keep_secret(name, &value);
        Ok(value)
    }

    /// Parses an HTTP(S) URL, and masks its credentials in all later messages.
    pub fn url(&self, text: &str) -> Result<Url, Fault> {
        let url =
            Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            Fault::new(
                Health::Misconfigured,
                "",
                format!("`{}` is not an http or https URL", masked_url(text)),
            )
        })?;
        let in_query =
            url.query_pairs().map(|(_, value)| value.into_owned()).filter(|value| value.len() >= 8);
        let login = url.password().or(Some(url.username())).map(str::to_owned);
        login.into_iter().chain(in_query).for_each(|value| self.keep_secret("CREDENTIAL", &value));
        Ok(url)
    }

    pub fn last_lines(&self, output: &str) -> String {
        text::last_lines(output, &self.secrets.borrow())
    }

    /// Masks secrets and then truncates; the other order could leave part of a secret.
    pub fn masked(&self, message: &str) -> String {
        text::shortened(&self.secrets.borrow().mask(message), 600)
    }
}

pub(super) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Masks the user, password, keys and query. `url` need not be valid.
pub(super) fn masked_url(url: &str) -> String {
    let url = &*secrets::masked_url(url);
    let (scheme, rest) = url.find("://").map_or(("", url), |at| url.split_at(at + 3));
    let rest =
        rest.rsplit_once('@').map_or_else(|| rest.to_owned(), |(_, host)| format!("***@{host}"));
    format!(
        "{scheme}{}",
        rest.split_once(['?', '#']).map_or_else(|| rest.clone(), |(path, _)| format!("{path}?***"))
    )
}

/// The innermost cause, which says what happened and does not repeat the URL.
pub(super) fn causes(error: &dyn std::error::Error) -> String {
    let mut innermost = error;
    while let Some(inner) = innermost.source() {
        innermost = inner;
    }
    let words = innermost.to_string();
    text::joined(
        words
            .split(' ')
            .map(|word| if word.contains("://") { masked_url(word) } else { word.to_owned() }),
        " ",
    )
}

pub(super) fn transport_fault(error: &reqwest::Error) -> Fault {
    let cause = causes(error);
    let tried =
        error.url().map_or_else(String::new, |url| format!("{}: ", masked_url(url.as_str())));
    let mut sources =
        std::iter::successors(Some(error as &dyn std::error::Error), |source| source.source());
    let is_not_http = sources
        .any(|source| source.downcast_ref::<hyper::Error>().is_some_and(hyper::Error::is_parse));
    if error.is_builder() {
        Fault::new(Health::Misconfigured, "", cause)
    } else if is_not_http {
        Fault::new(Health::Unhealthy, "", format!("{tried}its answer is not HTTP: {cause}"))
    } else if error.is_body() || error.is_decode() {
        Fault::new(Health::Unknown, "", format!("its answer broke off: {cause}"))
    } else if let Some((code, reason)) = super::tls::describe_failure(error) {
        Fault::new(Health::Unreachable, code, format!("{tried}{reason}"))
    } else {
        Fault::new(Health::Unreachable, "", format!("{tried}{cause}"))
    }
}

pub(super) async fn send(request: RequestBuilder) -> Result<Response, Fault> {
    request.send().await.map_err(|error| transport_fault(&error))
}

pub(super) async fn body(
    mut response: Response,
    limit: usize,
    code: &'static str,
) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| {
        Fault::new(Health::Unknown, "", format!("its answer broke off: {}", causes(&error)))
    })? {
        if bytes.len() + chunk.len() > limit {
            return Err(Fault::new(
                Health::Unknown,
                code,
                format!("its answer is over {limit} bytes"),
            ));
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

pub(super) fn require_admitted(response: &Response, code: &'static str) -> Result<(), Fault> {
    if is_refusal(response.status()) {
        return Err(Fault::new(Health::Misconfigured, code, answered(response)));
    }
    Ok(())
}

pub(super) fn is_refusal(status: StatusCode) -> bool {
    matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}

/// The URL that was tried, its status, and where a redirect leads.
pub(super) fn answered(response: &Response) -> String {
    let url = response.url();
    let status = response.status();
    let location = response
        .headers()
        .get(header::LOCATION)
        .and_then(|location| url.join(location.to_str().ok()?).ok());
    let note = match location {
        _ if !status.is_redirection() => String::new(),
        Some(location) => format!(
            " with the Location {}, and redirects are not followed",
            masked_url(location.as_str())
        ),
        None => ", and redirects are not followed".to_owned(),
    };
    format!("{} answered {status}{note}", masked_url(url.as_str()))
}

pub(super) fn unexpected(response: &Response, code: &'static str) -> Fault {
    Fault::new(Health::Unhealthy, code, answered(response))
}

/// Runs `work` on a new runtime. A signal drops the future, which kills its child processes.
pub(super) fn block_on<T>(work: impl Future<Output = T>) -> Result<T, Error> {
    let _signal_guard = interrupt::SignalGuard::begin();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime =
        runtime.map_err(|error| Error::Failed(format!("cannot start the network: {error}")))?;
    let result = runtime.block_on(async {
        let mut work = std::pin::pin!(work);
        loop {
            match tokio::time::timeout(std::time::Duration::from_millis(50), &mut work).await {
                Ok(result) => return Ok(result),
                Err(_) => interrupt::check()?,
            }
        }
    });
    // A hung DNS lookup cannot be cancelled, so do not wait for it.
    runtime.shutdown_background();
    result
}

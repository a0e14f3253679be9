//! OAuth for an MCP target: endpoint discovery and access token renewal.

mod discovery;
mod login;
mod token_file;

pub(super) use discovery::ping;
pub(crate) use login::login;

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use fs4::{FileExt, TryLockError};
use oauth2::basic::{BasicClient, BasicErrorResponse, BasicTokenResponse};
use oauth2::{
    AuthType, AuthUrl, ClientId, ClientSecret, EndpointMaybeSet, EndpointNotSet, EndpointSet,
    RefreshToken, RequestTokenError, TokenResponse, TokenUrl,
};
use reqwest::Url;
use serde_json::Value;

use super::net::{self, Fault, Net};
use crate::base::time::Moment;
use crate::base::{json, text};
use crate::model::probe::Health;
use crate::model::probe::target::{Grant, OAuth, Target};
use token_file::Tokens;

const LARGEST_ANSWER: usize = 256 << 10;
const USUAL_LIFETIME: Duration = Duration::from_secs(300);

/// A token is renewed this long before it expires.
const MARGIN: Duration = Duration::from_secs(10);

type Client =
    BasicClient<EndpointMaybeSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;

pub(super) struct Authority<'a> {
    wanted: &'a OAuth,
    net: &'a Net,
    issuer: Url,
    resource: Url,
    secret: Option<String>,
    file: Option<PathBuf>,
}

fn refused(message: impl Into<String>) -> Fault {
    Fault::new(Health::Misconfigured, "mcp_oauth", message)
}

impl std::fmt::Display for Fault {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}

fn needs_login(message: String) -> Fault {
    Fault::new(Health::Misconfigured, "mcp_login", message)
}

/// Where the next access token comes from.
enum TokenSource {
    Stored(String),
    Refresh(RefreshToken),
    ClientCredentials,
}

/// Some issuers send `expires_in` as a string, or with a fraction.
fn with_whole_lifetime(body: Vec<u8>) -> Vec<u8> {
    let Ok(mut answer) = serde_json::from_slice::<Value>(&body) else { return body };
    let Some(lifetime) = answer.get_mut("expires_in") else { return body };
    *lifetime =
        json::plain_text(lifetime).trim().parse::<f64>().ok().map(|seconds| seconds as u64).into();
    answer.to_string().into_bytes()
}

pub(super) struct AccessToken {
    pub text: String,
    /// False if the issuer has just granted it.
    pub was_stored: bool,
}

fn is_same(one: &str, other: &str) -> bool {
    one.trim_end_matches('/') == other.trim_end_matches('/')
}

impl<'a> Authority<'a> {
    pub fn of(target: &'a Target, net: &'a Net) -> Result<Option<Self>, Fault> {
        let Some(wanted) = target.oauth() else { return Ok(None) };
        let issuer = net.url(&wanted.issuer)?;
        if issuer.scheme() != "https" && !net::is_loopback(&issuer) {
            return Err(refused("the issuer must use https, or be on this machine"));
        }
        let secret = wanted.client_secret_env.as_ref().map(|name| net.secret(name)).transpose()?;
        let file = wanted.token_file.as_ref().map(|file| net.folder.join(file));
        Ok(Some(Self { wanted, net, issuer, resource: net.url(&target.endpoint)?, secret, file }))
    }

    async fn client(&self) -> Result<Client, Fault> {
        let metadata = self.issuer_metadata().await?;
        let endpoint = |name: &str| {
            let url = metadata[name].as_str().and_then(|url| Url::parse(url).ok());
            url.filter(|url| {
                url.origin() == self.issuer.origin()
                    || (url.scheme(), self.issuer.scheme()) == ("https", "https")
            })
        };
        let token_url = endpoint("token_endpoint")
            .ok_or_else(|| refused("the issuer names no token endpoint that can be trusted"))?;
        let mut client = BasicClient::new(ClientId::new(self.wanted.client_id.clone()))
            .set_auth_uri_option(endpoint("authorization_endpoint").map(AuthUrl::from_url))
            .set_token_uri(TokenUrl::from_url(token_url));
        if let Some(secret) = &self.secret {
            let methods = metadata["token_endpoint_auth_methods_supported"].as_array();
            let takes_basic =
                methods.is_none_or(|methods| methods.contains(&"client_secret_basic".into()));
            client = client.set_client_secret(ClientSecret::new(secret.clone())).set_auth_type(
                if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody },
            );
        }
        Ok(client)
    }

    async fn exchange(&self, request: oauth2::HttpRequest) -> Result<oauth2::HttpResponse, Fault> {
        let request =
            reqwest::Request::try_from(request).map_err(|error| net::transport_fault(&error))?;
        let response = net::send(reqwest::RequestBuilder::from_parts(
            self.net.client(request.url())?,
            request,
        ))
        .await?;
        discovery::require_working(&response)?;
        let status = response.status();
        let headers = response.headers().clone();
        let mut answer = oauth2::HttpResponse::new(with_whole_lifetime(
            net::body(response, LARGEST_ANSWER, "mcp_limit").await?,
        ));
        *answer.status_mut() = status;
        *answer.headers_mut() = headers;
        Ok(answer)
    }

    /// Stores what the server has granted, and returns the access token.
    fn keep(
        &self,
        granted: Result<BasicTokenResponse, RequestTokenError<Fault, BasicErrorResponse>>,
        earlier_refresh: Option<String>,
    ) -> Result<String, Fault> {
        let granted = granted.map_err(|error| match error {
            RequestTokenError::Request(fault) => fault,
            RequestTokenError::ServerResponse(error) => {
                refused(format!("the issuer refused: {}", error.error()))
            }
            _ => refused("the issuer's answer is not a token response"),
        })?;
        let lifetime = granted
            .expires_in()
            .unwrap_or(USUAL_LIFETIME)
            .min(Duration::from_secs(u32::MAX.into()));
        let tokens = Tokens {
            version: token_file::first_version(),
            access_token: granted.access_token().secret().clone(),
            refresh_token: granted
                .refresh_token()
                .map(|token| token.secret().clone())
                .or(earlier_refresh),
            expires_at: Moment(SystemTime::now() + lifetime),
            issuer: self.wanted.issuer.clone(),
            resource: self.resource.to_string(),
            client_id: self.wanted.client_id.clone(),
            scope: text::joined(
                granted.scopes().into_iter().flatten().map(|scope| scope.as_str()),
                " ",
            ),
        };
        self.mask(&tokens);
        if let Some(file) = &self.file {
            token_file::save(file, &tokens)
                .map_err(|error| refused(format!("{}: {error}", text::of_path(file))))?;
        }
        Ok(tokens.access_token)
    }

    fn mask(&self, tokens: &Tokens) {
        tokens
            .refresh_token
            .iter()
            .chain([&tokens.access_token])
            .for_each(|token| self.net.keep_secret("TOKEN", token));
    }

    /// Tokens for another issuer, client or target are not used.
    fn stored(&self) -> Result<Option<Tokens>, Fault> {
        let tokens =
            self.file.as_ref().map_or(Ok(None), |file| token_file::load(file)).map_err(refused)?;
        let fits = |tokens: &Tokens| {
            is_same(&tokens.issuer, &self.wanted.issuer)
                && is_same(&tokens.resource, self.resource.as_str())
                && tokens.client_id == self.wanted.client_id
        };
        Ok(tokens.filter(fits).inspect(|tokens| self.mask(tokens)))
    }

    /// A refresh token may be single-use, so probes that share a token file must take turns.
    async fn lock_token_file(&self) -> Option<std::fs::File> {
        let file = self.file.as_ref()?;
        let lock = token_file::open_lock(file).ok()?;
        while matches!(FileExt::try_lock(&lock), Err(TryLockError::WouldBlock)) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Some(lock)
    }

    fn token_source(&self, refused: Option<&str>) -> Result<TokenSource, Fault> {
        let refresh = match self.stored()? {
            Some(tokens)
                if tokens.expires_at.0 > SystemTime::now() + MARGIN
                    && refused != Some(&tokens.access_token) =>
            {
                return Ok(TokenSource::Stored(tokens.access_token));
            }
            _ if self.wanted.grant == Grant::ClientCredentials => {
                return Ok(TokenSource::ClientCredentials);
            }
            stored => stored.and_then(|tokens| tokens.refresh_token),
        };
        let refresh = match (refresh, &self.wanted.refresh_token_env) {
            (Some(token), _) => token,
            (None, Some(name)) => self.net.secret(name)?,
            (None, None) if refused.is_some() => {
                return Err(needs_login(
                    "it refuses its token, and there is no refresh token".to_owned(),
                ));
            }
            (None, None) => {
                return Err(needs_login("it has no token, or its token has expired".to_owned()));
            }
        };
        Ok(TokenSource::Refresh(RefreshToken::new(refresh)))
    }

    /// A stored token is not used if it is the one that the target has `refused`.
    /// The token file is locked only if a token is about to be written to it.
    pub async fn access_token(&self, refused: Option<&str>) -> Result<AccessToken, Fault> {
        let mut source = self.token_source(refused)?;
        let mut _lock = None;
        if !matches!(source, TokenSource::Stored(_)) {
            _lock = self.lock_token_file().await;
            // Another probe may have renewed the token while this one waited.
            source = self.token_source(refused)?;
        }
        let refresh = match source {
            TokenSource::Stored(text) => return Ok(AccessToken { text, was_stored: true }),
            TokenSource::Refresh(token) => Some(token),
            TokenSource::ClientCredentials => None,
        };
        let client = self.client().await?;
        let http = |request| self.exchange(request);
        let needs = self.needs().await;
        let granted = match &refresh {
            Some(token) => {
                client
                    .exchange_refresh_token(token)
                    .add_extra_param("resource", needs.resource)
                    .request_async(&http)
                    .await
            }
            None => {
                client
                    .exchange_client_credentials()
                    .add_scopes(needs.scopes)
                    .add_extra_param("resource", needs.resource)
                    .request_async(&http)
                    .await
            }
        };
        match granted {
            Err(RequestTokenError::ServerResponse(error))
                if self.wanted.grant == Grant::AuthorizationCode =>
            {
                Err(needs_login(format!("its token cannot be renewed: {}", error.error())))
            }
            granted => Ok(AccessToken {
                text: self.keep(granted, refresh.map(RefreshToken::into_secret))?,
                was_stored: false,
            }),
        }
    }
}

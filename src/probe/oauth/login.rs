//! The authorization code flow with PKCE, and its callback on this machine.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use axum::http::{StatusCode, Uri};
use oauth2::{AuthorizationCode, CsrfToken, PkceCodeChallenge, RedirectUrl};
use tokio::net::TcpListener;
use tokio::time::timeout;

use super::{Authority, is_same, refused};
use crate::base::Error;
use crate::base::spelling::suggestion;
use crate::model::probe::target::Grant;
use crate::model::probe::{Graph, Health};
use crate::probe::net::{self, Fault, Net};

const TIME_TO_SIGN_IN: Duration = Duration::from_secs(300);
const TIME_TO_ANSWER: Duration = Duration::from_secs(30);

/// Calls `show` with the URL that the operator must open. Returns the path of the token file.
pub(crate) fn login(
    graph: &Graph,
    name: &str,
    show: impl FnOnce(&str),
) -> Result<Result<PathBuf, Fault>, Error> {
    let targets = graph.nodes.iter().map(|node| &node.target);
    let candidates: Vec<_> = targets
        .filter(|target| {
            target.oauth().is_some_and(|oauth| oauth.grant == Grant::AuthorizationCode)
        })
        .collect();
    let by_id = candidates.iter().find(|target| target.id.as_deref() == Some(name));
    let Some(target) = by_id.or_else(|| candidates.iter().find(|target| target.name == name))
    else {
        let hint = suggestion(name, candidates.iter().map(|target| target.name.as_str()));
        return Err(Error::Usage(format!(
            "no target `{name}` has `mcp.oauth` with the grant authorization_code{hint}"
        )));
    };
    let net = Net::new(graph.folder.clone());
    let signed_in = net::block_on(async {
        let authority = Authority::of(target, &net)?.expect("it has OAuth");
        authority.sign_in(show).await.map(|()| authority.file.unwrap_or_default())
    })?;
    Ok(signed_in.map_err(|fault| Fault { message: net.masked(&fault.message), ..fault }))
}

async fn with_timeout<T>(work: impl Future<Output = T>) -> Result<T, Fault> {
    timeout(TIME_TO_ANSWER, work)
        .await
        .map_err(|_| Fault::new(Health::Unreachable, "", "no answer in time"))
}

impl Authority<'_> {
    async fn sign_in(&self, show: impl FnOnce(&str)) -> Result<(), Fault> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.wanted.redirect_port)).await;
        let (address, listener) = listener
            .and_then(|listener| Ok((listener.local_addr()?, listener)))
            .map_err(|error| refused(format!("cannot listen for the callback: {error}")))?;
        let redirect =
            RedirectUrl::new(format!("http://{address}/callback")).expect("this is a URL");
        let client = with_timeout(self.client()).await??.set_redirect_uri(redirect);
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let request = client.authorize_url(CsrfToken::new_random).map_err(|_| {
            refused("the issuer names no authorization endpoint that can be trusted")
        })?;
        let needs = with_timeout(self.needs()).await?;
        let request = request.add_scopes(needs.scopes).set_pkce_challenge(challenge);
        let (url, state) = request.add_extra_param("resource", &needs.resource).url();
        show(url.as_str());

        let answer = timeout(TIME_TO_SIGN_IN, callback(listener, state.into_secret())).await;
        let mut answer =
            answer.ok().flatten().ok_or_else(|| refused("nobody signed in within 5 minutes"))?;
        if answer.get("iss").is_some_and(|issuer| !is_same(issuer, self.issuer.as_str())) {
            return Err(refused("the callback came from another issuer"));
        }
        let code = answer.remove("code").ok_or_else(|| {
            refused(format!(
                "the issuer refused: {}",
                answer.get("error").map_or("no code", String::as_str)
            ))
        })?;
        let request =
            client.exchange_code(AuthorizationCode::new(code)).set_pkce_verifier(verifier);
        let granted = with_timeout(
            request
                .add_extra_param("resource", &needs.resource)
                .request_async(&|request| self.exchange(request)),
        )
        .await?;
        self.keep(granted, None).map(drop)
    }
}

/// Returns the query of the first callback with this login's `state`, and rejects all others.
async fn callback(listener: TcpListener, state: String) -> Option<HashMap<String, String>> {
    let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
    let handler = async move |uri: Uri| {
        let query = oauth2::url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let query: HashMap<String, String> = query.into_owned().collect();
        if query.get("state") != Some(&state) {
            return (
                StatusCode::BAD_REQUEST,
                "This is not the answer to the login that is waiting.\n",
            );
        }
        let _ = sender.try_send(query);
        (StatusCode::OK, "You can close this page, and go back to the terminal.\n")
    };
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/callback", axum::routing::get(handler)))
            .into_future(),
    );
    receiver.recv().await
}

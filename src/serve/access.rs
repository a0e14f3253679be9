//! Access control for the detailed routes.

use std::net::{IpAddr, SocketAddr};
use std::sync::OnceLock;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use subtle::ConstantTimeEq;

use crate::base::Error;
use crate::sys::peer::socket_owner;

const MIN_TOKEN_LENGTH: usize = 16;

pub(crate) enum Access {
    /// The operator's token, from anywhere.
    Token(String),
    /// Connections from this machine by this user.
    User(u32),
    /// Connections from this machine, with a token that is printed at startup. Used where the OS
    /// cannot identify a connection's user.
    PrintedToken(String),
}

pub(super) struct Connection {
    local: SocketAddr,
    peer: SocketAddr,
    user: OnceLock<Option<u32>>,
}

impl Connection {
    pub fn new(local: SocketAddr, peer: SocketAddr) -> Self {
        Self { local, peer, user: OnceLock::new() }
    }

    fn user(&self) -> Option<u32> {
        *self.user.get_or_init(|| socket_owner(self.peer, Some(self.local)))
    }
}

pub(crate) fn token_from_variable(name: &str) -> Result<String, Error> {
    match std::env::var(name).unwrap_or_default().trim() {
        token if token.len() >= MIN_TOKEN_LENGTH && token.is_ascii() => Ok(token.to_owned()),
        _ => Err(Error::Usage(format!(
            "${name} must hold a token of {MIN_TOKEN_LENGTH} or more ASCII characters"
        ))),
    }
}

impl Access {
    /// For a server that listens at `address`, and was given no token.
    pub(super) fn for_this_user(address: SocketAddr) -> Result<Self, Error> {
        if let Some(user) = socket_owner(address, None) {
            return Ok(Self::User(user));
        }
        let mut random = [0; 16];
        getrandom::fill(&mut random)
            .map_err(|error| Error::Failed(format!("cannot make a token: {error}")))?;
        Ok(Self::PrintedToken(format!("{:032x}", u128::from_be_bytes(random))))
    }

    pub(super) fn url(&self, address: SocketAddr) -> String {
        match self {
            Self::PrintedToken(token) => format!("http://{address}/?token={token}"),
            Self::Token(_) | Self::User(_) => format!("http://{address}"),
        }
    }

    pub(super) fn admit(
        &self,
        connection: &Connection,
        uri: &Uri,
        headers: &HeaderMap,
    ) -> Result<(), StatusCode> {
        let header =
            |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let bearer = header(header::AUTHORIZATION)
            .split_once(' ')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim());
        let require = |token: &str, given: Option<&str>| {
            let is_right = given.unwrap_or_default().as_bytes().ct_eq(token.as_bytes());
            bool::from(is_right).then_some(()).ok_or(StatusCode::UNAUTHORIZED)
        };
        match self {
            Self::Token(token) => require(token, bearer),
            _ if !is_local(connection, header(header::HOST)) => Err(StatusCode::FORBIDDEN),
            Self::User(user) => {
                (connection.user() == Some(*user)).then_some(()).ok_or(StatusCode::FORBIDDEN)
            }
            Self::PrintedToken(token) => {
                let mut query = uri.query().unwrap_or_default().split('&');
                require(token, bearer.or(query.find_map(|pair| pair.strip_prefix("token="))))
            }
        }
    }
}

/// Checks the Host header as well as the peer's address, to prevent DNS rebinding.
fn is_local(connection: &Connection, host: &str) -> bool {
    let is_local_name = host.parse::<Authority>().is_ok_and(|host| {
        let host = host.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    });
    is_local_name && connection.peer.ip().to_canonical().is_loopback()
}

#[test]
fn a_printed_token_admits_only_this_machine_and_only_with_the_token() {
    let headers = HeaderMap::from_iter([(header::HOST, "localhost:8080".parse().unwrap())]);
    for (peer, uri, expected) in [
        ("192.0.2.1:1", "/?token=right", Err(StatusCode::FORBIDDEN)),
        ("127.0.0.1:1", "/", Err(StatusCode::UNAUTHORIZED)),
        ("127.0.0.1:1", "/?token=wrong", Err(StatusCode::UNAUTHORIZED)),
        ("[::ffff:127.0.0.1]:1", "/metrics?a=b&token=right", Ok(())),
    ] {
        let connection = Connection::new("127.0.0.1:8080".parse().unwrap(), peer.parse().unwrap());
        let access = Access::PrintedToken("right".to_owned());
        assert_eq!(
            access.admit(&connection, &uri.parse().unwrap(), &headers),
            expected,
            "{peer} {uri}"
        );
    }
}

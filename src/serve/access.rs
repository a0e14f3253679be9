//! Who may see the detail.

use std::net::{IpAddr, SocketAddr};

use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use subtle::ConstantTimeEq;

use crate::base::Error;

const SHORTEST_TOKEN: usize = 16;

pub(crate) enum Access {
    Token(String),
    Loopback,
}

impl Access {
    pub fn from_variable(name: Option<&str>) -> Result<Self, Error> {
        let Some(name) = name else { return Ok(Self::Loopback) };
        match std::env::var(name).unwrap_or_default().trim() {
            token if token.len() >= SHORTEST_TOKEN && token.is_ascii() => {
                Ok(Self::Token(token.to_owned()))
            }
            _ => Err(Error::Usage(format!(
                "${name} must hold a token of {SHORTEST_TOKEN} or more ASCII characters"
            ))),
        }
    }

    pub(super) fn admit(&self, peer: SocketAddr, headers: &HeaderMap) -> Result<(), StatusCode> {
        let header =
            |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        match self {
            Self::Token(token) => {
                let (scheme, given) =
                    header(header::AUTHORIZATION).split_once(' ').unwrap_or_default();
                let is_right = bool::from(given.trim().as_bytes().ct_eq(token.as_bytes()));
                (is_right && scheme.eq_ignore_ascii_case("bearer"))
                    .then_some(())
                    .ok_or(StatusCode::UNAUTHORIZED)
            }
            // The Host keeps out a web page whose own name has been pointed at this machine.
            Self::Loopback => {
                let host = header(header::HOST).parse::<Authority>();
                let is_local_name = host.is_ok_and(|host| {
                    let host = host.host().trim_matches(['[', ']']);
                    host.eq_ignore_ascii_case("localhost")
                        || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
                });
                (is_local_name && peer.ip().to_canonical().is_loopback())
                    .then_some(())
                    .ok_or(StatusCode::FORBIDDEN)
            }
        }
    }
}

#[test]
fn without_a_token_a_remote_peer_is_refused_whatever_host_it_names() {
    let headers = HeaderMap::from_iter([(header::HOST, "localhost:8080".parse().unwrap())]);
    assert_eq!(
        Access::Loopback.admit("192.0.2.1:1".parse().unwrap(), &headers),
        Err(StatusCode::FORBIDDEN)
    );
    assert_eq!(Access::Loopback.admit("[::ffff:127.0.0.1]:1".parse().unwrap(), &headers), Ok(()));
}

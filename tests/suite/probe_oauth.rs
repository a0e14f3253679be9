//! OAuth against an issuer and an MCP server that a test writes, in the forms that the specs allow.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::probes::{probe, target};
use crate::support::web::{Server, reply};
use crate::support::{Answer, Project};

#[derive(Clone, Copy)]
struct Places {
    issuer_metadata: &'static str,
    resource_metadata: &'static str,
    /// The rest of its `WWW-Authenticate`.
    challenge: &'static str,
    /// The path that it answers with 503.
    down: &'static str,
}

const USUAL: Places = Places {
    issuer_metadata: "/.well-known/oauth-authorization-server/tenant",
    resource_metadata: "/.well-known/oauth-protected-resource/mcp",
    challenge: "realm=a",
    down: "",
};

/// It takes only the token with the newest number, which a test can raise.
fn server(places: Places) -> (Server, Arc<AtomicU32>) {
    let newest = Arc::new(AtomicU32::new(0));
    let number = newest.clone();
    let server = Server::start(move |request, stream| {
        let origin = format!("http://{}", stream.local_addr().unwrap());
        let body: Value =
            serde_json::from_str(request.split_once("\r\n\r\n").unwrap().1).unwrap_or_default();
        let (status, answer) = match request.split(' ').nth(1).unwrap() {
            path if path == places.down => {
                ("503 Service Unavailable".into(), json!({"error": "temporarily_unavailable"}))
            }
            path if path == places.issuer_metadata => (
                "200 OK".into(),
                json!({"issuer": format!("{origin}/tenant"), "token_endpoint": format!("{origin}/token")}),
            ),
            path if path == places.resource_metadata => {
                ("200 OK".into(), json!({"resource": origin, "scopes_supported": ["listed"]}))
            }
            // The start of `doctor:` and the secret, in base64.
            "/token" if request.contains("Basic ZG9jdG9yOnQwa2Vu") => (
                "200 OK".into(),
                json!({"access_token": format!("access-{}", number.fetch_add(1, SeqCst) + 1), "token_type": "Bearer", "expires_in": "3600"}),
            ),
            "/token" => ("401 Unauthorized".into(), json!({"error": "invalid_client"})),
            "/mcp" if !request.contains(&format!("Bearer access-{}\r", number.load(SeqCst))) => (
                format!(
                    "401 Unauthorized\r\nWWW-Authenticate: Basic realm=b, Bearer {}",
                    places.challenge.replace("ORIGIN", &origin)
                ),
                json!({}),
            ),
            "/mcp" if body["method"] == "initialize" => {
                let result = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "a", "version": "1"}});
                ("200 OK".into(), json!({"jsonrpc": "2.0", "id": body["id"], "result": result}))
            }
            "/mcp" => ("202 Accepted".into(), Value::Null),
            _ => (String::from("404 Not Found"), json!({})),
        };
        reply(stream, &status, &answer.to_string());
    });
    (server, newest)
}

fn probe_with(project: &Project, server: &Server, secret: &str) -> Answer {
    let oauth = json!({
        "issuer": format!("{}/tenant", server.url), "client_id": "doctor", "grant": "client_credentials",
        "client_secret_env": secret, "token_file": "token.json",
    });
    probe(
        project,
        json!([target(
            "mcp",
            &format!("{}/mcp", server.url),
            json!({"mcp": {"protocol_version": "2025-11-25", "oauth": oauth}})
        )]),
    )
}

fn token_requests(server: &Server) -> Vec<String> {
    server.requests().into_iter().filter(|request| request.starts_with("POST /token")).collect()
}

#[test]
fn client_credentials_give_a_token_that_is_kept_until_it_is_refused() {
    let (project, (server, newest)) = (Project::new(), server(USUAL));
    probe_with(&project, &server, "HOME").exits(4).says("invalid_client");
    for (is_revoked, requests) in [(false, 2), (false, 2), (true, 3), (false, 3)] {
        newest.fetch_add(is_revoked.into(), SeqCst);
        assert!(!probe_with(&project, &server, "TOKEN").exits(0).out.contains("access-"));
        assert_eq!(token_requests(&server).len(), requests);
    }
    assert!(token_requests(&server)[1].contains("grant_type=client_credentials"));
}

#[test]
fn metadata_is_found_in_each_place_of_the_spec() {
    for (places, scope) in [
        (Places { issuer_metadata: "/.well-known/openid-configuration/tenant", ..USUAL }, "listed"),
        (Places { issuer_metadata: "/tenant/.well-known/openid-configuration", ..USUAL }, "listed"),
        (Places { resource_metadata: "/.well-known/oauth-protected-resource", ..USUAL }, "listed"),
        (
            Places {
                resource_metadata: "/about",
                challenge: r#"error="a, b", resource_metadata="ORIGIN/about""#,
                ..USUAL
            },
            "listed",
        ),
        (Places { challenge: r#"scope="asked for""#, ..USUAL }, "asked+for"),
    ] {
        let (server, _) = server(places);
        probe_with(&Project::new(), &server, "TOKEN").exits(0);
        let port = server.url.rsplit(':').next().unwrap();
        let request = token_requests(&server).remove(0);
        assert!(
            request.contains(&format!("scope={scope}&"))
                && request.ends_with(&format!("%3A{port}")),
            "{request}"
        );
    }
    let (server, _) = server(Places { issuer_metadata: "/nowhere", ..USUAL });
    probe_with(&Project::new(), &server, "TOKEN")
        .exits(4)
        .says("/.well-known/openid-configuration/tenant");
}

#[test]
fn an_issuer_that_is_down_is_no_bad_credential() {
    for down in ["/token", USUAL.issuer_metadata] {
        let (project, (server, _)) = (Project::new(), server(Places { down, ..USUAL }));
        probe_with(&project, &server, "TOKEN")
            .exits(3)
            .says("mcp_issuer")
            .says(&format!("{down} answered 503"));
    }
}

//! A failed probe says what was tried, and what to do.

use serde_json::{Value, json};

use crate::probes::{probe, target};
use crate::support::web::{Server, free_port, reply};
use crate::support::{Answer, HEALTH, Project, Started, until};

#[test]
fn a_failure_names_the_url_that_was_tried_and_a_redirects_location() {
    let server = Server::start(|request, stream| match request.contains(" /old") {
        true => reply(stream, "308 Permanent Redirect\r\nLocation: /new?key=sesame", ""),
        false => reply(stream, "404 Not Found", ""),
    });
    for kind in ["http", "agent", "mcp", "a2a"] {
        let ping = |path: &str| {
            Project::new().health(&["ping", kind, &format!("{}/{path}", server.url)]).exits(2)
        };
        let answer = ping("old")
            .says(&format!("Location {}/new?***", server.url))
            .says("make it the endpoint");
        assert!(!answer.out.contains("sesame"));
        let tried = if kind == "a2a" { "gone/.well-known/agent-card.json" } else { "gone" };
        ping("gone").says(&format!("{}/{tried} answered 404", server.url));
    }
}

#[test]
fn a_stdio_servers_stderr_is_shown_without_its_secrets() {
    for (script, code) in [
        ("yes noise | head -n 50000 >&2; echo \"no module x, key $KEY\" >&2", 3),
        ("echo \"no module x, key $KEY\" >&2; sleep 60", 3),
    ] {
        let stdio = json!({"command": "sh", "args": ["-c", script], "env": {"KEY": "TOKEN"}});
        let more =
            json!({"timeout_ms": 4000, "mcp": {"protocol_version": "2025-11-25", "stdio": stdio}});
        probe(&Project::new(), json!([target("mcp", "stdio://x", more)]))
            .exits(code)
            .says("no module x, key $TOKEN");
    }
}

#[test]
fn a_card_of_0_3_may_have_its_json_rpc_among_the_additional_interfaces() {
    let server = Server::start(|request, stream| {
        let body: Value =
            serde_json::from_str(request.split_once("\r\n\r\n").unwrap().1).unwrap_or_default();
        let interfaces = json!([{"url": "http://127.0.0.1:1/rpc", "transport": "JSONRPC"}, {"url": "/alice/rpc", "transport": "JSONRPC"}]);
        match request.split(' ').nth(1).unwrap() {
            "/.well-known/agent-card.json" => {
                let card = json!({"name": "a", "protocolVersion": "0.3.0", "url": "/grpc", "preferredTransport": "GRPC", "additionalInterfaces": interfaces});
                reply(stream, "200 OK", &card.to_string());
            }
            "/alice/rpc" => reply(stream, "200 OK", &json!({"jsonrpc": "2.0", "id": body["id"], "error": {"code": -32001, "message": ""}}).to_string()),
            _ => reply(stream, "404 Not Found", ""),
        }
    });
    let ping =
        |path: &str| Project::new().health(&["ping", "a2a", &format!("{}/{path}", server.url)]);
    ["", "alice", "alice/rpc"].iter().for_each(|path| drop(ping(path).exits(0)));
    ping("bob").exits(2).says("an agent at another path");
}

#[test]
fn a_file_of_targets_in_place_of_a_folder_points_to_probe_and_config() {
    let project = Project::new();
    project.write("x.yaml", "version: v1");
    for command in [&["check"][..], &["serve"], &["doctor"], &[]] {
        project
            .health(&[command, &["x.yaml"]].concat())
            .exits(4)
            .says("health probe x.yaml")
            .says("--config x.yaml");
    }
}

#[test]
#[ignore = "needs openssl"]
fn tls_works_with_an_own_authority_and_each_fault_is_told_in_words() {
    let project = Project::new();
    let make = "key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        openssl req -x509 $key -keyout ca.key -out ca.pem -subj /CN=authority -addext subjectAltName=IP:127.0.0.1
        sign() {
          openssl req $key -keyout $1.key -subj /CN=server -addext subjectAltName=$2 |
            openssl x509 -req -CA ca.pem -CAkey ca.key -copy_extensions copy -days $3 -out $1.pem
        }
        sign good IP:127.0.0.1 2; sign other DNS:other.example 2; sign old IP:127.0.0.1 0; sleep 1";
    project.shell(&format!("set -e; {make}")).exits(0);
    for (name, authority, code, words) in [
        ("good", "ca.pem", 0, "HEALTHY"),
        ("good", "other.pem", 3, "SSL_CERT_FILE"),
        ("other", "ca.pem", 3, "is for another name"),
        ("old", "ca.pem", 3, "has expired"),
        ("ca", "ca.pem", 3, "is that of an authority"),
    ] {
        let address = format!("127.0.0.1:{}", free_port());
        let line = format!(
            "exec openssl s_server -www -accept {address} -cert {name}.pem -key {name}.key"
        );
        let _server = Started::new(project.command("sh").args(["-c", &line]));
        until("the server", || std::net::TcpStream::connect(&address).is_ok());
        let mut ping = project.command(HEALTH);
        Answer::of(
            ping.args(["ping", "http", &format!("https://{address}/")])
                .env("SSL_CERT_FILE", authority),
        )
        .exits(code)
        .says(words);
    }
}

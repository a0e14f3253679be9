//! Probes against the protocols' own SDKs, on loopback.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::probes::{probe, target};
use crate::support::web::{free_port, request};
use crate::support::*;

fn serve(project: &Project, script: &str, arguments: &[&str]) -> (Started, String) {
    let port = free_port();
    let server = Started::new(
        project
            .peer("python")
            .arg(source("testdata/peers").join(script))
            .args(arguments)
            .arg(port.to_string()),
    );
    until("the server", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    (server, format!("http://127.0.0.1:{port}"))
}

/// Each result's state, with the code of its failure.
fn states(answer: &Answer) -> Vec<String> {
    let state = |result: &Value| {
        let codes = result["checks"]
            .as_object()
            .unwrap()
            .values()
            .filter_map(|check| check["code"].as_str());
        [result["status"].as_str().unwrap()].into_iter().chain(codes).collect::<Vec<_>>().join(" ")
    };
    answer.json()["results"].as_array().unwrap().iter().map(state).collect()
}

#[test]
#[ignore = "needs the MCP SDK"]
fn the_python_mcp_server_in_both_lifecycles_and_transports() {
    let project = Project::new();
    let (_server, url) = serve(&project, "mcp_server.py", &["http"]);
    let stdio = json!({"command": source("target/peers/bin/python"), "args": [source("testdata/peers/mcp_server.py"), "stdio"]});
    let call = |tool: &str, by: u8| json!({"tool": tool, "safe": true, "arguments_json": json!({"number": 1, "by": by}).to_string()});
    let with = |mcp: Value| target("mcp", &format!("{url}/mcp"), json!({"mcp": mcp}));
    for (version, transport) in ["", "2026-07-28", "2025-11-25"]
        .into_iter()
        .flat_map(|version| [(version, &stdio), (version, &Value::Null)])
    {
        let mcp = json!({
            "protocol_version": version, "stdio": transport, "functional": call("divide", 2),
            "required_tools": ["divide"], "required_resources": ["notes://one"], "required_prompts": ["greet"],
        });
        assert_eq!(
            probe(&project, json!([with(mcp)])).exits(0).json()["checks"]["functional"]["status"],
            "HEALTHY"
        );
    }
    let faulty = [
        json!({"required_prompts": ["x"]}),
        json!({"optional_tools": ["x"]}),
        json!({"functional": call("divide", 0)}),
        json!({"functional": call("erase", 0)}),
    ];
    let expected = [
        "UNHEALTHY mcp_required",
        "DEGRADED mcp_optional",
        "UNHEALTHY mcp_functional",
        "MISCONFIGURED mcp_unsafe",
    ];
    assert_eq!(states(&probe(&project, faulty.map(with).into())), expected);
}

#[test]
#[ignore = "needs server-everything"]
fn server_everything_over_stdio() {
    let stdio = json!({"command": source("target/peers/node_modules/.bin/mcp-server-everything"), "args": ["stdio"]});
    let mcp = json!({"mcp": {"transport": "stdio", "stdio": stdio, "required_tools": ["echo"]}});
    probe(&Project::new(), json!([target("mcp", "stdio://everything", mcp)])).exits(0);
}

#[test]
#[ignore = "needs the MCP SDK"]
fn login_with_pkce_and_refresh() {
    let project = Project::new();
    let (_server, url) = serve(&project, "mcp_server.py", &["oauth"]);
    let oauth = json!({"issuer": url, "client_id": "doctor", "grant": "authorization_code", "token_file": "private/token.json"});
    let targets = json!([target("mcp", &format!("{url}/mcp"), json!({"mcp": {"oauth": oauth}}))]);
    project.health(&["ping", "mcp", &format!("{url}/mcp")]).exits(4);
    probe(&project, targets.clone()).exits(4).says("mcp_login");

    let mut login = Started::keeping_streams(
        project.command(HEALTH).args(["login", "targets.yaml", "it"]).stdout(Stdio::piped()),
    );
    let address = BufReader::new(login.0.stdout.take().unwrap()).lines().nth(1).unwrap().unwrap();
    let redirect = request("GET", &address, "");
    let callback = redirect
        .lines()
        .find_map(|line| line.strip_prefix("location: "))
        .unwrap_or_else(|| panic!("{redirect}"));
    assert!(
        address.contains("code_challenge_method=S256")
            && request("GET", &format!("{callback}x"), "").contains(" 400 ")
    );
    request("GET", callback, "");
    assert_eq!(login.finish(), 0);

    let file = project.root.join("private/token.json");
    let stored = || {
        serde_json::from_slice::<Value>(&std::fs::read(&file).unwrap()).unwrap()["access_token"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    for _ in 0..2 {
        let before = stored();
        assert!(
            !probe(&project, targets.clone()).exits(0).out.contains("access-")
                && stored() != before
        );
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    // A token that has not expired by its date, and that the server does not know.
    let mut tokens: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    (tokens["access_token"], tokens["expires_at"]) =
        ("revoked".into(), "2999-01-01T00:00:00Z".into());
    std::fs::write(&file, tokens.to_string()).unwrap();
    probe(&project, targets.clone()).exits(0);
    assert_ne!(stored(), "revoked");
    std::fs::set_permissions(&file, std::fs::Permissions::from_mode(0o644)).unwrap();
    probe(&project, targets).exits(4).says("600");
}

#[test]
#[ignore = "needs the A2A SDK"]
fn the_python_a2a_server_in_both_versions() {
    let project = Project::new();
    let (_server, url) = serve(&project, "a2a_server.py", &[]);
    project.health(&["ping", "a2a", &url]).exits(0);
    for version in ["1.0", "0.3.0"] {
        let with = |(skill, text): (&str, &str)| {
            let a2a = json!({"protocol_version": version, "required_skills": [skill], "required_capabilities": ["streaming"], "functional": {"safe": true, "text": text}});
            target("a2a", &url, json!({"a2a": a2a}))
        };
        let answer = probe(
            &project,
            [("echo", "hello"), ("sing", "hello"), ("echo", "fail")].map(with).into(),
        );
        assert_eq!(
            states(&answer),
            ["HEALTHY", "UNHEALTHY a2a_required", "UNHEALTHY a2a_rpc"],
            "{version}: {}",
            answer.out
        );
    }
}

#[test]
#[ignore = "needs the A2A SDK"]
fn a_python_a2a_agent_under_a_path() {
    let project = Project::new();
    let (_server, url) = serve(&project, "a2a_server.py", &["/a2a/bob"]);
    for path in ["a2a/bob", "a2a/bob/", "a2a/bob/.well-known/agent-card.json"] {
        project.health(&["ping", "a2a", &format!("{url}/{path}")]).exits(0);
    }
    project
        .health(&["ping", "a2a", &format!("{url}/a2a/eve/")])
        .exits(2)
        .says("/a2a/eve/.well-known/agent-card.json answered 404");
}

#[test]
#[ignore = "needs the MCP SDK"]
fn a_python_server_with_the_legacy_transport_or_behind_a_redirect_is_named_as_that() {
    let project = Project::new();
    let (_server, url) = serve(&project, "mcp_server.py", &["sse"]);
    project
        .health(&["ping", "mcp", &format!("{url}/sse")])
        .exits(2)
        .says("legacy HTTP+SSE transport, which is not supported");
    let (_server, url) = serve(&project, "mcp_server.py", &["http"]);
    project
        .health(&["ping", "mcp", &format!("{url}/mcp/")])
        .exits(2)
        .says(&format!("Location {url}/mcp,"));
}

//! Each row of the table of failures, each rule of aggregation, and targets that misbehave.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::web::{Server, reply};
use crate::support::*;

const TOKEN: &str = "t0ken-that-must-not-show";

/// Nothing listens there, and no test can be given it.
const CLOSED: &str = "http://127.0.0.1:1/";

pub fn probe(project: &Project, targets: Value) -> Answer {
    project.write("targets.yaml", json!({"version": "v1", "targets": targets}).to_string());
    let answer = Answer::of(
        project.command(HEALTH).args(["probe", "targets.yaml", "--json"]).env("TOKEN", TOKEN),
    );
    assert!(!answer.out.contains(TOKEN) && !answer.err.contains(TOKEN), "{}", answer.out);
    answer
}

pub fn target(kind: &str, endpoint: &str, more: Value) -> Value {
    let mut target =
        json!({"name": "it", "type": kind, "endpoint": endpoint, "timeout_ms": 30_000});
    target.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    target
}

fn flood(stream: &mut TcpStream, pause: Duration, piece: &[u8]) {
    let _ = stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n\r\n");
    while stream.write_all(piece).is_ok() {
        std::thread::sleep(pause);
    }
}

/// The first part of the path picks its behaviour.
fn moody() -> Server {
    Server::start(|request, stream| {
        let agent = |ready| json!({"version": "v1", "name": "a", "live": true, "ready": ready, "capabilities": ["search"], "dependencies": []});
        match request.split(['/', ' ', '?']).nth(2).unwrap_or_default() {
            "ok" => reply(stream, "200 OK\r\nX-Ready: yes", "all is well"),
            "agent" if request.starts_with("POST") => reply(stream, "200 OK", &json!({"completed": true, "success": !request.contains("gone"), "downstream": "peer"}).to_string()),
            "agent" => reply(stream, "200 OK", &agent(true).to_string()),
            "starting" => reply(stream, "200 OK", &agent(false).to_string()),
            "hang" => std::thread::sleep(Duration::from_secs(60)),
            "reset" => {}
            "drip" => flood(stream, Duration::from_millis(50), b" "),
            "endless" => flood(stream, Duration::ZERO, &[b' '; 1 << 16]),
            "cut" => drop(stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nall")),
            "other" => drop(stream.write_all(b"SSH-2.0-server\r\n")),
            status => reply(stream, &format!("{status} Status"), "{}"),
        }
    })
}

#[test]
fn each_failure_gets_its_state() {
    let (project, server) = (Project::new(), moody());
    let at = |path: &str| format!("{}/{path}", server.url);
    let (none, hasty) = (json!({}), json!({"timeout_ms": 1500}));
    let body = json!({"timeout_ms": 3000, "http": {"body_contains": "well"}});
    let task = |text: &str| json!({"agent": {"functional": {"safe": true, "text": text, "downstream": "peer"}}});
    let card = |path: &str| json!({"a2a": {"card_url": at(path)}});
    let cases = [
        (
            "HEALTHY",
            target(
                "api",
                &at("ok"),
                json!({"http": {"body_contains": "well", "headers": {"x-ready": "yes"}}}),
            ),
        ),
        (
            "HEALTHY",
            target(
                "gateway",
                &at("503"),
                json!({"http": {"expected_status": [503], "method": "HEAD"}}),
            ),
        ),
        ("HEALTHY", target("multi-agent", &at("agent"), task("hello"))),
        ("HEALTHY", target("http", &at("endless"), none.clone())),
        // A label of over 63 letters fails the lookup without a query.
        (
            "UNREACHABLE",
            target("http", &format!("http://{}.invalid/", "x".repeat(70)), none.clone()),
        ),
        ("UNREACHABLE", target("http", CLOSED, none.clone())),
        ("UNREACHABLE", target("mcp", CLOSED, none.clone())),
        ("UNREACHABLE", target("a2a", CLOSED, none.clone())),
        ("UNREACHABLE", target("http", &at("reset"), none.clone())),
        ("UNREACHABLE", target("mcp", &at("reset"), none.clone())),
        ("UNREACHABLE", target("http", &at("ok").replace("http", "https"), hasty.clone())),
        ("UNREACHABLE", target("http", &at("hang"), hasty.clone())),
        ("UNREACHABLE", target("mcp", &at("hang"), hasty.clone())),
        ("MISCONFIGURED", target("http", &at("401"), none.clone())),
        ("MISCONFIGURED", target("agent", &at("403"), none.clone())),
        ("MISCONFIGURED", target("mcp", &at("401"), none.clone())),
        ("MISCONFIGURED", target("a2a", &at(""), card("403"))),
        ("MISCONFIGURED", target("http", &at("ok"), json!({"auth": {"bearer_env": "UNSET"}}))),
        ("MISCONFIGURED", target("http", "ftp://127.0.0.1/", none.clone())),
        (
            "MISCONFIGURED",
            target("mcp", "stdio://x", json!({"mcp": {"stdio": {"command": "./nowhere"}}})),
        ),
        ("UNHEALTHY", target("http", &at("other"), none.clone())),
        ("UNHEALTHY", target("mcp", &at("ok"), none.clone())),
        ("UNHEALTHY", target("a2a", &at(""), card("ok"))),
        ("UNHEALTHY", target("agent", &at("ok"), none.clone())),
        ("UNHEALTHY", target("agent", &at("starting"), none.clone())),
        (
            "UNHEALTHY",
            target("agent", &at("agent"), json!({"agent": {"required_capabilities": ["write"]}})),
        ),
        ("UNHEALTHY", target("agent", &at("agent"), task("the peer is gone"))),
        ("UNHEALTHY", target("router", &at("502"), none.clone())),
        ("UNHEALTHY", target("http", &at("ok"), json!({"http": {"body_contains": "ill"}}))),
        ("UNHEALTHY", target("http", &at("ok"), json!({"http": {"headers": {"x-ready": "no"}}}))),
        (
            "DEGRADED",
            target("agent", &at("agent"), json!({"agent": {"optional_capabilities": ["write"]}})),
        ),
        ("DEGRADED", target("http", &at("ok"), json!({"thresholds": {"latency_ms": 0}}))),
        ("UNKNOWN", target("http", &at("cut"), body.clone())),
        ("UNKNOWN", target("http", &at("drip"), body.clone())),
        ("UNKNOWN", target("http", &at("endless"), body)),
        ("UNKNOWN", target("agent", &at("endless"), none.clone())),
        ("UNKNOWN", target("mcp", &at("endless"), none.clone())),
        ("UNKNOWN", target("a2a", &at(""), card("endless"))),
        (
            "UNKNOWN",
            target(
                "mcp",
                "stdio://x",
                json!({"timeout_ms": 1500, "mcp": {"stdio": {"command": "cat", "args": ["/dev/zero"]}}}),
            ),
        ),
        ("UNKNOWN", target("http", &at("ok"), json!({"checks": []}))),
    ];
    let results =
        probe(&project, cases.iter().map(|(_, target)| target.clone()).collect()).exits(5).json();
    let results = cases.iter().zip(results["results"].as_array().unwrap());
    let wrong: Vec<String> = results
        .filter(|((state, _), result)| result["status"] != *state)
        .map(|(case, result)| format!("{} {}: {result}", case.0, case.1))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_target_is_as_bad_as_its_dependencies_count() {
    let (project, server) = (Project::new(), moody());
    let ok = format!("{}/ok", server.url);
    for (dependency, critical, optional) in [
        (target("http", &ok, json!({})), 0, 0),
        (target("http", &ok, json!({"thresholds": {"latency_ms": 0}})), 1, 1),
        (target("http", &format!("{}/500", server.url), json!({})), 2, 1),
        (target("http", CLOSED, json!({})), 2, 1),
        (target("http", &format!("{}/401", server.url), json!({})), 2, 1),
        (target("http", &ok, json!({"checks": []})), 5, 1),
    ] {
        for (is_critical, code) in [(true, critical), (false, optional)] {
            let mut dependency = dependency.clone();
            dependency["critical"] = is_critical.into();
            probe(&project, json!([target("gateway", &ok, json!({"dependencies": [dependency]}))]))
                .exits(code);
        }
    }
    let down = probe(
        &project,
        json!([target("http", CLOSED, json!({"dependencies": [target("http", &ok, json!({}))]}))]),
    )
    .exits(3)
    .json();
    assert_eq!(
        (&down["spec_version"], &down["dependencies"][0]["status"], &down["latency_ms"]),
        (&json!("v1"), &json!("HEALTHY"), &Value::Null)
    );
    project
        .health(&["probe", "targets.yaml"])
        .exits(3)
        .says("Cause: reachability")
        .says("Advice: ")
        .says("└─ HEALTHY");
}

#[test]
fn a_shared_target_is_probed_once_and_only_the_unreachable_is_retried() {
    let (project, server) = (Project::new(), moody());
    let at = |path: &str, more| target("http", &format!("{}/{path}", server.url), more);
    let uses =
        json!({"retries": 2, "auth": {"bearer_env": "TOKEN"}, "dependencies": [{"ref": "shared"}]});
    probe(
        &project,
        json!([at("500", uses.clone()), at("reset", uses), at("ok", json!({"id": "shared"}))]),
    )
    .exits(3);
    let of = |path: &str| {
        server
            .requests()
            .into_iter()
            .filter(|request| request.starts_with(&format!("GET /{path}")))
            .collect::<Vec<_>>()
    };
    assert_eq!(["ok", "500", "reset"].map(|path| of(path).len()), [1, 1, 3]);
    assert!(of("500")[0].contains(TOKEN) && !of("ok")[0].contains(TOKEN));
}

#[test]
fn sixteen_targets_are_asked_at_the_same_time() {
    let all_there = std::sync::Barrier::new(16);
    let server = Server::start(move |_, stream| {
        all_there.wait();
        reply(stream, "200 OK", "");
    });
    probe(&Project::new(), vec![target("http", &server.url, json!({})); 16].into()).exits(0);
}

#[test]
fn a_token_goes_to_no_other_origin_and_into_no_output() {
    let (project, elsewhere) = (Project::new(), moody());
    let other = elsewhere.url.clone();
    let server =
        Server::start(move |request, stream| match request.split(' ').nth(1).unwrap_or_default() {
            "/.well-known/agent-card.json" => reply(
                stream,
                "200 OK",
                &json!({"name": "a", "url": other, "protocolVersion": "0.3.0"}).to_string(),
            ),
            "/echo" => reply(
                stream,
                "200 OK",
                &json!({"version": "v1", "name": "a", "live": TOKEN}).to_string(),
            ),
            _ => reply(stream, &format!("307 Moved\r\nLocation: {other}/ok"), ""),
        });
    for (kind, path, code, words) in [
        ("http", "", 2, "not followed"),
        ("mcp", "", 2, "307"),
        ("a2a", "", 4, "another origin"),
        ("agent", "echo", 2, "$TOKEN"),
    ] {
        probe(
            &project,
            json!([target(
                kind,
                &format!("{}/{path}", server.url),
                json!({"auth": {"bearer_env": "TOKEN"}})
            )]),
        )
        .exits(code)
        .says(words);
    }
    assert_eq!(elsewhere.requests(), [""; 0]);
    let answer = project
        .health(&["ping", "http", "http://me:hunter22@127.0.0.1:1/x?key=sesame"])
        .exits(3)
        .says("http://***@127.0.0.1:1/x?***");
    assert!(!answer.out.contains("hunter22") && !answer.out.contains("sesame"));
}

#[test]
fn a_stdio_server_is_ended_with_its_children_at_the_deadline_and_on_a_signal() {
    for (limit, is_signalled, code) in [("1s", false, 3), ("50s", true, 143)] {
        let project = Project::new();
        let mut command = project.command(HEALTH);
        command.env("PRIVATE", "x").args([
            "ping",
            "mcp",
            "local",
            "--timeout",
            limit,
            "--",
            "bash",
            "-c",
            "set -m; sleep 600 & echo $!$PRIVATE >>pids; wait",
        ]);
        let mut ping = Started::new(&mut command);
        let pids = || std::fs::read_to_string(project.root.join("pids")).unwrap_or_default();
        until("the server", || pids().ends_with('\n'));
        if is_signalled {
            ping.signal(nix::sys::signal::Signal::SIGTERM);
        }
        assert_eq!(ping.finish(), code);
        until("its children to end", || {
            pids().lines().all(|pid| !is_running(pid.parse().unwrap()))
        });
    }
}

#[test]
fn an_old_server_that_ignores_or_dies_of_discover_is_still_healthy() {
    let project = Project::new();
    let script = r#"while read -r line; do case $line in
        *'"initialize"'*) id=${line#*'"id":'}
          echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%,*},\"result\":{\"protocolVersion\":\"2025-06-18\",\"capabilities\":{},\"serverInfo\":{\"name\":\"old\",\"version\":\"1\"}}}" ;;
        *discover*) $0 ;; esac; done"#;
    for at_discover in ["true", "exit"] {
        project.health(&["ping", "mcp", "old", "--", "sh", "-c", script, at_discover]).exits(0);
    }
}

#[test]
fn an_invalid_file_is_exit_4_with_its_place() {
    let project = Project::new();
    let own = |more| target("http", CLOSED, more);
    let chain = |length| {
        (0..length).fold(own(json!({"checks": ["configuration"]})), |below, _| {
            own(json!({"checks": ["configuration"], "dependencies": [below]}))
        })
    };
    let doubling = (0..20).map(|level| own(json!({"id": format!("n{level}"), "dependencies": vec![json!({"ref": format!("n{}", level + 1)}); if level < 19 { 2 } else { 0 }]})));
    for (targets, words) in [
        (json!([own(json!({"retires": 1}))]), "did you mean `retries`"),
        (json!([own(json!({"retries": 4}))]), "targets[0].retries"),
        (
            json!([own(json!({"id": "a"})), own(json!({"id": "a"}))]),
            "targets[1].id: `a` is the id of targets[0] too",
        ),
        (
            json!([own(json!({"id": "a", "dependencies": [{"ref": "a"}]}))]),
            "targets[0].dependencies[0]: a cycle",
        ),
        (json!([own(json!({"dependencies": [{"ref": "b"}]}))]), "no target has the id `b`"),
        (
            json!([target(
                "a2a",
                CLOSED,
                json!({"a2a": {"functional": {"safe": false, "text": "x"}}})
            )]),
            "safe: true",
        ),
        (json!([chain(64)]), "a depth of 64"),
        (doubling.collect(), "10000 targets"),
    ] {
        probe(&project, targets).exits(4).says("targets.yaml").says(words);
    }
    probe(&project, json!([chain(63)])).exits(0);
    project.write(
        "docs.yaml",
        Project::blocks("docs/probes.md", "yaml")[0].replace("http://localhost", "nothing://"),
    );
    project.health(&["probe", "docs.yaml"]).exits(4).says("└─ MISCONFIGURED metrics");
}

#[test]
fn the_doctors_targets_become_the_check_dependencies() {
    let (project, server) = (Project::new(), moody());
    let run = project.run("demo");
    for (endpoint, critical, code, status) in [
        (&*format!("{}/ok", server.url), true, 0, "pass"),
        (CLOSED, false, 1, "warn"),
        (CLOSED, true, 2, "critical"),
    ] {
        project.write("c.yaml", json!({"version": 1, "targets": [target("http", endpoint, json!({"critical": critical}))]}).to_string());
        assert_eq!(
            run.fix(&["--config", "c.yaml"]).exits(code).check("dependencies")["status"],
            status
        );
    }
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_probe_with_no_token_leaves_no_file() {
    let (project, server) = (Project::new(), moody());
    let oauth = json!({"issuer": server.url, "client_id": "doctor", "grant": "authorization_code", "token_file": "private/token.json"});
    let targets =
        json!([target("mcp", &format!("{}/401", server.url), json!({"mcp": {"oauth": oauth}}))]);
    probe(&project, targets).exits(4).says("mcp_login");
    assert!(!project.has("private"));
}

#[tokio::test]
async fn the_library_probes_from_async_code_too() {
    let (project, server) = (Project::new(), moody());
    let targets = json!([target("http", &format!("{}/ok", server.url), json!({}))]);
    project.write("health.yaml", json!({"version": 1, "targets": targets}).to_string());
    let options = run_health::Options::from_config(project.root.join("health.yaml")).unwrap();
    let report = run_health::Doctor::new(options)
        .diagnose(&run_health::Run::open(project.run("demo").path).unwrap());
    assert_eq!(
        report.unwrap().check("dependencies").unwrap().status,
        run_health::CheckStatus::Pass
    );
}

#[test]
fn only_a_gateways_status_says_that_its_backend_is_down() {
    let project = Project::new();
    let server =
        Server::start(|request, stream| reply(stream, &format!("{} X", &request[5..8]), ""));
    for (path, blames_backend) in [("502", true), ("404/8502", false)] {
        let answer = probe(
            &project,
            json!([target("gateway", &format!("{}/{path}", server.url), json!({}))]),
        );
        assert_eq!(answer.out.contains("what lies behind"), blames_backend, "{}", answer.out);
    }
}

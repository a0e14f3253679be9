//! Who sees what of `health serve`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Stdio;

use crate::support::web::request;
use crate::support::*;

pub const TOKEN: &str = "a-token-of-sixteen-or-more";
const DETAIL: [&str; 6] = [
    "health/runs",
    "health/workers",
    "health/dependencies",
    "health/capabilities",
    "metrics",
    "page.html",
];

/// Returns once there is a snapshot, with the address.
pub fn serve(project: &Project, flags: &[&str]) -> (Started, String) {
    let mut command = project.command(HEALTH);
    command
        .args(["serve", "--listen", "127.0.0.1:0", "--skip", "disk"])
        .args(flags)
        .env("TOKEN", TOKEN);
    let mut server = Started::keeping_streams(command.stderr(Stdio::piped()));
    let line = BufReader::new(server.0.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let url = format!("{}/", line.rsplit(' ').next().unwrap());
    until("a snapshot", || {
        request("GET", &format!("{url}health"), "").contains("\"checked_at\":\"")
    });
    (server, url)
}

fn status(url: &str, path: &str, headers: &str) -> String {
    request("GET", &format!("{url}{path}"), headers)[9..12].to_owned()
}

#[test]
fn with_a_token_only_the_summaries_are_public() {
    let project = Project::new();
    let run = project.run("private-name");
    project.health(&["serve", "--token-env", "HOME_NOT_SET"]).exits(4).says("16 or more");
    let (_server, url) = serve(&project, &["--token-env", "TOKEN", "--interval", "100ms"]);
    for path in ["", "live", "ready", "health"] {
        let answer = request("GET", &format!("{url}{path}"), "");
        assert!(answer.contains(" 200 OK") && !answer.contains("private-name"), "{answer}");
    }
    let right = format!("Authorization: Bearer {TOKEN}\r\n");
    for path in DETAIL {
        assert_eq!(
            ["", &right.replace("more", "less"), &right].map(|headers| status(&url, path, headers)),
            ["401", "401", "200"],
            "{path}"
        );
    }
    assert!(request("POST", &format!("{url}health/runs"), &right).contains(" 405 "));
    run.shift("topics_total", 1);
    until("the next snapshot", || status(&url, "ready", "") == "503");
    assert_eq!(status(&url, "live", ""), "200");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux, which names the user of a connection")]
fn without_one_the_detail_needs_a_loopback_host_and_no_request_starts_a_check() {
    let project = Project::new();
    let run = project.run(crate::surfaces::ODD_NAME);
    let (_server, url) = serve(&project, &["--interval", "1h"]);
    let address = url.trim_start_matches("http://").trim_end_matches('/');
    let misbehave = |start: &[u8]| {
        let mut client = TcpStream::connect(address).unwrap();
        client.write_all(start).unwrap();
        client
    };
    let _others: Vec<TcpStream> =
        (0..40).flat_map(|_| [misbehave(b"GET / HT"), misbehave(b"\0\xff\r\n\r\n")]).collect();
    run.shift("topics_total", 1);
    for path in DETAIL.into_iter().chain([""]) {
        assert_eq!(
            ["", "Host: localhost.example.com\r\n"].map(|headers| status(&url, path, headers)),
            ["200", "403"],
            "{path}"
        );
    }
    let page = request("GET", &url, "");
    assert!(page.contains("&lt;img src=x&gt;") && !page.contains("<img"));
    assert_eq!(status(&url, "health", "Host: example.com\r\n"), "200");
}

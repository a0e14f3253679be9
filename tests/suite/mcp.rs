//! The answers of `health mcp`, line by line.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::{HEALTH, Project, Started, tree};

struct Session(Started, BufReader<ChildStdout>);

impl Session {
    fn new(project: &Project, flags: &[&str]) -> Self {
        let mut command = project.command(HEALTH);
        let mut server = Started::keeping_streams(
            command
                .args(["mcp", "--skip", "disk"])
                .args(flags)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped()),
        );
        let output = BufReader::new(server.0.stdout.take().unwrap());
        let mut session = Self(server, output);
        session.ask("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}));
        session.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        session
    }

    fn send(&mut self, message: Value) {
        writeln!(self.0.0.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    /// No answer may be over 64 KiB.
    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        let mut line = String::new();
        self.1.read_line(&mut line).unwrap();
        assert!(line.len() <= 64 << 10, "{} bytes", line.len());
        serde_json::from_str(&line).unwrap()
    }

    fn try_call(&mut self, tool: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    #[track_caller]
    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let answer = self.try_call(tool, arguments);
        assert_eq!(answer["result"]["isError"], false, "{answer}");
        answer["result"]["structuredContent"].clone()
    }

    fn pages(&mut self, tool: &str, mut arguments: Value) -> Vec<Value> {
        let mut pages = Vec::new();
        loop {
            pages.push(self.call(tool, arguments.clone()));
            arguments["offset"] = pages[pages.len() - 1]["page"]["next_offset"].clone();
            if arguments["offset"].is_null() {
                return pages;
            }
        }
    }
}

fn findings(report: &Value) -> impl Iterator<Item = &Value> {
    report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|check| check["findings"].as_array().unwrap())
}

#[test]
fn a_long_report_and_a_long_log_come_in_pages_that_hold_each_entry_once() {
    let project = Project::new();
    let run = project.run("demo").wrecked();
    let mut log = run.read("run.log");
    for number in 100..700 {
        run.write(format!("findings/T{number}.md"), "");
        log += &format!(
            "{}\n",
            json!({"ts": "2026-03-02T00:00:00Z", "topic": format!("T{number}.md"), "outcome": "failed", "reason": "\"é".repeat(60)})
        );
    }
    run.write("run.log", log);
    run.write("state/manifest.json", r#"{"topic_count": 90000}"#);
    let (whole, mut session) = (run.health(&[]).json(), Session::new(&project, &[]));

    let pages = session.pages("diagnose_run", json!({"run": "demo"}));
    let named = |finding: &Value| format!("{} {}", finding["code"], finding["paths"][0]);
    let [mut paged, mut all] = [
        pages.iter().flat_map(findings).map(named).collect::<Vec<_>>(),
        findings(&whole).map(named).collect(),
    ];
    paged.sort();
    all.sort();
    assert_eq!(
        (pages.len() > 3, &pages[0]["page"]["total"], &paged),
        (true, &all.len().into(), &all)
    );
    let kinds = |report| {
        findings(report).map(|finding| finding["code"].to_string()).collect::<HashSet<_>>()
    };
    assert_eq!((kinds(&pages[0]), &pages[0]["exit_code"]), (kinds(&whole), &12.into()));

    let pages = session.pages("run_log", json!({"run": "demo"}));
    let events: Vec<Value> = pages
        .iter()
        .rev()
        .flat_map(|page| page["events"].as_array().unwrap().iter().rev().cloned())
        .collect();
    assert_eq!(
        (pages.len() > 3, &events.into()),
        (true, &project.health(&["log", "demo", "--json"]).json()["events"])
    );
    assert_eq!(
        session.try_call("diagnose_run", json!({"run": "x".repeat(100_000)}))["result"]["isError"],
        true
    );
}

#[test]
fn the_tools_that_repair_need_the_flag_do_no_more_than_was_asked_and_start_no_worker() {
    let project = Project::new();
    let run = project.run("demo");
    run.fail(300, "limit");
    for tool in ["fix_run", "recover_run", "retry_items"] {
        assert!(
            Session::new(&project, &[]).try_call(tool, json!({"run": "demo"}))["error"].is_object()
        );
    }
    let mut session = Session::new(&project, &["--allow-fix"]);
    for more in [
        json!({"ids": []}),
        json!({"id": ["T003"]}),
        json!({"ids": "T003"}),
        json!({"ids": ["T999"]}),
        json!({"dry_run": "yes"}),
    ] {
        let mut arguments = json!({"run": "demo"});
        arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        assert_eq!(session.try_call("retry_items", arguments)["result"]["isError"], true, "{more}");
    }
    assert_eq!(
        session.call("retry_items", json!({"run": "demo", "dry_run": true}))["repair_counts"],
        json!({"planned": 301})
    );
    let answer = session.call("retry_items", json!({"run": "demo", "reason": "limit"}));
    assert_eq!(
        (&answer["repair_counts"], run.topics("failed").len()),
        (&json!({"applied": 300}), 1)
    );

    let worker = run.busy_worker(&[]);
    for arguments in [json!({}), json!({"run": "demo"})] {
        assert_eq!(session.call("list_workers", arguments)["workers"][0]["pid"], worker.pid());
    }
    drop(worker);
    let answer = session.call("recover_run", json!({"run": "demo"}));
    assert_eq!((&answer["workers"], run.topics("in-progress").len()), (&0.into(), 0));
    run.assert_counters_true();
}

#[test]
fn each_tool_refuses_an_argument_that_it_does_not_know_and_a_repair_is_destructive() {
    let project = Project::new();
    let run = project.run("demo").wrecked();
    let (mut session, before) = (Session::new(&project, &["--allow-fix"]), tree(&run.path));
    let mut destructive = 0;
    for tool in session.ask("tools/list", json!({}))["result"]["tools"].as_array().unwrap() {
        let answer = session.try_call(tool["name"].as_str().unwrap(), json!({"dryRun": true}));
        assert!(answer.to_string().contains("`dryRun`"), "{answer}");
        destructive += usize::from(tool["annotations"]["destructiveHint"] == true);
    }
    assert_eq!((destructive, tree(&run.path)), (3, before));
}

//! `log`.

use serde_json::{Value, json};

use crate::records::{TASKS, with_tasks};
use crate::support::*;

fn events(project: &Project, more: &[&str]) -> Vec<Value> {
    project.health(&[&["log", "demo", "--json"], more].concat()).exits(0).json()["events"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn three_sources_make_one_timeline_with_its_gaps() {
    let project = Project::new();
    let run = project.run("demo");
    let lines = [
        r#"{"ts":"2026-03-01T12:00:05+02:00","topic":"T002.md","outcome":"failed","reason":"\u001b[2J"}"#,
        "an agent's own words at 2026-03-01T10:00:01Z",
        r#"{"ts":"2026-03-01T10:00:02Z","note":"foreign"}"#,
        r#"{"ts":"2026-03-01T10:00:00.9Z","topic":"T001.md","outcome":"done"}"#,
        r#"{"ts":"2026-03-01T10:00:09Z","topic":"T0"#,
    ];
    run.write("run.log", format!("\u{feff}{}", lines.join("\r\n")));
    run.claim("T004__p2__seat-growth.md");
    run.fix(&[]).exits(0);
    project.health(&["workers", "exec", "--run", "demo", "--id", "w", "--", "false"]).exits(1);

    let all = events(&project, &[]);
    let story: Vec<Value> =
        all.iter().map(|event| json!([event["source"], event["by"], event["kind"]])).collect();
    let expected = json!([
        ["pipeline", "pipeline", "done"],
        ["pipeline", "pipeline", "failed"],
        ["doctor", "health log", "gap"],
        ["doctor", "health --fix", "move"],
        ["workers", "w", "exit"]
    ]);
    assert_eq!((json!(story), &all[0]["at"]), (expected, &json!("2026-03-01T10:00:00Z")));
    assert_eq!(events(&project, &["--since", "1h"]).len(), 3);
    assert!(
        !project
            .health(&["log", "demo"])
            .says("T004 went from topics/in-progress to topics/pending")
            .out
            .contains('\u{1b}')
    );
}

#[test]
fn a_long_log_comes_whole_and_in_order_and_an_unreadable_one_is_named() {
    let project = Project::new();
    let run = project.run("demo");
    let line = |number: i64| {
        format!(
            "{}\n",
            json!({"ts": 1_800_000_000 - 100_000_000 + (number ^ 7), "topic": format!("T{number}.md"), "outcome": "done"})
        )
    };
    run.write("run.log", (0..24_000).map(line).collect::<String>());
    let all = events(&project, &[]);
    assert!(all.len() == 24_000 && all.is_sorted_by_key(|event| event["at"].as_str()));
    std::fs::remove_file(run.path.join("run.log")).unwrap();
    run.write("run.log/x", "");
    project.health(&["log", "demo"]).exits(0).says("events may be missing: run.log cannot be read");
}

#[test]
fn within_a_second_a_doctors_move_keeps_its_place_among_the_releases() {
    let project = Project::new();
    let run = project.run("demo");
    run.write("run.log", "");
    run.claim("T004__p2__seat-growth.md");
    run.fix(&[]).exits(0);
    let doctors: Value = serde_json::from_str(&run.read("run.log")).unwrap();
    let at = events(&project, &[])[0]["at"].clone();
    let done = |topic: &str| json!({"ts": at, "topic": topic, "outcome": "done"});
    let mut between = doctors;
    between["ts"] = at.clone();
    run.write("run.log", format!("{}\n{between}\n{}\n", done("T001.md"), done("T004.md")));
    let story: Vec<Value> =
        events(&project, &[]).iter().map(|event| json!([event["item"], event["kind"]])).collect();
    assert_eq!(json!(story), json!([["T001", "done"], ["T004", "move"], ["T004", "done"]]));
}

#[test]
fn with_no_log_the_summary_counts_no_items() {
    let project = Project::new();
    project.write("layout.yaml", "{version: 1, name: q, queues: [{pending: todo, in_progress: doing, done: done, failed: failed}]}");
    project.put("failed/1", "");
    project.put("done/2", "");
    project.health(&["retry", "./q", "--layout", "layout.yaml", "--yes"]).exits(0);
    let log = project.health(&["log", "./q", "--layout", "layout.yaml"]).says("has no `log`");
    assert!(!log.out.contains("0 done"), "{}", log.out);
}

#[test]
fn a_rewritten_file_is_named_once_and_its_record_is_the_events_item() {
    let project = Project::new();
    with_tasks(&project, TASKS, json!([{"id": 7, "status": "running", "pid": dead_pid()}]));
    project.mend().exits(0);
    let log = project.health(&["log", "./q", "--layout", "layout.yaml", "--json"]).json();
    let message = log["events"][0]["message"].as_str().unwrap();
    assert!(message.starts_with("rewrite tasks.json: record 7: "), "{message}");
    assert_eq!(log["events"][0]["item"], "7");
}

#[test]
fn within_a_second_a_worker_starts_before_it_crashes() {
    let project = Project::new();
    let line = |kind| {
        let at = "2026-03-01T10:00:00Z";
        json!({"version": 1, "at": at, "source": "workers", "by": "w", "kind": kind, "message": ""})
    };
    let kinds = ["started", "start", "crash", "start", "finished"];
    let lines = kinds.map(|kind| format!("{}\n", line(kind)));
    let run = project.run("demo");
    run.write("run.log", "");
    run.write(".health/keeper/events.jsonl", lines.concat());
    assert_eq!(each(&events(&project, &[]).into(), "kind"), json!(kinds));
}

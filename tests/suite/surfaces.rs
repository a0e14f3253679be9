//! All runs at once, watching, CI formats, and what the program says about itself.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::*;

pub const ODD_NAME: &str = "<img src=x> \"a\",b:%\\\n::error::";

#[test]
fn all_finds_runs_of_any_layout_and_exits_with_the_worst() {
    let project = Project::new();
    project.health(&["--all"]).exits(4);
    project.run("fine");
    project.run("_explore-drafts");
    project.run("drifted").shift("findings_passed", 1);
    for path in [
        "app/state.json",
        "deep/mail/tmp/.x",
        "deep/mail/new/.x",
        "deep/mail/cur/.x",
        "two/.snakemake/x",
        "two/tmp/.x",
        "two/new/.x",
        "two/cur/.x",
    ] {
        project.write(path, "");
    }
    let all = |more: &[&str]| project.health(&[&["--all", "--skip", "disk"], more].concat());
    let fleet = all(&["--json"]).exits(1).says("several layouts fit").json();
    let lines: Vec<Value> = fleet["runs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|run| json!([run["run"], run["status"]]))
        .collect();
    assert_eq!(
        json!(lines),
        json!([
            ["drifted", "degraded"],
            ["fine", "healthy"],
            ["mail", "healthy"],
            ["two", "unknown"]
        ])
    );

    let wrecked = project.run("wrecked").wrecked();
    all(&[".planning", "deep"])
        .exits(12)
        .says("██████░░░░ 3/5")
        .says("4 runs, 2 healthy; 3 stalled")
        .says("do not add up");
    all(&[".planning", "--fix", "--dry-run"]).exits(12).says("[planned] wrecked");
    all(&[".planning", "--fix", "--yes"]).exits(0).says("[applied] drifted");
    wrecked.assert_counters_true();
}

#[test]
fn all_leaves_a_live_workers_topic_and_finds_the_next_runs_orphan() {
    let project = Project::new();
    let (live, idle) = (project.run("live"), project.run("idle"));
    idle.claim("T004__p2__seat-growth.md");
    let _worker = live.busy_worker(&[]);
    let fleet = project.health(&["--all", "--json", "--skip", "disk"]).exits(1).json();
    assert_eq!(
        [&fleet["runs"][0]["status"], &fleet["runs"][1]["status"], &fleet["runs"][1]["workers"]],
        [&json!("degraded"), &json!("healthy"), &json!(1)]
    );
}

#[test]
fn no_surface_pays_for_the_smoke_test_unasked() {
    let project = Project::new();
    project.run("demo");
    for (flags, calls) in
        [("--all", 0), ("--format junit", 0), ("--no-smoke", 0), ("--all --smoke", 1)]
    {
        let mut command = project.command(HEALTH);
        command
            .env("SIM_ADAPTER", "touch called")
            .env("CLAUDE_PLUGIN_ROOT", source("testdata/pipeline"));
        Answer::of(command.args(flags.split(' ')));
        assert_eq!(u8::from(project.has("called")), calls, "{flags}");
    }
}

#[test]
fn watch_prints_a_line_for_each_change_and_ends_with_its_reader() {
    let project = Project::new();
    let run = project.run("demo");
    project.write(
        "count.yaml",
        "{version: 1, checks: [{id: count, command: [sh, -c, 'printf . >>looks; echo []']}]}",
    );
    let mut watch = Started::keeping_streams(
        run.command(&["--watch", "--interval", "20ms", "--config", "count.yaml"])
            .stdout(Stdio::piped()),
    );
    let mut lines = BufReader::new(watch.0.stdout.take().unwrap()).lines();
    let mut next_code = || {
        serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap()["exit_code"].clone()
    };
    assert_eq!(next_code(), 0);
    let looks = || std::fs::read(project.root.join("looks")).unwrap().len();
    until("more looks with no change", || looks() > 3);
    let drift = run.read("state.json").replace("\"topics_total\": 5", "\"topics_total\": 6");
    run.write("next.json", drift);
    std::fs::rename(run.path.join("next.json"), run.path.join("state.json")).unwrap();
    assert_eq!(next_code(), 12);
    drop(lines);
    run.lock(STATE_LOCK, 120);
    assert_eq!(watch.finish(), 12);
}

#[test]
fn a_name_cannot_break_out_of_an_annotation() {
    let project = Project::new();
    project.run(ODD_NAME).wrecked();
    let out = project.health(&["--format", "github", "--only", "invariant"]).exits(12).out;
    let title = r#"title=<img src=x> "a"%2Cb%3A%25\\n%3A%3Aerror%3A%3A%3A invariant::the counters"#;
    assert!(
        out.lines().count() == 2
            && out.contains("\n::notice title=")
            && out.starts_with("::error file=.planning/")
            && out.contains(title),
        "{out}"
    );
}

#[test]
fn it_describes_itself() {
    let project = Project::new();
    let help = project.health(&["--help"]).exits(0).says("--fix").says("--orphan-after").out;
    assert!(help.find("The doctor:").unwrap() < help.find("For other programs:").unwrap());
    let listed = help.lines().filter_map(|line| line.strip_prefix("  ")?.split_once("  "));
    let commands: Vec<_> = listed
        .filter(|(name, _)| !["", "help"].contains(name) && name.chars().all(char::is_lowercase))
        .collect();
    assert!(commands.len() > 20, "{commands:?}");
    for (name, description) in commands {
        let own = project.health(&[name, "-h"]).exits(0).out;
        assert_eq!(own.lines().next(), Some(description.trim()), "{name}");
    }
    project.health(&["version"]).exits(0).says(env!("CARGO_PKG_VERSION"));
    project.health(&["man"]).exits(0).says(".TH health 1");
    project.health(&["man", "pages"]).exits(0);
    assert!(project.has("pages/health-workers-exec.1"));
    project.write(
        "completions",
        project.health(&["completions", "bash"]).exits(0).says("--kill-stuck").out,
    );
    Answer::of(project.command("bash").args(["-n", "completions"])).exits(0);
}

//! Layout files, their faults, and layouts that need no other program.

use serde_json::json;

use crate::support::*;

#[test]
fn the_example_in_the_docs_works_as_written() {
    let example = std::fs::read_to_string(source("examples/shell-queue/layout.yaml")).unwrap();
    assert_eq!(Project::blocks("docs/own-pipeline.md", "yaml"), [example]);
    let (project, script) = (
        // Another test's worker.sh that is just ending has no folder, and would be a doubt.
        Project::alone(),
        &Project::blocks("docs/own-pipeline.md", "sh")
            .into_iter()
            .find(|block| block.contains("demo-queue") && block.contains("mkdir"))
            .unwrap(),
    );
    project.write("steps", script);
    Answer::of(
        project.command("bash").arg("-e").arg(project.root.join("steps")).current_dir(source("")),
    )
    .exits(0)
    .says("exit 1: doing/2.job is an orphan")
    .says(r#"{"total": 2, "left": 0, "finished": 2}"#);

    let health = |more: &[&str]| {
        project.health(
            &[&["demo-queue", "--layout", "demo-queue/layout.yaml", "--skip", "disk"], more]
                .concat(),
        )
    };
    project.write("demo-queue/counts.json", r#"{"total": 2, "left": 5, "finished": 2}"#);
    health(&[]).exits(12).says("--layout /");
    health(&["--fix", "--yes"]).exits(0);
    project.health(&["undo", "demo-queue", "--layout", "demo-queue/layout.yaml", "--yes"]).exits(0);
    health(&[]).exits(12);
}

#[test]
fn a_home_made_workers_job_is_its_own_while_it_runs() {
    let project = Project::new();
    project.write("queue/counts.json", r#"{"total": 1, "left": 1, "finished": 0}"#);
    project.write("queue/todo/1.job", "touch started; sleep 600");
    let _worker =
        Started::new(project.command(source("examples/shell-queue/worker.sh")).arg("queue"));
    until("the job", || project.has("started"));
    let layout = source("examples/shell-queue/layout.yaml");
    let fix = [
        "queue",
        "--json",
        "--fix",
        "--yes",
        "--orphan-after",
        "0s",
        "--skip",
        "disk",
        "--layout",
        layout.to_str().unwrap(),
    ];
    assert_eq!(project.health(&fix).exits(0).outcomes(), [""; 0]);
}

#[test]
fn each_built_in_layout_prints_as_a_valid_file_in_any_encoding() {
    let project = Project::new();
    let listing = project.health(&["layouts", "--json"]).json();
    assert_eq!(
        listing["layouts"].as_array().unwrap().len(),
        std::fs::read_dir(source("layouts")).unwrap().count()
    );
    for layout in listing["layouts"].as_array().unwrap() {
        let text =
            project.health(&["layouts", "show", layout["name"].as_str().unwrap()]).exits(0).out;
        project.write("copy.yaml", &text);
        let plain = project.health(&["layouts", "check", "copy.yaml"]).exits(0).out;
        project.write("copy.yaml", format!("\u{feff}{}", text.replace('\n', "\r\n")));
        assert_eq!(project.health(&["layouts", "check", "copy.yaml"]).out, plain);
    }
    project.health(&["layouts", "show", "mailder"]).exits(4).says("did you mean `maildir`");
}

#[test]
fn a_fault_in_a_layout_is_exit_4_with_its_place() {
    let project = Project::new();
    let bomb: String = (1..30)
        .map(|level| format!("    k{level}: &k{level} [*k{0}, *k{0}]\n", level - 1))
        .collect();
    for (body, words) in [
        ("lokcs: []", "line 3, column 1: unknown key `lokcs`; did you mean `locks`"),
        ("locks: [{path: a, repair: remvoe}]", "did you mean `remove`"),
        ("locks: [{path: a, repair: remove, stale_after: soon}]", "line 3"),
        ("locks: 7", "line 3"),
        ("locks: [{path: 'a[', repair: remove}]", "bad pattern"),
        ("locks: [{path: ../a, repair: remove}]", "outside the run"),
        ("locks: [{path: a, owner: {pid_file: /etc/x}, repair: remove}]", "outside the run"),
        ("locks: [{path: a}]", "locks[0]: needs `repair` or `advice`"),
        ("queues: [{pending: a, retry_tag: /../../x}]", "queues[0].retry_tag"),
        ("claims: [{path: a/*, repair: requeue}]", "claims[0]"),
        ("state: {file: s.json}\ndrafts: [{path: '*', repair: set-aside}]", "would take `s.json`"),
        (
            "workers: [{name: agent, script: a}]\nlocks: [{path: a, owner: {workers: agnet}, advice: x}]",
            "did you mean `agent`",
        ),
        ("name: twice", "duplicate"),
        (&format!("description: {}", "[".repeat(100_000)), "line 3"),
        (&format!("state:\n  known:\n    k0: &k0 [a]\n{bomb}"), "line"),
        (&"#".repeat(2 << 20), "over the limit"),
    ] {
        project.write("mine.yaml", format!("version: 1\nname: mine\n{body}\n"));
        project.health(&["layouts", "check", "mine.yaml"]).exits(4).says("mine.yaml").says(words);
    }
    project.write("mine.yaml", "version: 2\nname: mine\n");
    project.health(&[".", "--layout", "mine.yaml"]).exits(4).says("reads version 1");
}

#[test]
fn a_layout_is_recognised_and_two_that_fit_are_named() {
    let project = Project::new();
    for path in [
        "both/tmp/.keep",
        "both/new/.keep",
        "both/cur/.keep",
        "both/state.json",
        "both/layout.yaml",
    ] {
        project.write(path, "");
    }
    assert_eq!(project.health(&["both", "--json"]).json()["layout"], "maildir");
    project.write("both/.snakemake/log/x", "");
    project.health(&["both"]).exits(4).says("maildir, snakemake");
    let report = project.health(&["both", "--json", "--layout", "snakemake"]).json();
    let checks: Vec<&str> = report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|check| check["id"].as_str().unwrap())
        .collect();
    assert_eq!(checks, ["locks", "orphans", "disk", "workers", "json-files"]);
    project.health(&["both", "--layout", "dirq"]).exits(5).says("lacks the marks");
    assert_eq!(
        project
            .health(&["both", "--json", "--layout", "maildir", "--only", "state"])
            .check("state")["status"],
        "skipped"
    );
    project.write("locks/a.lock", "1\n");
    assert_eq!(project.health(&["locks", "--json"]).json()["layout"], "guess");
}

#[test]
fn lockfiles_spares_what_is_no_lock_and_what_another_host_holds() {
    let project = Project::new();
    project.write("tree/Cargo.lock", "version = 4\n");
    project.write("tree/released.lock", "");
    project.write("tree/full.lock/data", "x");
    project.write("tree/deep/remote.lock", format!("{}\nanother-host\n", dead_pid()));
    backdate(&project.root.join("tree/deep/remote.lock"), HOURS_AGO);
    let before = tree(&project.root);
    project
        .health(&["tree", "--layout", "lockfiles", "--fix", "--yes", "--skip", "disk"])
        .exits(5)
        .says("another-host")
        .says("released.lock");
    assert_eq!(tree(&project.root), before);
}

#[test]
fn claude_migrate_has_units_requeued_and_seeds_left_to_resume() {
    let project = Project::new();
    let run = Run {
        project: &project,
        name: "move".into(),
        path: project.root.join(".planning/claude-migrate/move"),
    };
    let counters = json!({
        "chats_total": 2, "preflight_pending": 1, "preflight_in_progress": 1,
        "kept": 0, "seeded_units": 0, "projects_total": 0,
    });
    let state = json!({
        "run": "move", "current_step": "preflight", "status": "running", "input": {}, "output": {"mode": "auto"},
        "profile": {}, "gates": {}, "decisions": {}, "counters": counters,
    });
    run.write("state.json", state.to_string());
    run.write("units/pending/U001__a.md", "a");
    run.write("units/in-progress/U002__b.md", "b");
    let prompt = format!(
        "<<UNIT_PATH_BEGIN>>{}/units/in-progress/U002__b.md<<UNIT_PATH_END>>",
        run.path.display()
    );
    let agent = Started::new(project.command("sh").args(["-c", "sleep 600; :", &prompt]));
    assert_eq!(run.fix(&[]).exits(0).outcomes(), [""; 0]);

    drop(agent);
    run.lock("units/.claim.lock.d", 120);
    run.health(&[]).exits(1).says("orphaned unit").says("stale lock");
    project.write("scripts/bin/launch-worker.sh", "");
    run.fix(&["--plugin-root", "scripts"]).exits(0).says("scripts/bin/launch-worker.sh");
    assert_eq!(run.state()["counters"]["preflight_pending"], 2);
    assert!(run.read("run.log").contains(r#""item":"U002__b.md""#));

    run.set("current_step", Some(json!("apply")));
    run.write("seed/in-progress/U001.json", "{}");
    run.lock("project/P01/.create.lock.d", 900);
    for counter in ["kept", "seeded_units", "distill_done"] {
        run.set(&format!("counters.{counter}"), Some(json!(1)));
    }
    let before = tree(&run.path);
    run.fix(&["--orphan-after", "0s"])
        .exits(1)
        .says("/claude-migrate:resume")
        .says("seed_in_progress is missing");
    assert_eq!(tree(&run.path), before);
    // As after its own skills, which count an ended item twice.
    for (counter, value) in
        [("preflight_done", 4), ("seed_done", 2), ("seed_pending", -1), ("seed_in_progress", 1)]
    {
        run.set(&format!("counters.{counter}"), Some(json!(value)));
    }
    run.health(&["--only", "invariant,counters"]).exits(0);
    run.set("counters.seeded_units", Some(json!(2)));
    run.health(&["--only", "invariant"]).exits(12);
    run.set("counters.briefs_verified_fail", Some(json!(1)));
    run.health(&["--only", "invariant"]).exits(0);
}

#[test]
fn a_layout_can_rename_all_that_is_ultra_analyzers() {
    let project = Project::new();
    project.write("layout.yaml", r#"
version: 1
name: other
main_queue: job
plugin_root_variable: TOOLS
state: {file: counts.json, counters: .}
log: {file: events, time_field: when, outcome_field: what, reason_field: why, requeue_outcome: back, orphan_reason: lost, heartbeat: alive}
queues:
  - {noun: seed, pending: seeds}
  - {noun: job, id_ends_at: ., pending: todo, in_progress: doing, done: done, worked_when: {passed: "1"}, start: "{plugin}/go"}
claims: [{path: doing/*, repair: requeue}]
counters: [{name: passed, passed_verdicts: true}]
verdicts: {findings: out/*, files: reviews/*, field: review.result, pass: good, fail: bad, advice: review it}
workers: [{name: go, script: go}]
"#);
    project.write("run/counts.json", r#"{"passed": 1}"#);
    for (job, result) in [("done/a", "GOOD"), ("done/b", "bad"), ("doing/c", "good")] {
        project.write(&format!("run/{job}.job"), "");
        project.write(
            &format!("run/reviews/{}.json", &job[job.len() - 1..]),
            format!(r#"{{"review": {{"result": "{result}"}}}}"#),
        );
    }
    backdate(&project.root.join("run/doing/c.job"), HOURS_AGO);
    let health = |more: &[&str]| {
        project.health(&[&["./run", "--layout", "layout.yaml", "--skip", "disk"], more].concat())
    };
    project.write("run/events", r#"{"text": "alive"}"#);
    health(&[]).exits(0);
    project.write("run/events", r#"{"text": "alive, since 2999-01-01T00:00Z", "when": 1000000}"#);
    health(&["--fix", "--yes"]).exits(0).says("--plugin-root");
    project.write("tools/go", "");
    Answer::of(
        project.command(HEALTH).args(["./run", "--layout", "layout.yaml"]).env("TOOLS", "tools"),
    )
    .says("/tools/go");
    let events = std::fs::read_to_string(project.root.join("run/events")).unwrap();
    assert!(
        events.ends_with("Z\",\"job\":\"c.job\",\"what\":\"back\",\"why\":\"lost\"}\n"),
        "{events}"
    );
}

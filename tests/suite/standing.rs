//! Where a run stands, and that the printed commands work as pasted.

use serde_json::{Value, json};

use crate::support::*;

const TOPIC: &str = "T004__p2__seat-growth.md";

fn state(run: &Run<'_>, flags: &[&str]) -> Value {
    run.health(flags).json()["run_state"].clone()
}

#[test]
fn the_first_state_that_fits_holds() {
    let project = Project::new();
    let run = project.run("demo");
    assert_eq!([state(&run, &[]), state(&run, &["--only", "locks"])], ["stalled"; 2]);
    run.set("status", Some(json!("blocked")));
    assert_eq!(
        (state(&run, &[]), run.health(&[]).json()["next"].clone()),
        (json!("waiting"), Value::Null)
    );
    let worker = run.busy_worker(&[]);
    assert_eq!(state(&run, &[]), "running");
    run.health(&["--require", "running"]).exits(0);
    run.set("status", Some(json!("failed")));
    assert_eq!(state(&run, &[]), "failed");
    drop(worker);

    let run = project.run("other");
    run.workers(1, &[("SIM_THINK", "0")])[0].finish();
    assert_eq!(state(&run, &[]), "finished");
    run.health(&["--require", "finished"]).exits(0);
    run.health(&["--require", "finished,no-failures"]).exits(2);
    project.health(&["--all"]).says("finished").says("5/5, 1 failed");
    project.health(&["other", "--format", "prometheus"]).says(r#"state="finished"} 1"#);
    project.health(&["other", "--format", "junit"]).says(r#"name="run_state" value="finished""#);
}

#[test]
fn out_of_sight_only_a_late_move_shows_that_it_runs() {
    let project = Project::new();
    let run = project.run("demo");
    assert_eq!(state(&run, &["--shared"]), "running");
    backdate(&run.path.join("topics/done"), HOURS_AGO);
    assert_eq!(state(&run, &["--shared"]), "unknown");
    run.health(&["--shared", "--require", "running"]).exits(5);
    project.write("mail/tmp/.keep", "");
    assert_eq!(
        project.health(&["./mail", "--layout", "maildir", "--json"]).json()["run_state"],
        Value::Null
    );
}

#[test]
fn while_workers_finish_items_there_is_a_time_left_and_a_missing_variable_is_a_note() {
    let project = Project::new();
    let run = project.run("demo");
    run.write("connector.md", run.read("connector.md") + "\nRead $DB_PATH.\n");
    let _worker = run.busy_worker(&[]);
    run.health(&[]).exits(2);
    let line = |minutes: i64| {
        format!(
            "{}\n",
            json!({"ts": jiff::Timestamp::now() - jiff::SignedDuration::from_mins(minutes), "topic": "T001.md", "outcome": "done"})
        )
    };
    run.write("run.log", [20, 10, 1].map(line).concat());
    let text = project
        .health(&["demo", "--skip", "disk"])
        .exits(0)
        .says("only this shell may lack it")
        .out;
    assert!(
        text.lines().nth(1).unwrap().starts_with(
            "running · healthy · step analyze · 2 done, 1 failed, 2 left · 1 worker · about 20m"
        ),
        "{text}"
    );
}

#[test]
fn each_next_command_works_as_pasted_whatever_the_name() {
    for name in ["a\tb  'c' $(d)\n%s\\", "retry", "-x"] {
        let project = Project::new();
        let run = project.run(name);
        run.fail(5, "rate\tlimit");
        run.claim(TOPIC);
        backdate(&run.path.join("topics/in-progress").join(TOPIC), 5);
        let plugin = source("testdata/pipeline");
        let next = || {
            let mut command = project.command(HEALTH);
            let text = Answer::of(
                command
                    .arg(&run.path)
                    .args(["--skip", "disk", "--no-smoke", "--plugin-root"])
                    .arg(&plugin),
            )
            .out;
            text.lines()
                .last()
                .unwrap()
                .strip_prefix("Next: ")
                .unwrap_or_else(|| panic!("{text}"))
                .to_owned()
        };
        for command in ["health recover", "health retry"] {
            assert!(next().starts_with(command), "{}", next());
            project.shell(&format!("{} --yes", next()));
        }
        assert_eq!(run.topics("pending").len(), 8);
        assert!(next().starts_with("bash "));
        let _worker = Started::new(project.command("sh").args(["-c", &next()]));
        until("a claim", || run.topics("pending").len() < 8);
    }
}

#[test]
fn the_command_for_a_stuck_worker_finds_it_stuck() {
    let project = Project::new();
    let run = project.run("demo");
    let _worker = run.busy_worker(&[]);
    let report = run.health(&["--stuck-after", "0s"]).exits(1).json();
    project.shell(report["next"].as_str().unwrap()).exits(2).says("stuck");
}

#[test]
fn a_plan_has_one_countdown_and_a_dry_run_no_smoke_test() {
    let project = Project::new();
    let runs = ["one", "two", "three"].map(|name| project.run(name).wrecked());
    let mut dry_run = runs[0].command(&["--fix", "--dry-run"]);
    dry_run
        .env("CLAUDE_PLUGIN_ROOT", source("testdata/pipeline"))
        .env("SIM_ADAPTER", "touch ~/paid");
    Answer::of(&mut dry_run).exits(12);
    assert!(!project.has("paid"));
    for flags in [["one", "--fix"], ["--all", "--fix"]] {
        let answer =
            project.health(&flags).says("will remove").says("will move").says("will rebuild");
        assert_eq!(answer.err.matches("going on in").count(), 1, "{}", answer.err);
    }
    runs.iter().for_each(Run::assert_counters_true);
}

#[test]
fn help_leaves_out_the_flags_that_do_nothing_for_a_command() {
    let project = Project::new();
    project.run("demo");
    let help = |command| project.health(&["help", command]).exits(0).out;
    assert!(help("check").contains("--smoke"));
    for command in ["recover", "retry", "keep", "log", "sweep"] {
        assert!(!help(command).contains("--smoke"), "{command}");
    }
    assert!(!help("log").contains("junit") && !help("log").contains("--require"));
    project.health(&["log", "demo", "--no-smoke"]).exits(4);
    project.health(&["log", "demo", "--require", "finished"]).exits(4).says("--require");
}

#[test]
fn a_commands_name_is_always_the_command() {
    let project = Project::new();
    project.health(&["help"]).exits(0).says("The doctor:");
    project.health(&["help", "workers", "finish"]).exits(0).says("--failed");
    project.health(&["help", "nothing"]).exits(4);
    for name in ["recover", "retry", "keep", "log", "help", "sweep"] {
        project.run(name);
        assert_eq!(project.health(&["check", name, "--json"]).exits(0).json()["run"], name);
    }
    project.health(&["retry", "--dry-run"]).exits(4);
    for (command, flag) in [
        ("log", "--shared"),
        ("recover", "--smoke"),
        ("retry", "--no-smoke"),
        ("sweep", "--accept-loss"),
    ] {
        project
            .health(&[command, "log", flag])
            .exits(4)
            .says(&format!("`health {command}` does not take {flag}"));
    }
    project
        .health(&["workers", "finish", "--id=a", "--shared"])
        .exits(4)
        .says("does not take --shared");
    project.health(&["log", "log", "--json"]).exits(0).says("events");
}

#[test]
fn a_configured_check_runs_beside_a_builtin_one_with_its_id() {
    let project = Project::new();
    project.run("demo");
    project.write(
        "c.yaml",
        "version: 1\nchecks: [{id: progress, title: mine, command: [sh, -c, 'echo []']}]",
    );
    let report = project.health(&["--json", "--config", "c.yaml", "--only", "progress"]).json();
    let titles: Vec<_> =
        report["checks"].as_array().unwrap().iter().map(|check| &check["title"]).collect();
    assert_eq!(titles, ["progress", "mine"]);
}

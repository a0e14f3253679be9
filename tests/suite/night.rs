//! A keeper beside agents that hit limits, lose their login, fall silent or hang.

use std::fs;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::keep::{Keeper, command, events, fresh, until_agents_think};
use crate::support::*;

fn until_keeper_is(run: &Run<'_>, state: &str) -> Value {
    until(state, || run.health(&[]).json()["keeper"]["state"] == state);
    run.health(&[]).json()["keeper"].clone()
}

fn notice(project: &Project) -> String {
    let read = || fs::read_to_string(project.root.join("message")).unwrap_or_default();
    until("a notice", || !read().is_empty());
    read()
}

#[test]
fn a_limit_pauses_it_until_the_named_time_and_is_quoted_everywhere() {
    let project = Project::new();
    let run = fresh(&project, 7);
    project.write("limit", "\u{1b}[31mYou’ve hit your session limit\u{1b}[0m · resets in 3h\n");
    let _keeper = Keeper(Started::new(&mut command(&run, "--workers 2")));
    let keeper = until_keeper_is(&run, "paused");
    let until_time: jiff::Timestamp = keeper["until"].as_str().unwrap().parse().unwrap();
    let wait = until_time.duration_since(jiff::Timestamp::now()).unsigned_abs();
    assert!(wait.abs_diff(Duration::from_secs(3 * 3600)) < Duration::from_secs(120), "{keeper}");
    assert!(notice(&project).starts_with("usage-limit: "));
    until("the failures to be put back", || run.topics("pending").len() == 10);
    let text = project.health(&["demo", "--skip", "disk", "--require", "not-stalled"]).exits(0);
    assert!(!text.says("paused until").says("session limit").out.contains("healthy"));
    project.health(&["log", "demo"]).says("so far (usage-limit)").says("session limit");
    project.health(&["demo", "--format", "prometheus"]).says(r#"cause="usage-limit"} 1"#);
}

#[test]
fn a_lost_login_is_a_warning_until_the_operator_has_acted() {
    let project = Project::new();
    let run = fresh(&project, 2);
    project.write("limit", "Not logged in · Please run /login (key hunter2-hunter2)\n");
    let mut keeper = command(&run, "--workers 2 --pause 1s");
    let mut keeper = Keeper(Started::new(keeper.env("AGENT_API_KEY", "hunter2-hunter2")));
    assert!(notice(&project).starts_with("login: ") && !notice(&project).contains("hunter2"));
    let report = run.health(&[]);
    assert!(
        report.codes().contains(&"keeper-needs-help".into()) && !report.out.contains("hunter2")
    );
    fs::remove_file(project.root.join("limit")).unwrap();
    assert_eq!((keeper.0.finish(), events(&project).join(" ")), (0, "paused finished".into()));
    run.assert_counters_true();
}

#[test]
fn what_its_stopped_workers_held_is_back_before_it_tells_of_a_pause() {
    let project = Project::new();
    let run = fresh(&project, 7);
    let mut keeper = command(&run, "--workers 2");
    let _keeper = Keeper(Started::new(keeper.env("SIM_THINK", "60")));
    let pids = until_agents_think(&run, 2);
    project.write("limit", "Not logged in · Please run /login\n");
    killpg(Pid::from_raw(pids[0]), Signal::SIGKILL).unwrap();
    assert!(notice(&project).starts_with("login: "));
    assert_eq!(fs::read_to_string(project.root.join("held")).unwrap(), "");
}

#[test]
fn the_configuration_adds_messages() {
    let project = Project::new();
    let run = fresh(&project, 0);
    project.write("limit", "the till is empty\n");
    project
        .write("c.yaml", "version: 1\nagent_messages: [{cause: credit, pattern: 'till is empty'}]");
    let _keeper = Keeper(Started::new(&mut command(&run, "--workers 1 --config c.yaml")));
    assert_eq!(until_keeper_is(&run, "paused")["cause"], "credit");
}

#[test]
fn silent_agents_cause_a_pause_and_park_nothing() {
    let project = Project::new();
    let run = fresh(&project, 12);
    project.write("silent", "");
    let mut keeper = command(&run, "--workers 2 --pause 1s");
    let mut keeper =
        Keeper(Started::new(keeper.env("SIM_SILENT", "silent").env("SIM_THINK", "0.2")));
    assert!(notice(&project).starts_with("no-results: "));
    fs::remove_file(project.root.join("silent")).unwrap();
    assert_eq!((keeper.0.finish(), run.topics("done").len()), (0, 17));
    run.assert_counters_true();
}

#[test]
fn an_item_that_takes_too_long_fails_alone() {
    let project = Project::new();
    let run = fresh(&project, 0);
    Answer::of(command(&run, "--workers 2 --item-timeout 8s").env("SIM_HANG", "T004"))
        .exits(1)
        .says("T004 has taken over 8s");
    assert!(run.topics("failed")[0].starts_with("T004") && run.topics("done").len() == 4);
    assert_eq!(events(&project), ["stuck", "finished"]);
    run.assert_counters_true();
}

#[test]
fn a_detached_keeper_adopts_the_workers_of_a_killed_one_and_stop_ends_them() {
    let project = Project::new();
    let run = fresh(&project, 0);
    let mut first = Keeper(Started::new(command(&run, "--workers 2").env("SIM_THINK", "120")));
    let workers = until_agents_think(&run, 2);
    first.0.signal(Signal::SIGKILL);
    first.0.finish();
    let report = run.health(&[]).exits(1);
    assert!(report.codes().contains(&"keeper-gone".into()));
    assert!(report.json()["next"].as_str().unwrap().starts_with("health keep demo --workers 2"));

    Answer::of(&mut command(&run, "--workers 2 --detach")).exits(0);
    assert_eq!(run.health(&[]).json()["keeper"]["state"], "running");
    project.health(&["stop", "demo"]).exits(0);
    assert!(!workers.iter().any(|pid| is_running(*pid as u32)));
    assert!(
        run.health(&[]).json()["next"]
            .as_str()
            .unwrap()
            .starts_with("health keep demo --workers 2")
    );
    assert_eq!(
        (&until_keeper_is(&run, "stopped")["cause"], run.topics("pending").len()),
        (&json!(null), 3)
    );
    run.assert_counters_true();
}

#[test]
fn what_was_said_before_a_pause_explains_no_later_failure() {
    let project = Project::new();
    let run = fresh(&project, 0);
    project.write("limit", "Not logged in\n");
    let mut keeper = command(&run, "--workers 2 --pause 1s --item-timeout 8s");
    let mut keeper =
        Keeper(Started::new(keeper.envs([("SIM_HANG", "T005"), ("LIFT_AT_NOTICE", "limit")])));
    assert_eq!(
        (keeper.0.finish(), events(&project).join(" ")),
        (1, "paused stuck finished".into()),
        "{}",
        project.health(&["log", "--verbose"]).out
    );
}

#[test]
fn restore_takes_the_keepers_copy_where_it_is_the_newest() {
    let project = Project::new();
    let run = fresh(&project, 0);
    run.set("note", Some(json!("after the checkpoint")));
    run.set("updated_at", Some(json!("2026-12-01T00:00:00Z")));
    Answer::of(&mut command(&run, "--workers 1")).exits(0);
    fs::remove_dir_all(run.path.join(".health/journal")).unwrap();
    run.write("state.json", "{\"torn");
    project.health(&["restore", "demo", "--yes"]).exits(0).says("state.copy");
    assert_eq!(run.state()["note"], "after the checkpoint");
    run.assert_counters_true();
}

#[test]
fn a_finished_run_sends_no_notice_and_is_quiet() {
    let project = Project::new();
    let run = fresh(&project, 0);
    Answer::of(&mut command(&run, "--workers 1")).exits(0);
    let again = Answer::of(&mut command(&run, "--workers 1 --quiet")).exits(0);
    assert_eq!((again.out.as_str(), events(&project).len()), ("", 1));
}

#[test]
fn kill_stuck_replaces_a_worker_that_hangs() {
    let project = Project::new();
    let run = fresh(&project, 0);
    project.write("work", "test -e hung && exec bash \"$@\"; touch hung; exec sleep 600");
    let launcher = source("testdata/pipeline/bin/launch-terminal.sh");
    let flags = "--workers 1 --kill-stuck --slow-after 1s --stuck-after 2s";
    let line = format!("{flags} -- sh work {} {}", launcher.display(), run.path.display());
    Answer::of(&mut command(&run, &line)).exits(0);
    assert!(events(&project).contains(&"stuck".to_owned()) && run.topics("pending").is_empty());
}

#[test]
fn the_scripts_are_those_of_the_plugins_active_version() {
    let project = Project::new();
    let run = project.run("demo");
    let version = |number| format!(".claude/plugins/cache/market/ultra-analyzer/{number}");
    for number in ["1.0.0", "1.1.0", "1.2.0"] {
        project.write(&format!("{}/bin/launch-terminal.sh", version(number)), "");
    }
    let installs = json!([{"scope": "user", "installPath": project.root.join(version("1.1.0"))}]);
    let list = json!({"version": 2, "plugins": {"ultra-analyzer@market": installs}});
    project.write(".claude/plugins/installed_plugins.json", list.to_string());
    assert!(run.health(&[]).json()["next"].as_str().unwrap().contains("/1.1.0/bin/"));
}

#[test]
fn a_requeued_item_gets_its_whole_time_again() {
    let project = Project::new();
    project.set_layout(
        "queues: [{pending: todo, in_progress: doing, done: done, failed: bad}]\n\
         claims: [{path: doing/*, repair: requeue}]\n\
         workers: [{name: worker, script: work}]",
    );
    project.put("todo/a", "");
    project.write("work", "cd q; mkdir -p doing done; mv todo/a doing; sleep 5; mkdir ../died && kill -9 $$; mv doing/a done");
    project
        .shell("health keep ./q --layout layout.yaml --workers 1 --yes --skip disk --item-timeout 9s -- sh work ./q")
        .exits(0)
        .says("killed by signal 9");
}

#[test]
fn a_mistyped_command_starts_no_keeper_in_the_background() {
    let project = Project::new();
    let run = project.run("demo");
    std::fs::write(project.root.join("not-executable.sh"), "").unwrap();
    for program in ["./wroker.sh", "wroker.sh", "./not-executable.sh"] {
        project
            .shell(&format!("health keep demo --workers 1 --yes --detach -- {program}"))
            .exits(4)
            .says(&format!("{program} is no program"));
    }
    assert!(!run.has(".health/keeper"));
}

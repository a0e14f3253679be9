//! The layouts of agent and data tools, on files in the shapes that those tools write: a live owner
//! raises no alarm, and a fix takes only what a dead one has left.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Project, Started, dead_pid, host, tree, until};

const FIX: &[&str] = &["--fix", "--yes"];
const PAST: &str = "2020-01-01T00:00:00.000Z";
const FAR_AHEAD: &str = "2226-11-15T10:28:07.912034084Z";

fn sleeper() -> Started {
    Started::new(Command::new("sleep").arg("600"))
}

/// A stand-in for Claude Code that works in `q`.
fn claude(project: &Project) -> Started {
    project.write("claude", "touch ../ready; sleep 600; :");
    let mut command = project.command("sh");
    let started = Started::new(command.arg("../claude").current_dir(project.root.join("q")));
    until("the stand-in", || project.has("ready"));
    started
}

fn put_json(project: &Project, path: &str, value: Value) {
    project.put(path, value.to_string());
}

/// The alarms of a fix that changes nothing.
#[track_caller]
fn alarms_left_alone(project: &Project) -> Vec<String> {
    let before = tree(&project.root.join("q"));
    let alarms = project.sweep(FIX).alarms();
    assert_eq!(tree(&project.root.join("q")), before);
    alarms
}

#[track_caller]
fn assert_healthy(project: &Project) {
    assert_eq!(alarms_left_alone(project), [""; 0]);
    project.sweep(&[]).exits(0);
}

fn gsd(project: &Project, fields: &str, completed: u32) {
    let progress = format!("progress:\n  total_plans: 2\n  completed_plans: {completed}\n");
    project.put(
        ".planning/STATE.md",
        format!("---\ngsd_state_version: \"1.0\"\n{fields}\n{progress}---\n\n# Project State\n"),
    );
    for name in ["01-01-PLAN", "01-01-SUMMARY", "01-02-PLAN"] {
        project.put(&format!(".planning/phases/01-a/{name}.md"), "# a\n");
    }
    project.put(".planning/ROADMAP.md", "# Roadmap\n");
}

#[test]
fn gsd_loses_its_dead_locks_and_drafts_and_keeps_its_claim_on_a_phase() {
    let project = Project::new();
    gsd(&project, "status: executing", 1);
    put_json(&project, ".planning/milestone.lock", json!({"phase": "1", "pid": dead_pid()}));
    let clean = tree(&project.root.join("q"));
    let owner = sleeper();
    let pid = owner.pid();
    put_json(&project, ".planning/.lock", json!({"pid": pid, "cwd": "/a", "acquired": PAST}));
    project.put(".planning/STATE.md.lock", pid.to_string());
    project.put(&format!(".planning/STATE.md.tmp.{pid}"), "---\n");
    project.let_pass(0);
    assert_healthy(&project);

    drop(owner);
    project.let_pass(60);
    assert_eq!(project.sweep(&[]).alarms(), ["gsd .planning/.lock", "gsd .planning/STATE.md.lock"]);
    project.health(&["./q", "--skip", "disk", "--fix", "--yes"]).exits(0);
    assert_eq!(tree(&project.root.join("q")), clean);
}

#[test]
fn gsd_has_its_completed_plans_counted_in_the_first_milestone_only() {
    let project = Project::new();
    gsd(&project, "milestone: v1.1\nstatus: executing", 0);
    assert_healthy(&project);
    gsd(&project, "milestone: v1.0\nstatus: executing", 0);
    assert_eq!(alarms_left_alone(&project), ["gsd .planning/STATE.md"]);
    project.health(&["./q", "--skip", "disk"]).exits(1).says("completed_plans");
    let _agent = claude(&project);
    assert_eq!(alarms_left_alone(&project), [""; 0]);
}

#[test]
fn gsd_gives_way_to_a_run_in_the_same_planning_folder() {
    let project = Project::new();
    gsd(&project, "status: executing", 1);
    project.shell("mv q/.planning .").exits(0);
    project.run("demo");
    assert_eq!(project.health(&["--json"]).json()["layout"], "ultra-analyzer");
}

#[test]
fn gsd_needs_no_front_matter() {
    let project = Project::new();
    gsd(&project, "status: executing", 1);
    project.put(".planning/STATE.md", "# Project State\n");
    assert_healthy(&project);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_team_of_oh_my_claudecode_loses_its_dead_locks_and_keeps_its_tasks() {
    let project = Project::new();
    let put = |name: &str, value| put_json(&project, &format!(".omc/state/team/t/{name}"), value);
    let task = |leased_until: &str| {
        let claim = json!({"owner": "worker-1", "token": "a", "leased_until": leased_until});
        json!({"id": "1", "subject": "a", "status": "in_progress", "owner": "worker-1", "claim": claim})
    };
    let worker = sleeper();
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", worker.pid())).unwrap();
    let started = format!("linux:{}", stat.split(' ').nth(21).unwrap());
    put("config.json", json!({"name": "t"}));
    put("workers/worker-1/heartbeat.json", json!({"pid": worker.pid(), "alive": true}));
    put("tasks/task-1.json", task(PAST));
    put("tasks/.lock-1", json!({"pid": worker.pid(), "process_started_at": started}));
    project.shell("cd q/.omc/state/team/t/tasks && ln .lock-1 .lock-1.e5c9c330.tmp").exits(0);
    assert_healthy(&project);

    drop(worker);
    put("tasks/task-1.json", task(FAR_AHEAD));
    assert_eq!(project.sweep(&[]).alarms().len(), 2);
    project.sweep(FIX).exits(0);
    assert_eq!(project.shell("ls -A q/.omc/state/team/t/tasks").out, "task-1.json\n");
    put("tasks/task-1.json", task(PAST));
    assert_eq!(alarms_left_alone(&project), ["oh-my-claudecode tasks/task-1.json"]);
}

#[test]
fn a_lock_that_names_its_pid_goes_once_that_has_ended() {
    let ralph = json!({"pid": "PID", "sessionId": "s", "cwd": "/a", "hostname": host()});
    let scheduler = json!({"sessionId": "s", "pid": "PID", "acquiredAt": 1});
    for (layout, path, lock) in [
        ("ralph-tui", ".ralph-tui/ralph.lock", ralph.to_string().replace("\"PID\"", "{pid}")),
        (
            "claude-code",
            ".claude/scheduled_tasks.lock",
            scheduler.to_string().replace("\"PID\"", "{pid}"),
        ),
        (
            "rclone",
            ".cache/rclone/bisync/a..b.lck",
            json!({"Session": "a..b", "PID": "{pid}", "TimeExpires": FAR_AHEAD}).to_string(),
        ),
    ] {
        let project = Project::new();
        let owner = sleeper();
        project.put(path, lock.replace("{pid}", &owner.pid().to_string()));
        assert_healthy(&project);
        drop(owner);
        assert_eq!(project.sweep(&[]).alarms(), [format!("{layout} {path}")]);
        project.sweep(FIX).exits(0);
        assert!(!project.has(&format!("q/{path}")), "{path}");
    }
}

#[test]
fn ralph_tui_keeps_the_lock_of_another_host() {
    let project = Project::new();
    put_json(&project, ".ralph-tui/ralph.lock", json!({"pid": dead_pid(), "hostname": "far"}));
    project.sweep(FIX).exits(5);
    assert!(project.has("q/.ralph-tui/ralph.lock"));
}

#[test]
fn rclones_other_locks_are_only_reported() {
    let lock = |expires: &str| {
        json!({"Session": "a..b", "PID": dead_pid().to_string(), "TimeExpires": expires})
            .to_string()
    };
    for (path, content) in [
        ("rclone/bisync/a..b.lck", lock(PAST)),
        ("rclone/bisync/a..b.lck", dead_pid().to_string()),
        ("workdir/a..b.lck", lock(FAR_AHEAD)),
        ("rclone/bisync/a..b.lck", String::new()),
    ] {
        let project = Project::new();
        project.put(path, content);
        assert_eq!(alarms_left_alone(&project), [format!("rclone {path}")]);
    }
}

#[test]
fn a_ralph_loop_with_no_claude_is_only_reported() {
    let project = Project::new();
    let path = ".claude/ralph-loop.local.md";
    project.put(path, "---\nactive: true\niteration: 1\nsession_id: \n---\n\ndo it\n");
    let session = claude(&project);
    assert_healthy(&project);
    drop(session);
    assert_eq!(alarms_left_alone(&project), [format!("claude-code {path}")]);
    project.shell(&project.sweep(&[]).advised_commands()[0]).exits(0);
    assert_healthy(&project);
}

#[test]
fn a_dead_job_of_the_codex_plugin_is_only_reported() {
    let project = Project::new();
    let owner = sleeper();
    let job = json!({"id": "task-myea4gf3-rmn913", "status": "running", "pid": owner.pid()});
    let done = json!({"id": "task-myea4gf2-aaaaaa", "status": "completed", "pid": null});
    put_json(&project, "a-42eb/state.json", json!({"version": 1, "jobs": [job, done]}));
    put_json(&project, "a-42eb/jobs/task-myea4gf3-rmn913.json", job);
    project.put("a-42eb/jobs/task-myea4gf3-rmn913.log", "");
    assert_healthy(&project);
    drop(owner);
    assert_eq!(alarms_left_alone(&project), ["codex-plugin state.json"]);
    project.sweep(&[]).exits(1).says("/codex:cancel");
    project.put("a-42eb/state.json", "{\"version\": 1, \"jo");
    project.sweep(&[]).says("review gate");
}

#[test]
fn dvc_loses_only_the_records_of_its_dead_command() {
    let project = Project::new();
    let (one, other) = (sleeper(), sleeper());
    let [a, b] = [&one, &other].map(|owner| json!({"pid": owner.pid(), "cmd": "dvc repro"}));
    let rwlock = json!({"read": {"/q/in.csv": [a, b]}, "write": {"/q/a.csv": a, "/q/b.csv": b}});
    put_json(&project, ".dvc/tmp/rwlock", rwlock);
    for name in ["lock", "rwlock.lock"] {
        project.put(&format!(".dvc/tmp/{name}"), format!(" {}\n", dead_pid()));
    }
    assert_healthy(&project);

    drop(one);
    assert!(project.sweep(&[]).exits(1).alarms().contains(&"dvc .dvc/tmp/rwlock".to_owned()));
    project.sweep(FIX).exits(0);
    assert_eq!(
        serde_json::from_str::<Value>(&project.get(".dvc/tmp/rwlock")).unwrap(),
        json!({"read": {"/q/in.csv": [b]}, "write": {"/q/b.csv": b}})
    );
    project.put(".dvc/tmp/rwlock", "{");
    assert!(alarms_left_alone(&project).contains(&"dvc .dvc/tmp/rwlock".to_owned()));
}

#[test]
fn dvc_with_hard_links_for_locks_is_given_no_lock_file() {
    let project = Project::new();
    let dead = json!({"pid": dead_pid(), "cmd": "dvc repro"});
    put_json(&project, ".dvc/tmp/rwlock", json!({"read": {"in": [dead]}, "write": {"out": dead}}));
    assert_eq!(alarms_left_alone(&project), ["dvc .dvc/tmp/rwlock"; 2]);
}

#[test]
fn a_torn_record_of_snakemake_is_only_reported() {
    let project = Project::new();
    put_json(&project, ".snakemake/metadata/@long/YQ==", json!({"rule": "one"}));
    assert_healthy(&project);
    project.put(".snakemake/metadata/b3V0LnR4dA==", "{\"rule\": \"o");
    assert_eq!(alarms_left_alone(&project), ["snakemake .snakemake/metadata/b3V0LnR4dA=="]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn nextflows_last_run_needs_an_end_or_a_driver() {
    let project = Project::new();
    let line =
        |status: &str| format!("2026-03-01 10:00:00\t-\tsad_curie\t{status}\tabc\t1\tnextflow\n");
    project.put(".nextflow/history", line("-") + &line("ERR"));
    assert_healthy(&project);

    project.put(".nextflow/history", line("OK").repeat(200) + &line("-"));
    project.put(".nextflow/cache/1/db/LOCK", "");
    let lock = std::fs::File::open(project.root.join("q/.nextflow/cache/1/db/LOCK")).unwrap();
    lock.lock().unwrap();
    assert_healthy(&project);
    lock.unlock().unwrap();
    assert_eq!(alarms_left_alone(&project), ["nextflow .nextflow/history"]);
}

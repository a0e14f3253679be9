//! Found and registered workers. Each call is held to one run or one id, so that no test sees,
//! or kills, a process that it did not start.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::*;

pub const IMPATIENT: [&str; 4] = ["--slow-after", "0s", "--stuck-after", "0s"];

pub fn workers(project: &Project, line: &str) -> Answer {
    let words = shlex::split(line).unwrap();
    Answer::of(project.command(HEALTH).arg("workers").args(words).arg("--json"))
}

pub fn impatient(project: &Project, line: &str) -> Answer {
    workers(project, &format!("{line} {}", IMPATIENT.join(" ")))
}

pub fn events(project: &Project, flags: &str) -> Vec<Value> {
    let history = workers(project, &format!("history {flags}")).exits(0).json();
    history["history"].as_array().unwrap().iter().map(|event| event["event"].clone()).collect()
}

#[test]
fn launchers_and_lone_agents_are_found_without_their_help() {
    let project = Project::new();
    let run = project.run("demo").with_more_topics(1);
    assert_eq!(run.health(&[]).exits(0).check("workers")["findings"][0]["code"], "no-worker");
    let working = run.busy_worker(&[]);
    let backing_off = run.busy_worker(&[("SIM_AGENT", "fails")]);
    let mut lost = run.busy_worker(&[]);
    lost.signal(Signal::SIGKILL);
    lost.finish();

    let listing = workers(&project, "--run demo").exits(0);
    let id = format!("launcher-{}", working.pid());
    assert_eq!(listing.json()["workers"].as_array().unwrap().len(), 3);
    assert_eq!(
        (listing.condition(&id), &listing.worker(&id)["task"]),
        ("alive working healthy".into(), &json!("T004__p2__seat-growth.md"))
    );
    assert_eq!(listing.condition(&format!("launcher-{}", backing_off.pid())), "alive idle healthy");
    assert_eq!(workers(&project, "--run demo --task T006").json()["workers"][0]["kind"], "agent");
    Answer::of(project.command(HEALTH).args(["workers", "--id", &id]).current_dir("/"))
        .exits(0)
        .says("Task:           T004");
    project.health(&["workers", "--run", "demo"]).exits(0).says("3 workers: 3 healthy");
    assert_eq!(run.health(&[]).exits(0).check("workers")["findings"], json!([]));
}

#[test]
fn the_doctor_warns_of_a_stuck_launcher_and_only_kill_stuck_ends_it() {
    let project = Project::new();
    let run = project.run("demo");
    let (mut stuck, mut idle) = (run.busy_worker(&[]), run.busy_worker(&[("SIM_AGENT", "fails")]));
    run.health(&["--slow-after", "0s"]).exits(0).says("worker-slow");
    run.fix(&IMPATIENT).exits(1).says("worker-stuck");
    workers(&project, "--run demo --slow-after 0s --kill-stuck --yes").exits(1);
    assert!(stuck.is_running());
    impatient(&project, "--run demo --kill-stuck --yes").exits(0);
    assert!(!stuck.is_running() && idle.is_running());
    assert_eq!(events(&project, "--run demo"), ["terminate"]);
}

#[test]
fn a_registered_worker_degrades_without_heartbeats_and_dies_with_its_process() {
    let project = Project::new();
    let process = Started::new(project.command("sleep").arg("600"));
    workers(&project, &format!("register --id w --interval 1h --pid {}", process.pid())).exits(0);
    workers(&project, "heartbeat --id w --task job --phase reading --progress 40").exits(0);
    let row = workers(&project, "--id w").exits(0).worker("w");
    assert_eq!(
        [&row["task"], &row["phase"], &row["progress"]],
        [&json!("job"), &json!("reading"), &json!(40)]
    );
    drop(process);
    assert_eq!(workers(&project, "--id w").exits(2).condition("w"), "stopped dead terminated");
    workers(&project, "forget --id w").exits(0);
    workers(&project, "--id w").exits(4);
    workers(&project, "heartbeat --id w").exits(4);

    workers(&project, "register --id silent --interval 1ms").exits(0);
    until("three missed beats", || workers(&project, "--id silent").code != 0);
    assert_eq!(
        workers(&project, "--id silent").exits(1).condition("silent"),
        "stopped unknown degraded"
    );
    assert_eq!(
        impatient(&project, "--id silent --kill-stuck --yes").exits(2).json()["actions"],
        json!([])
    );
}

#[test]
fn the_same_percentage_again_is_no_progress() {
    let project = Project::new();
    workers(&project, "register --id w").exits(0);
    let after = |flags: &str| {
        workers(&project, &format!("heartbeat --id w {flags}")).exits(0);
        workers(&project, "--id w").worker("w")["last_activity"].clone()
    };
    let first = after("--progress 10");
    assert_eq!(after("--progress 10"), first);
    assert_ne!(after("--progress 11"), first);
}

#[test]
fn only_the_transitions_of_the_table_are_valid() {
    let project = Project::new();
    workers(&project, "register --id w").exits(0);
    workers(&project, "transition --id w failing").exits(4).says("it can become degraded");
    workers(&project, "transition --id nobody degraded").exits(4);
    for (state, code) in [
        ("DEGRADED", 1),
        ("healthy", 0),
        ("degraded", 1),
        ("stuck", 2),
        ("failing", 2),
        ("terminated", 0),
    ] {
        workers(&project, &format!("transition --id w {state}")).exits(0);
        assert_eq!(
            workers(&project, "--id w").exits(code).worker("w")["state"],
            state.to_lowercase()
        );
    }
    workers(&project, "transition --id w healthy").exits(4);
    assert_eq!(events(&project, "--id w --limit 4").len(), 4);
}

#[test]
fn an_id_is_data_and_a_damaged_record_hides_no_other() {
    let project = Project::new();
    let run = project.run("demo");
    let ids = ["../../escape", "a/b", "a_b", "A_B", &"long".repeat(200), "\u{1b}[2J"];
    for id in ids {
        project.health(&["workers", "register", "--run", "demo", "--id", id]).exits(0);
    }
    run.write(".health/workers/torn.json", "{\"version\": 1, \"id");
    run.write(".health/workers/newer.json", "{\"version\": 2, \"id\": \"newer\"}");
    let listing = workers(&project, "--run demo").exits(0).says("torn.json").says("version 2");
    assert!(ids.iter().all(|id| listing.condition(id) == "alive working healthy"));
    assert_eq!(listing.worker("torn")["activity"], "unknown");
    assert_eq!(fs::read_dir(run.path.join(".health/workers")).unwrap().count(), ids.len() + 3);
    assert!(!project.health(&["workers", "--run", "demo"]).out.contains('\u{1b}'));
}

/// A record as this format's first version wrote it, which must open in every later release.
fn record_from(host: &str, pid: u32, task: &str) -> String {
    let now = jiff::Timestamp::now().to_string();
    let registration = json!({
        "kind": "worker", "host": host, "pid_namespace": null, "process": {"pid": pid, "started_at": now}, "wrapper": null,
        "restarts": false, "interval_s": 60.0, "started_at": now, "last_heartbeat": now, "last_progress": now,
        "task": task, "phase": null, "progress": null, "declared": null, "ended_at": null, "exit_code": null,
    });
    json!({"version": 1, "id": "remote", "registration": registration, "nudges": 0, "escalations": 0, "rung": 0, "history": []}).to_string()
}

#[test]
fn a_heartbeat_keeps_its_topic_and_one_from_another_host_turns_on_shared() {
    let project = Project::new();
    let run = project.run("demo");
    run.claim("T004__p2__seat-growth.md");
    workers(&project, "register --run demo --id w --task T005").exits(0);
    run.health(&[]).exits(1);
    Answer::of(
        project
            .command(HEALTH)
            .args(["workers", "heartbeat", "--id", "w", "--task", "T004"])
            .current_dir("/"),
    )
    .exits(0);
    run.health(&[]).exits(0);

    let mut same_pid_here = Started::new(project.command("sleep").arg("600"));
    run.lock(STATE_LOCK, 120);
    run.health(&[]).exits(1);
    run.write(".health/workers/remote.json", record_from("elsewhere", same_pid_here.pid(), "T009"));
    run.health(&[]).exits(0).says("a worker on elsewhere");
    assert_eq!(
        impatient(&project, "--run demo --kill-stuck --yes").exits(2).condition("remote"),
        "alive stuck stuck"
    );
    assert!(same_pid_here.is_running());
}

#[test]
fn fifty_writers_at_once_lose_nothing() {
    let project = Project::new();
    project.run("demo");
    let at_once = |line: &(dyn Fn(usize) -> String + Sync)| {
        let project = &project;
        std::thread::scope(|scope| {
            for number in 0..50 {
                scope.spawn(move || workers(project, &line(number)).exits(0));
            }
        });
    };
    at_once(&|number| format!("register --run demo --id w{number}"));
    at_once(&|number| format!("heartbeat --id w{number} --progress {number}"));
    at_once(&|_| "breakers --record api fail".to_owned());
    let listing = workers(&project, "--run demo");
    assert!((0..50).all(|number| listing.worker(&format!("w{number}"))["progress"] == number));
    let breaker = |line: &str| {
        workers(&project, line).exits((line == "breakers").into()).json()["breakers"][0].clone()
    };
    assert_eq!(
        [&breaker("breakers")["failures"], &breaker("breakers")["state"]],
        [&json!(50), &json!("open")]
    );
    assert_eq!(breaker("breakers --record api ok")["state"], "closed");
    workers(&project, "breakers --record api maybe").exits(4);
}

#[test]
fn a_script_is_idle_only_if_it_can_hold_no_item() {
    let project = Project::new();
    project.set_layout(
        "queues: [{pending: todo, in_progress: doing, done: done}]\n\
         claims: [{path: doing/*.pid, owner: {pid_in_name: '(?<pid>\\d+)'}, advice: a}, {path: doing/*, advice: b}]\n\
         workers: [{name: script, script: work.sh}]",
    );
    project.put("todo/a", "");
    project.write("work.sh", "sleep 600; :");
    let worker = Started::new(project.command("sh").args(["work.sh", "./q"]));
    until("its child", || worker.group().len() == 2);
    let id = format!("script-{}", worker.pid());
    let row = |flags: &str| {
        let row = workers(&project, &format!("./q --layout layout.yaml {flags}")).worker(&id);
        format!("{} {}", row["activity"], row["task"]).replace('"', "")
    };
    let quiet = &IMPATIENT.join(" ");
    assert_eq!(row(""), "idle null");
    project.put("doing/b", "");
    assert_eq!([row(""), row(quiet)], ["working null", "unknown null"]);
    let item = format!("{}.pid", worker.pid());
    project.put(&format!("doing/{item}"), "");
    assert_eq!([row(""), row(quiet)], [format!("working {item}"), format!("stuck {item}")]);
}

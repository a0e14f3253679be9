//! A worker's end reads the same in the listing, the report, the history and the metrics.

use std::fs;

use serde_json::json;

use crate::support::*;

fn workers(project: &Project, line: &str) -> Answer {
    project.shell(&format!("health workers {line} --run demo"))
}

#[test]
fn a_crash_shows_everywhere_until_it_is_forgotten_and_a_clean_end_nowhere() {
    let project = Project::new();
    let run = project.run("demo");
    let process = Started::new(project.command("sleep").arg("600"));
    for id in ["clean", "failed", "killed"] {
        workers(&project, &format!("register --id {id} --pid {}", process.pid())).exits(0);
    }
    workers(&project, "finish --id clean").exits(0);
    workers(&project, "finish --id failed --failed").exits(0);
    workers(&project, "finish --id nobody").exits(4);
    drop(process);
    project
        .shell("health workers exec --run demo --id hopeless --restart --cooldown 1ms -- false")
        .exits(1);

    workers(&project, "")
        .exits(2)
        .says("4 workers: 4 terminated (1 finished, 2 crashed, 1 given-up)");
    workers(&project, "history --id killed").says("crash");
    workers(&project, "history --id hopeless").says("give-up");
    assert_eq!(
        run.health(&["--only", "workers"]).exits(0).codes(),
        ["worker-crashed", "worker-given-up", "worker-crashed", "no-worker"]
    );
    let metrics = project.health(&["demo", "--format", "prometheus"]);
    let path = run.path.canonicalize().unwrap().display().to_string();
    metrics
        .says(r#"crashed{worker="killed",run="demo",path="{path}"} 1"#.replace("{path}", &path).as_str())
        .says(r#"crashed{worker="clean",run="demo",path="{path}"} 0"#.replace("{path}", &path).as_str())
        .says(r#"state="terminated"} 4"#);

    for finding in &run.health(&["--only", "workers"]).findings()[..2] {
        project.shell(finding["repair"]["command"].as_str().unwrap()).exits(0);
    }
    workers(&project, "register --id killed").exits(0);
    workers(&project, "history --id killed").says("crash");
    workers(&project, "").exits(0).says("2 workers: 1 healthy, 1 terminated (1 finished)");
}

#[test]
fn a_worker_with_no_pid_goes_from_stuck_to_failing_and_terminated() {
    let project = Project::new();
    let run = project.run("demo");
    workers(&project, "register --id far").exits(0);
    let states = [(); 5].map(|()| {
        workers(&project, "supervise --stuck-after 0s --step-after 0s --json").worker("far")["state"].clone()
    });
    assert_eq!(states, ["stuck", "stuck", "failing", "terminated", "terminated"]);
    assert!(run.health(&[]).codes().contains(&"worker-given-up".to_owned()));
}

#[test]
fn an_open_breaker_is_exit_1_until_it_is_forgotten() {
    let project = Project::new();
    project.run("demo");
    for forget in ["breakers --forget api", "forget --id api"] {
        (0..3).for_each(|_| drop(workers(&project, "breakers --record api fail").exits(0)));
        workers(&project, "breakers").exits(1);
        workers(&project, forget).exits(0);
        workers(&project, "breakers").exits(0);
        workers(&project, forget).exits(4);
    }
}

#[test]
fn supervise_leaves_a_worker_time_to_recover_and_takes_an_id() {
    let project = Project::new();
    project.run("demo");
    for id in ["one", "other"] {
        workers(&project, &format!("register --id {id}")).exits(0);
    }
    let pass = || workers(&project, "supervise --id one --stuck-after 0s --kill-stuck --yes");
    pass().says("[nudge] one");
    for _ in 0..3 {
        assert!(pass().err.contains("more to recover"));
    }
    assert_eq!(
        each(&workers(&project, "history --json").json()["history"], "event"),
        json!(["nudge"])
    );
    workers(&project, "supervise --id nobody").exits(4);
}

#[test]
fn the_doctors_own_kill_is_no_crash_and_says_what_became_of_the_worker() {
    let project = Project::new();
    project.run("demo");
    let plain = Started::new(project.command("sleep").arg("600"));
    workers(&project, &format!("register --id plain --pid {}", plain.pid())).exits(0);
    let exec = ["workers", "exec", "--run", "demo", "--id", "wrapped", "--", "sleep", "600"];
    let mut wrapper = Started::new(project.command(HEALTH).args(exec));
    until("its command", || {
        let listing = workers(&project, "--json").json();
        let pids = each(&listing["workers"], "pid");
        pids[1].is_u64() && pids[1] != wrapper.pid()
    });
    for id in ["plain", "wrapped"] {
        workers(&project, &format!("--id {id} --kill-stuck --yes --stuck-after 0s"))
            .says("It was not restarted: its command is known only under");
    }
    wrapper.finish();
    let listing = workers(&project, "--all").exits(0).out;
    let history = workers(&project, "history").says("terminate").out;
    assert!(!listing.contains("crash") && !history.contains("crash"), "{listing}{history}");
}

#[test]
fn register_and_heartbeat_answer_as_agent_health_does() {
    let project = Project::new();
    project.run("demo");
    workers(&project, "register --agent-id a --task-id T1 --interval 30s")
        .says("Registered a: healthy, with a heartbeat every 30s.");
    assert_eq!(workers(&project, "heartbeat --agent-id a").exits(0).out, "");
    assert!(workers(&project, "heartbeat --id a --json").json()["next_heartbeat"].is_string());
    assert_eq!(workers(&project, "--task-id T1 --json").worker("a")["task"], "T1");
    let mut ended = Started::new(&mut project.command("true"));
    ended.finish();
    workers(&project, &format!("register --id b --pid {}", ended.pid())).says("b: terminated");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_heartbeat_on_a_terminal_says_when_the_next_is_expected() {
    use std::io::Read;
    let project = Project::new();
    project.run("demo");
    workers(&project, "register --id a --interval 30s").exits(0);
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut heartbeat = project.command(HEALTH);
    heartbeat.args(["workers", "heartbeat", "--id", "a"]).stdout(terminal.slave);
    assert!(heartbeat.status().unwrap().success());
    let mut shown = [0; 37];
    fs::File::from(terminal.master).read_exact(&mut shown).unwrap();
    assert_eq!(&shown, b"The next heartbeat is expected in 30s");
}

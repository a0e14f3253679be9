//! `workers exec`, `--kill-stuck` and `supervise`. Each call is held to one run or one id, so that no test
//! kills a process that it did not start.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::*;
use crate::workers::{IMPATIENT, events, impatient, workers};

fn exec(project: &Project, flags: &str, script: &str) -> Started {
    let flags = shlex::split(flags).unwrap();
    Started::new(
        project
            .command(HEALTH)
            .args(["workers", "exec"])
            .args(flags)
            .args(["--", "sh", "-c", script]),
    )
}

fn lines_in(project: &Project, file: &str) -> Vec<String> {
    fs::read_to_string(project.root.join(file))
        .unwrap_or_default()
        .lines()
        .map(String::from)
        .collect()
}

#[test]
fn exec_passes_on_signals_and_the_exit_code_and_records_the_end() {
    let project = Project::new();
    assert_eq!(exec(&project, "--id clean", "true").finish(), 0);
    assert_eq!(
        workers(&project, "--id clean").exits(0).condition("clean"),
        "stopped dead terminated"
    );
    project
        .health(&["workers", "exec", "--", "no-such-program"])
        .exits(127)
        .says("no-such-program");

    let script = "trap 'exit 7' TERM; echo $HEALTH_WORKER_ID >started; while :; do sleep 0.1; done";
    let mut wrapper = exec(&project, "--id w --restart --interval 50ms", script);
    until("its start", || lines_in(&project, "started") == ["w"]);
    let beat = || workers(&project, "--id w").worker("w")["last_heartbeat"].clone();
    let first = beat();
    until("a heartbeat", || beat() != first);
    assert_eq!(exec(&project, "--id w", "true").finish(), 4);
    wrapper.signal(Signal::SIGTERM);
    assert_eq!(wrapper.finish(), 7);
    assert_eq!(workers(&project, "--id w").exits(2).worker("w")["exit_code"], 7);
}

#[test]
fn restarts_stop_at_the_breaker_and_end_after_three_failed_recoveries() {
    let project = Project::new();
    let _waiting = exec(&project, "--id waiting --restart", "echo >>waiting; exit 3");
    assert_eq!(
        exec(&project, "--id given-up --restart --cooldown 100ms", "echo >>given-up; exit 3")
            .finish(),
        3
    );
    until("the breaker", || {
        workers(&project, "--id waiting").condition("waiting") == "alive idle failing"
    });
    assert_eq!((lines_in(&project, "waiting").len(), lines_in(&project, "given-up").len()), (3, 6));
}

#[test]
fn a_launcher_that_quits_early_is_started_again_while_topics_are_pending() {
    let project = Project::new();
    let run = project.run("demo");
    let one_topic = format!(
        "cd {}/topics && mv \"pending/$(ls pending | head -n 1)\" done",
        run.path.display()
    );
    assert_eq!(exec(&project, "--run demo --id w --restart", &one_topic).finish(), 0);
    assert_eq!(
        (run.topics("pending").len(), events(&project, "--id w")),
        (0, vec![json!("restart"), json!("exit")])
    );
}

#[test]
fn a_wrapped_launcher_is_one_row() {
    let project = Project::new();
    let run = project.run("demo");
    // Other tests find this run by its launcher, so its id is one that none of them uses.
    let launcher = source("testdata/pipeline/bin/launch-terminal.sh");
    let _wrapper = exec(
        &project,
        "--run demo --id wrapped",
        &format!("SIM_THINK=120 bash '{}' '{}'; :", launcher.display(), run.path.display()),
    );
    until("its agent", || {
        workers(&project, "--run demo --task T004").json()["workers"] != json!([])
    });
    let listing = workers(&project, "--run demo");
    assert_eq!(
        (listing.json()["workers"].as_array().unwrap().len(), &listing.worker("wrapped")["task"]),
        (1, &json!("T004__p2__seat-growth.md"))
    );
}

#[test]
fn kill_stuck_ends_a_tree_that_ignores_term_and_restarts_the_killed_and_the_dead() {
    let project = Project::new();
    let script = "[ -e pids ] || trap '' TERM; sleep 600 & echo $! >>pids; wait";
    let wrapper = exec(&project, "--id w --restart", script);
    until("its start", || lines_in(&project, "pids").len() == 1);
    impatient(&project, "--id w --kill-stuck --yes").says("terminate");
    until("its restart", || lines_in(&project, "pids").len() == 2);
    assert!(!is_running(lines_in(&project, "pids")[0].parse().unwrap()));

    drop(wrapper);
    workers(&project, "--id w").exits(2);
    let restarted = workers(&project, "--id w --kill-stuck --yes").says("started it again");
    until("its second restart", || lines_in(&project, "pids").len() == 3);
    let sleeper = nix::unistd::Pid::from_raw(lines_in(&project, "pids")[2].parse().unwrap());
    nix::sys::signal::killpg(nix::unistd::getpgid(Some(sleeper)).unwrap(), Signal::SIGKILL)
        .unwrap();
    restarted.exits(0);
}

#[test]
fn a_worker_that_recovers_during_the_countdown_is_spared() {
    use std::io::BufRead;
    let project = Project::new();
    let mut worker = Started::new(
        project
            .command("sh")
            .args(["-c", "read -r _; while :; do :; done"])
            .stdin(std::process::Stdio::piped()),
    );
    workers(&project, &format!("register --id w --pid {}", worker.pid())).exits(0);
    let mut command = project.command(HEALTH);
    command.args(["workers", "--id", "w", "--kill-stuck", "--quiet"]).args(IMPATIENT);
    let mut killer = Started::keeping_streams(command.stderr(std::process::Stdio::piped()));
    assert!(
        std::io::BufReader::new(killer.0.stderr.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap()
            .contains("will watch w")
    );
    drop(worker.0.stdin.take());
    assert_eq!((killer.finish(), worker.is_running()), (0, true));
}

#[test]
fn supervise_takes_one_step_a_pass_and_starts_over_after_a_recovery() {
    let project = Project::new();
    project.run("demo");
    let mut worker = Started::new(project.command("sleep").arg("600"));
    workers(
        &project,
        &format!("register --run demo --id '$(touch injected)' --pid {}", worker.pid()),
    )
    .exits(0);
    let hook = r#"'echo "$HEALTH_EVENT $HEALTH_WORKER_ID" >>hooks'"#;
    let pass =
        format!("supervise --run demo --step-after 0s --on-nudge {hook} --on-escalate {hook}");
    impatient(&project, &pass).exits(2);
    workers(&project, &pass).exits(0);
    for _ in 0..3 {
        impatient(&project, &pass).exits(2);
    }
    assert!(worker.is_running());
    let row =
        impatient(&project, &format!("{pass} --kill-stuck --yes")).worker("$(touch injected)");
    assert!(!worker.is_running() && !project.root.join("injected").exists());
    assert_eq!([&row["nudges"], &row["escalations"]], [2, 1]);
    assert_eq!(
        lines_in(&project, "hooks"),
        ["nudge", "nudge", "escalate"].map(|event| format!("{event} $(touch injected)"))
    );
    assert_eq!(events(&project, "--run demo"), ["nudge", "nudge", "escalate", "terminate"]);
}

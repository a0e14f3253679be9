//! `keep`, on the simulator. Each test signals only its own keeper and that one's workers.

use std::fs;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::*;

const NOTIFY: &str = r#"rm -f "${LIFT_AT_NOTICE:-}"; ls "$HEALTH_RUN/topics/in-progress" >held; printf '%s\n' "$HEALTH_EVENT" >>events; printf '%s: %s' "$HEALTH_CAUSE" "$HEALTH_MESSAGE" >message; exit 3"#;

/// A keeper that is asked to end its workers if a test fails.
pub struct Keeper(pub Started);

impl Drop for Keeper {
    fn drop(&mut self) {
        if self.0.is_running() {
            self.0.signal(Signal::SIGTERM);
            self.0.finish();
        }
    }
}

pub fn command(run: &Run<'_>, line: &str) -> std::process::Command {
    let mut command = run.project.command(HEALTH);
    command.args([
        "keep",
        &run.name,
        "--yes",
        "--skip",
        "disk",
        "--interval",
        "200ms",
        "--notify",
        NOTIFY,
        "--plugin-root",
    ]);
    command.arg(source("testdata/pipeline")).args(shlex::split(line).unwrap());
    command.env("SIM_THINK", "0").env("SIM_LIMIT", "limit").env("SIM_ADAPTER", "touch ~/paid");
    command
}

pub fn events(project: &Project) -> Vec<String> {
    fs::read_to_string(project.root.join("events"))
        .unwrap_or_default()
        .lines()
        .map(String::from)
        .collect()
}

/// The sample with nothing failed, and this many more topics.
pub fn fresh(project: &Project, more: i64) -> Run<'_> {
    let run = project.run("demo").with_more_topics(more);
    project.health(&["retry", "demo", "--yes"]).exits(0);
    run
}

pub fn until_agents_think(run: &Run<'_>, count: usize) -> Vec<i32> {
    let mut pids = Vec::new();
    until("the agents", || {
        let listing = run.project.health(&["workers", "--run", "demo", "--json"]).json();
        let rows =
            listing["workers"].as_array().unwrap().iter().filter(|row| row["task"].is_string());
        pids = rows.map(|row| row["pid"].as_i64().unwrap() as i32).collect();
        pids.len() == count
    });
    pids
}

#[test]
fn it_parks_a_poison_topic_finishes_the_rest_and_survives_its_notify_command() {
    let project = Project::new();
    let run = fresh(&project, 3);
    Answer::of(command(&run, "--workers 2").env("SIM_POISON", "T005"))
        .exits(1)
        .says("was killed by signal 9")
        .says("the notify command failed");
    assert_eq!(
        (run.topics("done").len(), events(&project), project.has("paid")),
        (7, vec!["parked".into(), "finished".into()], false)
    );
    assert_eq!(run.topics("failed")[0].matches("__retry-").count(), 1);
    run.assert_counters_true();
    assert_eq!(run.health(&[]).exits(0).codes(), ["failed-items"]);
    project
        .health(&["log", "demo", "--verbose"])
        .says("T005 is parked")
        .says("started worker keep-2")
        .says("7 done, 1 failed, 0 left");
}

#[test]
fn a_signal_ends_its_own_workers_alone_and_orphans_nothing() {
    let project = Project::new();
    let run = fresh(&project, 2);
    let mut others = run.busy_worker(&[]);
    let mut keeper = Keeper(Started::new(command(&run, "--workers 3").env("SIM_THINK", "120")));
    let pids = until_agents_think(&run, 3);
    Answer::of(&mut command(&run, "--workers 1")).exits(2).says("has a keeper already");
    keeper.0.signal(Signal::SIGTERM);
    assert_eq!(keeper.0.finish(), 143);
    assert!(others.is_running() && pids.iter().filter(|pid| is_running(**pid as u32)).count() == 1);
    assert_eq!(
        (run.topics("in-progress").len(), run.read("run.log").matches("interrupted").count()),
        (1, 2)
    );
    assert!(
        !run.read("run.log").contains("orphaned")
            && run.topics("pending").iter().all(|name| !name.contains("retry"))
    );
    run.assert_counters_true();
    project.health(&["workers", "--run", "demo"]).exits(0);
}

#[test]
fn a_new_keeper_takes_over_and_retries_once_what_failed_under_the_old() {
    let project = Project::new();
    let run = project.run("demo");
    run.fail(1, "transient-error");
    let mut first = Keeper(Started::new(command(&run, "--workers 1").env("SIM_THINK", "120")));
    let worker = until_agents_think(&run, 1)[0];
    run.fail(1, "transient-error");
    first.0.signal(Signal::SIGKILL);
    first.0.finish();
    assert!(is_running(worker as u32));

    let mut second = Keeper(Started::new(&mut command(&run, "--workers 1")));
    until("it to begin", || project.health(&["log", "demo"]).out.contains("takes over"));
    // The old keeper's worker holds a topic that was modified just now, so only a waiver frees it.
    backdate(&run.path.join("topics/in-progress").join(&run.topics("in-progress")[0]), 0);
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!(run.topics("pending").len(), 1, "it did not count the worker that it found");
    killpg(Pid::from_raw(worker), Signal::SIGKILL).unwrap();
    assert_eq!(second.0.finish(), 1);
    assert_eq!(
        run.topics("failed").iter().map(|name| &name[..4]).collect::<Vec<_>>(),
        ["T003", "T006"]
    );
    run.assert_counters_true();
}

#[test]
fn it_pauses_under_a_limit_and_goes_on_after_it() {
    let project = Project::new();
    let run = fresh(&project, 7);
    project.write("limit", "");
    let mut keeper = Keeper(Started::new(&mut command(&run, "--workers 2 --pause 1s")));
    until("a failed trial", || {
        project.health(&["log", "demo", "--json"]).out.contains("trial-failed")
    });
    fs::remove_file(project.root.join("limit")).unwrap();
    assert_eq!((keeper.0.finish(), run.topics("done").len()), (0, 12));
    run.assert_counters_true();
    assert_eq!(events(&project), ["paused", "finished"]);
    project
        .health(&["log", "demo"])
        .says("12 done, 0 failed")
        .says("(unknown)")
        .says("the trial went well");
}

#[test]
fn it_gives_up_after_its_time_with_the_queue_whole() {
    let project = Project::new();
    let run = fresh(&project, 7);
    project.write("limit", "");
    Answer::of(&mut command(&run, "--workers 2 --pause 10ms --give-up-after 2s"))
        .exits(2)
        .says("no topic was done in");
    assert_eq!(
        (events(&project).join(" "), run.topics("pending").len()),
        ("paused gave-up".into(), 10)
    );
    let report = run.health(&[]).exits(1);
    assert!(report.codes().contains(&"keeper-gave-up".into()));
    assert!(report.json()["next"].as_str().unwrap().starts_with("health keep demo --workers 2"));
    run.assert_counters_true();
}

#[test]
fn it_waits_while_the_run_is_blocked_and_gives_up_on_what_it_cannot_mend() {
    let project = Project::new();
    let run = fresh(&project, 0);
    run.set("status", Some(json!("blocked")));
    let mut keeper = Keeper(Started::new(&mut command(&run, "--workers 1")));
    until("its word", || events(&project) == ["paused"]);
    run.set("status", Some(json!("failed")));
    assert_eq!((keeper.0.finish(), run.has(".health/output")), (2, false));

    run.set("status", Some(json!("running")));
    Answer::of(&mut command(&run, "--workers 1 --give-up-after 1s -- ./nowhere"))
        .exits(2)
        .says("cannot be started");
    fs::remove_file(run.path.join("connector.md")).unwrap();
    Answer::of(&mut command(&run, "--workers 1 --json"))
        .exits(2)
        .says("no readable connector.md")
        .json();
    assert_eq!(run.topics("pending").len(), 3);
}

#[test]
fn it_gives_up_on_workers_that_do_nothing_and_bounds_their_output() {
    let project = Project::new();
    let run = fresh(&project, 0);
    let noisy = r#"--workers 1 --give-up-after 1s -- sh -c 'head -c 3000000 /dev/zero | tr "\0" x; printf "\n\$(touch hit) \033[2J\n"; exit 3'"#;
    let out = Answer::of(&mut command(&run, noisy)).exits(2).says("the workers keep failing").out;
    assert!(!out.contains('\u{1b}') && !project.has("hit"));
    let output = fs::read_dir(run.path.join(".health/output"))
        .unwrap()
        .map(|file| file.unwrap().metadata().unwrap().len());
    assert!(output.sum::<u64>() <= 2 << 20);
}

#[test]
fn it_works_off_any_queue_and_takes_nothing_from_a_worker_that_the_layout_does_not_know() {
    let project = Project::new();
    project.write("layout.yaml", "version: 1\nname: q\nqueues: [{pending: todo, in_progress: doing, done: done, failed: bad}]\nclaims: [{path: doing/*, repair: requeue}]");
    project.write("work", "cd q; mkdir -p doing done bad; for job in $(ls todo); do mv todo/$job doing || continue; (cd /; sleep 1); case $job in 3) mv doing/3 bad;; *) mv doing/$job done;; esac; done");
    for job in ["1", "2", "3"] {
        project.write(&format!("q/todo/{job}"), "");
        backdate(&project.root.join("q/todo").join(job), HOURS_AGO);
    }
    let line = "keep ./q --layout layout.yaml --workers 2 --yes --interval 100ms --skip disk";
    project.shell(&format!("health {line}")).exits(4).says("has no `start`");
    project.shell(&format!("health {line} -- sh work")).exits(1).says("2 done, 1 failed, 0 left");
    assert!(!project.has("q/.health/journal"));
}

#[test]
fn the_times_of_its_events_never_run_backwards() {
    let project = Project::new();
    project.set_layout("queues: [{pending: todo, in_progress: doing, done: done}]");
    for path in ["todo/a", "todo/b", "done/c"] {
        project.put(path, "");
    }
    let answer = project.shell(
        "health keep ./q --layout layout.yaml --workers 1 --yes --skip disk \
         -- sh -c 'set -- q/todo/*; mv $1 q/done; sleep 1.2'",
    );
    let answer = answer.exits(0).says("b is done");
    let events = answer.out.lines().filter(|line| line.starts_with("20"));
    let times: Vec<&str> = events.map(|line| &line[..19]).collect();
    assert!(times.len() > 4 && times.is_sorted(), "{}", answer.out);
}

#[test]
fn under_a_guessed_layout_a_keeper_parks_the_job_that_kills_its_workers() {
    let project = Project::new();
    let script = "cd q; for job in $(ls todo); do mv todo/$job doing/; [ $job = a ] && kill -9 $$; mv doing/$job done/; done";
    with_files(
        &project,
        &[
            ("work.sh", script),
            ("todo/a", ""),
            ("todo/b", ""),
            ("doing/", ""),
            ("done/", ""),
            ("failed/", ""),
        ],
    );
    project.shell("health init ./q").exits(0);
    project
        .shell("health keep ./q --workers 1 --yes --skip disk --notify 'echo $HEALTH_EVENT >>events' -- sh q/work.sh")
        .exits(1)
        .says("1 done, 1 failed, 0 left");
    assert_eq!(events(&project), ["parked", "finished"]);
}

//! Workers that are alive, and wait for something that the layout does not know.

use std::thread::sleep;
use std::time::Duration;

use crate::support::*;

const LAYOUT: &str = "queues: [{pending: todo, in_progress: doing, done: done}]\n\
    claims: [{path: doing/*, owner: {workers: worker}, repair: requeue}]\n\
    workers: [{name: worker, script: worker.sh}]";
const WORKER: &str = "until mkdir gate 2>/dev/null; do sleep 0.3; done; rmdir gate; mv todo/* done/ 2>/dev/null; true";
const LIMIT: Duration = Duration::from_secs(2);

fn behind_a_dead_lock(project: &Project) {
    with_files(project, &[("worker.sh", WORKER), ("gate/", ""), ("doing/", ""), ("done/0", "")]);
    with_files(project, &[("todo/", "")]);
    project.set_layout(LAYOUT);
}

#[test]
fn idle_workers_beside_waiting_items_are_not_healthy() {
    let project = Project::new();
    behind_a_dead_lock(&project);
    let _worker =
        Started::new(project.command("bash").arg("worker.sh").current_dir(project.root.join("q")));
    let look = || project.examine(&["--stuck-after", "2s"]);
    sleep(LIMIT);
    look().exits(0);

    project.put("todo/1", "");
    project.examine(&["--require", "not-stalled"]).exits(0);
    sleep(LIMIT);
    // New items do not show that the workers are getting anywhere.
    project.put("todo/2", "");
    assert_eq!(look().exits(1).codes(), ["items-not-taken"]);
    project.examine(&["--stuck-after", "2s", "--require", "not-stalled"]).exits(2);
    project
        .shell("health workers --run ./q --layout layout.yaml --stuck-after 2s")
        .exits(1)
        .says("none has been taken");

    project.write(
        "config.yaml",
        "version: 1\nignore: items-not-taken\nthresholds: {stuck_after: 2s}\n",
    );
    project.examine(&["--config", "config.yaml", "--require", "not-stalled"]).exits(0);

    // The workers may be taking turns.
    project.put("doing/3", "");
    sleep(LIMIT);
    assert!(!look().codes().contains(&"items-not-taken".to_owned()));
}

#[test]
fn a_keeper_sends_one_notice_when_its_workers_take_no_item() {
    let project = Project::new();
    behind_a_dead_lock(&project);
    with_files(&project, &[("todo/1", ""), ("todo/2", "")]);
    let line = "cd q; exec health keep . --layout ../layout.yaml --workers 2 --yes --interval 200ms \
        --stuck-after 1s --notify 'echo $HEALTH_EVENT >>../notices' -- bash worker.sh";
    let mut keeper = Started::new(project.command("sh").args(["-c", line]));
    until("the notice", || project.has("notices"));
    sleep(LIMIT);
    std::fs::remove_dir(project.root.join("q/gate")).unwrap();
    assert_eq!(keeper.finish(), 0);
    assert_eq!(std::fs::read_to_string(project.root.join("notices")).unwrap(), "stuck\nfinished\n");
}

#[test]
fn a_lock_that_names_no_holder_is_a_warning_once_several_workers_have_finished_nothing() {
    let project = Project::new();
    behind_a_dead_lock(&project);
    project.put("doing/1", "");
    let rule = "{path: gate, owner: {workers: worker}, critical_after: 30d, repair: remove}";
    project.set_layout(&format!("{LAYOUT}\nlocks: [{rule}]"));
    let start = || {
        Started::new(project.command("bash").arg("worker.sh").current_dir(project.root.join("q")))
    };
    let warns = || {
        let codes = project.examine(&["--stuck-after", "2s"]).codes();
        codes.contains(&"lock-may-block".to_owned())
    };
    let _first = start();
    backdate(&project.root.join("q/gate"), 0);
    sleep(LIMIT);
    assert!(!warns(), "one worker may hold it for as long as it runs");
    let _second = start();
    until("the warning", warns);
    project.write("q/done/2", "");
    assert!(
        !project.examine(&["--stuck-after", "1m"]).codes().contains(&"lock-may-block".to_owned())
    );
    assert!(project.has("q/gate"));
}

const GATE: &str =
    "locks: [{path: gate, owner: {workers: worker}, critical_after: 30d, repair: remove}]";

#[test]
fn the_operator_can_break_a_lock_for_which_an_older_worker_may_be_waiting() {
    let project = Project::new();
    behind_a_dead_lock(&project);
    project.put("todo/1", "");
    project
        .set_layout(&format!("{LAYOUT}\n{}", GATE.replace("repair:", "stale_after: 2s, repair:")));
    let mut worker =
        Started::new(project.command("bash").arg("worker.sh").current_dir(project.root.join("q")));
    let break_it = || project.shell("health heal ./q --layout layout.yaml --break gate");
    worker.suspend();
    backdate(&project.root.join("q/gate"), -1);
    break_it().exits(2);
    sleep(LIMIT + LIMIT);
    break_it().exits(2).says("refusing");
    worker.signal(nix::sys::signal::Signal::SIGCONT);
    until("the break", || break_it().code == 0);
    assert_eq!(worker.finish(), 0);
    assert!(project.has("q/done/1"));
}

#[test]
fn a_keeper_frees_the_lock_of_a_dead_worker_but_not_that_of_a_slow_one() {
    for (under_the_lock, restarts) in [("kill -9 $$", true), ("sleep 5", false)] {
        let project = Project::new();
        let worker = format!(
            "for f in todo/*; do mv $f doing/ 2>/dev/null || continue\n\
             until mkdir gate 2>/dev/null; do sleep 0.1; done\n\
             mkdir once 2>/dev/null && {{ sleep 0.5; {under_the_lock}; }}\n\
             rmdir gate; mv doing/${{f#todo/}} done/; done"
        );
        with_files(&project, &[("worker.sh", &worker), ("doing/", ""), ("done/", "")]);
        with_files(&project, &[("todo/1", ""), ("todo/2", "")]);
        project.set_layout(&format!("{LAYOUT}\n{GATE}"));
        let line = "cd q; health keep . --layout ../layout.yaml --workers 2 --yes --interval 200ms \
            --stuck-after 2s -- bash worker.sh";
        let answer = project.shell(line).exits(0).says("2 done, 0 failed, 0 left");
        assert_eq!(answer.out.contains("restarts its workers"), restarts, "{}", answer.out);
    }
}

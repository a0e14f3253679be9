//! Runs with the simulator's workers on them, and seeded kills of those workers.

use std::collections::BTreeMap;

use nix::sys::signal::Signal;

use crate::support::*;

/// What `look` printed, by exit code, until the workers had ended.
fn while_working(
    mut workers: Vec<Started>,
    look: impl Fn() -> Answer,
) -> BTreeMap<i32, Vec<String>> {
    let mut seen = BTreeMap::<i32, Vec<String>>::new();
    while workers.iter_mut().any(Started::is_running) {
        let answer = look();
        seen.entry(answer.code).or_default().push(answer.out);
    }
    seen
}

fn finish(run: &Run<'_>) {
    for mut worker in run.workers(3, &[("SIM_THINK", "0")]) {
        assert_eq!(worker.finish(), 0);
    }
    assert_eq!((run.topics("pending"), run.topics("in-progress")), (vec![], vec![]));
    run.assert_counters_true();
}

#[test]
fn a_healthy_busy_run_raises_no_alarm() {
    let project = Project::new();
    let run = project.run("demo").with_more_topics(24);
    let mut seen = while_working(run.workers(4, &[("SIM_SEED", "1")]), || run.health(&[]));
    assert!(seen.remove(&0).is_some_and(|healthy| healthy.len() > 3));
    seen.remove(&5);
    assert_eq!(seen, BTreeMap::new());
}

#[test]
fn a_real_break_is_caught_on_a_busy_run() {
    let project = Project::new();
    let run = project.run("demo").with_more_topics(12);
    run.shift("topics_total", 1);
    let seen = while_working(run.workers(3, &[("SIM_SEED", "2"), ("SIM_THINK", "0.5")]), || {
        run.health(&[])
    });
    assert!(seen.contains_key(&12) && !seen.contains_key(&0), "{:?}", seen.keys());
}

#[test]
fn a_fix_that_loops_beside_the_workers_leaves_true_counters() {
    fix_beside_workers("3");
}

fn fix_beside_workers(seed: &str) {
    let project = Project::new();
    let run = project.run("demo").with_more_topics(12);
    run.shift("topics_done", -2);
    run.shift("findings_passed", 3);
    let workers = run.workers(3, &[("SIM_SEED", seed), ("SIM_THINK", "0.6"), ("SIM_OWE", "0.2")]);
    let seen = while_working(workers, || run.fix(&["--orphan-after", "0s"]));
    run.assert_counters_true();
    assert_eq!(run.topics("done").len(), 16);
    assert!(!run.read("run.log").contains("orphaned") && !seen.contains_key(&2));
}

#[test]
fn a_counter_that_an_agent_still_owes_is_neither_accused_nor_rebuilt() {
    let project = Project::new();
    let run = project.run("demo");
    let _worker = run.workers(1, &[("SIM_THINK", "0"), ("SIM_OWE", "120")]);
    until("the release", || run.read("run.log").contains("T004"));
    assert_eq!(run.health(&[]).exits(5).check("invariant")["status"], "pass");
    run.shift("topics_failed", 4);
    assert_eq!(run.fix(&[]).exits(5).says("only topics_failed 5 → 1").outcomes(), ["deferred"]);
    assert_eq!(run.state()["counters"]["findings_passed"], 2);
}

#[test]
fn a_claim_that_overtakes_a_requeue_takes_a_counter_below_zero_and_that_is_no_break() {
    let project = Project::new();
    let run = project.run("demo");
    run.claim("T004__p2__seat-growth.md");
    run.claim("T005__p3__support-load.md");
    run.shift("topics_pending", -1);
    run.shift("topics_in_progress", 1);
    project.run("stand-in").write("release.sh", "sleep 600; :");
    let release = [
        ".planning/ultra-analyzer/stand-in/release.sh",
        ".planning/ultra-analyzer/demo/topics/in-progress/T004.md",
    ];
    let release = Started::new(project.command("bash").args(release));
    run.health(&["--skip", "orphans"]).exits(5);
    drop(release);
    run.health(&[]).exits(12).says("topics_pending is -1");
}

#[test]
fn discover_explains_topics_that_are_not_counted_yet() {
    let project = Project::new();
    let run = project.run("demo");
    run.write("topics/pending/T006.md", "new");
    let prompt = "/ultra-analyzer:discover-topics .planning/ultra-analyzer/demo";
    let discover = Started::new(project.command("sh").args(["-c", "sleep 600; :", prompt]));
    assert_eq!(run.fix(&[]).exits(5).says("discover (pid").outcomes(), [""; 0]);
    drop(discover);
    run.health(&[]).exits(1);
}

#[test]
fn only_the_dead_workers_topic_is_requeued() {
    let project = Project::new();
    let run = project.run("it's a run").with_more_topics(2);
    let (victim, _working, mut launcher) =
        (run.busy_worker(&[]), run.busy_worker(&[]), run.busy_worker(&[]));
    drop(victim);
    // This agent outlives its launcher.
    launcher.signal(Signal::SIGKILL);
    launcher.finish();
    run.fix(&[]).exits(0);
    assert_eq!(run.topics("in-progress"), ["T005__p3__support-load.md", "T006__p1__question.md"]);
    run.assert_counters_true();
}

#[test]
fn a_launcher_in_back_off_protects_what_it_may_own_and_no_more() {
    let project = Project::new();
    let (run, other) = (project.run("demo"), project.run("demo-2"));
    run.claim("T004__p2__seat-growth.md");
    until_new_processes_are_younger_than(
        &run.path.join("topics/in-progress/T004__p2__seat-growth.md"),
    );
    other.claim("T004__p2__seat-growth.md");
    let _backing_off = (run.busy_worker(&[("SIM_AGENT", "fails")]), other.busy_worker(&[]));
    run.fix(&[]).exits(0);
    assert_eq!(run.topics("in-progress"), ["T005__p3__support-load.md"]);
    other.health(&[]).exits(1).says("orphaned topic");
}

#[test]
fn a_younger_script_only_waits_for_a_lock() {
    let project = Project::new();
    let run = project.run("demo");
    run.lock(CLAIM_LOCK, 120);
    let mut waiter = Started::new(&mut run.script("claim.sh"));
    until("the waiter", || run.health(&[]).out.contains("started after the lock was made"));
    project.health(&["heal"]).exits(0);
    assert_eq!(waiter.finish(), 0);
}

#[test]
fn a_suspended_script_keeps_its_lock_without_a_pid_file() {
    let project = Project::new();
    let run = project.run("demo");
    run.lock(STATE_LOCK, 0);
    let claim = Started::new(&mut run.script("claim.sh"));
    until("the claim", || !run.topics("in-progress").is_empty());
    claim.signal_group(Signal::SIGSTOP);
    std::fs::remove_dir(run.path.join(STATE_LOCK)).unwrap();
    project.write("at-once.yaml", "{version: 1, thresholds: {lock_stale_after: 0s}}");
    project
        .health(&["heal", "--config", "at-once.yaml"])
        .exits(0)
        .says(&format!("pid {}", claim.pid()));
    assert!(run.has(CLAIM_LOCK));
}

#[test]
fn out_of_sight_counters_are_judged_once_the_files_are_still() {
    let project = Project::new();
    let run = project.run("demo");
    run.shift("topics_done", 1);
    let mut restless = project.command("sh");
    let restless = Started::new(
        restless.args(["-c", "while touch state.json; do sleep 0.1; done"]).current_dir(&run.path),
    );
    assert_eq!(run.fix(&["--shared"]).exits(5).outcomes(), [""; 0]);
    drop(restless);
    assert_eq!(run.fix(&["--shared"]).exits(0).outcomes(), ["applied"]);
}

#[test]
fn a_run_finishes_with_true_counters_after_any_kill() {
    kill_and_finish(0..2);
}

#[test]
#[ignore = "more seeds, for scripts/test-system"]
fn kills_and_looping_fixes_on_more_seeds() {
    kill_and_finish(2..6);
    fix_beside_workers("4");
}

fn kill_and_finish(seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let project = Project::new();
        let run = project.run(&format!("seed-{seed}")).with_more_topics(5);
        let (ids, seed_text) = (run.ids(), seed.to_string());
        let (steps, last) =
            (run.path.with_extension("steps"), fastrand::Rng::with_seed(seed).usize(1..50));
        let stop = [("SIM_STEPS", steps.to_str().unwrap()), ("SIM_STOP_AT", &last.to_string())];
        let workers = run
            .workers(3, &[&[("SIM_SEED", &*seed_text), ("SIM_THINK", "0.05")][..], &stop].concat());
        until("the seeded step", || steps.metadata().is_ok_and(|file| file.len() >= last as u64));
        workers.iter().for_each(|worker| worker.signal_group(Signal::SIGSTOP));
        drop(workers);
        run.age_locks();
        run.fix(&["--orphan-after", "0s"]).exits(0);
        finish(&run);
        assert_eq!(run.ids(), ids);
    }
}

#[test]
fn doctors_side_by_side_repair_once() {
    let project = Project::new();
    let run = project.run("demo").wrecked();
    let doctors: Vec<Started> =
        (0..6).map(|_| Started::new(&mut run.command(&["--fix", "--yes"]))).collect();
    assert_eq!(doctors.into_iter().map(|mut doctor| doctor.finish()).collect::<Vec<_>>(), [0; 6]);
    assert_eq!(run.read("run.log").matches("orphaned").count(), 1);
    run.assert_counters_true();
}

#[test]
fn a_doctor_that_is_ended_while_it_holds_a_lock_leaves_none_for_long() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGKILL] {
        let project = Project::new();
        let run = project.run("demo");
        run.shift("topics_done", 1);
        // A young state lock has the doctor wait with the claim lock in hand.
        run.lock(STATE_LOCK, -30);
        let mut doctor = Started::new(&mut run.command(&["--fix", "--yes"]));
        until("its lock", || {
            doctor.suspend();
            let holds_it = run.has(CLAIM_LOCK);
            if !holds_it {
                doctor.signal(Signal::SIGCONT);
            }
            holds_it
        });
        assert_eq!(run.health(&["--only", "locks"]).check("locks")["status"], "pass");
        doctor.signal(signal);
        doctor.signal(Signal::SIGCONT);
        assert_eq!(doctor.finish(), 128 + signal as i32);
        assert_eq!(run.has(CLAIM_LOCK), signal == Signal::SIGKILL);
        if signal == Signal::SIGKILL {
            project.health(&["heal"]).exits(0).says("remove topics/.claim.lock.d");
        }
        let own = std::fs::read_dir(run.path.join(".health")).unwrap();
        assert!(
            own.map(|entry| entry.unwrap().file_name())
                .all(|name| name == "journal" || name == ".gitignore")
        );
    }
}

//! `recover` and `retry`.

use serde_json::json;

use crate::support::*;

const TOPIC: &str = "T004__p2__seat-growth.md";

fn call(run: &Run<'_>, command: &str, more: &[&str]) -> Answer {
    run.project.health(&[&[command, &run.name, "--json", "--yes", "--skip", "disk"], more].concat())
}

/// As a kill leaves it: a topic and a lock, both just taken.
fn just_crashed(project: &Project) -> Run<'_> {
    let run = project.run("demo");
    run.claim(TOPIC);
    backdate(&run.path.join("topics/in-progress").join(TOPIC), 0);
    run.lock(CLAIM_LOCK, 0);
    run
}

#[test]
fn recover_waits_for_no_age_and_can_be_undone() {
    let project = Project::new();
    let run = just_crashed(&project);
    assert_eq!(run.fix(&[]).outcomes(), [""; 0]);
    assert_eq!(call(&run, "recover", &["--dry-run"]).outcomes(), ["planned"; 2]);
    assert_eq!(call(&run, "recover", &[]).exits(0).outcomes(), ["applied"; 2]);
    run.assert_counters_true();
    project.health(&["undo", "demo", "--yes"]).exits(0);
    assert_eq!(run.topics("in-progress"), [TOPIC]);
}

#[test]
fn recover_waives_nothing_without_proof() {
    let project = Project::new();
    let run = just_crashed(&project);
    assert_eq!(call(&run, "recover", &["--shared"]).outcomes(), [""; 0]);
    project.write("blind.yaml", "version: 1\nname: blind\nqueues: [{pending: topics/pending, in_progress: topics/in-progress}]\nclaims: [{path: topics/in-progress/*, repair: requeue}]");
    assert_eq!(
        project
            .health(&["recover", run.path.to_str().unwrap(), "--layout", "blind.yaml", "--json"])
            .outcomes(),
        [""; 0]
    );
    std::fs::write(run.path.join("run.log"), "still working on T004\n").unwrap();
    assert_eq!(call(&run, "recover", &[]).exits(0).outcomes(), ["applied"]);
    let _worker = run.busy_worker(&[]);
    assert_eq!(call(&run, "recover", &[]).exits(0).outcomes(), [""; 0]);
    assert_eq!(run.topics("in-progress").len(), 2);
}

#[test]
fn recover_starts_a_keeper_that_outlives_it() {
    let project = Project::new();
    let run = just_crashed(&project);
    call(&run, "recover", &["--workers", "2"]).exits(4).says("--plugin-root");
    assert!(run.has(CLAIM_LOCK));
    let plugin = source("testdata/pipeline");
    call(&run, "recover", &["--workers", "2", "--plugin-root", plugin.to_str().unwrap()])
        .says("2 workers");
    until("the end", || run.health(&[]).json()["keeper"]["state"] == "finished");
    assert!(run.has(".health/output/keep-2.log") && run.topics("pending").is_empty());
}

#[test]
fn retry_takes_what_is_named_drops_its_tags_and_can_be_undone() {
    let project = Project::new();
    let run = project.run("demo");
    run.fail(2, "worker-timeout");
    run.fail(1, "transient-error");
    let failed = run.path.join("topics/failed");
    std::fs::rename(
        failed.join("T008__p1__question.md"),
        failed.join("T008__p1__question__retry-1-bad__retry-2-orphaned.md"),
    )
    .unwrap();
    let before = (run.topics("failed"), run.read("state.json"));
    call(&run, "retry", &["T006", "T004"]).exits(4).says("`T004` is not a failed topic");
    assert_eq!(call(&run, "retry", &["--dry-run"]).exits(0).outcomes(), ["planned"; 4]);
    call(&run, "retry", &["--reason", "other"]).exits(0).says("nothing has failed with `other`");
    assert_eq!(run.topics("failed"), before.0);

    call(&run, "retry", &["--reason", "transient-error"]).exits(0);
    assert!(
        run.has("topics/pending/T008__p1__question.md")
            && run.read("run.log").contains(r#""reason":"retried""#)
    );
    run.assert_counters_true();
    project.health(&["undo", "demo", "--yes"]).exits(0);
    assert_eq!((run.topics("failed"), run.read("state.json")), before);

    run.shift("topics_failed", -4);
    call(&run, "retry", &["T006", "T007__p1__question.md"]).exits(0);
    assert_eq!(run.topics("failed").len(), 2);
    run.assert_counters_true();
}

#[test]
fn retry_does_not_double_an_item() {
    let project = Project::new();
    let run = project.run("demo");
    run.write("topics/failed/T004__again.md", "");
    assert_eq!(
        call(&run, "retry", &[]).exits(2).says("double the work").outcomes()[..2],
        ["applied", "failed"]
    );
    assert_eq!(run.topics("failed"), ["T004__again.md"]);
}

#[test]
fn retry_beside_failing_workers_leaves_true_counters() {
    let project = Project::new();
    let run = project.run("demo").with_more_topics(4);
    project.write("limit", "");
    let mut workers = run.workers(3, &[("SIM_THINK", "0"), ("SIM_LIMIT", "limit")]);
    let mut moved = 0;
    until("enough retries", || {
        moved += call(&run, "retry", &[]).outcomes().len();
        workers.retain_mut(Started::is_running);
        workers
            .extend(run.workers(3 - workers.len(), &[("SIM_THINK", "0"), ("SIM_LIMIT", "limit")]));
        moved > 20
    });
    workers.iter_mut().for_each(|worker| assert_eq!(worker.finish(), 0));
    run.assert_counters_true();
}

#[test]
fn the_library_recovers_retries_and_tells_of_it() {
    use run_health::{Doctor, Options, RunState};
    let project = Project::new();
    let run = just_crashed(&project);
    let (doctor, opened) =
        (Doctor::new(Options::default()), run_health::Run::open(&run.path).unwrap());
    assert_eq!(doctor.recover(&opened, 0).unwrap().run_state, Some(RunState::Stalled));
    assert_eq!(doctor.retry(&opened, &["T003"], None).unwrap().exit_code, 0);
    let mut moves = Vec::new();
    doctor.log(&opened, None, |event| {
        moves.extend((event.kind == "move").then_some((event.by, event.item)));
        std::ops::ControlFlow::Continue(())
    });
    assert_eq!(json!(moves), json!([["health recover", "T004"], ["health retry", "T003"]]));
}

#[test]
fn the_command_for_a_broken_sum_gets_past_a_dead_workers_lock_of_any_age() {
    for age in [1, 120] {
        for is_next in [false, true] {
            let project = Project::new();
            let run = project.run("demo");
            run.shift("topics_done", 3);
            run.lock("state.json.lock.d", age);
            let answer = run.health(&["--only", "invariant"]).exits(12);
            let command = match is_next {
                true => answer.json()["next"].clone(),
                false => answer.check("invariant")["findings"][0]["repair"]["command"].clone(),
            };
            project.shell(&format!("{} --yes", command.as_str().unwrap())).exits(0);
            run.assert_counters_true();
        }
    }
}

#[test]
fn the_plan_of_a_recovery_suggests_a_recovery() {
    let project = Project::new();
    let run = project.run("demo");
    run.lock("state.json.lock.d", 1);
    let plan = project.health(&["recover", "demo", "--dry-run", "--json"]);
    assert_eq!(plan.json()["next"], "health recover demo");
    assert_eq!(
        plan.check("locks")["findings"][0]["repair"]["command"],
        "health recover demo --only locks"
    );
}

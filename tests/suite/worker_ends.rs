//! A worker's end reads the same in the listing, the report, the history and the metrics.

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
        workers(&project, "supervise --stuck-after 0s --json").worker("far")["state"].clone()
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

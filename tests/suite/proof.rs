//! No repair or kill without proof, and no "healthy" without a look.
//! The cases that need namespaces or root are in `containers`.

use std::fs;

use nix::sys::signal::Signal;

use crate::support::*;

const TOPIC: &str = "T004__p2__seat-growth.md";

fn shell(project: &Project, line: &str) -> Answer {
    Answer::of(project.command("sh").args(["-c", line]))
}

/// Runs the command of the first finding with this code, as it was printed.
fn follow_advice(project: &Project, report: &Answer, code: &str) -> Answer {
    let finding = report.findings().into_iter().find(|finding| finding["code"] == code).unwrap();
    shell(project, finding["repair"]["command"].as_str().unwrap())
}

#[test]
fn an_unreadable_record_keeps_the_item_until_its_worker_is_forgotten() {
    for damage in ["{\"version\": 99, \"id\": \"a b\"}", "{"] {
        let project = Project::new();
        let run = project.run("demo");
        run.claim(TOPIC);
        project.health(&["workers", "register", "--run", "demo", "--id", "a b"]).exits(0);
        let mut files = fs::read_dir(run.path.join(".health/workers"))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        fs::write(files.find(|file| file.extension().is_some()).unwrap(), damage).unwrap();
        let report = run.fix(&[]).exits(5);
        assert_eq!(run.topics("in-progress"), [TOPIC]);
        follow_advice(&project, &report, "item-undecided").exits(0);
        assert_eq!(run.fix(&[]).exits(0).outcomes(), ["applied"]);
    }
}

#[test]
fn the_operator_can_break_a_lock_unless_its_holder_is_in_the_run() {
    let project = Project::new();
    project.write("locks/-db.lock", "7\npod-a\n");
    let report =
        project.health(&["./locks", "--layout", "lockfiles", "--json", "--skip", "disk"]).exits(5);
    follow_advice(&project, &report, "lock-undecided").exits(0);
    project
        .health(&["undo", "./locks", "--layout", "lockfiles", "--list"])
        .says("the operator decided");
    assert!(!project.has("locks/-db.lock"));

    let run = project.run("demo");
    let holder = Started::new(project.command("sleep").arg("600").current_dir(&run.path));
    run.write(format!("{STATE_LOCK}/holder.pid"), holder.pid().to_string());
    project.health(&["heal", "demo", "--break", STATE_LOCK]).exits(2).says("holds it");
    for no_lock in ["state.json", "../demo/state.json.lock.d", CLAIM_LOCK] {
        project.health(&["heal", "demo", "--break", no_lock]).exits(4);
    }
    drop(holder);
    project.health(&["heal", "demo", "--break", STATE_LOCK]).exits(0);
    assert!(!run.has(STATE_LOCK) && run.has("state.json"));
}

#[test]
fn with_shared_age_alone_takes_no_lock_for_ten_minutes() {
    let project = Project::new();
    project
        .write("layout.yaml", "{version: 1, name: mine, locks: [{path: a.lock, repair: remove}]}");
    fs::create_dir_all(project.root.join("work/a.lock")).unwrap();
    backdate(&project.root.join("work/a.lock"), 590);
    project
        .health(&["heal", "./work", "--layout", "layout.yaml", "--shared"])
        .exits(1)
        .says("--break");
    project.health(&["heal", "./work", "--layout", "layout.yaml"]).exits(0).says("[applied]");
}

#[test]
fn mail_that_was_just_linked_into_tmp_stays() {
    let project = Project::new();
    project.write("mail/new/.keep", "");
    project.write("mail/tmp/.keep", "");
    project.write("mail/cur/1", "Subject: old");
    backdate(&project.root.join("mail/cur/1"), 30 * 86_400);
    for name in ["1.M1P77.imap-2", "unnamed"] {
        fs::hard_link(project.root.join("mail/cur/1"), project.root.join("mail/tmp").join(name))
            .unwrap();
    }
    assert_eq!(project.health(&["./mail", "--fix", "--yes", "--json"]).outcomes(), [""; 0]);
}

/// An agent on a topic, which has been quiet for long enough to be stuck.
fn stuck_agent(run: &Run<'_>, script: &str) -> Started {
    run.claim(TOPIC);
    let prompt = format!(
        "<<TOPIC_PATH_BEGIN>>{}/topics/in-progress/{TOPIC}<<TOPIC_PATH_END>>",
        run.path.display()
    );
    let agent = Started::new(run.project.command("bash").args(["-c", script, &prompt]));
    until("it to seem stuck", || stuck_after_3s(run, &[]).out.contains("stuck"));
    agent
}

fn stuck_after_3s(run: &Run<'_>, more: &[&str]) -> Answer {
    run.project.health(&[&["workers", "--run", "demo", "--stuck-after", "3s"], more].concat())
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux, which shows the output of a process")]
fn one_line_of_output_in_the_watch_spares_an_agent() {
    let project = Project::new();
    let run = project.run("demo");
    shell(&project, "mkfifo pipe").exits(0);
    let mut agent = stuck_agent(&run, "exec 3<>pipe; while :; do read -r -t 2 -u 3; echo; done");
    until("a watch", || {
        stuck_after_3s(&run, &["--kill-stuck", "--yes"]).out.contains("[spare]")
            || !agent.is_running()
    });
    assert!(agent.is_running());
}

#[test]
fn a_suspended_worker_is_named_so_and_not_killed() {
    let project = Project::new();
    let run = project.run("demo");
    let mut agent = stuck_agent(&run, "sleep 600; :");
    agent.signal_group(Signal::SIGSTOP);
    stuck_after_3s(&run, &["--kill-stuck", "--yes"]).exits(2).says("suspended").says("kill -CONT");
    follow_advice(&project, &run.health(&["--stuck-after", "3s"]).exits(1), "worker-suspended")
        .exits(0);
    stuck_after_3s(&run, &["--kill-stuck", "--yes"]).says("it did nothing in a watch of");
    assert!(!agent.is_running());
}

#[test]
fn a_deferred_repair_leaves_no_entry_and_hides_no_earlier_one() {
    let project = Project::new();
    let run = project.run("demo");
    run.write(".state.inc.Ab12Cd", "half");
    run.claim(TOPIC);
    run.fix(&["--only", "queue"]).exits(0);
    run.lock(CLAIM_LOCK, 0);
    assert_eq!(run.fix(&[]).outcomes(), ["deferred"]);
    assert!(!project.health(&["undo", "--list"]).out.contains("T004"));
    fs::remove_dir(run.path.join(CLAIM_LOCK)).unwrap();
    project.health(&["undo", "--yes"]).exits(0);
    assert!(run.has(".state.inc.Ab12Cd"));
}

#[test]
fn a_repair_that_fails_shows_in_the_exit_code() {
    let project = Project::new();
    let run = project.run("demo");
    run.write(".health", "a file");
    run.write(".state.inc.Ab12Cd", "only worth a note");
    assert_eq!(run.fix(&["--fail-on", "critical"]).exits(1).outcomes(), ["failed"]);
    run.lock(STATE_LOCK, 120);
    project.health(&["heal"]).exits(1).says("[failed]");
    assert!(run.has(STATE_LOCK), "a lock went with no journal entry");
}

#[test]
fn the_doctors_folder_has_the_runs_mode_and_keeps_out_of_git() {
    for command in ["health demo --fix --yes", "health workers register --run demo --id w"] {
        let project = Project::new();
        let run = project.run("demo").wrecked();
        shell(&project, &format!("chmod 2770 .planning/*/demo; umask 077; {command}"));
        assert_eq!(tree(&run.path)[std::path::Path::new(".health")].0 & 0o7777, 0o2770);
        assert_eq!(run.read(".health/.gitignore"), "*\n");
    }
}

#[test]
fn undo_makes_a_dropped_folder_and_heeds_workers_out_of_sight() {
    let project = Project::new();
    let run = project.run("demo");
    run.claim(TOPIC);
    run.fix(&[]).exits(0);
    fs::remove_dir(run.path.join("topics/in-progress")).unwrap();
    let restless = Started::new(
        project
            .command("sh")
            .args(["-c", "while touch .planning/*/demo/state.json; do sleep 0.1; done"]),
    );
    project.health(&["undo", "--yes", "--shared"]).exits(2).says("out of sight");
    drop(restless);
    project.health(&["undo", "--yes"]).exits(0);
    assert_eq!(run.topics("in-progress"), [TOPIC]);
}

#[test]
fn a_stray_file_does_not_hide_a_lost_topic() {
    let project = Project::new();
    let run = project.run("demo");
    let done = run.path.join("topics/done");
    fs::rename(done.join("T002__p1__trial-conversion.md"), done.join("notes.md")).unwrap();
    run.health(&[]).exits(1).says("cannot be found: T002");
}

#[test]
fn a_warning_does_not_hide_what_is_undecided() {
    let project = Project::new();
    project.write("locks/elsewhere.lock", "7\npod-a\n");
    project.write("locks/dead.lock", dead_pid().to_string());
    let health = |more: &[&str]| {
        project.health(&[&["./locks", "--layout", "lockfiles", "--skip", "disk"], more].concat())
    };
    health(&[]).exits(1).says("[WARN] stale lock").says("[UNKN]");
    health(&["--fail-on", "critical"]).exits(5);
}

#[test]
fn heal_says_what_it_left_and_what_it_skipped() {
    let project = Project::new();
    project.run("demo").lock(CLAIM_LOCK, 0);
    project.health(&["heal"]).exits(0).says("it can go in");
    project.write("health.yaml", "{version: 1, skip: locks}");
    project.health(&["heal", "--config", "health.yaml"]).exits(0).says("[SKIP] stale locks");
}

#[test]
fn a_store_that_cannot_be_read_and_a_repo_that_is_not_there_are_no_success() {
    let project = Project::new();
    project.write("a-file", "");
    // The task leaves out the workers of other tests, one of which may be stuck.
    let listing = ["workers", "--task", "none"];
    Answer::of(project.command(HEALTH).args(listing).env("HEALTH_DATA_DIR", "a-file"))
        .exits(5)
        .says("a-file");
    project.health(&["workers", "--repo", "nothing"]).exits(4);
}

#[test]
fn a_stuck_worker_stays_stuck_in_the_metrics_when_its_breaker_opens() {
    let project = Project::new();
    project.run("demo");
    let steps = "w() { health workers \"$@\" --run demo; }; w register --id w; w transition --id w degraded; w transition --id w stuck
        for _ in 1 2 3; do w breakers --record w fail; done; w --id w; health demo --format prometheus";
    shell(&project, steps)
        .says("failing")
        .says("health_worker_stuck{worker=\"w\",run=\"demo\",path=");
}

#[test]
#[cfg(feature = "network")]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux, which names the user of a connection")]
fn serve_is_ready_only_while_it_has_a_run_and_keeps_a_checks_stderr_to_itself() {
    let (project, port) = (Project::new(), web::free_port());
    project.write("health.yaml", "{version: 1, skip: disk, checks: [{id: mine, command: [sh, -c, 'test ! -e fail && echo [] || ! echo made-up-key >&2']}]}");
    project.write("runs/.keep", "");
    let serve = [
        "serve",
        "runs",
        "--config",
        "health.yaml",
        "--interval",
        "50ms",
        "--listen",
        &format!("127.0.0.1:{port}"),
    ];
    let _server = Started::new(project.command(HEALTH).args(serve));
    let get = |route: &str| web::request("GET", &format!("http://127.0.0.1:{port}/{route}"), "");
    until("a first snapshot", || get("health/runs").contains(" 200 "));
    assert!(get("ready").contains(" 503 "));
    copy_tree(&source("testdata/healthy"), &project.root.join("runs/demo"));
    until("the run", || get("ready").contains(" 200 "));
    project.write("fail", "");
    until("the failure", || get("health/runs").contains("failed with"));
    assert!(!get("health/runs").contains("made-up-key"));
    project.health(&["runs/demo", "--config", "health.yaml"]).says("made-up-key");
    fs::remove_dir_all(project.root.join("runs")).unwrap();
    until("the loss of its folder", || {
        get("health/runs").contains("No such file") && get("ready").contains(" 503 ")
    });
}

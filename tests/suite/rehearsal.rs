//! `health layouts rehearse`, and the examples with their rehearsals.

use std::process::Command;

use nix::sys::signal::Signal;
use regex_lite::Regex;

use crate::support::{Answer, HEALTH, Project, Started, crashed_loop, is_running, source, until};

/// Each rehearsal keeps the folder of a failed round in the project.
fn in_project(project: &Project, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = project.command(program);
    command.env("TMPDIR", &project.root).env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

/// It passes as it is, and fails without its evidence of owners, or without its rule for claims.
fn example(name: &str, entry: &str) {
    let (project, folder) = (Project::new(), source("examples").join(name));
    let layout = std::fs::read_to_string(folder.join("layout.yaml")).unwrap();
    let rehearse = |left_out: &str| {
        project.write(
            "layout.yaml",
            Regex::new(left_out).unwrap().replace_all(&layout, "").as_bytes(),
        );
        let flags = ["--rounds", "5", "--seed", "1", "--json"];
        Answer::of(
            in_project(&project, folder.join("rehearse.sh"))
                .env("LAYOUT", "layout.yaml")
                .args(flags),
        )
    };
    let report = rehearse("^$").exits(0).json();
    assert!(
        report["repairs"]["claims[0]"].as_u64() > Some(0) && report["looks"].as_u64() > Some(0),
        "{report:#}"
    );

    let failure = &rehearse(r"(?m)^workers:\n(?:  .*\n)*|^ +owner: .*\n|owner: \{[^}]*\}, ")
        .exits(2)
        .says("would take live work")
        .json()["failure"];
    assert_eq!(failure["round"], 0);
    let failure = &rehearse(r"(?m)^claims:\n(?:  .*\n)*").exits(2).json()["failure"];
    assert!(failure["differences"].to_string().contains(entry), "{failure:#}");
}

#[test]
fn the_shell_queue() {
    example("shell-queue", "doing/");
}

#[test]
#[ignore = "needs Python"]
fn the_python_pool() {
    example("python-pool", "processing/");
}

#[test]
#[ignore = "needs Node"]
fn the_node_worker() {
    example("node-worker", "jobs/");
}

fn rehearse(project: &Project, setup: &str, work: &str) -> Command {
    let mut command = in_project(project, HEALTH);
    command.args([
        "layouts",
        "rehearse",
        "layout.yaml",
        "--workers",
        "1",
        "--setup",
        setup,
        "--work",
        work,
    ]);
    command
}

fn scratch_folders(project: &Project) -> usize {
    let names = std::fs::read_dir(&project.root).unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().starts_with("health-rehearsal")).count()
}

#[test]
fn a_failed_round_names_its_rule_keeps_its_folder_and_is_repeated_by_the_printed_command() {
    let project = Project::new();
    project.set_layout(
        "locks: [{path: lock, owner: {pid_in_content: '(?<pid>\\d+)'}, advice: remove it}]",
    );
    let work = "ln -s $$ lock || exit; sleep 1; rm lock";
    let answer = Answer::of(rehearse(&project, "true", work).args(["--seed", "7"])).exits(2);
    let answer = answer
        .says("Entry: lock")
        .says("Rule: locks[0]")
        .says("only advises")
        .says("lock is left")
        .says("of 20, seed 7");
    let field = |label: &str| {
        answer.out.lines().find_map(|line| Some(line.split_once(label)?.1.to_owned())).unwrap()
    };
    assert!(
        std::path::Path::new(&field("output: ")).join("run/lock").is_symlink()
            && scratch_folders(&project) == 1
    );
    Answer::of(in_project(&project, "sh").args(["-c", &field("Again: ")]))
        .exits(2)
        .says("In round 1,")
        .says("Entry: lock");
}

#[test]
fn kills_that_leave_nothing_prove_nothing_and_bad_commands_are_bad_usage() {
    let project = Project::new();
    project.set_layout("locks: [{path: lock, repair: remove}]");
    Answer::of(rehearse(&project, "true", "sleep 0.2").args(["--rounds", "2"]))
        .exits(5)
        .says("proved nothing");
    Answer::of(&mut rehearse(&project, "echo no room; false", "true")).exits(4).says("no room");
    Answer::of(&mut rehearse(&project, "true", "./worker.sh")).exits(4).says("absolute paths");
    Answer::of(rehearse(&project, "true", "sleep 600").args(["--timeout", "2s"]))
        .exits(4)
        .says("did not end");
    Answer::of(rehearse(&project, "true", "true").args(["--run", project.root.to_str().unwrap()]))
        .exits(4)
        .says("must lie in");
    assert_eq!(scratch_folders(&project), 0);
    Answer::of(rehearse(&project, "true", "true").args(["--verify", "false"]))
        .exits(2)
        .says("--verify exited with 1");
}

#[test]
fn a_pass_names_what_kills_left_and_a_failure_the_repair_that_could_not_be_made() {
    let (project, flags) = (Project::new(), ["--rounds", "1", "--seed", "7"]);
    project.set_layout(
        "locks: [{path: lock, owner: {pid_in_content: '(?<pid>\\d+)'}, repair: remove}]",
    );
    let work = "touch $$.part; ln -s $$ lock; sleep 1; rm lock $$.part";
    Answer::of(rehearse(&project, "true", work).args(flags))
        .exits(0)
        .says("1 by locks[0]")
        .says(".part");

    project.set_layout(
        "queues: [{pending: a, in_progress: b, done: c, lock: l}]\nclaims: [{path: b/*, repair: requeue}]\n\
         workers: [{name: w, argument: mv a/1, by_cwd: true}]",
    );
    let work = "mv a/1 b/ && sleep 1 && mv b/1 c/";
    Answer::of(rehearse(&project, "mkdir a b c; touch a/1 l", work).args(flags))
        .exits(2)
        .says("{flock: l}");
}

#[test]
fn a_lock_with_no_rule_is_blamed_before_the_claim_that_it_holds_up() {
    let project = Project::new();
    let rehearse_with = |claim: &str| {
        project.set_layout(&format!(
            "queues: [{{pending: a, in_progress: b, done: c}}]\nclaims: [{{path: b/*, {claim}}}]\n\
             workers: [{{name: w, argument: mv a/1, by_cwd: true}}]"
        ));
        let work = "mv a/1 b/ && mkdir l && sleep 1 && rmdir l && mv b/1 c/";
        let flags = ["--rounds", "1", "--seed", "7"];
        Answer::of(rehearse(&project, "mkdir a b c; touch a/1", work).args(flags)).exits(2)
    };
    rehearse_with("repair: requeue").says("Entry: l\n").says("under `locks`");
    rehearse_with("advice: move it").says("Entry: b/1").says("only advises");
}

#[test]
fn a_counter_that_the_layout_misreads_fails_the_undisturbed_round() {
    let project = Project::new();
    project.set_layout("state: {file: n, counters: .}\ncounters: [{name: n, matches: '*.out'}]\nworkers: [{name: w, script: none.sh}]");
    Answer::of(&mut rehearse(&project, r#"echo '{"n": 5}' >n"#, "sleep 30"))
        .exits(2)
        .says("correct counters as wrong");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn an_interrupted_rehearsal_ends_all_that_it_started_and_nothing_else() {
    let project = Project::new();
    project.set_layout("");
    let mut bystander = Started::new(project.command("sleep").arg("600"));
    let detach = r#"(setsid sh -c 'trap "" TERM; echo $$ >>"$HOME/pids"; sleep 600' &)"#;
    let mut rehearsal = Started::new(&mut rehearse(&project, detach, detach));
    let pids = || std::fs::read_to_string(project.root.join("pids")).unwrap_or_default();
    until("both", || pids().lines().count() == 2);
    rehearsal.signal(Signal::SIGINT);
    assert_eq!((rehearsal.finish(), scratch_folders(&project)), (130, 0));
    assert!(pids().lines().all(|pid| !is_running(pid.parse().unwrap())) && bystander.is_running());
}

#[test]
fn a_rehearsal_takes_the_layout_that_init_wrote_and_kills_one_worker_too() {
    let project = Project::new();
    crashed_loop(&project);
    project.shell("health init q").exits(0);
    let setup = "cp ~/q/run.sh .; mkdir todo doing done; cd todo; touch 1.csv 2.csv 3.csv 4.csv 5.csv 6.csv";
    let line = format!(
        "cd q; TMPDIR=~ health layouts rehearse --setup '{setup}' --work 'sh run.sh 0.3' --verify 'test $(ls done | wc -l) = 6' --rounds 4 --seed 1 --json"
    );
    let report = project.shell(&line).exits(0).json();
    assert!(
        report["single_kills"].as_u64() > Some(0)
            && report["repairs"]["claims[0]"].as_u64() > Some(0),
        "{report}"
    );
}

#[test]
fn a_requeue_under_a_wrong_name_fails_and_names_its_rule() {
    let setup = "mkdir todo doing done; touch todo/a.job todo/b.job todo/c.job";
    let queue = "queues: [{pending: todo, in_progress: doing, done: done}]";
    let tagged =
        "for f in $(ls todo); do mv todo/$f doing/$$-$f; sleep 0.3; mv doing/$$-$f done/$f; done";
    let by_pid = "path: doing/*, owner: {pid_in_path: '/(?<pid>\\d+)-'}, repair: requeue";
    let suffixed = "for f in todo/*.job; do mv $f $f.$$; sleep 0.3; mv $f.$$ done/${f#todo/}; done";
    let renamed = |name| {
        format!(
            "path: 'todo/*.job.*[0-9]', owner: {{pid_in_name: '(?<pid>\\d+)$'}}, repair: {{rename: '{name}'}}"
        )
    };
    for (rule, work, outcome) in [
        (by_pid.to_owned(), tagged, Some("in place of done/")),
        (format!("{by_pid}, id_in_name: '-(?<id>.+)'"), tagged, None),
        (renamed("{id}.new"), suffixed, Some("no worker took it again")),
        (renamed("{id}"), suffixed, None),
    ] {
        let project = Project::new();
        project.set_layout(&format!("{queue}\nclaims: [{{{rule}}}]"));
        let answer =
            Answer::of(rehearse(&project, setup, work).args(["--rounds", "3", "--seed", "1"]));
        match outcome {
            Some(outcome) => answer.exits(2).says(outcome).says("Rule: claims[0]"),
            None => answer.exits(0),
        };
    }
}

#[test]
fn a_rehearsal_says_that_it_proves_nothing_about_a_file_with_no_write_lock() {
    let (project, folder) = (Project::new(), source("examples/shell-queue"));
    let layout = std::fs::read_to_string(folder.join("layout.yaml")).unwrap();
    let without_locks =
        Regex::new(r"(?m)^ +lock: .*\n|, lock: [\w.]+").unwrap().replace_all(&layout, "");
    for (layout, unlocked) in [(&*layout, "[]"), (&*without_locks, r#"["counts.json"]"#)] {
        project.write("layout.yaml", layout);
        let mut command = in_project(&project, folder.join("rehearse.sh"));
        let answer = Answer::of(
            command.env("LAYOUT", "layout.yaml").args(["--rounds", "1", "--seed", "2", "--json"]),
        );
        assert_eq!(answer.json()["unlocked"].to_string(), unlocked);
    }
}

#[test]
fn a_file_that_a_kill_has_emptied_is_blamed_before_a_pid_file() {
    let project = Project::new();
    project.set_layout("queues: [{pending: a, done: c}]");
    let work =
        "[ -s status ] || exit; touch w.pid; { sleep 1; echo ok; } >status; mv a/1 c/; rm w.pid";
    let setup = "mkdir a c; touch a/1; echo ok >status";
    let answer = Answer::of(rehearse(&project, setup, work).args(["--rounds", "1", "--seed", "7"]));
    answer.exits(2).says("Entry: status\n").says("a kill has emptied it");
}

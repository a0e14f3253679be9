//! `health sweep` on written trees, and the built-in layouts that need no other program.

use std::fs::{self, File};
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::{
    Answer, HOURS_AGO, Project, Started, backdate, dead_pid, host, pipeline_tree, tree, until,
    until_new_processes_are_younger_than,
};

const DAYS_AGO: i64 = 3 * 86_400;
const FIX: &[&str] = &["--fix", "--yes"];

fn git_folder(project: &Project, path: &str) {
    ["HEAD", "objects/info/x", "refs/heads/main"]
        .iter()
        .for_each(|file| project.put(&format!("{path}/{file}"), "x"));
}

fn maildir(project: &Project, path: &str) {
    ["tmp", "new", "cur"].iter().for_each(|folder| {
        fs::create_dir_all(project.root.join("q").join(path).join(folder)).unwrap()
    });
}

/// What a dead program of each kind leaves, beside what only looks like that.
fn littered() -> Project {
    let (project, pid, host) = (Project::new(), dead_pid(), host());
    git_folder(&project, "repo/.git");
    git_folder(&project, "repo/.git/modules/sub");
    maildir(&project, "mail");
    maildir(&project, "mail/.Sent");
    let hex: String = host.bytes().map(|byte| format!("{byte:02x}")).collect();
    for (path, text) in [
        ("repo/.git/index.lock", String::new()),
        ("repo/.git/modules/sub/refs/heads/a.lock", pid.to_string()),
        ("repo/.git/gc.pid", format!("{pid} {host}")),
        ("repo/.git/objects/pack/tmp_pack_x", "x".repeat(1000)),
        ("repo/app.pid", format!("\u{feff}{pid}\r\n")),
        ("soft.lock", format!("{pid}\n{host}\n77\n")),
        ("lease.lock", format!("filelock/2\npid={pid}\nhost={host}\nmode=lease\n")),
        (
            "strict.lock.filelock/claims/held-v1-0.claim",
            format!("filelock-strict-v1\n0\n{pid}\n{hex}\n1\n"),
        ),
        ("hub/models--a--b/blobs/1.incomplete", "x".repeat(3000)),
        ("out/a.csv-luigi-tmp-123456789", "x".repeat(20)),
        ("mail/.Sent/dovecot-uidlist.lock", format!("{pid}:{host}")),
        (&format!("mail/.Sent/tmp/1700000000.M1P{pid}.{host}"), "half".into()),
        ("strict.lock", "1\nfilelock-strict-v1\0\n0\n".into()),
        ("repo/Cargo.lock", "version = 4\n".into()),
        ("repo/.git/worktrees/tree/.git", "gitdir: ..".into()),
        ("repo/.git/worktrees/tree/Cargo.lock", "version = 4\n".into()),
        ("hub/.locks/models--a--b/1.lock", String::new()),
        ("gains.pid", "1\n2\n3\n".into()),
        ("large.pid", "x".repeat(5 << 20)),
        ("postmaster.pid", format!("{pid}\n/var/lib/data\n1700000000\n5432\n")),
    ] {
        project.put(path, text);
    }
    symlink(format!("{host}-{pid}"), project.root.join("q/SingletonLock")).unwrap();
    project.let_pass(DAYS_AGO);
    project
}

#[test]
fn each_entry_is_named_once_by_its_own_layout_and_nothing_else_is() {
    let project = littered();
    let before = tree(&project.root);
    let answer = project.sweep(&["--fix", "--dry-run"]).exits(2);
    let expected = [
        "chromium SingletonLock",
        "git gc.pid",
        "git index.lock",
        "git modules/sub/refs/heads/a.lock",
        "git objects/pack/tmp_pack_x",
        "huggingface hub/models--a--b/blobs/1.incomplete",
        "lockfiles lease.lock",
        "lockfiles soft.lock",
        "lockfiles strict.lock.filelock/claims/held-v1-0.claim",
        "luigi out/a.csv-luigi-tmp-123456789",
        "maildir .Sent/dovecot-uidlist.lock",
        "pidfiles postmaster.pid",
        "pidfiles repo/app.pid",
    ];
    assert_eq!(
        (answer.alarms(), &answer.json()["freeable_bytes"]),
        (expected.map(String::from).to_vec(), &4020.into())
    );
    assert_eq!(project.health(&["sweep", "q/repo", "q", "q", "--json"]).alarms(), expected);
    project
        .health(&["sweep", "q"])
        .says("=== git, in q/repo/.git ===")
        .says("--fix --free-space would free 3.9")
        .says("Next: health sweep ");
    for (format, words) in [
        ("junit", "<failure"),
        ("github", "::error file=q/soft.lock"),
        ("prometheus", "health_run_exit_code"),
    ] {
        project.health(&["sweep", "q", "--format", format]).exits(2).says(words);
    }
    assert_eq!(tree(&project.root), before);
}

#[test]
fn a_fix_leaves_no_folder_of_its_own_and_undo_finds_its_journal() {
    let project = littered();
    fs::remove_file(project.root.join("q/postmaster.pid")).unwrap();
    let (before, drafts) = (tree(&project.root.join("q")).len(), || {
        fs::read_dir(project.root.join("q/mail/.Sent/tmp")).unwrap().count()
    });
    // Reading the mail has renewed its atime.
    project.let_pass(DAYS_AGO);
    assert_eq!(
        project.sweep(&["--fix", "--yes", "--free-space"]).exits(0).json()["freed_bytes"],
        4020
    );
    assert_eq!((tree(&project.root.join("q")).len(), drafts()), (before - 13, 0));
    project.health(&["sweep", "q"]).exits(0).says("Nothing was found");

    project
        .health(&["undo", "q", "--list"])
        .exits(0)
        .says("remove repo/app.pid")
        .says("delete hub/");
    project.health(&["undo", "q/mail", "--list"]).exits(0).says("move .Sent/tmp/");
    project.health(&["undo", "q", "--yes"]).exits(0).says("back to .Sent/tmp/");
    project.health(&["undo", "q", "--yes"]).exits(0).says("nothing to undo");
    assert_eq!((tree(&project.root.join("q")).len(), drafts()), (before - 3, 1));
}

#[test]
fn what_may_still_be_wanted_waits_or_gets_advice_that_works_as_pasted() {
    let project = Project::new();
    git_folder(&project, "bare.git");
    let advised = ["it's a.lock", "b-luigi-tmp-0123456789", "two  words/_temporary"];
    for folder in advised.iter().chain(&["two  words/_temporary/0/_temporary"]) {
        fs::create_dir_all(project.root.join("q").join(folder)).unwrap();
    }
    project.let_pass(DAYS_AGO);
    ["models--a/blobs/1.incomplete", "a-luigi-tmp-0123456789", "bare.git/HEAD.lock"]
        .iter()
        .for_each(|path| project.put(path, "x"));
    backdate(&project.root.join("q/bare.git/HEAD.lock"), 300);
    let before = tree(&project.root.join("q"));
    let answer = project
        .sweep(FIX)
        .exits(1)
        .says("of use, so `--fix` waits 2")
        .says("busy, so `--fix` waits");
    assert_eq!((answer.alarms().len(), tree(&project.root.join("q"))), (6, before));
    answer.advised_commands().iter().for_each(|command| drop(project.shell(command)));
    assert!(
        advised
            .iter()
            .chain(&["bare.git/HEAD.lock"])
            .all(|path| !project.has(&format!("q/{path}")))
    );
}

#[test]
fn in_a_run_it_removes_locks_and_names_the_runs_own_command_for_the_rest() {
    let project = Project::new();
    let run = project.run("demo").wrecked();
    run.write("findings/tool.pid", dead_pid().to_string());
    let state = run.state();
    let answer = project.health(&["sweep", "--fix", "--yes", "--json"]).exits(12);
    assert!(
        !run.has("findings/tool.pid")
            && !run.has("state.json.lock.d")
            && !run.has(".state.inc.Ab12Cd")
            && !project.has(".health")
    );
    assert_eq!((run.topics("in-progress").len(), run.state()), (1, state));
    answer
        .advised_commands()
        .iter()
        .for_each(|command| drop(project.shell(&format!("{command} --yes"))));
    project.health(&["sweep"]).exits(0);
}

#[test]
fn one_fix_removes_each_name_of_a_lock_with_hard_links() {
    let project = Project::new();
    project.put("a.pid", dead_pid().to_string());
    project.shell("cd q; ln a.pid b.pid; ln a.pid c.pid; sleep 0.05").exits(0);
    project.sweep(FIX).exits(0);
    assert_eq!(fs::read_dir(project.root.join("q")).unwrap().count(), 0);
}

#[test]
fn a_number_that_can_be_no_pid_is_undecided_and_the_cause_says_so() {
    let project = Project::new();
    project.put("app.pid", "9999999");
    project.sweep(FIX).exits(5).says("the highest pid of this system");
}

#[test]
fn an_old_pid_file_beside_a_young_process_is_undecided_although_its_ctime_is_new() {
    let project = Project::new();
    project.put("x", "");
    until_new_processes_are_younger_than(&project.root.join("q/x"));
    let stranger = Started::new(project.command("sleep").arg("600"));
    let in_the_folder =
        Started::new(project.command("sleep").arg("600").current_dir(project.root.join("q")));
    for process in [stranger, in_the_folder] {
        project.put("app.pid", process.pid().to_string());
        project
            .sweep(FIX)
            .exits(5)
            .says("started after it was last written")
            .says("--break app.pid");
        project.health(&["./q", "--layout", "pidfiles", "--skip", "disk"]).exits(5);
        project.write("q/app.pid", process.pid().to_string());
        project.sweep(FIX).exits(0);
        assert!(project.has("q/app.pid"));
    }
}

#[test]
fn a_tool_of_a_sweep_is_no_run_and_nextflow_hides_none() {
    let project = littered();
    fs::remove_dir_all(project.root.join("q/mail")).unwrap();
    for arguments in [&["q/repo/.git"][..], &["q/hub"], &["--all", "q"]] {
        project.health(arguments).exits(4).says("health sweep").says("health layouts");
    }
    project.health(&["q/repo", "--layout", "git"]).exits(2).says("index.lock");

    project.write(".nextflow/plugins/x", "");
    [
        "flow/.nextflow/history",
        "flow/inner/.snakemake/x",
        "both/.nextflow/history",
        "both/.snakemake/x",
    ]
    .iter()
    .for_each(|path| project.put(path, ""));
    let runs = project.health(&["--all", "--json"]).json();
    let runs = runs["runs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|run| format!("{} {}", run["run"], run["layout"]).replace('"', ""));
    assert_eq!(runs.collect::<Vec<_>>(), ["both snakemake", "flow nextflow", "inner snakemake"]);
    project.run("demo");
    project.write("demo/.nextflow/history", "");
    assert_eq!(project.health(&["demo", "--json"]).json()["layout"], "ultra-analyzer");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn nextflows_holder_and_its_tasks_that_never_ended_are_named() {
    let project = Project::new();
    [
        ".nextflow/cache/1/db/LOCK",
        "work/ab/1/.command.begin",
        "work/ab/1/.exitcode",
        "work/cd/2/.command.begin",
    ]
    .iter()
    .for_each(|path| project.put(path, ""));
    let lock = File::open(project.root.join("q/.nextflow/cache/1/db/LOCK")).unwrap();
    lock.lock().unwrap();
    project
        .health(&["./q", "--skip", "disk"])
        .exits(0)
        .says(&format!("pid {}", std::process::id()))
        .says("LOCK is held");
    lock.unlock().unwrap();

    project.put("work/cd/2/.command.run", "touch ~/started; sleep 600; :");
    let task = Started::new(
        project.command("bash").arg(".command.run").current_dir(project.root.join("q/work/cd/2")),
    );
    until("the task has started", || project.has("started"));
    assert_eq!(project.sweep(&[]).exits(0).alarms(), [""; 0]);
    drop(task);
    let before = pipeline_tree(&project.root.join("q"));
    let answer = project.sweep(FIX).exits(1).says("-resume");
    assert_eq!(
        (answer.alarms(), pipeline_tree(&project.root.join("q"))),
        (vec!["nextflow work/cd/2/.command.begin".to_owned()], before)
    );
    project.shell(&answer.advised_commands()[0]).exits(0);
    project.sweep(&[]).exits(0);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn who_writes_snakemakes_log_owns_its_locks_and_who_reads_it_does_not() {
    let project = Project::new();
    [".snakemake/locks/0.output.lock", ".snakemake/log/1.snakemake.log"]
        .iter()
        .for_each(|path| project.put(path, "a"));
    for (redirection, code) in [(">>", 0), ("<", 2)] {
        let script = format!(
            "exec 7{redirection}q/.snakemake/log/1.snakemake.log; touch ready{code}; sleep 600"
        );
        let _process = Started::new(project.command("sh").args(["-c", &script]));
        crate::support::until("the log", || project.has(&format!("ready{code}")));
        project.sweep(&[]).exits(code);
    }
}

#[test]
fn a_worker_of_a_dirq_queue_is_recorded_outside_it() {
    let project = Project::new();
    project.put("60000000/60000000000001/body", "x");
    let before = tree(&project.root.join("q"));
    project.health(&["workers", "register", "--run", "./q", "--id", "one"]).exits(0);
    project.health(&["workers", "heartbeat", "--id", "one"]).exits(0);
    project.health(&["workers", "--run", "./q", "--json"]).worker("one");
    assert_eq!(tree(&project.root.join("q")), before);
}

#[test]
fn what_cannot_be_walked_is_unknown_and_no_symlink_is_followed() {
    let project = Project::new();
    project.write("elsewhere/a.pid", dead_pid().to_string());
    backdate(&project.root.join("elsewhere/a.pid"), HOURS_AGO);
    project.put("x", "");
    symlink(project.root.join("elsewhere"), project.root.join("q/link")).unwrap();
    project.sweep(FIX).exits(0);
    assert!(project.has("elsewhere/a.pid"));
    project.put(&"d/".repeat(202).chars().chain(['x']).collect::<String>(), "");
    project.sweep(&[]).exits(5).says("deeper than 200");
    Answer::of(project.command("health").args(["sweep", "missing"])).exits(4).says("missing");
}

#[test]
fn a_sweep_reports_the_usual_shapes_and_names_what_it_could_not_judge() {
    let project = Project::new();
    let shapes = [
        ("a.lock", r#"{"pid": PID}"#),
        ("b.lock/pid", "PID\n"),
        (".t/x/job-status.json", r#"{"a": {"jobs": [{"state": "running", "pid": PID}]}}"#),
        ("postmaster.pid", "PID\n/data\n"),
    ];
    for (folder, pid) in [("dead", dead_pid()), ("live", std::process::id())] {
        shapes.iter().for_each(|(name, content)| {
            project.write(&format!("q/{folder}/{name}"), content.replace("PID", &pid.to_string()))
        });
    }
    let quiet = [
        ("flake.lock", r#"{"nodes": {}}"#),
        (".t/state.json", r#"[{"status": "running"}]"#),
        (".t/torn-state.json", "{"),
        ("lock.rs", ""),
        ("lock.counts.txt", ""),
    ];
    quiet.into_iter().for_each(|(name, content)| project.put(name, content));
    let before = tree(&project.root.join("q"));
    let sweep = project.sweep(&["--fix", "--yes"]).exits(1);
    assert_eq!(
        sweep.alarms(),
        [
            "lockfiles dead/a.lock",
            "lockfiles dead/b.lock/pid",
            "pidfiles dead/postmaster.pid",
            "statefiles dead/.t/x/job-status.json"
        ]
    );
    assert_eq!(
        (tree(&project.root.join("q")), &sweep.json()["unjudged"]),
        (before, &json!([project.root.join("q/lock.counts.txt")]))
    );
    sweep.advised_commands().iter().for_each(|command| drop(project.shell(command).exits(0)));
    assert!(!project.has("q/dead/a.lock") && !project.has("q/dead/b.lock"));
    project.shell("health sweep q/live").exits(0).says("Nothing was found\nLooked for");
    let own = project.shell("export HEALTH_DATA_DIR=$PWD/own; health workers register --id w >&2; ls own/workers/.lock >&2 && health sweep own --json");
    assert_eq!(own.exits(0).json()["unjudged"], json!([]));
}

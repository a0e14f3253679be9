//! A sweep against the real tools: alive, it raises no alarm and changes nothing. Killed, it finds what
//! is left, and after the fix or the advice the tool runs again.

use std::process::Command;

use crate::support::{Answer, Project, Started, source, tree, until};

const FIX: &[&str] = &["--fix", "--yes"];
const FREE: &[&str] = &["--fix", "--yes", "--free-space"];
const DAYS_AGO: i64 = 3 * 86_400;

fn python(project: &Project, script: &str) -> Command {
    let mut command = project.peer("python");
    let hang = "def hang(*_):\n  if not os.path.exists('ready'): open('ready', 'w').close(); time.sleep(600)";
    command.args(["-c", &format!("import os, time\n{hang}\n{script}")]);
    command
}

fn assert_left_alone(project: &Project) {
    let names = || tree(&project.root.join("q")).into_keys().collect::<Vec<_>>();
    let before = names();
    assert_eq!((project.sweep(FIX).exits(0).alarms(), names()), (vec![], before));
}

/// Starts the tool, and kills it once a sweep has left it alone, however old its files seem.
fn live_and_then_killed(project: &Project, tool: &mut Command) {
    let _live = Started::new(tool);
    until("the tool", || project.has("ready"));
    project.let_pass(DAYS_AGO);
    assert_left_alone(project);
}

fn git(project: &Project, script: &str) -> Command {
    let mut command = project.command("sh");
    command.args(["-ec", script]);
    for role in ["AUTHOR", "COMMITTER"] {
        command
            .env(format!("GIT_{role}_NAME"), "a")
            .env(format!("GIT_{role}_EMAIL"), "a@example.org");
    }
    command
}

#[test]
#[ignore = "needs git"]
fn git_in_a_subfolder_a_linked_work_tree_and_a_submodule() {
    let make = "git init -q lib; echo 1 >lib/file; git -C lib add file; git -C lib commit -qm 1
        git init -q q; cd q; mkdir deep; echo 1 >deep/file; git -c protocol.file.allow=always submodule -q add ../lib sub
        git add .; git commit -qm 1; git worktree add -q ../linked";
    for (folder, lock) in [
        ("q/deep", "index.lock"),
        ("linked/deep", "worktrees/linked/index.lock"),
        ("q/sub", "modules/sub/index.lock"),
    ] {
        let project = Project::new();
        Answer::of(&mut git(&project, make)).exits(0);
        let _editors = Started::new(&mut git(
            &project,
            "sleep 600 | git -C q -c core.quotepath=off cat-file --batch",
        ));
        let mut commit =
            git(&project, &format!("cd {folder}; echo 2 >file; git commit -a -e -m cat-file"));
        live_and_then_killed(&project, commit.env("GIT_EDITOR", "touch ~/ready; sleep 600; :"));

        let again = || {
            Answer::of(&mut git(
                &project,
                &format!("cd {folder}; git commit -qam 2; git status --short --ignored"),
            ))
        };
        again().exits(128).says("index.lock");
        assert_eq!(project.sweep(&[]).alarms(), [format!("git {lock}")]);
        project.sweep(FIX).exits(0);
        assert_eq!(again().exits(0).out, "");
    }
}

#[test]
#[ignore = "needs filelock"]
fn each_soft_lock_of_filelock() {
    for class in ["SoftFileLock", "SoftFileLease", "StrictSoftFileLock"] {
        let project = Project::new();
        project.put("data", "");
        let take = format!(
            "import filelock\nwith filelock.FileLock('q/plain.lock'), filelock.{class}('q/a.lock', timeout=0): hang()"
        );
        live_and_then_killed(&project, &mut python(&project, &take));
        let alarms = project.sweep(&[]).alarms();
        assert!(
            !alarms.is_empty() && alarms.iter().all(|alarm| alarm.starts_with("lockfiles a.lock")),
            "{class}: {alarms:?}"
        );
        project.sweep(FIX).exits(0);
        assert_eq!(project.has("q/a.lock"), class == "StrictSoftFileLock");
        Answer::of(&mut python(&project, &take)).exits(0);
        assert_left_alone(&project);
    }
}

#[test]
#[ignore = "needs huggingface_hub"]
fn a_download_from_a_hub() {
    let project = Project::new();
    let download = || {
        let mut command = project.peer("python");
        command.arg(source("testdata/peers/hub_download.py")).arg("q");
        command
    };
    live_and_then_killed(&project, &mut download());
    project.let_pass(3600);
    assert_eq!(project.sweep(FREE).exits(1).says(".incomplete").json()["freed_bytes"], 0);
    project.let_pass(DAYS_AGO);
    assert!(project.sweep(FREE).exits(0).json()["freed_bytes"].as_u64() > Some(1 << 20));
    Answer::of(&mut download()).exits(0).says("33554432 bytes, 0 warnings");
}

#[test]
#[ignore = "needs Luigi"]
fn a_luigi_task_with_a_file_and_a_folder() {
    let project = Project::new();
    let task = "import luigi
class Task(luigi.Task):
  def output(self): return luigi.LocalTarget('q/out')
  def run(self):
    with luigi.LocalTarget('q/file').open('w') as file, self.output().temporary_path() as folder:
      os.mkdir(folder); file.write('x'); file.flush()
      with open(folder + '/part', 'w'): hang()
assert luigi.build([Task()], local_scheduler=True)";
    live_and_then_killed(&project, &mut python(&project, task));
    assert_eq!(project.sweep(&[]).exits(1).alarms().len(), 2);
    project.shell(&project.sweep(FREE).exits(1).advised_commands()[0]).exits(0);
    Answer::of(&mut python(&project, task)).exits(0);
    assert_eq!(project.shell("ls -A q").out, "file\nout\n");
}

#[test]
#[ignore = "needs Chromium"]
fn a_chromium_profile() {
    let project = Project::new();
    let flags = [
        "--ozone-platform=headless",
        "--no-sandbox",
        "--no-first-run",
        "--disable-gpu",
        "--disable-background-networking",
    ];
    let start = || {
        let profile = format!("--user-data-dir={}/q", project.root.display());
        let no_network = "--host-resolver-rules=MAP * ~NOTFOUND";
        Started::new(project.command("chromium").env("TMPDIR", &project.root).args(flags).args([
            no_network,
            &profile,
            "about:blank",
        ]))
    };
    let lock = || std::fs::read_link(project.root.join("q/SingletonLock")).ok();
    let browser = start();
    until("the lock", || lock().is_some());
    let held = lock();
    assert_eq!((project.sweep(FIX).exits(0).alarms(), lock()), (vec![], held));
    drop(browser);
    assert_eq!(project.sweep(&[]).alarms(), ["chromium SingletonLock"]);
    project.sweep(FIX).exits(0);
    assert_eq!(lock(), None);
    let _browser = start();
    until("the new lock", || lock().is_some());
}

/// The rule runs in the driver itself, so no command line says snakemake.
fn snakemake_behind_a_wrapper(project: &Project, flags: &str) -> Command {
    let wait = "if not os.path.exists('../ready'): open('../ready', 'w').close(); time.sleep(600)";
    // Snakemake marks the output as incomplete only after the job has started. The name is `out` in base64.
    let until_marked = "while not os.path.exists('.snakemake/incomplete/b3V0'): time.sleep(0.05)";
    let wait = if flags.is_empty() { format!("{until_marked}\n    {wait}") } else { wait.into() };
    project.write("q/flow.smk", format!("import os, time\nrule one:\n  output: 'out'\n  run:\n    open('out', 'w').close()\n    {wait}\n"));
    python(
        project,
        &format!(
            "os.chdir('q')\nfrom snakemake.cli import main\nmain('-s flow.smk --cores 1 --force-use-threads {flags}'.split())"
        ),
    )
}

#[test]
#[ignore = "needs Snakemake"]
fn snakemake_with_its_locks_in_files() {
    let project = Project::new();
    live_and_then_killed(&project, &mut snakemake_behind_a_wrapper(&project, ""));
    let again = || Answer::of(&mut snakemake_behind_a_wrapper(&project, "--rerun-incomplete"));
    again().exits(1).says("cannot be locked");
    project
        .sweep(FIX)
        .exits(2)
        .advised_commands()
        .iter()
        .for_each(|command| drop(project.shell(command).exits(0)));
    again().exits(0);
    assert_left_alone(&project);
}

#[test]
#[ignore = "needs Snakemake"]
fn snakemake_with_its_locks_in_a_database() {
    let (project, backend) = (Project::new(), "--persistence-backend db");
    live_and_then_killed(&project, &mut snakemake_behind_a_wrapper(&project, backend));
    let count = || project.shell(&project.sweep(FIX).exits(5).advised_commands()[0]).exits(0).out;
    assert_eq!(count(), "1\n");
    for flag in ["--unlock", "--rerun-incomplete"] {
        Answer::of(&mut snakemake_behind_a_wrapper(&project, &format!("{backend} {flag}")))
            .exits(0);
    }
    assert_eq!(count(), "0\n");
}

//! A doctor in a pid namespace of its own, which sees no other process. These need root.

use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::keep::{Keeper, fresh};
use crate::support::*;

/// `line` runs below a pid 1 that is younger than the project.
fn sandboxed(project: &Project, line: &str) -> Command {
    // The start of a process is known to a second or two.
    until_new_processes_are_younger_than(&project.root);
    let mut command = project.command("unshare");
    command.args(["-pf", "--kill-child", "--mount-proc", "sh", "-c", &format!("{line}; exit $?")]);
    command
}

fn keeper(project: &Project, think: &str) -> Keeper {
    let line =
        "health keep demo --yes --workers 2 --skip disk --interval 200ms --plugin-root $PLUGIN";
    let mut command = sandboxed(project, line);
    Keeper(Started::new(command.env("PLUGIN", source("testdata/pipeline")).env("SIM_THINK", think)))
}

/// The processes below `pid`, by their pids out here.
fn descendants(pid: u32) -> Vec<u32> {
    let tasks = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists = tasks.filter_map(|task| std::fs::read_to_string(task.path().join("children")).ok());
    let lists = lists.collect::<Vec<_>>().join(" ");
    let children = lists.split_whitespace().map(|child| child.parse().unwrap());
    children.flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}

#[test]
#[ignore = "needs root"]
fn it_takes_no_topic_from_workers_outside_and_names_the_flag_once() {
    let project = Project::new();
    let run = project.run("demo");
    let workers = [run.busy_worker(&[]), run.busy_worker(&[])];
    let call =
        |line: &str| Answer::of(&mut sandboxed(&project, &format!("health {line} --skip disk")));
    call("demo --fix --yes");
    let answer = call("recover demo --yes --json");
    assert_eq!((run.topics("in-progress").len(), answer.outcomes().len()), (2, 0));
    assert_eq!(answer.out.matches("--no-shared").count(), 1, "{}", answer.out);
    let mut commands =
        answer.findings().into_iter().map(|finding| finding["repair"]["command"].clone());
    assert!(!answer.json()["next"].to_string().contains("--no-shared"));
    assert!(commands.all(|command| !command.to_string().contains("--no-shared")));

    drop(workers);
    call("recover demo --yes --no-shared").exits(0);
    assert_eq!(run.topics("pending").len(), 2);
}

#[test]
#[ignore = "needs root"]
fn the_configuration_can_say_that_every_worker_runs_here() {
    let project = Project::new();
    let run = project.run("demo");
    drop(run.busy_worker(&[]));
    project.write("health.yaml", "version: 1\nshared: false");
    Answer::of(&mut sandboxed(
        &project,
        "health recover demo --yes --skip disk --config health.yaml",
    ))
    .exits(0);
    assert_eq!(run.topics("in-progress"), [""; 0]);
}

#[test]
#[ignore = "needs root"]
fn heal_and_a_sweep_leave_the_files_of_live_holders() {
    let project = Project::new();
    let (run, holder) = (project.run("demo"), Started::new(project.command("sleep").arg("600")));
    run.write(format!("{STATE_LOCK}/holder.pid"), holder.pid().to_string());
    run.lock(STATE_LOCK, 60);
    project.put("daemon.pid", holder.pid().to_string());
    Answer::of(&mut sandboxed(&project, "health heal demo; health sweep q --fix --yes")).exits(5);
    assert!(run.has(STATE_LOCK) && project.has("q/daemon.pid"));
}

#[test]
#[ignore = "needs root"]
fn a_run_that_was_made_in_the_namespace_needs_no_flag_unless_it_is_on_a_volume() {
    for (mount, is_repaired) in
        [(":", true), ("mount -t tmpfs own here", true), ("mount --bind volume here", false)]
    {
        let project = Project::new();
        drop(project.run("demo").busy_worker(&[]));
        let line = format!(
            "mkdir here volume; {mount}; sleep 3; cp -r .planning/ultra-analyzer/demo here/copy
            health recover here/copy --yes --skip disk --json"
        );
        let answer = Answer::of(&mut sandboxed(&project, &line));
        assert_eq!(answer.outcomes() == ["applied"], is_repaired, "{mount}: {}", answer.out);
    }
}

#[test]
#[ignore = "needs root"]
fn a_keeper_repairs_at_once_after_its_own_workers_and_only_after_those() {
    let project = Project::new();
    let run = fresh(&project, 3);
    let _outside = run.busy_worker(&[]);
    let theirs = run.topics("in-progress");
    let keeper = keeper(&project, "120");
    until("two more claims", || run.state()["counters"]["topics_in_progress"] == 3);
    let before = run.topics("in-progress");
    // It looks at its children every second.
    std::thread::sleep(std::time::Duration::from_secs(2));
    let is_health = |pid: &u32| {
        std::fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"health\n")
    };
    let doctor = descendants(keeper.0.pid()).into_iter().find(is_health).unwrap();
    for pid in descendants(doctor) {
        let _ = kill(Pid::from_raw(pid as i32), Signal::SIGKILL);
    }
    let left = || {
        Vec::from_iter(run.topics("in-progress").into_iter().filter(|name| before.contains(name)))
    };
    until("its repairs", || left().len() < 2);
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!(left(), theirs);
    keeper.0.signal_group(Signal::SIGKILL);
}

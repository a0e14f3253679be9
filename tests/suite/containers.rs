//! Workers in containers and behind mounts, a stepped clock, other users, and a mount that hangs.
//! These need root. Every mount is made in a private namespace, and the real clock is never changed.

use std::fs;
use std::process::Command;

use crate::support::*;

const TOPIC: &str = "T004__p2__seat-growth.md";
const CONTAINER: [&str; 4] = ["-mpf", "--mount-proc", "bash", "-c"];

/// Starts `script` in a container, with the run in `$RUN` and the simulator's launcher in `$LAUNCHER`.
fn in_container(run: &Run<'_>, script: &str) -> Started {
    let mut command = run.project.command("unshare");
    command.args(CONTAINER).arg(script).env("RUN", &run.path).env("SIM_THINK", "120");
    Started::new(command.env("LAUNCHER", source("testdata/pipeline/bin/launch-terminal.sh")))
}

fn until_it_thinks(run: &Run<'_>, worker: &Started) {
    until("its claim", || !run.topics("in-progress").is_empty() && !run.has(CLAIM_LOCK));
    until("its agent", || worker.group().iter().any(|(name, _)| name == "sleep"));
}

#[test]
#[ignore = "needs root"]
fn a_worker_that_has_the_run_at_another_path_keeps_its_topic() {
    for way in [
        "mkdir data; mount --bind $RUN data; bash $LAUNCHER $PWD/data; :",
        "mkdir 'my data'; mount --bind $RUN/.. 'my data'; ln -s \"$PWD/my data/demo\" link; SIM_AGENT=fails bash $LAUNCHER link; :",
        "mkdir -p root; mount --rbind / root; mount --bind $RUN root/mnt; chroot root bash $LAUNCHER /mnt; :",
    ] {
        let project = Project::new();
        let run = project.run("demo");
        let worker = in_container(&run, way);
        until_it_thinks(&run, &worker);
        let report = run.fix(&[]).exits(0);
        assert_eq!((report.outcomes(), &report.json()["workers"]), (vec![], &1.into()), "{way}");
        drop(worker);
        assert_eq!(run.fix(&[]).exits(0).outcomes(), ["applied"], "{way}");
    }
}

#[test]
#[ignore = "needs root"]
fn the_same_path_in_a_container_may_be_another_run() {
    let project = Project::new();
    let (run, other) = (project.run("demo"), project.run("other"));
    run.claim(TOPIC);
    let worker = in_container(&run, "mount --bind $RUN/../other $RUN; bash $LAUNCHER $RUN; :");
    until_it_thinks(&other, &worker);
    run.health(&[]).exits(1).says("orphaned topic");
    other.health(&[]).exits(0);
}

#[test]
#[ignore = "needs root"]
fn an_inner_pid_counts_only_for_a_process_that_can_reach_the_file() {
    for (then, is_kept) in
        [("cd $RUN", true), ("cd /", true), ("cd /; mount -t tmpfs none $HOME", false)]
    {
        let project = Project::new();
        let run = project.run("demo");
        run.lock(STATE_LOCK, 0);
        let hold = format!("sh -c 'echo $$ >$RUN/{STATE_LOCK}/holder.pid; {then}; sleep 600; :'");
        let holder = in_container(
            &run,
            &format!("echo {} >/proc/sys/kernel/ns_last_pid; cd /; {hold}; :", dead_pid() - 1),
        );
        until("the holder", || holder.group().iter().any(|(name, _)| name == "sleep"));
        run.lock(STATE_LOCK, 60);
        project.health(&["heal"]).exits(0);
        assert_eq!(run.has(STATE_LOCK), is_kept, "{then}");
    }
}

#[test]
#[ignore = "needs root"]
fn a_worker_that_registered_in_a_container_is_traced_from_the_host() {
    let project = Project::new();
    let run = project.run("demo");
    run.claim(TOPIC);
    let worker = in_container(
        &run,
        "health workers register --run $RUN --id w --task T004 --pid $$ --interval 1ms; sleep 600; :",
    );
    until("its record", || worker.group().iter().any(|(name, _)| name == "sleep"));
    assert_eq!(run.fix(&["--orphan-after", "0s"]).outcomes(), [""; 0]);
    drop(worker);
    let answer = run.fix(&[]);
    assert_eq!(answer.outcomes(), ["applied"], "{}", answer.out);
}

/// The time of the boot reads as the kernel gives it after a step of the clock.
fn after_a_step(run: &Run<'_>, seconds: i64, command: &Command) -> Answer {
    let script = format!(
        "awk '$1 == \"btime\" {{ $2 = sprintf(\"%.0f\", $2 + {seconds}) }} 1' /proc/stat >stat && mount --bind stat /proc/stat && exec \"$@\""
    );
    run.wrapped(&["unshare", "-m", "sh", "-c", &script, "sh"], command)
}

#[test]
#[ignore = "needs root"]
fn a_step_of_the_clock_takes_nothing_and_starts_nothing_twice() {
    let project = Project::new();
    let (run, other) = (project.run("demo"), project.run("other"));
    let _backing_off = other.busy_worker(&[("SIM_AGENT", "fails")]);
    run.claim(TOPIC);
    let exec = "workers exec --run demo --id w --task T004 --restart -- sh -c";
    let worker = Started::new(
        project.command(HEALTH).args(exec.split(' ')).arg("printf . >>starts; sleep 600"),
    );
    let holder = Started::new(project.command("sleep").arg("600").current_dir(&run.path));
    run.write(format!("{STATE_LOCK}/holder.pid"), holder.pid().to_string());
    run.lock(STATE_LOCK, 60);
    until("the command", || worker.group().iter().any(|(name, _)| name == "sleep"));
    for seconds in [5, -5, 3600] {
        for run in [&run, &other] {
            assert_eq!(
                after_a_step(run, seconds, &run.command(&["--fix", "--yes"])).exits(0).outcomes(),
                [""; 0]
            );
        }
        after_a_step(
            &run,
            seconds,
            project.command(HEALTH).args(["workers", "--run", "demo", "--kill-stuck", "--yes"]),
        )
        .exits(0);
    }
    assert_eq!(fs::read(project.root.join("starts")).unwrap(), b".");
}

/// Runs `line` as another user, with a copy of the binary that they can reach.
fn as_user(project: &Project, user: u32, line: &str) -> Answer {
    let prepare = format!("chmod 755 . && {{ test -e health || cp {HEALTH} health; }}");
    Answer::of(project.command("sh").args(["-c", &prepare])).exits(0);
    let ids = [format!("--reuid={user}"), "--regid=4321".to_owned(), "--clear-groups".to_owned()];
    Answer::of(project.command("setpriv").args(ids).args(["sh", "-c", line]))
}

fn in_run(run: &Run<'_>, line: &str) {
    Answer::of(run.project.command("sh").args(["-c", line]).current_dir(&run.path)).exits(0);
}

#[test]
#[ignore = "needs root"]
fn a_user_who_cannot_see_into_a_container_still_raises_no_alarm() {
    let project = Project::alone();
    let run = project.run("demo");
    let worker = in_container(
        &run,
        "mkdir data; mount --bind $RUN data; SIM_AGENT=fails bash $LAUNCHER data; :",
    );
    until_it_thinks(&run, &worker);
    in_run(&run, "chmod -R a+rX .");
    as_user(&project, 1234, "./health demo --skip disk").exits(0);
}

#[test]
#[ignore = "needs root"]
#[cfg(feature = "network")]
fn serve_shows_no_detail_to_another_user() {
    let project = Project::new();
    project.run("demo");
    let (_server, url) = crate::serve::serve(&project, &[]);
    for (user, path, status) in
        [(0, "health/runs", "200"), (1234, "health/runs", "403"), (1234, "live", "200")]
    {
        let address = url.trim_start_matches("http://").replace(':', "/");
        let ask = format!(
            r#"bash -c 'exec 3<>/dev/tcp/{}; printf "GET /{path} HTTP/1.0\r\nHost: localhost\r\n\r\n" >&3; head -n1 <&3'"#,
            address.trim_end_matches('/')
        );
        as_user(&project, user, &ask).says(status);
    }
}

#[test]
#[ignore = "needs root"]
fn no_item_moves_if_the_state_file_cannot_be_replaced() {
    let project = Project::alone();
    let run = project.run("demo");
    run.claim(TOPIC);
    in_run(&run, "chown -R 1234:4321 . && chown 0:0 state.json");
    let before = pipeline_tree(&run.path);
    as_user(&project, 1234, "./health demo --fix --yes --skip disk")
        .exits(1)
        .says("cannot keep its owner");
    assert_eq!(pipeline_tree(&run.path), before);
}

#[test]
#[ignore = "needs root"]
fn a_colleagues_repair_does_not_lock_out_the_owner() {
    let project = Project::alone();
    let run = project.run("demo").wrecked();
    in_run(&run, "chown -R 1234:4321 . && chmod -R g+w . && chmod g-w topics/.claim.lock.d");
    as_user(&project, 1235, "umask 077; ./health heal demo").exits(0);
    as_user(&project, 1234, "./health demo --fix --yes --skip disk && ./health undo demo --list")
        .exits(0)
        .says("remove topics/.claim.lock.d");
}

#[test]
#[ignore = "needs root"]
fn all_names_a_folder_that_it_cannot_enter() {
    let project = Project::new();
    project.run("demo");
    Answer::of(project.command("mkdir").args(["-m", "700", "private", "lost+found"])).exits(0);
    let answer = as_user(&project, 1234, "./health --all --skip disk")
        .exits(5)
        .says("private cannot be read");
    assert!(!answer.out.contains("lost+found"));
}

/// Runs `script` where each of `folders` is a FUSE filesystem whose daemon never answers.
fn with_hung_mounts(project: &Project, folders: &[&str], script: &str) -> Command {
    let mount = |(number, folder): (u8, &&str)| {
        format!(
            "mkdir -p {folder}; exec {number}<>/dev/fuse; mount -ic -t fuse -o fd={number},rootmode=40000,user_id=0,group_id=0 hung $PWD/{folder}; "
        )
    };
    let mounts: String = (3..).zip(folders).map(mount).collect();
    let mut command = project.command("unshare");
    command.args(["-m", "bash", "-ec", &format!("{mounts}{script}")]);
    command
}

#[test]
#[ignore = "needs root and FUSE"]
fn another_processs_arguments_do_not_lead_onto_a_hung_mount() {
    let project = Project::new();
    project.run("demo").claim(TOPIC);
    project.write("launch-terminal.sh", "sleep 600; :");
    // A call that went there would take its 20 s, and be ended.
    let script = format!(
        "ln -s hung link; bash launch-terminal.sh hung/run link/run $PWD/hung/topics/in-progress/{TOPIC} >/dev/null 2>&1 &
        until pgrep -P $! sleep; do sleep 0.01; done; trap 'pkill -P $!' EXIT
        timeout 15 health workers; timeout 15 health demo --fix --yes --skip disk"
    );
    Answer::of(&mut with_hung_mounts(&project, &["hung", ".planning/ultra-analyzer-2"], &script))
        .exits(0)
        .says("[applied]");
}

#[test]
#[ignore = "needs root and FUSE"]
fn a_hung_mount_is_unknown_and_the_rest_are_reported() {
    let project = Project::new();
    project.run("demo");
    project.run("half");
    let folders = [".planning/ultra-analyzer/hung", ".planning/ultra-analyzer/half/topics"];
    let script =
        "for run in hung half demo; do (health $run --json --skip disk >$run.json || :) & done
        health --all --json --skip disk >all.json || echo exit $?; wait";
    Answer::of(&mut with_hung_mounts(&project, &folders, script)).exits(0).says("exit 5");
    let read = |name: &str| {
        serde_json::from_slice::<serde_json::Value>(&fs::read(project.root.join(name)).unwrap())
            .unwrap()
    };
    assert_eq!(
        ["demo.json", "half.json", "hung.json"].map(|name| read(name)["status"].clone()),
        ["healthy", "unknown", "unknown"]
    );
    let all = read("all.json");
    let runs = all["runs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|run| format!("{} {}", run["run"], run["status"]).replace('"', ""));
    assert_eq!(runs.collect::<Vec<_>>(), ["demo healthy", "half unknown", "hung unknown"]);
}

#[test]
#[ignore = "needs root and FUSE"]
#[cfg(feature = "network")]
fn serve_goes_on_beside_a_hung_mount() {
    let (project, port) = (Project::new(), web::free_port());
    let run = project.run("demo");
    let serve = format!("health serve --skip disk --interval 100ms --listen 127.0.0.1:{port}");
    let _server = Started::new(&mut with_hung_mounts(&project, &["hung"], &serve));
    let runs = || web::request("GET", &format!("http://127.0.0.1:{port}/health/runs"), "");
    until("a first snapshot", || {
        runs().contains("a mount may hang") && runs().contains("\"healthy\"")
    });
    run.shift("topics_done", 1);
    until("a later one", || runs().contains("broken-sum"));
}

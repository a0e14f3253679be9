//! The doctor under injected faults, on a small disk, and among hidden processes.
//! These need strace, unshare and root.

use std::os::unix::fs::MetadataExt;

use crate::support::*;

/// Injects `fault` into the first matching call of a doctor, then the second, until one is spared.
fn at_each_call(
    calls: &str,
    fault: &str,
    arguments: &[&str],
    prepare: fn(&Run<'_>),
    verify: fn(&Run<'_>),
) {
    for step in 1.. {
        let project = Project::new();
        let run = project.run("demo").wrecked();
        prepare(&run);
        let (ids, inject) = (run.ids(), format!("inject={calls}:{fault}:when={step}"));
        let strace =
            ["strace", "-f", "-o", "trace", "-e", &format!("trace={calls}"), "-e", &inject];
        let answer = run.wrapped(&strace, project.command(HEALTH).args(arguments));
        println!("{inject}: {}", answer.err);
        assert!(!answer.err.contains("panicked"));
        assert_eq!(run.ids(), ids, "{inject}");
        verify(&run);
        assert_eq!(run.ids(), ids, "{inject}");
        let trace = std::fs::read_to_string(project.root.join("trace")).unwrap();
        if !trace.contains("INJECTED") && !trace.contains("killed by SIGKILL") {
            return assert!(step > 1, "{inject} was never injected");
        }
    }
}

/// strace counts each system call on its own, so each is named on its own.
const CHANGING_CALLS: [&str; 6] =
    ["/^mkdir", "renameat2", "/^rename(at)?$", "write", "fsync", "unlinkat"];
const FIX: &[&str] = &["demo", "--fix", "--yes", "--quiet", "--skip", "disk"];

/// With no help: the locks of the killed doctor are not aged.
fn the_next_fix_completes_it(run: &Run<'_>) {
    assert_eq!(run.state()["status"], "running");
    run.fix(&[]).exits(0);
    run.assert_counters_true();
    assert!(run.topics("in-progress").is_empty() && !run.has(STATE_LOCK) && !run.has(CLAIM_LOCK));
    assert_eq!(run.topics("pending").concat().matches("retry").count(), 1);
}

#[test]
#[ignore = "needs strace"]
fn a_fix_that_is_killed_at_any_change_loses_nothing() {
    for calls in CHANGING_CALLS {
        at_each_call(calls, "signal=KILL", FIX, |_| (), the_next_fix_completes_it);
    }
}

#[test]
#[ignore = "needs strace"]
fn a_fix_whose_write_fails_loses_nothing() {
    for calls in CHANGING_CALLS {
        at_each_call(calls, "error=ENOSPC", FIX, |_| (), the_next_fix_completes_it);
    }
}

#[test]
#[ignore = "needs strace"]
fn a_fix_that_is_terminated_leaves_no_lock_or_draft_of_its_own() {
    let verify: fn(&Run<'_>) = |run| {
        assert!(
            !run.has(&format!("{STATE_LOCK}/holder.doctor"))
                && !run.has(&format!("{CLAIM_LOCK}/holder.doctor"))
        );
        let own = std::fs::read_dir(run.path.join(".health")).unwrap();
        assert!(
            own.map(|entry| entry.unwrap().file_name())
                .all(|name| name == "journal" || name == ".gitignore")
        );
        the_next_fix_completes_it(run);
    };
    for step in 1..=20 {
        let project = Project::new();
        let run = project.run("demo").wrecked();
        let strace =
            ["strace", "-o", "/dev/null", "-e", &format!("inject=fsync:signal=TERM:when={step}")];
        let answer = run.wrapped(&strace, &run.command(&["--fix", "--yes"])).exits(143);
        let applied = answer.outcomes().iter().filter(|outcome| *outcome == "applied").count();
        assert!(
            applied >= [STATE_LOCK, CLAIM_LOCK].iter().filter(|lock| !run.has(lock)).count().max(1),
            "{}",
            answer.out
        );
        verify(&run);
    }
}

#[test]
#[ignore = "needs strace"]
fn an_undo_or_a_restore_that_is_killed_can_be_run_again() {
    for calls in CHANGING_CALLS {
        let undone: fn(&Run<'_>) = |run| {
            run.project.health(&["undo", "--yes"]).exits(0);
            assert_eq!(
                (run.topics("in-progress").len(), &run.state()["counters"]["topics_done"]),
                (1, &1.into())
            );
        };
        at_each_call(calls, "signal=KILL", &["undo", "--yes"], |run| drop(run.fix(&[])), undone);
        let restored: fn(&Run<'_>) = |run| {
            run.project.health(&["restore", "--yes"]).exits(0);
            the_next_fix_completes_it(run);
        };
        at_each_call(
            calls,
            "signal=KILL",
            &["restore", "--yes"],
            |run| run.write("state.json", "{"),
            restored,
        );
    }
}

#[test]
#[ignore = "needs strace"]
fn repairs_work_where_a_rename_cannot_refuse_to_overwrite() {
    let project = Project::new();
    let run = project.run("demo").wrecked();
    let strace = ["strace", "-f", "-o", "/dev/null", "-e", "inject=renameat2:error=EINVAL"];
    run.wrapped(&strace, project.command(HEALTH).args(FIX)).exits(0);
    run.assert_counters_true();
    assert!(!run.has(STATE_LOCK) && !run.has(CLAIM_LOCK));
}

/// Runs `script` with a copy of the run as `small/demo`, on a tmpfs of its own.
fn on_small_disk(run: &Run<'_>, options: &str, script: &str) -> Answer {
    let script = format!(
        "mkdir -p small && mount -t tmpfs -o {options} none small && cp -a \"$0\" small/demo && cd small && {{ {script}; }}"
    );
    Answer::of(run.project.command("unshare").args(["-Urm", "sh", "-c", &script]).arg(&run.path))
}

const FILL_SPACE: &str = "cat /dev/zero >filler 2>/dev/null";
const FILL_INODES: &str = "n=0; while touch $n 2>/dev/null; do n=$((n + 1)); done";

#[test]
#[ignore = "needs unshare"]
fn the_disk_check_fires_on_space_and_on_inodes_and_not_with_room() {
    let project = Project::new();
    let run = project.run("demo");
    on_small_disk(&run, "size=4m", "health demo").exits(0).says("✓ enough disk space");
    on_small_disk(&run, "size=4m", &format!("{FILL_SPACE}; health demo --fix"))
        .exits(1)
        .says("of the space");
    on_small_disk(&run, "nr_inodes=60", &format!("{FILL_INODES}; health demo"))
        .exits(1)
        .says("of the inodes");
}

#[test]
#[ignore = "needs unshare"]
fn on_a_full_disk_locks_go_and_the_state_stays_whole() {
    let project = Project::new();
    let run = project.run("demo").wrecked();
    for (options, fill) in [("size=4m", FILL_SPACE), ("nr_inodes=60", FILL_INODES)] {
        let script = format!(
            "{fill}; health heal demo || exit 91; ls -d demo/*lock.d demo/topics/.claim.lock.d 2>/dev/null | grep . && exit 92; \
             {fill}; health demo --fix --yes; code=$?; cmp demo/state.json \"$0/state.json\" || exit 93; exit $code"
        );
        on_small_disk(&run, options, &script).exits(12).says("[failed]");
    }
}

#[test]
#[ignore = "needs unshare"]
fn a_read_only_run_can_be_diagnosed() {
    let project = Project::new();
    let run = project.run("demo").wrecked();
    on_small_disk(&run, "size=4m", "mount -o remount,ro,bind $PWD && health demo")
        .exits(12)
        .says("stale lock");
}

#[test]
#[ignore = "needs unshare"]
fn a_pid_whose_process_started_after_it_was_written_has_been_reused() {
    let project = Project::new();
    let run = project.run("demo");
    run.write(format!("{STATE_LOCK}/holder.pid"), "500");
    run.lock(STATE_LOCK, 120);
    let script = "sleep 4; echo 499 >/proc/sys/kernel/ns_last_pid; sleep 600 & [ $! = 500 ] && \"$0\" \"$@\"";
    run.wrapped(
        &["unshare", "-Urpf", "--mount-proc", "sh", "-c", script],
        &run.command(&["--no-shared"]),
    )
    .exits(1)
    .says("has been reused");
}

#[test]
#[ignore = "needs root"]
fn a_fix_by_root_keeps_the_owner_and_an_unreadable_queue_is_not_empty() {
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::process::CommandExt;
    const NOBODY: u32 = 65534;
    let project = Project::new();
    let run = project.run("demo").wrecked();
    Answer::of(project.command("chown").args(["-R", "65534:65534", "."])).exits(0);
    run.fix(&[]).exits(0);
    for path in ["state.json", ".health", ".health/journal/000001/changes.jsonl"] {
        assert_eq!(run.path.join(path).metadata().unwrap().uid(), NOBODY, "{path}");
    }
    std::fs::set_permissions(run.path.join("topics/done"), std::fs::Permissions::from_mode(0o000))
        .unwrap();
    Answer::of(project.command("cp").args([HEALTH, "health"])).exits(0);
    let answer = Answer::of(
        project.command("./health").args(["--fix", "--yes", "--json"]).uid(NOBODY).gid(NOBODY),
    );
    assert_eq!(
        answer.exits(2).says("topics/done cannot be read: Permission denied").outcomes(),
        [""; 0]
    );
}

#[test]
#[ignore = "needs strace"]
fn an_item_goes_back_if_the_state_file_cannot_follow_it() {
    let project = Project::new();
    let run = project.run("demo");
    run.claim("T004__p2__seat-growth.md");
    let before = pipeline_tree(&run.path);
    let strace =
        ["strace", "-f", "-o", "/dev/null", "-e", "inject=/^rename(at)?$:error=EPERM:when=1"];
    assert_eq!(
        run.wrapped(&strace, &run.command(&["--fix", "--yes"])).exits(1).outcomes(),
        ["failed"]
    );
    assert_eq!(pipeline_tree(&run.path), before);
    project.health(&["undo", "--list"]).says("The journal is empty");
}

#[test]
#[ignore = "needs strace"]
fn a_retry_that_is_killed_and_run_again_leaves_true_counters() {
    const RETRY: &[&str] = &["retry", "demo", "--yes"];
    let prepare: fn(&Run<'_>) = |run| {
        run.fix(&[]).exits(0);
        run.fail(2, "transient-error");
    };
    for calls in CHANGING_CALLS {
        at_each_call(calls, "signal=KILL", RETRY, prepare, |run| {
            run.project.health(RETRY).exits(0);
            assert_eq!(run.topics("failed"), [""; 0]);
            run.assert_counters_true();
        });
    }
}

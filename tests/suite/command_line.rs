//! Finding the run, flags, streams, signals and the countdown.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use nix::sys::signal::Signal;

use crate::support::*;

#[test]
fn a_run_is_found_by_name_by_path_from_inside_and_by_being_alone() {
    let project = Project::new();
    let run = project.run("demo");
    project.run("_explore-drafts");
    fs::create_dir(project.root.join("demo")).unwrap();
    fs::write(project.root.join("state.json"), "not a run's").unwrap();
    let path = run.path.to_str().unwrap();
    for (arguments, folder) in [
        (&[][..], project.root.clone()),
        (&["demo"], project.root.clone()),
        (&["check", "demo"], project.root.join("demo")),
        (&[path], "/".into()),
        (&[], run.path.join("topics/done")),
    ] {
        let answer =
            Answer::of(project.command(HEALTH).args(arguments).arg("--json").current_dir(folder));
        assert_eq!(answer.json()["path"], path, "{arguments:?}");
    }
}

#[test]
fn an_unclear_run_or_bad_usage_is_exit_4() {
    let project = Project::new();
    project.health(&[]).exits(4).says("give the path");
    project.run("alpha");
    project.run("beta");
    project.health(&[]).exits(4).says("alpha, beta");
    project.health(&["gamma"]).exits(4).says("alpha, beta");
    project.health(&[".planning"]).exits(4).says("has no layout yet");
    project.health(&["alpha", "--no-such-flag"]).exits(4);
    project.health(&["alpha", "--orphan-after", "10"]).exits(4).says("30s");
    project.health(&["alpha", "--only", "lokcs"]).exits(4).says("did you mean `locks`");
    project.health(&["explain", "orfans"]).exits(4).says("orphans");
    project.health(&["explain", "locks"]).exits(0).says("Why it matters");
}

#[test]
fn exit_12_shows_the_counters_and_survives_a_closed_stdout() {
    let project = Project::new();
    let run = project.run("demo").wrecked();
    let quiet = project.health(&["demo", "--quiet"]).exits(12);
    assert_eq!(quiet.out, "");
    assert_eq!(
        quiet.err,
        format!("[health] CRITICAL: counter-sum invariant broken\n{:#}\n", run.state()["counters"])
    );
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    Answer::of(run.command(&[]).stderr(writer.try_clone().unwrap()).stdout(writer)).exits(12);
}

#[test]
fn fail_on_critical_changes_the_code_and_not_the_status() {
    let project = Project::new();
    let run = project.run("demo");
    run.shift("findings_passed", 1);
    assert_eq!(run.health(&["--fail-on", "critical"]).exits(0).json()["status"], "degraded");
}

#[test]
fn a_dry_run_plans_in_order_and_writes_nothing() {
    let project = Project::new();
    let run = project.run("demo").wrecked();
    let before = tree(&run.path);
    let report = run.fix(&["--dry-run"]).exits(12).json();
    let plan: Vec<&str> = report["repairs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| step["id"].as_str().unwrap())
        .collect();
    assert_eq!(
        plan,
        ["remove-lock", "remove-lock", "requeue-orphan", "set-draft-aside", "rebuild-counters"]
    );
    assert!(tree(&run.path) == before && !run.has(".health"));
}

#[test]
fn printed_commands_can_be_pasted_whatever_the_run_is_called() {
    for name in ["it's \"my\" $run", "heal", "-x"] {
        let project = Project::new();
        let run = project.run(name).wrecked();
        backdate(&run.path.join("topics/in-progress/T004__p2__seat-growth.md"), 60);
        let diagnose = || {
            project.health(&[
                run.path.to_str().unwrap(),
                "--json",
                "--skip",
                "disk",
                "--orphan-after",
                "0s",
            ])
        };
        for finding in
            diagnose().findings().iter().filter(|finding| finding["repair"]["auto"] == true)
        {
            let command = format!("{} --yes", finding["repair"]["command"].as_str().unwrap());
            Answer::of(project.command("sh").args(["-c", &command]));
        }
        diagnose().exits(0);
    }
}

#[test]
fn the_command_for_a_broken_sum_also_clears_the_lock_in_its_way() {
    let project = Project::new();
    let run = project.run("demo").wrecked();
    let command = run.health(&[]).check("invariant")["findings"][0]["repair"]["command"].clone();
    Answer::of(project.command("sh").args(["-c", &format!("{} --yes", command.as_str().unwrap())]))
        .exits(0);
}

#[test]
fn heal_removes_stale_locks_and_nothing_else() {
    let project = Project::new();
    let run = project.run("demo").wrecked();
    let mut expected = pipeline_tree(&run.path);
    expected.retain(|path, _| !path.to_str().unwrap().contains("lock.d"));
    project.health(&["heal"]).exits(0).says("remove state.json.lock.d");
    assert_eq!(pipeline_tree(&run.path), expected);
    run.lock(STATE_LOCK, -3600);
    project.health(&["heal"]).exits(1).says("clock skew");
}

#[test]
fn a_rebuild_keeps_the_mode_and_every_other_byte() {
    let project = Project::new();
    let run = project.run("demo");
    let good = run
        .read("state.json")
        .replace("\"status\"", "\"big\": [1.10, 98765432109876543210987],\t\"status\"");
    let good = format!("\u{feff}{}", good.replace('\n', "\r\n"));
    run.write("state.json", good.replace("\"topics_done\": 2", "\"topics_done\": 200"));
    fs::set_permissions(run.path.join("state.json"), fs::Permissions::from_mode(0o640)).unwrap();
    run.fix(&[]).exits(0);
    assert_eq!(run.read("state.json"), good);
    assert_eq!(run.path.join("state.json").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn no_repair_writes_through_a_symlink() {
    for link in ["state.json", "run.log", ".health", "topics"] {
        let project = Project::new();
        let run = project.run("demo").wrecked();
        let outside = project.root.join("outside");
        fs::create_dir(&outside).unwrap();
        fs::create_dir(run.path.join(".health")).unwrap();
        fs::rename(run.path.join(link), outside.join(link)).unwrap();
        std::os::unix::fs::symlink(outside.join(link), run.path.join(link)).unwrap();
        let before = tree(&outside);
        assert!(!run.fix(&[]).outcomes().is_empty());
        assert_eq!(tree(&outside), before, "{link}");
        assert_eq!(fs::read_dir(outside.join(".health")).map_or(0, Iterator::count), 0);
        assert!(run.path.join(link).is_symlink());
    }
}

#[test]
fn a_heartbeat_is_found_behind_many_recent_lines() {
    let project = Project::new();
    let run = project.run("demo");
    run.claim("T004__p2__seat-growth.md");
    let noise = format!("{}\n", "chatter ".repeat(100)).repeat(2000);
    let log = |first: &str| {
        fs::write(run.path.join("run.log"), format!("{} {first}\n{noise}", jiff::Timestamp::now()))
            .unwrap()
    };
    log("working on T004");
    run.health(&[]).exits(0);
    log("working on T005");
    run.health(&[]).exits(1);
}

/// Starts a fix, and returns once it has shown its plan.
fn counting_down(run: &Run<'_>, stdin: impl Into<Stdio>) -> Started {
    let mut doctor = Started::keeping_streams(
        run.command(&["--fix"]).stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()),
    );
    let mut lines = BufReader::new(doctor.0.stderr.take().unwrap()).lines();
    assert!(lines.next().unwrap().unwrap().contains("will remove"));
    assert!(lines.next().unwrap().unwrap().contains("3 s"));
    doctor
}

#[test]
fn a_lock_that_was_taken_anew_during_the_countdown_is_kept() {
    let project = Project::new();
    let run = project.run("demo");
    run.lock(STATE_LOCK, 120);
    let mut doctor = counting_down(&run, Stdio::null());
    fs::remove_dir(run.path.join(STATE_LOCK)).unwrap();
    run.lock(STATE_LOCK, 0);
    assert_eq!(doctor.finish(), 0);
    assert!(
        std::io::read_to_string(doctor.0.stdout.take().unwrap()).unwrap().contains("not-needed")
    );
    assert!(run.has(STATE_LOCK));
}

#[test]
fn enter_goes_on_and_ctrl_c_aborts() {
    let project = Project::new();
    let run = project.run("demo");
    run.lock(STATE_LOCK, 120);
    let mut doctor = counting_down(&run, Stdio::null());
    doctor.signal(Signal::SIGINT);
    assert_eq!((doctor.finish(), run.has(STATE_LOCK)), (130, true));

    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut keyboard = fs::File::from(terminal.master);
    let mut doctor = counting_down(&run, terminal.slave);
    keyboard.write_all(b"\n").unwrap();
    assert_eq!((doctor.finish(), run.has(STATE_LOCK)), (0, false));
}

#[test]
fn a_hung_adapter_is_ended_with_its_children_at_the_limit_and_on_a_signal() {
    for (limit, signal, code) in [("2s", None, 2), ("10m", Some(Signal::SIGTERM), 143)] {
        let project = Project::new();
        let run = project.run("demo");
        let mut command = run.command(&["--smoke", "--smoke-timeout", limit]);
        // With job control on, the child leaves the adapter's process group.
        command.env("SIM_ADAPTER", "set -m; sleep 600 & echo $! >pid.tmp; mv pid.tmp pid; wait");
        let mut doctor =
            Started::new(command.env("CLAUDE_PLUGIN_ROOT", source("testdata/pipeline")));
        until("the adapter", || project.root.join("pid").exists());
        signal.into_iter().for_each(|signal| doctor.signal(signal));
        assert_eq!(doctor.finish(), code);
        let child = fs::read_to_string(project.root.join("pid")).unwrap().trim().parse().unwrap();
        until("its child to end", || !is_running(child));
    }
}

#[test]
fn the_smoke_test_runs_once_and_only_when_it_is_asked_for() {
    let project = Project::new();
    let run = project.run("demo").wrecked();
    project.write("smoke.yaml", "version: 1\nsmoke: true");
    for (arguments, calls) in [
        (&["--fix", "--yes", "--smoke"][..], 1),
        (&[], 0),
        (&["--plugin-root", source("testdata/pipeline").to_str().unwrap()], 0),
        (&["--smoke", "--skip", "connector"], 0),
        (&["--smoke", "--only", "env"], 0),
        (&["--config", "smoke.yaml"], 1),
        (&["--config", "smoke.yaml", "--no-smoke"], 0),
    ] {
        project.write("calls", "");
        let mut command = run.command(arguments);
        command.env("SIM_ADAPTER", "echo call >>calls; echo '[\"a\"]'");
        Answer::of(command.env("CLAUDE_PLUGIN_ROOT", source("testdata/pipeline"))).exits(0);
        assert_eq!(
            fs::read_to_string(project.root.join("calls")).unwrap().lines().count(),
            calls,
            "{arguments:?}"
        );
    }
}

#[test]
fn the_smoke_test_finds_the_installed_plugin() {
    let project = Project::new();
    let run = project.run("demo");
    run.health(&["--smoke"]).says("--plugin-root");
    project.write(".claude/plugins/cache/shop/ultra-analyzer/1.0/bin/adapter.sh", "echo '[\"a\"]'");
    assert_eq!(run.health(&[]).says("--smoke").check("connector")["status"], "skipped");
    assert_eq!(run.health(&["--smoke"]).check("connector")["status"], "pass");
}

#[test]
fn a_plan_says_that_its_counts_are_from_before_its_own_moves() {
    let project = Project::new();
    let run = project.run("demo");
    run.shift("topics_done", -1);
    run.fix(&["--dry-run"]).says("which now give: topics_done");
    run.claim("T004__p2__seat-growth.md");
    run.fix(&["--dry-run"]).says("before any orphan moves, they give: topics_done");
}

#[test]
fn the_short_help_fits_one_screen_and_names_each_command() {
    let project = Project::new();
    let short = project.health(&["-h"]).exits(0).out;
    assert!(short.lines().count() <= 24 && short.lines().all(|line| line.len() <= 80), "{short}");
    assert_eq!(short.lines().filter(|line| line.starts_with("  health ")).count(), 3);
    let long = project.health(&["--help"]).says("--smoke-timeout").out;
    let listed = long
        .split("About:")
        .next()
        .unwrap()
        .lines()
        .filter(|line| line.starts_with("  ") && !line.starts_with("   "));
    for name in
        listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "check")
    {
        assert!(short.contains(name), "{name}");
    }
}

//! No loss passes as success, and no other program's folder as a damaged run.

use std::fs;

use serde_json::json;

use crate::keep::{command, fresh};
use crate::support::*;

fn lose_a_topic(run: &Run<'_>) {
    fs::remove_file(run.path.join("topics/pending").join(&run.topics("pending")[0])).unwrap();
}

fn lose_a_result(run: &Run<'_>) {
    run.project.shell("cd .planning/*/demo; rm findings/T001* validation/findings/T001*").exits(0);
    run.shift("findings_passed", -1);
}

#[test]
fn topics_that_the_counters_agree_on_are_written_off_only_with_the_flag() {
    let project = Project::new();
    let run = project.run("demo");
    fs::remove_file(run.path.join("state/manifest.json")).unwrap();
    fs::remove_dir_all(run.path.join("topics/pending")).unwrap();
    let state = run.state();
    run.fix(&[]).exits(1).says("--accept-loss");
    project.health(&["recover", "demo", "--yes", "--skip", "disk"]).exits(1);
    let answer = run.health(&["--require", "finished", "--fail-on", "critical"]).exits(2);
    assert_ne!(answer.json()["run_state"], "finished");
    assert!(!answer.json()["next"].to_string().contains("--accept-loss"));
    assert_eq!(run.state(), state);

    run.fix(&["--accept-loss"]).exits(0);
    run.assert_counters_true();
    run.health(&["--require", "finished"]).exits(0);
}

#[test]
fn a_topic_that_the_manifest_counts_is_written_off_by_its_findings_command() {
    let project = Project::new();
    let run = project.run("demo");
    let manifest = run.read("state/manifest.json");
    lose_a_topic(&run);
    let answer = run.fix(&[]).exits(1);
    assert_eq!(run.read("state/manifest.json"), manifest);
    let command = answer.check("queue")["findings"][0]["repair"]["command"].clone();
    let line = format!("{} --yes --skip disk --json", command.as_str().unwrap());
    let answer = project.shell(&line).exits(0);
    assert_eq!(answer.outcomes(), ["applied", "applied"]);
    assert!(!answer.json().to_string().contains("--accept-loss"));
    assert_eq!(
        run.read("state/manifest.json"),
        manifest.replace('5', "5,\n  \"written_off\": \"T004\"")
    );
    run.assert_counters_true();
    project.health(&["undo", "--yes"]).exits(0);
    assert_eq!(run.read("state/manifest.json"), manifest);

    run.fix(&["--accept-loss"]).exits(0);
    lose_a_topic(&run);
    run.health(&[]).exits(1).says("1 topic of the 5 in state/manifest.json cannot be found: T005");
    run.fix(&["--accept-loss"]).exits(0);
    assert!(run.read("state/manifest.json").contains("T004 T005"));
    run.health(&["--require", "finished"]).exits(0);
}

#[test]
fn items_with_no_numbers_are_written_off_by_their_count_and_a_lost_queue_is_not() {
    let project = Project::new();
    project.set_layout(
        "queues: [{pending: jobs/todo, done: jobs/done, manifest: {file: made.json, count: n}}]",
    );
    project.put("made.json", r#"{"n": 3}"#);
    project.examine(&["--fix", "--yes", "--accept-loss"]);
    assert_eq!(project.get("made.json"), r#"{"n": 3}"#);
    project.put("jobs/done/apple", "");
    let answer = project.examine(&[]).exits(1);
    assert!(answer.findings()[0]["message"].as_str().unwrap().ends_with("cannot be found"));
    project.examine(&["--fix", "--yes", "--accept-loss"]).exits(0);
    assert_eq!(project.get("made.json"), r#"{"n": 1}"#);
}

#[test]
fn a_total_that_only_disagrees_with_its_parts_is_rebuilt() {
    let project = Project::new();
    let run = project.run("demo");
    run.shift("topics_total", 3);
    run.fix(&[]).exits(0);
    run.assert_counters_true();
}

#[test]
fn a_keeper_does_not_exit_0_after_a_topic_or_a_result_was_lost() {
    for (lose, words) in [(lose_a_topic as fn(&Run<'_>), "missing"), (lose_a_result, "no result")] {
        let project = Project::new();
        let run = fresh(&project, 0);
        lose(&run);
        Answer::of(&mut command(&run, "--workers 1")).exits(1).says(words);
        assert_eq!(run.topics("pending"), [""; 0]);
    }
}

#[test]
fn a_done_topic_with_no_result_is_a_failure_and_its_advice_retries_it() {
    let project = Project::new();
    let run = fresh(&project, 0);
    run.health(&["--require", "no-failures"]).exits(0);
    lose_a_result(&run);
    run.health(&["--require", "no-failures"]).exits(2);
    let findings = run.health(&[]).exits(0).findings();
    let note = findings.iter().find(|finding| finding["code"] == "done-without-finding").unwrap();
    project
        .shell(&note["repair"]["command"].as_str().unwrap().replace(" -- ", " --yes -- "))
        .exits(0);
    assert!(run.topics("pending")[0].starts_with("T001"));
    run.assert_counters_true();
    assert_ne!(project.health(&["retry", "demo", "T002", "--yes"]).code, 0);
    assert_eq!(run.topics("done").len(), 1);
}

#[test]
fn restore_takes_the_checkpoint_that_was_written_last() {
    for is_dated_inside in [true, false] {
        let project = Project::new();
        let run = project.run("demo");
        project.shell("rm -rf .planning/*/demo/checkpoints").exits(0);
        for (number, step) in [(9, "discover"), (10, "synthesize")] {
            let (mut state, path) = (run.state(), format!("checkpoints/checkpoint-{number}.json"));
            state["current_step"] = json!(step);
            // A copy of the run has mtimes in any order.
            let (hour, age) = if is_dated_inside { (number, number) } else { (1, 20 - number) };
            state["updated_at"] = json!(format!("2026-03-01T{hour:02}:00:00Z"));
            run.write(&path, state.to_string());
            backdate(&run.path.join(path), age * 3600);
        }
        run.write("state.json", "");
        project.health(&["restore", "demo", "--yes"]).says("checkpoint-10.json");
        assert_eq!(run.state()["current_step"], "synthesize");
    }
}

#[test]
fn all_names_a_run_that_is_a_symlink() {
    let project = Project::new();
    project.run("good");
    project.run("linked");
    let script =
        "mkdir work; mv .planning work; cd work/.planning/*; mv linked ~/disk; ln -s ~/disk linked";
    project.shell(script).exits(0);
    project.health(&["--all", "work", "--skip", "disk"]).exits(5).says("linked").says("good");
}

#[test]
fn another_programs_state_file_is_no_damaged_run() {
    let project = Project::new();
    project.put("state.json", json!({"jobs": [], "counters": {"started": 3}}).to_string());
    assert!(!project.health(&["./q"]).exits(4).err.contains("ultra_gates"));
    project.put("topics/pending/T001__p1__a.md", "");
    project.health(&["./q"]).says("ultra_gates");
}

#[test]
fn a_total_that_is_in_no_sum_shows_a_loss_too() {
    let project = Project::new();
    project.set_layout(
        "state: {file: n.json, counters: .}\nqueues: [{pending: todo, done: done}]\n\
         counters: [{name: total, files: [todo, done]}, {name: done, files: done}]\n\
         workers: [{name: worker, script: work.sh}]",
    );
    project.put("n.json", r#"{"total": 2, "done": 2}"#);
    project.put("done/a", "");
    project.mend().exits(1).says("--accept-loss");
    project.examine(&["--require", "finished"]).exits(2).says("1 item cannot be found");
    project.examine(&["--fix", "--yes", "--accept-loss", "--require", "finished"]).exits(0);
    assert_eq!(project.get("n.json"), r#"{"total": 1, "done": 1}"#);
}

#[test]
fn a_lock_into_which_items_were_moved_is_not_removed() {
    for items in ["*.csv", "*"] {
        let project = Project::new();
        project.set_layout(&format!(
            "queues: [{{items: '{items}', pending: in, done: done}}]\n\
             locks: [{{path: batch.lock, owner: {{pid_file: pid}}, repair: remove}}]"
        ));
        with_files(&project, &[("in/1.csv", ""), ("done/", "")]);
        std::thread::sleep(std::time::Duration::from_millis(30));
        with_files(&project, &[("batch.lock/pid", "{dead}")]);
        project.shell("mv q/in/1.csv q/batch.lock/").exits(0);
        project.let_pass(3600);
        assert_eq!(project.mend().exits(5).json()["run_state"], "unknown");
        project.shell("mv q/batch.lock/1.csv q/in/").exits(0);
        project.let_pass(3600);
        project.mend().exits(0);
        assert!(!project.has("q/batch.lock"));
    }
}

//! Queues whose stages are paths with `{id}`.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

const MARKERS: &str = r#"
queues: [{pending: "in/{id}.csv", in_progress: "in/{id}.lock", done: "out/{id}.txt", failed: "in/{id}.failed", stays: pending}]
locks: [{path: in/*.lock, owner: {pid_in_content: '(?<pid>\d+)'}, repair: remove}]
workers: [{name: w, script: ./w.sh}]
"#;

fn counts(answer: &Answer) -> Value {
    let progress = &answer.json()["progress"];
    json!(["pending", "in_progress", "done", "failed"].map(|stage| progress[stage].clone()))
}

fn health(project: &Project, line: &str) -> Answer {
    project.shell(&format!("health {line} ./q --layout layout.yaml --yes"))
}

#[test]
fn an_item_is_at_one_stage_whatever_files_it_has() {
    let project = Project::new();
    project.set_layout(MARKERS);
    let live = std::process::id().to_string();
    let files = "in/a.csv in/b.csv in/b.lock out/b.txt in/c.d.csv out/c.d.txt in/c.d.failed in/e.csv in/e.failed out/summary.txt in/.f.csv";
    files.split(' ').for_each(|file| project.write(&format!("q/{file}"), &live));
    let report = project.examine(&[]).exits(0);
    assert_eq!(counts(&report), json!([1, 1, 1, 1]));
    project.examine(&["--require", "finished"]).exits(2).says("2 items left");

    fs::remove_dir_all(project.root.join("q/in")).unwrap();
    project.examine(&["--require", "finished"]).exits(5);
}

#[test]
fn a_result_that_a_dead_worker_was_writing_is_set_aside_with_its_marker() {
    let project = Project::new();
    project.set_layout(MARKERS);
    project.put("out/b.txt", "whole");
    with_files(&project, &[("in/a.csv", ""), ("in/a.lock", "{dead}"), ("out/a.txt", "ha")]);
    with_files(&project, &[("in/b.csv", ""), ("in/b.lock", "{dead}")]);
    health(&project, "recover --skip disk").exits(0).says("set out/a.txt aside");
    assert_eq!(counts(&project.examine(&[])), json!([1, 0, 1, 0]));
    assert_eq!(project.get("out/b.txt"), "whole");
    project.undo().exits(0);
    assert_eq!(project.get("out/a.txt"), "ha");

    project.set_layout(&MARKERS.replace("out/{id}.txt", "in/{id}.done"));
    with_files(&project, &[("in/a.lock", "{dead}"), ("in/a.done", "")]);
    health(&project, "recover --skip disk").exits(0);
    assert!(project.has("q/in/a.done") && !project.has("q/in/a.lock"));
}

#[test]
fn a_claim_that_stays_is_removed_only_if_its_item_has_not_ended() {
    let project = Project::new();
    project.set_layout(
        r#"
state: {file: stats.env, format: key-value, counters: .}
counters: [{name: left, files: [ids.txt, "claims/{id}"]}, {name: failed, files: "out/{id}.failed"}]
queues: [{pending: ids.txt, in_progress: "claims/{id}", done: "out/{id}.txt", failed: "out/{id}.failed", stays: in_progress}]
locks: [{path: claims/*, owner: {workers: w}, repair: remove}]
workers: [{name: w, script: ./w.sh}]"#,
    );
    with_files(
        &project,
        &[
            ("ids.txt", "\u{feff}a\r\n# skip\r\nb\r\n\r\nc\r\na\r\nd"),
            ("stats.env", "left=2\nfailed=1\n"),
        ],
    );
    with_files(
        &project,
        &[
            ("claims/a/", ""),
            ("claims/b/", ""),
            ("claims/c/", ""),
            ("out/a.txt", ""),
            ("out/c.failed", ""),
        ],
    );
    project.let_pass(HOURS_AGO);
    assert_eq!(project.examine(&[]).paths_of("stale-lock"), ["claims/b"]);
    project.shell("health heal ./q --layout layout.yaml").exits(0);
    assert_eq!(counts(&project.examine(&[]).exits(0)), json!([2, 0, 1, 1]));

    health(&project, "retry").exits(0).says("set out/c.failed aside");
    assert_eq!(counts(&project.examine(&[]).exits(0)), json!([3, 0, 1, 0]));
    assert!(project.has("q/claims/a") && !project.has("q/claims/c"));
    project.undo().exits(0);
    assert_eq!(counts(&project.examine(&[]).exits(0)), json!([2, 0, 1, 1]));

    project.put("ids.txt", "a\nhttp://b/c\n");
    project.examine(&["--require", "finished"]).exits(5).says("ids.txt").says("http://b/c");
}

#[test]
fn a_keeper_parks_a_renamed_item_that_kills_its_workers_and_retry_renames_it_back() {
    let project = Project::new();
    project.set_layout(
        r#"
queues: [{pending: "{id}.job", in_progress: "{id}.job.*.wip", done: "{id}.done", failed: "{id}.failed", park_after: 2}]
claims: [{path: "*.wip", id_in_name: '^(?<id>.+)\.\d+\.wip', owner: {pid_in_name: '(?<pid>\d+)\.wip'}, repair: {rename: "{id}"}}]
workers: [{name: w, script: ./w.sh}]"#,
    );
    let worker = "for f in *.job; do mv $f $f.$$.wip || continue; [ $f = b.job ] && kill -9 $$; mv $f.$$.wip ${f%.job}.done; done";
    with_files(&project, &[("w.sh", worker), ("a.job", ""), ("b.job", "poison"), ("c.job", "")]);
    let keep = "cd q; health keep . --layout ../layout.yaml --yes --workers 1 -- bash w.sh";
    project.shell(keep).exits(1).says("2 done, 1 failed, 0 left");
    assert_eq!(project.get("b.failed"), "poison");
    project.shell("health retry ./q b --layout layout.yaml --yes").exits(0);
    assert_eq!(project.get("b.job"), "poison");
}

#[test]
fn a_keeper_does_not_end_a_worker_whose_result_exists_before_it_is_whole() {
    let project = Project::new();
    project.set_layout(r#"queues: [{pending: "in/{id}", done: "out/{id}", stays: pending}]"#);
    with_files(&project, &[("in/a", ""), ("out/", ""), ("w.sh", "(sleep 7; echo whole) >out/a")]);
    let keep = "cd q; health keep . --layout ../layout.yaml --yes --workers 1 --interval 200ms -- bash w.sh";
    project.shell(keep).exits(0);
    assert_eq!(project.get("out/a"), "whole\n");
}

#[test]
fn a_layout_whose_paths_would_mislead_is_refused() {
    for (from, to, cause) in [
        ("out/{id}.txt", "out", "`out` needs {id}"),
        ("out/{id}.txt", "out/*{id}", "where the id begins"),
        ("stays: pending", "stays: done", "`stays` takes"),
        ("done: \"out/{id}.txt\", ", "", "need `done`"),
        ("stays: pending", "stays: pending, park_after: 3", "park_after"),
        ("in/*.lock", "in/*.csv", "would take `in/{id}.csv`"),
        ("in/*.lock", "out/*.txt", "would take `out/{id}.txt`"),
    ] {
        let project = Project::new();
        project.set_layout(&MARKERS.replace(from, to));
        project.shell("health layouts check layout.yaml").exits(4).says(cause);
    }
}

#[test]
fn a_loose_lock_rule_never_takes_an_item() {
    let project = Project::new();
    project.set_layout(&MARKERS.replace("in/*.lock", "in/*"));
    project.put("in/a.csv", dead_pid().to_string());
    project.mend().says("narrow the rule's `path`");
    assert!(project.has("q/in/a.csv"));
}

#[test]
fn a_list_names_done_items_by_id_name_or_path() {
    for (done, content) in [
        ("seen.txt", "a\nb.csv\r\n/data/in/c.csv\ngone.csv\n"),
        ("seen.json#.", r#"["a", "b.csv", "in/c.csv"]"#),
        ("seen.json#files.done", r#"{"files": {"done": {"a": {}, "b.csv": 1, "c": null}}}"#),
    ] {
        let project = Project::new();
        project.set_layout(&MARKERS.replace("out/{id}.txt", done));
        ["a", "b", "c", "d"].iter().for_each(|id| project.put(&format!("in/{id}.csv"), ""));
        assert_eq!(counts(&project.examine(&[]).exits(0)), json!([4, 0, 0, 0]));
        project.put(done.split('#').next().unwrap(), content);
        assert_eq!(counts(&project.examine(&[]).exits(0)), json!([1, 0, 3, 0]));
    }
    let project = Project::new();
    project.set_layout("queues: [{pending: urls.txt, done: 'state.json#done', stays: pending}]");
    project.put("urls.txt", "http://a/1\nhttp://b/1\n");
    project.put("state.json", r#"{"done": ["http://b/1"]}"#);
    assert_eq!(counts(&project.examine(&[])), json!([1, 0, 1, 0]));
    for content in [r#"{"done": ["#, r#"{"done": 2}"#, r#"{"done": [{"id": 1}]}"#] {
        project.put("state.json", content);
        project.examine(&["--require", "finished"]).exits(5).says("state.json");
    }
}

#[test]
fn a_marker_with_no_rule_gets_a_remark_and_a_keepers_removal_of_one_is_in_the_log() {
    let project = Project::new();
    project.set_layout(&MARKERS.replace("path: in/*.lock", "path: other.lock"));
    project.shell("health layouts check layout.yaml").says("no rule under `locks` or `claims`");
    project.set_layout(MARKERS);
    with_files(&project, &[("in/a.csv", ""), ("in/a.lock", "{dead}"), ("out/", "")]);
    project
        .shell("health keep ./q --layout layout.yaml --workers 1 --yes -- touch q/out/a.txt")
        .exits(0);
    project.shell("health log ./q --layout layout.yaml").says("remove in/a.lock");
}

#[test]
fn many_failures_are_retried_with_one_change_of_the_counters() {
    let project = Project::new();
    let counter = "state: {file: n, format: number, counters: .}\ncounters: [{name: count, files: 'in/{id}.failed'}]";
    project.set_layout(&format!("{MARKERS}{counter}"));
    project.put("n", "40");
    for id in 0..40 {
        ["csv", "failed"].iter().for_each(|end| project.put(&format!("in/{id}.{end}"), ""));
    }
    health(&project, "retry").exits(0);
    assert_eq!(counts(&project.examine(&[]).exits(0)), json!([40, 0, 0, 0]));
    assert_eq!(project.get(".health/journal/000001/changes.jsonl").matches("\"state\"").count(), 1);
    project.undo().exits(0);
    assert_eq!(counts(&project.examine(&[]).exits(1)), json!([0, 0, 0, 40]));
}

#[test]
fn a_fresh_marker_that_cannot_be_judged_is_not_healthy_once_no_worker_runs() {
    let project = Project::new();
    project.set_layout(MARKERS);
    with_files(&project, &[("in/a.csv", ""), ("in/a.lock", ""), ("out/", "")]);
    project.examine(&[]).exits(5).says("--break");
}

//! `restore`, and torn files of counters.

use std::fs;
use std::time::Duration;

use serde_json::json;

use crate::journal::journal_holds;
use crate::records::{TASKS, statuses, with_tasks};
use crate::support::*;

#[test]
fn restore_takes_the_newest_valid_checkpoint_and_keeps_the_damaged_file() {
    let project = Project::new();
    let run = project.run("demo");
    project.health(&["restore", "--yes"]).exits(0).says("left alone");
    run.write("checkpoints/2026-03-01T11-00-00Z.json", r#"{"run": "lacks the rest"}"#);
    run.write("state.json", "what a crash left");
    run.lock(STATE_LOCK, 120);
    project.health(&["restore", "--yes"]).exits(0).says("10-05-00Z");
    run.assert_counters_true();
    assert!(journal_holds(&run, "what a crash left"));
    project.health(&["undo", "--yes"]).exits(0);
    assert_eq!(run.read("state.json"), "what a crash left");
    std::fs::remove_file(run.path.join("state.json")).unwrap();
    project.health(&["restore", "--yes"]).exits(0).says("create state.json from");
}

#[test]
fn restore_takes_a_named_file_and_refuses_a_bad_one() {
    let project = Project::new();
    let run = project.run("demo");
    fs::rename(run.path.join("state.json"), project.root.join("copy.json")).unwrap();
    fs::remove_dir_all(run.path.join("checkpoints")).unwrap();
    project.health(&["restore", "--yes"]).exits(2).says("no valid checkpoint");
    project.health(&["restore", "--yes", "--checkpoint", "connector.md"]).exits(4).says("not JSON");
    assert!(!run.has("state.json"));
    project.health(&["restore", "--yes", "--checkpoint", "copy.json"]).exits(0);
    run.health(&[]).exits(0);
}

#[test]
fn a_torn_file_of_jobs_comes_back_from_the_journal_a_keeper_or_a_named_copy() {
    let project = Project::new();
    let task = |id, status| json!({"id": id, "status": status, "pid": dead_pid()});
    with_tasks(&project, TASKS, json!([task(1, "done"), task(2, "running")]));
    let restore =
        |flags| project.shell(&format!("health restore ./q --layout layout.yaml -y {flags}"));
    let sound = project.get("tasks.json");
    restore("").exits(0).says("Nothing is damaged");
    project.put("tasks.json", &sound[..30]);
    restore("").exits(2).says("no valid checkpoint of tasks.json");
    project.examine(&[]).exits(5).says("give a backup to `health restore --checkpoint`");
    project.write("other.json", "{}");
    restore("--checkpoint other.json").exits(4).says("no list or map");
    project.write("copy.json", &sound);
    restore("--checkpoint copy.json").exits(0).says("will be done again");
    assert_eq!(project.get("tasks.json"), sound);

    project.mend().exits(0);
    project.put("tasks.json", "");
    assert_eq!(project.examine(&[]).exits(5).codes(), ["torn-queue"]);
    assert!(project.examine(&[]).json()["next"].to_string().contains("health restore"));
    restore("").exits(0).says(".health/journal").says("1 of 2 items had ended then, so up to 1");
    assert_eq!(statuses(&project), "done todo");

    std::thread::sleep(Duration::from_secs(1));
    let keep = "health keep ./q --layout layout.yaml -y --workers 1 -- sed -i.old s/todo/done/ q/tasks.json";
    project.shell(keep).exits(0);
    fs::remove_file(project.root.join("q/tasks.json")).unwrap();
    restore("").exits(0).says("jobs.copy");
    assert_eq!(statuses(&project), "done done");
    restore("--checkpoint copy.json").exits(0).says("1 item that ended since will be done again");
}

#[test]
fn an_empty_file_of_one_job_gets_advice() {
    let project = Project::new();
    project.set_layout("queues: [{file: j/*.json, stage_field: s, pending: todo, done: done}]");
    with_files(&project, &[("j/1.json", r#"{"s": "done"}"#), ("j/2.json", "")]);
    project.let_pass(60);
    let report = project.mend().exits(5).says("as `todo` to have it done again");
    assert_eq!(report.paths_of("torn-queue"), ["j/2.json"]);
}

#[test]
fn a_keeper_gives_up_on_a_file_of_jobs_that_a_kill_has_torn() {
    let project = Project::new();
    with_tasks(&project, TASKS, json!([{"id": 1, "status": "todo"}]));
    let keep = "health keep ./q --layout layout.yaml -y --workers 1 --interval 200ms -- \
        sh -c 'sleep 1; echo { >q/tasks.json'";
    project.shell(keep).exits(2).says("tasks.json cannot be read").says("Next: health restore");
}

#[test]
fn a_keeper_waits_for_a_file_of_jobs_that_an_earlier_step_will_make() {
    let project = Project::new();
    project.set_layout(
        "state: {file: s.json}
queues: [{file: j.json, records: '*', stage_field: s, pending: todo, done: done, worked_when: {step: work}}]",
    );
    project.put("s.json", r#"{"step": "plan"}"#);
    let plan = r#"sleep 2; echo '[{"s": "todo"}]' >q/j.json; echo '{"step": "work"}' >q/s.json"#;
    let keep = "health keep ./q --layout layout.yaml -y --workers 1 --interval 200ms -- sed -i.old s/todo/done/ q/j.json";
    project.shell(&format!("({plan}) & {keep}")).exits(0).says("1 done");
}

#[test]
fn a_lost_list_of_done_items_comes_back_from_a_keepers_copy() {
    for (done, content, damage) in [
        ("done.txt", "a\nb\n", "rm done.txt"),
        ("done.txt", "a\nb\n", ": >done.txt"),
        ("'c.json#seen'", r#"{"seen": ["a.csv", "b.csv"]}"#, "rm c.json"),
        ("'c.json#seen'", r#"{"seen": ["a.csv", "b.csv"]}"#, ": >c.json"),
    ] {
        let project = Project::new();
        project.set_layout(&format!(
            "queues: [{{pending: 'in/{{id}}.csv', done: {done}, stays: pending}}]"
        ));
        let file = damage.rsplit([' ', '>']).next().unwrap();
        with_files(&project, &[("in/a.csv", ""), ("in/b.csv", ""), ("whole", content)]);
        let health = |arguments: &str| {
            let (command, rest) = arguments.split_once(' ').unwrap_or((arguments, ""));
            project.shell(&format!("cd q; health {command} . --layout ../layout.yaml -y {rest}"))
        };
        assert!(project.examine(&[]).exits(0).codes().iter().all(|code| code == "no-worker"));
        health("restore").exits(2).says("no valid checkpoint");
        health(&format!("keep --workers 1 -- cp whole {file}")).exits(0);
        project.shell(&format!("cd q; {damage}")).exits(0);
        let report = project.examine(&[]).exits(1).says("a keeper saw 2 items done");
        assert!(report.json()["next"].to_string().contains("health restore"));
        health("restore").exits(0).says("lists 2 items");
        assert_eq!(project.get(file), content);

        project.shell(&format!("cd q; rm {file}")).exits(0);
        health(&format!("keep --workers 1 -- cp whole {file}")).exits(0).says("2 done");
    }
}

#[test]
fn a_copy_of_another_file_never_becomes_the_list_of_done_items() {
    for (part, list) in [
        ("state: {file: s.json}", Some("a\n")),
        ("state: {file: s.json}", None),
        ("parses: [s.json]", Some("a\n")),
        ("parses: [s.json]", None),
    ] {
        let project = Project::new();
        project.set_layout(&format!(
            "{part}\nqueues: [{{pending: 'in/{{id}}.csv', done: done.txt, stays: pending}}]"
        ));
        with_files(&project, &[("in/a.csv", "")]);
        project.put("s.json", "");
        list.inspect(|list| project.put("done.txt", list));
        let restore = |copy| {
            project.write("copy", copy);
            project.shell("health restore ./q --layout layout.yaml -y --checkpoint copy")
        };
        restore("not JSON").exits(4).says("not JSON");
        restore("{}").exits(0).says("replace s.json");
        restore("{\"torn").exits(4);
        assert_eq!(project.has("q/done.txt").then(|| project.get("done.txt")).as_deref(), list);
        restore("a\nb\n").exits(0).says("done.txt");
    }
}

#[test]
fn a_keeper_does_not_go_round_with_a_worker_that_deletes_its_list_at_the_end() {
    let project = Project::new();
    project.set_layout("queues: [{pending: 'in/{id}.csv', done: done.txt, stays: pending}]");
    let worker = "echo >>starts; echo a >done.txt\n\
        until [ -e .health/keeper/done.copy ]; do sleep 0.1; done; rm done.txt";
    with_files(&project, &[("in/a.csv", ""), ("in/b.csv", ""), ("w.sh", worker)]);
    let keep =
        "cd q; health keep . --layout ../layout.yaml -y --workers 1 --interval 200ms -- sh w.sh";
    project.shell(keep).exits(2).says("done.txt was deleted or emptied");
    assert_eq!(project.get("starts"), "\n");
}

const ONLY_COUNTERS: &str = "
state: {file: stats, only_counters: true, counters: n.all}
counters: [{name: total, files: [todo, done]}, {name: done, files: done}]
queues: [{pending: todo, done: done}]";

#[test]
fn a_torn_file_of_only_counters_is_written_anew_and_undone() {
    let json = "{\"n\":{\"all\":{\"total\":2,\"done\":0}}}\n";
    for (keys, torn, command, expected) in [
        ("counters: n.all", r#"{"n": {"all": {"tot"#, "restore", json),
        ("counters: n.all", "", "recover --skip disk", json),
        ("counters: n.all", "\0\0", "--fix --skip disk", json),
        ("counters: ., format: key-value", "", "recover --skip disk", "total=2\ndone=0\n"),
    ] {
        let project = Project::new();
        project.set_layout(&ONLY_COUNTERS.replace("counters: n.all", keys));
        with_files(&project, &[("todo/1", ""), ("todo/2", ""), ("done/", "")]);
        project.put("stats", torn);
        assert!(project.examine(&[]).exits(2).json()["next"].to_string().contains("--fix"));
        project.shell(&format!("health {command} ./q --layout layout.yaml --yes")).exits(0);
        assert_eq!(project.get("stats"), expected);
        project.undo().exits(0);
        assert_eq!(project.get("stats"), torn);
    }
}

#[test]
fn a_torn_file_stays_if_it_may_hold_more_or_the_queue_cannot_be_counted() {
    let project = Project::new();
    with_files(&project, &[("todo/1", ""), ("done", "")]);
    project.put("stats", "{");
    for layout in [ONLY_COUNTERS, &ONLY_COUNTERS.replace("only_counters: true, ", "")] {
        project.set_layout(layout);
        project.mend().exits(2);
        project.shell("health restore ./q --layout layout.yaml --yes").exits(2);
        assert_eq!(project.get("stats"), "{");
        project.shell("rm -r q/done; mkdir q/done").exits(0);
    }
    for (from, to) in [("n.all", "n.all, step: at"), ("files: done", "files: done, advice: no")] {
        project.set_layout(&ONLY_COUNTERS.replace(from, to));
        project.shell("health layouts check layout.yaml").exits(4).says("only_counters");
    }
}

#[test]
fn a_keeper_gets_past_a_file_of_counters_that_a_kill_has_emptied() {
    let project = Project::new();
    project.set_layout(ONLY_COUNTERS);
    let worker =
        "[ -s stats ] || exit 1; mv todo/1 done/ && : >stats && kill -9 $$; mv todo/2 done/";
    with_files(&project, &[("todo/1", ""), ("todo/2", ""), ("done/", ""), ("w.sh", worker)]);
    project.put("stats", r#"{"n": {"all": {"total": 2, "done": 0}}}"#);
    let keep = "cd q; health keep . --layout ../layout.yaml --yes --workers 1 -- bash w.sh";
    project.shell(keep).exits(0).says("2 done, 0 failed, 0 left");
    assert_eq!(project.get("stats"), "{\"n\":{\"all\":{\"total\":2,\"done\":2}}}\n");
}

#[test]
fn what_a_torn_file_still_shows_is_not_lost() {
    let key_value = ONLY_COUNTERS.replace("counters: n.all", "counters: ., format: key-value");
    let json = ONLY_COUNTERS.replace("n.all", ".");
    let of_all_time = json.replace("files: done}", "files: done, most_excess: 3}");
    for (layout, torn, code, after) in [
        (&of_all_time, r#"{"done": 9, "to"#, 1, Some("{\"total\":1,\"done\":9}\n")),
        (&json, r#"{"total": 1, "done": 0, "cursor": 8812,}"#, 2, None),
        (&json, r#"{"cursor": "a", "tot"#, 2, None),
        (&key_value, "total=1\ncursor=a\ndo", 2, None),
        (&json, r#"{"total": 6, "done": 3"#, 1, Some("{\"total\":6,\"done\":0}\n")),
        (&json, r#"{"updated_at": "2", "total": 6"#, 0, Some("{\"total\":1,\"done\":0}\n")),
        (&key_value, "total=6\ndo", 1, Some("total=6\ndone=0\n")),
    ] {
        let project = Project::new();
        project.set_layout(layout);
        with_files(&project, &[("todo/1", ""), ("done/", ""), ("stats", torn)]);
        let says = if after.is_none() { "`cursor`, which is no counter" } else { "anew" };
        project.mend().exits(code).says(says);
        project.shell("health restore ./q --layout layout.yaml --yes");
        assert_eq!(project.get("stats"), after.unwrap_or(torn));
    }
}

#[test]
fn a_sound_file_with_more_than_counters_gets_a_note() {
    let project = Project::new();
    project.set_layout(ONLY_COUNTERS);
    with_files(&project, &[("todo/", ""), ("done/", "")]);
    project.put("stats", r#"{"updated": 1, "n": {"all": {"total": 0, "done": 0}}}"#);
    assert!(project.examine(&[]).exits(0).codes().is_empty());
    project.put("stats", r#"{"cursor": 1, "n": {"all": {"total": 0, "done": 0}}}"#);
    project.examine(&[]).exits(0).says("has `cursor`, although");
}

#[test]
fn a_file_that_a_live_process_is_writing_is_neither_damaged_nor_replaced() {
    for (layout, file, copy) in [
        (ONLY_COUNTERS, "stats", r#"{"n": {"all": {"total": 1, "done": 0}}}"#),
        (TASKS, "tasks.json", r#"{"tasks": []}"#),
    ] {
        let project = Project::new();
        project.set_layout(layout);
        with_files(&project, &[("todo/1", ""), ("done/", ""), (file, "")]);
        project.write("copy.json", copy);
        let path = project.root.join("q").join(file);
        let output = fs::File::create(&path).unwrap();
        let writer = Started::keeping_streams(project.command("sleep").arg("100").stdout(output));
        backdate(&path, 60);
        project.mend().exits(5);
        let restore = "health restore ./q --layout layout.yaml --yes --checkpoint copy.json";
        project.shell(restore).exits(2).says("is still writing it");
        assert_eq!(project.get(file), "");
        drop(writer);
        until("the restore", || project.shell(restore).code == 0);
    }
}

#[test]
fn a_young_torn_file_stays_where_workers_are_out_of_sight() {
    let project = Project::new();
    project.set_layout(ONLY_COUNTERS);
    with_files(&project, &[("todo/1", ""), ("done/", ""), ("stats", "")]);
    let restore = || project.shell("health restore ./q --layout layout.yaml --yes --shared");
    restore().exits(2).says("may be writing it unseen");
    backdate(&project.root.join("q/stats"), 60);
    restore().exits(0).says("anew");
}

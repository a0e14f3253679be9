//! Layouts whose entries are records of one file.

use std::fs;
use std::io::{Read, Seek, Write};
use std::sync::Mutex;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

pub const TASKS: &str = r#"
queues: [{file: tasks.json, records: "tasks.*", id_field: id, stage_field: status, pending: todo, in_progress: running, done: done, failed: failed}]
claims: [{path: tasks.json, records: "tasks.*", where: {status: running}, owner: {pid_field: pid}, repair: {set: {status: todo}, unset: pid}}]
"#;

pub fn statuses(project: &Project) -> String {
    let file: Value = serde_json::from_str(&project.get("tasks.json")).unwrap();
    let tasks = file["tasks"].as_array().unwrap().iter();
    tasks.map(|task| task["status"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

pub fn with_tasks(project: &Project, layout: &str, tasks: Value) {
    project.set_layout(layout);
    project.write("q/tasks.json", format!("{:#}\n", json!({"tasks": tasks})));
}

#[test]
fn a_dead_owners_record_is_requeued_at_once_in_any_encoding_and_undone() {
    let (dead, live) = (dead_pid(), std::process::id());
    let text = |middle: &str| {
        format!(
            "{{\"é\": 1.50, \"tasks\": [\r\n\t{{\"id\": 1, \"status\": \"running\", \"pid\": {live}}},\r\n\t{{\"id\": 2, {middle}, \"n\": 1e999}}]}}"
        )
    };
    let forms: [fn(&str) -> Vec<u8>; 3] = [
        |text| format!("\u{feff}{text}").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        |text| text.chars().map(|letter| letter as u8).collect(),
    ];
    for encoded in forms {
        let project = Project::new();
        let before = encoded(&text(&format!("\"status\": \"running\", \"pid\": {dead}")));
        let content = || fs::read(project.root.join("q/tasks.json")).unwrap();
        project.set_layout(&format!("{TASKS}workers: [{{name: w, script: no-such-worker}}]"));
        project.write("q/tasks.json", &before);
        let report = project.examine(&[]).exits(1).says("tasks.json#2");
        assert_eq!(
            (report.paths_of("orphan"), &report.json()["progress"]["in_progress"]),
            (vec!["tasks.json".into()], &json!(2))
        );
        project.mend().exits(0);
        assert_eq!(content(), encoded(&text("\"status\": \"todo\"")));
        project.undo().exits(0);
        assert_eq!(content(), before);
    }
}

#[test]
fn many_records_are_one_rewrite_with_their_counters() {
    let project = Project::new();
    let pid = dead_pid();
    let tasks: Vec<Value> = (0..300).map(|id| json!({"id": id, "status": if id % 3 == 0 { "failed" } else { "running" }, "pid": pid})).collect();
    let counters = "state: {file: tasks.json, counters: n}\ncounters: [{name: todo, files: todo}, {name: busy, files: running}, {name: bad, files: failed}]";
    project
        .set_layout(&format!("{TASKS}{counters}\nworkers: [{{name: w, script: no-such-worker}}]"));
    project.write(
        "q/tasks.json",
        json!({"n": {"todo": 0, "busy": 200, "bad": 100}, "tasks": tasks}).to_string(),
    );
    assert_eq!(project.mend().outcomes(), ["applied"; 200]);
    assert_eq!(
        project.get(".health/journal/000001/changes.jsonl").matches(r#""change":"state""#).count(),
        1
    );
    project.shell("health retry ./q 3 6 --layout layout.yaml --yes").exits(0);
    assert!(project.get("tasks.json").starts_with(r#"{"n":{"todo":202,"busy":0,"bad":98}"#));
    project
        .shell("health retry ./q 4 --layout layout.yaml --yes")
        .exits(4)
        .says("`4` is not a failed item");
}

#[test]
fn what_cannot_be_read_is_undecided_and_stays() {
    let running = json!({"id": 1, "status": "running", "pid": dead_pid()});
    for (file, content) in [
        ("tasks.json", format!("{{\"tasks\": [{running}, {{")),
        ("tasks.json", json!({"jobs": [running]}).to_string()),
        ("tasks.json", json!({"tasks": [{"id": 1, "state": "running"}]}).to_string()),
        ("tasks.json", json!({"tasks": [{"id": 1, "status": "running"}]}).to_string()),
        ("tasks.json", String::new()),
        ("tasks.jsonl", format!("{running}\n{{\"id\": 2, \"sta")),
    ] {
        let project = Project::new();
        project.set_layout(&if file.ends_with('l') {
            TASKS.replace("tasks.json", file).replace("tasks.*", "*")
        } else {
            TASKS.to_owned()
        });
        project.put(file, &content);
        assert_eq!(
            (project.mend().exits(5).says(file).outcomes(), project.get(file)),
            (vec![], content)
        );
    }
    let project = Project::new();
    with_tasks(&project, TASKS, json!([]));
    fs::File::options()
        .write(true)
        .open(project.root.join("q/tasks.json"))
        .unwrap()
        .set_len(65 << 20)
        .unwrap();
    project.examine(&[]).exits(5).says("over the limit of 64");
}

#[test]
fn a_file_that_is_open_elsewhere_is_not_replaced() {
    let project = Project::new();
    with_tasks(&project, TASKS, json!([{"id": 1, "status": "running", "pid": dead_pid()}]));
    let open =
        fs::File::options().read(true).write(true).open(project.root.join("q/tasks.json")).unwrap();
    assert_eq!(project.mend().exits(1).says("is open in another process").outcomes(), ["deferred"]);
    drop(open);
    until("a fix", || project.mend().code == 0);
    assert_eq!(statuses(&project), "todo");
}

#[test]
fn the_lock_that_the_layout_names_is_waited_for() {
    let project = Project::new();
    let layout = r#"locks: [{path: holders.json, records: "read.*.*", lock: holders.d, owner: {pid_field: pid}, long_lived: true, repair: remove}]"#;
    let (dead, live) = (json!({"pid": dead_pid()}), json!({"pid": std::process::id()}));
    project.set_layout(layout);
    project.write(
        "q/holders.json",
        json!({"read": {"a/b": [dead, live, dead], "c": [dead]}}).to_string(),
    );
    fs::create_dir(project.root.join("q/holders.d")).unwrap();
    project.mend().says("holders.d is taken");
    fs::remove_dir(project.root.join("q/holders.d")).unwrap();
    project.shell("health heal ./q --layout layout.yaml").exits(0);
    assert_eq!(project.get("holders.json"), json!({"read": {"a/b": [live], "c": []}}).to_string());
}

#[test]
fn an_owner_may_be_in_another_file_with_its_start_and_its_lease() {
    let project = Project::new();
    let me = std::process::id();
    let in_an_hour = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1)).to_string();
    let owner = r#"{file: "workers/{field.by}.json", pid_field: pid, start_ticks_field: started, lease_field: until}"#;
    project.set_layout(&format!(
        "queues: [{{file: t/*.json, stage_field: s, pending: 0, in_progress: 1}}]\nclaims: [{{path: t/*.json, where: {{s: 1}}, owner: {owner}, repair: requeue}}]"
    ));
    project.put("workers/live.json", json!({"pid": me}).to_string());
    project.put("workers/dead.json", json!({"pid": dead_pid()}).to_string());
    project.put("workers/reused.json", json!({"pid": me, "started": "linux:1"}).to_string());
    project.write("outside.json", json!({"pid": dead_pid()}).to_string());
    let tasks = [
        ("live", None),
        ("dead", None),
        ("reused", None),
        ("dead", Some(&*in_an_hour)),
        ("dead", Some("2020-01-01T00:00:00Z")),
        ("missing", None),
        ("../../outside", None),
    ];
    for (number, (by, until)) in tasks.iter().enumerate() {
        project.put(
            &format!("t/{number}.json"),
            json!({"s": 1, "by": by, "until": until}).to_string(),
        );
    }
    project.mend().exits(5);
    let stages: String = (0..tasks.len())
        .map(|number| project.get(&format!("t/{number}.json"))[5..6].to_owned())
        .collect();
    assert_eq!(stages, if cfg!(target_os = "linux") { "1001011" } else { "1011011" });
}

#[test]
fn a_rename_gives_a_name_back_and_overwrites_nothing() {
    let project = Project::new();
    project.set_layout(r#"claims: [{path: "*.taken*", id_in_name: '^(?<id>.+)\.taken', repair: {rename: "{id}.json"}}]"#);
    ["a.taken", "b.c.taken.7", "d.taken", "d.json"]
        .into_iter()
        .for_each(|name| project.put(name, name));
    project.mend().exits(1).says("d.json exists beside it");
    assert_eq!(
        ["a.json", "b.c.json", "d.json"].map(|name| project.get(name)),
        ["a.taken", "b.c.taken.7", "d.json"]
    );
}

#[test]
fn a_pid_file_goes_last_of_all_that_is_judged_by_it() {
    let project = Project::new();
    project.set_layout(
        r#"locks: [{path: "a.{pid,port}", owner: {pid_file: a.pid}, repair: remove}]
claims: [{path: "*.busy", owner: {file: a.pid, pid_in_content: '(?<pid>\d+)'}, repair: {rename: "{id}"}}]"#,
    );
    project.put("a.pid", dead_pid().to_string());
    project.put("a.port", "port 80");
    project.put("job.busy", "");
    assert_eq!(project.mend().exits(0).outcomes(), ["applied"; 3]);
}

#[test]
fn a_file_that_is_being_written_is_not_torn() {
    let project = Project::new();
    project.set_layout("parses: ['*.json', {path: '*.jsonl', advice: cut its last line}]");
    [("a.json", "{"), ("b.json", "{}"), ("c.jsonl", "{}\n{"), ("d.jsonl", "")]
        .into_iter()
        .for_each(|(name, content)| project.put(name, content));
    let writer = Started::new(project.command("sh").args(["-c", "exec sleep 600 3>q/e.json"]));
    until("the open file", || project.has("q/e.json"));
    assert_eq!(
        project.examine(&[]).exits(1).says("cut its last line").paths_of("torn-file"),
        ["a.json", "c.jsonl"]
    );
    drop(writer);
    assert_eq!(project.examine(&[]).paths_of("torn-file").len(), 3);
}

#[test]
fn a_key_that_could_match_nothing_is_refused_with_the_one_to_use() {
    let project = Project::new();
    project.put("a", "");
    for (layout, remedy) in [
        ("claims: [{path: a, where: {'jobs.*.status': x}, advice: look}]", "`records`"),
        ("locks: [{path: a, owner: {pid_field: 'jobs[].pid'}, advice: look}]", "`records`"),
        ("locks: [{path: a, owner: {pid_file: '*.pid'}, advice: look}]", "`owner.file`"),
        ("state: {file: '*.json'}", "`parses`"),
        ("workers: [{name: w, script: '*.py'}]", "`any_script: true`"),
        ("claims: [{path: a, records: jobs, advice: look}]", "as in `jobs.*`"),
        ("claims: [{path: a, records: '*', repair: remove}]", "add `where`"),
        (
            "claims: [{path: a, records: '**', where: {a: b}, repair: remove}]",
            "name the list or map",
        ),
        ("claims: [{path: '*.a', repair: {rename: '{id}.b.a'}}]", "would still match"),
        ("queues: [{file: '*.json', records: '*', stage_field: s, done: d}]", "one `file`"),
    ] {
        project.set_layout(layout);
        project.examine(&[]).exits(4).says(remedy);
    }
}

#[test]
fn a_keeper_requeues_the_record_of_a_dead_worker_and_fails_one_that_hangs() {
    let project = Project::new();
    project.set_layout(
        r#"queues: [{file: jobs.jsonl, records: "*", id_field: id, stage_field: s, pending: todo, in_progress: busy, done: done, failed: bad, lock: lock.d}]
claims: [{path: jobs.jsonl, records: "*", where: {s: busy}, owner: {pid_field: pid}, repair: {set: {s: todo}}}]
workers: [{name: w, script: ./work.sh}]"#,
    );
    project.write(
        "q/jobs.jsonl",
        (1..=4).map(|id| format!("{{\"id\":{id},\"s\":\"todo\",\"pid\":0}}\n")).collect::<String>(),
    );
    project.write(
        "q/work.sh",
        r#"cd "$(dirname "$0")"
locked() { until mkdir lock.d 2>/dev/null; do sleep 0.05; done; "$@"; rmdir lock.d; }
put() { sed "$1s/\"s\".*/\"s\":\"$2\",\"pid\":$$}/" jobs.jsonl >next && mv next jobs.jsonl; }
claim() { job=$(awk '/todo/ {print NR; exit}' jobs.jsonl); test -z "$job" || put "$job" busy; }
while locked claim; test -n "$job"; do
  case $job in 2) mkdir died 2>/dev/null && kill -9 $$ ;; 3) sleep 600 ;; esac
  locked put "$job" done
done"#,
    );
    let work = project.root.join("q/work.sh");
    let keep = format!(
        "health keep ./q --layout layout.yaml --workers 2 --yes --interval 200ms --item-timeout 4s --skip disk -- sh {}",
        work.display()
    );
    project.shell(&keep).exits(1).says("3 done, 1 failed, 0 left");
    assert!(project.get("jobs.jsonl").contains(r#"{"id":3,"s":"bad""#));
}

/// Workers take a lock that the doctor does not know, and rewrite the file in place or by a rename.
#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn no_write_of_a_live_worker_is_lost_beside_a_looping_fix() {
    const JOBS: usize = 16;
    let mut applied = 0;
    for seed in 0..2 {
        let project = Project::new();
        with_tasks(
            &project,
            TASKS,
            (0..JOBS).map(|id| json!({"id": id, "status": "todo", "writes": 0})).collect(),
        );
        let (path, dead, writes) = (project.root.join("q/tasks.json"), dead_pid(), Mutex::new(0));
        let update =
            |random: &mut fastrand::Rng,
             change: &mut dyn FnMut(&mut Vec<Value>) -> Option<usize>| {
                let mut writes = writes.lock().unwrap();
                let mut file = fs::File::options().read(true).write(true).open(&path).unwrap();
                let mut text = String::new();
                file.read_to_string(&mut text).unwrap();
                let mut tasks = serde_json::from_str::<Value>(&text).unwrap()["tasks"]
                    .as_array()
                    .unwrap()
                    .clone();
                let changed = change(&mut tasks);
                if let Some(index) = changed {
                    tasks[index]["writes"] = json!(tasks[index]["writes"].as_u64().unwrap() + 1);
                    *writes += 1;
                    let new = json!({"tasks": tasks}).to_string();
                    std::thread::sleep(Duration::from_millis(random.u64(..8)));
                    if seed == 0 {
                        file.rewind()
                            .and_then(|()| file.set_len(0))
                            .and_then(|()| file.write_all(new.as_bytes()))
                            .unwrap();
                    } else {
                        fs::write(path.with_extension("new"), new)
                            .and_then(|()| fs::rename(path.with_extension("new"), &path))
                            .unwrap();
                    }
                }
                drop(file);
                std::thread::sleep(Duration::from_millis(random.u64(40..100)));
                changed.ok_or(tasks.iter().all(|task| task["status"] == "done"))
            };
        let work = |number: u64| {
            let mut random = fastrand::Rng::with_seed(seed * 10 + number);
            loop {
                let dies = random.u8(..4) == 0;
                let claimed = update(&mut random, &mut |tasks| {
                    let index = tasks.iter().position(|task| task["status"] == "todo")?;
                    tasks[index]["status"] = json!("running");
                    tasks[index]["pid"] = json!(if dies { dead } else { std::process::id() });
                    Some(index)
                });
                match claimed {
                    Err(true) => return,
                    Ok(index) if !dies => drop(update(&mut random, &mut |tasks| {
                        assert_eq!(
                            std::mem::replace(&mut tasks[index]["status"], json!("done")),
                            "running",
                            "a live claim was taken"
                        );
                        Some(index)
                    })),
                    _ => {}
                }
            }
        };
        std::thread::scope(|scope| {
            let workers = [0, 1].map(|number| scope.spawn(move || work(number)));
            until("the last job", || {
                applied += project
                    .mend()
                    .outcomes()
                    .iter()
                    .filter(|outcome| *outcome == "applied")
                    .count();
                workers.iter().any(|worker| worker.is_finished())
            });
        });
        let tasks: Value = serde_json::from_str(&project.get("tasks.json")).unwrap();
        let counted: u64 = tasks["tasks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|task| task["writes"].as_u64().unwrap())
            .sum();
        assert_eq!(
            (counted, statuses(&project)),
            (*writes.lock().unwrap(), ["done"; JOBS].join(" "))
        );
    }
    assert!(applied >= 4, "too few workers died: {applied}");
}

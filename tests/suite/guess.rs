//! Folders that no layout describes: the guess, and `init`.

use serde_json::json;

use crate::support::*;

/// The guess names `stranded` and changes nothing. After `init` and `recover`, `mended` holds this text.
fn is_mended(files: &[(&str, &str)], stranded: &str, (mended, text): (&str, &str)) {
    let project = Project::new();
    with_files(&project, files);
    let before = tree(&project.root);
    let guess = project.shell("health ./q --fix --yes --skip disk").exits(1).says(stranded);
    assert!(
        guess.out.ends_with("Next: health init ./q\n") && tree(&project.root) == before,
        "{}",
        guess.out
    );
    project.shell("cd q && health init").exits(0).says("Next: health recover .");
    project.shell("cd q && health recover --yes --skip disk").exits(0);
    assert!(
        project.has(&format!("q/{mended}")) && project.get(mended).contains(text),
        "{}",
        project.get("health.yaml")
    );
}

#[test]
fn stage_folders_are_known_by_their_names_or_by_a_scripts_moves() {
    is_mended(
        &[
            ("run.sh", LOOP),
            ("todo/4.csv", ""),
            ("doing/2.csv", "x"),
            ("doing/2.log", ""),
            ("done/", ""),
        ],
        "doing/2.csv",
        ("todo/2.csv", "x"),
    );
    let cook = "RAW, X = 0, 0\nRAW = base / 'raw'\nHOT = base / 'pan'\nfor f in RAW.iterdir():\n    hot = HOT / f.name\n    f.rename(hot)\n    hot.rename(base / 'plate' / f.name)";
    is_mended(
        &[("bin/cook.py", cook), ("data/raw/b", ""), ("data/pan/a", "x"), ("data/plate/", "")],
        "data/pan/a",
        ("data/raw/a", "x"),
    );
}

#[test]
fn a_workers_mark_on_a_claimed_name_is_taken_off() {
    let script = ("w.sh", "mv \"inbox/$f\" \"running/$f.$$\"");
    is_mended(
        &[script, ("inbox/b.job", ""), ("running/a.job.{dead}", "x")],
        "running/a.job.",
        ("inbox/a.job", "x"),
    );
    is_mended(
        &[script, ("inbox/b.job", ""), ("running/w2__a.job", "x")],
        "running/w2__a.job",
        ("inbox/a.job", "x"),
    );
    is_mended(
        &[script, ("inbox/b.job", ""), ("running/w1/a.job", "x")],
        "running/w1/a.job",
        ("inbox/a.job", "x"),
    );
    is_mended(
        &[("inbox/b.job", ""), ("running/a.job", "x"), ("running/a.job.pid", "{dead}\n")],
        "running/a.job",
        ("inbox/a.job", "x"),
    );
    let script = ("w.js", "fs.renameSync(file, file + '.processing')");
    is_mended(
        &[
            script,
            ("spool/b.json", ""),
            ("spool/c.json.done", ""),
            ("spool/a.json.processing", "x"),
        ],
        "a.json.processing",
        ("spool/a.json", "x"),
    );
    is_mended(
        &[script, ("spool/b.todo", ""), ("spool/a.processing", "x")],
        "a.processing",
        ("spool/a.todo", "x"),
    );
}

#[test]
fn a_workers_tag_before_the_suffix_goes_with_it_and_a_part_of_the_name_stays() {
    let script = ("w.js", "if (f.endsWith('.json')) renameSync(f, `${f}.${process.pid}.wip`)");
    for (claimed, waiting, restored) in [
        ("mail-5.json.{dead}.wip", "mail-1.json", "mail-5.json"),
        ("mail-5.json.{dead}.wip", ".keep", "mail-5.json"),
        ("mail-5.json.host-{dead}.wip", ".keep", "mail-5.json"),
        ("mail-5.json-w1.wip", "mail-1.json", "mail-5.json"),
        ("mail-5.{dead}.wip", "mail-1.json", "mail-5.json"),
        ("a.json.{dead}.wip", "b.json.todo", "a.json.todo"),
        ("mail-5.wip", "mail-1.json", "mail-5.json"),
        ("a.tar.gz.wip", "b.tar.gz", "a.tar.gz"),
        ("log.2024.csv.wip", "log.2025.csv", "log.2024.csv"),
    ] {
        let [claimed, waiting, restored] =
            [claimed, waiting, restored].map(|name| format!("jobs/{name}"));
        is_mended(&[script, (&claimed, "x"), (&waiting, "")], ".wip", (&restored, "x"));
    }
    // Nothing shows where these names end.
    for (claimed, waiting) in
        [("jobs/a.dat.w1.wip", "jobs/.keep"), ("jobs/log.2024.wip", "jobs/log.2025.csv")]
    {
        let project = Project::new();
        with_files(&project, &[script, (claimed, "x"), (waiting, "")]);
        project
            .shell("health init q && health recover q --yes --skip disk")
            .says("give it its name back");
        assert!(project.has(&format!("q/{claimed}")));
    }
}

#[test]
fn what_a_worker_adds_to_a_name_is_known_before_its_first_claim() {
    for (target, claimed) in [
        ("doing/$$-$name", "doing/{dead}-01-a.jpg"),
        ("doing/$name.$$", "doing/01-a.jpg.{dead}"),
        ("doing/$$/$name", "doing/{dead}/01-a.jpg"),
        ("doing/$WORKER-$name", "doing/w1-01-a.jpg"),
    ] {
        for is_claimed_during_init in [false, true] {
            let project = Project::new();
            let script = format!("mine={target}\nmv todo/$name $mine\nmv $mine done/$name");
            with_files(
                &project,
                &[("w.sh", &script), ("todo/02-b.jpg", ""), ("doing/", ""), ("done/", "")],
            );
            let claim = || with_files(&project, &[(claimed, "x")]);
            is_claimed_during_init.then(claim);
            project.shell("health init q").exits(0);
            (!is_claimed_during_init).then(claim);
            let answer = project.shell("health recover q --yes --skip disk");
            let pending = project.shell("ls q/todo").out;
            if target.contains("WORKER") {
                answer.exits(1).says("without what the worker has added");
                assert_eq!(pending, "02-b.jpg\n");
            } else {
                assert_eq!(pending, "01-a.jpg\n02-b.jpg\n", "{}", project.get("health.yaml"));
            }
        }
    }
}

#[test]
fn a_marker_in_the_place_of_an_extension_is_removed_and_never_renamed() {
    let marks = "marker = p.with_suffix('.inprogress')\nopen(marker, 'x')\nos.replace('state.tmp', 'state.json')\nmarker.unlink()";
    let files = [
        ("in/a.csv", "data"),
        ("in/a.inprogress", "pid=7"),
        ("in/b.csv", ""),
        ("state.json", r#"{"done": 0}"#),
    ];
    let project = Project::new();
    with_files(&project, &files);
    project.put("w.py", marks);
    project.shell("health init q").exits(0).says("Nothing checks the counters in state.json");
    project.shell("health recover q --yes --skip disk").exits(0);
    assert_eq!(project.shell("ls q/in").out, "a.csv\nb.csv\n");
    project.put("state.json", "");
    project.shell("health ./q --skip disk").exits(1).says("state.json is not whole");

    let renames =
        "SUFFIX = '.inprogress'\nmine = p.with_suffix(SUFFIX)\np.rename(mine)\nmine.unlink()";
    is_mended(
        &[("w.py", renames), ("in/a.csv", ""), ("in/a.inprogress", "x"), ("in/b.todo", "")],
        "a.inprogress",
        ("in/a.todo", "x"),
    );
}

#[test]
fn jobs_are_found_in_lists_maps_lines_and_files() {
    let list = r#"{"t": {"jobs": [{"id": 1, "state": "QUEUED", "by": {"pid": null}}, {"id": 2, "state": "RUNNING", "by": {"pid": {dead}}}]}}"#;
    is_mended(&[("a.json", list)], "a.json#2", ("a.json", r#"{"id": 2, "state": "QUEUED""#));
    let script =
        ("w.rb", "files = JSON.parse(File.read('progress.json')); files[name] = 'processing'");
    is_mended(
        &[script, ("progress.json", r#"{"a/1": "done", "b": "processing", "c": "pending"}"#)],
        "#b",
        ("progress.json", r#""b": "pending""#),
    );
    let lines = "{\"id\": 1, \"status\": \"todo\", \"pid\": null}\n{\"id\": 2, \"status\": \"doing\", \"pid\": {dead}}\n";
    is_mended(
        &[("q.jsonl", lines)],
        "q.jsonl#2",
        ("q.jsonl", r#"{"id": 2, "status": "todo", "pid": null}"#),
    );
    let files = [
        ("jobs/a/status.json", r#"{"status": "pending"}"#),
        ("jobs/b/status.json", r#"{"status": "running", "pid": {dead}}"#),
    ];
    is_mended(&files, "jobs/b/status.json", ("jobs/b/status.json", r#"{"status": "pending"}"#));
    let script = (
        "a.py",
        "open('b.json')\nif s['stage'] == 'fresh': s['stage'] = 'baking'\ns['stage'] = 'baked'",
    );
    is_mended(
        &[
            script,
            ("b.json", r#"[{"name": "x", "stage": "baking"}, {"name": "y", "stage": "baked"}]"#),
        ],
        "b.json#x",
        ("b.json", r#""x", "stage": "fresh""#),
    );
}

#[test]
fn claims_are_found_in_checklists_tables_and_logs() {
    is_mended(
        &[("l.sh", r"sed -i 's/\[ \]/[~]/' PLAN.md"), ("PLAN.md", "- [x] a\n  - [~] b [~]\n")],
        "PLAN.md#2",
        ("PLAN.md", "a\n  - [ ] b [~]\n"),
    );
    is_mended(
        &[("l.sh", "mark PLAN.md '~'"), ("PLAN.md", "1. [~] b\n")],
        "PLAN.md#1",
        ("PLAN.md", "1. [ ] b\n"),
    );
    let events = "{\"run\":\"a\",\"event\":\"started\"}\n{\"run\":\"a\",\"event\":\"finished\"}\n{\"run\":\"b\",\"event\":\"started\"}\n";
    is_mended(
        &[("w.py", "open('l.jsonl').write(event='started')"), ("l.jsonl", events)],
        "l.jsonl#b",
        ("l.jsonl", "finished"),
    );
    let table = "id,title,status\n1,\"a, running,\",done\n2,b,running\n3,c,todo\n";
    is_mended(
        &[("w.py", "open('j.csv'); row[2] = 'running'"), ("j.csv", table)],
        "j.csv#3",
        ("j.csv", "running,\",done\n2,b,todo\n"),
    );
    let log = "10:01\t77\tBEGIN\ta\n10:01\t78\tBEGIN\tb\n10:02\t77\tSENT\ta\n10:02\t77\tBEGIN\tc\n10:03\t77\tSENT\tc\n";
    is_mended(
        &[("w.pl", "open 'j.tsv'; note('BEGIN')"), ("j.tsv", log)],
        "j.tsv#b",
        ("j.tsv", "BEGIN\ta\n10:02"),
    );
    let events = "{\"id\":1,\"status\":\"running\"}\n{\"id\":2,\"status\":\"running\"}\n{\"id\":1,\"status\":\"done\"}\n";
    is_mended(
        &[("w.js", "log('e.jsonl', {status: 'running'})"), ("e.jsonl", events)],
        "e.jsonl#2",
        ("e.jsonl", "1,\"status\":\"running\"}\n{\"id\":1"),
    );
}

#[test]
fn locks_and_counters_are_found_beside_a_queue() {
    let script =
        ("run.sh", &*format!("mkdir run.lock; {LOOP} jq .done_count state.json; rmdir run.lock"));
    let files = [
        script,
        ("run.lock/", ""),
        ("todo/2.csv", ""),
        ("doing/", ""),
        ("done/1.csv", ""),
        ("state.json", r#"{"done_count": 0, "port": 1}"#),
    ];
    is_mended(&files, "run.lock", ("state.json", r#""done_count": 1"#));
    let busy = r#"{"pid": {dead}}"#;
    is_mended(
        &[("p/a/.busy", busy), ("p/b/in", ""), ("p/c/in", "")],
        "p/a/.busy",
        ("health.yaml", "p/*/.busy"),
    );
}

#[test]
fn with_no_evidence_of_owners_a_rule_only_advises() {
    let project = Project::new();
    with_files(
        &project,
        &[("todo/1.csv", ""), ("done/2.csv", ""), ("doing/", ""), ("data.lock", "")],
    );
    project.shell("health ./q --skip disk").exits(5).says("it is a guess");
    with_files(&project, &[("doing/3.csv", ""), ("mongod.lock", "{dead}\n")]);
    project.shell("health ./q --skip disk").exits(1).says("doing/3.csv");
    project.shell("health init q").exits(0).says("claims[0] has no repair").says("repair: requeue");
    project.shell("health recover ./q --yes --skip disk").exits(1);
    assert!(
        ["doing/3.csv", "data.lock", "mongod.lock"]
            .iter()
            .all(|name| project.has(&format!("q/{name}")))
    );
}

#[test]
fn a_status_may_be_a_line_of_each_jobs_file_or_a_constant_of_a_script() {
    let agent = "for f in tasks/*.md; do grep -q 'status: todo' $f && sed -i 's/status: .*/status: in-progress/' $f; done";
    let task =
        |status| format!("---\r\ntitle: a\r\nstatus: {status}\r\n---\r\nIt is in-progress.\r\n");
    is_mended(
        &[("agent.sh", agent), ("tasks/1.md", &task("in-progress")), ("tasks/2.md", &task("done"))],
        "tasks/1.md",
        ("tasks/1.md", &task("todo")),
    );
    let runner =
        "for d in jobs/*; do [ $(cat $d/status) = queued ] && echo running > $d/status; done";
    is_mended(
        &[("run.sh", runner), ("jobs/a/status", "running\n"), ("jobs/b/status", "queued\n")],
        "jobs/a/status",
        ("jobs/a/status", "queued\n"),
    );
    let store = "const S = { NEW: 'queued', GET: 'fetching', OK: 'scraped' }; // a\npage.status = S.GET; save('pages.json')";
    let pages = json!([{"id": 1, "status": "fetching"}, {"id": 2, "status": "queued"}]).to_string();
    is_mended(
        &[
            ("store.js", store),
            ("main.js", "require('./store'); update({ status: S.OK })"),
            ("pages.json", &pages),
        ],
        "pages.json#1",
        ("pages.json", r#"{"id":1,"status":"queued"}"#),
    );
}

#[test]
fn a_job_on_a_line_of_its_own_is_never_taken_for_an_event_and_removed() {
    let project = Project::new();
    let jobs = "{\"id\": \"a\", \"status\": \"done\"}\n{\"id\": \"b\", \"status\": \"running\", \"pid\": {dead}}\n";
    with_files(
        &project,
        &[
            ("jobs.jsonl", jobs),
            ("w.py", "job['status'] = 'running'; job['pid'] = os.getpid(); open('jobs.jsonl')"),
        ],
    );
    let before = project.get("jobs.jsonl");
    project.shell("health ./q --skip disk").exits(1).says("jobs.jsonl#b");
    project.shell("health init q && health recover q --yes --skip disk").exits(1);
    assert_eq!(project.get("jobs.jsonl"), before);
}

#[test]
fn what_is_no_pipeline_is_bad_usage() {
    let project = Project::new();
    let users = json!([{"id": 1, "status": "active"}, {"id": 2, "status": "new"}]).to_string();
    let files = [
        ("Cargo.lock", ""),
        ("src/new/a.rs", ""),
        ("src/work/b.rs", ""),
        ("src/image.processing.js", ""),
        ("users.json", &users),
        ("tests/todo/1", ""),
        ("tests/doing/2", ""),
        ("TODO.md", "- [~] a"),
        ("src/lock/mod.rs", "fn remove() { lock() }"),
        ("src/pid/", ""),
        ("plans/1.md", "status: in-progress\n"),
        ("plans/2.md", "status: todo\n"),
        ("count.sh", "grep -c 'status: in-progress' plans/*"),
        ("src/lib.rs", "include_str!(\"../README.md\"); fn start() {}"),
        (
            "README.md",
            "# A tool\nIt does one thing.\nTo use it, you start here\nand then you can stop here\nRead on.\n",
        ),
    ];
    with_files(&project, &files);
    for line in
        ["health ./q", "health q/users.json", "health q/README.md", "health init q", "cd q; health"]
    {
        project.shell(line).exits(4);
    }
    project.health(&[source("").to_str().unwrap()]).exits(4);
    project.run("demo").wrecked();
    for folder in [".planning/ultra-analyzer", ".planning/ultra-analyzer/demo/topics"] {
        project.health(&[&format!("./{folder}")]).exits(4);
        project.health(&["init", folder]).exits(4);
    }
}

#[test]
fn a_file_of_jobs_can_be_named() {
    let project = Project::new();
    crashed_loop(&project);
    with_files(
        &project,
        &[("w.db", r#"[{"status": "todo"}, {"status": "running", "pid": {dead}}]"#)],
    );
    let guess = project.shell("health q/w.db --skip disk").exits(1).says("w.db#1");
    assert!(!guess.out.contains("2.csv"));
    project.shell(guess.out.lines().last().unwrap().strip_prefix("Next: ").unwrap()).exits(0);
    project.shell("health ./q --fix --yes --skip disk").exits(0);
}

#[test]
fn a_live_worker_keeps_its_items_whatever_starts_it() {
    // One process holds two items, and a child names one. The second way shows no script at all.
    for start in ["exec sh run.sh", "exec sh -c \"$(cat run.sh)\""] {
        let project = Project::new();
        crashed_loop(&project);
        project.shell("health init q").exits(0);
        with_files(
            &project,
            &[("todo/5.csv", ""), ("run.sh", "mv todo/*.csv doing; tail -f doing/4.csv; :")],
        );
        until_new_processes_are_younger_than(&project.root.join("q/doing/2.csv"));
        let _worker = Started::new(project.command("sh").args(["-c", &format!("cd q; {start}")]));
        until("the claims", || project.has("q/doing/5.csv"));
        project.shell("health recover ./q --yes --skip disk").exits(0);
        assert!(
            project.has("q/doing/4.csv")
                && project.has("q/doing/5.csv")
                && project.has("q/todo/2.csv"),
            "{start}"
        );
    }
}

#[test]
fn a_live_worker_whose_script_lies_beside_the_folder_is_no_alarm() {
    let project = Project::alone();
    with_files(&project, &[("todo/1.csv", ""), ("todo/2.csv", ""), ("doing/", ""), ("done/", "")]);
    project
        .write("convert.sh", "D='q'; mv $D/todo/1.csv $D/doing/; sleep 600; mv $D/doing/* $D/done");
    let worker = Started::new(project.command("sh").arg("convert.sh"));
    until("its claim", || project.has("q/doing/1.csv"));
    project.shell("health ./q --skip disk").exits(5).says("convert.sh");
    drop(worker);
    project.shell("health ./q --skip disk").exits(1).says("doing/1.csv");
}

#[test]
fn another_projects_script_that_has_changed_to_its_own_folder_is_no_doubt() {
    let project = Project::new();
    project.write("other/run.sh", "cd \"$(dirname \"$0\")\"; sleep 600; :");
    let other = Started::new(project.command("sh").arg("other/run.sh"));
    until("its child", || other.group().iter().any(|(name, _)| name == "sleep"));
    crashed_loop(&project);
    project.shell("health ./q --skip disk").exits(1).says("doing/2.csv");
}

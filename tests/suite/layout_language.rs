//! How rules select entries and read their owners, and the repairs by fields, by deletion and under a flock.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};

use serde_json::json;

use crate::support::{
    Answer, HEALTH, HOURS_AGO, Project, Started, backdate, dead_pid, host, pipeline_tree, tree,
    until,
};

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn each_source_tells_a_dead_owner_from_a_live_a_distant_and_an_unreadable_one() {
    for (owner, is_link, path, content) in [
        (
            "pid_field: by.0.pid, host_field: host",
            false,
            "NAME/x",
            r#"{"by": [{"pid": PID}], "host": "HOST"}"#,
        ),
        (
            "pid_field: pid, host_field: host",
            false,
            "NAME/x",
            "\u{feff}{\"pid\": \"PID\",\r\n\"host\": \"HOST\"}",
        ),
        (
            r"pid_in_content: '^pid=(?<pid>\d+) on (?<host>.+)$'",
            false,
            "NAME/x",
            "v2\r\npid=PID on HOST\r\n",
        ),
        (r"pid_in_content: '^(?<host>.+)-(?<pid>\d+)$'", true, "NAME/x", "HOST-PID"),
        (r"pid_in_path: '/(?<pid>\d+)@(?<host>.+)$'", false, "NAME/PID@HOST", ""),
    ] {
        let (project, live) = (Project::new(), std::process::id().to_string());
        project.set_layout(&format!("locks: [{{path: '*/*', owner: {{{owner}}}, long_lived: true, stale_after: 0s, repair: remove}}]"));
        let dead = dead_pid().to_string();
        for (name, pid, host) in [
            ("dead", &*dead, host()),
            ("live", &live, host()),
            ("far", &dead, "node-7".into()),
            ("odd", "x", host()),
        ] {
            let [path, content] = [path, content]
                .map(|text| text.replace("NAME", name).replace("PID", pid).replace("HOST", &host));
            project.put(&path, &content);
            if is_link {
                fs::remove_file(project.root.join("q").join(&path)).unwrap();
                symlink(content, project.root.join("q").join(path)).unwrap();
            }
        }
        let answer = project.mend().exits(5);
        let left = ["dead", "far", "live", "odd"]
            .map(|name| fs::read_dir(project.root.join("q").join(name)).unwrap().count());
        assert_eq!((left, answer.paths_of("lock-undecided").len()), ([0, 1, 1, 1], 2), "{owner}");
    }
}

const JOBS: &str = "claims: [{path: 'jobs/*.{json,job}', where: {status: running, ended: null}, owner: {pid_field: pid}, \
    repair: {set: {status: queued}, unset: pid}}]\nworkers: [{name: worker, argument: sleep 600, by_cwd: true}]";

#[test]
fn jobs_whose_stage_is_a_field_are_requeued_and_that_is_undone_byte_for_byte() {
    let project = Project::new();
    project.set_layout(JOBS);
    project.put("jobs/done.json", json!({"status": "done", "pid": dead_pid()}).to_string());
    project.put(
        "jobs/ended.json",
        json!({"status": "running", "ended": 1, "pid": dead_pid()}).to_string(),
    );
    // An older worker that names no item does not own one that names another.
    let worker =
        Started::new(project.command("sleep").arg("600").current_dir(project.root.join("q")));
    project.put("jobs/live.json", json!({"status": "running", "pid": worker.pid()}).to_string());
    let text = format!(
        "\u{feff}{{\r\n \"status\": \"running\",\r\n \"n\": 1.50,\r\n \"pid\": {}\r\n}}",
        dead_pid()
    );
    project.put("jobs/a.json", &text);
    project.put("jobs/b.job", utf16(&text));
    let before = pipeline_tree(&project.root);

    assert_eq!(project.mend().exits(0).outcomes(), ["applied"; 2]);
    let queued = "\u{feff}{\r\n \"status\": \"queued\",\r\n \"n\": 1.50\r\n}";
    assert_eq!(
        (project.get("jobs/a.json"), fs::read(project.root.join("q/jobs/b.job")).unwrap()),
        (queued.into(), utf16(queued))
    );
    assert_eq!(project.mend().outcomes(), [""; 0]);
    project.undo().exits(2).says("is at work");
    drop(worker);
    project.undo().exits(0);
    assert_eq!(pipeline_tree(&project.root), before);
}

#[test]
fn a_job_that_cannot_be_read_is_undecided_and_stays() {
    for (content, cause) in [
        (Some(br#"{"status": "runn"#.to_vec()), "cut off"),
        (Some(vec![b' '; 5 << 20]), "limit of 4"),
        (None, "FIFO"),
    ] {
        let project = Project::new();
        project.set_layout(JOBS);
        project.put("jobs/a.json", content.clone().unwrap_or_default());
        if content.is_none() {
            project.shell("rm q/jobs/a.json; mkfifo q/jobs/a.json").exits(0);
        }
        assert_eq!(
            project
                .examine(&["--fix", "--yes", "--orphan-after", "0s"])
                .exits(5)
                .says("jobs/a.json")
                .says(cause)
                .outcomes(),
            [""; 0]
        );
    }
}

#[test]
fn an_entry_is_left_out_by_its_text_or_by_a_sibling() {
    let project = Project::new();
    project.set_layout(r"claims: [{path: '*.out', unless_content: '^\[exited with status \d+\.\]$', unless_beside: '{id}.ok', advice: look}]");
    for (name, text) in [
        ("ended.out", "x\n[exited with status 0.]\n"),
        ("killed.out", "x"),
        ("marked.out", "x"),
        ("marked.ok", ""),
    ] {
        project.put(name, text);
    }
    project.put("long.out", "x\n".repeat(3 << 20) + "[exited with status 1.]\n");
    assert_eq!(project.examine(&[]).exits(1).paths_of("orphan"), ["killed.out"]);
}

const POOL: &str = r"queues: [{items: '*.json', pending: inbox, in_progress: 'processing/*', done: 'out/*'}]
claims: [{path: 'processing/*/*.json', owner: {pid_in_path: '/(?<pid>\d+)/'}, repair: requeue}]
counters: [{name: waiting, files: inbox}, {name: active, files: 'processing/*'}, {name: done, files: 'out/*'}]";

#[test]
fn a_folder_for_each_worker_is_counted_and_requeued_from() {
    let (project, live) = (Project::new(), format!("processing/{}/2.json", std::process::id()));
    project.set_layout(&format!("state: {{file: n.yaml, format: yaml, counters: .}}\n{POOL}"));
    for path in [
        &format!("processing/{}/1.json", dead_pid()),
        &live,
        "processing/notes",
        "out/mon/3.json",
        "out/tue/4.json",
    ] {
        project.put(path, "");
    }
    project.put("n.yaml", "waiting: 0 # soon\nactive: 2\ndone: 2\n");
    let before = project.get("n.yaml");
    assert_eq!(
        project.examine(&[]).exits(1).json()["progress"],
        json!({"total": 4, "pending": 0, "in_progress": 2, "done": 2, "failed": 0})
    );
    project.mend().exits(0);
    assert!(project.has("q/inbox/1.json") && project.has(&format!("q/{live}")));
    assert_eq!(project.get("n.yaml"), "waiting: 1 # soon\nactive: 1\ndone: 2\n");
    project.undo().exits(0);
    assert_eq!((project.get("n.yaml"), project.has("q/inbox/1.json")), (before, false));
}

const NO_WORKER: &str = "workers: [{name: worker, script: none.sh}]";

#[test]
fn a_counter_in_front_matter_counts_a_patterns_matches() {
    let (project, text) = (Project::new(), |count| {
        utf16(&format!("\u{feff}---\r\nn:\r\n  done: {count}\r\n---\r\ndone: 1\r\n"))
    });
    project.set_layout(&format!(
        "state: {{file: S.md, format: front-matter, counters: n}}\ncounters: [{{name: done, matches: ['phases/*/END', 'phases/a/*']}}]\n{NO_WORKER}"
    ));
    project.put("S.md", text(9));
    project.mend().exits(1).says("bring back phases/");
    ["phases/a/END", "phases/b/END", "phases/c/PLAN"].iter().for_each(|path| project.put(path, ""));
    project.examine(&[]).exits(1).says("matches 2");
    project.mend().exits(0);
    assert_eq!(fs::read(project.root.join("q/S.md")).unwrap(), text(2));
}

/// Takes an fcntl lock, which lasts as long as the file is open.
fn fcntl_lock(file: &File) {
    // SAFETY: all zeros are a valid `flock`.
    let lock =
        nix::libc::flock { l_type: nix::libc::F_WRLCK as _, ..unsafe { std::mem::zeroed() } };
    nix::fcntl::fcntl(file, nix::fcntl::F_SETLK(&lock)).unwrap();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_rebuild_waits_for_a_flock_or_an_fcntl_lock_and_keeps_a_locked_files_inode() {
    for (lock, take) in
        [("n.lock", (|file: &File| file.lock().unwrap()) as fn(&File)), ("n.json", fcntl_lock)]
    {
        let project = Project::new();
        project.set_layout(&format!(
            "state: {{file: n.json, lock: {{flock: {lock}}}, counters: .}}\ncounters: [{{name: n, matches: '*.out'}}]\n{NO_WORKER}"
        ));
        project.put("n.json", r#"{"n": 100}"#);
        let path = project.root.join("q").join(lock);
        let file = File::options().append(true).create(true).open(&path).unwrap();
        take(&file);
        assert_eq!(project.mend().exits(1).says("is locked").outcomes(), ["deferred"]);
        let inode = file.metadata().unwrap().ino();
        drop(file);
        project.mend().exits(0);
        assert_eq!(
            (project.get("n.json"), path.metadata().unwrap().ino()),
            (r#"{"n": 0}"#.into(), inode)
        );
        project.undo().exits(0);
        assert_eq!(
            (project.get("n.json"), path.metadata().unwrap().ino()),
            (r#"{"n": 100}"#.into(), inode)
        );
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn only_a_kernel_lock_owns_an_entry_by_holds_lock() {
    let project = Project::new();
    project.set_layout(
        "locks: [{path: '*', owner: {holds_lock: true}, long_lived: true, advice: look}]",
    );
    let [by_flock, by_fcntl, _only_open] = ["flock", "fcntl", "open"].map(|name| {
        project.put(name, "");
        File::options().append(true).open(project.root.join("q").join(name)).unwrap()
    });
    by_flock.lock_shared().unwrap();
    fcntl_lock(&by_fcntl);
    project.put("inherited", "");
    let _shell = Started::new(
        project.command("sh").args(["-c", "exec 9<q/inherited; flock 9; touch ready; sleep 600"]),
    );
    until("the lock", || project.has("ready"));
    assert_eq!(project.examine(&[]).exits(2).paths_of("stale-lock"), ["open"]);
}

const DRAFTS: &str = "drafts: [{path: ['*.part', 'link/*'], owner: {has_it_open: true}, clock: newest-inside, repair: delete}]";

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_draft_is_deleted_only_when_all_in_it_is_old_and_closed_and_no_link_is_followed() {
    let project = Project::new();
    project.set_layout(DRAFTS);
    project.write("precious/data", "x");
    for path in ["old.part/a/b", "open.part/a/b", "fresh.part/a/b", "real/data"] {
        project.put(path, [0; 2048]);
    }
    symlink(project.root.join("precious"), project.root.join("q/old.part/link")).unwrap();
    symlink("real", project.root.join("q/link")).unwrap();
    walkdir::WalkDir::new(project.root.join("q"))
        .into_iter()
        .for_each(|entry| backdate(entry.unwrap().path(), HOURS_AGO));
    backdate(&project.root.join("q/fresh.part/a/b"), 60);
    let _open = File::open(project.root.join("q/open.part/a/b")).unwrap();

    let answer = project
        .health(&["recover", "./q", "--layout", "layout.yaml", "--yes", "--skip", "disk"])
        .exits(0);
    answer.says("delete old.part (2.0").says("would follow a symlink");
    let left = ["q/old.part", "q/open.part", "q/fresh.part", "q/real/data", "precious/data"]
        .map(|path| project.has(path));
    assert_eq!(left, [false, true, true, true, true]);
    project.health(&["undo", "./q", "--layout", "layout.yaml", "--list"]).says("delete old.part");
}

#[test]
#[ignore = "needs root"]
fn a_deletion_crosses_no_mount() {
    let project = Project::new();
    project.set_layout(&DRAFTS.replace("repair", "stale_after: 0s, repair"));
    project.write("precious/data", "x");
    project.put("a.part/inner/x", "");
    let script =
        "mount --bind precious q/a.part/inner && exec health ./q --layout layout.yaml --fix --yes";
    Answer::of(project.command("unshare").args(["-m", "sh", "-c", script])).says("cross a mount");
    assert!(project.has("precious/data"));
}

#[test]
fn with_journal_false_the_journal_lies_outside_the_run_also_on_another_filesystem() {
    let elsewhere = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    for data in ["data".as_ref(), elsewhere.path()] {
        let project = Project::new();
        project.set_layout(
            "drafts: [{path: '*.tmp', stale_after: 0s, repair: set-aside, journal: false}]",
        );
        project.put("a.tmp", "half");
        project.put("b.tmp/c", "half");
        let before = tree(&project.root.join("q"));
        let health = |first: &[&str]| {
            Answer::of(project.command(HEALTH).env("HEALTH_DATA_DIR", data).args(first).args([
                "./q",
                "--layout",
                "layout.yaml",
                "--yes",
            ]))
        };
        health(&["--fix", "--skip", "disk"]).exits(0);
        assert_eq!(fs::read_dir(project.root.join("q")).unwrap().count(), 0);
        health(&["undo"]).exits(0);
        assert_eq!(tree(&project.root.join("q")), before);
    }
}

//! What a sweep may take, and how it comes back.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::*;

const FIX: &[&str] = &["--fix", "--yes"];
const GIT: &str = "git -c user.name=a -c user.email=a@example.com";

#[test]
fn what_git_tracks_is_left_alone_and_no_program_of_the_repository_runs() {
    for (init, after) in [
        ("git init -q", ":"),
        ("git init -q --object-format=sha256", ":"),
        ("git init -q", "git update-index --index-version 4"),
        ("git init -q", "git update-index --split-index"),
        ("git init -q --separate-git-dir ../store", ":"),
    ] {
        let project = Project::new();
        project.put("tests/tracked.pid", dead_pid().to_string());
        project.write("hook", "#!/bin/sh\ntouch ~/ran");
        let script = format!(
            "cd q; {init}; git add .; {GIT} commit -qm 1; {after}; git config core.fsmonitor ~/hook"
        );
        project.shell(&script).exits(0);
        project.put("tests/untracked.pid", dead_pid().to_string());
        project.health(&["sweep", "q/tests", "--fix", "--yes"]).exits(0);
        assert_eq!(
            ["q/tests/tracked.pid", "q/tests/untracked.pid", "ran"].map(|path| project.has(path)),
            [true, false, false],
            "{init}; {after}"
        );
    }
}

#[test]
fn nothing_is_taken_from_a_work_tree_whose_index_cannot_be_read() {
    let project = Project::new();
    project.put("app.pid", dead_pid().to_string());
    project.shell("cd q; git init -q; git add .; truncate -s 40 .git/index").exits(0);
    project.sweep(FIX).exits(5).says("index");
    assert!(project.has("q/app.pid"));
}

#[test]
fn a_lock_that_holds_a_bare_number_is_only_reported() {
    let project = Project::new();
    project.put("db/mongod.lock", format!("{}\n", dead_pid()));
    project.put("other.lock", dead_pid().to_string());
    let before = tree(&project.root.join("q"));
    let answer = project.sweep(FIX).exits(1);
    assert_eq!(answer.alarms(), ["lockfiles db/mongod.lock", "lockfiles other.lock"]);
    assert_eq!(tree(&project.root.join("q")), before);
}

#[test]
fn sound_files_that_look_like_leftovers_raise_no_alarm() {
    let project = Project::new();
    for (path, text) in [
        (".dvc/tmp/rwlock.lock", format!(" {}\n", dead_pid())),
        (
            "sockets/.s.PGSQL.5432.lock",
            format!("{}\n/var/lib/pg\n1700000000\n5432\n/run/pg\n", std::process::id()),
        ),
        ("photos/20260301/20260301120000.jpg", "picture".into()),
        ("photos/20260301/20260301120001.tmp", "unsaved".into()),
    ] {
        project.put(path, text);
    }
    assert_eq!(project.sweep(&[]).exits(0).alarms(), [""; 0]);
}

#[test]
fn a_repository_whose_refs_were_being_packed_can_pack_them_again() {
    let project = Project::new();
    project.put("file", "");
    project.shell(&format!("cd q; git init -q; git add .; {GIT} commit -qm 1")).exits(0);
    [".git/packed-refs.lock", ".git/packed-refs.new"].iter().for_each(|path| project.put(path, ""));
    project.sweep(FIX).exits(0);
    project.shell("cd q; git pack-refs --all").exits(0);
}

#[test]
fn half_downloads_go_for_good_only_when_that_is_asked_for() {
    let project = Project::new();
    let downloads = [
        "hub/models--o--m/blobs/1.incomplete",
        "model/.cache/huggingface/download/onnx/fp16/2.incomplete",
    ];
    downloads.iter().for_each(|path| project.put(path, "x".repeat(1000)));
    project.let_pass(3 * 86_400);
    let left = || downloads.iter().filter(|path| project.has(&format!("q/{path}"))).count();
    let answer = project.sweep(FIX).says("--free-space");
    assert_eq!((left(), &answer.json()["freeable_bytes"]), (2, &2000.into()));
    project.sweep(&["--fix", "--yes", "--free-space"]).exits(0);
    assert_eq!(left(), 0);
}

#[test]
fn undo_brings_back_a_lock_where_its_path_is_free() {
    let project = Project::new();
    project.put("a/app.pid", format!("{}\r\n", dead_pid()));
    symlink(format!("{}-{}", host(), dead_pid()), project.root.join("q/SingletonLock")).unwrap();
    project.let_pass(HOURS_AGO);
    let before = tree(&project.root.join("q"));
    project.sweep(FIX).exits(0);
    assert_eq!(tree(&project.root.join("q")).len(), before.len() - 2);
    project.health(&["undo", "q", "--yes"]).exits(0);
    assert_eq!(tree(&project.root.join("q")), before);

    project.sweep(FIX).exits(0);
    project.put("a/app.pid", "a new one");
    project.health(&["undo", "q", "--yes"]).exits(0).says("keep the new a/app.pid");
    assert_eq!(project.get("a/app.pid"), "a new one");
}

#[test]
fn nothing_is_removed_of_which_no_copy_can_be_kept() {
    let project = Project::new();
    project.put("app.pid", dead_pid().to_string());
    project.write("data", "a file, where the data folder should be");
    let mut sweep = project.command(HEALTH);
    sweep.args(["sweep", "q", "--fix", "--yes"]).env("HEALTH_DATA_DIR", project.root.join("data"));
    assert_ne!(Answer::of(&mut sweep).code, 0);
    assert!(project.has("q/app.pid"));
}

#[test]
#[ignore = "needs root"]
fn a_set_aside_across_filesystems_that_fails_half_way_keeps_every_file() {
    let project = Project::new();
    project.set_layout(
        "journal_outside: true\ndrafts: [{path: draft, type: folder, repair: set-aside}]",
    );
    // The mount point cannot be removed, so only a part of the draft goes.
    let script = "mkdir q; mount -t tmpfs other q; mkdir -p q/draft/m; mount -t tmpfs inner q/draft/m
        echo only-copy | tee q/draft/a q/draft/z q/draft/m/x >/dev/null; touch -d '2 hours ago' q/draft q/draft/* q/draft/m/x
        health ./q --layout layout.yaml --fix --yes --skip disk; grep -rlx only-copy . | sed 's,.*/,,' | sort -u | xargs";
    project.write("script", script);
    Answer::of(project.command("unshare").args(["-m", "sh", "script"]))
        .says("could not be removed whole")
        .says("a x z\n");
}

#[test]
fn the_data_folder_drops_the_records_of_a_folder_that_is_gone_after_30_days() {
    let project = Project::new();
    let sweep = |folder: &str| {
        project.put(&format!("{folder}/{folder}.pid"), dead_pid().to_string());
        project.health(&["sweep", &format!("q/{folder}"), "--fix", "--yes"]).exits(0);
    };
    let stored = || tree(&project.root.join(".local"));
    let knows = |name: &str| format!("{:?}", stored()).contains(&format!("{name}.pid"));
    sweep("gone");
    sweep("stays");
    fs::remove_dir_all(project.root.join("q/gone")).unwrap();
    sweep("next");
    assert!(knows("gone"));

    let date = regex_lite::Regex::new(r"\d{4}(-\d\d-\d\dT)").unwrap();
    for path in stored().into_keys().map(|path| project.root.join(".local").join(path)) {
        if let Ok(text) = fs::read_to_string(&path) {
            fs::write(path, date.replace_all(&text, "2001$1").as_bytes()).unwrap();
        }
    }
    sweep("last");
    assert_eq!(["gone", "stays"].map(knows), [false, true]);
}

#[test]
fn an_unfinished_download_is_a_note_and_stays() {
    let project = Project::new();
    for path in ["Downloads/a.zip.part", "b.iso.crdownload", "model/wheel.part"] {
        project.put(path, "half");
    }
    project.sweep(&[]).exits(0);
    project.let_pass(24 * HOURS_AGO);
    let before = tree(&project.root.join("q"));
    let answer = project.sweep(&[FIX, &["--free-space"]].concat()).exits(0);
    assert_eq!(answer.advised_commands().len(), 2);
    assert_eq!(tree(&project.root.join("q")), before);
    project.health(&["sweep", "q/Downloads"]).exits(0).says("a.zip.part");
}

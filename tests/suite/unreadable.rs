//! What cannot be read is said, and never passes for healthy or for proof.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use crate::keep::command;
use crate::support::*;

/// A symlink to itself, since root can read a file of any mode.
fn make_unreadable(path: &Path) {
    let _ = fs::remove_dir_all(path).or_else(|_| fs::remove_file(path));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    symlink(path.file_name().unwrap(), path).unwrap();
}

#[test]
fn records_of_workers_and_keepers_that_cannot_be_listed_are_unknown() {
    for (folder, check) in [(".health/workers", "workers"), (".health/keeper", "progress")] {
        let project = Project::new();
        let run = project.run("demo");
        make_unreadable(&run.path.join(folder));
        assert_eq!(run.health(&[]).exits(5).says(folder).check(check)["status"], "unknown");
    }
}

#[test]
fn a_keepers_damaged_status_is_unknown_while_items_are_left() {
    let project = Project::new();
    let run = project.run("demo");
    Answer::of(&mut command(&run, "--workers 1"));
    for entry in fs::read_dir(run.path.join(".health/keeper")).unwrap().map(Result::unwrap) {
        if entry.file_name().to_string_lossy().contains("status") {
            fs::write(entry.path(), "{").unwrap();
        }
    }
    run.health(&[]).exits(0);
    project.health(&["retry", "--yes", "--skip", "disk"]);
    run.health(&[]).exits(5).says("a keeper may have given up");
}

#[test]
fn a_lock_stays_if_the_files_that_its_owner_works_with_cannot_be_listed() {
    let project = Project::new();
    project.set_layout("locks: [{path: lock, owner: {works_with: logs/*.log}, repair: remove}]");
    project.put("lock", "");
    make_unreadable(&project.root.join("q/logs"));
    project.mend().exits(5).says("logs");
    fs::remove_file(project.root.join("q/logs")).unwrap();
    assert_eq!(project.mend().exits(0).outcomes(), ["applied"]);
}

#[test]
fn a_lock_stays_if_its_pid_file_is_in_another_form() {
    for file in ["a.lock/pid", "a.lock"] {
        for (content, code) in
            [("pid=7", 5), ("7 1798909145", 5), (r#"{"pid": 7}"#, 5), ("\n", 0), ("\0\0", 0)]
        {
            let project = Project::new();
            project.set_layout("locks: [{path: a.lock, owner: {pid_file: pid}, repair: remove}]");
            project.put(file, content);
            project.let_pass(HOURS_AGO);
            project.mend().exits(code);
            assert_eq!(project.has("q/a.lock"), code == 5, "{file}: {content}");
        }
    }
}

#[test]
fn a_sum_that_cannot_be_judged_is_said_whatever_the_selection() {
    let project = Project::new();
    let run = project.run("demo");
    run.shift("topics_done", 1);
    run.lock("state.json.lock.d", 1);
    assert_eq!(
        run.health(&["--shared", "--only", "gates"]).exits(5).check("invariant")["status"],
        "unknown"
    );
}

//! Workers that keep their items in folders of their own.

use crate::support::*;

#[test]
fn init_sees_a_workers_folder_before_any_exists() {
    for (folder, left) in [("w-$$", "w-{dead}"), ("$1", "2")] {
        let project = Project::new();
        let script = format!(
            "me=doing/{folder}; mkdir $me\nfor f in todo/*.csv; do mv $f $me/; mv $me/* done/; done"
        );
        with_files(
            &project,
            &[("w.sh", &script), ("todo/1.csv", ""), ("doing/", ""), ("done/", "")],
        );
        project.shell("health init q").exits(0);
        with_files(&project, &[(&format!("doing/{left}/2.csv"), "")]);
        project.shell("health recover q --yes --skip disk").exits(0);
        assert!(project.has("q/todo/2.csv"), "{}", project.get("health.yaml"));
    }
}

#[test]
fn an_item_in_a_folder_that_the_layout_lacks_is_neither_finished_nor_written_off() {
    let project = Project::new();
    project.set_layout(
        "state: {file: n, format: number, counters: .}\ncounters: [{name: count, files: [todo, doing, done]}]\n\
         queues: [{items: '*.csv', pending: todo, in_progress: doing, done: done}]",
    );
    with_files(&project, &[("n", "2"), ("done/1.csv", ""), ("doing/w-7/2.csv", "")]);
    project.examine(&["--fix", "--yes", "--accept-loss"]).exits(1).says("write `doing/*`");
    assert_eq!(project.get("n"), "2");
    project.put("n", "1");
    assert_eq!(project.examine(&[]).exits(5).json()["run_state"], "unknown");
    project.shell("health keep q --layout layout.yaml --workers 1 --yes -- true").exits(1);

    project.shell("mkdir q/doing/.host && mv q/doing/w-7 q/doing/.host").exits(0);
    project.examine(&[]).exits(5).says("doing/.host/w-7/2.csv");

    for scratch in [
        "doing/1.work/frames/7.csv",
        "doing/w-7/1.csv",
        "doing/.stversions/1~2026.csv",
        "doing/w-7/notes.txt",
    ] {
        project.shell("rm -r q/doing").exits(0);
        project.put(scratch, "");
        project.examine(&["--require", "finished"]).exits(0);
    }
}

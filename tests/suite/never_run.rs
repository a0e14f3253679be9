//! Pipelines that get their layout before they have made their folders and files.

use crate::support::*;

const MOVES: &str = "mkdir -p working archive out\nfor f in inbox/*.log; do\nn=$(basename $f)\n\
    mv $f working/$n.$$ || continue\ncat working/$n.$$ >out/$n.gz\nmv working/$n.$$ archive/$n\ndone";

const MARKS: &str = "mkdir -p locks results\nfor f in pages/*.md; do\nid=$(basename $f .md)\n\
    [ -e results/$id.html ] && continue\nmkdir locks/$id.lock || continue\ncat $f >results/$id.html\n\
    echo \"{\\\"done\\\": $(ls results | wc -l)}\" >progress.json\nrmdir locks/$id.lock\ndone";

const KEEP: &str = "cd q; health keep . --workers 1 --yes --skip disk -- bash w.sh";

#[test]
fn a_keeper_finishes_a_pipeline_that_makes_its_own_folders() {
    for (script, items) in
        [(MOVES, ["inbox/a.log", "inbox/b.log"]), (MARKS, ["pages/a.md", "pages/b.md"])]
    {
        let project = Project::new();
        with_files(&project, &[("w.sh", script), (items[0], "a"), (items[1], "b")]);
        assert!(!project.shell("health init q").exits(0).out.contains("the run has no"));
        project.shell(KEEP).exits(0).says("2 done, 0 failed, 0 left");
    }
}

#[test]
fn a_script_alone_is_no_pipeline() {
    let project = Project::new();
    with_files(&project, &[("w.sh", &MOVES.replace("inbox", "logs").replace("-p", "-p logs"))]);
    project.shell("health init q").exits(4);
}

#[test]
fn the_suggested_pair_keeps_an_extension_that_the_worker_keeps() {
    for (name, needs) in [("basename $f", "{id}.log.gz"), ("basename $f .log", "{id}.gz")] {
        let project = Project::new();
        with_files(&project, &[("w.sh", &MOVES.replace("basename $f", name)), ("inbox/a.log", "")]);
        project.shell("health init q").exits(0).says(&format!("needs: \"out/{needs}\""));
    }
}

#[test]
fn a_state_file_that_workers_make_is_missed_only_once_items_are_done() {
    let project = Project::new();
    with_files(&project, &[("w.sh", MARKS), ("pages/a.md", ""), ("pages/b.md", "")]);
    project.shell("health init q").exits(0).says("progress.json has no counters yet");
    project.shell("cd q; bash w.sh; rm health.yaml; health init .; rm progress.json").exits(0);
    project.shell("health q --skip disk").exits(1).says("progress.json is missing");
    project.shell("rm -r q/results q/locks; health q --skip disk").exits(0);
    project.shell(KEEP).exits(0).says("2 done, 0 failed, 0 left");
}

#[test]
fn a_lock_in_each_items_folder_is_guessed_before_any_exists() {
    let script = "for t in tasks/*/; do\n[ $(cat $t/status) = todo ] || continue\nmkdir $t/.lock || continue\n\
        echo $$ >$t/.lock/pid\necho running >$t/status\necho done >$t/status\n: flock n.lock\nrm -r $t/.lock\ndone";
    let project = Project::new();
    with_files(
        &project,
        &[("w.sh", script), ("tasks/a/status", "todo\n"), ("tasks/b/status", "todo\n")],
    );
    project.shell("health init q").exits(0);
    with_files(&project, &[("tasks/a/status", "running\n"), ("tasks/a/.lock/pid", "{dead}")]);
    project.shell(KEEP).exits(0).says("2 done, 0 failed, 0 left");
}

#[test]
fn a_keeper_that_gets_nowhere_names_a_lock_that_the_layout_lacks() {
    let project = Project::new();
    let layout = "version: 1\nname: q\nqueues: [{pending: todo, done: done}]";
    with_files(&project, &[("health.yaml", layout), ("w.sh", "exit 1"), ("todo/1", "")]);
    with_files(&project, &[("done/", ""), ("flock.lock", ""), ("work/1.lock/pid", "{dead}")]);
    project.shell("health init q").exits(0);
    let keep = KEEP.replace("--yes", "--yes --give-up-after 1s");
    project.shell(&keep).exits(2).says("work/1.lock looks like a lock that the layout lacks");
}

#[test]
fn a_list_of_done_items_in_json_is_guessed_before_it_exists() {
    let python = "cp = Path('checkpoint.json')\nst = load(cp) if cp.exists() else {'rows': 0, 'processed': []}\n\
        for f in Path('input').glob('*.csv'):\n    st['processed'].append(f.name)";
    let node = "const FILE = 'state.json'; let state = { failed: [], done: {} };\n\
        for (const f of fs.readdirSync('input')) { state.done[f] = true; }";
    let bare = "DONE = 'done.json'\nfor f in os.listdir('input'):\n    seen.append(f)";
    for (name, script, done) in [
        ("w.py", python, "checkpoint.json#processed"),
        ("w.js", node, "state.json#done"),
        ("w.py", bare, "done.json#."),
    ] {
        let project = Project::new();
        with_files(&project, &[(name, script), ("input/a.csv", ""), ("input/b.csv", "")]);
        project.shell("health init q && cat q/health.yaml").exits(0).says(done);
    }
}

#[test]
fn items_that_get_another_ending_when_they_are_done_are_counted() {
    for (name, keeps_its_pattern) in [
        ("$n.ok", false),
        ("$n.$(date +%s)", false),
        ("$n", true),
        ("$n; mv out/$n.gz archive/$n.gz", true),
        ("$(date +%s)-$n", true),
    ] {
        let project = Project::new();
        let script = MOVES.replace(".$$", "").replace("archive/$n", &format!("archive/{name}"));
        with_files(&project, &[("w.sh", &script), ("inbox/a.log", ""), ("inbox/b.log", "")]);
        let init = project.shell("health init q").exits(0);
        assert!(keeps_its_pattern || !init.out.contains("paired"), "{}", init.out);
        assert_eq!(
            project.get("health.yaml").contains("items: \"*.log"),
            keeps_its_pattern,
            "{name}"
        );
        project.shell(KEEP).exits(0).says("2 done, 0 failed, 0 left");
    }
}

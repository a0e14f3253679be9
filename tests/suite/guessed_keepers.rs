//! A keeper in a guessed run, where any other script may hold an item.

use crate::support::*;

#[test]
fn the_script_that_detached_a_keeper_holds_no_item() {
    let project = Project::new();
    let worker = "for f in todo/*.csv; do mv $f doing/; mkdir once && kill -9 $$; mv doing/*.csv done/; done";
    let night = "health keep . --workers 1 --yes --detach --interval 200ms -- bash w.sh\n\
        for try in $(seq 150); do [ -e done/1.csv ] && break; sleep 0.2; done\nhealth stop .; [ -e done/1.csv ]";
    with_files(&project, &[("w.sh", worker), ("todo/1.csv", ""), ("doing/", ""), ("done/", "")]);
    project.shell("health init q").exits(0);
    project.write("night.sh", night);
    project.shell("cd q; bash ../night.sh").exits(0);
}

#[test]
fn a_keeper_names_the_script_for_which_it_waits() {
    let project = Project::new();
    crashed_loop(&project);
    project.shell("health init q").exits(0);
    project.write(
        "watch.sh",
        "mv doing/2.csv todo; mv todo/2.csv doing; touch began; sleep 100; true",
    );
    let watcher = Started::new(
        project.command("bash").arg("../watch.sh").current_dir(project.root.join("q")),
    );
    until("its claim", || project.has("q/began"));
    project
        .shell("cd q; health keep . --workers 1 --yes --detach --interval 1s -- bash run.sh")
        .exits(0);
    let log = || project.shell("health log q");
    until("the keeper's warning", || log().out.contains("waits for doing/2.csv"));
    log().says(&watcher.pid().to_string());
    project.shell("health stop q").exits(0);
}

#[test]
fn the_command_for_a_new_keeper_works_from_another_folder() {
    let project = Project::new();
    crashed_loop(&project);
    let recorded = "until grep -q 'started worker' .health/keeper/events.jsonl; do sleep 0.1; done";
    project.put(
        "first.sh",
        format!("{recorded}; mkdir once && kill -9 $PPID && exit; exec bash run.sh"),
    );
    project.shell("health init q; cd q; health keep . --workers 1 --yes -- bash first.sh");
    let next = project.shell("health q --json").json()["next"]
        .as_str()
        .unwrap()
        .replace(" -- ", " --yes -- ");
    project.shell(&next).exits(0).says("3 done");
}

#[test]
fn a_worker_that_allows_no_second_is_not_started_over_and_over() {
    for refusal in ["echo already running; exit 1", "exit 0"] {
        let project = Project::new();
        project.set_layout("queues: [{pending: todo, done: done}]");
        let worker = format!(
            "echo >>starts; mkdir only 2>/dev/null || {{ {refusal}; }}\n\
            until grep -q 'quits at once' .health/keeper/events.jsonl; do sleep 0.1; done\n\
            before=$(cat starts | wc -l); sleep 2; [ $(cat starts | wc -l) = $before ] && touch calm; mv todo/* done"
        );
        with_files(&project, &[("w.sh", &worker), ("todo/1", ""), ("todo/2", ""), ("done/", "")]);
        let keep = "cd q; health keep . --layout ../layout.yaml -y --workers 2 -- sh w.sh";
        project.shell(keep).exits(0).says("beside 1 worker, each further one quits at once");
        assert!(project.has("q/calm"));
        let log = project.shell("health log q --layout layout.yaml").exits(0);
        assert!(!log.out.contains("died"), "{}", log.out);
    }
}

#[test]
fn quick_workers_of_one_item_each_go_on_beside_a_slow_one() {
    let project = Project::new();
    project.set_layout("queues: [{pending: todo, done: done}]");
    let worker = "mkdir slow && until [ -z \"$(ls todo)\" ]; do sleep 0.1; done\n\
        for f in todo/*; do mv $f done && break; done; true";
    with_files(&project, &[("w.sh", worker), ("done/", "")]);
    (0..7).for_each(|number| project.put(&format!("todo/{number}"), ""));
    let keep = "cd q; health keep . --layout ../layout.yaml -y --workers 2 -- sh w.sh";
    assert!(!project.shell(keep).exits(0).out.contains("quits at once"));
}

#[test]
fn workers_that_quit_beside_one_that_is_then_killed_have_not_died() {
    let project = Project::new();
    project.set_layout("queues: [{pending: todo, done: done}]");
    let worker = "[ -e killed ] && { mv todo/* done; exit 0; }\n\
        mkdir only 2>/dev/null || { echo already running; touch refused; exit 1; }\n\
        until [ -e refused ]; do sleep 0.05; done; sleep 0.15; touch killed; kill -9 $$";
    with_files(&project, &[("w.sh", worker), ("todo/1", ""), ("todo/2", ""), ("done/", "")]);
    let keep = "cd q; health keep . --layout ../layout.yaml -y --workers 2 -- sh w.sh";
    project.shell(keep).exits(0).says("beside a live one; its last output was: already running");
    project.shell("health log q --layout layout.yaml").says("1 worker died");
}

//! Workers that were started outside the run, as by cron, and show it only indirectly.

use nix::sys::signal::Signal;

use crate::support::*;

const RECOVER: &str = "health recover q --yes --skip disk";

const PYTHON: &str = "import os, time
from concurrent.futures import ProcessPoolExecutor
import multiprocessing
BASE = os.path.dirname(os.path.abspath(__file__))
def work():
    os.rename(f'{BASE}/todo/1.csv', f'{BASE}/doing/1.csv')
    time.sleep(100)
    os.rename(f'{BASE}/doing/1.csv', f'{BASE}/done/1.csv')
if __name__ == '__main__':
    START
";

const XARGS: &str = r#"export BASE=$(dirname "$0")
ls "$BASE/todo" | xargs -n1 bash -c 'mv "$BASE/todo/$1" "$BASE/doing/"; sleep 100; mv "$BASE/doing/$1" "$BASE/done/"' _
"#;

fn with_worker(name: &str, script: &str) -> Project {
    let project = Project::new();
    with_files(&project, &[(name, script), ("todo/1.csv", ""), ("doing/", ""), ("done/", "")]);
    project.shell("health init q").exits(0);
    project
}

fn is_kept_until_it_ends(project: &Project, worker: Started) {
    project.shell(RECOVER).says("may be an orphan");
    assert!(project.has("q/doing/1.csv"));
    drop(worker);
    until("the requeue", || project.shell(RECOVER).code == 0 && project.has("q/todo/1.csv"));
}

#[test]
fn a_module_keeps_its_item() {
    let project = with_worker("ingest.py", &PYTHON.replace("START", "work()"));
    let mut command = project.command("python3");
    let path = format!("/nowhere:{}", project.root.join("q").display());
    let worker = Started::new(command.args(["-B", "-m", "ingest"]).env("PYTHONPATH", path));
    until("the claim", || project.has("q/doing/1.csv"));
    is_kept_until_it_ends(&project, worker);
}

#[test]
fn the_children_of_a_killed_parent_keep_their_items() {
    let pool = "ProcessPoolExecutor(1, multiprocessing.get_context('spawn')).submit(work).result()";
    let pool = PYTHON.replace("START", pool);
    for (program, name, script) in [("bash", "run.sh", XARGS), ("python3", "run.py", &pool)] {
        let project = with_worker(name, script);
        let worker = Started::new(project.command(program).arg(project.root.join("q").join(name)));
        until("the claim", || project.has("q/doing/1.csv"));
        worker.signal(Signal::SIGKILL);
        until("the parent's end", || !is_running(worker.pid()));
        is_kept_until_it_ends(&project, worker);
    }
}

#[test]
fn a_marker_stays_while_the_child_of_its_dead_worker_works_on_the_item() {
    for (pending, lock, folder, argument) in
        [("{id}.csv", "7.lock", "", "in/7.csv"), ("{id}", "7.lock", "in/7", "")]
    {
        let project = Project::new();
        project.set_layout(&format!(
            "queues: [{{pending: 'in/{pending}', in_progress: 'locks/{{id}}.lock', done: 'out/{{id}}', stays: pending}}]\n\
             locks: [{{path: 'locks/*.lock', owner: {{pid_in_content: '(?<pid>\\d+)'}}, repair: remove}}]\n\
             workers: [{{name: other, role: helper, any_script: true}}]"
        ));
        let lock = format!("locks/{lock}");
        with_files(&project, &[(if folder.is_empty() { argument } else { "in/7/" }, "")]);
        with_files(&project, &[(&lock, "{dead}"), ("out/", "")]);
        project.let_pass(3600);
        let mut command = project.command("bash");
        command.args(["-c", "sleep 100; true", argument]);
        let child = Started::new(command.current_dir(project.root.join("q").join(folder)));
        project.mend().exits(0);
        assert!(project.has(&format!("q/{lock}")));
        drop(child);
        project.mend().exits(0);
        assert!(!project.has(&format!("q/{lock}")));
    }
}

#[test]
fn a_child_that_does_not_name_its_item_keeps_it_after_its_worker_is_killed() {
    for child in ["sleep 100 <doing/$$/1.csv", "bash -c 'sleep 100; true' 1"] {
        let script =
            format!("mkdir -p doing/$$\nmv todo/1.csv doing/$$/\n{child}\nmv doing/$$/1.csv done/");
        let project = with_worker("w.sh", &script);
        let in_run = project.root.join("q");
        let worker = Started::new(project.command("bash").arg("w.sh").current_dir(in_run));
        until("the child", || worker.group().iter().any(|(name, _)| name == "sleep"));
        worker.signal(Signal::SIGKILL);
        until("the worker's end", || !is_running(worker.pid()));
        project.shell(RECOVER).exits(0);
        assert!(!project.has("q/todo/1.csv"), "{child}");
        drop(worker);
        project.shell(RECOVER).exits(0);
        assert!(project.has("q/todo/1.csv"), "{child}");
    }
}

#[test]
fn a_worker_that_sets_its_title_keeps_its_item() {
    let script = "$0 = 'resizer'; rename 'todo/1.csv', 'doing/1.csv'; sleep 100; rename 'doing/1.csv', 'done/1.csv';";
    let project = with_worker("w.pl", script);
    let in_run = project.root.join("q");
    let worker = Started::new(project.command("perl").arg("w.pl").current_dir(in_run));
    until("the claim", || project.has("q/doing/1.csv"));
    is_kept_until_it_ends(&project, worker);
}

#[test]
fn a_script_that_has_started_the_dead_worker_is_not_taken_for_its_child() {
    let project = with_worker(
        "w.sh",
        "mkdir doing/$$\nmv todo/1.csv doing/$$/\nkill -9 $$\nmv doing/$$/1.csv done/",
    );
    let start = "bash -c 'bash w.sh; sleep 100; true' &";
    let mut command = project.command("bash");
    let mut driver = Started::new(command.args(["-c", start]).current_dir(project.root.join("q")));
    driver.finish();
    until("the worker's end", || driver.group().iter().any(|(name, _)| name == "sleep"));
    project.shell(RECOVER).exits(0).says("back to todo");
}

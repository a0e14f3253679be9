//! Owners that name no item, or that name it in an unusual way.

use std::fs;
use std::time::Duration;

use serde_json::json;

use crate::support::*;

const QUEUE: &str = "queues: [{pending: todo, in_progress: doing, done: done}]\n\
    claims: [{path: doing/*, repair: requeue}]";

#[test]
fn an_item_is_as_old_as_its_claim() {
    let project = Project::new();
    project.set_layout(QUEUE);
    project.write("q/todo/1", "");
    fs::create_dir(project.root.join("q/doing")).unwrap();
    let fix = || project.examine(&["--fix", "--yes", "--orphan-after", "3s"]).outcomes();
    std::thread::sleep(Duration::from_secs(4));
    project.shell("mv q/todo/1 q/doing").exits(0);
    assert_eq!(fix(), [""; 0]);
    std::thread::sleep(Duration::from_secs(4));
    // This renews the ctime, and is no claim.
    project.shell("chmod 600 q/doing/1").exits(0);
    assert_eq!(fix(), ["applied"]);
}

#[test]
fn a_script_that_names_no_run_keeps_what_was_claimed_in_its_lifetime() {
    let project = Project::new();
    project.set_layout(&format!("{QUEUE}\nworkers: [{{name: w, script: nameless.sh}}]"));
    project.write("nameless.sh", "sleep 600; :");
    project.shell("mkdir -p q/todo app other/todo other/doing").exits(0);
    let start = |folder: &str, argument: &str| {
        let mut command = project.command("sh");
        command.arg(project.root.join("nameless.sh")).arg(argument);
        let worker = Started::new(command.current_dir(project.root.join(folder)));
        until("its start", || worker.group().len() == 2);
        worker
    };
    for (folder, argument, outcomes) in
        [("q", "-v", 0), ("app", "-v", 0), ("other", "-v", 1), ("app", "../other", 1)]
    {
        let _worker = start(folder, argument);
        project.shell("rm -f q/todo/*").exits(0);
        project.put("doing/1", "");
        assert_eq!(project.mend().outcomes().len(), outcomes, "in {folder} with {argument}");
    }

    project.put("doing/2", "");
    until_new_processes_are_younger_than(&project.root.join("q/doing/2"));
    let _later = start("app", "-v");
    assert_eq!(project.mend().outcomes(), ["applied"]);
}

#[test]
fn a_script_of_the_same_name_on_another_pipelines_run_is_no_doubt() {
    let project = Project::new();
    project.set_layout(&format!("{QUEUE}\nworkers: [{{name: w, script: namesake.sh}}]"));
    project.write("namesake.sh", "sleep 600; :");
    let worker =
        Started::new(project.command("sh").arg("namesake.sh").arg(project.run("demo").path));
    until("its start", || worker.group().len() == 2);
    project.put("doing/1", "");
    assert_eq!(project.mend().outcomes(), ["applied"]);
}

#[test]
fn a_lock_that_names_several_pids_stays_while_one_lives() {
    let project = Project::new();
    project.set_layout(
        r#"locks: [{path: lock, owner: {pid_in_content: '"pid":(?<pid>\d+)'}, long_lived: true, repair: remove}]"#,
    );
    let holder = Started::new(project.command("sleep").arg("600"));
    let pids = [dead_pid(), holder.pid(), dead_pid()].map(|pid| json!({"pid": pid}));
    project.put("lock", json!(pids).to_string());
    assert_eq!(project.mend().outcomes(), [""; 0]);
    drop(holder);
    assert_eq!(project.mend().outcomes(), ["applied"]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_git_that_is_given_its_folder_by_a_variable_keeps_its_lock() {
    let project = Project::new();
    let git = "git -c user.name=a -c user.email=a@example.com";
    project.put("file", "");
    project
        .shell(&format!(
            "mkdir away; cd q; git init -q; git add .; {git} commit -qm 1; echo a >file"
        ))
        .exits(0);
    let editing = format!(
        "cd away; GIT_DIR=../q/.git GIT_WORK_TREE=../q GIT_EDITOR='sleep 600; :' {git} commit -a"
    );
    let editing = Started::new(project.command("sh").args(["-c", &editing]));
    until("its editor", || editing.group().iter().any(|(name, _)| name == "sleep"));
    project.let_pass(HOURS_AGO);
    project.sweep(&["--fix", "--yes"]).exits(0);
    assert!(project.has("q/.git/index.lock"));
}

#[test]
fn a_result_gets_time_to_appear_where_the_layout_names_no_workers() {
    let project = Project::new();
    project.set_layout("paired: [{each: 'done/*', needs: 'results/{id}.out'}]");
    project.write("q/done/1", "");
    project.examine(&[]).exits(0);
    project.let_pass(HOURS_AGO);
    project.examine(&[]).exits(1).says("results/1.out");
}

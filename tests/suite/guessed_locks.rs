//! Which locks a guess finds, and what it must not take for one.

use crate::support::*;

#[test]
fn a_lock_may_be_named_after_the_work_or_lie_in_a_folder_of_claims() {
    let project = Project::new();
    let node = "mkdir \"$shot/.rendering\" || continue; echo $(hostname):$$ > \"$shot/.rendering/owner\"; rm \"$shot/.rendering/owner\"; rmdir \"$shot/.rendering\"";
    let agent = "(set -o noclobber; echo me > current_tasks/$name.txt); rm current_tasks/$name.txt";
    let here = format!("{}:{{dead}}\n", host());
    with_files(
        &project,
        &[
            ("node.sh", node),
            ("agent.sh", agent),
            ("shots/1/.rendering/owner", &here),
            ("shots/2/.rendering/owner", "another-host:{dead}\n"),
            ("shots/3/scene", ""),
            ("current_tasks/login.txt", "me"),
        ],
    );
    project
        .shell("health ./q --skip disk")
        .exits(1)
        .says("shots/1/.rendering")
        .says("current_tasks/login.txt");
    project.shell("health init q && health recover q --yes --skip disk").says("another-host");
    let left = ["shots/1/.rendering", "shots/2/.rendering", "current_tasks/login.txt"]
        .map(|path| project.has(&format!("q/{path}")));
    assert_eq!(left, [false, true, false], "{}", project.get("health.yaml"));
}

#[test]
fn results_and_marks_of_an_end_are_no_locks() {
    let project = Project::new();
    let script = "LOCK_DIR=var\nmkdir run.lock; mkdir \"locks/$id\"; echo ok > work/$id.txt; touch var/$id.txt locks/$id.done; rm -r run.lock";
    let kept =
        ["work/1.txt", "work/2.txt", "var/1.txt", "var/2.txt", "locks/1.done", "locks/2.done"];
    with_files(&project, &[("run.sh", script), ("run.lock/", ""), ("locks/3/", "")]);
    with_files(&project, &kept.map(|path| (path, "ok")));
    project.shell("health init q && health recover q --yes --skip disk").exits(0);
    assert!(!project.has("q/run.lock") && !project.has("q/locks/3"));
    assert_eq!(kept.map(|path| project.has(&format!("q/{path}"))), [true; 6]);
}

#[test]
fn a_mkdir_lock_that_is_free_during_init_gets_its_rule() {
    for (lock, pid) in [("state.lock", "echo $$ > state.lock/pid"), (".lock", ""), ("lock", "")] {
        let project = Project::new();
        crashed_loop(&project);
        let script =
            format!("until mkdir {lock} 2>/dev/null; do sleep 1; done\n{pid}\nrm -r {lock}\n");
        project.write("q/count.sh", script);
        project.shell("health init ./q").exits(0);
        assert_eq!(project.get("health.yaml").contains("pid_file: pid"), !pid.is_empty());
        with_files(&project, &[(&format!("{lock}/pid"), "{dead}")]);
        project.shell("health recover ./q --yes --skip disk").exits(0);
        assert!(!project.has(&format!("q/{lock}")), "{}", project.get("health.yaml"));
    }
}

#[test]
fn a_write_lock_is_named_before_its_first_use_unless_its_place_is_unclear() {
    let jobs = r#"[{"id": 1, "status": "pending"}, {"id": 2, "status": "running", "pid": {dead}}, {"id": 3, "status": "done"}]"#;
    for (path, expected) in [
        ("'jobs.lock'", "\n    lock: {flock: jobs.lock}"),
        ("join(RUN, 'jobs.lock')", "add `lock: {flock: jobs.lock}`"),
    ] {
        let project = Project::new();
        let script = format!(
            "fcntl.flock(open({path}, 'w'), fcntl.LOCK_EX)\njobs = json.load(open('jobs.json'))\n"
        );
        with_files(&project, &[("jobs.json", jobs), ("run.py", &script)]);
        project.shell("health init ./q").exits(0);
        assert!(project.get("health.yaml").contains(expected), "{}", project.get("health.yaml"));
    }
}

#[test]
fn a_mkdir_lock_of_any_name_goes_whole_whether_or_not_it_was_held_during_init() {
    let shell = |lock: &str, file: &str| {
        let script = format!(
            "until mkdir {lock} 2>/dev/null; do sleep 1; done; echo $$ > {lock}/{file}\nrm -r {lock}\n"
        );
        ("count.sh", script, lock.to_owned(), file.to_owned())
    };
    let python = "G = ROOT / '.turn'\ntry: G.mkdir()\nexcept FileExistsError: wait()\n(G / 'pid').write_text(str(os.getpid()))\nshutil.rmtree(G)\n";
    let python = ("count.py", python.to_owned(), ".turn".to_owned(), "pid".to_owned());
    let by_function = |lock: &str| {
        let script = format!(
            "M={lock}\ntake() {{ until mkdir \"$1\"; do :; done; }}\ntake \"$M\"; rm -r \"$M\""
        );
        ("count.sh", script, lock.to_owned(), "pid".to_owned())
    };
    for (name, script, lock, file) in [
        shell(".mutex", "pid"),
        shell(".mutex", "owner"),
        shell("gate", "pid"),
        python,
        by_function(".lock"),
        by_function(".busy"),
    ] {
        for is_held_during_init in [true, false] {
            let project = Project::new();
            crashed_loop(&project);
            project.put(name, &script);
            let take = || with_files(&project, &[(&format!("{lock}/{file}"), "{dead}\n")]);
            is_held_during_init.then(take);
            project.shell("health init ./q").exits(0);
            take();
            project.shell("health recover ./q --yes --skip disk").exits(0);
            assert!(!project.has(&format!("q/{lock}")), "{}", project.get("health.yaml"));
        }
    }
}

#[test]
fn a_pid_file_that_may_name_the_holder_of_its_folder_is_not_taken_out_of_it() {
    let project = Project::new();
    crashed_loop(&project);
    let daemon = "mkdir -p var; echo $$ >var/pid; rm var/pid";
    with_files(
        &project,
        &[("turn/holder.pid", "{dead}"), ("var/pid", "{dead}"), ("daemon.sh", daemon)],
    );
    project.sweep(&["--fix", "--yes"]).exits(1).says("if the folder around it is a lock");
    project.shell("health init ./q").exits(0);
    project.shell("health recover ./q --yes --skip disk");
    let left = ["turn/holder.pid", "var", "var/pid"].map(|path| project.has(&format!("q/{path}")));
    assert_eq!(left, [true, true, false], "{}", project.get("health.yaml"));
}

#[test]
fn a_folder_of_results_that_a_script_makes_anew_is_no_lock() {
    for script in [
        "rm -rf report; until mkdir report; do sleep 1; done; make",
        "rm -rf report; mkdir report; echo $$ >report/pid; work >report/1.txt",
    ] {
        let project = Project::new();
        crashed_loop(&project);
        with_files(&project, &[("report.sh", script), ("report/1.txt", "")]);
        project.shell("health init ./q && health recover ./q --yes --skip disk").exits(0);
        assert!(project.has("q/report/1.txt"), "{}", project.get("health.yaml"));
    }
}

#[test]
fn a_lock_beside_a_file_of_jobs_is_a_folder_if_a_retry_loop_makes_it() {
    for suffix in [".lock", ".guard"] {
        let project = Project::new();
        let script = format!(
            "const DB = 'jobs.json', G = DB + '{suffix}';\nfor (;;) {{ try {{ fs.mkdirSync(G); break }} catch (e) {{ if (e.code != 'EEXIST') throw e }} }}\n\
             job.status = 'running'; fs.writeFileSync(DB, text); fs.rmdirSync(G)"
        );
        let jobs = r#"[{"id": 1, "status": "pending"}, {"id": 2, "status": "running"}, {"id": 3, "status": "done"}]"#;
        with_files(&project, &[("jobs.json", jobs), ("send.js", &script)]);
        assert!(!project.shell("health init ./q").exits(0).out.contains("[WARN]"));
        with_files(&project, &[(&format!("jobs.json{suffix}/"), "")]);
        project.shell("health recover ./q --yes --skip disk").exits(0);
        assert!(!project.has(&format!("q/jobs.json{suffix}")), "{}", project.get("health.yaml"));
    }
}

#[test]
fn init_names_a_mkdir_that_may_take_a_lock_for_which_it_has_no_rule() {
    let project = Project::new();
    crashed_loop(&project);
    project.put(
        "get.sh",
        "for id in $(ls todo); do mkdir \"results/$id\" || continue; get >results/$id/a; done",
    );
    let warning = "get.sh may take a lock with `do mkdir \"results/$id\"`";
    project.shell("health init ./q").exits(0).says(warning);
    assert!(project.get("health.yaml").contains(warning));
}

#[test]
fn a_dead_pid_file_goes_unless_each_job_keeps_one_on_record() {
    let project = Project::new();
    crashed_loop(&project);
    let script = "echo $$ >run/farm-$N.pid; echo $$ >jobs/$id/pid\nrm -r scratch run/farm-$N.pid";
    let records = ["jobs/a/pid", "jobs/b/pid", "jobs/c/pid"];
    with_files(
        &project,
        &[("farm.sh", script), ("run/farm-0.pid", "{dead}"), ("jobs/a/out.log", "")],
    );
    with_files(&project, &records.map(|path| (path, "{dead}")));
    let script = "health init ./q && health recover ./q --yes --skip disk";
    project.shell(script).exits(0);
    assert!(!project.has("q/run/farm-0.pid") && project.has("q/jobs/a/pid"));
}

#[test]
fn a_lock_is_judged_by_the_pid_that_its_script_writes_while_an_older_worker_waits() {
    for take in ["(set -C; echo $$ > \"$LOCK\")", "ln -s $$ \"$LOCK\""] {
        let project = Project::new();
        crashed_loop(&project);
        let script = format!(
            "LOCK=.stats.lock\n[ \"$1\" ] || {{ touch ../started; sleep 600; }}\nuntil {take}; do sleep 1; done\n[ \"$1\" ] || rm \"$LOCK\""
        );
        project.write("q/count.sh", script);
        project.shell("health init ./q").exits(0);
        let waiter = Started::new(
            project.command("bash").arg("count.sh").current_dir(project.root.join("q")),
        );
        until("it has started", || project.has("started"));
        let is_locked = || project.root.join("q/.stats.lock").symlink_metadata().is_ok();
        let recover = || project.shell("health recover ./q --yes --only locks").exits(0);
        project.shell("cd q; bash count.sh and-die");
        assert!(is_locked());
        recover();
        assert!(!is_locked(), "{}", project.get("health.yaml"));

        project.write("q/.stats.lock", "");
        recover();
        assert!(is_locked(), "the waiter may be about to write its pid");
        drop(waiter);
        recover();
        assert!(!is_locked());
    }
}

#[test]
fn a_symlink_to_a_pid_is_a_lock_with_no_script_and_a_link_to_a_file_is_none() {
    let project = Project::new();
    crashed_loop(&project);
    project
        .shell(&format!("cd q; ln -s {} state.lck; ln -s run.sh deps.lock", dead_pid()))
        .exits(0);
    project.shell("health init q && health recover q --yes --skip disk").exits(0);
    let is_left = |name| project.root.join("q").join(name).is_symlink();
    assert_eq!(["state.lck", "deps.lock"].map(is_left), [false, true]);
}

#[test]
fn one_recovery_requeues_a_folder_with_a_pid_file_or_a_lock_in_it() {
    let script = "os.rename(f'pending/{job}', f'running/{job}')\nwrite(f'running/{job}/pid', os.getpid())\nos.unlink(x)\nos.rename(f'running/{job}', f'done/{job}')";
    for (inside, stays) in [("pid", true), ("gpu.lock", false)] {
        let project = Project::new();
        let path = format!("running/b/{inside}");
        with_files(
            &project,
            &[
                ("w.py", script),
                ("pending/a/config", ""),
                ("running/b/config", ""),
                (&path, "{dead}"),
                ("done/", ""),
            ],
        );
        project.shell("health init q").exits(0);
        let layout = project.get("health.yaml");
        assert!(!layout.contains("running/b"), "{layout}");
        let answer =
            project.health(&["recover", "q", "--yes", "--skip", "disk", "--json"]).exits(0);
        assert!(
            answer.outcomes().iter().all(|outcome| outcome.contains("applied")),
            "{}",
            answer.out
        );
        assert!(project.has("q/pending/b/config"), "{layout}");
        assert_eq!(project.has(&format!("q/pending/b/{inside}")), stays, "{layout}");
    }
}

//! Which counters and state files a guess finds.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn a_counter_may_have_its_stages_name_and_init_names_the_numbers_that_it_leaves_out() {
    let project = Project::new();
    let script = "d = json.load(open('crawl.json'))\np['state'] == 'queued'\np['state'] = 'fetching'\np['state'] = 'fetched'\nDB.write_text(json.dumps(d))";
    let crawl = |queued, fetching| json!({"queued": queued, "fetching": fetching, "fetched": 1, "remaining": 2, "bytes": 900});
    let pages =
        json!({"a": {"state": "queued"}, "b": {"state": "fetching"}, "c": {"state": "fetched"}});
    let content = json!({"stats": crawl(1, 1), "pages": pages}).to_string();
    with_files(&project, &[("w.py", script), ("crawl.json", &content)]);
    project.shell("health init q").exits(0).says("Nothing checks `remaining` in crawl.json");
    project.shell("health recover q --yes --skip disk").exits(0);
    let after: serde_json::Value = serde_json::from_str(&project.get("crawl.json")).unwrap();
    assert_eq!(after["stats"], crawl(2, 0));
}

#[test]
fn a_torn_state_json_does_not_make_another_pipeline_ultra_analyzers() {
    let project = Project::new();
    with_files(&project, &[("state.json", "")]);
    assert_eq!(project.health(&["./q", "--json"]).json()["layout"], "ultra-analyzer");
    project.shell("health init q").exits(4);
    crashed_loop(&project);
    project.shell("health ./q").exits(1).says("doing/2.csv").says("state.json");
    project.write("good.json", "{}");
    let restore = "health restore ./q --checkpoint good.json --yes";
    project.shell(restore).exits(4).says("health init");
    project.shell(&format!("health init q && {restore}")).exits(0);
    assert_eq!(project.get("state.json"), "{}");
}

#[test]
fn guessed_counters_get_their_lock_and_a_total_that_can_be_written_off() {
    let project = Project::new();
    crashed_loop(&project);
    let script = "mkdir .stats.lock; jq '.done += 1' stats.json; rmdir .stats.lock";
    with_files(&project, &[("stats.json", r#"{"total": 3, "done": 1}"#), ("count.sh", script)]);
    project.shell("health init ./q").exits(0);
    assert!(project.get("health.yaml").contains(r#"counters: ".", lock: ".stats.lock"}"#));
    fs::remove_file(project.root.join("q/todo/4.csv")).unwrap();
    let report = project.shell("health ./q --json --skip disk").exits(1);
    let command = report.check("counters")["findings"][0]["repair"]["command"].clone();
    project.shell(&format!("{} --yes --skip disk", command.as_str().unwrap())).exits(0);
    assert_eq!(project.get("stats.json"), r#"{"total": 2, "done": 1}"#);
}

#[test]
fn a_state_file_that_was_torn_before_init_can_be_restored() {
    let project = Project::new();
    crashed_loop(&project);
    project.put("stats.json", r#"{"total": 3, "pend"#);
    project.write("good.json", r#"{"total": 3, "pending": 1}"#);
    project.shell("health init ./q").exits(0);
    project.shell("health restore ./q --checkpoint good.json --yes").exits(0);
    assert_eq!(project.get("stats.json"), r#"{"total": 3, "pending": 1}"#);
    fs::remove_file(project.root.join("q/stats.json")).unwrap();
    project.shell("health ./q --skip disk").exits(2).says("stats.json");
}

#[test]
fn the_sum_that_init_suggests_gives_exit_12() {
    let project = Project::new();
    crashed_loop(&project);
    project.put("stats.json", r#"{"total": 3, "todo": 1, "doing": 1, "done": 2}"#);
    project.shell("health init ./q").exits(0);
    let layout = project.get("health.yaml");
    let sums = layout.split('`').find(|text| text.starts_with("sums:")).unwrap();
    project.put("health.yaml", format!("{layout}{sums}\n"));
    project.shell("health ./q --only invariant").exits(12);
}

#[test]
fn a_torn_file_that_a_script_replaces_is_named_whatever_it_is_called() {
    let project = Project::new();
    let script = "fs.writeFileSync('t', text); fs.renameSync('t', 'outbox.json')";
    with_files(&project, &[("outbox.json", r#"{"mails": [{"state": "que"#), ("send.js", script)]);
    project.shell("health ./q --skip disk").exits(1).says("outbox.json is not whole");
}

#[test]
fn a_counter_in_a_text_file_is_rebuilt_if_its_name_says_what_it_counts() {
    for (file, before, after) in [
        ("done.txt", "0\n", "1\n"),
        (
            "progress.env",
            "# so far\r\nTOTAL=3\r\nDONE=\"0\"\r\n",
            "# so far\r\nTOTAL=3\r\nDONE=\"1\"\r\n",
        ),
    ] {
        let project = Project::new();
        crashed_loop(&project);
        with_files(&project, &[(file, before), ("count.sh", &format!("echo $DONE >{file}"))]);
        project.shell("health init q").exits(0);
        project.shell("health recover q --yes --skip disk").exits(0);
        assert_eq!(project.get(file), after);
    }
}

#[test]
fn a_keeper_says_that_another_script_kept_it_from_rebuilding_a_counter() {
    let project = Project::new();
    crashed_loop(&project);
    fs::remove_file(project.root.join("q/doing/2.csv")).unwrap();
    with_files(&project, &[("done.txt", "0"), ("watch.sh", "cat done.txt; sleep 100; true")]);
    project.shell("health init q").exits(0);
    let in_run = project.root.join("q");
    let watcher = Started::new(project.command("bash").arg("watch.sh").current_dir(in_run));
    let answer =
        project.shell("cd q; health keep . --workers 1 --yes --skip disk -- bash run.sh").exits(0);
    answer
        .says("2 done, 0 failed, 0 left; undecided: done.txt is 0")
        .says(&format!("pid {}", watcher.pid()));
    assert_eq!(project.get("done.txt"), "0");
}

#[test]
fn a_layout_that_was_guessed_beside_a_torn_file_is_never_healthy() {
    let project = Project::new();
    let script = "jq '.[0].status = \"running\"' jobs.json >next && mv next jobs.json";
    with_files(&project, &[("jobs.json", ""), ("w.sh", script)]);
    project.write("copy.json", r#"[{"status": "running"}, {"status": "pending"}]"#);
    project.shell("health init q && health restore q --checkpoint copy.json --yes").exits(0);
    project.shell("health q --skip disk").exits(5).says("delete health.yaml and run `health init`");
    project.shell("rm q/health.yaml; health init q; health recover q --yes --skip disk").exits(0);
    assert!(!project.get("jobs.json").contains("running"));
}

#[test]
fn an_empty_file_of_one_counter_is_rebuilt() {
    let project = Project::new();
    crashed_loop(&project);
    with_files(&project, &[("done.count", "1\n"), ("count.sh", "echo $DONE >done.count")]);
    project.shell("health init q").exits(0);
    project.put("done.count", "");
    project.shell("health recover q --yes --skip disk").exits(0);
    assert_eq!(project.get("done.count"), "1\n");
}

#[test]
fn a_fresh_run_gets_the_pid_field_and_the_flock_that_its_script_shows() {
    let project = Project::new();
    let script = "( flock 9; jq --argjson p $$ 'first(.[]|select(.status==\"pending\")) |= (.status=\"running\"|.pid=$p)' jobs.json >next; mv next jobs.json ) 9> jobs.lock\nedit '.status=\"done\"'";
    with_files(
        &project,
        &[("jobs.json", r#"[{"status": "pending"}, {"status": "done"}]"#), ("w.sh", script)],
    );
    project.shell("health init q").exits(0);
    let layout = project.get("health.yaml");
    assert!(
        layout.contains("pid_field: pid") && layout.contains("  lock: {flock: jobs.lock}"),
        "{layout}"
    );
}

#[test]
fn a_field_is_a_pid_if_the_script_says_so_and_the_one_awaited_lock_guards_the_counters() {
    let project = Project::new();
    let script = "while True:\n try: os.mkdir('.gate'); break\n except OSError: time.sleep(1)\n\
        job['status'] == 'pending'\njob.update(status='running', worker=os.getpid())\n\
        job.update(status='done')\nwrite('stats.json', {'done': n})\nos.rmdir('.gate')";
    with_files(&project, &[("w.py", script), ("stats.json", r#"{"done": 0}"#)]);
    with_files(
        &project,
        &[
            ("jobs/1.json", r#"{"status": "running", "worker": {dead}}"#),
            ("jobs/2.json", r#"{"status": "pending"}"#),
        ],
    );
    project.shell("health init q").exits(0);
    let layout = project.get("health.yaml");
    assert!(
        layout.contains("pid_field: worker") && layout.contains(r#"lock: ".gate"}"#),
        "{layout}"
    );
    project.put("stats.json", r#"{"do"#);
    project
        .shell("health recover q --yes --skip disk")
        .exits(0)
        .says("anew from the files: done 0");
}

#[test]
fn a_number_that_may_count_items_is_neither_trusted_nor_changed() {
    for (file, right, wrong, script) in [
        ("count.txt", "1\n", "0\n", "echo $((n + 1)) >count.txt"),
        ("stats.json", r#"{"fetched": 1}"#, r#"{"fetched": 0}"#, "jq '.fetched += 1' stats.json"),
        ("stats.json", r#"{"left": 2}"#, r#"{"left": 3}"#, "jq '.left -= 1' stats.json"),
    ] {
        let project = Project::new();
        crashed_loop(&project);
        with_files(&project, &[(file, wrong), ("count.sh", script)]);
        project.shell("health init q").exits(0).says("may count the items in");
        let recover = || project.shell("health recover q --yes --skip disk");
        recover().exits(5).says("it may count something else");
        assert_eq!(project.get(file), wrong);
        project.put(file, right);
        recover().exits(0);

        project.put(file, wrong);
        project.shell("sed -i /undecided:/d q/health.yaml; health init q").exits(0);
        recover().exits(0);
        assert_eq!(project.get(file), right);
    }
}

#[test]
fn a_number_that_follows_the_done_items_is_a_counter_and_other_numbers_are_none() {
    let project = Project::new();
    crashed_loop(&project);
    let stats = |sent| format!(r#"{{"sent_mails": {sent}, "retries": 2, "size": 2, "limit": 2}}"#);
    let script = "jq '.sent_mails += 1 | .retries += 1 | .size += $n | .limit' stats.json";
    with_files(&project, &[("done/0.csv", ""), ("stats.json", &stats(2)), ("count.sh", script)]);
    project.shell("health init q && mv q/doing/2.csv q/done").exits(0);
    project.shell("health recover q --yes --skip disk").exits(0);
    assert_eq!(project.get("stats.json"), stats(3));
    project.put("stats.json", "");
    project.shell("health recover q --yes --skip disk").exits(2).says("health restore");
}

#[test]
fn each_report_names_the_counts_that_the_layout_leaves_out() {
    let project = Project::new();
    crashed_loop(&project);
    let script = "echo $n >done.txt; echo $m >todo.txt; echo $n/3 >progress.txt";
    with_files(
        &project,
        &[("done.txt", "1"), ("todo.txt", "1"), ("progress.txt", "1/3"), ("n.sh", script)],
    );
    project.shell("health init q").exits(0).says("Nothing checks the count in progress.txt.");
    let left_out = "does not check the count in progress.txt; nor the count in todo.txt";
    project.shell("health recover q --yes --skip disk").exits(0).says(left_out);
}

#[test]
fn a_file_that_was_torn_before_init_gets_the_fields_with_which_a_script_makes_it() {
    for (first, code, after) in [
        (r#"{"total": len(jobs), "ok": 0}"#, 0, "{\"total\":3,\"ok\":1}\n"),
        (r#"{"total": 3, "ok": 0, "cursor": "a"}"#, 2, r#"{"tot"#),
    ] {
        let project = Project::new();
        crashed_loop(&project);
        let setup = format!("json.dump({first}, open('stats.json', 'w'))");
        with_files(&project, &[("setup.py", &setup), ("stats.json", r#"{"tot"#)]);
        project.shell("health init q && health recover q --yes --skip disk").exits(code);
        assert_eq!(project.get("stats.json"), after);
    }
}

#[test]
fn a_status_of_the_whole_run_is_no_claim_beside_a_queue() {
    let project = Project::new();
    crashed_loop(&project);
    project.put("state.json", r#"{"status": "running", "total": 3}"#);
    project.shell("health init q").exits(0);
    project
        .shell("health recover q --yes --skip disk")
        .exits(0)
        .says("not check `status` in state.json");
}

#[test]
fn a_counter_that_is_only_lowered_or_far_off_beside_a_true_total_is_rebuilt() {
    let project = Project::new();
    crashed_loop(&project);
    let script = "jq '.pending-=1|.done+=1|.cost+=$c' stats.json";
    let stats = |pending, done| {
        format!(r#"{{"total": 3, "pending": {pending}, "done": {done}, "cost": 7}}"#)
    };
    with_files(&project, &[("stats.json", &stats(1, 20)), ("count.sh", script)]);
    project.shell("health init q && health recover q --yes --skip disk").exits(0);
    assert_eq!(project.get("stats.json"), stats(2, 1));
    project.put("stats.json", "");
    project
        .shell("health restore q --yes")
        .exits(0)
        .says("as old as the copy: `cost` in stats.json");
}

#[test]
fn a_bare_count_stays_undecided_although_it_agrees() {
    let project = Project::new();
    crashed_loop(&project);
    let script = "echo $(($(cat count.txt) + 1)) >count.txt; n=$((n + 1))";
    with_files(&project, &[("done/0.csv", ""), ("count.txt", "2\n"), ("count.sh", script)]);
    project.shell("health init q && rm q/done/*").exits(0);
    project.shell("health recover q --yes --skip disk").exits(5);
    assert_eq!(project.get("count.txt"), "2\n");
}

#[test]
fn a_file_to_which_a_script_adds_a_field_is_not_written_anew() {
    let project = Project::new();
    crashed_loop(&project);
    let script = "jq '.done += 1 | .cursor = $name' stats.json";
    with_files(&project, &[("stats.json", r#"{"done": 1}"#), ("count.sh", script)]);
    project.shell("health init q && : >q/stats.json").exits(0);
    project.shell("health recover q --yes --skip disk").exits(2);
    assert_eq!(project.get("stats.json"), "");
}

#[test]
fn a_gate_for_which_the_layout_has_no_rule_does_not_pass() {
    let project = Project::new();
    crashed_loop(&project);
    project.shell("health init q").exits(0);
    project.shell("health q --only invariant").exits(5).says("defines anything for this check");
    project.shell("health q --only invariant,orphans").exits(0);
}

#[test]
fn a_torn_state_json_with_the_jobs_belongs_to_the_script_that_names_it() {
    let project = Project::new();
    let script = "s = load(open('state.json'))\nj['status'] = 'running'\nj['status'] = 'done'";
    with_files(&project, &[("worker.py", script)]);
    project.put("state.json", "");
    project.write("copy.json", r#"{"jobs": [{"status": "pending"}, {"status": "done"}]}"#);
    let report = project.shell("health ./q --skip disk").exits(1).says("state.json is not whole");
    assert!(!report.out.contains("ultra"), "{}", report.out);
    project.shell("health init q && health restore q --checkpoint copy.json --yes").exits(0);
    project.shell("rm q/health.yaml; health init q; health q").says("1 done, 0 failed, 1 left");
}

//! What a guess takes for an item, and for its last stage.

use crate::support::*;

const RECOVER: &str = "health recover q --yes --skip disk";
const FINISHED: &str = "health q --skip disk --require finished";

fn with_loop(items: &str, work: &str, files: &[(&str, &str)]) -> Project {
    let script = format!(
        "for f in todo/{items}; do\nn=$(basename $f)\nmv $f doing/ || continue\n{work}\nmv doing/$n done/\ndone"
    );
    let project = Project::new();
    with_files(&project, &[("w.sh", &script), ("todo/", ""), ("doing/", ""), ("done/1.csv", "")]);
    with_files(&project, files);
    project.shell("health init q").exits(0);
    project
}

#[test]
fn a_scratch_file_that_is_named_like_an_item_is_not_requeued() {
    for (work, is_scratch) in [
        ("sort doing/$n >doing/$n.clean.csv", true),
        ("t=doing/$n.clean.csv\nsort doing/$n >$t", true),
        ("cat doing/$n.clean.csv >out/$n.clean.csv", false),
    ] {
        let project = with_loop("*.csv", work, &[]);
        with_files(&project, &[("doing/2.csv", ""), ("doing/2.csv.clean.csv", "")]);
        project.shell(RECOVER).exits(0);
        assert!(project.has("q/todo/2.csv") && !project.has("q/doing/2.csv.clean.csv"));
        assert_eq!(project.has("q/todo/2.csv.clean.csv"), !is_scratch, "{work}");
    }
}

#[test]
fn an_item_of_a_new_type_counts_if_the_worker_takes_any() {
    let left_out = "does not check items that are not named *.csv";
    for (items, work, files, code, says) in [
        ("*", "", &[][..], 2, "1 item left"),
        ("*.csv", "", &[], 0, "finished"),
        ("*", "", &[("done/README", "")], 0, left_out),
        ("*", "w=doing/$n\nrun >$w.log", &[], 0, left_out),
    ] {
        let project = with_loop(items, work, files);
        project.put("todo/2.tsv", "");
        project.shell(FINISHED).exits(code).says(says);
    }
}

#[test]
fn a_folder_from_which_items_go_on_does_not_show_that_the_run_is_finished() {
    let project = with_loop("*.csv", "mv done/$last uploaded/", &[("uploaded/", "")]);
    project.shell(FINISHED).exits(5).says("items go on from done to uploaded");
}

#[test]
fn a_counter_of_a_folder_that_workers_prune_is_not_lowered() {
    let work = "find done -mtime +7 -delete; jq '.done += 1' stats.json";
    let project = with_loop("*.csv", work, &[("stats.json", r#"{"done": 3}"#)]);
    project.shell(RECOVER).exits(5);
    assert_eq!(project.get("stats.json"), r#"{"done": 3}"#);
}

#[test]
fn a_status_between_two_steps_is_left_to_do_and_no_target_of_a_requeue() {
    let script = "load('jobs.json')\nif j['status'] == 'pending':\n j['status'] = 'downloading'\n j['status'] = 'downloaded'\n\
        if j['status'] == 'skipped': continue\nif j['status'] == 'downloaded':\n j['status'] = 'skipped'\n j['status'] = 'done'";
    let jobs = r#"[{"status": "downloaded"}, {"status": "downloading"}, {"status": "skipped"}]"#;
    let project = Project::new();
    with_files(&project, &[("w.py", script), ("jobs.json", jobs)]);
    project.shell("health init q").exits(0).says("the status skipped count as ended");
    project.shell(RECOVER).exits(0).says("2 left");
    assert_eq!(project.get("jobs.json"), jobs.replace("downloading", "pending"));
}

#[test]
fn a_file_for_each_job_gets_its_lock_and_no_backward_pair() {
    let script = "for (const f of fs.readdirSync('jobs')) { const p = 'jobs/' + f, lock = p + '.lock'\n\
        fs.writeFileSync(lock, `${process.pid}`, {flag: 'wx'})\nif (j.state === 'queued') j.state = 'sending'\n\
        fs.writeFileSync(`sent/${j.id}.eml`, '')\nj.state = 'sent'\nfs.unlinkSync(lock) }";
    let project = Project::new();
    let job = |state| format!(r#"{{"state": "{state}"}}"#);
    let (queued, sent) = (job("queued"), job("sent"));
    with_files(&project, &[("jobs/1.json", &sent), ("jobs/2.json", &queued)]);
    with_files(&project, &[("w.js", script), ("sent/1.eml", "")]);
    let answer = project.shell("health init q").exits(0).says("Nothing checks the files in sent/");
    assert!(!answer.out.contains("paired:"));
    with_files(&project, &[("jobs/2.json.lock", "{dead}")]);
    project.shell(RECOVER).exits(0);
    assert!(!project.has("q/jobs/2.json.lock"));
}

#[test]
fn a_claim_that_no_script_removes_may_be_that_of_a_done_item() {
    let script = "for f in pages/*.md; do\nid=$(basename $f .md)\nmkdir claims/$id 2>/dev/null || continue\ncat $f >out/$id.html\ndone";
    let project = Project::new();
    with_files(&project, &[("w.sh", script), ("pages/2.md", ""), ("claims/2/", ""), ("out/", "")]);
    project.shell("health init q").exits(0);
    assert!(!project.get("health.yaml").contains("claims/2"));
    let report = project.shell(RECOVER).exits(5).says("may mark an item that is done");
    assert!(!report.says("has no whole result").out.contains("stale lock:"));
    assert!(project.has("q/claims/2"));
}

#[test]
fn a_scratch_file_whose_path_is_made_from_the_items_is_not_requeued() {
    let script = "for p in glob('todo/*.json'):\n w = join('doing', basename(p))\n os.rename(p, w)\n \
        note = w[:-5] + '.progress.json'\n with open(note, 'w') as f: pass\n os.rename(w, join('done', n))";
    let project = Project::new();
    with_files(&project, &[("w.py", script), ("todo/1.json", ""), ("done/", "")]);
    with_files(&project, &[("doing/2.json", ""), ("doing/2.progress.json", "")]);
    project.shell("health init q").exits(0);
    project.shell(RECOVER).exits(0).says("2 left");
}

#[test]
fn an_item_under_a_longer_name_keeps_the_run_from_being_finished() {
    for (work, left, code) in [
        ("gzip doing/$n", "doing/2.csv.gz", 5),
        ("mv doing/$n done/$n.part; mv done/$n.part done/$n", "done/2.csv.part", 1),
        ("run >doing/$n.log", "doing/2.csv.log", 0),
        ("gzip -k doing/$n", "doing/1.csv.gz", 0),
    ] {
        let project = with_loop("*.csv", work, &[]);
        project.write(&format!("q/{left}"), "all that is left");
        project.shell(FINISHED).exits(code);
        project.shell(RECOVER).exits(code);
        assert!(project.has(&format!("q/{left}")));
    }
}

#[test]
fn a_counter_of_done_items_is_not_lowered_by_more_than_kills_explain() {
    for (later, code, after) in [(3, 0, 1), (16, 1, 16)] {
        let stats = |done| format!(r#"{{"done": {done}}}"#);
        let project =
            with_loop("*.csv", "jq '.done += $k' stats.json", &[("stats.json", &stats(1))]);
        project.put("stats.json", stats(later));
        project.shell(RECOVER).exits(code);
        assert_eq!(project.get("stats.json"), stats(after));
        project.shell(&format!("{RECOVER} --accept-loss")).exits(0);
        assert_eq!(project.get("stats.json"), stats(1));
    }
}

#[test]
fn of_claims_that_stay_beside_a_list_only_those_of_unfinished_items_go() {
    let one = "grep -qx $1 done.txt && exit\nmkdir claims/$1 || exit\necho $1 >>done.txt";
    let project = Project::new();
    with_files(
        &project,
        &[("one.sh", one), ("run.sh", "touch done.txt; xargs -n1 ./one.sh <ids.txt")],
    );
    with_files(&project, &[("ids.txt", "1\n2\n"), ("done.txt", "1\n2\n"), ("claims/1/", "")]);
    project.shell("health init q").exits(0);
    project.let_pass(3600);
    project.shell(FINISHED).exits(0).says("2 done");
    with_files(&project, &[("ids.txt", "1\n2\n3\n"), ("claims/3/", "")]);
    project.shell(RECOVER).exits(0).says("2 done, 0 failed, 1 left");
    project.shell("health heal q").exits(0);
    assert!(project.has("q/claims/1") && !project.has("q/claims/3"));
}

#[test]
fn pythons_slash_needs_no_spaces() {
    let script = "WORK=B/'doing'; DONE=B/'done'\nfor f in (B/'todo').glob('*.jpg'):\n w=WORK/f.name\n f.rename(w)\n \
        t=DONE/(f.name+'.part')\n shutil.move(w,t)\n os.replace(t,DONE/f.name)";
    let project = Project::new();
    with_files(&project, &[("w.py", script), ("todo/1.jpg", ""), ("doing/", ""), ("done/", "")]);
    project.shell("health init q").exits(0);
    project.put("done/2.jpg.part", "");
    project.shell(RECOVER).exits(1).says("may be the only copy");
}

#[test]
fn a_lock_folder_is_not_confused_with_a_file_that_ends_alike() {
    let script = "for d in jobs/*/; do\n[ -e $d/DONE ] && continue\nmkdir $d/.lock || continue\ntouch $d/DONE; rmdir $d/.lock\ndone";
    let project = Project::new();
    with_files(&project, &[("w.sh", script), ("jobs/a/.lock/", "")]);
    for job in ["a", "b", "c"] {
        project.put(&format!("jobs/{job}/deps.lock"), "pins");
    }
    project.shell("health init q").exits(0);
    project.shell(RECOVER).exits(0);
    assert!(!project.has("q/jobs/a/.lock") && project.has("q/jobs/a/deps.lock"));
}

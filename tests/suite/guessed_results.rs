//! What a guess makes of results and temporary files, and what a sweep says before `init`.

use serde_json::json;

use crate::support::*;

const WRITES_RESULTS: &str = "for job in todo/*.csv; do\n name=${job#todo/}; mv $job doing/ || continue\n \
    sort doing/$name >out/$name.part && mv out/$name.part out/${name%.csv}.txt\n mv doing/$name done/\ndone";

#[test]
fn only_the_workers_own_temporary_files_are_set_aside() {
    let project = Project::new();
    crashed_loop(&project);
    let setup = "mkdir todo doing done out; mv /data/*.csv todo/";
    with_files(
        &project,
        &[("run.sh", WRITES_RESULTS), ("setup.sh", setup), ("out/2.csv.part", "ha")],
    );
    let others = ["todo/5.csv.part", "notes.part", "out/1.part.txt", "out/1.tmp"];
    others.iter().for_each(|file| project.put(file, ""));
    project.shell("health init q && health recover q --yes --skip disk").exits(0);
    assert!(!project.has("q/out/2.csv.part") && !project.get("health.yaml").contains("setup.sh"));
    assert!(others.iter().all(|file| project.has(&format!("q/{file}"))));
}

#[test]
fn the_pair_that_init_suggests_finds_a_lost_result() {
    let project = Project::new();
    crashed_loop(&project);
    with_files(&project, &[("run.sh", WRITES_RESULTS), ("out/1.txt", "")]);
    let answer = project.shell("health init q").exits(0);
    let pair = answer.out.split('`').find(|text| text.starts_with("paired:")).unwrap();
    project.put("health.yaml", format!("{}{pair}\n", project.get("health.yaml")));
    project.shell("health init q && health q --only paired-files").exits(0);
    project.shell("rm q/out/1.txt; health q --only paired-files").exits(1).says("has no out/1.txt");
}

#[test]
fn a_result_that_is_renamed_into_place_outlasts_its_dead_marker() {
    for (write, is_kept) in
        [("sort $f >$out", false), ("sort $f >$out.tmp && mv $out.tmp $out", true)]
    {
        let project = Project::new();
        let script = format!(
            "for f in in/*.csv; do\nout=out/$(basename $f .csv).txt\n[ -e $out ] && continue\nmkdir $f.lock || continue\n{write}\nrmdir $f.lock\ndone"
        );
        with_files(
            &project,
            &[("w.sh", &script), ("in/a.csv", ""), ("in/a.csv.lock/", ""), ("out/a.txt", "x")],
        );
        project.shell("health init q && health recover q --yes --skip disk").exits(0);
        assert_eq!((project.has("q/out/a.txt"), project.has("q/in/a.csv.lock")), (is_kept, false));
    }
}

#[test]
fn a_sweep_names_the_pipelines_that_have_no_layout() {
    let project = Project::new();
    crashed_loop(&project);
    for (file, content) in [
        ("b/jobs.json", r#"[{"id": 1, "status": "running"}, {"id": 2, "status": "pending"}]"#),
        ("c/in/1.json.processing", ""),
        ("c/in/2.json", ""),
        ("c/w.sh", "for f in in/*.json; do mv $f $f.processing; done"),
        ("d/queue/1.json", ""),
        ("d/work/w-7/2.json", ""),
        ("d/finished/3.json", ""),
        ("editor/tasks.json", r#"{"tasks": [{"label": "build"}]}"#),
        ("library/processing/__init__.py", ""),
        ("library/queue/__init__.py", ""),
    ] {
        project.write(file, content);
    }
    let path = |name: &str| project.root.join(name);
    let found = || project.shell("health sweep . --json").json()["without_layout"].clone();
    assert_eq!(found(), json!([path("b"), path("c"), path("d"), path("q")]));
    project.shell("health sweep").exits(0).says("finds their dead claims): b, c, d, q\n");
    project.shell("health init q").exits(0);
    assert_eq!(found(), json!([path("b"), path("c"), path("d")]));
}

#[test]
fn a_sweep_finds_a_file_of_jobs_of_any_name_beside_a_script() {
    let project = Project::new();
    let jobs = r#"{"mail": [{"id": 1, "status" : "sending"}, {"id": 2, "status": "queued"}]}"#;
    for folder in ["mailer", "app/node_modules/mailer"] {
        project.write(&format!("{folder}/letters.json"), jobs);
        project.write(
            &format!("{folder}/send.js"),
            "m.status = 'sending'; save('letters.json'); m.status = 'sent'",
        );
    }
    project.write("app/tsconfig.json", r#"{"strict": true}"#);
    project.write("app/index.js", "");
    let sweep = project.shell("health sweep . --json").json();
    assert_eq!(sweep["without_layout"], json!([project.root.join("mailer")]));
}

#[test]
fn a_sweep_names_a_pipeline_with_a_list_of_done_items_and_a_lock_with_no_holder() {
    let project = Project::new();
    let script = "p = load('p-done.json'); for (f of readdirSync('input')) p.processed.push(f)";
    with_files(&project, &[("index.js", script), ("input/a.md", ""), ("input/b.md", "")]);
    project.put("p-done.json", r#"{"processed": ["a.md"]}"#);
    assert_eq!(project.sweep(&[]).json()["without_layout"], json!([project.root.join("q")]));

    with_files(&project, &[(".lock/", ""), ("other/x.lock/", "")]);
    let locks = json!([project.root.join("q/.lock"), project.root.join("q/other/x.lock")]);
    assert_eq!(project.sweep(&[]).exits(0).json()["unjudged"], locks);
    project.let_pass(3600);
    assert_eq!(project.sweep(&[]).alarms(), ["lockfiles .lock", "lockfiles other/x.lock"]);
}

#[test]
fn each_report_says_that_the_results_are_not_checked() {
    let marks = "for f in in/*.csv; do n=$(basename $f .csv)\n[ -e sums/$n.done ] && continue\nmkdir $f.lock\nsum $f >sums/$n.sum; touch sums/$n.done; rmdir $f.lock\ndone";
    let marked = [("w.sh", marks), ("in/a.csv", ""), ("sums/a.done", ""), ("sums/a.sum", "")];
    let fresh =
        [("w.sh", WRITES_RESULTS), ("todo/1.csv", ""), ("doing/", ""), ("done/", ""), ("out/", "")];
    for (files, by_init, by_report) in [
        (
            &marked[..],
            r#"[{each: "sums/*.done", needs: "sums/{id}.sum"}]"#,
            "the results of done items",
        ),
        (&fresh[..], "Nothing checks the files in out/.", "the files in out/"),
    ] {
        let project = Project::new();
        with_files(&project, files);
        project.shell("health init q").exits(0).says(by_init);
        let left_out = format!("does not check {by_report}");
        project.shell("health q --skip disk").exits(0).says(&left_out);
        project.shell("echo >>q/health.yaml; health q --skip disk").exits(0).says(&left_out);
    }
}

#[test]
fn a_done_record_or_marker_with_no_result_is_found_and_retried() {
    let records = "jq '.[0].status = \"running\"' jobs.json\necho >\"pdf/$id.pdf\"\njq '.[0].status = \"done\"' jobs.json";
    let jobs = r#"[{"id": "a", "status": "done"}, {"id": "b", "status": "done"}, {"id": "c", "status": "pending"}]"#;
    let markers = "for f in docs/*.md; do n=$(basename $f .md)\n[ -e marks/$n.done ] && continue\nmkdir $f.lock\nrun $f >pdf/$n.pdf; touch marks/$n.done; rmdir $f.lock\ndone";
    let docs = ["docs/a.md", "docs/b.md", "docs/c.md", "marks/a.done", "marks/b.done"]
        .map(|file| (file, ""));
    for (script, files) in [(records, &[("jobs.json", jobs)][..]), (markers, &docs)] {
        let project = Project::new();
        with_files(&project, &[&[("w.sh", script), ("pdf/a.pdf", "")], files].concat());
        let answer = project.shell("health init q").exits(0).says("paired:");
        let pair = answer.out.split('`').find(|text| text.starts_with("paired:")).unwrap();
        project.put("health.yaml", format!("{}{pair}\n", project.get("health.yaml")));
        let report =
            project.shell("health init q -q; health q --json --require no-failures").exits(2);
        let findings = report.check("paired-files")["findings"].clone();
        assert_eq!(each(&findings, "code"), json!(["unpaired-file"]));
        let retry =
            findings[0]["repair"]["command"].as_str().unwrap().replace(" -- ", " --yes --json -- ");
        let progress = project.shell(&retry).exits(0).json()["progress"].clone();
        assert_eq!((&progress["done"], &progress["pending"]), (&json!(1), &json!(2)));
        project.shell("health q --only paired-files").exits(0);
    }
}

#[test]
fn a_folder_named_in_is_no_loop() {
    let project = Project::new();
    let script = "for f in in/*.csv; do\nid=$(basename $f .csv)\n[ -e out/$id.txt ] && continue\nmkdir in/$id.lock || continue\nsort $f >out/$id.txt\nrm -r in/$id.lock\ndone";
    with_files(
        &project,
        &[("w.sh", script), ("in/a.csv", ""), ("in/a.lock/", ""), ("out/a.txt", "cut o")],
    );
    project.shell("health init q && health recover q --yes --skip disk").exits(0);
    assert!(!project.has("q/out/a.txt") && !project.has("q/in/a.lock"));

    project.put("w.sh", script.replace("rm -r in/$id.lock\n", ""));
    project.shell("rm q/health.yaml; health init q").says("whether a kill has cut off a result");
}

#[test]
fn a_temporary_file_stays_if_its_worker_has_removed_the_input() {
    let project = Project::new();
    crashed_loop(&project);
    let script = WRITES_RESULTS.replace("&& mv out", "&& rm doing/$name && mv out");
    with_files(&project, &[("run.sh", &script), ("out/7.csv.part", "all that is left")]);
    project.shell("health init q").exits(0);
    project.shell("health recover q --yes --skip disk").exits(1).says("may be the only copy");
    assert!(project.has("q/out/7.csv.part"));
}

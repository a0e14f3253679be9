//! A wrong layout is refused, is `unknown`, or shows in `layouts check`. It does no harm.

use crate::support::{Project, dead_pid, pipeline_tree};

const QUEUE: &str = "queues: [{items: '*.json', pending: inbox, in_progress: doing, done: out}]";

fn check(body: &str) -> crate::support::Answer {
    let project = Project::new();
    project.set_layout(body);
    project.health(&["layouts", "check", "layout.yaml"])
}

#[test]
fn a_rule_that_is_unsound_is_refused() {
    for (rules, words) in [
        ("drafts: [{path: out/*, repair: set-aside}]", "would take the items in `out`"),
        ("drafts: [{path: '**/*.json', repair: set-aside}]", "would take the items"),
        ("locks: [{path: '{tmp,doing}/*', content: empty, repair: remove}]", "items in `doing`"),
        ("log: {file: a.log}\ndrafts: [{path: '*.log', repair: set-aside}]", "would take `a.log`"),
        (
            "state: {file: s, lock: {flock: l}}\nlocks: [{path: l, content: empty, repair: remove}]",
            "would take `l`",
        ),
        ("drafts: [{path: a, repair: delete}]", "needs an `owner`"),
        ("locks: [{path: a, owner: {has_it_open: true}, repair: delete}]", "can only be `remove`"),
        ("locks: [{path: a, owner: {host_field: h}, advice: x}]", "needs `pid_field`"),
        ("locks: [{path: a, type: folder, content: pid, advice: x}]", "reads a file"),
        ("locks: [{path: a, owner: {pid_in_path: x}, advice: x}]", "needs a group"),
        ("claims: [{path: j/*, repair: {set: {a: 1}}}]", "needs `where`"),
        ("claims: [{path: j/*, where: {s: busy}, repair: {unset: pid}}]", "stays claimed"),
        (
            "claims: [{path: j/*, where: {s: busy}, repair: {sett: {s: free}}}]",
            "did you mean `set`",
        ),
        ("claims: [{path: j/*, where: {s: {t: busy}}, advice: x}]", "`a.b`"),
        ("locks: [{path: '{a,../b}', advice: x}]", "outside the run"),
        ("required: [{path: a, when: {step: x}}]", "needs `state`"),
    ] {
        check(&format!("{QUEUE}\n{rules}")).exits(4).says("layout.yaml").says(words);
    }
    check("queues: [{pending: 'in/*', in_progress: a}]\nclaims: [{path: a/*, repair: requeue}]")
        .exits(4)
        .says("one folder `pending`");
    check("queues: [{in_progress: 'a/*'}]\nlocks: [{path: a/*, repair: remove}]")
        .exits(4)
        .says("would take `a/");
}

#[test]
fn a_type_error_names_its_key() {
    for (body, words) in [
        (
            "queues: [{pending: a, longest_name: long}]",
            "`queues[0].longest_name` must be a whole number",
        ),
        ("locks: [{path: a, long_lived: maybe}]", "`locks[0].long_lived` must be true or false"),
        ("locks: 7", "`locks` must be a list"),
        ("locks: [{path: a, owner: me}]", "`locks[0].owner` must be keys"),
        ("description: [a]", "`description` must be one value"),
        ("locks: [{path: a, stale_after: soon}]", "locks[0].stale_after"),
        ("locks: [{path: a, repair: [remove]}]", "locks[0].repair"),
    ] {
        check(body).exits(4).says(words).says("line 3");
    }
}

#[test]
fn a_harmless_key_with_no_effect_loads_with_a_note() {
    check(&format!(
        "{QUEUE}\ndrafts: [{{path: out/*.tmp, repair: set-aside, journal: true, advice: x}}]"
    ))
    .exits(0)
    .says("drafts[0].advice: has no effect");
    check("workers: [{name: w, script: w, raises: nothing}]")
        .exits(0)
        .says("`nothing` is in neither");
}

#[test]
fn keys_that_had_no_effect_on_some_entries_work() {
    let (project, live) = (Project::new(), std::process::id().to_string());
    project.set_layout(
        r"locks:
  - {path: own.lock, owner: {pid_file: own.lock}, long_lived: true, repair: remove}
  - {path: a/beside.lock, owner: {pid_file: pid}, long_lived: true, repair: remove}
  - {path: 'named-*', owner: {pid_file: pid, pid_in_name: '(?<pid>\d+)'}, long_lived: true, stale_after: 0s, repair: remove}
drafts: [{path: '*.tmp', critical_after: 1h, advice: look}]",
    );
    for (path, text) in [
        ("own.lock", &*live),
        ("a/beside.lock", ""),
        ("a/pid", &live),
        (&format!("named-{live}/x"), ""),
        ("a.tmp", ""),
    ] {
        project.put(path, text);
    }
    let answer = project.mend().exits(2);
    assert_eq!((answer.codes(), answer.outcomes()), (vec!["stale-draft".to_owned()], vec![]));
}

#[test]
fn an_item_that_a_draft_rule_matches_too_stays() {
    let project = Project::new();
    project.set_layout(&format!("{QUEUE}\ndrafts: [{{path: out/job-*, repair: set-aside}}]"));
    project.put("out/job-1.json", "");
    project.put("out/job-1.tmp", "");
    project.mend().says("takes it for an item");
    assert_eq!([project.has("q/out/job-1.json"), project.has("q/out/job-1.tmp")], [true, false]);
}

#[test]
fn a_folder_of_another_kind_is_unknown_and_untouched() {
    let project = Project::new();
    project.put("tmp/precious", "");
    for (body, words) in [
        (QUEUE, "none of inbox, doing, out"),
        ("state: {file: s.json}", "none of s.json"),
        ("recognise: {all: [tmp, cur]}", "marks of one: cur"),
    ] {
        project.set_layout(&format!("{body}\ndrafts: [{{path: tmp/*, repair: set-aside}}]"));
        project.mend().exits(5).says(words);
        assert!(project.has("q/tmp/precious"));
    }
    project.put("inbox/1.json", "");
    project.set_layout(&format!("recognise: {{all: s.json}}\nstate: {{file: s.json}}\n{QUEUE}"));
    project.examine(&[]).exits(2).says("state-missing");
}

#[test]
fn a_total_is_not_lowered_while_its_items_are_in_sight() {
    for (files, item) in
        [("[inbox, doing, out]", "doing/w1/2.json"), ("[inbox, out]", "doing/2.json")]
    {
        let project = Project::new();
        project.set_layout(&format!(
            "state: {{file: s, counters: .}}\n{QUEUE}\nclaims: [{{path: doing/*/*.json, advice: look}}]\n\
             counters: [{{name: total, files: {files}}}]\nworkers: [{{name: w, script: none.sh}}]"
        ));
        [("s", r#"{"total": 2}"#), ("out/1.json", ""), (item, "")]
            .iter()
            .for_each(|(path, text)| project.put(path, text));
        project.mend().exits(1).says(&format!("does not count {item}"));
        assert_eq!(project.get("s"), r#"{"total": 2}"#);
        std::fs::remove_file(project.root.join("q").join(item)).unwrap();
        project.examine(&["--fix", "--yes", "--accept-loss"]).exits(0);
    }
}

#[test]
fn keys_that_describe_something_else_show_in_a_check_and_no_total_is_written_off() {
    let project = Project::new();
    [("s", r#"{"total": 1}"#), ("s.lock", ""), ("out/1.job", "")]
        .iter()
        .for_each(|(path, text)| project.put(path, text));
    let layout = |more: &str| {
        project.set_layout(&format!(
            "state: {{file: s, counters: .{more}}}\n{QUEUE}\nworkers: [{{name: w, script: none.sh}}]\n\
             counters: [{{name: total, files: [inbox, out]}}, {{name: jobs, matches: out/*}}]"
        ));
    };
    layout(", lock: s.lock");
    let answer = project.health(&["layouts", "check", "layout.yaml", "./q"]).exits(1);
    answer.says("`*.json` matches no entry").says("has no `jobs`").says("{flock: s.lock}");
    layout("");
    assert_eq!(project.mend().exits(1).says("does not count out/1.job").outcomes(), [""; 0]);
}

#[test]
fn a_check_against_a_run_shows_what_each_rule_sees() {
    let (project, live) = (Project::new(), std::process::id());
    project.put("doing/live.json", format!(r#"{{"pid": {live}}}"#));
    project.put("doing/dead.json", format!(r#"{{"pid": {}}}"#, dead_pid()));
    ["inbox/.keep", "out/.keep"].iter().for_each(|path| project.put(path, ""));
    let before = pipeline_tree(&project.root.join("q"));
    let check = |queue: &str, field: &str| {
        project.set_layout(&format!("{queue}\nclaims: [{{path: doing/*.json, owner: {{pid_field: {field}}}, repair: requeue}}]"));
        project.health(&["layouts", "check", "layout.yaml", "./q"])
    };
    let answer = check(QUEUE, "pid")
        .exits(0)
        .says("2 entries match; if every worker died, --fix would repair 2");
    answer
        .says(&format!("doing/live.json (pid_field: {live})"))
        .says("has ended")
        .says("move doing/live.json back to inbox");
    check(QUEUE, "owner")
        .exits(1)
        .says("claims[0].owner.pid_field: it reads a pid from no entry")
        .says("would repair 0");
    check(&QUEUE.replace("inbox", "inobx"), "pid")
        .exits(1)
        .says("no `inobx`; the nearest is `inbox`");
    assert_eq!(pipeline_tree(&project.root.join("q")), before);
}

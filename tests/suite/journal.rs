//! The journal and `undo`.

use std::fs;

use crate::support::*;

const HEADER: &str = r#"{"version":1,"occasion":"fix","at":"2026-03-01T12:00:00Z","pid":7}"#;
const ENTRY: &str = ".health/journal/000001/changes.jsonl";

pub fn journal_holds(run: &Run<'_>, text: &str) -> bool {
    tree(&run.path.join(".health/journal"))
        .into_values()
        .filter_map(|(_, content)| content)
        .any(|content| content.contains(text))
}

#[test]
fn undo_reverses_moves_and_counters_but_not_locks_and_only_once() {
    let project = Project::new();
    let run = project.run("demo").wrecked();
    let mut expected = pipeline_tree(&run.path);
    run.fix(&[]).exits(0);
    assert!(journal_holds(&run, "half a state") && !run.has(".state.inc.Ab12Cd"));
    expected.retain(|path, _| !path.to_str().unwrap().contains("lock.d"));
    expected.insert(
        "run.log".into(),
        pipeline_tree(&run.path)[std::path::Path::new("run.log")].clone(),
    );
    // A heal in between has nothing that could be undone, and does not hide the fix.
    run.lock(CLAIM_LOCK, 120);
    project.health(&["heal"]).exits(0);

    project.health(&["undo", "--yes"]).exits(0);
    assert_eq!(pipeline_tree(&run.path), expected);
    project.health(&["undo", "--yes"]).exits(0).says("nothing to undo");
    project
        .health(&["undo", "--list"])
        .exits(0)
        .says("fix (undone)")
        .says("no live process names it");
}

#[test]
fn undo_never_reaches_past_the_last_fix() {
    let project = Project::new();
    let run = project.run("demo").wrecked();
    run.fix(&[]).exits(0);
    run.lock(CLAIM_LOCK, 120);
    run.fix(&[]).exits(0);
    project.health(&["undo", "--yes"]).exits(0).says("nothing to undo");
    run.assert_counters_true();
}

#[test]
fn undo_refuses_once_the_run_has_moved_on() {
    let changes: [fn(&Run<'_>); 3] = [
        |run| run.set("status", Some("blocked".into())),
        |run| run.claim(&run.topics("pending")[0]),
        |run| run.write("topics/pending/T009.md", "new"),
    ];
    for change in changes {
        let project = Project::new();
        let run = project.run("demo").wrecked();
        run.fix(&[]).exits(0);
        change(&run);
        let before = tree(&run.path);
        project.health(&["undo", "--yes"]).exits(2).says("moved on");
        assert_eq!(tree(&run.path), before);
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_name_that_is_not_utf_8_is_requeued_and_brought_back() {
    use std::os::unix::ffi::OsStrExt;
    let project = Project::new();
    let run = project.run("demo");
    run.claim("T004__p2__seat-growth.md");
    let folder = run.path.join("topics/in-progress");
    let odd = folder.join(std::ffi::OsStr::from_bytes(b"T004__caf\xe9.md"));
    fs::rename(folder.join("T004__p2__seat-growth.md"), &odd).unwrap();
    run.fix(&[]).exits(0).says(r"caf\\xe9");
    assert!(!odd.exists());
    project.health(&["undo", "--yes"]).exits(0);
    assert!(odd.exists());
}

/// Entries as this format's first version wrote them must open in every later release.
#[test]
fn a_version_1_entry_is_undone_and_a_strange_one_is_refused() {
    let change = r#"{"at":"2026-03-01T12:00:00Z","change":"move","from":"topics/done/T005.md","to":"topics/pending/T005__p3__support-load.md","evidence":"none"}"#;
    let project = Project::new();
    let run = project.run("demo");
    let store = |text: String| run.write(ENTRY, text);
    store(format!("{}\n{change}\n", HEADER.replace(":1,", ":2,")));
    project.health(&["undo", "--yes"]).exits(2).says("changes.jsonl").says("version 2");
    store(format!("{HEADER}\n{}\n", change.replace("topics/done", "..")));
    project.health(&["undo", "--yes"]).exits(2).says("outside the run");
    store(format!("{HEADER}\n{change}\n{{\"at\":\"20"));
    project.health(&["undo", "--yes"]).exits(0);
    assert!(run.has("topics/done/T005.md"));
}

#[test]
fn beyond_fifty_entries_the_journal_drops_only_old_ones_and_a_keepers_routine() {
    let project = Project::new();
    let run = project.run("demo");
    let lock = r#"{"at": "", "change": "remove-lock", "path": "a", "kept": "1-a", "evidence": ""}"#;
    let draft = lock.replace("remove-lock", "set-aside");
    let oldest = [
        (31, "fix", &*draft),
        (29, "fix", lock),
        (0, "keep", lock),
        (0, "keep", &draft),
        (31, "keep", &draft),
    ];
    for (number, (days, occasion, line)) in
        (1..).zip(oldest.into_iter().chain([(31, "keep", lock); 49]))
    {
        let at = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * days);
        let header = serde_json::json!({"version": 1, "occasion": occasion, "at": at, "pid": 1});
        run.write(
            format!(".health/journal/{number:06}/changes.jsonl"),
            format!("{header}\n{line}\n"),
        );
    }
    run.lock(CLAIM_LOCK, 120);
    project.health(&["heal"]).exits(0);
    let kept: Vec<_> =
        (1..=7).filter(|number| run.has(&format!(".health/journal/{number:06}"))).collect();
    assert_eq!(kept, [2, 4, 6, 7]);
}

const LAST_TOPIC: &str = "topics/pending/T005__p3__support-load.md";

fn move_line(from: &str, to: &str, evidence: &str) -> String {
    let at = "2026-03-01T12:00:01Z";
    serde_json::json!({"at": at, "change": "move", "from": from, "to": to, "evidence": evidence})
        .to_string()
}

#[test]
fn an_entry_of_many_pieces_reads_the_same_however_it_was_saved() {
    let evidence = |number: usize| format!("é\u{10a} {number}");
    let line = |number| move_line("topics/done/T005é.md", LAST_TOPIC, &evidence(number));
    let text = format!("{HEADER}\n{}\n", (0..4000).map(line).collect::<Vec<_>>().join("\n"));

    let forms: [Vec<u8>; 4] = [
        format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")).into(),
        [text.as_bytes(), b"{\"evidence\":\"\xc3"].concat(),
        [text.as_bytes(), &vec![0; 17 << 20]].concat(),
        ["{\"torn\n".repeat(40_000), text].concat().into(),
    ];
    for form in forms {
        let project = Project::new();
        let run = project.run("demo");
        run.write(ENTRY, form);
        let listed = project.health(&["undo", "--list", "--json"]).json();
        let changes = listed["entries"][0]["changes"].as_array().unwrap();
        let listed = changes.iter().map(|change| change["evidence"].as_str().unwrap());
        assert!(listed.eq((0..4000).map(evidence)));
        project.health(&["undo", "--yes"]).exits(0);
        assert!(run.has("topics/done/T005é.md"));
    }
}

#[test]
fn two_moves_to_one_place_are_refused() {
    let project = Project::new();
    let run = project.run("demo");
    let [one, other] =
        ["done", "failed"].map(|at| move_line(&format!("topics/{at}/T005.md"), LAST_TOPIC, ""));
    run.write(ENTRY, format!("{HEADER}\n{one}\n{other}\n"));
    project.health(&["undo", "--yes"]).exits(2).says("changes.jsonl has two moves to");
    assert!(run.has(LAST_TOPIC));
}

#[test]
fn a_line_over_a_limit_is_refused() {
    let project = Project::new();
    let run = project.run("demo");
    let line = |evidence: &str| move_line("topics/done/T005.md", LAST_TOPIC, evidence);
    let store = |line: String| run.write(ENTRY, format!("{HEADER}\n{line}\n"));
    store(line(&"a".repeat(17 << 20)));
    project.health(&["undo", "--yes"]).exits(2).says("changes.jsonl").says("16.00 MiB");
    store(line("").replace("\"\"", &format!("\"\",\"x\":[{}0]", "null,".repeat(100_000))));
    project.health(&["undo", "--yes"]).exits(2).says("changes.jsonl").says("100000 values");
    store(line(&"[,".repeat(200_000)));
    project.health(&["undo", "--yes"]).exits(0).says("T005");
}

#[test]
fn the_timeline_has_each_change_of_a_long_entry_once_and_in_order() {
    let project = Project::new();
    let run = project.run("demo");
    let line = |number: usize| {
        let [from, to] = ["in-progress", "pending"].map(|at| format!("topics/{at}/T{number}.md"));
        move_line(&from, &to, "none").replace("12:00:01", &format!("12:00:{:02}", number / 1000))
    };
    let lines: Vec<String> = (0..12_000).map(line).collect();
    run.write(ENTRY, format!("{HEADER}\n{}\n", lines.join("\n")));
    run.write("run.log", r#"{"ts":"2026-03-01T12:00:11Z","topic":"T001.md","outcome":"done"}"#);
    let events = project.health(&["log", "--json"]).json()["events"].clone();
    let items = events.as_array().unwrap().iter().map(|event| event["item"].as_str().unwrap());
    let mut expected: Vec<String> = (0..12_000).map(|number| format!("T{number}")).collect();
    expected.insert(11_000, "T001".to_owned());
    assert!(items.eq(&expected));
}

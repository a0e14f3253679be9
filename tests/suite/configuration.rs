//! The configuration file and external checks.

use crate::support::*;

#[test]
fn the_example_in_the_docs_finds_and_repairs() {
    let project = Project::new();
    let run = project.run("demo");
    project.write("own/health.yaml", &Project::blocks("docs/configuration.md", "yaml")[0]);
    project.write("own/scratch-check.sh", &Project::blocks("docs/configuration.md", "sh")[0]);
    run.write("scratch/file", "x");
    run.write("health.yaml", "not read: [");
    run.health(&[]).exits(0);
    let configured = Answer::of(run.command(&[]).env("HEALTH_CONFIG", "own/health.yaml")).exits(1);
    assert_eq!(
        (configured.findings().len(), &configured.check("connector")["status"]),
        (1, &"skipped".into())
    );
    assert_eq!(run.fix(&["--config", "own/health.yaml", "--dry-run"]).outcomes(), ["planned"]);
    assert_eq!(run.fix(&["--config", "own/health.yaml"]).exits(0).outcomes(), ["applied"]);
    assert!(!run.has("scratch"));
}

#[test]
fn the_printed_command_of_an_external_repair_works_as_pasted() {
    for auto in [true, false] {
        let project = Project::new();
        let run = project.run("my run");
        let line = r#"touch "${HEALTH_RUN:?}/mended""#;
        let repair = serde_json::json!({"auto": auto, "command": line});
        let found = serde_json::json!([{"code": "c", "severity": "warn", "message": "m", "repair": repair}]);
        project.write("own/found.json", found.to_string());
        project.write("own/c.sh", "#!/bin/sh\ntest -e \"$1/mended\" && echo [] || cat found.json");
        project.write("own/c.yaml", "version: 1\nchecks: [{id: own, command: ./c.sh}]");
        let findings = run.health(&["--config", "own/c.yaml"]).exits(1).findings();
        let finding = findings.iter().find(|finding| finding["code"] == "c").unwrap();
        let printed = finding["repair"]["command"].as_str().unwrap();
        project.health(&["my run", "--config", "own/c.yaml"]).says(printed).says("/mended");
        project.shell(&if auto { format!("{printed} --yes") } else { printed.to_owned() }).exits(0);
        assert!(run.has("mended"), "{printed}");
    }
}

#[test]
fn thresholds_apply_flags_win_and_ignored_findings_are_not_repaired() {
    let project = Project::new();
    let run = project.run("demo");
    run.claim("T004__p2__seat-growth.md");
    run.lock(STATE_LOCK, 120);
    project.write(
        "c.yaml",
        "\u{feff}version: 1\r\nthresholds: {orphan_after: 3h, lock_stale_after: 5m}\r\n",
    );
    run.health(&["--config", "c.yaml"]).exits(0);
    run.health(&["--config", "c.yaml", "--orphan-after", "1h"]).exits(1);
    project.write("c.yaml", "version: 1\nignore: [orphan, stale-lock]\n");
    assert_eq!(run.fix(&["--config", "c.yaml"]).exits(0).outcomes(), [""; 0]);
}

#[test]
fn a_check_that_hangs_crashes_or_babbles_is_unknown_and_a_useless_repair_fails() {
    let project = Project::new();
    let run = project.run("demo");
    let finding = r#"{"findings": [{"code": "c", "severity": "info", "message": "m", "repair": {"command": "true"}}]}"#;
    project.write("stays.sh", format!("#!/bin/sh\necho '{finding}'; exit 1"));
    project.write(
        "c.yaml",
        "version: 1\nchecks:\n\
         - {id: hangs, command: sh -c 'sleep 600', timeout: 200ms}\n\
         - {id: crashes, command: [sh, -c, 'echo []; echo sorry >&2; kill -9 $$']}\n\
         - {id: babbles, command: echo}\n\
         - {id: floods, command: 'yes', timeout: 200ms}\n\
         - {id: missing, command: ./nowhere}\n\
         - {id: stays, command: ./stays.sh}\n",
    );
    let answer = run
        .fix(&["--config", "c.yaml"])
        .exits(1)
        .says("timed out")
        .says("sorry")
        .says("still says");
    assert_eq!(
        (&answer.json()["summary"]["unknown"], answer.outcomes()),
        (&5.into(), vec!["failed".to_owned()])
    );
    assert_eq!(answer.check("state")["status"], "pass");
}

#[test]
fn a_fault_in_the_configuration_is_exit_4() {
    let project = Project::new();
    let run = project.run("demo");
    run.health(&["--config", "c.yaml"]).exits(4).says("c.yaml");
    for (body, words) in [
        ("thresholds: {orphan_afer: 1h}", "did you mean `orphan_after`"),
        ("thresholds: {least_disk_percent: 101}", "0 to 100"),
        ("skip: dsik", "did you mean `disk`"),
        ("ignore: broken-sum", "cannot be ignored"),
        ("checks: [{id: a, command: x}, {id: a, command: y}]", "checks[1].id"),
    ] {
        project.write("c.yaml", format!("version: 1\n{body}\n"));
        run.health(&["--config", "c.yaml"]).exits(4).says("c.yaml").says(words);
    }
}

#[test]
fn a_typo_in_ignore_is_a_warning_that_changes_no_exit_code() {
    let project = Project::new();
    let run = project.run("demo");
    let with = |config: &str| {
        project.write("health.yaml", config);
        run.health(&["--config", "health.yaml"]).exits(0).err
    };
    assert!(
        with("{version: 1, ignore: no-wroker}").contains("`no-wroker`; did you mean `no-worker`?")
    );
    assert_eq!(with("{version: 1, ignore: no-worker}"), "");
    let external = "checks: [{id: mine, command: [sh, -c, 'echo []']}]";
    assert_eq!(with(&format!("{{version: 1, ignore: scratch-left, {external}}}")), "");
    assert!(
        with(&format!("{{version: 1, ignore: stale-lok, {external}}}")).contains("`stale-lock`")
    );
    project.health(&["explain", "stale-lock"]).exits(0).says("no live holder");
    project.health(&["explain", "stale-lok"]).exits(4).says("did you mean `stale-lock`");
}

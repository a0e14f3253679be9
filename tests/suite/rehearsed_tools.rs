//! The built-in layouts, rehearsed on their real tools.

use crate::support::{Answer, Project, source};

/// It passes with repairs by `rule`, and fails without its evidence of owners.
fn rehearse(tool: &str, rule: &str) {
    let project = Project::new();
    let run = |edit: &str, seed: u32| {
        let mut command = project.command(source("testdata/peers/rehearsals/run"));
        command.env("PYTHON", source("target/peers/bin/python")).env("TMPDIR", &project.root);
        command.env("EDIT", edit).args([tool, "--rounds", "3", "--json"]);
        Answer::of(command.args(["--seed", &seed.to_string()]))
    };
    // A kill may land where the tool holds nothing, so go on with new seeds until the rule was used.
    let has_repaired = (0..8).any(|attempt| {
        let report = run("", 1 + 3 * attempt).json();
        assert!(report["failure"].is_null(), "{report:#}");
        report["outcome"] == "passed" && report["repairs"][rule].as_u64() > Some(0)
    });
    assert!(has_repaired, "no kill of {tool} left anything for {rule}");
    let no_owners = "/^ +(owner:|content: pid|pid_in_name:)/d; s/repair: delete/repair: set-aside/";
    run(no_owners, 1).exits(2).says("would take live work");
}

#[test]
#[ignore = "needs filelock"]
fn filelock() {
    rehearse("SoftFileLock", "locks[0]");
    rehearse("SoftFileLease", "locks[3]");
    rehearse("StrictSoftFileLock", "locks[4]");
}

#[test]
#[ignore = "needs git"]
fn git() {
    rehearse("git", "locks[0]");
}

#[test]
#[ignore = "needs GNU sed"]
fn pid_files() {
    rehearse("pidfiles", "locks[1]");
}

#[test]
#[ignore = "needs Chromium"]
fn chromium() {
    rehearse("chromium", "locks[0]");
}

#[test]
#[ignore = "needs huggingface_hub"]
fn huggingface() {
    rehearse("huggingface", "drafts[0]");
}

#[test]
#[ignore = "needs Luigi"]
fn luigi() {
    rehearse("luigi", "drafts[0]");
}

#[test]
#[ignore = "needs Python"]
fn maildir() {
    rehearse("maildir", "drafts[0]");
}

//! What earlier releases stored still opens whole.

use std::fs;

use regex_lite::Regex;
use serde_json::json;

use crate::support::*;

/// A copy of what fd89c80 stored. Records expire, so theirs get today's date.
fn released() -> Project {
    let project = Project::new();
    copy_tree(&source("testdata/released/fd89c80"), &project.root);
    let (times, now) =
        (Regex::new(r"\d{4}-[\d-]+T[\d:.]+Z").unwrap(), jiff::Timestamp::now().to_string());
    for folder in ["data/workers", "data/breakers"] {
        for file in
            fs::read_dir(project.root.join(folder)).unwrap().map(|entry| entry.unwrap().path())
        {
            fs::write(&file, &*times.replace_all(&fs::read_to_string(&file).unwrap(), &now))
                .unwrap();
        }
    }
    project
}

fn workers(project: &Project, arguments: &str) -> Answer {
    let mut command = project.command(HEALTH);
    Answer::of(
        command
            .arg("workers")
            .args(arguments.split(' '))
            .arg("--json")
            .env("HEALTH_DATA_DIR", "data"),
    )
}

#[test]
fn the_journal_is_listed_and_undone() {
    let project = released();
    let listed = project.health(&["undo", "./fixed", "--list", "--json"]).exits(0).json();
    let changes = json!(["remove-lock", "move", "set-aside", "state", "finished"]);
    assert_eq!(each(&listed["entries"][0]["changes"], "change"), changes);
    project.health(&["undo", "./fixed", "--yes"]).exits(0);
    assert!(
        project.has("fixed/topics/in-progress/T004__p2__seat-growth.md")
            && project.has("fixed/.state.inc.Ab12Cd")
    );
    assert_eq!(
        fs::read(project.root.join("fixed/state.json")).unwrap(),
        fs::read(source("testdata/crashed/state.json")).unwrap()
    );
}

#[test]
fn worker_records_and_a_breaker_keep_every_value() {
    let project = released();
    let worker = workers(&project, "--id import-1").worker("import-1");
    let values = ["kind", "host", "task", "phase", "progress", "state", "nudges"]
        .map(|field| worker[field].clone());
    assert_eq!(
        json!(values),
        json!(["importer", "build-host", "T004", "querying", 40, "stuck", 1])
    );
    assert_eq!(workers(&project, "--id once").exits(2).worker("once")["exit_code"], 3);
    assert_eq!(
        each(&workers(&project, "supervise --step-after 0s").json()["actions"], "event"),
        json!(["escalate"])
    );
    let history = workers(&project, "history --id import-1").json();
    assert_eq!(
        each(&history["history"], "event"),
        json!(["transition", "transition", "nudge", "escalate"])
    );
    let breaker = &workers(&project, "breakers").json()["breakers"][0];
    assert_eq!(
        json!([breaker["name"], breaker["state"], breaker["failures"]]),
        json!(["sync", "open", 3])
    );
}

#[test]
fn each_layout_loads_and_judges_as_it_did() {
    let project = released();
    for layout in fs::read_dir(project.root.join("layouts")).unwrap() {
        project.health(&["layouts", "check", layout.unwrap().path().to_str().unwrap()]).exits(0);
    }
    let (run, layout) =
        (project.run("demo").wrecked(), ["--layout", "layouts/ultra-analyzer.yaml"]);
    run.health(&layout).exits(12);
    assert_eq!(run.fix(&layout).exits(0).outcomes(), ["applied"; 5]);
    run.assert_counters_true();
}

#[test]
fn the_configuration_still_counts() {
    let project = released();
    let run = project.run("demo");
    run.lock(STATE_LOCK, 15 * 60);
    let report = run.health(&["--config", "config.yaml"]).exits(1);
    let statuses = ["locks", "connector", "mine"].map(|id| report.check(id)["status"].clone());
    assert_eq!(
        (json!(statuses), report.findings().len(), &*report.err),
        (json!(["warn", "skipped", "pass"]), 2, "")
    );
}

#[test]
#[cfg(feature = "network")]
fn the_token_file_gives_its_token() {
    use std::os::unix::fs::PermissionsExt;
    let project = released();
    let server = web::Server::start(|_, stream| web::reply(stream, "500 Error", "{}"));
    let year = Regex::new(r#""expires_at": "\d+"#).unwrap();
    for file in ["config.yaml", "token.json"] {
        let text = fs::read_to_string(project.root.join(file))
            .unwrap()
            .replace("http://127.0.0.1:8731", &server.url);
        project.write(file, &*year.replace(&text, r#""expires_at": "2999"#));
        fs::set_permissions(project.root.join(file), fs::Permissions::from_mode(0o600)).unwrap();
    }
    project.health(&["probe", "config.yaml"]);
    assert!(server.requests()[0].contains("Bearer made-up-access"), "{:?}", server.requests());
}

#[test]
fn a_killed_keepers_files_are_read_and_taken_over() {
    let project = Project::new();
    let run = project.run("demo");
    copy_tree(&source("testdata/released/b744808"), &run.path.join(".health"));
    assert_eq!(run.health(&[]).json()["keeper"]["state"], "gone");
    project
        .health(&["log", "demo", "--verbose"])
        .says("will keep 1 worker alive")
        .says("started worker keep-1");
    Answer::of(&mut crate::keep::command(&run, "--workers 1"))
        .exits(1)
        .says("it takes over from pid");
}

//! A secret in what a worker prints or logs goes no further.

use std::os::unix::fs::PermissionsExt;

use crate::keep::{command, fresh};
use crate::support::*;

const SECRET: &str = "made-up-4711-s3cret";

#[test]
fn a_workers_last_words_are_masked_and_its_output_is_private() {
    let project = Project::new();
    let run = fresh(&project, 0);
    run.write("connector.md", run.read("connector.md") + "\nUse `$SOURCE_LOGIN`.\n");
    let worker = r#"--workers 1 --give-up-after 1s -- sh -c 'echo "no way in: $SOURCE_LOGIN, $OTHER_API_KEY"; exit 3'"#;
    let mut keep = command(&run, worker);
    keep.env("SOURCE_LOGIN", format!("a-{SECRET}")).env("OTHER_API_KEY", format!("b-{SECRET}"));
    let told = Answer::of(&mut keep).exits(2).says("no way in");
    let log = project.health(&["log", "demo"]).says("no way in");
    let notified = std::fs::read_to_string(project.root.join("message")).unwrap();
    assert!(!(told.out + &told.err + &log.out + &notified).contains(SECRET));

    let mut private = 0;
    for (path, (mode, content)) in tree(&run.path.join(".health")) {
        if content.is_some_and(|content| content.contains("no way in")) {
            assert_eq!(mode & 0o077, 0, "{path:?}");
            private += 1;
        }
    }
    assert!(private >= 2);
}

#[test]
fn a_reason_is_masked_on_every_surface() {
    for reason in [
        format!("no route to db://user:{SECRET}@db/x"),
        format!("no route to https://example.com/v1?api_key={SECRET}"),
        "no route to https://hooks.example.com/services/T0AB12CD3/B0AB12CD3/aB3dE5fG7hJ9kL1mN3pQ5rS7".to_owned(),
    ] {
        let project = Project::new();
        project.run("demo").fail(1, &reason);
        for line in ["demo", "demo --json", "demo --format junit", "log demo", "retry demo --dry-run"] {
            let answer = project.shell(&format!("health {line}"));
            assert!(!answer.out.contains(SECRET) && !answer.out.contains("aB3dE5"), "{}", answer.out);
        }
        project.health(&["demo"]).says("no route to");
    }
}

#[test]
fn the_journal_is_no_more_open_than_what_it_quotes() {
    let project = Project::new();
    let run = project.run("demo");
    run.shift("topics_done", 1);
    std::fs::set_permissions(run.path.join("state.json"), PermissionsExt::from_mode(0o600))
        .unwrap();
    run.fix(&[]).exits(0);
    let journal = tree(&run.path.join(".health/journal"));
    let is_closed =
        |path: &std::path::Path| path.ancestors().any(|above| journal[above].0 & 0o044 == 0);
    let mut quoting = journal
        .iter()
        .filter(|(_, (_, content))| {
            content.as_ref().is_some_and(|content| content.contains("topics_done"))
        })
        .peekable();
    assert!(quoting.peek().is_some() && quoting.all(|(path, _)| is_closed(path)), "{journal:?}");
}

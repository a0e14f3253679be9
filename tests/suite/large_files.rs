//! Files near their limits give the results of small ones. `bench/run limits` has their times.

use serde_json::json;

use crate::support::*;

/// Sees to it that the binary has 300 MiB of memory for its data.
fn capped(run: &Run<'_>, arguments: &[&str]) -> Answer {
    let command = run.command(arguments);
    run.wrapped(&["sh", "-c", r#"ulimit -d 307200 && exec "$@""#, "sh"], &command)
}

#[test]
fn a_state_of_tiny_objects_is_judged_and_only_its_counter_is_mended() {
    let project = Project::new();
    let run = project.run("demo");
    let history = format!("{{\n  \"history\": [{}1e999],", "{\"a\":1},".repeat(700_000));
    let sound = run.read("state.json").replacen('{', &history, 1);
    run.write("state.json", sound.replace("\"topics_done\": 2", "\"topics_done\": 3"));
    capped(&run, &[]).exits(12);
    capped(&run, &["--fix", "--yes"]).exits(0);
    assert!(run.read("state.json") == sound);

    run.write("state.json", &sound[..sound.len() / 2]);
    assert_eq!(capped(&run, &["--only", "state"]).exits(2).findings().len(), 1);
}

#[test]
fn a_librarys_check_gets_any_field_of_a_large_state() {
    struct Field;
    impl run_health::Check for Field {
        fn id(&self) -> &str {
            "field"
        }

        fn title(&self) -> &str {
            "field"
        }

        fn examine(&self, snapshot: &run_health::Snapshot) -> run_health::Outcome {
            run_health::Outcome::unknown(format!(
                "{}",
                snapshot.state_field("history.20000.n").unwrap()
            ))
        }
    }
    let project = Project::new();
    let run = project.run("demo");
    run.set("history", Some((0..30_000).map(|n| json!({"n": n})).collect()));
    let doctor = run_health::Doctor::new(run_health::Options::default()).register(Field);
    let report = doctor.diagnose(&run_health::Run::open(&run.path).unwrap()).unwrap();
    assert!(json!(report.check("field")).to_string().contains("\"20000\""));
}

#[test]
fn a_connector_at_its_limit_keeps_its_sections_and_its_variables() {
    let project = Project::new();
    let run = project.run("demo");
    let own = run.read("connector.md");
    for filler in ["```\n```\n".repeat(20_000), "[".repeat(4_000_000)] {
        run.write("connector.md", format!("{filler}\n\n{own}\n$SURELY_UNSET\n"));
        assert_eq!(capped(&run, &["--only", "env,connector"]).codes(), ["variable-unset"]);
    }
    run.write("connector.md", own + &(0..1200).map(|n| format!("$UNSET_{n} ")).collect::<String>());
    assert_eq!(capped(&run, &["--only", "env"]).says("and so are 200 more").findings().len(), 1000);
}

#[test]
fn a_checks_output_of_tiny_objects_gives_its_findings() {
    let project = Project::new();
    let run = project.run("demo");
    let (finding, objects) =
        (r#""code":"own","severity":"warn","message":"seen""#, r#"{"a":1},"#.repeat(500_000));
    run.write("config.yaml", "version: 1\nchecks: [{id: own, command: [sh, -c, cat output]}]");
    for output in [
        format!(r#"{{"x":[{objects}1e999],"findings":[{{{finding}}}]}}"#),
        format!(r#"[{{{finding},"x":[{objects}1e999]}}]"#),
    ] {
        run.write("output", output);
        let configuration = run.path.join("config.yaml");
        capped(&run, &["--config", configuration.to_str().unwrap()]).exits(1).says("seen");
    }
}

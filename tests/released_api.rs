//! A program that uses the whole public API as it was at fd89c80. It must compile and pass unchanged.

use std::ffi::OsStr;
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use run_health::{
    Check, CheckReport, CheckStatus, Doctor, Error, Finding, Layout, Options, Outcome, Progress,
    Repair, RepairOutcome, RepairReport, Report, Run, Severity, Snapshot, Status, Summary,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

struct Mine(fn(&Snapshot) -> Outcome);

impl Check for Mine {
    fn id(&self) -> &str {
        "mine"
    }

    fn title(&self) -> &str {
        "my {item}s in {state}"
    }

    fn explanation(&self) -> &str {
        "It is mine."
    }

    fn applies_to(&self, layout: &Layout) -> bool {
        layout.name() == "ultra-analyzer"
    }

    fn examine(&self, run: &Snapshot) -> Outcome {
        (self.0)(run)
    }
}

fn with(examine: fn(&Snapshot) -> Outcome) -> CheckReport {
    let doctor = Doctor::new(Options::default()).register(Mine(examine));
    doctor.diagnose(&Run::open("testdata/healthy").unwrap()).unwrap().check("mine").unwrap().clone()
}

#[test]
fn a_check_of_ones_own() {
    let CheckReport { id, title, status, reason, findings, .. } = with(|snapshot| {
        let failed: Vec<&OsStr> = snapshot.items("topics/failed").unwrap().collect();
        let step: &serde_json::Value = snapshot.state_field("current_step").unwrap();
        let finding =
            Finding::new("code", Severity::Warn, format!("{} {step}", snapshot.run().name()));
        finding.cause("why").path(failed[0]).advice(String::from("do")).into()
    });
    assert_eq!(
        (&*id, &*title, status, reason),
        ("mine", "my topics in state.json", CheckStatus::Warn, None::<String>)
    );
    let Finding { code, severity, message, cause, paths, repair, .. } = findings[0].clone();
    let Repair { auto, description, command, .. } = repair.unwrap();
    assert_eq!((&*code, severity, &*message), ("code", Severity::Warn, "healthy \"analyze\""));
    assert_eq!((cause.as_deref(), &*paths[0]), (Some("why"), "T003__p2__refunds-by-region.md"));
    assert_eq!((auto, &*description, command), (false, "do", None::<String>));
    assert_eq!(with(|_| Outcome::pass()).status, CheckStatus::Pass);
    assert_eq!(with(|_| Outcome::skipped("no")).status, CheckStatus::Skipped);
    assert_eq!(with(|_| Outcome::unknown("no")).status, CheckStatus::Unknown);
    let both = |_: &Snapshot| {
        [Severity::Info, Severity::Critical]
            .map(|severity| Finding::new("a", severity, "b"))
            .into_iter()
            .collect()
    };
    assert_eq!(with(both).status, CheckStatus::Critical);
}

#[test]
fn options_a_fix_and_its_report() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write("config.yaml", "{version: 1, skip: disk}");
    write(
        "state.json",
        r#"{"run": "r", "current_step": "analyze", "status": "running", "ultra_gates": {}, "counters": {"topics_total": 1}}"#,
    );
    std::fs::create_dir(folder.path().join("topics")).unwrap();
    let mut options: Options = Options::from_config(folder.path().join("config.yaml")).unwrap();
    assert_eq!(options.skip, ["disk".to_owned()]);
    (options.only, options.fail_on, options.shared) =
        (vec!["counters".to_owned()], Severity::Critical, false);
    (options.orphan_after, options.plugin_root) = (Some(Duration::ZERO), None::<PathBuf>);
    [options.smoke_timeout, options.slow_after, options.stuck_after] = [Duration::from_secs(1); 3];
    let (run, doctor) =
        (Run::open_as(folder.path(), "ultra-analyzer").unwrap(), Doctor::new(options));
    let (_, _): (&Path, &Layout) = (run.path(), run.layout());
    assert_eq!(doctor.diagnose(&run).unwrap().status, Status::Unhealthy);

    let Report {
        schema_version,
        run: name,
        path,
        layout,
        status,
        exit_code,
        step,
        progress,
        workers,
        summary,
        checks,
        repairs,
        ..
    } = doctor.fix(&run).unwrap();
    assert_eq!(
        (schema_version, &*name, &*layout, status, exit_code),
        (1u32, run.name(), "ultra-analyzer", Status::Healthy, 0u8)
    );
    assert!(path.ends_with(&name));
    assert_eq!((step.as_deref(), workers, checks.len()), (Some("analyze"), None::<usize>, 1));
    let Progress { total, pending, in_progress, done, failed, .. } = progress.unwrap();
    assert_eq!([total, pending, in_progress, done, failed], [0usize; 5]);
    let Summary { checked, passed, warn, critical, skipped, unknown, .. } = summary;
    assert_eq!([checked, passed, warn, critical, skipped, unknown], [1usize, 1, 0, 0, 0, 0]);
    let RepairReport { id, description, outcome, reason, .. } = repairs[0].clone();
    assert_eq!(
        (&*id, outcome, reason),
        ("rebuild-counters", RepairOutcome::Applied, None::<String>)
    );
    assert!(description.contains("topics_total"));
}

#[test]
fn errors_variants_and_traits() {
    fn data<T: Debug + Clone + Send + Sync + 'static>() {}
    fn stored<T: Debug + Clone + Serialize + Send + Sync>() {}
    fn word<T: Debug + Copy + Eq + Serialize>(values: &[T]) -> String {
        serde_json::to_string(values).unwrap()
    }
    fn parsed<T: Debug + DeserializeOwned + Send + Sync>() {}
    fn shared<T: Send + Sync + 'static>() {}
    fn error<T: std::error::Error + Send + Sync + 'static>() {}
    let _ = (
        data::<Options>,
        data::<Run>,
        data::<Outcome>,
        parsed::<Layout>,
        parsed::<Severity>,
        error::<Error>,
    );
    let _ = (
        stored::<Report>,
        stored::<CheckReport>,
        stored::<Finding>,
        stored::<Repair>,
        stored::<RepairReport>,
        stored::<Progress>,
        stored::<Summary>,
    );
    let _ = (
        shared::<Doctor>,
        shared::<Snapshot>,
        shared::<Box<dyn Check>>,
        Outcome::default,
        Summary::default,
        <Repair as PartialEq>::eq,
    );
    let _: fn() -> ExitCode = run_health::main;

    let text = String::new;
    let errors = [
        Error::Refused(text()),
        Error::Usage(text()),
        Error::Failed(text()),
        Error::Interrupted(2),
    ];
    assert_eq!(errors.map(|error| error.exit_code()), [2, 4, 6, 130]);
    assert!(matches!(Run::open("testdata/none"), Err(Error::Usage(_))));
    let statuses = [Status::Healthy, Status::Unknown, Status::Degraded, Status::Unhealthy];
    assert!(
        statuses.is_sorted() && [Severity::Info, Severity::Warn, Severity::Critical].is_sorted()
    );
    assert_eq!(word(&statuses), r#"["healthy","unknown","degraded","unhealthy"]"#);
    let outcomes = [
        RepairOutcome::Planned,
        RepairOutcome::Applied,
        RepairOutcome::NotNeeded,
        RepairOutcome::Deferred,
        RepairOutcome::Failed,
    ];
    assert_eq!(word(&outcomes), r#"["planned","applied","not-needed","deferred","failed"]"#);
    // `Severity` was not marked as growing, so a match needs no other arm.
    let (Severity::Info | Severity::Warn | Severity::Critical) = Options::default().fail_on;
}

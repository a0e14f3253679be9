//! The library as the docs show it. This must compile and pass unchanged in every release.

use std::ops::ControlFlow;
use std::path::Path;

use run_health::{
    Check, CheckStatus, Doctor, Error, Finding, KeepOptions, Options, Outcome, Report, Run,
    Severity, Snapshot, Status,
};

struct NoFailures;

impl Check for NoFailures {
    fn id(&self) -> &str {
        "no-failures"
    }

    fn title(&self) -> &str {
        "failed {item}s"
    }

    fn examine(&self, snapshot: &Snapshot) -> Outcome {
        let Some(failed) = snapshot.items("topics/failed") else {
            return Outcome::unknown("unreadable");
        };
        let step = snapshot.state_field("current_step").unwrap();
        failed
            .map(|name| {
                Finding::new("failed", Severity::Warn, step.to_string())
                    .cause("why")
                    .path(name)
                    .advice("do")
            })
            .collect()
    }
}

#[test]
fn a_check_of_ones_own() {
    let doctor = Doctor::new(Options::default()).register(NoFailures);
    let report = doctor.diagnose(&Run::open("testdata/healthy").unwrap()).unwrap();
    let check = report.check("no-failures").unwrap();
    assert_eq!(
        (&*check.title, check.status, report.exit_code),
        ("failed topics", CheckStatus::Warn, 1)
    );
    assert_eq!(check.findings[0].message, "\"analyze\"");
    assert_eq!(check.findings[0].paths, ["T003__p2__refunds-by-region.md"]);
}

#[test]
fn a_fix_and_its_undo() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write("config.yaml", "{version: 1, skip: disk}");
    write(
        "state.json",
        r#"{"run": "r", "current_step": "analyze", "status": "running", "ultra_gates": {}, "counters": {"topics_total": 1}}"#,
    );
    std::fs::create_dir(folder.path().join("topics")).unwrap();
    let mut options = Options::from_config(folder.path().join("config.yaml")).unwrap();
    options.only = vec!["counters".to_owned()];
    let doctor = Doctor::new(options);
    let run = Run::open_as(folder.path(), "ultra-analyzer").unwrap();
    assert_eq!(doctor.diagnose(&run).unwrap().status, Status::Unhealthy);
    assert_eq!(doctor.fix(&run).unwrap().status, Status::Healthy);
    doctor.undo(&run).unwrap();
    assert_eq!(doctor.diagnose(&run).unwrap().status, Status::Unhealthy);
    assert!(matches!(Run::open("testdata/none"), Err(Error::Usage(_))));
}

/// Never called: these only have to compile.
#[allow(dead_code)]
fn the_other_methods(doctor: &Doctor, run: &Run, keep: &KeepOptions) -> Result<[Report; 5], Error> {
    doctor.restore(run, None)?;
    doctor.log(run, None, |_| ControlFlow::Continue(()));
    doctor.finish_worker(Some(run), "worker", false)?;
    Ok([
        doctor.heal(run)?,
        doctor.break_lock(run, Path::new("lock"))?,
        doctor.recover(run, 0)?,
        doctor.retry(run, &["T001"], None)?,
        doctor.keep(run, keep, |_| ())?,
    ])
}

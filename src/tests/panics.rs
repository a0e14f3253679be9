//! What a panic of the doctor's own leaves behind.

use std::panic::{AssertUnwindSafe, catch_unwind};

#[test]
#[cfg(feature = "network")]
fn a_run_whose_examination_panics_is_unknown_to_a_server() {
    use super::memory::{Memory, run};
    use crate::model::Options;

    let memory = Memory::with_sample();
    let doctor = memory.doctor(Options::default());
    // A poisoned lock makes each call of the system panic.
    let _ = catch_unwind(AssertUnwindSafe(|| {
        let _world = memory.world();
        panic!("on purpose");
    }));
    assert_eq!(doctor.diagnose_or_unknown(&run("ultra-analyzer")).unwrap().exit_code, 5);
}

#[test]
#[cfg(unix)]
fn a_keepers_workers_end_with_its_panic() {
    use std::collections::HashSet;
    use std::process::Command;

    use crate::model::Run;
    use crate::sys::{Scan, real};
    use crate::workers::{Pool, ProcessPool};

    let folder = tempfile::tempdir().unwrap();
    let run = Run::new(folder.path().to_owned(), crate::layout::builtin()[0].clone(), None);
    let is_running = |pid| real().processes(Scan::One(pid)).get(pid).is_some();
    let mut pid = 0;
    let _ = catch_unwind(AssertUnwindSafe(|| {
        let (mut pool, mut command) =
            (ProcessPool::new(&run, Default::default(), |_| ()), Command::new("sleep"));
        command.arg("600");
        let started = pool.start(command, &HashSet::new()).unwrap().1;
        pid = if is_running(started) { started } else { 0 };
        panic!("on purpose");
    }));
    assert!(pid != 0 && !is_running(pid));
}

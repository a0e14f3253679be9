//! The real judge and the real repairs, through the seam, on a run that exists only in memory.

use super::memory::files::Change;
use super::memory::platform::Platform;
use super::memory::{Memory, RUN, ago, process, run};
use crate::model::{Options, RepairOutcome};
use crate::sys::Existing;

const CLAIMED: &str = "topics/in-progress/T004__p2__seat-growth.md";

fn sample(platform: Platform) -> Memory {
    println!("on {platform:?}");
    let memory = Memory::with_sample();
    memory.world().platform = platform;
    memory
}

/// A claim was killed between its move and its counter steps.
fn killed_claim(platform: Platform) -> Memory {
    let memory = sample(platform);
    memory.put_folder("topics/in-progress", 7200);
    memory.put_folder("topics/.claim.lock.d", 120);
    let path = |inside| format!("{RUN}/{inside}");
    let claim = Change::Rename(
        path("topics/pending/T004__p2__seat-growth.md"),
        path(CLAIMED),
        Existing::Refuse,
    );
    memory.world().files.change(&claim, ago(3600), 0).unwrap();
    memory
}

#[test]
fn a_fix_and_its_undo_need_nothing_but_the_seam() {
    for platform in Platform::ALL {
        let (memory, run) = (killed_claim(platform), run("ultra-analyzer"));
        let doctor = memory.doctor(Options::default());
        assert_eq!(doctor.diagnose(&run).unwrap().exit_code, 1);
        let report = doctor.fix(&run).unwrap();
        let applied =
            report.repairs.iter().filter(|repair| repair.outcome == RepairOutcome::Applied);
        assert_eq!(
            applied.map(|repair| &repair.id).collect::<Vec<_>>(),
            ["remove-lock", "requeue-orphan"]
        );
        assert_eq!((report.exit_code, memory.text(CLAIMED)), (0, None));
        assert!(
            memory
                .text("run.log")
                .unwrap()
                .ends_with("\"outcome\":\"requeue\",\"reason\":\"orphaned\"}\n")
        );
        assert_eq!(doctor.undo(&run).unwrap().len(), 1);
        assert!(memory.text(CLAIMED).is_some());
    }
}

#[test]
fn heal_takes_the_lock_and_leaves_the_orphan() {
    for platform in Platform::ALL {
        let memory = killed_claim(platform);
        assert_eq!(
            memory.doctor(Options::default()).heal(&run("ultra-analyzer")).unwrap().exit_code,
            0
        );
        assert!(memory.text("topics/.claim.lock.d").is_none() && memory.text(CLAIMED).is_some());
    }
}

#[test]
fn out_of_sight_a_wrong_counter_is_watched_by_the_seams_clock() {
    for platform in Platform::ALL {
        let memory = sample(platform);
        memory.put(
            "state.json",
            memory.text("state.json").unwrap().replace("\"topics_done\": 2", "\"topics_done\": 7"),
            0,
        );
        let doctor = memory.doctor(Options { shared: true, ..Options::default() });
        assert_eq!(doctor.diagnose(&run("ultra-analyzer")).unwrap().exit_code, 12);
        assert_eq!(memory.world().elapsed.as_secs(), 5);
        assert_eq!(doctor.fix(&run("ultra-analyzer")).unwrap().exit_code, 0);
    }
}

#[test]
fn a_claim_that_seems_younger_than_its_lock_gets_time_to_end() {
    for platform in Platform::ALL {
        let memory = killed_claim(platform);
        memory.world().processes = vec![process(7, "bash claim.sh RUN", 0)];
        memory.doctor(Options::default()).heal(&run("ultra-analyzer")).unwrap();
        assert!(memory.text("topics/.claim.lock.d").is_none());
        assert_eq!(memory.world().elapsed.as_secs(), 3);
    }
}

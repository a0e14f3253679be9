//! Whether a move under way explains a counter.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::memory::platform::Platform;
use super::memory::system::{Call, InMemory, Machine};
use super::memory::{Memory, World, process, run};
use crate::judge::History;
use crate::model::{CounterStatus, Environment, Options, Status};
use crate::observe::{Observer, ScanIf, Scope};

/// Judges one look after another, each with `topics_done` and the commands that run. Two topics are done.
/// All platforms must agree.
fn statuses(looks: &[(i64, &[&str])]) -> (CounterStatus, CounterStatus) {
    let [linux, others @ ..] = Platform::ALL.map(|platform| statuses_on(platform, looks));
    assert_eq!(others, [linux; 2], "{looks:?}");
    linux
}

fn statuses_on(platform: Platform, looks: &[(i64, &[&str])]) -> (CounterStatus, CounterStatus) {
    let (memory, run, options) = (Memory::with_sample(), run("ultra-analyzer"), Options::default());
    memory.world().platform = platform;
    let observer = Observer::new(
        &memory,
        &run,
        &options,
        Arc::new(Environment::read(&memory, &run, &options)),
    );
    let (sound, mut history) = (memory.text("state.json").unwrap(), History::new(Duration::ZERO));
    let verdicts = looks.iter().map(|(done, commands)| {
        memory.put(
            "state.json",
            sound.replace("\"topics_done\": 2", &format!("\"topics_done\": {done}")),
            0,
        );
        memory.world().processes =
            (7..).zip(*commands).map(|(pid, command)| process(pid, command, 1)).collect();
        history
            .judge(&run, &options, observer.look(Scope::Everything, ScanIf::Always))
            .counter_verdicts
    });
    let last = verdicts.collect::<Vec<_>>().pop().unwrap();
    let done = last.counters.iter().find(|verdict| verdict.reading.name == "topics_done").unwrap();
    (done.status, last.sums[0].status)
}

#[test]
fn each_look_narrows_what_the_moves_can_explain() {
    use crate::model::CounterStatus::{Moving, Right, Wrong};
    const RELEASE: &str = "bash release.sh RUN/topics/in-progress/T002.md done";
    let undecided = Moving { seemed_right: false };
    for (case, looks, expected) in [
        ("true", &[(2, &[][..])][..], (Right, Right)),
        ("1 too low, at rest", &[(1, &[])], (Wrong, Wrong)),
        ("1 too low beside a release", &[(1, &[RELEASE])], (undecided, undecided)),
        ("which then catches up", &[(1, &[RELEASE]), (2, &[])], (Right, Right)),
        ("which ends and leaves it", &[(1, &[RELEASE]), (1, &[])], (Wrong, Wrong)),
        ("2 too low beside one release", &[(0, &[RELEASE])], (Wrong, undecided)),
        ("2 too low beside two", &[(0, &[RELEASE, RELEASE])], (undecided, undecided)),
        ("too high, which no release explains", &[(3, &[RELEASE])], (Wrong, undecided)),
        (
            "a claim explains other counters only",
            &[(1, &["bash claim.sh RUN"])],
            (Wrong, undecided),
        ),
        (
            "a writer may set it to anything",
            &[(9, &["bash state.sh set RUN .counters.topics_done"])],
            (undecided, undecided),
        ),
    ] {
        assert_eq!(statuses(looks), expected, "{case}");
    }
}

#[test]
fn of_several_verdicts_with_one_id_only_the_first_counts() {
    let memory = Memory::with_sample();
    // The last has another id, and lies between two files of T001.
    for name in ["T001__again.json", "T002__a.json", "T002__b.json", "T0010.json"] {
        memory.put(format!("validation/findings/{name}"), r#"{"verdict": "PASS"}"#, 7200);
    }
    let report = memory.doctor(Options::default()).diagnose(&run("ultra-analyzer")).unwrap();
    let drift = "findings_passed is 2, but the verdicts give 3";
    assert!(serde_json::to_string(&report).unwrap().contains(drift), "{report:#?}");
}

#[test]
fn just_the_findings_with_no_readable_first_verdict_are_named() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..200 {
        let (memory, mut expected) = (Memory::with_sample(), Vec::new());
        for id in ["T01", "T010", "T02", "T1"] {
            let mut first = None;
            for suffix in ["", "__again"].into_iter().filter(|_| random.bool()).collect::<Vec<_>>()
            {
                let is_readable = random.u8(..8) > 0;
                let text = if is_readable { r#"{"verdict": "FAIL"}"# } else { "{" };
                memory.put(format!("validation/findings/{id}{suffix}.json"), text, 7200);
                first = first.or(Some(is_readable));
            }
            if random.u8(..4) > 0 {
                memory.put(format!("findings/{id}.md"), "text", 7200);
                expected.extend((first != Some(true)).then(|| format!("findings/{id}.md")));
            }
        }
        let report = memory.doctor(Options::default()).diagnose(&run("ultra-analyzer")).unwrap();
        let report = serde_json::to_value(&report).unwrap();
        let checks = report["checks"].as_array().unwrap().iter();
        let named: Vec<&str> = checks
            .flat_map(|check| check["findings"].as_array().into_iter().flatten())
            .filter(|finding| finding["code"] == "no-verdict")
            .map(|finding| finding["paths"][0].as_str().unwrap())
            .collect();
        assert_eq!(named, expected);
    }
}

/// Listing the findings takes `first_listing` once, and all processes end at `workers_end`.
struct Slow {
    world: Mutex<World>,
    first_listing: Duration,
    workers_end: Duration,
}

impl Machine for Slow {
    fn call<T>(
        &self,
        call: Call<'_>,
        make: impl FnOnce(&mut World) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut world = self.world.lock().unwrap();
        if matches!(call, Call::List(path, _) if path.ends_with("findings")) {
            world.elapsed = world.elapsed.max(self.first_listing);
        }
        if world.elapsed >= self.workers_end {
            world.processes.clear();
        }
        drop(world);
        self.world.call(call, make)
    }

    fn peek<T>(&self, look: impl FnOnce(&World) -> T) -> T {
        self.world.peek(look)
    }
}

#[test]
fn a_run_that_is_slow_to_read_is_watched_for_longer_but_not_for_ever() {
    for (first_listing, workers_end, expected) in [
        (0, 1, Status::Unhealthy),
        (0, 4, Status::Unknown),
        (3, 8, Status::Unhealthy),
        (3, 11, Status::Unknown),
        (60, 69, Status::Unhealthy),
        (60, 72, Status::Unknown),
    ] {
        let memory = Memory::with_sample();
        let state = memory.text("state.json").unwrap();
        memory.put("state.json", state.replace("\"topics_done\": 2", "\"topics_done\": 1"), 0);
        let mut world = memory.world().clone();
        world.processes =
            vec![process(7, "bash release.sh RUN/topics/in-progress/T002.md done", 1)];
        let [first_listing, workers_end] = [first_listing, workers_end].map(Duration::from_secs);
        let machine = Arc::new(Slow { world: Mutex::new(world), first_listing, workers_end });
        let doctor = InMemory { machine, pid: memory.pid, cache: None, is_sandboxed: false }
            .doctor(Options::default());
        let report = doctor.diagnose(&run("ultra-analyzer")).unwrap();
        assert_eq!(report.status, expected, "{first_listing:?}, {workers_end:?}");
    }
}

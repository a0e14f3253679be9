//! Whether a move under way explains a counter.

use std::sync::Arc;
use std::time::Duration;

use super::memory::{Memory, process, run};
use crate::judge::History;
use crate::model::{CounterStatus, Environment, Options};
use crate::observe::{Observer, ScanIf, Scope};

/// Judges one look after another, each with `topics_done` and the commands that run. Two topics are done.
fn statuses(looks: &[(i64, &[&str])]) -> (CounterStatus, CounterStatus) {
    let (memory, run, options) = (Memory::with_sample(), run("ultra-analyzer"), Options::default());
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
        history.judge(&run, &options, observer.look(Scope::Everything, ScanIf::Always)).ledger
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

//! Who owns a lock or a claimed item: the files and the processes of each case, and the verdict.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::memory::{Memory, RUN, process, run};
use crate::judge::History;
use crate::model::{Environment, Options, Owner};
use crate::observe::{Observer, ScanIf, Scope};
use crate::sys::Process;

const LOCK: &str = "topics/.claim.lock.d";
const ITEM: &str = "topics/in-progress/T009.md";

/// The owner of the entry at `path`, and whether a repair may take it.
pub(super) fn verdict(memory: &Memory, layout: &str, shared: bool, path: &str) -> String {
    let (run, options) = (run(layout), Options { shared, ..Options::default() });
    let observer =
        Observer::new(memory, &run, &options, Arc::new(Environment::read(memory, &run, &options)));
    let snapshot = History::new(Duration::ZERO).judge(
        &run,
        &options,
        observer.look(Scope::Everything, ScanIf::Always),
    );
    let verdict =
        snapshot.leftovers.iter().find(|verdict| verdict.found.path == Path::new(path)).unwrap();
    let owner = match verdict.owner {
        Owner::Live(_) => "live",
        Owner::Possible(_) => "possible",
        Owner::Unseen(_) => "unseen",
        Owner::Undecided(_) => "undecided",
        Owner::Gone(_) => "gone",
    };
    format!("{owner}, {}", if verdict.is_abandoned() { "taken" } else { "kept" })
}

#[test]
fn of_a_lock() {
    let claim = |age| vec![process(7, "bash claim.sh RUN", age)];
    for (case, age, holder, processes, shared, expected) in [
        ("nobody", 31, None, vec![], false, "gone, taken"),
        ("too young", 29, None, vec![], false, "gone, kept"),
        ("an older script", 900, None, claim(901), false, "live, kept"),
        ("a script that only waits", 60, None, claim(20), false, "gone, taken"),
        (
            "another run's script",
            60,
            None,
            vec![process(7, "bash claim.sh RUN-2", 90)],
            false,
            "gone, taken",
        ),
        ("a live holder", 900, Some("7"), vec![process(7, "tool", 901)], false, "live, kept"),
        ("a dead holder", 60, Some("7"), vec![], false, "gone, taken"),
        ("a reused pid", 60, Some("7"), vec![process(7, "tool", 20)], false, "gone, taken"),
        ("no pid", 60, Some("-1"), vec![], false, "gone, taken"),
        ("another host", 60, Some("7\nthere"), vec![], false, "unseen, kept"),
        ("out of sight", 599, None, vec![], true, "unseen, kept"),
        ("out of sight for long", 600, None, vec![], true, "unseen, taken"),
    ] {
        let memory = Memory::with_sample();
        memory.put_folder(LOCK, age);
        holder.into_iter().for_each(|text| memory.put(format!("{LOCK}/holder.pid"), text, age));
        memory.world().processes = processes;
        assert_eq!(verdict(&memory, "ultra-analyzer", shared, LOCK), expected, "{case}");
    }
}

#[test]
fn of_a_claimed_item() {
    let agent = |item: &str| {
        process(8, &format!("claude <<TOPIC_PATH_BEGIN>>{RUN}/{item}<<TOPIC_PATH_END>>"), 50)
    };
    let launcher = process(7, "bash launch-terminal.sh .planning/ultra-analyzer/demo", 4000);
    let busy =
        vec![launcher.clone(), Process { parent: Some(7), ..agent("topics/in-progress/T001.md") }];
    for (case, age, log, processes, expected) in [
        ("nobody", 1800, "", vec![], "gone, taken"),
        ("too young", 1799, "", vec![], "gone, kept"),
        ("its agent", 3600, "", vec![agent(ITEM)], "live, kept"),
        ("an editor", 3600, "", vec![process(7, &format!("vi RUN/{ITEM}"), 5)], "live, kept"),
        ("a launcher in back-off", 3600, "", vec![launcher], "possible, kept"),
        ("a launcher with another item", 3600, "", busy, "gone, taken"),
        ("a line about it", 3600, "working on T009", vec![], "live, kept"),
        ("a heartbeat for all", 3600, "HEARTBEAT", vec![], "live, kept"),
        ("a heartbeat for another", 3600, "heartbeat T001", vec![], "gone, taken"),
        (
            "its release",
            3600,
            r#"{"topic": "T009.md", "outcome": "requeue"}"#,
            vec![],
            "gone, taken",
        ),
    ] {
        let memory = Memory::with_sample();
        memory.put(ITEM, "", age);
        memory.put("run.log", log, 60);
        memory.world().processes = processes;
        assert_eq!(verdict(&memory, "ultra-analyzer", false, ITEM), expected, "{case}");
    }
}

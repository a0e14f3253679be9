//! Who owns a lock or a claimed item: the files and the processes of each case, and the verdict.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::memory::platform::Platform;
use super::memory::{Memory, RUN, ago, host, process, run};
use crate::base::time;
use crate::judge::History;
use crate::model::{Environment, Options, Owner, shown_command};
use crate::observe::{Observer, ScanIf, Scope};
use crate::sys::{Host, Mounts, Process, ProcessIdentity, View};

const LOCK: &str = "topics/.claim.lock.d";
const ITEM: &str = "topics/in-progress/T009.md";

/// The verdict on Linux, and those that differ on macOS and Windows.
fn verdicts(memory: &Memory, layout: &str, shared: bool, path: &str) -> String {
    memory.on_each_platform(|| verdict(memory, layout, shared, path))
}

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
    let Some(verdict) =
        snapshot.leftovers.iter().find(|verdict| verdict.found.path == Path::new(path))
    else {
        return "no leftover".to_owned();
    };
    let owner = match verdict.owner {
        Owner::Live(_) => "live",
        Owner::Possible(_) => "possible",
        Owner::Unseen(_) => "unseen",
        Owner::PidAlive(_) => "untied",
        Owner::Unrecorded => "unrecorded",
        Owner::Undecided(_) | Owner::UndecidedRecord { .. } => "undecided",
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
        ("a live holder", 900, Some("7"), vec![process(7, "tool", 901)], false, "untied, kept"),
        ("a dead holder", 60, Some("7"), vec![], false, "gone, taken"),
        ("a reused pid", 60, Some("7"), vec![process(7, "tool", 20)], false, "gone, taken"),
        (
            "a holder in the run, after a step of the clock",
            60,
            Some("7"),
            vec![Process { cwd: Some(RUN.into()), ..process(7, "tool", 20) }],
            false,
            "live, kept",
        ),
        (
            "one that names the run",
            60,
            Some("7"),
            vec![process(7, "tool --in=RUN/topics", 20)],
            false,
            "live, kept",
        ),
        (
            "one whose folder is hidden",
            60,
            Some("7"),
            vec![Process { cwd: None, ..process(7, "tool", 20) }],
            false,
            "undecided, kept",
        ),
        (
            "a suspended script that seems younger",
            60,
            None,
            vec![Process { is_suspended: true, ..claim(20).remove(0) }],
            false,
            "undecided, kept; Windows: gone, taken",
        ),
        (
            "a script behind a mount that may hang",
            60,
            None,
            vec![process(7, "bash claim.sh /net/link/demo", 90)],
            false,
            "live, kept; Windows: undecided, kept",
        ),
        (
            "another run's script there",
            60,
            None,
            vec![process(7, "bash claim.sh /net/other", 90)],
            false,
            "gone, taken; Windows: undecided, kept",
        ),
        ("no pid", 60, Some("-1"), vec![], false, "gone, taken"),
        ("another host", 60, Some("7\nthere"), vec![], false, "unseen, kept"),
        ("out of sight", 599, None, vec![], true, "unseen, kept"),
        ("out of sight for long", 600, None, vec![], true, "unseen, taken"),
    ] {
        let memory = Memory::with_sample();
        memory.put_folder(LOCK, age);
        holder.into_iter().for_each(|text| memory.put(format!("{LOCK}/holder.pid"), text, age));
        memory.world().processes = processes;
        assert_eq!(verdicts(&memory, "ultra-analyzer", shared, LOCK), expected, "{case}");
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
        (
            "a launcher that the clock leaves no item",
            3600,
            "",
            vec![process(7, "bash launch-terminal.sh RUN", 10)],
            "possible, kept",
        ),
        (
            "a new launcher that is claiming",
            3600,
            "",
            vec![
                process(7, "bash launch-terminal.sh RUN", 10),
                Process { parent: Some(7), ..process(8, "bash claim.sh RUN", 10) },
            ],
            "gone, taken",
        ),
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
        assert_eq!(verdicts(&memory, "ultra-analyzer", false, ITEM), expected, "{case}");
    }
}

#[test]
fn of_an_item_in_back_off_beside_a_claim_after_a_step_of_the_clock() {
    let memory = Memory::with_sample();
    memory.put(ITEM, "", 3600);
    memory.put("topics/in-progress/T010.md", "", 0);
    let launcher = |pid| process(pid, "bash launch-terminal.sh RUN", 10);
    memory.world().processes = vec![
        launcher(6),
        launcher(7),
        Process { parent: Some(7), ..process(8, "bash claim.sh RUN", 1) },
    ];
    assert_eq!(verdicts(&memory, "ultra-analyzer", false, ITEM), "possible, kept");
}

#[test]
fn of_a_draft_whose_writer_seems_younger() {
    let memory = Memory::with_sample();
    memory.put(".state.inc.AAAAAA", "", 30);
    memory.world().processes = vec![process(7, "bash state.sh inc RUN", 10)];
    assert_eq!(verdicts(&memory, "ultra-analyzer", false, ".state.inc.AAAAAA"), "undecided, kept");
    memory.put(".state.inc.BBBBBB", "", 10);
    assert_eq!(verdicts(&memory, "ultra-analyzer", false, ".state.inc.AAAAAA"), "gone, taken");
}

#[test]
fn of_a_lock_whose_pid_is_a_containers() {
    const VOLUME: &str = "3 0 0:5 / / rw - overlay o rw\n4 3 8:1 /project/.planning/ultra-analyzer/demo /data rw - ext4 disk rw";
    for (case, mounts, cwd, expected) in [
        ("it stands in the run", VOLUME, Some("/data/topics"), "live, kept"),
        ("it only has the run mounted", VOLUME, Some("/app"), "untied, kept"),
        ("its folder is hidden", VOLUME, None, "untied, kept"),
        ("it cannot reach the run", "3 0 0:5 / / rw - overlay o rw", None, "gone, taken"),
        (
            "the run's path is another folder there",
            "3 0 0:5 / / rw - overlay o rw",
            Some(RUN),
            "gone, taken",
        ),
    ] {
        let memory = Memory::with_sample();
        memory.put(format!("{LOCK}/holder.pid"), "7", 60);
        let mut world = memory.world();
        world.processes =
            vec![Process { cwd: cwd.map(PathBuf::from), ..process(5000, "tool", 90) }];
        world
            .identities
            .insert(5000, ProcessIdentity { inner_pids: vec![7], ..ProcessIdentity::default() });
        world.views.insert(
            5000,
            View {
                root: None,
                prefix: "/".into(),
                mounts: Arc::new(Mounts::parse(mounts.as_bytes())),
            },
        );
        drop(world);
        assert_eq!(verdict(&memory, "ultra-analyzer", false, LOCK), expected, "{case}");
    }
}

#[test]
fn of_a_lock_file_by_its_pid_and_host() {
    for (text, expected) in [
        ("7\nhere", "gone, taken"),
        ("7\nhere?pidns-effffffc", "gone, taken; MacOs: undecided, kept; Windows: undecided, kept"),
        ("7\n1798187129.5", "gone, taken"),
        ("7\nhere?pidns-f000014e", "undecided, kept"),
        ("7\nhere.other-site.example", "undecided, kept"),
        ("7\n10.0.0.5", "undecided, kept"),
        ("7\n493027118265", "undecided, kept"),
        ("40000\nthere", "undecided, kept"),
        ("40000", "no leftover; MacOs: gone, taken; Windows: gone, taken"),
        ("1798187129", "no leftover"),
    ] {
        let memory = Memory::default();
        memory.put("a.lock", text, 3600);
        memory.world().processes = vec![process(1, "init", 9000)];
        assert_eq!(verdicts(&memory, "lockfiles", false, "a.lock"), expected, "{text}");
    }
}

#[test]
fn of_a_lock_that_only_its_age_accuses() {
    for (age, expected) in [(599, "unrecorded, kept"), (600, "unrecorded, taken")] {
        let memory = Memory::default();
        memory.put_folder("a.lock", age);
        assert_eq!(verdicts(&memory, "lockfiles", false, "a.lock"), expected);
    }
}

#[test]
fn of_an_item_that_a_record_names() {
    let (ours, container) = ("pid:[4026531836]", "pid:[4026532000]");
    for (case, boot, namespace, ticks, beat_ago, start_ticks, expected) in [
        (
            "the same ticks, whatever the clock says",
            Some("this-boot"),
            ours,
            Some(50),
            9000,
            Some(50),
            "live, kept",
        ),
        ("its pid is gone", Some("this-boot"), ours, Some(50), 0, None, "gone, taken"),
        ("other ticks", Some("this-boot"), ours, Some(50), 9000, Some(51), "gone, taken"),
        (
            "other ticks, and a fresh heartbeat",
            Some("this-boot"),
            ours,
            Some(50),
            10,
            Some(51),
            "live, kept",
        ),
        ("an earlier boot", Some("earlier"), ours, Some(50), 9000, Some(50), "gone, taken"),
        ("a twin of this host that beats", Some("another"), ours, Some(50), 10, None, "live, kept"),
        ("in a container", Some("this-boot"), container, Some(50), 9000, Some(50), "live, kept"),
        (
            "its container has gone",
            Some("this-boot"),
            container,
            Some(50),
            9000,
            None,
            "gone, taken",
        ),
        ("an old record that beats", None, ours, None, 10, Some(50), "live, kept"),
        (
            "an old record with another start time",
            None,
            ours,
            None,
            9000,
            Some(50),
            "undecided, kept",
        ),
        ("an old record whose pid is gone", None, ours, None, 10, None, "gone, taken"),
    ] {
        let (memory, at) = (Memory::with_sample(), time::utc(ago(beat_ago)));
        let record = serde_json::json!({"version": 1, "id": "w", "registration": {
            "kind": "worker", "host": "here", "boot_id": boot, "pid_namespace": namespace, "task": "T009", "interval_s": 60,
            "process": {"pid": 7, "started_at": time::utc(ago(9500)), "start_ticks": ticks},
            "started_at": at, "last_heartbeat": at, "last_progress": at,
        }});
        memory.put(".health/workers/w.json", record.to_string(), beat_ago);
        memory.put(ITEM, "", 3600);
        let (pid, inner_pids) = if namespace == ours { (7, vec![]) } else { (5000, vec![7]) };
        memory.world().processes = [process(1, "init", 9999)]
            .into_iter()
            .chain(start_ticks.map(|_| process(pid, "tool", 100)))
            .collect();
        memory
            .world()
            .identities
            .insert(pid, ProcessIdentity { start_ticks, inner_pids, user: None });
        assert_eq!(verdict(&memory, "ultra-analyzer", false, ITEM), expected, "{case}");
    }
}

#[test]
fn of_an_item_whose_record_has_another_host_name() {
    for (machine_id, expected) in [("this-mac", "gone, taken"), ("other-mac", "live, kept")] {
        let (memory, at) = (Memory::with_sample(), time::utc(ago(10)));
        let record = serde_json::json!({"version": 1, "id": "w", "registration": {
            "kind": "worker", "host": "here.at-the-cafe", "machine_id": machine_id, "task": "T009", "interval_s": 60,
            "process": {"pid": 7, "started_at": time::utc(ago(9500))},
            "started_at": at, "last_heartbeat": at, "last_progress": at,
        }});
        memory.put(".health/workers/w.json", record.to_string(), 10);
        memory.put(ITEM, "", 3600);
        memory.world().processes = vec![process(1, "launchd", 9999)];
        memory.world().platform = Platform::MacOs;
        assert_eq!(verdict(&memory, "ultra-analyzer", false, ITEM), expected, "{machine_id}");
    }
}

#[test]
fn of_a_draft_that_only_open_files_decide() {
    const DRAFT: &str = "out-luigi-tmp-0123456789";
    for (is_open, expected) in [
        (true, "live, kept, exit 0; Windows: undecided, kept, exit 5"),
        (false, "gone, taken, exit 1; Windows: undecided, kept, exit 5"),
    ] {
        let memory = Memory::default();
        memory.put(DRAFT, "", 200_000);
        memory.world().processes = vec![process(7, "python task.py", 300_000)];
        memory.world().open_files.extend(is_open.then(|| (7, vec![Path::new(RUN).join(DRAFT)])));
        let answer = || {
            let report = memory.doctor(Options::default()).diagnose(&run("luigi")).unwrap();
            format!("{}, exit {}", verdict(&memory, "luigi", false, DRAFT), report.exit_code)
        };
        assert_eq!(memory.on_each_platform(answer), expected);
    }
}

#[test]
fn a_finding_says_which_sign_of_an_owner_could_not_be_checked() {
    let memory = Memory::default();
    memory.put_folder("_temporary", 200_000);
    memory.world().processes = vec![process(7, "java", 300_000)];
    let cause = || {
        let report = memory.doctor(Options::default()).diagnose(&run("spark")).unwrap();
        report.findings().next().unwrap().cause.clone().unwrap()
    };
    assert_eq!(
        memory.on_each_platform(cause),
        "no process has it open; Windows: it cannot be seen whether a process has it open, \
         so only its age can show that it is stale"
    );
}

/// The table is as sysinfo's source gives it for macOS: another user's process has no command line and no folder.
#[test]
fn on_macos_another_users_run_is_out_of_sight() {
    for (files_user, doctor_user, expected) in
        [(501, 501, "gone, taken"), (502, 501, "unseen, kept"), (502, 0, "gone, taken")]
    {
        let memory = Memory::with_sample();
        memory.put_folder(LOCK, 60);
        let mut world = memory.world();
        world.platform = Platform::MacOs;
        world.host = Some(Host { doctor_user: Some(doctor_user), ..host() });
        world.files_user = Some(files_user);
        world.processes = vec![
            process(300, "/bin/zsh", 900),
            Process { arguments: Vec::new(), cwd: None, ..process(400, "", 90) },
        ];
        drop(world);
        assert_eq!(
            verdict(&memory, "ultra-analyzer", false, LOCK),
            expected,
            "{files_user} {doctor_user}"
        );
    }
}

#[test]
fn a_process_is_shown_by_its_program_and_its_script_alone() {
    for (command, shown) in [
        ("/bin/bash -eu /p/bin/claim.sh secret", "bash claim.sh"),
        ("python3.11 -u work.py --key secret", "python3.11 work.py"),
        ("sh -c secret", "sh"),
        ("sh -ec secret", "sh"),
        ("node -e secret", "node"),
        ("node --token secret app.js", "node"),
        ("curl secret", "curl"),
    ] {
        assert_eq!(shown_command(&process(7, command, 0)), shown);
    }
    let titled = Process { arguments: vec!["worker --key=a/secret".into()], ..process(7, "", 0) };
    assert_eq!(shown_command(&titled), "worker");
}

//! Squad watch instances, with real process trees.

use std::fs;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::support::*;

/// Nine hours ahead of UTC, so that a local time read as UTC shows.
const ZONE: &str = "JST-9";

fn ago(minutes: u64) -> Timestamp {
    Timestamp::now() - Duration::from_secs(minutes * 60)
}

fn local(minutes_ago: u64) -> String {
    (ago(minutes_ago) + Duration::from_secs(9 * 3600)).strftime("%Y-%m-%dT%H:%M:%S").to_string()
}

fn write(project: &Project, path: &str, content: impl AsRef<[u8]>) {
    let path = project.root.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn heartbeat(project: &Project, repo: &str, pid: u32, status: &str, minutes_ago: u64) -> String {
    let beat = json!({
        "lastRun": local(minutes_ago), "lastHeartbeat": local(minutes_ago), "round": 12, "status": status,
        "exitCode": 0, "durationSeconds": 0, "consecutiveFailures": 0, "pid": pid,
    });
    let text = format!("\u{feff}{beat:#}").replace('\n', "\r\n");
    write(project, &format!(".squad/ralph-heartbeat-{repo}.json"), &text);
    text
}

/// A real line that many minutes ago, and noise ever since.
fn log(project: &Project, real_minutes_ago: u64) {
    let noise: String = (0..real_minutes_ago)
        .rev()
        .map(|minutes| format!("{} Sending HTTP request to the gateway\n", ago(minutes)))
        .collect();
    write(
        project,
        ".agency/logs/session_1/process-1.log",
        format!("{} tool call: edit\n{noise}", ago(real_minutes_ago)),
    );
}

/// watch → agency → `below`, which runs with the scripts `copilot` and `mcp` at hand.
fn watch(project: &Project, repo: &str, below: &str, agent: &str) -> Started {
    write(project, &format!("{repo}/ralph-watch.sh"), "sh agency; :");
    write(project, &format!("{repo}/agency"), format!("{below}; :"));
    write(project, &format!("{repo}/copilot"), format!("{agent}\necho $$ >ready; wait"));
    write(project, &format!("{repo}/mcp"), "echo $$ >ready; sleep 600; :");
    let watch = Started::new(
        project.command("sh").arg("ralph-watch.sh").current_dir(project.root.join(repo)),
    );
    until("the tree", || {
        fs::read_to_string(project.root.join(repo).join("ready"))
            .is_ok_and(|pid| pid.ends_with('\n'))
    });
    watch
}

fn of_repo(project: &Project, repo: &str, more: &[&str]) -> Answer {
    Answer::of(
        project
            .command(HEALTH)
            .env("TZ", ZONE)
            .args(["workers", "--json", "--repo", repo])
            .args(more),
    )
}

#[test]
fn kill_stuck_ends_the_zombie_and_spares_the_long_round() {
    let project = Project::new();
    let mut long_round = watch(
        &project,
        "long-round",
        "sh copilot",
        "for n in 1 2; do nice sh -c 'while :; do :; done' & done",
    );
    let mut zombie = watch(&project, "zombie", "sh mcp", "");
    heartbeat(&project, "long-round", long_round.pid(), "running", 98);
    heartbeat(&project, "zombie", zombie.pid(), "running", 0);
    log(&project, 45);

    let spared = of_repo(&project, "long-round", &["--kill-stuck", "--yes"]).exits(0);
    assert_eq!(
        (spared.condition("long-round"), &spared.worker("long-round")["active_children"]),
        ("stopped working healthy".into(), &json!(2))
    );
    assert_eq!(
        of_repo(&project, "zombie", &[]).exits(2).says("its agent has gone").condition("zombie"),
        "alive stuck stuck"
    );
    assert_eq!(
        of_repo(&project, "zombie", &["--kill-stuck", "--yes", "--stuck-after", "4s"])
            .condition("zombie"),
        "stopped dead terminated"
    );
    let server =
        fs::read_to_string(project.root.join("zombie/ready")).unwrap().trim().parse().unwrap();
    assert!(long_round.is_running() && !zombie.is_running() && !is_running(server));
}

#[test]
fn a_quiet_agent_is_judged_by_its_real_log_lines() {
    let project = Project::new();
    let quiet = watch(&project, "quiet", "sh copilot", "sleep 600 &");
    heartbeat(&project, "quiet", quiet.pid(), "running", 0);
    assert_eq!(
        of_repo(&project, "quiet", &["--stuck-after", "0s"]).exits(0).condition("quiet"),
        "alive unknown healthy"
    );
    for (minutes, code, condition) in [
        (2, 0, "alive working healthy"),
        (12, 1, "alive slow degraded"),
        (31, 2, "alive stuck stuck"),
    ] {
        log(&project, minutes);
        assert_eq!(of_repo(&project, "quiet", &[]).exits(code).condition("quiet"), condition);
    }
    // The last round's log says nothing about a round that has just begun.
    write(
        &project,
        ".agency/logs/session_1/process-1.log",
        format!("{} tool call: edit\n", ago(200)),
    );
    assert_eq!(
        of_repo(&project, "quiet", &[]).exits(0).condition("quiet"),
        "alive working healthy"
    );
}

#[test]
fn a_heartbeat_file_is_read_in_its_forms_or_shown_as_unknown() {
    let project = Project::new();
    let resting = watch(&project, "resting", "sh mcp", "");
    assert_eq!(
        of_repo(&project, "resting", &[]).exits(0).says("no heartbeat file").condition("resting"),
        "alive unknown healthy"
    );
    let text = heartbeat(&project, "resting", resting.pid(), "idle", 4);
    assert_eq!(
        of_repo(&project, "resting", &[]).exits(0).condition("resting"),
        "alive idle healthy"
    );
    let file = ".squad/ralph-heartbeat-resting.json";
    write(
        &project,
        file,
        text.replace("Failures\": 0", "Failures\": 3")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    assert_eq!(
        of_repo(&project, "resting", &[]).exits(2).condition("resting"),
        "alive idle failing"
    );
    write(&project, file, &text[..40]);
    assert_eq!(
        of_repo(&project, "resting", &["--kill-stuck", "--yes"])
            .exits(0)
            .says("cut off")
            .worker("resting")["activity"],
        "unknown"
    );
    heartbeat(&project, "resting", resting.pid(), "idle", 20);
    assert_eq!(
        of_repo(&project, "resting", &[]).exits(1).condition("resting"),
        "stopped idle degraded"
    );
    drop(resting);
    assert_eq!(
        of_repo(&project, "resting", &[]).exits(2).condition("resting"),
        "stopped dead terminated"
    );
}

#[test]
fn with_no_log_a_watch_whose_agent_has_gone_is_stuck_and_once_dead_can_be_forgotten() {
    let project = Project::new();
    let watch = watch(&project, "shop", "sh mcp", "");
    let workers = |line: &str| {
        Answer::of(
            project
                .command(HEALTH)
                .arg("workers")
                .args(line.split(' '))
                .arg("--json")
                .env("TZ", ZONE),
        )
    };
    heartbeat(&project, "shop", watch.pid(), "running", 1);
    assert_eq!(workers("--repo shop").worker("shop")["activity"], "unknown");
    heartbeat(&project, "shop", watch.pid(), "running", 45);
    assert_eq!(workers("--repo shop").exits(2).worker("shop")["activity"], "stuck");
    workers("forget --id shop").exits(4).says("is running");

    let pid = watch.pid();
    drop(watch);
    workers("forget --id shop").exits(0);
    workers("--repo shop").exits(4);
    assert!(project.has(".squad/ralph-heartbeat-shop.json"));
    heartbeat(&project, "shop", pid, "running", 40);
    workers("--repo shop").exits(2);
}

#[test]
fn with_no_process_log_the_watchs_own_log_is_its_activity() {
    let project = Project::new();
    let watch = watch(&project, "logged", "sh copilot", "sleep 600 &");
    heartbeat(&project, "logged", watch.pid(), "running", 98);
    for (minutes, activity) in [(45, "stuck"), (15, "slow")] {
        write(
            &project,
            ".squad/ralph-watch-logged.log",
            format!("{} opened a pull request\n", ago(minutes)),
        );
        assert_eq!(
            of_repo(&project, "logged", &[]).says("its own log").worker("logged")["activity"],
            activity
        );
    }
}

#[test]
fn a_folder_of_logs_that_cannot_be_listed_keeps_a_quiet_watch_from_being_stuck() {
    let project = Project::new();
    let watch = watch(&project, "quiet", "sh copilot", "sleep 600 &");
    heartbeat(&project, "quiet", watch.pid(), "running", 98);
    log(&project, 45);
    assert_eq!(of_repo(&project, "quiet", &[]).worker("quiet")["activity"], "stuck");
    // A loop of links stops root too.
    std::os::unix::fs::symlink("session_2", project.root.join(".agency/logs/session_2")).unwrap();
    assert_eq!(
        of_repo(&project, "quiet", &[]).says("session_2").worker("quiet")["activity"],
        "unknown"
    );
}

//! A share that is mounted below a local folder. FUSE stands in for it, in a private namespace.

use crate::support::*;

/// Runs `script` while the folder `server` is mounted at `point`.
fn with_share(project: &Project, point: &str, script: &str) -> Answer {
    let script = format!(
        "mkdir -p {point} && bindfs server {point} && trap 'umount {point}' EXIT && {script}"
    );
    Answer::of(project.command("unshare").args(["-m", "sh", "-c", &script]))
}

#[test]
#[ignore = "needs root and bindfs"]
fn a_pid_file_on_it_may_be_another_hosts() {
    for (line, code, is_kept) in [
        ("sweep q", 5, true),
        ("./q --layout pidfiles --skip disk", 5, true),
        ("./q --layout pidfiles --skip disk --no-shared", 0, false),
    ] {
        let project = Project::new();
        for path in ["server/app/a.pid", "q/local/a.pid"] {
            project.write(path, format!("{}\n", dead_pid()));
            backdate(&project.root.join(path), HOURS_AGO);
        }
        with_share(&project, "q/share", &format!("health {line} --fix --yes")).exits(code);
        let left = ["server/app/a.pid", "q/local/a.pid"].map(|path| project.has(path));
        assert_eq!(left, [is_kept, false], "{line}");
    }
}

#[test]
#[ignore = "needs root and bindfs"]
fn a_symlink_inside_the_run_leads_onto_it() {
    let project = Project::new();
    project.set_layout(
        "locks: [{path: link/a.pid, owner: {pid_file: a.pid}, long_lived: true, repair: remove}]",
    );
    project.write("server/a.pid", format!("{}\n", dead_pid()));
    backdate(&project.root.join("server/a.pid"), HOURS_AGO);
    let script = "ln -s share q/link; health ./q --layout layout.yaml --skip disk --fix --yes";
    with_share(&project, "q/share", script).exits(5).says("it is on FUSE");
    assert!(project.has("server/a.pid"));
}

#[test]
#[ignore = "needs root and bindfs"]
fn a_queue_on_it_makes_the_whole_run_shared() {
    let project = Project::new();
    project.set_layout(
        "queues: [{pending: jobs/todo, in_progress: jobs/doing}]\n\
         claims: [{path: jobs/doing/*, repair: requeue}]\n\
         workers: [{name: w, script: no-such-worker}]",
    );
    ["server/todo/1", "server/doing/2"].iter().for_each(|path| project.write(path, ""));
    let recover = "health recover ./q --layout layout.yaml --skip disk --yes";
    with_share(&project, "q/jobs", recover).says("jobs/doing is on FUSE");
    assert!(project.has("server/doing/2"));
    with_share(&project, "q/jobs", &format!("{recover} --no-shared")).exits(0);
    assert!(project.has("server/todo/2"));
}

//! Whether a doctor in a container or a sandbox can see the workers of a run.
//!
//! The workers are visible if the run belongs to the doctor's pid namespace. A mounted workspace or
//! a volume does not belong to it.

use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::base::time;
use crate::sys::{Init, Symlink, System};

/// With one of these as pid 1, the namespace is a whole system, as in WSL or LXC.
const INIT_SYSTEMS: [&str; 5] = ["init", "systemd", "openrc-init", "runit", "runit-init"];

/// The longest that a runtime may take between creating a container's filesystem and starting its
/// pid 1.
const CONTAINER_START: Duration = Duration::from_secs(10);

/// The shorter limit for a run that was copied in during that gap. Whoever copied it is outside the
/// container, and may have started workers too.
const SCRIPTED_START: Duration = Duration::from_millis(500);

pub(crate) fn hides_workers_of(system: &dyn System, run: &Path) -> bool {
    let host = system.host();
    if !host.is_in_container() {
        return false;
    }
    let mounts = system.view(host.doctor_pid).mounts;
    let is_root = |path: &Path| path == Path::new("/");
    // A bind-mounted subfolder of a tmpfs is a mounted workspace.
    let mount = mounts
        .holding(run)
        .filter(|mount| is_root(&mount.point) || (mount.is_tmpfs && is_root(&mount.root)));
    let born = |path: &Path| system.stat(path, Symlink::Follow).ok()?.born;
    !mount
        .zip(system.init())
        .is_some_and(|(mount, init)| belongs_to(&init, born(run), born(&mount.point)))
}

/// `run` and `filesystem` are birth times.
fn belongs_to(init: &Init, run: Option<SystemTime>, filesystem: Option<SystemTime>) -> bool {
    /// A start time is rounded down to a tick, and a file time is up to a tick late.
    const TICK: Duration = Duration::from_millis(10);
    let is_made_inside = run.is_some_and(|run| run >= init.started + TICK);
    let started_together = run.zip(filesystem).is_some_and(|(run, filesystem)| {
        let came_with_the_image = run < filesystem;
        time::age(filesystem, init.started)
            < if came_with_the_image { CONTAINER_START } else { SCRIPTED_START }
    });
    // WSL names its init process `init(Debian)` or `init-systemd(Ub`.
    let program = init.program.split('(').next().unwrap_or_default().trim_end_matches("-systemd");
    is_made_inside || started_together || INIT_SYSTEMS.contains(&program)
}

#[test]
fn a_run_belongs_to_a_namespace_that_made_it_or_came_with_it() {
    let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
    for (what, program, run, filesystem, expected) in [
        ("made in a sandbox", "bwrap", Some(1001), Some(0), true),
        ("made before a sandbox", "bwrap", Some(999), Some(0), false),
        ("part of a container's image", "sh", Some(50), Some(998), true),
        ("in a sandbox inside that container", "sh", Some(50), Some(900), false),
        ("made in a young container, outside the sandbox", "sh", Some(999), Some(995), false),
        ("in LXC", "systemd", Some(50), Some(0), true),
        ("in WSL", "init(Debian)", None, None, true),
        ("under a container's reaper", "docker-init", Some(50), Some(0), false),
        ("with no birth times", "sh", None, None, false),
    ] {
        let init = Init { started: at(1000), program: program.to_owned() };
        assert_eq!(belongs_to(&init, run.map(at), filesystem.map(at)), expected, "{what}");
    }
}

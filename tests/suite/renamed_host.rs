//! The host's name changes while workers run, as a laptop's does on a new network.
//! It changes only in a private namespace.

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::Value;

use crate::keep::Keeper;
use crate::support::*;

const WORK: &str = "cd q; for job in $(ls todo); do mv todo/$job doing/ && sleep 600; done";

/// A namespace for the host's name, which lasts as long as its process.
struct Laptop<'a>(&'a Project, Started);

impl<'a> Laptop<'a> {
    fn new(project: &'a Project) -> Self {
        let holder = Started::new(project.command("unshare").args(["-u", "sleep", "600"]));
        until("the namespace", || holder.group().iter().any(|(name, _)| name == "sleep"));
        Self(project, holder)
    }

    fn command(&self, line: &str) -> std::process::Command {
        let mut command = self.0.command("nsenter");
        command.args(["-u", "-t", &self.1.pid().to_string()]).args(shlex::split(line).unwrap());
        command
    }

    fn run(&self, line: &str) -> Answer {
        Answer::of(&mut self.command(line))
    }

    fn keep(&self) -> Keeper {
        let line = "health keep ./q --workers 2 --yes --skip disk -- sh q/work.sh";
        Keeper(Started::new(&mut self.command(line)))
    }

    /// The pids of the live workers, once two are listed, each once, and `ended` is none of them.
    fn two_workers_without(&self, ended: i32) -> Vec<i32> {
        let mut pids = Vec::new();
        until("two workers", || {
            let listing = self.run("health workers --run ./q --json").json();
            let rows = listing["workers"].as_array().unwrap().iter();
            let pid = |row: &Value| row["pid"].as_i64().filter(|pid| is_running(*pid as u32));
            pids = rows.filter_map(pid).map(|pid| pid as i32).collect();
            matches!(pids[..], [one, other] if one != other) && !pids.contains(&ended)
        });
        pids
    }
}

#[test]
#[ignore = "needs root"]
fn a_keeper_still_replaces_a_dead_worker_and_so_does_the_next_keeper() {
    for is_keeper_killed in [false, true] {
        let project = Project::new();
        with_files(&project, &[("work.sh", WORK), ("doing/", ""), ("done/", "")]);
        ["a", "b", "c", "d"].iter().for_each(|job| project.put(&format!("todo/{job}"), ""));
        project.shell("health init ./q").exits(0);
        let laptop = Laptop::new(&project);
        let mut keeper = laptop.keep();
        let first = laptop.two_workers_without(0)[0];
        if is_keeper_killed {
            keeper.0.signal(Signal::SIGKILL);
            keeper.0.finish();
        }
        laptop.run("hostname at-the-cafe").exits(0);
        killpg(Pid::from_raw(first), Signal::SIGKILL).unwrap();
        let _next = is_keeper_killed.then(|| laptop.keep());
        laptop.two_workers_without(first);
    }
}

#[test]
#[ignore = "needs root"]
fn a_heartbeat_shows_that_its_worker_is_still_on_this_host() {
    let project = Project::new();
    let laptop = Laptop::new(&project);
    let worker = Started::new(project.command("sleep").arg("600"));
    laptop.run(&format!("health workers register --id w --pid {}", worker.pid())).exits(0);
    laptop.run("hostname at-the-cafe").exits(0);
    laptop.run("health workers heartbeat --id w").exits(0);
    drop(worker);
    laptop.run("health workers --id w").exits(2).says("is gone");
}

//! Processes that a test starts, and that end with it.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

/// Leads a process group, which is killed when this is dropped.
pub struct Started(pub Child);

impl Started {
    pub fn new(command: &mut Command) -> Self {
        Self::keeping_streams(command.stdout(Stdio::null()).stderr(Stdio::null()))
    }

    pub fn keeping_streams(command: &mut Command) -> Self {
        Self(
            command.process_group(0).spawn().unwrap_or_else(|error| panic!("{command:?}: {error}")),
        )
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    pub fn signal_group(&self, signal: Signal) {
        let _ = killpg(Pid::from_raw(self.pid() as i32), signal);
    }

    /// The processes of its group that have not ended, each with its name and status.
    pub fn group(&self) -> Vec<(String, ProcessStatus)> {
        let system = scan(ProcessesToUpdate::All);
        let is_member = |pid: u32| {
            nix::unistd::getpgid(Some(Pid::from_raw(pid as i32)))
                == Ok(Pid::from_raw(self.pid() as i32))
        };
        let members =
            system.processes().values().filter(|process| is_member(process.pid().as_u32()));
        let members =
            members.map(|process| (process.name().to_string_lossy().into(), process.status()));
        members
            .filter(|(_, status)| !matches!(status, ProcessStatus::Zombie | ProcessStatus::Dead))
            .collect()
    }

    /// Stops it, but not its children, and waits until that has taken effect.
    pub fn suspend(&self) {
        self.signal(Signal::SIGSTOP);
        until("it to stop", || {
            self.group().iter().any(|(_, status)| *status == ProcessStatus::Stop)
        });
    }

    pub fn is_running(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }

    /// Waits for its exit code.
    #[track_caller]
    pub fn finish(&mut self) -> i32 {
        until("a process to end", || !self.is_running());
        let status = self.0.wait().unwrap();
        status.code().unwrap_or_else(|| 128 + status.signal().unwrap())
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        self.signal_group(Signal::SIGKILL);
        // Under qemu-user, a new child may not have its group yet.
        let _ = self.0.kill();
        let _ = self.0.wait();
        // Its children take a moment longer to leave the process table.
        until("its group to end", || self.group().is_empty());
    }
}

fn scan(which: ProcessesToUpdate<'_>) -> System {
    let mut system = System::new().unwrap();
    system.refresh_processes_specifics(which, true, ProcessRefreshKind::nothing().without_tasks());
    system
}

/// Waits until the process table shows a new process as clearly younger than the last change of `path`.
pub fn until_new_processes_are_younger_than(path: &std::path::Path) {
    let changed = std::os::unix::fs::MetadataExt::ctime(&path.metadata().unwrap()) as u64;
    until("a later start time", || {
        let fresh = Started::new(Command::new("sleep").arg("600"));
        let pid = sysinfo::Pid::from_u32(fresh.pid());
        scan(ProcessesToUpdate::Some(&[pid])).process(pid).unwrap().start_time() > changed + 1
    });
}

pub fn dead_pid() -> u32 {
    let mut child = Command::new("true").spawn().unwrap();
    child.wait().unwrap();
    child.id()
}

/// A zombie is not running.
pub fn is_running(pid: u32) -> bool {
    let pid = sysinfo::Pid::from_u32(pid);
    let system = scan(ProcessesToUpdate::Some(&[pid]));
    system.process(pid).is_some_and(|process| process.status() != ProcessStatus::Zombie)
}

/// The limit only ends a test that hangs.
#[track_caller]
pub fn until(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    let mut asked = Instant::now();
    while !happened() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        // A costly question is asked less often, since other tests need the cores.
        let pause = (asked.elapsed() * 3).min(Duration::from_millis(300));
        std::thread::sleep(pause.max(Duration::from_millis(10)));
        asked = Instant::now();
    }
}

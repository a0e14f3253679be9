//! Tracks child processes and all their descendants.

use std::io;
use std::process::{Child, Command};

use super::{Process, ProcessTable, Scan, child, kill, scan, signals};

/// Kills the tracked processes on drop.
/// Every process that this program starts in the meantime is tracked.
pub struct ChildProcesses {
    leaders: Vec<Child>,
    /// Descendants that existed before `begin`. They and their own descendants are left alone.
    preexisting: Vec<Process>,
}

impl ChildProcesses {
    pub fn begin() -> Self {
        // Orphans are then reparented to us instead of init. Other systems find them by session id.
        #[cfg(target_os = "linux")]
        let _ = nix::sys::prctl::set_child_subreaper(true);
        let preexisting = scan::processes(Scan::All)
            .descendants(std::process::id())
            .into_iter()
            .cloned()
            .collect();
        Self { leaders: Vec::new(), preexisting }
    }

    pub fn start(&mut self, command: &mut Command) -> io::Result<()> {
        child::lead_new_session(command);
        self.leaders.push(command.spawn()?);
        Ok(())
    }

    /// The exit codes of the programs passed to `start`. None while any is still running.
    pub fn exit_codes(&mut self) -> Option<Vec<i32>> {
        let codes: Vec<_> = self
            .leaders
            .iter_mut()
            .map(|leader| leader.try_wait().ok().flatten().map(child::exit_code))
            .collect();
        codes.into_iter().collect()
    }

    pub fn have_ended(&mut self) -> bool {
        self.exit_codes().is_some() && self.running(&scan::processes(Scan::All)).is_empty()
    }

    fn is_preexisting(&self, table: &ProcessTable, process: &Process) -> bool {
        let mut lineage = std::iter::once(process).chain(table.ancestors(process));
        lineage.any(|process| {
            self.preexisting.iter().any(|preexisting| preexisting.is_same_as(process))
        })
    }

    fn running(&mut self, table: &ProcessTable) -> Vec<Process> {
        self.reap(table);
        let in_session = |process: &&Process| {
            // A leader's pid can be reused only after its session is empty.
            let is_ours = |leader: u32| {
                table.get(leader).is_none_or(|now| now.parent == Some(std::process::id()))
            };
            let mut leaders =
                self.leaders.iter().map(Child::id).filter(|_| !cfg!(target_os = "linux"));
            leaders.any(|leader| is_ours(leader) && signals::is_in_session(process.pid, leader))
        };
        let all = table
            .descendants(std::process::id())
            .into_iter()
            .chain(table.iter().filter(in_session));
        all.filter(|process| !self.is_preexisting(table, process)).cloned().collect()
    }

    /// Reaps zombies, which would look alive to a program that checks for a pid.
    fn reap(&mut self, table: &ProcessTable) {
        self.exit_codes();
        for pid in table
            .zombies
            .iter()
            .filter(|pid| self.leaders.iter().all(|leader| leader.id() != **pid))
        {
            signals::reap(*pid);
        }
    }

    /// Kills one of the programs passed to `start`, with its descendants. Returns whether it was running.
    pub fn kill_one(&mut self, index: usize) -> bool {
        let leader = &mut self.leaders[index];
        if !matches!(leader.try_wait(), Ok(None)) {
            return false;
        }
        let pid = leader.id();
        signals::stop_group(pid);
        let tree = |table: &ProcessTable| {
            let below = table.descendants(pid);
            let is_its_own = |process: &&Process| {
                signals::is_in_session(process.pid, pid)
                    || below.iter().any(|below| below.pid == process.pid)
            };
            table
                .iter()
                .filter(|process| process.pid == pid || is_its_own(process))
                .cloned()
                .collect()
        };
        kill::end_trees(Vec::new(), tree, None);
        self.reap(&scan::processes(Scan::All));
        true
    }

    /// Kills all at once, so that none sees another die. Returns whether any was running.
    pub fn kill(&mut self) -> bool {
        for leader in &mut self.leaders {
            if matches!(leader.try_wait(), Ok(None)) {
                signals::stop_group(leader.id());
            }
        }
        let mut any_was_running = false;
        kill::end_trees(
            Vec::new(),
            |table| {
                let running = self.running(table);
                any_was_running |= !running.is_empty();
                running
            },
            None,
        );
        any_was_running
    }
}

impl Drop for ChildProcesses {
    fn drop(&mut self) {
        self.kill();
    }
}

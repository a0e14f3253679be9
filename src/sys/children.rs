//! Programs that this one starts, with all that they start in turn.

use std::io;
use std::process::{Child, Command};

use super::{Process, ProcessTable, Scan, child, kill, scan, signals};

/// All of them are killed when this is dropped. Whatever this program starts meanwhile counts as one of them.
pub struct ChildProcesses {
    leaders: Vec<Child>,
    /// What this program had below it before. That, and what it starts, is left alone.
    earlier: Vec<Process>,
}

impl ChildProcesses {
    pub fn begin() -> Self {
        // A process that loses its parent then comes to us, and not to init. Elsewhere only its session shows it.
        #[cfg(target_os = "linux")]
        let _ = nix::sys::prctl::set_child_subreaper(true);
        let earlier = scan::processes(Scan::All)
            .descendants(std::process::id())
            .into_iter()
            .cloned()
            .collect();
        Self { leaders: Vec::new(), earlier }
    }

    pub fn start(&mut self, command: &mut Command) -> io::Result<()> {
        child::lead_new_session(command);
        self.leaders.push(command.spawn()?);
        Ok(())
    }

    /// Those of the programs that `start` has started. None while one runs.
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

    fn is_earlier(&self, table: &ProcessTable, process: &Process) -> bool {
        let mut line = std::iter::once(process).chain(table.ancestors(process));
        line.any(|process| self.earlier.iter().any(|earlier| earlier.is_same_as(process)))
    }

    fn running(&mut self, table: &ProcessTable) -> Vec<Process> {
        self.reap(table);
        let in_session = |process: &&Process| {
            // Once a leader's pid is in use again, nothing is left of its session.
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
        all.filter(|process| !self.is_earlier(table, process)).cloned().collect()
    }

    /// To a program that looks for a pid, a zombie is alive.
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

    /// Kills them at one moment: none sees another end. Returns whether any was running.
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

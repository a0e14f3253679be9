//! The workers that one keeper has started.

use std::collections::HashSet;
use std::io;
use std::process::Command;
use std::time::{Duration, SystemTime};

use super::launch::OutputFile;
use super::managed::Managed;
use crate::model::{KEPT_KIND, Lifetime, Registration, Run, WorkerRecord, WorkerRow};
use crate::observe::{Store, secrets_of};
use crate::sys::{Process, ProcessTable, Scan, kill, real, signals};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(60);
const GRACE: Duration = Duration::from_secs(5);
/// File times come from a coarser clock than ours.
const CLOCK_GRAIN: Duration = Duration::from_millis(50);

struct Member {
    worker: Managed,
    output: OutputFile,
    pid: u32,
    started: SystemTime,
}

/// A worker of the pool that has ended by itself.
pub(crate) struct Ended {
    pub id: String,
    pub exit_code: i32,
    pub last_lines: Vec<String>,
    pub lifetime: Lifetime,
}

/// A keeper reaches its workers through this alone, so that it runs unchanged beside simulated ones.
pub(crate) trait Pool {
    /// How many of the workers that it has started are not known to have ended.
    fn size(&self) -> usize;

    /// Whether the process is one of those, or in the session of one.
    fn has(&self, pid: u32) -> bool;

    /// Returns its id, which is none of `ids_in_use`, and its pid.
    fn start(&mut self, command: Command, ids_in_use: &HashSet<&str>) -> io::Result<(String, u32)>;

    /// Beats for the workers, bounds their output, and returns those that have ended.
    fn tend(&mut self) -> Vec<Ended>;

    /// Drops the sessions that have no process left, before their pids can be used again.
    fn forget_empty_sessions(&mut self);

    /// Ends the workers with all that they have started, and returns their lifetimes.
    fn stop(&mut self) -> Vec<Lifetime>;

    /// Marks the ends of this keeper's workers, and of an earlier one's, as dealt with.
    fn settle(&self, rows: &[WorkerRow]);
}

pub(crate) struct ProcessPool<'a> {
    run: &'a Run,
    members: Vec<Member>,
    /// The pids and starts of ended members. An agent can outlive its launcher, in that one's session.
    sessions: Vec<(u32, SystemTime)>,
    warn: fn(&str),
}

fn lifetime(started: SystemTime, was_stopped: bool) -> Lifetime {
    Lifetime { span: started - CLOCK_GRAIN..=real().now(), was_stopped }
}

/// The processes that are left of an ended leader's session. Once its pid is in use again, none is.
fn left_of(table: &ProcessTable, leader: u32) -> impl Iterator<Item = &Process> {
    table.iter().filter(move |process| {
        table.get(leader).is_none() && signals::is_in_session(process.pid, leader)
    })
}

impl<'a> ProcessPool<'a> {
    pub fn new(run: &'a Run, warn: fn(&str)) -> Self {
        Self { run, members: Vec::new(), sessions: Vec::new(), warn }
    }
}

impl Pool for ProcessPool<'_> {
    fn size(&self) -> usize {
        self.members.len()
    }

    fn has(&self, pid: u32) -> bool {
        let leads = |member: &Member| pid == member.pid || signals::is_in_session(pid, member.pid);
        self.members.iter().any(leads)
    }

    fn start(
        &mut self,
        mut command: Command,
        ids_in_use: &HashSet<&str>,
    ) -> io::Result<(String, u32)> {
        let is_free = |id: &String| {
            !ids_in_use.contains(id.as_str())
                && self.members.iter().all(|member| member.worker.id != *id)
        };
        let id = (1..usize::MAX)
            .map(|number| format!("{KEPT_KIND}-{number}"))
            .find(is_free)
            .expect("there are more numbers than workers");
        let output = OutputFile::attach(self.run, &id, &mut command)?;
        let started = real().now();
        let store = Store::in_run(real(), self.run.path());
        let registration = Registration::new(KEPT_KIND, HEARTBEAT_INTERVAL);
        let mut worker = Managed::new(store, id.clone(), registration.clone(), self.warn);
        worker.report(super::commands::register(&worker.store, &id, registration));
        let pid = worker.start(&mut command).inspect_err(|_| worker.record_end(127, |_, _| ()))?;
        self.members.push(Member { worker, output, pid, started });
        Ok((id, pid))
    }

    fn tend(&mut self) -> Vec<Ended> {
        let mut ended = Vec::new();
        self.members.retain_mut(|Member { worker, output, pid, started }| {
            let exit_code = worker.exit_code();
            // On a full disk the output stops growing anyway.
            let _ = output.trim();
            let Some(exit_code) = exit_code else {
                worker.beat();
                return true;
            };
            worker.record_end(exit_code, |_, _| ());
            self.sessions.push((*pid, *started));
            ended.push(Ended {
                id: worker.id.clone(),
                exit_code,
                last_lines: output.last_lines(&secrets_of(real(), Some(self.run))),
                lifetime: lifetime(*started, false),
            });
            false
        });
        ended
    }

    fn forget_empty_sessions(&mut self) {
        if !self.sessions.is_empty() {
            let table = real().processes(Scan::All);
            self.sessions.retain(|(leader, _)| left_of(&table, *leader).next().is_some());
        }
    }

    fn stop(&mut self) -> Vec<Lifetime> {
        self.forget_empty_sessions();
        if self.members.is_empty() && self.sessions.is_empty() {
            return Vec::new();
        }
        // A member is not yet reaped, so its pid is still its own. It goes first, or it would
        // take the end of its agent for a failure.
        let table = real().processes(Scan::All);
        let leaders =
            self.members.iter().filter_map(|member| table.get(member.pid)).cloned().collect();
        let in_sessions = |table: &ProcessTable| {
            let of_members = table.iter().filter(|process| {
                self.members.iter().any(|member| signals::is_in_session(process.pid, member.pid))
            });
            of_members
                .chain(self.sessions.iter().flat_map(|(leader, _)| left_of(table, *leader)))
                .cloned()
                .collect()
        };
        for pid in kill::end_trees(leaders, in_sessions, Some(GRACE)) {
            (self.warn)(&format!("pid {pid} could not be ended"));
        }
        let stopped = self.members.drain(..).map(|mut member| {
            if let Some(code) = member.worker.exit_code() {
                member.worker.record_end(code, |_, worker| worker.is_settled = true);
            }
            let _ = member.output.trim();
            member.started
        });
        stopped
            .chain(self.sessions.drain(..).map(|(_, started)| started))
            .map(|started| lifetime(started, true))
            .collect()
    }

    fn settle(&self, rows: &[WorkerRow]) {
        for row in rows.iter().filter(|row| row.kind == KEPT_KIND && row.has_ended_badly()) {
            let settle = |record: &mut WorkerRecord| {
                record.registration.iter_mut().for_each(|worker| worker.is_settled = true)
            };
            if let Err(error) = Store::in_run(real(), self.run.path()).update(&row.id, settle) {
                (self.warn)(&error.to_string());
            }
        }
    }
}

/// An error or a panic must not leave workers that nothing looks after.
impl Drop for ProcessPool<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}

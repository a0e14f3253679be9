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
/// File timestamps come from a coarser clock than `now`.
const FILE_TIME_RESOLUTION: Duration = Duration::from_millis(50);

struct Member {
    worker: Managed,
    output: OutputFile,
    pid: u32,
    started: SystemTime,
}

/// A pool worker that exited on its own.
pub(crate) struct Ended {
    pub id: String,
    pub exit_code: i32,
    pub last_lines: Vec<String>,
    pub lifetime: Lifetime,
}

/// A keeper's only interface to its workers, so that tests can simulate them.
pub(crate) trait Pool {
    /// The number of started workers that are not known to have exited.
    fn size(&self) -> usize;

    /// Whether `pid` is one of the pool's workers, or in the session of one.
    fn has(&self, pid: u32) -> bool;

    /// Starts a worker. Returns its id, which is not in `ids_in_use`, and its pid.
    fn start(&mut self, command: Command, ids_in_use: &HashSet<&str>) -> io::Result<(String, u32)>;

    /// Sends the workers' heartbeats, trims their output, and returns the workers that have exited.
    fn tend(&mut self) -> Vec<Ended>;

    /// Forgets sessions that have no process left, before their leaders' pids can be reused.
    fn forget_empty_sessions(&mut self);

    /// Kills the workers and all their descendants, and returns the workers' lifetimes.
    fn stop(&mut self) -> Vec<Lifetime>;

    /// Marks the failures of this keeper's workers, and an earlier keeper's, as handled.
    fn settle(&self, rows: &[WorkerRow]);
}

pub(crate) struct ProcessPool<'a> {
    run: &'a Run,
    members: Vec<Member>,
    /// The pid and start time of each exited member.
    /// An agent can outlive its launcher in the launcher's session.
    sessions: Vec<(u32, SystemTime)>,
    warn: fn(&str),
}

fn lifetime(started: SystemTime, was_stopped: bool) -> Lifetime {
    Lifetime { span: started - FILE_TIME_RESOLUTION..=real().now(), was_stopped }
}

/// The processes remaining in an exited leader's session. None remain if its pid has been reused.
fn session_survivors(table: &ProcessTable, leader: u32) -> impl Iterator<Item = &Process> {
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
            self.sessions.retain(|(leader, _)| session_survivors(&table, *leader).next().is_some());
        }
    }

    fn stop(&mut self) -> Vec<Lifetime> {
        self.forget_empty_sessions();
        if self.members.is_empty() && self.sessions.is_empty() {
            return Vec::new();
        }
        // Members are not reaped yet, so their pids cannot have been reused.
        // Signal them first, or they would treat their agents' deaths as failures.
        let table = real().processes(Scan::All);
        let leaders =
            self.members.iter().filter_map(|member| table.get(member.pid)).cloned().collect();
        let in_sessions = |table: &ProcessTable| {
            let in_member_sessions = table.iter().filter(|process| {
                self.members.iter().any(|member| signals::is_in_session(process.pid, member.pid))
            });
            in_member_sessions
                .chain(
                    self.sessions.iter().flat_map(|(leader, _)| session_survivors(table, *leader)),
                )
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

/// An error or a panic must not leave unsupervised workers.
impl Drop for ProcessPool<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}

//! The worker processes that one keeper has started or adopted.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::process::Command;
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use super::launch::OutputFile;
use super::listing::Selection;
use super::managed::Managed;
use super::pool::{Ended, Pool, UnreadOutput};
use crate::base::text;
use crate::judge::{PidRecord, PidVerdict, judge_pid};
use crate::model::{
    CurrentPid, KEPT_KIND, KeepArguments, Lifetime, Options, ProcessId, Registration, Run,
    WorkerRecord, WorkerRow,
};
use crate::observe::{KeptRun, Store};
use crate::sys::{KeepAwake, Process, ProcessTable, Scan, clock, kill, real, signals};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(60);
const GRACE: Duration = Duration::from_secs(5);
/// File timestamps come from a coarser clock than `now`.
const FILE_TIME_RESOLUTION: Duration = Duration::from_millis(50);
/// An adopted worker is no child, so only the process table shows its end.
const ADOPTED_POLL: Duration = Duration::from_millis(400);

struct Member {
    worker: Managed,
    process: ProcessId,
    started: SystemTime,
    is_adopted: bool,
}

pub(crate) struct ProcessPool<'a> {
    run: &'a Run,
    arguments: KeepArguments,
    members: Vec<Member>,
    /// By the worker's id.
    outputs: BTreeMap<String, OutputFile>,
    /// The pid and start time of each exited member.
    /// An agent can outlive its launcher in the launcher's session.
    sessions: Vec<(u32, SystemTime)>,
    /// The workers that have ended, and whose remote tasks have not been looked at.
    ended_ids: Vec<String>,
    next_adopted_poll: Instant,
    stuck_watch: Option<JoinHandle<()>>,
    awake: Option<KeepAwake>,
    warn: fn(&str),
}

fn lifetime(started: SystemTime, was_stopped: bool) -> Lifetime {
    Lifetime::new(started - FILE_TIME_RESOLUTION..=real().now(), was_stopped)
}

fn is_running(id: ProcessId, table: &ProcessTable) -> bool {
    judge_pid(PidRecord::Start(id), CurrentPid::read(real(), table, id.pid)) == PidVerdict::Same
}

/// The processes remaining in an exited leader's session. None remain if its pid has been reused.
fn session_survivors(table: &ProcessTable, leader: u32) -> impl Iterator<Item = &Process> {
    table.iter().filter(move |process| {
        table.get(leader).is_none() && signals::is_in_session(process.pid, leader)
    })
}

impl Member {
    /// Records its end if it has exited, and returns its exit code if that is known.
    fn take_end(&mut self, was_stopped: bool) -> Option<Option<i32>> {
        if self.is_adopted {
            let has_ended =
                !is_running(self.process, &real().processes(Scan::One(self.process.pid)));
            return has_ended.then(|| self.worker.record_unknown_end()).map(|()| None);
        }
        let code = self.worker.exit_code()?;
        self.worker.record_end(code, |_, worker| worker.is_settled = was_stopped);
        Some(Some(code))
    }
}

impl<'a> ProcessPool<'a> {
    pub fn new(run: &'a Run, arguments: KeepArguments, warn: fn(&str)) -> Self {
        Self {
            run,
            arguments,
            members: Vec::new(),
            outputs: BTreeMap::new(),
            sessions: Vec::new(),
            ended_ids: Vec::new(),
            next_adopted_poll: Instant::now(),
            stuck_watch: None,
            awake: None,
            warn,
        }
    }

    fn store(&self) -> Store {
        Store::in_run(real(), self.run.path())
    }

    /// The host may have been renamed since an earlier keeper started this worker here.
    fn update_host_name(&self, id: &str) {
        let follow = |record: &mut WorkerRecord| {
            record.registration.as_mut().is_some_and(Registration::follow_host_name)
        };
        let record = self.store().get(real(), id).required();
        if record.is_ok_and(|mut record| follow(&mut record))
            && let Err(error) = self.store().update(id, |record| _ = follow(record))
        {
            (self.warn)(&error.to_string());
        }
    }

    /// So that the next keeper can adopt the workers.
    fn save(&self) {
        let host = real().host();
        let workers =
            self.members.iter().map(|member| (member.worker.id.clone(), member.process)).collect();
        let kept = KeptRun {
            host: host.name,
            machine_id: host.machine_id,
            boot_id: host.boot_id,
            pid_namespace: host.pid_namespace,
            workers,
            arguments: self.arguments.clone(),
        };
        if let Err(error) = Store::at(None)
            .and_then(|store| store.change(&text::of_path(self.run.path()), |_| Ok(Some(kept))))
        {
            (self.warn)(&format!(
                "a later keeper will not be able to adopt these workers: {error}"
            ));
        }
    }
}

impl Pool for ProcessPool<'_> {
    fn workers(&self) -> Vec<(String, u32)> {
        self.members.iter().map(|member| (member.worker.id.clone(), member.process.pid)).collect()
    }

    fn worker_of(&self, pid: u32) -> Option<String> {
        let leads = |member: &&Member| {
            pid == member.process.pid || signals::is_in_session(pid, member.process.pid)
        };
        self.members.iter().find(leads).map(|member| member.worker.id.clone())
    }

    fn adopt(&mut self) -> usize {
        self.awake = Some(KeepAwake::begin());
        let host = real().host();
        let is_from_here = |kept: &KeptRun| {
            host.shares_pids_with(kept.boot_id.as_deref(), kept.pid_namespace.as_deref())
                .unwrap_or_else(|| host.is(&kept.host, kept.machine_id.as_deref()))
        };
        let workers =
            KeptRun::read(real(), self.run).filter(is_from_here).unwrap_or_default().workers;
        workers.keys().for_each(|id| self.update_host_name(id));
        for (id, process) in workers
            .into_iter()
            .filter(|(_, process)| is_running(*process, &real().processes(Scan::One(process.pid))))
        {
            self.outputs.extend(OutputFile::open(self.run, &id).map(|output| (id.clone(), output)));
            let registration = Registration {
                process: Some(process),
                ..Registration::new(KEPT_KIND, HEARTBEAT_INTERVAL)
            };
            let worker = Managed::new(self.store(), id, registration, self.warn);
            self.members.push(Member {
                worker,
                process,
                started: process.started_at.0,
                is_adopted: true,
            });
        }
        self.save();
        self.members.len()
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
        let output = OutputFile::open(self.run, &id)?;
        output.attach(&mut command)?;
        let started = real().now();
        let registration = Registration::new(KEPT_KIND, HEARTBEAT_INTERVAL);
        let mut worker = Managed::new(self.store(), id.clone(), registration.clone(), self.warn);
        worker.report(super::commands::register(&worker.store, &id, registration));
        let pid = worker.start(&mut command).inspect_err(|_| worker.record_end(127, |_, _| ()))?;
        self.members.push(Member {
            worker,
            process: ProcessId::of(pid),
            started,
            is_adopted: false,
        });
        self.outputs.insert(id.clone(), output);
        self.save();
        Ok((id, pid))
    }

    fn tend(&mut self) -> Vec<Ended> {
        // On a full disk the output stops growing anyway.
        self.outputs.values_mut().for_each(|output| drop(output.trim()));
        let polls_adopted = Instant::now() >= self.next_adopted_poll;
        if polls_adopted {
            self.next_adopted_poll = Instant::now() + ADOPTED_POLL;
        }
        let mut ended = Vec::new();
        self.members.retain_mut(|member| {
            let Some(exit_code) =
                (polls_adopted || !member.is_adopted).then(|| member.take_end(false)).flatten()
            else {
                member.worker.beat(Some(member.process.pid));
                return true;
            };
            self.sessions.push((member.process.pid, member.started));
            self.ended_ids.push(member.worker.id.clone());
            ended.push(Ended {
                id: member.worker.id.clone(),
                exit_code,
                was_killed: member.worker.was_killed(member.process.pid),
                lifetime: lifetime(member.started, false),
            });
            false
        });
        ended
    }

    fn unread_output(&self) -> Vec<UnreadOutput> {
        let unread = self.outputs.iter().filter_map(|(id, output)| Some((id, output.unread()?)));
        unread
            .map(|(id, (text, written))| UnreadOutput { worker: id.clone(), text, written })
            .collect()
    }

    fn mark_read(&mut self, worker: &str) {
        self.outputs.get_mut(worker).into_iter().for_each(OutputFile::mark_read);
    }

    fn forget_empty_sessions(&mut self) {
        if !self.sessions.is_empty() {
            let table = real().processes(Scan::All);
            self.sessions.retain(|(leader, _)| session_survivors(&table, *leader).next().is_some());
        }
    }

    fn stop(&mut self, only: Option<&str>) -> Vec<Lifetime> {
        self.forget_empty_sessions();
        let members: Vec<Member> = self
            .members
            .extract_if(.., |member| only.is_none_or(|id| member.worker.id == id))
            .collect();
        let sessions = if only.is_none() { std::mem::take(&mut self.sessions) } else { Vec::new() };
        if members.is_empty() && sessions.is_empty() {
            return Vec::new();
        }
        // A child is not reaped yet, so its pid cannot have been reused. An adopted worker's can.
        let table = real().processes(Scan::All);
        let (leaders, gone): (Vec<&Member>, Vec<&Member>) = members
            .iter()
            .partition(|member| !member.is_adopted || is_running(member.process, &table));
        let ended_leaders: Vec<u32> = sessions
            .iter()
            .map(|(leader, _)| *leader)
            .chain(gone.iter().map(|member| member.process.pid))
            .collect();
        let in_sessions = |table: &ProcessTable| {
            let of_members = table.iter().filter(|process| {
                leaders.iter().any(|member| signals::is_in_session(process.pid, member.process.pid))
            });
            of_members
                .chain(ended_leaders.iter().flat_map(|leader| session_survivors(table, *leader)))
                .cloned()
                .collect()
        };
        // The leaders are signalled first, or they would treat their agents' deaths as failures.
        let roots =
            leaders.iter().filter_map(|member| table.get(member.process.pid)).cloned().collect();
        for pid in kill::end_trees(roots, in_sessions, Some(GRACE)) {
            (self.warn)(&format!("pid {pid} could not be ended"));
        }
        let stopped = members.into_iter().map(|mut member| {
            member.take_end(true);
            self.ended_ids.push(member.worker.id.clone());
            member.started
        });
        let lifetimes = stopped
            .chain(sessions.into_iter().map(|(_, started)| started))
            .map(|started| lifetime(started, true))
            .collect();
        self.outputs.values_mut().for_each(|output| drop(output.trim()));
        lifetimes
    }

    fn kill_stuck(&mut self, rows: Vec<WorkerRow>, options: &Options) {
        if self.stuck_watch.as_ref().is_some_and(|watch| !watch.is_finished()) {
            return;
        }
        let selection = Selection { run: Some(self.run.clone()), ..Selection::default() };
        let options = options.clone();
        // The watch takes a minute, in which the keeper must go on. `tend` then sees the worker's end.
        let watch = move || {
            drop(super::kill::kill_stuck(&Vec::from_iter(&rows), &selection, &options, &mut |_| {
                Ok(())
            }))
        };
        self.stuck_watch = Some(std::thread::spawn(watch));
    }

    fn take_ended_tasks(&mut self) -> Vec<Registration> {
        let ended = std::mem::take(&mut self.ended_ids);
        if ended.is_empty() {
            return Vec::new();
        }
        let store = self.store();
        let mut tasks = Vec::new();
        for (id, record) in store.all::<WorkerRecord>(real()) {
            let task = record.ok().and_then(|record| record.registration);
            let Some(task) = task.filter(|task| {
                !task.is_settled && task.started_by.as_ref().is_some_and(|id| ended.contains(id))
            }) else {
                continue;
            };
            // The process table decides about a task on this host.
            if task.is_on(&real().host())
                && task.ended_at.is_none()
                && task
                    .wrapper
                    .is_some_and(|id| is_running(id, &real().processes(Scan::One(id.pid))))
            {
                continue;
            }
            let end = |record: &mut WorkerRecord| {
                if let Some(task) = &mut record.registration {
                    task.ended_at.get_or_insert_with(clock::now);
                    task.is_settled = true;
                }
            };
            match store.update(&id, end) {
                Ok(_) => tasks.push(task),
                Err(error) => (self.warn)(&error.to_string()),
            }
        }
        tasks
    }

    fn settle(&self, rows: &[WorkerRow]) {
        for row in rows.iter().filter(|row| row.kind == KEPT_KIND && row.has_ended_badly()) {
            let settle = |record: &mut WorkerRecord| {
                record.registration.iter_mut().for_each(|worker| worker.is_settled = true)
            };
            if let Err(error) = self.store().update(&row.id, settle) {
                (self.warn)(&error.to_string());
            }
        }
    }
}

/// An error or a panic must not leave unsupervised workers.
impl Drop for ProcessPool<'_> {
    fn drop(&mut self) {
        self.stop(None);
    }
}

//! What each source of evidence says of a leftover's owner.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use super::owner::Sign;
use super::unnamed::UnnamedHolders;
use super::{OwnerJudge, Sight};
use crate::base::{text, time};
use crate::layout::{Family, LeftoverRule, Worker};
use crate::model::{
    Candidate, FileInUse, HolderReading, KEPT_KIND, Leftover, Owner, OwnerFacts, Presence,
    RecentLog, Tie,
};
use crate::sys::{KernelLock, Process};

fn live(evidence: String) -> Sign {
    Sign::Owner(Owner::Live(evidence))
}

fn undecided(why: String) -> Sign {
    Sign::Owner(Owner::Undecided(why))
}

impl OwnerJudge<'_> {
    /// The pid that the entry names, here or inside a container.
    pub(super) fn by_holder(
        &self,
        found: &Leftover,
        reading: &HolderReading,
        rule: Option<&LeftoverRule>,
    ) -> Sign {
        let holder = match &reading.holder {
            Ok(holder) => holder,
            Err(cause) => return undecided(format!("its pid cannot be read: {cause}")),
        };
        let Some(pid) = holder.pid else {
            // That is no evidence: the file may be half written.
            return Sign::Silent;
        };
        let pids = &self.facts.pids;
        let here = pids.here.get(&pid).filter(|_| holder.other_host.is_none());
        let candidates = || here.into_iter().chain(pids.inside_containers(pid));
        // After a reboot or in a new container the pid may be in use again, and a `chown` hides that from the ctime.
        let is_in_doubt = |candidate: &Candidate| {
            let process = self
                .processes
                .table
                .get(candidate.pid)
                .filter(|_| rule.is_some_and(|rule| rule.owner.doubts_younger_pid));
            process.is_some_and(|process| process.started_clearly_after(holder.written))
        };
        let doubt = |candidate: &Candidate| {
            undecided(format!(
                "{} has its pid, but started after it was last written",
                self.describe(candidate.pid)
            ))
        };
        let tied = || candidates().filter(|candidate| candidate.tie == Tie::Tied);
        if let Some(tied) = tied().min_by_key(|candidate| is_in_doubt(candidate)) {
            return if is_in_doubt(tied) {
                doubt(tied)
            } else {
                live(format!("{} holds it", self.describe(tied.pid)))
            };
        }
        let is_younger = |candidate: &Candidate| {
            self.processes
                .table
                .get(candidate.pid)
                .is_some_and(|process| process.started_clearly_after(holder.since))
        };
        let reaching = pids
            .inside_containers(pid)
            .iter()
            .filter(|candidate| pids.reaches(candidate.pid, &found.path));
        match reaching.min_by_key(|candidate| is_younger(candidate)) {
            Some(candidate) if is_younger(candidate) || is_in_doubt(candidate) => {
                return doubt(candidate);
            }
            Some(candidate) => {
                return Sign::Owner(Owner::LiveUntied(format!(
                    "{} has pid {pid} in its container, and can reach this file",
                    self.describe(candidate.pid)
                )));
            }
            None if holder.other_host.is_some() => return Sign::Silent,
            None => {}
        }
        if let Some(candidate) =
            here.filter(|candidate| is_in_doubt(candidate) && !is_younger(candidate))
        {
            return doubt(candidate);
        }
        if pids.unlisted.contains(&pid) || here.is_some_and(|candidate| !is_younger(candidate)) {
            return Sign::Owner(Owner::LiveUntied(format!(
                "it names {}, which shows no tie to this run",
                self.describe(pid)
            )));
        }
        // A step of the clock makes a holder seem younger, but not another user's.
        let is_other_users = |candidate: &Candidate| {
            candidate.identity.user.zip(holder.user).is_some_and(|(one, other)| one != other)
        };
        match candidates().find(|candidate| {
            candidate.tie == Tie::Unknown && !(is_younger(candidate) && is_other_users(candidate))
        }) {
            Some(candidate) => undecided(format!(
                "{} may be its holder, but it cannot be seen whether that works on this run",
                self.describe(candidate.pid)
            )),
            None if here.is_some() => Sign::Missing(format!(
                "pid {pid} has been reused: its process started after the pid was written"
            )),
            None => Sign::Missing(format!("pid {pid} has ended")),
        }
    }

    pub(super) fn by_open_file(&self, found: &Leftover, rule: Option<&LeftoverRule>) -> Sign {
        let (open, Some(rule)) =
            (&self.facts.open_files, rule.filter(|rule| rule.owner.has_it_open))
        else {
            return Sign::Silent;
        };
        let is_hidden = open.some_are_hidden
            && (!open.some_are_shown || self.facts.host.is_other_user(found.user));
        match open.by.get(&found.path) {
            Some(pids) => live(format!("{} has it open", self.describe(pids[0]))),
            None if !is_hidden => Sign::Missing("no process has it open".to_owned()),
            // Where it names a pid, that decides. Advice alone does no harm.
            None if found.names_a_pid() || rule.repair.is_none() => Sign::Silent,
            None => undecided("it cannot be seen whether a process has it open".to_owned()),
        }
    }

    pub(super) fn by_file_in_use(&self, found: &Leftover, rule: Option<&LeftoverRule>) -> Sign {
        let Some((rule, index)) =
            rule.filter(|rule| !rule.owner.works_with.is_empty()).zip(found.rule)
        else {
            return Sign::Silent;
        };
        let open = &self.facts.open_files;
        match self.facts.files_in_use.get(&(found.family, index)) {
            Some(FileInUse { path, pid }) => live(format!(
                "{} works with {}",
                pid.map_or_else(|| "a process".to_owned(), |pid| self.describe(pid)),
                text::of_path(path)
            )),
            None if open.some_are_hidden
                && (self.facts.host.is_other_user(found.user)
                    || (!open.some_are_shown && rule.repair.is_some())) =>
            {
                undecided(
                    "it cannot be seen which files its owner's processes have open".to_owned(),
                )
            }
            None if open.some_are_hidden && !open.some_are_shown => Sign::Silent,
            None => Sign::Missing(format!(
                "no process works with {}",
                text::joined(rule.owner.works_with.iter(), " or ")
            )),
        }
    }

    pub(super) fn by_kernel_lock(&self, found: &Leftover, rule: Option<&LeftoverRule>) -> Sign {
        match self.facts.kernel_locks.get(&found.path) {
            _ if rule.is_none_or(|rule| !rule.owner.holds_lock) => Sign::Silent,
            Some(Ok(KernelLock { pid: Some(pid) })) if self.processes.table.get(*pid).is_some() => {
                live(format!("{} holds a lock on it", self.describe(*pid)))
            }
            Some(Ok(_)) => live("a process holds a lock on it".to_owned()),
            Some(Err(cause)) => {
                undecided(format!("it cannot be seen whether it is locked: {cause}"))
            }
            None => Sign::Missing("no process holds a lock on it".to_owned()),
        }
    }

    /// A script that started after the entry was made only waits for it.
    pub(super) fn by_script(
        &self,
        found: &Leftover,
        rule: Option<&LeftoverRule>,
        unnamed: &UnnamedHolders<'_>,
    ) -> Sign {
        let Some(rule) = rule.filter(|rule| !rule.owner.workers.is_empty()) else {
            return Sign::Silent;
        };
        let is_taker = |worker: &&Worker| rule.owner.workers.contains(&worker.name);
        let takers = || {
            self.processes
                .members
                .iter()
                .filter(|member| is_taker(&&self.layout.workers[member.kind]))
                .map(|member| &member.process)
        };
        let (noun, made) = match found.family {
            Family::Lock => ("lock", found.stamp.modified),
            Family::Claim | Family::Draft => ("file", found.stamp.changed),
        };
        let Some(oldest) = takers().min_by_key(|process| process.started) else {
            let workers = self.layout.workers.iter().filter(is_taker);
            let names = workers.map(|worker| worker.script.as_ref().unwrap_or(&worker.name));
            return Sign::Missing(format!("no {} works on this run", text::joined(names, " or ")));
        };
        if rule.long_lived {
            return live(format!("{} works on this run", self.describe(oldest.pid)));
        }
        if !oldest.started_clearly_after(made) {
            return live(format!(
                "{} works on this run, and started before the {noun} was made",
                self.describe(oldest.pid)
            ));
        }
        // Only the wall clock says that it is younger, so any reason to doubt that clock counts.
        let may_own = |process: &&Process| {
            process.is_suspended
                || process.started_clearly_after(self.facts.now)
                || (found.family == Family::Draft && unnamed.lacks_its_draft(process))
        };
        match takers().find(may_own) {
            Some(process) => undecided(format!(
                "{} may own it, if the clock has stepped",
                self.describe(process.pid)
            )),
            None => Sign::Missing(format!(
                "pid {} started after the {noun} was made, so it is not the owner",
                oldest.pid
            )),
        }
    }

    /// A worker's script that names no run and stands in none may work on this one.
    pub(super) fn by_unplaced_script(&self, found: &Leftover, rule: Option<&LeftoverRule>) -> Sign {
        let may_take = |worker: &Worker| match rule {
            Some(rule) if rule.owner.workers.contains(&worker.name) => true,
            _ => found.family == Family::Claim && !found.names_a_pid(),
        };
        let mut scripts = self
            .processes
            .unplaced
            .iter()
            .filter(|script| may_take(&self.layout.workers[script.kind]));
        match scripts.find(|script| !script.process.started_clearly_after(found.stamp.changed)) {
            Some(script) => undecided(format!(
                "{} runs a worker's script, and it cannot be told on which run",
                self.describe(script.process.pid)
            )),
            None => Sign::Silent,
        }
    }

    pub(super) fn by_name(&self, found: &Leftover) -> Sign {
        match [&found.path, &found.own_path()]
            .into_iter()
            .find_map(|path| self.facts.naming.get(path))
        {
            Some(pids) => live(format!("{} names it", self.describe(pids[0]))),
            None if found.family == Family::Claim => {
                Sign::Missing("no live process names it".to_owned())
            }
            None => Sign::Silent,
        }
    }

    fn id_of<'n>(&self, claim: &Leftover, name: &'n OsStr) -> &'n [u8] {
        let queue =
            self.layout.queue_of(claim.folder()).map(|(index, _)| &self.layout.queues[index]);
        queue.map_or(name.as_encoded_bytes(), |queue| queue.id(name))
    }

    /// A registered worker that has the item as its task.
    pub(super) fn by_record(&self, claim: &Leftover, window: Duration) -> Sign {
        let OwnerFacts { host, pids, now, records, .. } = self.facts;
        let sight = Sight { host, pids, table: &self.processes.table, now: *now };
        let is_its_task = |task: &String| {
            self.id_of(claim, Path::new(task).file_name().unwrap_or_default())
                == self.id_of(claim, claim.name())
        };
        let mut doubt = None;
        for (id, record) in records {
            let worker = match record {
                Err(problem) if problem.is_below_a_file() => continue,
                Err(problem) => {
                    doubt = Some((id, format!("its record {problem}")));
                    continue;
                }
                Ok(record) => record
                    .registration
                    .as_ref()
                    .filter(|worker| worker.task.as_ref().is_some_and(is_its_task)),
            };
            let Some(worker) = worker else { continue };
            let has_beaten =
                worker.is_beating(*now) || time::age(worker.last_heartbeat.0, *now) < window;
            match sight.presence(worker) {
                Presence::Running => return live(format!("worker {id} has it as its task")),
                Presence::Unchecked | Presence::Doubtful(_) if has_beaten => {
                    return live(format!("worker {id} sends heartbeats for it"));
                }
                Presence::Doubtful(why) => doubt = Some((id, why)),
                Presence::Unchecked | Presence::Gone(_) => {}
            }
        }
        doubt.map_or(Sign::Silent, |(id, why)| {
            Sign::Owner(Owner::UndecidedRecord { worker: id.clone(), why })
        })
    }

    /// A keeper's worker that the layout does not recognise may hold any item that was claimed in its life.
    pub(super) fn by_kept_worker(&self, claim: &Leftover) -> Sign {
        let OwnerFacts { host, pids, now, records, .. } = self.facts;
        let (table, names_its_owner) = (&self.processes.table, claim.names_a_pid());
        let sight = Sight { host, pids, table, now: *now };
        let workers =
            records.iter().filter_map(|(_, record)| record.as_ref().ok()?.registration.as_ref());
        let kept = workers
            .filter(|worker| worker.kind == KEPT_KIND && worker.task.is_none() && !names_its_owner);
        let is_recognised = |top: &Process| {
            table
                .descendants(top.pid)
                .into_iter()
                .chain([top])
                .any(|process| self.processes.member(process.pid).is_some())
        };
        let may_own =
            |top: &&Process| !top.started_clearly_after(claim.stamp.changed) && !is_recognised(top);
        let owners: Vec<u32> = kept
            .filter_map(|worker| sight.trace(worker, worker.process).1)
            .filter(may_own)
            .map(|top| top.pid)
            .collect();
        if owners.is_empty() { Sign::Silent } else { Sign::Owner(Owner::Possible(owners)) }
    }

    pub(super) fn by_log(&self, claim: &Leftover, window: Duration) -> Sign {
        let Some(log) = &self.layout.log else { return Sign::Silent };
        let age = |recent: &RecentLog| {
            Some(time::age(recent.newest_for(self.id_of(claim, claim.name()))?, self.facts.now))
        };
        match self.facts.log.as_ref().map(age) {
            Ok(Some(age)) if age < window => {
                live(format!("the log has a heartbeat from {} ago", time::rounded(age)))
            }
            Err(problem) if !window.is_zero() => undecided(problem.into()),
            _ => Sign::Missing(format!("{} has no recent heartbeat for it", log.file)),
        }
    }
}

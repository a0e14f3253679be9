//! Whether a lock, a claimed item or a draft still has an owner, and on what evidence.

use std::collections::HashSet;
use std::time::Duration;

use super::registered::Sight;
use crate::base::{Fact, text, time};
use crate::layout::{Clock, Family, Layout, LeftoverRule, Role};
use crate::model::{
    Environment, Holder, Leftover, LeftoverVerdict, Options, Owner, OwnerFacts, Registration,
    RunProcess, RunProcesses,
};
use crate::sys::Process;

/// How long a lock or draft is kept when its owner cannot be checked.
const UNSEEN_OWNER_GRACE: Duration = Duration::from_secs(600);
const CRITICAL_AFTER: Duration = Duration::from_secs(600);

pub(crate) fn stale_after(layout: &Layout, options: &Options, found: &Leftover) -> Duration {
    let chosen = match found.family {
        Family::Lock => options.lock_stale_after,
        Family::Claim => options.orphan_after,
        Family::Draft => None,
    };
    let by_rule = found.rule(layout).map(|rule| rule.stale_after(found.family));
    chosen.or(by_rule).unwrap_or_default()
}

/// What one source of evidence says of an owner.
enum Sign {
    Alive(String),
    Missing(String),
}

pub(crate) struct OwnerJudge<'a> {
    pub layout: &'a Layout,
    pub options: &'a Options,
    pub environment: &'a Environment,
    pub processes: &'a RunProcesses,
    pub facts: &'a OwnerFacts,
}

impl OwnerJudge<'_> {
    pub fn judge(&self, leftovers: &[Leftover]) -> Vec<LeftoverVerdict> {
        let unaccounted = self.workers_that_name_no_item();
        leftovers.iter().map(|found| self.judge_one(found, &unaccounted)).collect()
    }

    fn judge_one(&self, found: &Leftover, unaccounted: &[(u32, &Process)]) -> LeftoverVerdict {
        let rule = found.rule(self.layout);
        let mut stale_after = stale_after(self.layout, self.options, found);
        let critical_after = self
            .options
            .lock_critical_after
            .or(rule.and_then(|rule| rule.critical_after).map(Duration::from));
        let critical_after = critical_after.unwrap_or(CRITICAL_AFTER.max(stale_after * 2));
        let mut dated = found.dated;
        let owner = match (found.made_by_doctor, self.facts.other_doctor) {
            (true, true) => Owner::Live("another doctor holds it".to_owned()),
            (true, false) => {
                (stale_after, dated) = (Duration::ZERO, dated.min(self.facts.now));
                Owner::Gone("a doctor was killed while it held this lock".to_owned())
            }
            _ => self.owner(found, rule, stale_after, unaccounted),
        };
        if matches!(owner, Owner::Unseen(_)) {
            // A move keeps the mtime, so only the ctime tells when an item was claimed.
            if found.family != Family::Lock && rule.is_none_or(|rule| rule.clock == Clock::Mtime) {
                dated = dated.max(found.stamp.changed);
            }
            if found.family != Family::Claim {
                stale_after = stale_after.max(UNSEEN_OWNER_GRACE);
            }
        }
        let ahead = time::age(self.facts.now, dated);
        LeftoverVerdict {
            found: found.clone(),
            owner,
            age: time::age(dated, self.facts.now),
            ahead: (found.family == Family::Lock && ahead > time::CLOCK_TOLERANCE).then_some(ahead),
            stale_after,
            critical_after,
        }
    }

    fn owner(
        &self,
        found: &Leftover,
        rule: Option<&LeftoverRule>,
        window: Duration,
        unaccounted: &[(u32, &Process)],
    ) -> Owner {
        let (mut absences, mut out_of_sight) =
            (Vec::new(), self.environment.why_out_of_sight(&self.processes.table));
        let is_long_lived = rule.is_some_and(|rule| rule.long_lived);
        match &found.holder {
            Fact::Present(Holder { other_host: Some(host), .. }) => {
                out_of_sight = Some(format!("it is on {host}"))
            }
            Fact::Present(holder) => match self.holder(holder) {
                Sign::Alive(evidence) => return Owner::Live(evidence),
                Sign::Missing(absence) => absences.push(absence),
            },
            Fact::Unreadable(cause) => {
                return Owner::Undecided(format!("its pid cannot be read: {cause}"));
            }
            Fact::Absent => {}
        }
        match self.facts.opened_by.as_ref().and_then(|open| open.get(&found.path)) {
            Some(pid) => return Owner::Live(format!("{} has it open", self.describe(*pid))),
            None if self.facts.opened_by.is_some()
                && rule.is_some_and(|rule| rule.owner.has_it_open) =>
            {
                absences.push("no process has it open".to_owned());
            }
            None => {}
        }
        let kinds = rule.map_or(&[][..], |rule| &rule.owner.workers);
        if !kinds.is_empty() {
            match self.older_worker(found, kinds, is_long_lived) {
                Sign::Alive(evidence) => return Owner::Live(evidence),
                Sign::Missing(absence) => absences.push(absence),
            }
        }
        let mut naming = [&found.path, &found.own_path()]
            .map(|path| self.facts.naming.get(path))
            .into_iter()
            .flatten();
        if let Some(pids) = naming.next() {
            return Owner::Live(format!("{} names it", self.describe(pids[0])));
        }
        if found.family == Family::Claim {
            if let Some(owner) = self.unnamed_owner(found, window, unaccounted) {
                return owner;
            }
            absences.push("no live process names it".to_owned());
            absences.extend(
                self.layout
                    .log
                    .as_ref()
                    .map(|log| format!("{} has no recent heartbeat for it", log.file)),
            );
        }
        let is_named_elsewhere =
            found.holder.present().is_some_and(|holder| holder.other_host.is_some());
        match out_of_sight.map(|why| format!("its owner cannot be checked from here ({why})")) {
            _ if absences.is_empty() && !is_named_elsewhere => Owner::Gone(
                "nothing records its owner, so only its age shows that it is stale".to_owned(),
            ),
            Some(why) if is_long_lived => Owner::Undecided(why),
            Some(why) => Owner::Unseen(why),
            None => Owner::Gone(absences.join("; ")),
        }
    }

    fn describe(&self, pid: u32) -> String {
        self.processes.table.get(pid).map_or_else(
            || format!("pid {pid}"),
            |process| {
                let command =
                    text::shortened(&self.environment.secrets.mask(&process.command_line()), 200);
                let age = time::rounded(time::age(process.started, self.facts.now));
                format!("pid {pid} (`{command}`, running for {age})")
            },
        )
    }

    fn holder(&self, holder: &Holder) -> Sign {
        let Some(pid) = holder.pid else {
            return Sign::Missing("it names no valid pid".to_owned());
        };
        let table = &self.processes.table;
        if table.get(pid).is_none() && !self.facts.unlisted.contains(&pid) {
            Sign::Missing(format!("pid {pid} has ended"))
        } else if table.get(pid).is_some_and(|process| process.started_clearly_after(holder.since))
        {
            Sign::Missing(format!(
                "pid {pid} has been reused: its process started after the pid was written"
            ))
        } else {
            Sign::Alive(format!("{} holds it", self.describe(pid)))
        }
    }

    /// A script that started after the entry was made only waits for it.
    fn older_worker(&self, found: &Leftover, kinds: &[String], any_age: bool) -> Sign {
        let made =
            if found.family == Family::Lock { found.stamp.modified } else { found.stamp.changed };
        let noun = if found.family == Family::Lock { "lock" } else { "file" };
        let takers = self
            .processes
            .members
            .iter()
            .filter(|member| kinds.contains(&self.layout.workers[member.kind].name));
        match takers.min_by_key(|member| member.process.started).map(|member| &member.process) {
            Some(oldest) if any_age => {
                Sign::Alive(format!("{} works on this run", self.describe(oldest.pid)))
            }
            Some(oldest) if !oldest.started_clearly_after(made) => Sign::Alive(format!(
                "{} works on this run, and started before the {noun} was made",
                self.describe(oldest.pid)
            )),
            Some(oldest) => Sign::Missing(format!(
                "pid {} started after the {noun} was made, so it is not the owner",
                oldest.pid
            )),
            None => {
                let workers =
                    self.layout.workers.iter().filter(|worker| kinds.contains(&worker.name));
                let names = workers.map(|worker| worker.script.as_ref().unwrap_or(&worker.name));
                Sign::Missing(format!("no {} works on this run", text::joined(names, " or ")))
            }
        }
    }

    fn unnamed_owner(
        &self,
        claim: &Leftover,
        window: Duration,
        unaccounted: &[(u32, &Process)],
    ) -> Option<Owner> {
        let queue =
            self.layout.queue_of(claim.folder()).map(|(index, _)| &self.layout.queues[index]);
        let id = queue.map_or(claim.name().as_encoded_bytes(), |queue| queue.id(claim.name()));
        let is_its_task = |task: &String| {
            let name = std::path::Path::new(task).file_name().unwrap_or_default();
            queue.map_or(name.as_encoded_bytes(), |queue| queue.id(name)) == id
        };
        let sight = Sight {
            host: &self.facts.host,
            table: &self.processes.table,
            unlisted: &self.facts.unlisted,
        };
        let mut workers =
            self.facts.records.iter().filter_map(|(id, record)| {
                Some((id, record.as_ref().ok()?.registration.as_ref()?))
            });
        let works_on_it = |worker: &Registration| {
            worker.task.as_ref().is_some_and(is_its_task) && sight.is_alive(worker, self.facts.now)
        };
        if let Some((worker, _)) = workers.find(|(_, worker)| works_on_it(worker)) {
            return Some(Owner::Live(format!("worker {worker} sends heartbeats for it")));
        }
        let beat = self.facts.log.as_ref().ok().and_then(|beats| beats.newest_for(id));
        if let Some(age) =
            beat.map(|beat| time::age(beat, self.facts.now)).filter(|age| *age < window)
        {
            return Some(Owner::Live(format!(
                "the log has a heartbeat from {} ago",
                time::rounded(age)
            )));
        }
        let old_enough = unaccounted
            .iter()
            .filter(|(_, since)| !since.started_clearly_after(claim.stamp.changed));
        let possible: Vec<u32> = old_enough.map(|(pid, _)| *pid).collect();
        match &self.facts.log {
            _ if !possible.is_empty() => Some(Owner::Possible(possible)),
            Err(cause) if !window.is_zero() => Some(Owner::Undecided(cause.to_string())),
            _ => None,
        }
    }

    /// Each with the process from whose start it may hold an item: itself, or its claim.
    fn workers_that_name_no_item(&self) -> Vec<(u32, &Process)> {
        let naming =
            self.facts.naming.values().flatten().filter_map(|pid| self.processes.table.get(*pid));
        let with_item = self.processes.members.iter().filter(|member| member.item.is_some());
        let accounted: HashSet<u32> = naming
            .chain(with_item.map(|member| &member.process))
            .flat_map(|process| {
                std::iter::once(process).chain(self.processes.table.ancestors(process))
            })
            .map(|process| process.pid)
            .collect();
        let takes_items = |member: &&RunProcess| match member.role {
            Role::Launcher | Role::Worker => true,
            Role::Claimer => member.above.is_empty(),
            _ => false,
        };
        let takers = self.processes.members.iter().filter(takes_items);
        let unaccounted = takers.filter(|member| !accounted.contains(&member.process.pid));
        unaccounted
            .map(|member| {
                let pid = member.process.pid;
                let claim = self.processes.below(pid).find(|below| below.role == Role::Claimer);
                (pid, &claim.unwrap_or(member).process)
            })
            .collect()
    }
}

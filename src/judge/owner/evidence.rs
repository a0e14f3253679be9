//! Asks each source of evidence whether a leftover has an owner.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use super::context::{Evidence, OwnerJudge};
use super::without_item::WorkersWithoutItem;
use crate::base::{text, time};
use crate::judge::pid::{PidRecord, PidVerdict, judge_pid};
use crate::layout::{Family, LeftoverRule, Stage, Worker};
use crate::model::{
    Candidate, FileInUse, HolderReading, KEPT_KIND, Leftover, Owner, ProcessLiveness, RecentLog,
    WorksOnRun,
};
use crate::sys::{KernelLock, Process};

fn live(evidence: String) -> Evidence {
    Evidence::MayHaveOwner(Owner::Live(evidence))
}

fn undecided(why: String) -> Evidence {
    Evidence::MayHaveOwner(Owner::Undecided(why))
}

impl OwnerJudge<'_> {
    /// Asks every source. A heartbeat counts if it is younger than `window`.
    pub(super) fn all_evidence(
        &self,
        found: &Leftover,
        window: Duration,
        without_item: &WorkersWithoutItem<'_>,
    ) -> Vec<Evidence> {
        let rule = found.rule(self.layout);
        let mut evidence = Vec::from_iter(
            found.doubt.as_ref().map(|cause| undecided(format!("it cannot be examined: {cause}"))),
        );
        evidence.extend(found.holders.iter().map(|reading| self.by_holder(found, reading, rule)));
        evidence.extend([
            self.by_lease(found),
            self.by_open_file(found, rule),
            self.by_kernel_lock(found, rule),
            self.by_file_in_use(found, rule),
            self.by_script(found, rule, without_item),
            self.by_command_line(found),
            self.by_unplaced_script(found, rule),
            self.by_surviving_child(found),
        ]);
        evidence.extend(rule.and_then(|rule| rule.undecided.clone()).map(undecided));
        evidence.extend(found.holds_item.as_ref().map(|item| {
            undecided(format!("it holds {}, which may be an item", text::of_path(item)))
        }));
        if found.family == Family::Claim {
            evidence.extend([
                self.by_record(found, window),
                self.by_log(found, window),
                self.by_kept_worker(found),
            ]);
            // An item that always records its owner's pid cannot belong to another worker.
            let records_its_owner = found.names_a_pid()
                && rule.is_some_and(|rule| rule.pid_sources().any(|source| source.is_certain()));
            evidence.extend((!records_its_owner).then(|| without_item.evidence_for_claim(found)));
        } else if found.own_name.is_some()
            && matches!(self.layout.queue_of(found.folder()), Some((_, Stage::InProgress)))
        {
            evidence.push(without_item.evidence_for_parked_claim());
        }
        evidence
    }

    /// Checks the pid that the entry records, on this host and inside its containers.
    fn by_holder(
        &self,
        found: &Leftover,
        reading: &HolderReading,
        rule: Option<&LeftoverRule>,
    ) -> Evidence {
        let holder = match &reading.holder {
            Ok(holder) => holder,
            Err(cause) => return undecided(format!("its pid cannot be read: {cause}")),
        };
        let Some(pid) = holder.pid else {
            // A missing pid proves nothing: the file may be half written.
            return Evidence::NotApplicable;
        };
        let pids = &self.facts.pids;
        let here = pids.here.get(&pid).filter(|_| holder.other_host.is_none());
        let record = |written| {
            holder
                .start_ticks
                .map_or(PidRecord::WrittenAt(written), |ticks| PidRecord::Ticks(ticks, written))
        };
        let verdict_on = |candidate: &Candidate, written| {
            judge_pid(record(written), candidate.current(&self.processes.table))
        };
        let may_be_holder =
            |candidate: &&Candidate| verdict_on(candidate, holder.changed) != PidVerdict::Reused;
        let candidates =
            || here.into_iter().chain(pids.inside_containers(pid)).filter(may_be_holder);

        let seems_reused = |candidate: &Candidate, written| {
            verdict_on(candidate, written) == PidVerdict::SeemsReused
        };
        let started_after_ctime = |candidate: &Candidate| seems_reused(candidate, holder.changed);
        // After a reboot or in a new container, the pid may be reused. A `chown` then updates the
        // ctime, so only the mtime reveals the reuse.
        let is_doubted_by_mtime = |candidate: &Candidate| {
            rule.is_some_and(|rule| rule.owner.doubts_younger_pid)
                && seems_reused(candidate, holder.written)
        };
        let doubtful_holder = |candidate: &Candidate| {
            undecided(format!(
                "{} has its pid, but started after it was last written",
                self.describe(candidate.pid)
            ))
        };
        let on_run = || candidates().filter(|candidate| candidate.works_on_run == WorksOnRun::Yes);
        if let Some(candidate) = on_run().min_by_key(|candidate| is_doubted_by_mtime(candidate)) {
            return if is_doubted_by_mtime(candidate) {
                doubtful_holder(candidate)
            } else {
                live(format!("{} holds it", self.describe(candidate.pid)))
            };
        }

        let with_access = pids.inside_containers(pid).iter().filter(|candidate| {
            may_be_holder(candidate) && pids.reaches(candidate.pid, &found.path)
        });
        match with_access.min_by_key(|candidate| started_after_ctime(candidate)) {
            Some(candidate) if started_after_ctime(candidate) || is_doubted_by_mtime(candidate) => {
                return doubtful_holder(candidate);
            }
            Some(candidate) => {
                return Evidence::MayHaveOwner(Owner::PidAlive(format!(
                    "{} has pid {pid} in its container, and can reach this file",
                    self.describe(candidate.pid)
                )));
            }
            None if holder.other_host.is_some() => return Evidence::NotApplicable,
            None => {}
        }
        if let Some(candidate) = here
            .filter(|candidate| is_doubted_by_mtime(candidate) && !started_after_ctime(candidate))
        {
            return doubtful_holder(candidate);
        }
        let verdict = judge_pid(record(holder.changed), pids.current(&self.processes.table, pid));
        if matches!(verdict, PidVerdict::Same | PidVerdict::Hidden) {
            return Evidence::MayHaveOwner(Owner::PidAlive(format!(
                "it names {}, which does not appear to work on this run",
                self.describe(pid)
            )));
        }
        // A clock jump can make the real holder seem too young, but cannot change its user.
        let has_other_user = |candidate: &Candidate| {
            candidate.identity.user.zip(holder.user).is_some_and(|(one, other)| one != other)
        };
        match candidates().find(|candidate| {
            candidate.works_on_run == WorksOnRun::Unknown
                && !(started_after_ctime(candidate) && has_other_user(candidate))
        }) {
            Some(candidate) => undecided(format!(
                "{} may be its holder, but whether that process works on this run cannot be checked",
                self.describe(candidate.pid)
            )),
            None if verdict == PidVerdict::Reused => Evidence::NoOwner(format!(
                "pid {pid} has been reused: its process has another start time than the recorded one"
            )),
            None if here.is_some() => Evidence::NoOwner(format!(
                "pid {pid} has been reused: its process started after the pid was written"
            )),
            None => Evidence::NoOwner(format!("pid {pid} has ended")),
        }
    }

    fn by_lease(&self, found: &Leftover) -> Evidence {
        let now = self.facts.now;
        match &found.lease {
            None => Evidence::NotApplicable,
            Some(Err(cause)) => undecided(format!("its lease cannot be read: {cause}")),
            Some(Ok(end)) if *end > now => {
                live(format!("its lease runs for {} more", time::rounded(time::age(now, *end))))
            }
            Some(Ok(end)) => Evidence::NoOwner(format!(
                "its lease ended {} ago",
                time::rounded(time::age(*end, now))
            )),
        }
    }

    fn by_open_file(&self, found: &Leftover, rule: Option<&LeftoverRule>) -> Evidence {
        let Some(rule) = rule.filter(|rule| rule.owner.has_it_open) else {
            return Evidence::NotApplicable;
        };
        let open = &self.facts.open_files;
        let is_hidden = open.some_are_hidden
            && (!open.some_are_shown || self.facts.host.is_other_user(found.user));
        let unknown = || "it cannot be seen whether a process has it open".to_owned();
        match open.by.get(&found.path) {
            Some(pids) => live(format!("{} has it open", self.describe(pids[0]))),
            None if !is_hidden => Evidence::NoOwner("no process has it open".to_owned()),
            // If the entry records a pid, the pid decides. A rule with no repair only gives advice,
            // which is harmless.
            None if found.names_a_pid() || rule.repair.is_none() => Evidence::Unchecked(unknown()),
            None => undecided(unknown()),
        }
    }

    fn by_file_in_use(&self, found: &Leftover, rule: Option<&LeftoverRule>) -> Evidence {
        let Some((rule, index)) =
            rule.filter(|rule| !rule.owner.works_with.is_empty()).zip(found.rule)
        else {
            return Evidence::NotApplicable;
        };
        let open = &self.facts.open_files;
        let unknown = || "it cannot be seen which files its owner's processes have open".to_owned();
        match self.facts.files_in_use.get(&(found.family, index)) {
            Some(Ok(FileInUse { path, pid })) => live(format!(
                "{} works with {}",
                pid.map_or_else(|| "a process".to_owned(), |pid| self.describe(pid)),
                text::of_path(path)
            )),
            _ if open.some_are_hidden
                && (self.facts.host.is_other_user(found.user)
                    || (!open.some_are_shown && rule.repair.is_some())) =>
            {
                undecided(unknown())
            }
            _ if open.some_are_hidden && !open.some_are_shown => Evidence::Unchecked(unknown()),
            Some(Err(problem)) => undecided(problem.into()),
            None => Evidence::NoOwner(format!(
                "no process works with {}",
                text::joined(rule.owner.works_with.iter(), " or ")
            )),
        }
    }

    fn by_kernel_lock(&self, found: &Leftover, rule: Option<&LeftoverRule>) -> Evidence {
        match self.facts.kernel_locks.get(&found.path) {
            _ if rule.is_none_or(|rule| !rule.owner.holds_lock) => Evidence::NotApplicable,
            Some(Ok(KernelLock { pid: Some(pid) })) if self.processes.table.get(*pid).is_some() => {
                live(format!("{} holds a lock on it", self.describe(*pid)))
            }
            Some(Ok(_)) => live("a process holds a lock on it".to_owned()),
            Some(Err(cause)) => {
                undecided(format!("it cannot be seen whether it is locked: {cause}"))
            }
            None => Evidence::NoOwner("no process holds a lock on it".to_owned()),
        }
    }

    /// Checks the scripts that the rule lists as owners. A script that started after the entry was
    /// made can only be waiting for it.
    fn by_script(
        &self,
        found: &Leftover,
        rule: Option<&LeftoverRule>,
        without_item: &WorkersWithoutItem<'_>,
    ) -> Evidence {
        let Some(rule) = rule.filter(|rule| !rule.owner.workers.is_empty()) else {
            return Evidence::NotApplicable;
        };
        let is_listed_owner = |worker: &&Worker| rule.owner.workers.contains(&worker.name);
        let owner_processes = || {
            self.processes
                .members
                .iter()
                .filter(|member| is_listed_owner(&&self.layout.workers[member.kind]))
                .map(|member| &member.process)
        };
        let (noun, made) = match found.family {
            Family::Lock => ("lock", found.stamp.modified),
            Family::Claim | Family::Draft => ("file", found.stamp.changed),
        };
        let Some(oldest) = owner_processes().min_by_key(|process| process.started) else {
            let workers = self.layout.workers.iter().filter(is_listed_owner);
            let names = workers.map(|worker| worker.script_name().unwrap_or(&worker.name));
            return Evidence::NoOwner(format!(
                "no {} is at work on this run",
                text::joined(names, " or ")
            ));
        };
        if rule.long_lived {
            return live(format!("{} is at work on this run", self.describe(oldest.pid)));
        }
        if !oldest.started_clearly_after(made) {
            return live(format!(
                "{} is at work on this run, and started before the {noun} was made",
                self.describe(oldest.pid)
            ));
        }
        // Only the wall clock says that the scripts started after the entry was made, so any sign
        // of a clock jump leaves the owner undecided.
        let may_own = |process: &&Process| {
            process.is_suspended
                || process.started_clearly_after(self.facts.now)
                || (found.family == Family::Draft && without_item.lacks_its_draft(process))
        };
        match owner_processes().find(may_own) {
            Some(process) => undecided(format!(
                "{} may own it, if the clock has jumped",
                self.describe(process.pid)
            )),
            None => Evidence::NoOwner(format!(
                "pid {} started after the {noun} was made, so it is not the owner",
                oldest.pid
            )),
        }
    }

    /// Checks for a worker's script whose arguments and working directory show no run. It may be
    /// working on this one.
    fn by_unplaced_script(&self, found: &Leftover, rule: Option<&LeftoverRule>) -> Evidence {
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
                "{} runs a worker's script, and its run cannot be determined: it neither stands in a run nor names one",
                self.describe(script.process.pid)
            )),
            None => Evidence::NotApplicable,
        }
    }

    /// Checks for a process that has the entry's path on its command line.
    fn by_command_line(&self, found: &Leftover) -> Evidence {
        // Every worker may name the file of a record.
        if found.record.is_some() {
            let has_only_workers = found.family == Family::Claim
                && found.holders.is_empty()
                && !self.layout.workers.is_empty();
            return match has_only_workers {
                true => {
                    Evidence::NoOwner("no worker that could have claimed it is running".to_owned())
                }
                false => Evidence::NotApplicable,
            };
        }
        match found.names(self.layout).iter().find_map(|path| self.facts.naming.get(path)) {
            Some(pids) => {
                let what = if found.family == Family::Lock { "its item" } else { "it" };
                live(format!("{} names {what}", self.describe(pids[0])))
            }
            None if found.family == Family::Claim => {
                Evidence::NoOwner("no live process names it".to_owned())
            }
            None => Evidence::NotApplicable,
        }
    }

    fn id_of<'n>(&self, claim: &Leftover, name: &'n OsStr) -> &'n [u8] {
        let queue =
            self.layout.queue_of(claim.folder()).map(|(index, _)| &self.layout.queues[index]);
        queue.map_or(name.as_encoded_bytes(), |queue| queue.id(name))
    }

    fn own_id<'c>(&self, claim: &'c Leftover) -> &'c [u8] {
        let record_name = claim.record.as_ref().map(|record| &record.name);
        match claim.claimed_item.as_ref().map(|item| &item.id).or(record_name) {
            Some(id) => id.as_bytes(),
            None => self.id_of(claim, claim.name()),
        }
    }

    /// Checks for a registered worker that has the item as its task.
    fn by_record(&self, claim: &Leftover, window: Duration) -> Evidence {
        let now = self.facts.now;
        let is_its_task = |task: &String| {
            let name = Path::new(task).file_name().unwrap_or_default();
            self.id_of(claim, name) == self.own_id(claim)
                || task.as_bytes() == self.own_id(claim)
                || (claim.record.is_none() && name == claim.name())
        };
        let mut doubt = None;
        for (id, record) in &self.facts.records {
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
            let has_recent_heartbeat =
                worker.is_beating(now) || time::age(worker.last_heartbeat.0, now) < window;
            match self.process_view().worker_liveness(worker) {
                ProcessLiveness::Running => return live(format!("worker {id} has it as its task")),
                ProcessLiveness::Unchecked | ProcessLiveness::Doubtful(_)
                    if has_recent_heartbeat =>
                {
                    return live(format!("worker {id} sends heartbeats for it"));
                }
                ProcessLiveness::Doubtful(why) => doubt = Some((id, why)),
                ProcessLiveness::Unchecked | ProcessLiveness::Gone(_) => {}
            }
        }
        doubt.map_or(Evidence::NotApplicable, |(id, why)| {
            Evidence::MayHaveOwner(Owner::UndecidedRecord { worker: id.clone(), why })
        })
    }

    /// Checks for a keeper's worker that the layout does not recognise. It may hold any item that
    /// was claimed after it started.
    fn by_kept_worker(&self, claim: &Leftover) -> Evidence {
        let table = &self.processes.table;
        let workers = self
            .facts
            .records
            .iter()
            .filter_map(|(_, record)| record.as_ref().ok()?.registration.as_ref());
        // A record that dates this very claim says whose it is, and `by_record` judges that worker.
        if workers.clone().any(|worker| worker.has_made_claim(claim.name(), claim.stamp.changed)) {
            return Evidence::NotApplicable;
        }
        let kept = workers.filter(|worker| {
            worker.kind == KEPT_KIND && worker.task.is_none() && !claim.names_a_pid()
        });
        let is_recognised = |root: &Process| {
            table
                .descendants(root.pid)
                .into_iter()
                .chain([root])
                .any(|process| self.processes.member(process.pid).is_some())
        };
        let may_own = |root: &&Process| {
            !root.started_clearly_after(claim.stamp.changed) && !is_recognised(root)
        };
        let owners: Vec<u32> = kept
            .filter_map(|worker| self.process_view().liveness_of(worker, worker.process).1)
            .filter(may_own)
            .map(|root| root.pid)
            .collect();
        if owners.is_empty() {
            Evidence::NotApplicable
        } else {
            Evidence::MayHaveOwner(Owner::Possible(owners))
        }
    }

    fn by_log(&self, claim: &Leftover, window: Duration) -> Evidence {
        let Some(log) = &self.layout.log else { return Evidence::NotApplicable };
        let age = |recent: &RecentLog| {
            Some(time::age(recent.newest_for(self.own_id(claim))?, self.facts.now))
        };
        match self.facts.log.as_ref().map(age) {
            Ok(Some(age)) if age < window => {
                live(format!("the log has a heartbeat from {} ago", time::rounded(age)))
            }
            Err(problem) if !window.is_zero() => undecided(problem.into()),
            _ => Evidence::NoOwner(format!("{} has no recent heartbeat for it", log.file)),
        }
    }
}

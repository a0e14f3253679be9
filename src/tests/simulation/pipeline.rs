//! A run with its workers, which moves only when it is told which process takes a step.

use std::io::{self, ErrorKind};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::job::{Job, go_on_launching};
use super::scripts::{self, CLAIM_LOCK, Outcome, STATE, STATE_LOCK, Script, Step, at};
use crate::base::time;
use crate::sys::{Existing, FileKind, Process, Removal, Stamp};
use crate::tests::memory::files::{Change, fingerprint};
use crate::tests::memory::{Memory, RUN, World, ago, process};

/// How much of a script one step is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Grain {
    /// A numbered step of a move. A script starts with its first and ends with its last.
    Move,
    /// A system call, also of `state.sh`. The start and the end of a process are steps too.
    Call,
}

#[derive(Clone)]
pub struct Pipeline {
    pub world: World,
    /// By pid.
    pub jobs: Vec<Job>,
    pub grain: Grain,
    /// How the first try of each topic ends.
    pub outcomes: Arc<[Outcome]>,
    /// How often something has happened that may damage the run.
    pub faults: u32,
    /// How many of those were agents that ended with no release.
    pub silent_agents: u32,
    /// If there is one, pids go round in a small range from it. Else each follows from its parent's.
    pub last_pid: Option<u32>,
    /// Those of workers that have died.
    pub dead_locks: Vec<Stamp>,
    pub trace: Option<Vec<String>>,
}

static WITHOUT_TOPICS: LazyLock<World> = LazyLock::new(|| {
    let memory = Memory::with_sample();
    for folder in [
        "topics/pending",
        "topics/in-progress",
        "topics/done",
        "topics/failed",
        "findings",
        "validation/findings",
    ] {
        let _ = memory.world().change(&Change::Remove(at(folder), Removal::Tree), 0);
        memory.put_folder(folder, 7200);
    }
    memory.put("run.log", "", 7200);
    memory.world().clone()
});

impl Pipeline {
    pub fn new(outcomes: &[Outcome], grain: Grain) -> Self {
        let (mut world, total) = (WITHOUT_TOPICS.clone(), outcomes.len());
        let mut state: serde_json::Value =
            serde_json::from_slice(&world.files.get(&at(STATE)).unwrap().content).unwrap();
        for (name, value) in state["counters"].as_object_mut().unwrap() {
            *value =
                if matches!(&**name, "topics_total" | "topics_pending") { total } else { 0 }.into();
        }
        let mut put = |path: &str, text: String| {
            world.files.put(&at(path), FileKind::File, text.as_bytes().into(), ago(7200), 0)
        };
        (1..=total).for_each(|number| {
            put(&format!("topics/pending/T{number:03}__p1__a.md"), String::new())
        });
        put(STATE, format!("{state:#}"));
        put("state/manifest.json", format!(r#"{{"topic_count": {total}}}"#));
        Self {
            world,
            jobs: Vec::new(),
            grain,
            outcomes: outcomes.into(),
            faults: 0,
            silent_agents: 0,
            last_pid: None,
            dead_locks: Vec::new(),
            trace: None,
        }
    }

    /// A first change then leaves the times of the state file and the folders as they are.
    pub fn just_made(mut self) -> Self {
        let now = self.world.now();
        for (path, node) in self.world.files.clone().below(RUN) {
            if path == STATE || node.stamp.kind == FileKind::Folder || path == "run.log" {
                self.world.files.put(&at(path), node.stamp.kind, node.content.clone(), now, 0);
            }
        }
        self
    }

    pub fn fingerprint(&self) -> u64 {
        let files = self.world.files.below(RUN).fold(0, |sum, file| fingerprint((sum, file)));
        let started: Vec<_> = self.world.processes.iter().map(|process| process.started).collect();
        fingerprint((
            files,
            &self.jobs,
            started,
            self.faults,
            self.world.elapsed,
            &self.world.listed_pids,
        ))
    }

    /// The same without times, which no longer matter once all is old.
    pub fn fingerprint_at_rest(&self) -> u64 {
        let paths = self
            .world
            .files
            .below(RUN)
            .map(|(path, _)| path)
            .filter(|path| !path.starts_with(".health"));
        fingerprint((
            paths.collect::<Vec<_>>(),
            &self.world.files.get(&at(STATE)).unwrap().content,
            self.faults,
        ))
    }

    pub fn note(&mut self, line: impl FnOnce() -> String) {
        if let Some(trace) = &mut self.trace {
            trace.push(format!(
                "{:9.3} {}",
                self.world.elapsed.as_secs_f64(),
                line().replace(&at(""), "")
            ));
        }
    }

    pub fn fault(&mut self, what: impl FnOnce() -> String) {
        self.faults += 1;
        self.note(what);
    }

    pub fn job(&self, pid: u32) -> Option<&Job> {
        self.jobs.iter().find(|job| job.pid == pid)
    }

    pub fn job_mut(&mut self, pid: u32) -> &mut Job {
        self.jobs.iter_mut().find(|job| job.pid == pid).unwrap()
    }

    pub fn owner(&self, path: &str) -> Option<&Job> {
        self.jobs.iter().find(|job| job.holds.iter().any(|held| held == path))
    }

    /// Its start reads early, as a real one does.
    pub fn add_process(&mut self, parent: Option<u32>, arguments: &[String]) -> u32 {
        let is_free = |pid: &u32| self.world.processes.iter().all(|process| process.pid != *pid);
        let pid = match (self.last_pid, parent.and_then(|pid| self.job(pid))) {
            (Some(last), _) => (last + 1..400).chain(300..).find(is_free),
            (None, Some(parent)) => Some(parent.pid * 16 + parent.children_so_far % 16),
            (None, None) => (3..).find(is_free),
        };
        let (pid, birth) = (pid.unwrap(), self.world.elapsed.as_secs());
        self.last_pid = self.last_pid.and(Some(pid));
        let started = self.world.now() - (self.world.elapsed - Duration::from_secs(birth));
        let arguments = arguments.iter().map(Into::into).collect();
        let place = self.world.processes.partition_point(|other| other.pid < pid);
        self.world
            .processes
            .insert(place, Process { parent, started, birth, arguments, ..process(pid, "", 0) });
        pid
    }

    pub fn remove_process(&mut self, pid: u32) {
        self.world.kernel_locks.retain(|_, holder| *holder != pid);
        self.world.processes.retain(|process| process.pid != pid);
        self.world
            .processes
            .iter_mut()
            .for_each(|process| process.parent = process.parent.filter(|parent| *parent != pid));
    }

    pub fn start_launcher(&mut self, claims: u32) -> u32 {
        let pid = self.start(Script::Launcher, None);
        self.job_mut(pid).claims_left = claims - 1;
        pid
    }

    pub fn start(&mut self, script: Script, parent: Option<u32>) -> u32 {
        let pid = self.add_process(parent, &script.arguments());
        // Like mktemp, it takes another name for its draft if one is in use.
        let is_taken = |step: &Step| matches!(step, Step::Change(Change::Create(path, _)) if self.world.files.has(path));
        let mut choices =
            (time::epoch_seconds(self.world.now())..).map(|epoch| script.steps(pid, epoch));
        let steps = choices.find(|steps| !steps.iter().any(is_taken)).unwrap();
        let steps = steps.into_iter().rev().collect();
        let holds = match &script {
            Script::Agent(topic, _) | Script::Release(topic, _) => vec![topic.clone()],
            _ => Vec::new(),
        };
        self.note(|| format!("{pid} starts: {script:?}"));
        let parent = parent.and_then(|parent| self.job(parent));
        let (worker, session) = parent.map_or((pid, None), |job| (job.worker, job.session));
        let job = Job {
            pid,
            worker,
            session,
            script,
            steps,
            child: None,
            children_so_far: 0,
            holds,
            seems_younger: false,
            has_failed: false,
            claims_left: 0,
            failed_attempts: 0,
        };
        self.jobs.insert(self.jobs.partition_point(|other| other.pid < pid), job);
        pid
    }

    pub fn is_blocked(&self, job: &Job) -> bool {
        match job.next() {
            Some(Step::Lock(lock)) => self.world.files.has(&at(lock)),
            Some(Step::Run(Script::State(..))) if self.grain == Grain::Move => {
                self.world.files.has(&at(STATE_LOCK))
            }
            _ => false,
        }
    }

    /// The processes that can take a step now.
    pub fn runnable(&self) -> impl Iterator<Item = u32> {
        self.jobs.iter().filter(|job| !job.has_child() && !self.is_blocked(job)).map(|job| job.pid)
    }

    pub fn step(&mut self, pid: u32) {
        let Some(step) = self.job_mut(pid).steps.pop() else { return self.end(pid, false) };
        let is_quick = self.grain == Grain::Move;
        let goes_on = is_quick && matches!(step, Step::Think(_));
        if self.make(pid, step).is_err() {
            self.fail(pid);
        }
        let Some(job) = self.job(pid).filter(|_| is_quick) else { return };
        let next = job.child.or((goes_on || job.steps.is_empty()).then_some(pid));
        if let Some(next) = next.filter(|next| self.runnable().any(|pid| pid == *next)) {
            self.step(next);
        }
    }

    fn make(&mut self, pid: u32, step: Step) -> io::Result<()> {
        let change = match step {
            Step::Change(change) => change,
            Step::Lock(lock) => Change::MakeFolder(at(lock)),
            Step::TakeFirst => {
                let (first, _) = self
                    .world
                    .files
                    .inside(&at("topics/pending"))
                    .next()
                    .ok_or(ErrorKind::NotFound)?;
                let [from, to] = ["pending", "in-progress"]
                    .map(|folder| at(&format!("topics/{folder}/{first}")));
                Change::Rename(from, to, Existing::Replace)
            }
            Step::Count(counter, by, to) => Change::Overwrite(to, self.counted(counter, by)),
            Step::Run(Script::State(counter, by)) if self.grain == Grain::Move => {
                Change::Overwrite(at(STATE), self.counted(counter, by))
            }
            Step::Log(topic, outcome) => {
                let line = serde_json::json!({"ts": time::utc(self.world.now()), "topic": scripts::name(&topic), "outcome": outcome, "reason": "simulated"});
                Change::Append(at("run.log"), format!("{line}\n").as_bytes().into())
            }
            Step::Run(script) => {
                let child = Some(self.start(script, Some(pid)));
                let job = self.job_mut(pid);
                (job.child, job.children_so_far) = (child, job.children_so_far + 1);
                return Ok(());
            }
            Step::Think(topic) => return self.world.files.get(&topic).map(drop),
            Step::BackOff(_) => return Ok(()),
        };
        self.world.change(&change, pid)?;
        self.note(|| format!("{pid} {}", described(&change)));
        let holds = &mut self.job_mut(pid).holds;
        holds.retain(|held| change.taken() != Some(held));
        let is_own = |path: &&str| {
            matches!(change, Change::MakeFolder(_) | Change::Create(..))
                || path.contains("-tmp.")
                || path.contains("/in-progress/")
        };
        holds.extend(change.given().filter(is_own).map(String::from));
        Ok(())
    }

    /// The state file with one counter changed.
    fn counted(&self, counter: &str, by: i64) -> Arc<[u8]> {
        let (before, number, after) = self.split_at_counter(counter);
        format!("{before}{}{after}", number + by).as_bytes().into()
    }

    pub fn split_at_counter(&self, counter: &str) -> (&str, i64, &str) {
        let text = str::from_utf8(&self.world.files.get(&at(STATE)).unwrap().content).unwrap();
        let (before, rest) =
            text.split_at(text.find(counter).unwrap() + counter.len() + "\": ".len());
        let (number, after) = rest.split_at(rest.find([',', '\n']).unwrap());
        (before, number.parse().unwrap(), after)
    }

    /// A script stops at its first failure, and its trap clears its lock and its draft.
    pub fn fail(&mut self, pid: u32) {
        let job = self.job_mut(pid);
        let is_cleared = |path: &&String| {
            path.contains("/.state.")
                || [STATE_LOCK, CLAIM_LOCK].iter().any(|lock| path.ends_with(lock))
        };
        let clear =
            |path: &String| Step::Change(Change::Remove(path.clone(), Removal::EmptyFolder));
        job.steps =
            job.holds.iter().filter(|_| !job.has_failed).filter(is_cleared).map(clear).collect();
        job.has_failed = true;
    }

    pub fn give_up(&mut self, pid: u32) {
        self.fault(|| format!("{pid} gives up its wait for a lock"));
        self.fail(pid);
    }

    pub fn kill(&mut self, is_victim: impl Fn(&Job) -> bool) {
        let victims: Vec<u32> =
            self.jobs.iter().filter(|job| is_victim(job)).map(|job| job.pid).collect();
        self.fault(|| format!("kill -9 {victims:?}"));
        victims.into_iter().for_each(|pid| self.end(pid, true));
    }

    fn end(&mut self, pid: u32, was_killed: bool) {
        let ended = self.jobs.remove(self.jobs.iter().position(|job| job.pid == pid).unwrap());
        self.remove_process(pid);
        let locks = ended.holds.iter().filter(|path| path.ends_with(".lock.d"));
        self.dead_locks
            .extend(locks.filter_map(|lock| Some(self.world.files.get(lock).ok()?.stamp)));
        self.note(|| format!("{pid} has ended"));
        if matches!(ended.script, Script::Agent(_, Outcome::Silent)) {
            self.silent_agents += 1;
            self.fault(|| format!("{pid} has left its topic behind"));
        }
        let (has_failed, outcomes) = (was_killed || ended.has_failed, self.outcomes.clone());
        let Some(parent) = self.jobs.iter_mut().find(|job| job.child == Some(pid)) else { return };
        parent.child = None;
        if parent.script == Script::Launcher {
            go_on_launching(parent, ended, has_failed, &outcomes);
        } else if has_failed {
            let pid = parent.pid;
            self.fail(pid);
        }
        // With no step for a process's end, a script ends with its last child.
        let is_over = |job: &&Job| {
            self.grain == Grain::Move && !was_killed && job.steps.is_empty() && !job.has_child()
        };
        if let Some(pid) = self
            .jobs
            .iter()
            .filter(|job| job.script != Script::Launcher)
            .find(is_over)
            .map(|job| job.pid)
        {
            self.end(pid, false);
        }
    }

    /// Lets each process run to its end. With `claims_no_more`, launchers take no further topic.
    pub fn run_out(&mut self, claims_no_more: bool) {
        self.jobs.iter_mut().filter(|_| claims_no_more).for_each(|job| job.claims_left = 0);
        while let Some(waiter) = self.jobs.iter().find(|job| !job.has_child()).map(|job| job.pid) {
            let runnable = self.runnable().next();
            match runnable {
                Some(pid) => self.step(pid),
                None => self.give_up(waiter),
            }
        }
    }
}

pub fn described(change: &Change) -> String {
    format!("{} {}", change.verb(), change.paths().collect::<Vec<_>>().join(" "))
}

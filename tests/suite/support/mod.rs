//! Scratch projects, and calls of the binary.

mod answer;
mod files;
mod own_layout;
mod plain_folder;
mod processes;
#[cfg(feature = "network")]
pub mod web;

pub use answer::{Answer, each};
pub use files::{backdate, copy_tree, pipeline_tree, tree};
pub use own_layout::host;
pub use plain_folder::{LOOP, crashed_loop, with_files};
pub use processes::{Started, dead_pid, is_running, until, until_new_processes_are_younger_than};

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

pub const HEALTH: &str = env!("CARGO_BIN_EXE_health");
pub const STATE_LOCK: &str = "state.json.lock.d";
pub const CLAIM_LOCK: &str = "topics/.claim.lock.d";
pub const QUEUES: [&str; 4] = ["pending", "in-progress", "done", "failed"];
pub const HOURS_AGO: i64 = 2 * 3600;

pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A scratch folder that is also the HOME of all that is started in it.
pub struct Project {
    pub root: PathBuf,
    _folder: tempfile::TempDir,
    _turn: fs::File,
}

impl Project {
    pub fn new() -> Self {
        Self::taking_turn(fs::File::lock_shared)
    }

    /// For a doctor that cannot place the workers of other tests, which would be a doubt to it.
    pub fn alone() -> Self {
        Self::taking_turn(fs::File::lock)
    }

    fn taking_turn(lock: fn(&fs::File) -> std::io::Result<()>) -> Self {
        let turn = fs::File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join("turn")).unwrap();
        lock(&turn).unwrap();
        let folder = tempfile::tempdir().unwrap();
        Self { root: folder.path().canonicalize().unwrap(), _folder: folder, _turn: turn }
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let folders = [Path::new(HEALTH).parent().unwrap().to_owned()];
        let inherited = std::env::var_os("PATH").unwrap();
        let path =
            std::env::join_paths(folders.into_iter().chain(std::env::split_paths(&inherited)));
        command.env_clear().env("PATH", path.unwrap()).env("HOME", &self.root);
        command.current_dir(&self.root).stdin(Stdio::null());
        command
    }

    pub fn health(&self, arguments: &[&str]) -> Answer {
        Answer::of(self.command(HEALTH).args(arguments))
    }

    /// Runs a line as it would be pasted.
    pub fn shell(&self, line: &str) -> Answer {
        Answer::of(self.command("sh").args(["-c", line]))
    }

    /// A copy of the healthy sample, last touched hours ago.
    pub fn run(&self, name: &str) -> Run<'_> {
        let path = self.root.join(".planning/ultra-analyzer").join(name);
        copy_tree(&source("testdata/healthy"), &path);
        Run { project: self, name: name.to_owned(), path }
    }
}

pub struct Run<'a> {
    pub project: &'a Project,
    pub name: String,
    pub path: PathBuf,
}

impl Run<'_> {
    /// The disk is skipped, since the tests do not choose how full it is.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.project.command(HEALTH);
        command.args([&self.name, "--json", "--skip", "disk"]).args(arguments);
        command
    }

    pub fn health(&self, arguments: &[&str]) -> Answer {
        Answer::of(&mut self.command(arguments))
    }

    pub fn fix(&self, arguments: &[&str]) -> Answer {
        self.health(&[&["--fix", "--yes"], arguments].concat())
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        backdate(&path, HOURS_AGO);
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path.join(path)).unwrap()
    }

    pub fn has(&self, path: &str) -> bool {
        self.path.join(path).symlink_metadata().is_ok()
    }

    pub fn state(&self) -> Value {
        serde_json::from_str(&self.read("state.json")).unwrap()
    }

    /// Sets or removes the field at a dotted path.
    pub fn set(&self, path: &str, value: Option<Value>) {
        let mut state = self.state();
        let (above, name) = path.rsplit_once('.').unwrap_or(("", path));
        let steps = above.split('.').filter(|step| !step.is_empty());
        let object =
            steps.fold(&mut state, |object, step| &mut object[step]).as_object_mut().unwrap();
        match value {
            Some(value) => object.insert(name.to_owned(), value),
            None => object.shift_remove(name),
        };
        self.write("state.json", format!("{state:#}\n"));
    }

    pub fn shift(&self, counter: &str, by: i64) {
        let value = self.state()["counters"][counter].as_i64().unwrap();
        self.set(&format!("counters.{counter}"), Some(json!(value + by)));
    }

    /// Moves a pending topic to in-progress, counted correctly.
    pub fn claim(&self, name: &str) {
        let topics = self.path.join("topics");
        fs::create_dir_all(topics.join("in-progress")).unwrap();
        fs::rename(topics.join("pending").join(name), topics.join("in-progress").join(name))
            .unwrap();
        self.shift("topics_pending", -1);
        self.shift("topics_in_progress", 1);
    }

    /// Adds pending topics, counted correctly. Each fifth needs a second try.
    pub fn with_more_topics(self, count: i64) -> Self {
        for number in 6..6 + count {
            let slug = if number % 5 == 0 { "flaky" } else { "question" };
            self.write(format!("topics/pending/T{number:03}__p1__{slug}.md"), "# A question\n");
        }
        self.shift("topics_pending", count);
        self.shift("topics_total", count);
        self.write("state/manifest.json", json!({"topic_count": 5 + count}).to_string());
        self
    }

    /// Adds a release from hours ago to the log.
    pub fn log(&self, topic: &str, outcome: &str, reason: &str) {
        let ts = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(HOURS_AGO);
        let line =
            json!({"ts": format!("{ts:.0}"), "topic": topic, "outcome": outcome, "reason": reason});
        self.write("run.log", format!("{}{line}\n", self.read("run.log")));
    }

    /// Adds topics that have failed, counted correctly and logged.
    pub fn fail(&self, count: usize, reason: &str) {
        for _ in 0..count {
            let number = self.ids().len() + 1;
            let name = format!("T{number:03}__p1__question.md");
            self.write(format!("topics/failed/{name}"), "# A question\n");
            self.write("state/manifest.json", json!({"topic_count": number}).to_string());
            self.shift("topics_failed", 1);
            self.shift("topics_total", 1);
            self.log(&name, "failed", reason);
        }
    }

    pub fn lock(&self, path: &str, seconds_ago: i64) {
        fs::create_dir_all(self.path.join(path)).unwrap();
        backdate(&self.path.join(path), seconds_ago);
    }

    /// Spares a test the 30 s after which the locks of killed workers are stale.
    pub fn age_locks(&self) {
        for lock in [STATE_LOCK, CLAIM_LOCK].into_iter().filter(|lock| self.has(lock)) {
            self.lock(lock, 120);
        }
    }

    /// Two dead locks, an orphan, a draft and a broken sum.
    pub fn wrecked(self) -> Self {
        self.claim("T004__p2__seat-growth.md");
        self.shift("topics_done", -1);
        self.write(".state.inc.Ab12Cd", "half a state");
        self.write(format!("{STATE_LOCK}/holder.pid"), dead_pid().to_string());
        self.lock(STATE_LOCK, 120);
        self.lock(CLAIM_LOCK, 120);
        self
    }

    pub fn topics(&self, queue: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path.join("topics").join(queue)).into_iter().flatten();
        let mut names: Vec<String> =
            entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into()).collect();
        names.sort();
        names
    }

    pub fn ids(&self) -> Vec<String> {
        let mut ids: Vec<String> = QUEUES
            .iter()
            .flat_map(|queue| self.topics(queue))
            .map(|name| name[..4].to_owned())
            .collect();
        ids.sort();
        ids
    }

    /// Counts on its own, for a run whose done topics have all passed.
    #[track_caller]
    pub fn assert_counters_true(&self) {
        let [pending, in_progress, done, failed] = QUEUES.map(|queue| self.topics(queue).len());
        let truth = json!({
            "topics_total": pending + in_progress + done + failed, "topics_done": done, "topics_failed": failed,
            "topics_pending": pending, "topics_in_progress": in_progress, "findings_passed": done, "findings_failed": 0,
        });
        assert_eq!(self.state()["counters"], truth, "in {}", self.name);
    }

    /// One of the simulator's scripts, with the run's relative path.
    pub fn script(&self, name: &str) -> Command {
        let mut command = self.project.command("bash");
        command.arg(source("testdata/pipeline/bin").join(name));
        command.arg(self.path.strip_prefix(&self.project.root).unwrap());
        command
    }

    pub fn workers(&self, count: usize, settings: &[(&str, &str)]) -> Vec<Started> {
        let start =
            |_| Started::new(self.script("launch-terminal.sh").envs(settings.iter().copied()));
        (0..count).map(start).collect()
    }

    /// Starts a worker, and waits until its agent thinks, or it backs off.
    pub fn busy_worker(&self, settings: &[(&str, &str)]) -> Started {
        let before = self.topics("in-progress").len();
        let worker = self.workers(1, &[&[("SIM_THINK", "120")], settings].concat()).remove(0);
        until("the claim", || self.topics("in-progress").len() > before && !self.has(CLAIM_LOCK));
        until("its long sleep", || worker.group().iter().any(|(name, _)| name == "sleep"));
        worker
    }
}

impl Run<'_> {
    /// Runs `command` as the last arguments of `wrapper`.
    pub fn wrapped(&self, wrapper: &[&str], command: &Command) -> Answer {
        let mut outer = self.project.command(wrapper[0]);
        Answer::of(outer.args(&wrapper[1..]).arg(command.get_program()).args(command.get_args()))
    }
}

impl Project {
    /// Writes a file that can also be run.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        use std::os::unix::fs::PermissionsExt;
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn has(&self, path: &str) -> bool {
        self.root.join(path).exists()
    }

    /// A program that `scripts/install-peers` has installed.
    pub fn peer(&self, program: &str) -> Command {
        let mut command = self.command(source("target/peers/bin").join(program));
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        command
    }

    /// The code blocks of a page, in one language.
    pub fn blocks(page: &str, language: &str) -> Vec<String> {
        let page = fs::read_to_string(source(page)).unwrap();
        let blocks = page.split("```").skip(1).step_by(2);
        blocks
            .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned()))
            .collect()
    }
}

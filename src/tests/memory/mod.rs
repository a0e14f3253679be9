//! Files, processes and time that exist only in memory.

pub mod files;
pub mod platform;
pub mod system;

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use crate::doctor::Doctor;
use crate::model::{Options, Run};
use crate::sys::{FileKind, Host, Ownership, Process, ProcessIdentity, Stat, View};
use files::{Change, Files};
use platform::Platform;
use system::{Call, InMemory, Machine, key};

pub const RUN: &str = "/project/.planning/ultra-analyzer/demo";

/// The time at which each test starts.
pub fn start() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

pub fn ago(seconds: u64) -> SystemTime {
    start() - Duration::from_secs(seconds)
}

pub fn host() -> Host {
    Host {
        name: "here".to_owned(),
        machine_id: None,
        doctor_pid: 2,
        doctor_user: Some(1000),
        highest_pid: 32768,
        shows_all_commands: true,
        boot_id: Some("this-boot".to_owned()),
        pid_namespace: Some("pid:[4026531836]".to_owned()),
    }
}

pub fn run(layout: &str) -> Run {
    let layout = crate::layout::builtin().iter().find(|builtin| builtin.name == layout).unwrap();
    Run::new(RUN.into(), layout.clone(), None)
}

/// One that stands in `/project`.
pub fn process(pid: u32, command: &str, seconds_ago: u64) -> Process {
    Process {
        pid,
        parent: None,
        started: ago(seconds_ago),
        birth: 0,
        is_suspended: false,
        arguments: command.replace("RUN", RUN).split(' ').map(OsString::from).collect(),
        cwd: Some("/project".into()),
        cpu_time: Duration::ZERO,
        is_on_cpu: false,
    }
}

#[derive(Clone, Default)]
pub struct World {
    pub platform: Platform,
    /// By pid.
    pub open_files: HashMap<u32, Vec<PathBuf>>,
    pub files: Files,
    pub processes: Vec<Process>,
    /// For each doctor that is half way through a scan.
    pub listed_pids: BTreeMap<u32, Vec<u32>>,
    /// The holder of each, by its path.
    pub kernel_locks: BTreeMap<String, u32>,
    pub identities: HashMap<u32, ProcessIdentity>,
    pub views: HashMap<u32, View>,
    /// In place of `host()`.
    pub host: Option<Host>,
    /// In place of the doctor's own user.
    pub files_user: Option<u32>,
    pub elapsed: Duration,
    /// The sum of the wall clock's steps, in seconds.
    pub clock_offset: i64,
}

pub fn shifted(time: SystemTime, seconds: i64) -> SystemTime {
    let step = Duration::from_secs(seconds.unsigned_abs());
    if seconds < 0 { time - step } else { time + step }
}

impl World {
    pub fn now(&self) -> SystemTime {
        shifted(start() + self.elapsed, self.clock_offset)
    }

    pub fn change(&mut self, change: &Change, maker: u32) -> io::Result<()> {
        self.files.change(change, self.now(), maker)
    }

    pub fn list_pids(&mut self, doctor: u32) {
        self.listed_pids.insert(doctor, self.processes.iter().map(|process| process.pid).collect());
    }

    pub fn read_listed_processes(&mut self, doctor: u32) -> Vec<Process> {
        let pids = self.listed_pids.remove(&doctor).unwrap_or_default();
        self.processes.iter().filter(|process| pids.contains(&process.pid)).cloned().collect()
    }

    fn stat(&self, path: &str) -> io::Result<Stat> {
        let node = self.files.get(path)?;
        let ownership = Ownership { user: self.files_user.unwrap_or(1000), group: 0, mode: 0o644 };
        Ok(self.platform.stat(Stat {
            stamp: node.stamp,
            size: node.content.len() as u64,
            accessed: None,
            born: None,
            ownership: Some(ownership),
        }))
    }
}

/// A world in which nothing but the doctor moves.
pub type Memory = InMemory<Mutex<World>>;

impl Machine for Mutex<World> {
    fn call<T>(
        &self,
        call: Call<'_>,
        make: impl FnOnce(&mut World) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut world = self.lock().unwrap();
        match call {
            Call::Sleep(duration) => world.elapsed += duration,
            Call::Read(path) if path.ends_with("run.log") => {
                let holder = world.files.get(&format!("{RUN}/state.json.lock.d/holder.pid"));
                let is_locked = world.files.has(&format!("{RUN}/state.json.lock.d/holder.doctor"))
                    && holder.is_ok_and(|holder| *holder.content == *b"2\n");
                assert!(!is_locked, "the log was read under the pipeline's locks");
            }
            _ => {}
        }
        make(&mut world)
    }

    fn peek<T>(&self, look: impl FnOnce(&World) -> T) -> T {
        look(&self.lock().unwrap())
    }
}

impl<M: Machine> InMemory<M> {
    pub fn doctor(&self, options: Options) -> Doctor {
        Doctor::on(Arc::new(self.clone()), options)
    }
}

impl Default for Memory {
    fn default() -> Self {
        Self { machine: Arc::default(), pid: host().doctor_pid, cache: None, is_sandboxed: false }
    }
}

impl Memory {
    /// With the healthy sample at `RUN`, two hours old.
    pub fn with_sample() -> Self {
        let (memory, sample) =
            (Self::default(), Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/healthy"));
        for file in walkdir::WalkDir::new(&sample)
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file())
        {
            memory.put(
                file.path().strip_prefix(&sample).unwrap(),
                fs::read(file.path()).unwrap(),
                7200,
            );
        }
        memory
    }

    /// Gives the answer on Linux, followed by those that differ on the other platforms.
    pub fn on_each_platform(&self, answer: impl Fn() -> String) -> String {
        let before = self.world().clone();
        let on = |platform| {
            *self.world() = World { platform, ..before.clone() };
            answer()
        };
        let on_linux = on(Platform::Linux);
        let others = [Platform::MacOs, Platform::Windows].map(|platform| (platform, on(platform)));
        *self.world() = before;
        let differing = others.iter().filter(|(_, answer)| *answer != on_linux);
        let differing: String =
            differing.map(|(platform, answer)| format!("; {platform:?}: {answer}")).collect();
        on_linux + &differing
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.machine.lock().unwrap()
    }

    /// Makes a folder and those above it. `path` is from `RUN`, unless it is absolute.
    pub fn put_folder(&self, path: impl AsRef<Path>, seconds_ago: u64) {
        let files = &mut self.world().files;
        for folder in Path::new(RUN).join(path).ancestors().map(key) {
            if !files.has(&folder) {
                files.put(&folder, FileKind::Folder, Arc::default(), ago(seconds_ago), 0);
            }
        }
    }

    pub fn put(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>, seconds_ago: u64) {
        let path = Path::new(RUN).join(path);
        self.put_folder(path.parent().unwrap(), seconds_ago);
        self.world().files.put(
            &key(&path),
            FileKind::File,
            content.as_ref().into(),
            ago(seconds_ago),
            0,
        );
    }

    pub fn text(&self, path: &str) -> Option<String> {
        self.world()
            .files
            .get(&format!("{RUN}/{path}"))
            .ok()
            .map(|node| String::from_utf8_lossy(&node.content).into())
    }
}

//! Files, processes and time that exist only in memory. There are no symlinks.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use crate::base::Error;
use crate::doctor::Doctor;
use crate::model::{Options, Run};
use crate::sys::{
    Access, DiskSpace, Durability, Entry, Existing, FileId, FileKind, FileLock, Host, KernelLock,
    Listing, LockAttempt, Mounts, Outside, Ownership, Process, ProcessIdentity, ProcessTable,
    Removal, Scan, Share, Stamp, Stat, Symlink, System, View, Writer,
};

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

#[derive(Default)]
pub struct World {
    /// A folder has no content.
    nodes: BTreeMap<PathBuf, (Stamp, Vec<u8>)>,
    inodes: u64,
    pub processes: Vec<Process>,
    pub identities: HashMap<u32, ProcessIdentity>,
    pub views: HashMap<u32, View>,
    /// In place of `host()`.
    pub host: Option<Host>,
    /// In place of the doctor's own user.
    pub files_user: Option<u32>,
    pub elapsed: Duration,
}

#[derive(Clone, Default)]
pub struct Memory(Arc<Mutex<World>>);

impl World {
    fn add(&mut self, path: &Path, kind: FileKind, content: &[u8], at: SystemTime) {
        self.inodes += 1;
        let stamp =
            Stamp { kind, id: FileId { device: 1, inode: self.inodes }, modified: at, changed: at };
        self.nodes.insert(path.to_owned(), (stamp, content.to_vec()));
    }

    fn create(&mut self, path: &Path, kind: FileKind, content: &[u8]) -> io::Result<()> {
        self.stat(path.parent().unwrap())?;
        if self.nodes.contains_key(path) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.add(path, kind, content, start() + self.elapsed);
        Ok(())
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        let (stamp, content) = self.nodes.get(path).ok_or(ErrorKind::NotFound)?;
        Ok(Stat {
            stamp: *stamp,
            size: content.len() as u64,
            accessed: None,
            ownership: Some(Ownership {
                user: self.files_user.unwrap_or(1000),
                group: 0,
                mode: 0o644,
            }),
        })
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

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap()
    }

    /// Makes a folder and those above it. `path` is from `RUN`, unless it is absolute.
    pub fn put_folder(&self, path: impl AsRef<Path>, seconds_ago: u64) {
        let mut world = self.world();
        for folder in Path::new(RUN).join(path).ancestors() {
            if !world.nodes.contains_key(folder) {
                world.add(folder, FileKind::Folder, b"", ago(seconds_ago));
            }
        }
    }

    pub fn put(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>, seconds_ago: u64) {
        let path = Path::new(RUN).join(path);
        self.put_folder(path.parent().unwrap(), seconds_ago);
        self.world().add(&path, FileKind::File, content.as_ref(), ago(seconds_ago));
    }

    pub fn text(&self, path: &str) -> Option<String> {
        self.world()
            .nodes
            .get(&Path::new(RUN).join(path))
            .map(|(_, content)| String::from_utf8_lossy(content).into())
    }

    pub fn doctor(&self, options: Options) -> Doctor {
        Doctor::on(Arc::new(self.clone()), options)
    }
}

impl System for Memory {
    fn now(&self) -> SystemTime {
        start() + self.monotonic()
    }

    fn monotonic(&self) -> Duration {
        self.world().elapsed
    }

    fn sleep(&self, duration: Duration) -> Result<(), Error> {
        self.world().elapsed += duration;
        Ok(())
    }

    fn host(&self) -> Host {
        self.world().host.clone().unwrap_or_else(host)
    }

    fn processes(&self, _: Scan) -> ProcessTable {
        self.world().processes.iter().cloned().collect()
    }

    fn has_process(&self, pid: u32) -> bool {
        self.world().processes.iter().any(|process| process.pid == pid)
    }

    fn identity(&self, pid: u32) -> ProcessIdentity {
        self.world().identities.get(&pid).cloned().unwrap_or_default()
    }

    fn view(&self, pid: u32) -> View {
        let plain = || {
            View::plain(Arc::new(Mounts::parse(
                b"1 0 8:1 / / rw - ext4 disk rw\n2 1 0:9 / /net rw - nfs4 server rw",
            )))
        };
        self.world().views.get(&pid).cloned().unwrap_or_else(plain)
    }

    fn read_link(&self, _: &Path) -> io::Result<PathBuf> {
        Err(ErrorKind::InvalidInput.into())
    }

    fn open_files(&self, _: u32) -> Option<Vec<PathBuf>> {
        Some(Vec::new())
    }

    fn writes_to(&self, _: u32, _: &Path) -> bool {
        true
    }

    fn stat(&self, path: &Path, _: Symlink) -> io::Result<Stat> {
        assert!(!path.starts_with("/net"), "the doctor went onto a mount that may hang");
        self.world().stat(path)
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        self.world().stat(path).map(|_| path.to_owned())
    }

    fn list(&self, folder: &Path, wanted: &dyn Fn(&OsStr) -> bool) -> io::Result<Listing> {
        let world = self.world();
        world.stat(folder)?;
        let inside = world.nodes.iter().filter(|(path, _)| path.parent() == Some(folder));
        let entries = inside
            .map(|(path, (stamp, _))| Entry { name: path.file_name().unwrap(), kind: stamp.kind });
        Ok(entries.filter(|entry| wanted(entry.name)).collect())
    }

    fn read(&self, path: &Path, offset: u64, most: u64) -> io::Result<(Vec<u8>, Stat)> {
        let world = self.world();
        let is_locked =
            world.nodes.contains_key(&Path::new(RUN).join("state.json.lock.d/holder.doctor"));
        assert!(
            !(is_locked && path.ends_with("run.log")),
            "the log was read under the pipeline's locks"
        );
        let stat = world.stat(path)?;
        Ok((
            world.nodes[path].1[offset as usize..stat.size.min(offset + most) as usize].to_vec(),
            stat,
        ))
    }

    fn disk_space(&self, _: &Path) -> io::Result<DiskSpace> {
        let half = Share { available: 1, total: 2 };
        Ok(DiskSpace { bytes: half, inodes: half })
    }

    fn shared_filesystem(&self, _: &Path) -> Option<String> {
        None
    }

    fn is_locked(&self, _: &Path) -> bool {
        false
    }

    fn kernel_lock(&self, _: &Path, _: &[u32]) -> io::Result<Option<KernelLock>> {
        Ok(None)
    }

    fn is_unresponsive(&self, _: &Path) -> bool {
        false
    }

    fn writer(&self, root: &Path, _: Option<Outside<'_>>) -> io::Result<Box<dyn Writer>> {
        Ok(Box::new(MemoryWriter { memory: self.clone(), root: root.to_owned() }))
    }
}

struct MemoryWriter {
    memory: Memory,
    root: PathBuf,
}

struct FreeLock;

impl FileLock for FreeLock {
    fn try_take(&self) -> LockAttempt {
        LockAttempt::Taken
    }
}

impl Writer for MemoryWriter {
    fn stat(&self, path: &Path) -> io::Result<Stat> {
        self.memory.world().stat(&self.root.join(path))
    }

    fn create_folder(&self, path: &Path, _: Access) -> io::Result<()> {
        self.memory.world().create(&self.root.join(path), FileKind::Folder, b"")
    }

    fn create_file(&self, path: &Path, bytes: &[u8], _: Access, _: Durability) -> io::Result<()> {
        self.memory.world().create(&self.root.join(path), FileKind::File, bytes)
    }

    fn append_lines(&self, path: &Path, lines: &[u8], _: Access, _: Durability) -> io::Result<()> {
        let (mut world, path) = (self.memory.world(), self.root.join(path));
        match world.nodes.get_mut(&path) {
            Some((_, content)) => content.extend(lines),
            None => world.create(&path, FileKind::File, lines)?,
        }
        Ok(())
    }

    fn overwrite(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.memory.world().nodes.get_mut(&self.root.join(path)).ok_or(ErrorKind::NotFound)?.1 =
            bytes.to_vec();
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path, existing: Existing) -> io::Result<()> {
        let (mut world, from, to) = (self.memory.world(), self.root.join(from), self.root.join(to));
        world.stat(&from).and(world.stat(to.parent().unwrap()))?;
        if existing == Existing::Refuse && world.nodes.contains_key(&to) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let moved: Vec<_> = world.nodes.extract_if(.., |path, _| path.starts_with(&from)).collect();
        for (path, node) in moved {
            world.nodes.insert(to.iter().chain(path.strip_prefix(&from).unwrap()).collect(), node);
        }
        Ok(())
    }

    fn remove(&self, path: &Path, _: Removal) -> io::Result<()> {
        let path = self.root.join(path);
        self.memory.world().nodes.retain(|other, _| !other.starts_with(&path));
        Ok(())
    }

    fn sync_folder(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn size_of_tree(&self, _: &Path) -> u64 {
        0
    }

    fn open_foreign_lock(&self, _: &Path) -> io::Result<Box<dyn FileLock>> {
        Ok(Box::new(FreeLock))
    }

    fn open_lock(&self, _: Option<&Path>) -> io::Result<Box<dyn FileLock>> {
        Ok(Box::new(FreeLock))
    }
}

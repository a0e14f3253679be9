//! The seam on a world in memory. Each read and each write is one call of a `Machine`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use super::files::{Change, parent};
use super::platform::Platform;
use super::{World, host};
use crate::base::{Error, Unreadable};

use crate::sys::{
    Access, DiskSpace, Durability, Entry, Existing, FileLock, Host, Init, KernelLock, Listing,
    LockAttempt, Outside, ProcessIdentity, ProcessTable, Removal, Scan, Share, Stat, Symlink,
    System, View, Writer,
};

/// The names of a folder that the doctor gets to see.
#[derive(Clone, Copy)]
pub struct Wanted<'a>(pub &'a dyn Fn(&OsStr) -> bool);

impl std::fmt::Debug for Wanted<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("..")
    }
}

#[derive(Debug, Clone, Copy, Hash)]
pub enum ScanStep {
    /// Notes the pids in `World::listed_pids`, and tells the doctor nothing yet.
    List,
    /// Tells of those of them that are still there.
    Read,
    HasPid(u32),
}

#[derive(Debug, Clone, Copy)]
pub enum Call<'a> {
    Stat(&'a str),
    List(&'a str, Wanted<'a>),
    Read(&'a str),
    Processes(ScanStep),
    DoctorLock,
    Change(&'a Change),
    Sleep(Duration),
}

/// Decides what else happens between a doctor's calls.
pub trait Machine: Send + Sync + 'static {
    /// `make` carries the call out.
    fn call<T>(
        &self,
        call: Call<'_>,
        make: impl FnOnce(&mut World) -> io::Result<T>,
    ) -> io::Result<T>;

    /// For what no other process can change, and for the clock.
    fn peek<T>(&self, look: impl FnOnce(&World) -> T) -> T;
}

/// How long an NFS client keeps a folder's attributes, at the least, by default.
const CACHED_FOR: Duration = Duration::from_secs(30);

/// What an NFS client has of each path, and until when.
pub type AttributeCache = Arc<Mutex<BTreeMap<String, (Duration, Result<Stat, ErrorKind>)>>>;

/// The system as one doctor has it.
pub struct InMemory<M> {
    pub machine: Arc<M>,
    pub pid: u32,
    /// With one, the doctor is on another host: it sees no worker, and the run is on NFS.
    pub cache: Option<AttributeCache>,
    /// Whether the doctor has a pid namespace of its own, in which it sees no worker.
    pub is_sandboxed: bool,
}

impl<M> Clone for InMemory<M> {
    fn clone(&self) -> Self {
        Self {
            machine: self.machine.clone(),
            pid: self.pid,
            cache: self.cache.clone(),
            is_sandboxed: self.is_sandboxed,
        }
    }
}

pub fn key(path: &Path) -> Cow<'_, str> {
    let is_normal = |text: &&str| {
        !["/./", "//", "\\"].iter().any(|part| text.contains(part)) && !text.ends_with("/.")
    };
    match path.to_str().filter(is_normal) {
        Some(text) => text.trim_end_matches('/').into(),
        None => {
            let normal = path.components().collect::<PathBuf>().display().to_string();
            normal.replace(std::path::MAIN_SEPARATOR, "/").trim_end_matches('/').to_owned().into()
        }
    }
}

impl<M: Machine> InMemory<M> {
    /// A client asks the server again about what it opens, and about the entries of a folder that it lists.
    fn revalidate(&self, opened: &str) {
        if let Some(cache) = &self.cache {
            cache.lock().unwrap().retain(|path, _| path != opened && parent(path) != opened);
        }
    }

    fn platform(&self) -> Platform {
        self.machine.peek(|world| world.platform)
    }

    fn sees(&self, pid: u32) -> bool {
        (self.cache.is_none() && !self.is_sandboxed) || pid == self.pid
    }
}

impl<M: Machine> System for InMemory<M> {
    fn now(&self) -> SystemTime {
        self.machine.peek(World::now)
    }

    fn monotonic(&self) -> Duration {
        self.machine.peek(|world| world.elapsed)
    }

    fn sleep(&self, duration: Duration) -> Result<(), Error> {
        self.machine.call(Call::Sleep(duration), |_| Ok(())).map_err(|_| Error::Interrupted(9))
    }

    fn host(&self) -> Host {
        let host = self
            .machine
            .peek(|world| world.host.clone())
            .unwrap_or_else(|| Host { doctor_pid: self.pid, ..host() });
        let own_namespace = self.is_sandboxed.then(|| "pid:[4026532000]".to_owned());
        self.platform()
            .host(Host { pid_namespace: own_namespace.or(host.pid_namespace.clone()), ..host })
    }

    /// In two steps, as from `/proc`: it misses what starts or ends between them.
    fn processes(&self, _: Scan) -> ProcessTable {
        let _ = self.machine.call(Call::Processes(ScanStep::List), |world| {
            world.list_pids(self.pid);
            Ok(())
        });
        let read = |world: &mut World| Ok(world.read_listed_processes(self.pid));
        let listed = self.machine.call(Call::Processes(ScanStep::Read), read).unwrap_or_default();
        let platform = self.platform();
        listed
            .into_iter()
            .filter(|process| self.sees(process.pid))
            .map(|process| platform.process(process))
            .collect()
    }

    fn has_process(&self, pid: u32) -> bool {
        let has = |world: &mut World| Ok(world.processes.iter().any(|process| process.pid == pid));
        self.machine.call(Call::Processes(ScanStep::HasPid(pid)), has).unwrap_or(false)
            && self.sees(pid)
    }

    fn identity(&self, pid: u32) -> ProcessIdentity {
        self.machine.peek(|world| {
            world
                .identities
                .get(&pid)
                .filter(|_| world.platform.has_proc())
                .cloned()
                .unwrap_or_default()
        })
    }

    fn view(&self, pid: u32) -> View {
        self.machine.peek(|world| {
            let own = world.views.get(&pid).filter(|_| world.platform.has_proc());
            own.cloned().unwrap_or_else(|| View::plain(world.platform.mounts()))
        })
    }

    fn variable(&self, _: u32, _: &str) -> Option<OsString> {
        None
    }

    fn program(&self, _: u32) -> Option<PathBuf> {
        None
    }

    fn init(&self) -> Option<Init> {
        let program = if self.is_sandboxed { "bwrap" } else { "systemd" };
        self.platform()
            .has_proc()
            .then(|| Init { started: self.now(), program: program.to_owned() })
    }

    fn is_tracked_by_git(&self, _: &Path) -> Result<bool, Unreadable> {
        Ok(false)
    }

    fn read_link(&self, _: &Path) -> io::Result<PathBuf> {
        Err(ErrorKind::InvalidInput.into())
    }

    fn open_files(&self, pid: u32) -> Option<Vec<PathBuf>> {
        self.machine.peek(|world| {
            world
                .platform
                .is_unix()
                .then(|| world.open_files.get(&pid).cloned().unwrap_or_default())
        })
    }

    fn writes_to(&self, _: u32, _: &Path) -> bool {
        true
    }

    fn stat(&self, path: &Path, _: Symlink) -> io::Result<Stat> {
        let path = &*key(path);
        // Windows lists no mounts, and has a timeout on every call instead.
        assert!(
            !path.starts_with("/net") || !self.platform().is_unix(),
            "the doctor went onto a mount that may hang"
        );
        self.machine.call(Call::Stat(path), |world| {
            let Some(cache) = &self.cache else { return world.stat(path) };
            let (mut cache, fresh) = (
                cache.lock().unwrap(),
                (world.elapsed + CACHED_FOR, world.stat(path).map_err(|error| error.kind())),
            );
            let cached = cache.entry(path.to_owned()).or_insert(fresh);
            *cached = if cached.0 < world.elapsed { fresh } else { *cached };
            cached.1.map_err(io::Error::from)
        })
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        self.stat(path, Symlink::Follow).map(|_| path.to_owned())
    }

    fn list(&self, folder: &Path, wanted: &dyn Fn(&OsStr) -> bool) -> io::Result<Listing> {
        let folder = &*key(folder);
        self.revalidate(folder);
        self.machine.call(Call::List(folder, Wanted(wanted)), |world| {
            world.files.get(folder)?;
            let entries = world
                .files
                .inside(folder)
                .map(|(name, node)| Entry { name: name.as_ref(), kind: node.stamp.kind });
            Ok(entries.filter(|entry| wanted(entry.name)).collect())
        })
    }

    fn read(&self, path: &Path, offset: u64, most: u64) -> io::Result<(Vec<u8>, Stat)> {
        let path = &*key(path);
        self.revalidate(path);
        self.machine.call(Call::Read(path), |world| {
            let stat = world.stat(path)?;
            Ok((
                world.files.get(path)?.content
                    [offset as usize..stat.size.min(offset + most) as usize]
                    .to_vec(),
                stat,
            ))
        })
    }

    fn disk_space(&self, _: &Path) -> io::Result<DiskSpace> {
        let half = Share { available: 1 << 30, total: 2 << 30 };
        Ok(DiskSpace { bytes: half, inodes: half })
    }

    fn shared_filesystem(&self, _: &Path) -> Option<String> {
        self.cache.as_ref().map(|_| "NFS".to_owned())
    }

    fn is_locked(&self, path: &Path) -> bool {
        let is_held = |world: &mut World| Ok(world.kernel_locks.contains_key(&*key(path)));
        self.machine.call(Call::DoctorLock, is_held).unwrap_or(true)
    }

    fn kernel_lock(&self, _: &Path, _: &[u32]) -> io::Result<Option<KernelLock>> {
        if self.platform().is_unix() { Ok(None) } else { Err(ErrorKind::Unsupported.into()) }
    }

    fn is_unresponsive(&self, _: &Path) -> bool {
        false
    }

    fn writer(&self, root: &Path, _: Option<Outside<'_>>) -> io::Result<Box<dyn Writer>> {
        Ok(Box::new(MemoryWriter { system: self.clone(), root: root.to_owned() }))
    }
}

struct MemoryLock<M: Machine> {
    system: InMemory<M>,
    path: String,
}

impl<M: Machine> FileLock for MemoryLock<M> {
    fn try_take(&self) -> LockAttempt {
        let InMemory { machine, pid, .. } = &self.system;
        match machine.call(Call::DoctorLock, |world| {
            Ok(*world.kernel_locks.entry(self.path.clone()).or_insert(*pid))
        }) {
            Ok(holder) if holder == *pid => LockAttempt::Taken,
            _ => LockAttempt::Busy,
        }
    }
}

impl<M: Machine> Drop for MemoryLock<M> {
    fn drop(&mut self) {
        let InMemory { machine, pid, .. } = &self.system;
        if !std::thread::panicking() {
            let _ = machine.call(Call::DoctorLock, |world| {
                world.kernel_locks.retain(|path, holder| (path, *holder) != (&self.path, *pid));
                Ok(())
            });
        }
    }
}

struct MemoryWriter<M> {
    system: InMemory<M>,
    root: PathBuf,
}

impl<M: Machine> MemoryWriter<M> {
    fn key(&self, path: &Path) -> String {
        key(&self.root.join(path)).into_owned()
    }

    fn change(&self, change: &Change) -> io::Result<()> {
        for path in change.paths() {
            self.system.revalidate(path);
            self.system.revalidate(parent(path));
        }
        self.system
            .machine
            .call(Call::Change(change), |world| world.change(change, self.system.pid))
    }
}

impl<M: Machine> Writer for MemoryWriter<M> {
    fn stat(&self, path: &Path) -> io::Result<Stat> {
        self.system.stat(&self.root.join(path), Symlink::Keep)
    }

    fn create_folder(&self, path: &Path, _: Access) -> io::Result<()> {
        self.change(&Change::MakeFolder(self.key(path)))
    }

    fn create_file(&self, path: &Path, bytes: &[u8], _: Access, _: Durability) -> io::Result<()> {
        self.change(&Change::Create(self.key(path), bytes.into()))
    }

    fn append_lines(&self, path: &Path, lines: &[u8], _: Access, _: Durability) -> io::Result<()> {
        self.change(&Change::Append(self.key(path), lines.into()))
    }

    fn overwrite(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.change(&Change::Overwrite(self.key(path), bytes.into()))
    }

    fn rename(&self, from: &Path, to: &Path, existing: Existing) -> io::Result<()> {
        if existing == Existing::Refuse && self.system.cache.is_some() {
            return Err(ErrorKind::InvalidInput.into());
        }
        self.change(&Change::Rename(self.key(from), self.key(to), existing))
    }

    fn remove(&self, path: &Path, removal: Removal) -> io::Result<()> {
        self.change(&Change::Remove(self.key(path), removal))
    }

    fn restrict_to_readers_of(&self, _: &Path, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn sync_folder(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn size_of_tree(&self, _: &Path) -> u64 {
        0
    }

    fn open_lock(&self, file: Option<&Path>) -> io::Result<Box<dyn FileLock>> {
        if let Some(file) = file.filter(|file| self.stat(file).is_err()) {
            self.append_lines(file, b"", Access::Usual, Durability::Cached)?;
        }
        self.open_foreign_lock(file.unwrap_or(Path::new("")))
    }

    fn open_foreign_lock(&self, path: &Path) -> io::Result<Box<dyn FileLock>> {
        Ok(Box::new(MemoryLock { system: self.system.clone(), path: self.key(path) }))
    }
}

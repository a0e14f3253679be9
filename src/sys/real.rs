//! The `System` implementation for the real machine.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use fs4::FileExt;

use super::deadline::{self, Reach, guarded};
use super::folder_handle::FolderHandle;
use super::folders::open_without_waiting;
use super::system::ReadStart;
use super::watch::{self, FolderWatch};
use super::{
    DiskSpace, Entry, FileKind, Host, Init, KernelLock, Listing, Outside, ProcessIdentity,
    ProcessTable, Scan, Stat, Symlink, System, View, Writer, disk, folders, git_index, interrupt,
    kernel_lock, mounts, scan,
};
use crate::base::{Error, Unreadable};

pub struct RealSystem;

pub fn real() -> &'static dyn System {
    &RealSystem
}

impl System for RealSystem {
    fn now(&self) -> SystemTime {
        SystemTime::now()
    }

    fn monotonic(&self) -> Duration {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed()
    }

    fn sleep(&self, duration: Duration) -> Result<(), Error> {
        interrupt::sleep(duration)
    }

    fn host(&self) -> Host {
        scan::host()
    }

    fn processes(&self, wanted: Scan) -> ProcessTable {
        scan::processes(wanted)
    }

    fn has_process(&self, pid: u32) -> bool {
        super::pid::exists(pid)
    }

    fn identity(&self, pid: u32) -> ProcessIdentity {
        super::proc::identity(pid)
    }

    fn view(&self, pid: u32) -> View {
        mounts::view(pid)
    }

    fn variable(&self, pid: u32, name: &str) -> Option<OsString> {
        scan::variable(pid, name)
    }

    fn program(&self, pid: u32) -> Option<PathBuf> {
        scan::program(pid)
    }

    fn init(&self) -> Option<Init> {
        super::proc::init()
    }

    fn is_tracked_by_git(&self, path: &Path) -> Result<bool, Unreadable> {
        git_index::is_tracked(self, path)
    }

    fn open_files(&self, pid: u32) -> Option<Vec<PathBuf>> {
        scan::open_files(pid)
    }

    fn writes_to(&self, pid: u32, file: &Path) -> bool {
        scan::writes_to(pid, file)
    }

    fn stat(&self, path: &Path, symlink: Symlink) -> io::Result<Stat> {
        match symlink {
            Symlink::Follow => guarded(path, Reach::File, |path| fs::metadata(path)),
            Symlink::Keep => guarded(path, Reach::Entry, |path| fs::symlink_metadata(path)),
        }
        .map(Stat::from)
    }

    fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        guarded(path, Reach::Entry, |path| fs::read_link(path))
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        guarded(path, Reach::Folder, Path::canonicalize)
    }

    fn list(&self, folder: &Path, wanted: &dyn Fn(&OsStr) -> bool) -> io::Result<Listing> {
        if !deadline::may_hang(folder, Reach::Folder) {
            return folders::list(folder, wanted);
        }
        let all = guarded(folder, Reach::Folder, |folder| folders::list(folder, &|_| true))?;
        Ok(all.iter().filter(|entry| wanted(entry.name)).collect())
    }

    fn list_unlinked(&self, folder: &Path, wanted: &dyn Fn(&OsStr) -> bool) -> io::Result<Listing> {
        if deadline::may_hang(folder, Reach::Entry) {
            self.list(folder, wanted)
        } else {
            folders::list(folder, wanted)
        }
    }

    fn list_first(&self, folder: &Path, most: usize) -> io::Result<Listing> {
        guarded(folder, Reach::Folder, move |folder| {
            let mut listing = Listing::default();
            for entry in fs::read_dir(folder)?.take(most) {
                let entry = entry?;
                let kind = entry.file_type()?;
                listing.push(Entry {
                    name: &entry.file_name(),
                    kind: FileKind::of(kind.is_file(), kind.is_dir(), kind.is_symlink()),
                });
            }
            Ok(listing)
        })
    }

    fn seems_large(&self, folder: &Path) -> bool {
        // Most filesystems give a folder a size of 20 to 60 bytes for each entry.
        self.stat(folder, Symlink::Follow).is_ok_and(|stat| stat.size > 128 << 10)
    }

    fn watch(&self, folder: &Path) -> Option<Box<dyn FolderWatch>> {
        guarded(folder, Reach::Folder, |folder| Ok(watch::start(folder))).ok()?
    }

    fn reader(&self, folder: &Path) -> Option<ReadStart> {
        let folder =
            self.resolve(folder).ok().filter(|folder| !deadline::may_hang(folder, Reach::Entry))?;
        folders::reader(&folder)
    }

    fn read(&self, path: &Path, offset: u64, most: u64) -> io::Result<(Vec<u8>, Stat)> {
        guarded(path, Reach::File, move |path| {
            if deadline::may_hang(path, Reach::Entry) {
                deadline::refresh_name(path);
            }
            read(path, offset, most)
        })
    }

    fn read_start(&self, path: &Path, most: u64) -> io::Result<Vec<u8>> {
        guarded(path, Reach::Entry, move |path| read_start(path, most))
    }

    fn disk_space(&self, folder: &Path) -> io::Result<DiskSpace> {
        guarded(folder, Reach::Folder, disk::disk_space)
    }

    fn shared_filesystem(&self, path: &Path) -> Option<String> {
        guarded(path, Reach::Folder, disk::network_kind).unwrap_or_else(|error| {
            // If the type is unknown, assume that the filesystem is shared.
            (error.kind() == io::ErrorKind::TimedOut || self.stat(path, Symlink::Follow).is_ok())
                .then(|| format!("a filesystem of unknown kind ({error})"))
        })
    }

    fn is_locked(&self, path: &Path) -> bool {
        let held = guarded(path, Reach::File, |path| {
            Ok(FileExt::try_lock_shared(&open_without_waiting(path)?).is_err())
        });
        // Windows cannot open a folder, and so no doctor has locked one.
        held.unwrap_or_else(|error| cfg!(unix) && error.kind() != ErrorKind::NotFound)
    }

    fn kernel_lock(&self, path: &Path, openers: &[u32]) -> io::Result<Option<KernelLock>> {
        let openers = openers.to_vec();
        guarded(path, Reach::File, move |path| kernel_lock::find(path, &openers))
    }

    fn is_unresponsive(&self, folder: &Path) -> bool {
        deadline::hangs_near(folder)
    }

    fn writer(&self, root: &Path, outside: Option<Outside<'_>>) -> io::Result<Box<dyn Writer>> {
        Ok(Box::new(FolderHandle::open(root, outside)?))
    }
}

fn read(path: &Path, offset: u64, most: u64) -> io::Result<(Vec<u8>, Stat)> {
    let mut file = open_without_waiting(path)?;
    let stat = Stat::from(file.metadata()?);
    let mut bytes = Vec::new();
    if stat.stamp.kind == FileKind::File {
        if offset > 0 {
            file.seek(SeekFrom::Start(offset))?;
        }
        bytes.reserve(stat.size.saturating_sub(offset).min(most) as usize + 1);
        file.take(most).read_to_end(&mut bytes)?;
    }
    Ok((bytes, stat))
}

fn read_start(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(most as usize);
    open_without_waiting(path)?.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

//! Lists a folder and reads its small files with as few system calls as possible.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::Path;

use super::system::ReadStart;
use super::{Entry, FileKind, Listing};

#[cfg(target_os = "linux")]
pub(super) fn list(folder: &Path, wanted: &dyn Fn(&OsStr) -> bool) -> io::Result<Listing> {
    use std::os::unix::ffi::OsStrExt;

    use rustix::fs::{AtFlags, FileType, RawDir, statat};

    let handle = open(folder)?;
    let mut buffer = [std::mem::MaybeUninit::uninit(); 32 << 10];
    let mut entries = RawDir::new(&handle, &mut buffer);
    let mut found = Listing::default();
    while let Some(entry) = entries.next() {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name == "." || name == ".." || !wanted(name) {
            continue;
        }
        let kind = match entry.file_type() {
            FileType::Unknown => match statat(&handle, name, AtFlags::SYMLINK_NOFOLLOW) {
                // The entry was moved or removed after it was listed.
                Err(rustix::io::Errno::NOENT) => continue,
                stat => FileType::from_raw_mode(stat?.st_mode),
            },
            kind => kind,
        };
        found.push(Entry {
            name,
            kind: FileKind::of(kind.is_file(), kind.is_dir(), kind.is_symlink()),
        });
    }
    Ok(found)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn list(folder: &Path, wanted: &dyn Fn(&OsStr) -> bool) -> io::Result<Listing> {
    let mut found = Listing::default();
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        let name = &entry.file_name();
        match wanted(name).then(|| entry.file_type()) {
            Some(Ok(kind)) => found.push(Entry {
                name,
                kind: FileKind::of(kind.is_file(), kind.is_dir(), kind.is_symlink()),
            }),
            Some(Err(error)) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(found)
}

#[cfg(unix)]
fn open(folder: &Path) -> io::Result<std::os::fd::OwnedFd> {
    use rustix::fs::{Mode, OFlags};
    Ok(rustix::fs::open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?)
}

/// Only for local folders, where a short read always means end of file.
#[cfg(unix)]
pub(super) fn reader(folder: &Path) -> Option<ReadStart> {
    use rustix::fs::{Mode, OFlags, openat};

    let handle = open(folder).ok()?;
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Some(Box::new(move |name, buffer| {
        Ok(rustix::io::read(openat(&handle, name, flags, Mode::empty())?, buffer)?)
    }))
}

#[cfg(not(unix))]
pub(super) fn reader(_: &Path) -> Option<ReadStart> {
    None
}

/// Opens with O_NONBLOCK, so that a FIFO cannot block the call.
pub(super) fn open_without_waiting(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, nix::libc::O_NONBLOCK);
    options.read(true).open(path)
}

//! Reading that is bounded, and that no FIFO or device can hang.

use std::ffi::OsString;
use std::fmt;
use std::fs::{self, File, FileType, Metadata};
use std::io::{self, Read};
use std::path::Path;
use std::time::SystemTime;

use crate::base::{Error, Fact, Invalid, ReadError, text};

pub const MIB: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileKind {
    File,
    Folder,
    Symlink,
    Special,
}

impl From<FileType> for FileKind {
    fn from(kind: FileType) -> Self {
        match (kind.is_file(), kind.is_dir(), kind.is_symlink()) {
            (true, ..) => Self::File,
            (_, true, _) => Self::Folder,
            (.., true) => Self::Symlink,
            _ => Self::Special,
        }
    }
}

impl FileKind {
    pub fn described(self) -> &'static str {
        match self {
            Self::File => "a file",
            Self::Folder => "a folder",
            Self::Symlink => "a symlink",
            Self::Special => "a FIFO, socket or device",
        }
    }
}

/// Tells an entry from a later one of the same name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub kind: FileKind,
    pub inode: u64,
    pub modified: SystemTime,
    /// The ctime, which a rename sets and `touch` cannot backdate.
    pub changed: SystemTime,
}

impl From<&Metadata> for Stamp {
    fn from(metadata: &Metadata) -> Self {
        let modified = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
        #[cfg(unix)]
        let (inode, changed) = {
            use std::os::unix::fs::MetadataExt;
            let seconds = metadata.ctime().max(0) as u64;
            let since_epoch = std::time::Duration::new(seconds, metadata.ctime_nsec() as u32);
            (metadata.ino(), SystemTime::UNIX_EPOCH + since_epoch)
        };
        #[cfg(not(unix))]
        let (inode, changed) = (0, metadata.created().unwrap_or(modified).max(modified));
        Self { kind: metadata.file_type().into(), inode, modified, changed }
    }
}

/// The entry itself, and not what a symlink points to.
pub fn stamp(path: &Path) -> Fact<Stamp> {
    Fact::from(fs::symlink_metadata(path)).map(|metadata| Stamp::from(&metadata))
}

pub fn exists(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok()
}

/// A symlink to nothing is damage, and not an absent file.
fn following<T>(path: &Path, result: io::Result<T>) -> Fact<T> {
    match Fact::from(result) {
        Fact::Absent if path.is_symlink() => Fact::Unreadable(ReadError::DanglingSymlink),
        fact => fact,
    }
}

fn open_without_waiting(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, nix::libc::O_NONBLOCK);
    options.read(true).open(path)
}

/// Opens a regular file, also through a symlink.
pub fn open(path: &Path) -> Fact<(File, Metadata)> {
    let regular = |metadata: Metadata| match FileKind::from(metadata.file_type()) {
        FileKind::File => Ok(metadata),
        other => Err(ReadError::NotAFile(other.described())),
    };
    // The first look keeps devices closed; the second catches a swap in between.
    following(path, fs::metadata(path)).and_then(regular).and_then(|_| {
        let file = open_without_waiting(path)?;
        let metadata = file.metadata()?;
        Ok((file, regular(metadata)?))
    })
}

pub fn stamped_bytes(path: &Path, limit: u64) -> Fact<(Vec<u8>, Stamp)> {
    open(path).and_then(|(file, metadata)| {
        let mut bytes = Vec::new();
        if metadata.len() <= limit {
            bytes.reserve(metadata.len() as usize + 1);
            let read = file.take(limit + 1).read_to_end(&mut bytes);
            read?;
        }
        if metadata.len().max(bytes.len() as u64) > limit {
            return Err(ReadError::TooLarge(limit));
        }
        Ok((bytes, Stamp::from(&metadata)))
    })
}

pub fn bytes(path: &Path, limit: u64) -> Fact<Vec<u8>> {
    stamped_bytes(path, limit).map(|(bytes, _)| bytes)
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub name: OsString,
    pub kind: FileKind,
}

impl Entry {
    /// As `bytes`, but a small file that the listing showed as regular is read with no `stat`.
    pub fn bytes(&self, folder: &Path, limit: u64) -> Fact<Vec<u8>> {
        const SMALL: usize = 8 << 10;
        let path = folder.join(&self.name);
        if self.kind == FileKind::File {
            let mut content = Vec::with_capacity(SMALL);
            let read = open_without_waiting(&path)
                .and_then(|file| file.take(SMALL as u64).read_to_end(&mut content));
            if read.is_ok_and(|length| length < SMALL) {
                return Fact::Present(content);
            }
        }
        bytes(&path, limit)
    }
}

/// The wanted entries of a folder, sorted by name.
pub fn entries(folder: &Path, wanted: impl Fn(&std::ffi::OsStr) -> bool) -> Fact<Vec<Entry>> {
    following(folder, fs::read_dir(folder)).and_then(|listing| {
        let mut found = Vec::new();
        for entry in listing {
            let entry = entry?;
            let name = entry.file_name();
            if !wanted(&name) {
                continue;
            }
            match Fact::from(entry.file_type().map(FileKind::from)) {
                Fact::Present(kind) => found.push(Entry { name, kind }),
                Fact::Absent => {}
                Fact::Unreadable(cause) => return Err(cause),
            }
        }
        Ok(sorted(&found))
    })
}

/// A long listing lies in memory in no order, and then most of the time goes into cache misses.
/// So it is sorted by the names' first bytes, and copied for later passes to read straight through.
fn sorted(entries: &[Entry]) -> Vec<Entry> {
    let keyed = entries.iter().map(|entry| {
        let mut start = [0; 8];
        start
            .iter_mut()
            .zip(entry.name.as_encoded_bytes())
            .for_each(|(place, byte)| *place = *byte);
        (u64::from_be_bytes(start), entry)
    });
    let mut keyed: Vec<(u64, &Entry)> = keyed.collect();
    keyed.sort_unstable();
    keyed.into_iter().map(|(_, entry)| entry.clone()).collect()
}

/// Whether a symlink takes `inside`, a path from the canonical `root`, out of it or to nothing.
pub fn is_linked_outside(root: &Path, inside: &Path) -> bool {
    let on_the_way = inside.ancestors().filter(|part| !part.as_os_str().is_empty());
    let mut links = on_the_way.map(|part| root.join(part)).filter(|part| part.is_symlink());
    links.any(|link| !link.canonicalize().is_ok_and(|target| target.starts_with(root)))
}

/// Reads a file that the operator named, in any encoding. An error is exit 4, and names the file.
pub fn named_file<T>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, Invalid>,
) -> Result<T, Error> {
    let refuse =
        |cause: &dyn fmt::Display| Error::Usage(format!("{}: {cause}", text::of_path(path)));
    let content = bytes(path, LARGEST_NAMED_FILE).required().map_err(|cause| refuse(&cause))?;
    match text::decode(&content) {
        text if text.trim().is_empty() => Err(refuse(&ReadError::Empty)),
        text => parse(&text).map_err(|fault| refuse(&fault)),
    }
}

const LARGEST_NAMED_FILE: u64 = MIB;

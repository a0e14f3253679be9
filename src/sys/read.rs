//! Reads with size limits that never block on a FIFO or device.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::system::ReadStart;
use super::{
    Entry, FileId, FileKind, Listing, Process, ProcessIdentity, ProcessTable, Stamp, Stat, Symlink,
    System,
};
use crate::base::{Fact, ReadError};

pub const MIB: u64 = 1 << 20;

impl dyn System + '_ {
    /// Does not follow a symlink.
    pub fn stamp(&self, path: &Path) -> Fact<Stamp> {
        Fact::from(self.stat(path, Symlink::Keep)).map(|stat| stat.stamp)
    }

    pub fn exists(&self, path: &Path) -> bool {
        self.stat(path, Symlink::Keep).is_ok()
    }

    pub fn is_symlink(&self, path: &Path) -> bool {
        self.stat(path, Symlink::Keep).is_ok_and(|stat| stat.stamp.kind == FileKind::Symlink)
    }

    /// Follows symlinks.
    pub fn is(&self, kind: FileKind, path: &Path) -> bool {
        self.stat(path, Symlink::Follow).is_ok_and(|stat| stat.stamp.kind == kind)
    }

    /// Converts the result of a call that follows symlinks.
    /// A dangling symlink is unreadable, not absent.
    pub fn following<T>(&self, path: &Path, result: io::Result<T>) -> Fact<T> {
        match Fact::from(result) {
            Fact::Absent if self.is_symlink(path) => Fact::Unreadable(ReadError::DanglingSymlink),
            fact => fact,
        }
    }

    /// Fails for anything but a regular file, or a symlink to one.
    pub fn regular_file(&self, path: &Path) -> Fact<Stat> {
        self.following(path, self.stat(path, Symlink::Follow)).and_then(regular)
    }

    pub fn bytes_and_stat(&self, path: &Path, limit: u64) -> Fact<(Vec<u8>, Stat)> {
        // The first stat avoids opening a device; the second catches a file swapped in since.
        self.regular_file(path).and_then(|before| {
            let most = if before.size > limit { 0 } else { limit + 1 };
            let (bytes, stat) = self.read(path, 0, most)?;
            if before.size.max(bytes.len() as u64) > limit {
                return Err(ReadError::TooLarge(limit));
            }
            Ok((bytes, regular(stat)?))
        })
    }

    pub fn bytes(&self, path: &Path, limit: u64) -> Fact<Vec<u8>> {
        self.bytes_and_stat(path, limit).map(|(bytes, _)| bytes)
    }

    /// Reads a byte range. Fails if the file no longer has this `id`, or is too short.
    pub fn part(&self, path: &Path, id: FileId, range: Range<u64>) -> Result<Vec<u8>, ReadError> {
        let length = range.end - range.start;
        let (bytes, file) = self.read(path, range.start, length)?;
        if file.stamp.id != id || (bytes.len() as u64) < length {
            return Err(ReadError::content("it was replaced while it was read"));
        }
        Ok(bytes)
    }

    /// Cached in `table`, which must contain `process`.
    pub fn identity_in<'t>(
        &self,
        table: &'t ProcessTable,
        process: &Process,
    ) -> &'t ProcessIdentity {
        table.details[&process.pid].identity.get_or_init(|| self.identity(process.pid))
    }

    /// Cached in `table`, which must contain `process`. None if the open files are hidden.
    pub fn open_files_in<'t>(
        &self,
        table: &'t ProcessTable,
        process: &Process,
    ) -> Option<&'t [PathBuf]> {
        table.details[&process.pid]
            .open_files
            .get_or_init(|| self.open_files(process.pid))
            .as_deref()
    }

    /// A faster reader for many files in one folder.
    pub fn files_in<'a>(&'a self, folder: &'a Path) -> Files<'a> {
        Files { system: self, folder, reader: OnceLock::new() }
    }

    /// The wanted entries of a folder, sorted by name.
    pub fn entries(&self, folder: &Path, wanted: impl Fn(&OsStr) -> bool) -> Fact<Listing> {
        self.following(folder, self.list(folder, &wanted)).map(Listing::sorted)
    }

    /// Whether the path `inside`, relative to the canonical `root`, crosses a symlink that dangles
    /// or leaves `root`.
    pub fn is_linked_outside(&self, root: &Path, inside: &Path) -> bool {
        let on_the_way = inside.ancestors().filter(|part| !part.as_os_str().is_empty());
        let mut links = on_the_way.map(|part| root.join(part)).filter(|part| self.is_symlink(part));
        links.any(|link| !self.resolve(&link).is_ok_and(|target| target.starts_with(root)))
    }
}

pub struct Files<'a> {
    system: &'a dyn System,
    folder: &'a Path,
    reader: OnceLock<Option<ReadStart>>,
}

impl Files<'_> {
    /// Like `bytes`, but skips the `stat` for a small file that the listing showed as regular.
    pub fn with_bytes<T>(
        &self,
        entry: Entry<'_>,
        limit: u64,
        take: impl FnOnce(Fact<&[u8]>) -> T,
    ) -> T {
        let mut buffer = [0; 8 << 10];
        let start =
            (entry.kind == FileKind::File).then(|| self.read_start(entry.name, &mut buffer));
        if let Some(whole) = start.and_then(Result::ok).filter(|length| *length < buffer.len()) {
            return take(Fact::Present(&buffer[..whole]));
        }
        match self.system.bytes(&self.folder.join(entry.name), limit) {
            Fact::Present(bytes) => take(Fact::Present(&bytes)),
            other => take(other.map(|_| &[][..])),
        }
    }

    fn read_start(&self, name: &OsStr, buffer: &mut [u8]) -> io::Result<usize> {
        match self.reader.get_or_init(|| self.system.reader(self.folder)) {
            Some(read) => read(name, buffer),
            None => self
                .system
                .read_start(&self.folder.join(name), buffer.len() as u64)?
                .as_slice()
                .read(buffer),
        }
    }
}

fn regular(stat: Stat) -> Result<Stat, ReadError> {
    match stat.stamp.kind {
        FileKind::File => Ok(stat),
        other => Err(ReadError::NotAFile(other.described())),
    }
}

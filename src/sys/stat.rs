//! File metadata.

use std::fs;
use std::time::{Duration, SystemTime};

use crate::base::time;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileKind {
    File,
    Folder,
    Symlink,
    Special,
}

impl FileKind {
    pub(super) fn of(is_file: bool, is_folder: bool, is_symlink: bool) -> Self {
        match (is_file, is_folder, is_symlink) {
            (true, ..) => Self::File,
            (_, true, _) => Self::Folder,
            (.., true) => Self::Symlink,
            _ => Self::Special,
        }
    }

    pub fn described(self) -> &'static str {
        match self {
            Self::File => "a file",
            Self::Folder => "a folder",
            Self::Symlink => "a symlink",
            Self::Special => "a FIFO, socket or device",
        }
    }
}

/// Identifies a file or folder across mounts and containers. All zero on Windows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

/// Distinguishes an entry from a later one with the same name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub kind: FileKind,
    pub id: FileId,
    pub modified: SystemTime,
    /// The ctime, which a rename sets and `touch` cannot backdate.
    pub changed: SystemTime,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ownership {
    pub user: u32,
    pub group: u32,
    pub mode: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stat {
    pub stamp: Stamp,
    pub size: u64,
    pub accessed: Option<SystemTime>,
    /// The birth time, which not every filesystem records.
    pub born: Option<SystemTime>,
    /// None on Windows.
    pub ownership: Option<Ownership>,
}

impl Stamp {
    /// When the entry was moved into its folder, or last written if that is later.
    ///
    /// A move keeps the mtime and sets the ctime.
    /// So does `chown`, but only a move also updates the folder's mtime.
    pub fn arrived(
        &self,
        born: Option<SystemTime>,
        folder_modified: Option<SystemTime>,
    ) -> SystemTime {
        const COPYING_TIME: Duration = Duration::from_secs(60);
        let moved = folder_modified.map_or(self.changed, |folder| folder.min(self.changed));
        // The mtime was backdated, as by `touch -d` or `cp -a`, and the entry has not moved since.
        let is_backdated =
            born.is_some_and(|born| self.modified < born && time::age(born, moved) < COPYING_TIME);
        if is_backdated { self.modified } else { moved.max(self.modified) }
    }
}

impl Stat {
    /// Whether the mode grants any access to the group or to others.
    #[cfg(feature = "network")]
    pub fn is_open_to_others(&self) -> bool {
        self.ownership.is_some_and(|ownership| ownership.mode & 0o077 != 0)
    }

    pub fn user(&self) -> Option<u32> {
        self.ownership.map(|ownership| ownership.user)
    }
}

impl From<fs::Metadata> for Stat {
    fn from(metadata: fs::Metadata) -> Self {
        cap_std::fs::Metadata::from_just_metadata(metadata).into()
    }
}

impl From<cap_std::fs::Metadata> for Stat {
    fn from(metadata: cap_std::fs::Metadata) -> Self {
        let modified = metadata.modified().map_or(SystemTime::UNIX_EPOCH, |time| time.into_std());
        #[cfg(unix)]
        let (id, changed, ownership) = {
            use cap_std::fs::MetadataExt;
            let seconds = metadata.ctime().max(0) as u64;
            let since_epoch = std::time::Duration::new(seconds, metadata.ctime_nsec() as u32);
            let ownership = Ownership {
                user: metadata.uid(),
                group: metadata.gid(),
                mode: metadata.mode() & 0o7777,
            };
            (
                FileId { device: metadata.dev(), inode: metadata.ino() },
                SystemTime::UNIX_EPOCH + since_epoch,
                Some(ownership),
            )
        };
        #[cfg(not(unix))]
        let (id, changed, ownership) = (
            FileId::default(),
            metadata.created().map_or(modified, |time| time.into_std()).max(modified),
            None,
        );
        let kind = FileKind::of(metadata.is_file(), metadata.is_dir(), metadata.is_symlink());
        Self {
            stamp: Stamp { kind, id, modified, changed },
            size: metadata.len(),
            accessed: metadata.accessed().ok().map(|time| time.into_std()),
            born: metadata.created().ok().map(|time| time.into_std()),
            ownership,
        }
    }
}

#[test]
fn an_entry_arrives_with_its_move_unless_it_was_made_old_on_purpose() {
    let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
    for (what, born, modified, changed, folder, expected) in [
        ("moved", Some(100), 100, 5000, 5000, 5000),
        ("moved at once", Some(100), 100, 110, 110, 110),
        ("moved, and another after it", Some(100), 100, 5000, 6000, 5000),
        ("moved, and given to another user", Some(100), 100, 9000, 5000, 5000),
        ("moved, and written to", Some(100), 7000, 7000, 5000, 7000),
        ("copied with its times", Some(5000), 100, 5001, 5001, 100),
        ("copied with its times, and moved later", Some(5000), 100, 5061, 5061, 5061),
        ("moved where there is no birth time", None, 100, 5000, 5000, 5000),
    ] {
        let stamp = Stamp {
            kind: FileKind::File,
            id: FileId::default(),
            modified: at(modified),
            changed: at(changed),
        };
        assert_eq!(stamp.arrived(born.map(at), Some(at(folder))), at(expected), "{what}");
    }
}

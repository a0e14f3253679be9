//! What the system says of a file.

use std::fs;
use std::time::SystemTime;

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

/// Names a file or folder through any mount and in any container. All zero on Windows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

/// Tells an entry from a later one of the same name.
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
    /// None on Windows.
    pub ownership: Option<Ownership>,
}

impl Stat {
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
            ownership,
        }
    }
}

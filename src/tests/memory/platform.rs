//! What each operating system tells a doctor, and what it keeps from it.

use std::sync::{Arc, LazyLock};

use crate::sys::{FileId, Host, Mounts, Process, Stamp, Stat};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Platform {
    #[default]
    Linux,
    MacOs,
    Windows,
}

impl Platform {
    pub const ALL: [Self; 3] = [Self::Linux, Self::MacOs, Self::Windows];

    /// Start ticks, pid namespaces, pid 1, and the mounts of other processes.
    pub fn has_proc(self) -> bool {
        self == Self::Linux
    }

    /// Open files and kernel locks.
    pub fn is_unix(self) -> bool {
        self != Self::Windows
    }

    pub fn host(self, linux: Host) -> Host {
        let other =
            Host { boot_id: None, pid_namespace: None, shows_all_commands: false, ..linux.clone() };
        match self {
            Self::Linux => linux,
            Self::MacOs => {
                Host { machine_id: Some("this-mac".to_owned()), highest_pid: 99_999, ..other }
            }
            Self::Windows => Host { doctor_user: None, highest_pid: 1 << 26, ..other },
        }
    }

    pub fn process(self, linux: Process) -> Process {
        Process {
            is_on_cpu: linux.is_on_cpu && self.has_proc(),
            is_suspended: linux.is_suspended && self.is_unix(),
            ..linux
        }
    }

    /// Windows has no ctime, inode or owner.
    pub fn stat(self, unix: Stat) -> Stat {
        if self.is_unix() {
            return unix;
        }
        let stamp = Stamp { id: FileId::default(), changed: unix.stamp.modified, ..unix.stamp };
        Stat { stamp, ownership: None, ..unix }
    }

    /// A disk, and a share at `/net`.
    pub fn mounts(self) -> Arc<Mounts> {
        static OF_EACH: LazyLock<[Arc<Mounts>; 3]> = LazyLock::new(|| {
            let linux = b"1 0 8:1 / / rw - ext4 disk rw\n2 1 0:9 / /net rw - nfs4 server rw";
            let macos = [("/", "apfs"), ("/System/Volumes/Data/net", "smbfs")];
            let macos = macos.map(|(point, kind)| (point.into(), kind.to_owned()));
            [Mounts::parse(linux), Mounts::of_macos(macos), Mounts::default()].map(Arc::new)
        });
        OF_EACH[self as usize].clone()
    }
}

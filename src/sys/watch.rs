//! Reports changed entries of a folder, on filesystems where the kernel sees every change.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

pub trait FolderWatch: Send {
    /// The names created, moved, removed or modified since the last call.
    /// None if events were lost, after which the watch is useless.
    fn changed_names(&mut self) -> Option<BTreeSet<OsString>>;
}

#[cfg(not(target_os = "linux"))]
pub(super) fn start(_: &Path) -> Option<Box<dyn FolderWatch>> {
    None
}

#[cfg(target_os = "linux")]
pub(super) fn start(folder: &Path) -> Option<Box<dyn FolderWatch>> {
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;

    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

    struct Inotify(OwnedFd);

    impl FolderWatch for Inotify {
        fn changed_names(&mut self) -> Option<BTreeSet<OsString>> {
            let mut buffer = [std::mem::MaybeUninit::uninit(); 16 << 10];
            let mut names = BTreeSet::new();
            let mut events = inotify::Reader::new(&self.0, &mut buffer);
            // Bounded, so that a busy writer cannot keep the loop running forever.
            for _ in 0..1 << 16 {
                match events.next() {
                    Err(rustix::io::Errno::WOULDBLOCK) => return Some(names),
                    // An event with no name is an overflow, or is about the folder itself.
                    event => names.insert(
                        std::ffi::OsStr::from_bytes(event.ok()?.file_name()?.to_bytes()).to_owned(),
                    ),
                };
            }
            None
        }
    }

    // ext4, XFS, Btrfs, tmpfs, ZFS, F2FS and overlayfs. Others may be changed by another machine.
    const LOCAL: [u32; 7] =
        [0xEF53, 0x5846_5342, 0x9123_683E, 0x0102_1994, 0x2FC1_2FC1, 0xF2F5_2010, 0x794C_7630];
    LOCAL
        .contains(&(nix::sys::statfs::statfs(folder).ok()?.filesystem_type().0 as u32))
        .then_some(())?;
    let handle = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok()?;
    let entry_events = WatchFlags::CREATE
        | WatchFlags::DELETE
        | WatchFlags::MOVE
        | WatchFlags::MODIFY
        | WatchFlags::ATTRIB;
    inotify::add_watch(
        &handle,
        folder,
        entry_events | WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF,
    )
    .ok()?;
    Some(Box::new(Inotify(handle)))
}

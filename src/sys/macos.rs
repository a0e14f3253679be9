//! What macOS tells about open files, mounts and the machine.

use std::hash::Hasher;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use proc_pidinfo::{
    Pid, ProcFDInfo, ProcFDType, VnodeFdInfoWithPath, proc_pidfdinfo, proc_pidinfo_list,
};

use super::names::without_data_volume;

/// `FWRITE` in the flags of an open file.
const IS_WRITABLE: u32 = 2;

/// Each with whether it is open for writing. None if they are hidden.
fn descriptors(pid: u32) -> Option<Vec<(PathBuf, bool)>> {
    // The list of another user's process is empty, with no error.
    let all = proc_pidinfo_list::<ProcFDInfo>(Pid(pid)).ok()?;
    if all.is_empty() {
        return (!super::pid::exists(pid)).then(Vec::new);
    }
    let mut files = Vec::new();
    for descriptor in all.iter().filter(|one| matches!(one.fd_type(), Ok(ProcFDType::VNODE))) {
        match proc_pidfdinfo::<VnodeFdInfoWithPath>(Pid(pid), descriptor.proc_fd).ok()? {
            Some(file) => files.push((
                without_data_volume(file.path().ok()?),
                file.pfi.fi_openflags & IS_WRITABLE != 0,
            )),
            // It was closed or revoked meanwhile, or the process has ended.
            None if matches!(Errno::last(), Errno::EBADF | Errno::ENOENT | Errno::ESRCH) => {}
            None => return None,
        }
    }
    Some(files)
}

pub(super) fn open_files(pid: u32) -> Option<Vec<PathBuf>> {
    Some(descriptors(pid)?.into_iter().map(|(path, _)| path).collect())
}

pub(super) fn writes_to(pid: u32, file: &Path) -> bool {
    descriptors(pid).is_none_or(|files| files.contains(&(file.to_owned(), true)))
}

/// The mount point and the type of each filesystem. They come from the kernel's cache, so no share can block this.
pub(super) fn mounts() -> Vec<(PathBuf, String)> {
    let mounts = mountpoints::mountinfos().unwrap_or_default().into_iter();
    mounts.map(|mount| (mount.path, mount.format.unwrap_or_default())).collect()
}

/// A hash of the hardware's UUID, since it is stored in runs that others read.
pub(super) fn machine_id() -> Option<String> {
    let mut hash = fnv::FnvHasher::default();
    hash.write(machine_uid::get().ok()?.as_bytes());
    Some(format!("{:016x}", hash.finish()))
}

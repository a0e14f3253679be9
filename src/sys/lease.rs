//! Linux's write leases, which show for certain that no other process has a file open.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::libc::{self, c_int};

use super::{FileId, Lease, Stat};

/// The libc crate lacks it. It is 10 on every architecture that Rust supports.
const F_SETSIG: c_int = 10;

struct WriteLease(File);

fn fcntl(file: &File, command: c_int, argument: c_int) -> Result<c_int, Errno> {
    // SAFETY: the descriptor is open, and each command used here takes an integer or nothing.
    Errno::result(unsafe { libc::fcntl(file.as_raw_fd(), command, argument) })
}

pub(super) fn take(file: File) -> io::Result<Option<Box<dyn Lease>>> {
    // The usual signal for a broken lease, SIGIO, would end this process. SIGURG is ignored.
    fcntl(&file, F_SETSIG, libc::SIGURG)?;
    match fcntl(&file, libc::F_SETLEASE, libc::F_WRLCK) {
        Ok(_) => Ok(Some(Box::new(WriteLease(file)))),
        Err(Errno::EAGAIN) => Ok(None),
        Err(errno) => Err(errno.into()),
    }
}

impl Lease for WriteLease {
    fn id(&self) -> io::Result<FileId> {
        Ok(Stat::from(self.0.metadata()?).stamp.id)
    }

    fn has_content(&mut self, bytes: &[u8]) -> io::Result<bool> {
        let mut content = Vec::with_capacity(bytes.len() + 1);
        (&self.0).take(bytes.len() as u64 + 1).read_to_end(&mut content)?;
        Ok(content == bytes)
    }

    fn is_awaited(&self) -> bool {
        fcntl(&self.0, libc::F_GETLEASE, 0) != Ok(libc::F_WRLCK)
    }
}

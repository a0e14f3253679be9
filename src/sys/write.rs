//! Writing of the doctor's own records that a crash cannot leave half done.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use super::{FileKind, real};

/// The start of the name of each file that is still being written.
pub const DRAFT_PREFIX: &str = ".draft-";

/// Makes the entries of a folder durable.
fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(windows) {
        return Ok(());
    }
    match File::open(folder)?.sync_all() {
        // Some network filesystems cannot sync a folder.
        Err(error) if is_unsupported(&error) => Ok(()),
        result => result,
    }
}

pub fn is_unsupported(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::InvalidInput)
}

/// New content that is on disk in full, and takes its place in one step.
pub struct Draft(NamedTempFile);

impl Draft {
    /// Its mode is 600.
    pub fn new(folder: &Path, bytes: &[u8]) -> io::Result<Self> {
        let mut draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(folder)?;
        draft.as_file_mut().write_all(bytes)?;
        draft.as_file().sync_all()?;
        Ok(Self(draft))
    }

    /// Lets in those who may read and write its folder.
    pub fn shared_like_folder(self) -> io::Result<Self> {
        #[cfg(unix)]
        if let Some(folder) = self.0.path().parent() {
            use std::os::unix::fs::PermissionsExt;
            let mode = folder.metadata()?.permissions().mode() & 0o666;
            self.0.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
        }
        adopt(self.0.path());
        Ok(self)
    }

    pub fn replace(self, target: &Path) -> io::Result<()> {
        self.0.persist(target).map_err(|failure| failure.error)?;
        target.parent().map_or(Ok(()), sync_folder)
    }
}

#[cfg(unix)]
fn copy_owner(like: &Metadata, path: &Path) -> io::Result<()> {
    use std::os::unix::fs::MetadataExt;
    let current = fs::symlink_metadata(path)?;
    if (current.uid(), current.gid()) == (like.uid(), like.gid()) {
        return Ok(());
    }
    std::os::unix::fs::lchown(path, Some(like.uid()), Some(like.gid()))
}

#[cfg(not(unix))]
fn copy_owner(_: &Metadata, _: &Path) -> io::Result<()> {
    Ok(())
}

/// Gives a new entry to its folder's owner, so that a repair by root locks nobody out.
/// Other users cannot give files away, and need not.
fn adopt(path: &Path) {
    if let Some(Ok(folder)) = path.parent().map(fs::metadata) {
        let _ = copy_owner(&folder, path);
    }
}

/// Makes the folder and those above it, unless they exist.
pub fn ensure_folder(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    folder.parent().map_or(Ok(()), ensure_folder)?;
    match fs::create_dir(folder) {
        Err(_) if folder.is_dir() => Ok(()),
        result => result.map(|()| adopt(folder)),
    }
}

/// Opens a regular file to read and to add to, never through a symlink. It is made if missing, and only
/// its owner may use it. Another user's is moved to `.1`, since a colleague may have been here before.
pub fn open_private(path: &Path) -> io::Result<File> {
    let existing = real().stamp(path);
    if let Some(stamp) = existing.present().filter(|stamp| stamp.kind != FileKind::File) {
        return Err(io::Error::other(format!("it is {}", stamp.kind.described())));
    }
    let mut options = File::options();
    #[cfg(unix)]
    {
        use std::os::unix::fs::OpenOptionsExt;
        options.custom_flags(nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK).mode(0o600);
    }
    let open = || {
        let file = options.clone().read(true).append(true).create(true).open(path)?;
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::mode(&file.metadata()?) & 0o077 != 0 {
            // Some filesystems have no modes.
            let _ = file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600));
        }
        Ok(file)
    };
    let file = open().or_else(|error: io::Error| match error.kind() {
        io::ErrorKind::PermissionDenied if !existing.is_absent() => {
            fs::rename(path, path.with_added_extension("1")).and_then(|()| open())
        }
        _ => Err(error),
    })?;
    if existing.is_absent() {
        adopt(path);
    }
    Ok(file)
}

/// Makes the folder and those above it, for their owner alone.
pub fn ensure_private_folder(folder: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Whether the file's mode gives anything to its group or to others.
#[cfg(all(feature = "network", unix))]
pub fn is_open_to_others(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o077 != 0)
}

#[cfg(all(feature = "network", not(unix)))]
pub fn is_open_to_others(_: &Path) -> bool {
    false
}

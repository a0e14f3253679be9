//! Writes relative to an open folder handle, so that a symlink race cannot escape the folder.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions};
use walkdir::WalkDir;

use super::kernel_lock::BothLocks;
use super::{
    Access, DRAFT_PREFIX, Durability, Existing, FileKind, FileLock, Outside, Removal, Stat, Writer,
    copy, is_unsupported,
};
use crate::base::ReadError;

pub struct FolderHandle {
    root: PathBuf,
    handle: Dir,
    /// The `path` and `place` of the `Outside` folder, if there is one.
    outside: Option<(PathBuf, PathBuf)>,
}

impl FolderHandle {
    pub fn open(root: &Path, outside: Option<Outside<'_>>) -> io::Result<Self> {
        let handle = Dir::open_ambient_dir(root, cap_std::ambient_authority())?;
        let outside = outside.map(|outside| (outside.path.to_owned(), outside.place.to_owned()));
        Ok(Self { root: root.to_owned(), handle, outside })
    }

    /// Opens a folder for the doctor's records, creating it and any missing parents.
    pub fn create(root: &Path, access: Access) -> io::Result<Self> {
        if let Some((parent, name)) = root.parent().zip(root.file_name()).filter(|_| !root.is_dir())
        {
            let parent = if parent.as_os_str().is_empty() { Path::new(".") } else { parent };
            match Self::create(parent, access)?.create_folder(name.as_ref(), access) {
                Err(_) if root.is_dir() => {}
                made => made?,
            }
        }
        Self::open(root, None)
    }

    pub fn subfolder(&self, path: &Path) -> io::Result<Self> {
        Ok(Self { root: self.root.join(path), handle: self.folder(path)?, outside: None })
    }

    /// Atomically creates or replaces a file, and syncs it to disk.
    pub fn replace_file(&self, path: &Path, bytes: &[u8], access: Access) -> io::Result<()> {
        let draft = path.with_file_name(format!("{DRAFT_PREFIX}{:016x}", fastrand::u64(..)));
        let replaced = self
            .create_file(&draft, bytes, access, Durability::Synced)
            .and_then(|()| self.rename(&draft, path, Existing::Replace));
        replaced.inspect_err(|_| drop(self.remove(&draft, Removal::File)))?;
        self.sync_folder(path.parent().unwrap_or(path))
    }

    /// Opens or creates an owner-only file for reading and appending.
    /// A file left by another user is first renamed with the suffix `.1`.
    pub fn open_private(&self, path: &Path) -> io::Result<File> {
        self.open_to_append(path, Access::Private).or_else(|error| match error.kind() {
            ErrorKind::PermissionDenied if self.stat(path).is_ok() => {
                self.rename(path, &path.with_added_extension("1"), Existing::Replace)?;
                self.open_to_append(path, Access::Private)
            }
            _ => Err(error),
        })
    }

    /// Splits a path in the `Outside` folder into that folder's real location and the remainder.
    fn outside<'a>(&self, path: &'a Path) -> Option<(&Path, &'a Path)> {
        let (prefix, location) = self.outside.as_ref()?;
        Some((location, path.strip_prefix(prefix).ok()?))
    }

    fn folder(&self, path: &Path) -> io::Result<Dir> {
        if let Some((location, rest)) = self.outside(path) {
            return Dir::open_ambient_dir(location, cap_std::ambient_authority())?
                .open_dir(Path::new(".").join(rest));
        }
        // cap-std rejects absolute symlinks, even those whose target is inside the root.
        self.handle.open_dir(Path::new(".").join(path)).or_else(|error| {
            let resolved = self.root.join(path).canonicalize().unwrap_or_default();
            match resolved.strip_prefix(&self.root) {
                Ok(inside) if inside != path => self.handle.open_dir(Path::new(".").join(inside)),
                _ => Err(error),
            }
        })
    }

    fn parent_and_name<'a>(&self, path: &'a Path) -> io::Result<(Dir, &'a OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        Ok((self.folder(parent)?, name))
    }

    /// Opens a regular file for reading and appending, without following a symlink.
    fn open_to_append(&self, path: &Path, access: Access) -> io::Result<File> {
        let (parent, name) = self.parent_and_name(path)?;
        let existing = parent.symlink_metadata(name).ok().map(|found| Stat::from(found).stamp.kind);
        if let Some(kind) = existing.filter(|kind| *kind != FileKind::File) {
            return Err(io::Error::other(ReadError::NotAFile(kind.described())));
        }
        let mut options = no_follow_options();
        #[cfg(unix)]
        if matches!(access, Access::Private) {
            cap_std::fs::OpenOptionsExt::mode(&mut options, 0o600);
        }
        let file = parent.open_with(name, options.read(true).append(true).create(true))?.into_std();
        if existing.is_none() || matches!(access, Access::Private) {
            set_owner_and_mode(&file, &parent, access)?;
        }
        Ok(file)
    }
}

impl Writer for FolderHandle {
    fn stat(&self, path: &Path) -> io::Result<Stat> {
        let (parent, name) = self.parent_and_name(path)?;
        parent.symlink_metadata(name).map(Stat::from)
    }

    fn create_folder(&self, path: &Path, access: Access) -> io::Result<()> {
        if let Some((location, _)) =
            self.outside(path).filter(|(_, rest)| rest.as_os_str().is_empty())
        {
            return Self::create(location, Access::Private).map(drop);
        }
        let (parent, name) = self.parent_and_name(path)?;
        parent.create_dir(name)?;
        if cfg!(unix) {
            set_owner_and_mode(&parent.open(name)?.into_std(), &parent, access)?;
        }
        Ok(())
    }

    fn create_file(
        &self,
        path: &Path,
        bytes: &[u8],
        access: Access,
        durability: Durability,
    ) -> io::Result<()> {
        let (parent, name) = self.parent_and_name(path)?;
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        if matches!(access, Access::Like(_) | Access::Private) {
            cap_std::fs::OpenOptionsExt::mode(&mut options, 0o600);
        }
        let mut file = parent.open_with(name, options.write(true).create_new(true))?.into_std();
        file.write_all(bytes)?;
        set_owner_and_mode(&file, &parent, access)?;
        sync_if_needed(&file, durability)
    }

    fn append_lines(
        &self,
        path: &Path,
        lines: &[u8],
        access: Access,
        durability: Durability,
    ) -> io::Result<()> {
        let mut file = self.open_to_append(path, access)?;
        let mut last = [b'\n'];
        if file.metadata()?.len() > 0 {
            file.seek(SeekFrom::End(-1))?;
            file.read_exact(&mut last)?;
        }
        let separator: &[u8] = if last == [b'\n'] { b"" } else { b"\n" };
        file.write_all(&[separator, lines].concat())?;
        sync_if_needed(&file, durability)
    }

    fn overwrite(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let (parent, name) = self.parent_and_name(path)?;
        let mut file = parent.open_with(name, no_follow_options().write(true))?.into_std();
        file.write_all(bytes)?;
        file.set_len(bytes.len() as u64)?;
        file.sync_all()
    }

    fn rename(&self, from: &Path, to: &Path, existing: Existing) -> io::Result<()> {
        let crosses_tree_boundary = self.outside(from).is_some() != self.outside(to).is_some();
        let from = self.parent_and_name(from)?;
        let to = self.parent_and_name(to)?;
        let renamed = match existing {
            Existing::Replace => from.0.rename(from.1, &to.0, to.1),
            Existing::Refuse | Existing::Swap => rename_with_flag(&from, &to, existing),
        };
        match renamed {
            Err(error) if crosses_tree_boundary && error.kind() == ErrorKind::CrossesDevices => {
                copy::move_by_copy((&from.0, from.1), (&to.0, to.1))
            }
            renamed => renamed,
        }
    }

    fn remove(&self, path: &Path, removal: Removal) -> io::Result<()> {
        let (parent, name) = self.parent_and_name(path)?;
        match removal {
            Removal::File => parent.remove_file(name),
            Removal::EmptyFolder => parent.remove_dir(name),
            Removal::Tree => parent.remove_dir_all(name),
        }
    }

    #[cfg(unix)]
    fn restrict_to_readers_of(&self, path: &Path, quoted: &Path) -> io::Result<()> {
        use std::os::unix::fs::{MetadataExt, PermissionsExt};
        // A journal outside the run is already private.
        if self.outside(path).is_some() {
            return Ok(());
        }
        let (parent, name) = self.parent_and_name(path)?;
        let file = parent.open_with(name, no_follow_options().read(true))?.into_std();
        let metadata = file.metadata()?;
        let on_the_way = quoted.ancestors().filter(|part| !part.as_os_str().is_empty());
        let sources = on_the_way.filter_map(|part| self.root.join(part).metadata().ok());
        let allowed = |source: std::fs::Metadata| match source.mode() {
            mode if mode & 0o004 != 0 => !0,
            mode if mode & 0o040 != 0 && source.gid() == metadata.gid() => !0o007,
            _ => !0o077,
        };
        let mode = sources.map(allowed).fold(metadata.mode(), |mode, allowed| mode & allowed);
        if mode != metadata.mode() {
            // Some filesystems do not support chmod.
            let _ = file.set_permissions(std::fs::Permissions::from_mode(mode));
        }
        Ok(())
    }

    #[cfg(not(unix))]
    fn restrict_to_readers_of(&self, _: &Path, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        if cfg!(windows) {
            return Ok(());
        }
        match self.folder(path)?.open(".")?.sync_all() {
            // Some network filesystems cannot sync a folder.
            Err(error) if is_unsupported(&error) => Ok(()),
            result => result,
        }
    }

    #[cfg(target_os = "linux")]
    fn sync_filesystem(&self, folder: &Path) -> io::Result<()> {
        Ok(rustix::fs::syncfs(self.folder(folder)?.open(".")?)?)
    }

    #[cfg(target_os = "linux")]
    fn lease(&self, file: &Path) -> io::Result<Option<Box<dyn super::Lease>>> {
        let (parent, name) = self.parent_and_name(file)?;
        super::lease::take(parent.open_with(name, no_follow_options().read(true))?.into_std())
    }

    fn size_of_tree(&self, path: &Path) -> u64 {
        let (root, path) = self.outside(path).unwrap_or((&self.root, path));
        let entries = WalkDir::new(root.join(path)).into_iter().flatten();
        entries.filter_map(|entry| entry.metadata().ok()).map(|entry| entry.len()).sum()
    }

    fn open_foreign_lock(&self, path: &Path) -> io::Result<Box<dyn FileLock>> {
        let is_folder = self.stat(path).is_ok_and(|stat| stat.stamp.kind == FileKind::Folder);
        let file = if is_folder {
            self.folder(path)?.open(".")?.into_std()
        } else {
            self.open_to_append(path, Access::Shared)?
        };
        Ok(Box::new(BothLocks(file)))
    }

    fn open_lock(&self, file: Option<&Path>) -> io::Result<Box<dyn FileLock>> {
        Ok(Box::new(match file {
            Some(file) => self.open_to_append(file, Access::Shared)?,
            None if cfg!(unix) => self.handle.open(".")?.into_std(),
            None => return Err(ErrorKind::Unsupported.into()),
        }))
    }
}

fn no_follow_options() -> OpenOptions {
    #[cfg_attr(not(unix), allow(unused_mut))]
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    cap_std::fs::OpenOptionsExt::custom_flags(
        &mut options,
        nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK,
    );
    options
}

fn sync_if_needed(file: &File, durability: Durability) -> io::Result<()> {
    if durability == Durability::Synced { file.sync_all() } else { Ok(()) }
}

#[cfg(unix)]
fn set_owner_and_mode(file: &File, parent: &Dir, access: Access) -> io::Result<()> {
    use std::os::unix::fs::{PermissionsExt, fchown};

    use super::stat::Ownership;
    let ownership = |stat: Stat| stat.ownership.expect("files have owners here");
    let current = ownership(file.metadata()?.into());
    let chown_to =
        |owner: Ownership| match (current.user, current.group) == (owner.user, owner.group) {
            true => Ok(()),
            false => fchown(file, Some(owner.user), Some(owner.group)),
        };
    if let Access::Like(like) = access {
        chown_to(ownership(like)).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot keep its owner: {error}"))
        })?;
        return file.set_permissions(std::fs::Permissions::from_mode(ownership(like).mode));
    }
    let folder = ownership(parent.dir_metadata()?.into());
    // Inherit the folder's owner, so that a repair by root locks nobody out.
    // Other users can change only the group, to one of their own.
    let _ = chown_to(folder).or_else(|_| chown_to(Ownership { user: current.user, ..folder }));
    let mode = match access {
        Access::Private if file.metadata()?.is_dir() => 0o700,
        Access::Private => 0o600,
        Access::Shared if file.metadata()?.is_dir() => folder.mode | 0o700,
        Access::Shared => folder.mode & 0o666 | 0o600,
        Access::Usual | Access::Like(_) => return Ok(()),
    };
    // Some filesystems do not support chmod.
    let _ = file.set_permissions(std::fs::Permissions::from_mode(mode));
    Ok(())
}

#[cfg(not(unix))]
fn set_owner_and_mode(_: &File, _: &Dir, _: Access) -> io::Result<()> {
    Ok(())
}

#[cfg(any(target_os = "linux", target_vendor = "apple"))]
fn rename_with_flag(
    from: &(Dir, &OsStr),
    to: &(Dir, &OsStr),
    existing: Existing,
) -> io::Result<()> {
    use rustix::fs::{RenameFlags, renameat_with};
    let flag =
        if existing == Existing::Swap { RenameFlags::EXCHANGE } else { RenameFlags::NOREPLACE };
    renameat_with(&from.0, from.1, &to.0, to.1, flag).map_err(|errno| match errno {
        rustix::io::Errno::NOTSUP => ErrorKind::Unsupported.into(),
        errno => errno.into(),
    })
}

#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
fn rename_with_flag(_: &(Dir, &OsStr), _: &(Dir, &OsStr), _: Existing) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

#[test]
#[cfg(unix)]
fn a_symlink_that_is_swapped_in_leads_nowhere_outside() {
    let scratch = tempfile::tempdir().unwrap();
    let top = scratch.path().canonicalize().unwrap();
    for folder in ["run/queue", "run/other", "outside"] {
        std::fs::create_dir_all(top.join(folder)).unwrap();
    }
    let handle = FolderHandle::open(&top.join("run"), None).unwrap();
    let item = Path::new("queue/item");
    handle.create_file(item, b"", Access::Usual, Durability::Cached).unwrap();
    std::fs::rename(top.join("run/queue/item"), top.join("outside/item")).unwrap();
    for (target, is_inside) in
        [("../outside".into(), false), (top.join("outside"), false), (top.join("run/other"), true)]
    {
        std::fs::remove_dir_all(top.join("run/queue")).unwrap();
        std::os::unix::fs::symlink(target, top.join("run/queue")).unwrap();
        assert!(
            handle.rename(item, "taken".as_ref(), Existing::Refuse).is_err()
                && handle.remove(item, Removal::File).is_err()
        );
        assert_eq!(
            handle.append_lines(item, b"a\n", Access::Usual, Durability::Cached).is_ok(),
            is_inside
        );
    }
    assert_eq!(std::fs::read(top.join("outside/item")).unwrap(), b"");
}

//! Mount tables: where a process sees each filesystem, and which mounts depend on a server.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, fs};

use super::names;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mount {
    /// As `major:minor`. On macOS, the mount point.
    pub device: String,
    /// The folder within the filesystem that appears at `point`.
    pub root: PathBuf,
    pub point: PathBuf,
    /// Whether the mount depends on a server or daemon, which may hang.
    pub may_hang: bool,
    /// Whether this is a pseudo-filesystem such as `/proc`.
    pub is_virtual: bool,
    pub is_tmpfs: bool,
}

/// Empty on Windows.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Mounts(Vec<Mount>);

/// One process's view of the filesystem.
#[derive(Debug, Clone)]
pub struct View {
    /// The path by which the doctor reaches the process's root folder. None if that is hidden.
    pub root: Option<PathBuf>,
    /// The root folder as it appears in the process's cwd and open-file links.
    pub prefix: PathBuf,
    pub mounts: Arc<Mounts>,
}

impl View {
    /// The view of a process that shares the doctor's root folder and mounts.
    pub fn plain(mounts: Arc<Mounts>) -> Self {
        Self { root: Some("/".into()), prefix: "/".into(), mounts }
    }

    pub fn is_plain(&self) -> bool {
        self.root.as_deref() == Some(Path::new("/"))
    }
}

const VIRTUAL_KINDS: [&str; 9] =
    ["autofs", "cgroup", "cgroup2", "debugfs", "devfs", "devpts", "proc", "sysfs", "tracefs"];

/// Whether a filesystem of this type depends on a server or a daemon.
pub(super) fn may_hang(kind: &str) -> bool {
    const KINDS: &[&str] = &[
        "9p",
        "acfs",
        "afs",
        "autofs",
        "beegfs",
        "ceph",
        "cifs",
        "coda",
        "fhgfs",
        "fuse",
        "gfs",
        "gpfs",
        "lustre",
        "ncpfs",
        "nfs",
        "ocfs2",
        "panfs",
        "prl_fs",
        "pvfs2",
        "smb",
        "vboxsf",
        "virtiofs",
        "vmhgfs",
        "vxfs",
        "wekafs",
        "AppleVirtIOFS",
        "afpfs",
        "ftp",
        "macfuse",
        "osxfuse",
        "webdav",
    ];
    KINDS.iter().any(|start| kind.starts_with(start)) && !["fusectl", "nfsd"].contains(&kind)
}

/// The kernel writes white space and backslashes as `\040` and the like.
fn unescaped(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut bytes = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at(piece.len().min(3));
        bytes.extend(
            str::from_utf8(digits).ok().and_then(|digits| u8::from_str_radix(digits, 8).ok()),
        );
        bytes.extend(rest);
    }
    names::from_bytes(&bytes).into()
}

impl Mounts {
    /// From the text of `/proc/PID/mountinfo`.
    pub fn parse(table: &[u8]) -> Self {
        let mounts = table.split(|byte| *byte == b'\n').filter_map(|line| {
            let fields: Vec<&[u8]> = line.split(|byte| *byte == b' ').collect();
            let kind = fields.iter().skip(6).skip_while(|field| **field != b"-").nth(1)?;
            Some(Mount {
                device: String::from_utf8_lossy(fields[2]).into(),
                root: unescaped(fields[3]),
                point: unescaped(fields[4]),
                may_hang: may_hang(&String::from_utf8_lossy(kind)),
                is_tmpfs: *kind == b"tmpfs",
                is_virtual: VIRTUAL_KINDS.iter().any(|name| name.as_bytes() == *kind),
            })
        });
        Self(mounts.collect())
    }

    /// From the mount point and the filesystem type of each.
    #[cfg(any(test, target_os = "macos"))]
    pub fn of_macos(mounts: impl IntoIterator<Item = (PathBuf, String)>) -> Self {
        let mut all = Vec::new();
        for (point, kind) in mounts {
            let mount = Mount {
                device: point.to_string_lossy().into(),
                root: "/".into(),
                may_hang: may_hang(&kind),
                is_virtual: VIRTUAL_KINDS.contains(&&*kind),
                is_tmpfs: false,
                point,
            };
            let point = names::without_data_volume(&mount.point);
            all.extend((point != mount.point).then(|| Mount { point, ..mount.clone() }));
            all.push(mount);
        }
        Self(all)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Mount> {
        self.0.iter()
    }

    /// The mount that contains `path`, which must be free of symlinks.
    pub fn holding(&self, path: &Path) -> Option<&Mount> {
        let above = self.iter().filter(|mount| path.starts_with(&mount.point));
        above.max_by_key(|mount| mount.point.as_os_str().len())
    }

    /// Translates `folder` from the mount table `ours` into this one.
    /// Returns each location with its mount.
    pub fn places_of(&self, folder: &Path, ours: &Self) -> Vec<(PathBuf, &Mount)> {
        let Some(home) = ours.holding(folder) else { return Vec::new() };
        let on_device = home.root.join(folder.strip_prefix(&home.point).unwrap_or(folder));
        let same_device = self.iter().filter(|mount| mount.device == home.device);
        let places = same_device.filter_map(|mount| {
            let place: PathBuf =
                mount.point.iter().chain(on_device.strip_prefix(&mount.root).ok()?).collect();
            // Another mount may shadow this location.
            (self.holding(&place) == Some(mount)).then_some((place, mount))
        });
        places.collect()
    }
}

/// This process's mounts. On Linux they are read again only after the kernel has reported a change.
pub(super) fn current() -> Arc<Mounts> {
    const POLL_INTERVAL: Duration = Duration::from_millis(50);
    static LAST: Mutex<Option<OwnMounts>> = Mutex::new(None);
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    last.take_if(|own| own.polled_at.elapsed() > POLL_INTERVAL && own.have_changed());
    last.get_or_insert_with(OwnMounts::read).mounts.clone()
}

struct OwnMounts {
    /// Opened before `mounts` were read, so that it signals every later change.
    table: Option<fs::File>,
    polled_at: Instant,
    mounts: Arc<Mounts>,
}

impl OwnMounts {
    fn read() -> Self {
        Self {
            table: fs::File::open("/proc/self/mountinfo").ok(),
            polled_at: Instant::now(),
            #[cfg(target_os = "macos")]
            mounts: Arc::new(Mounts::of_macos(super::macos::mounts())),
            #[cfg(not(target_os = "macos"))]
            mounts: Arc::new(read_mountinfo("self").unwrap_or_default()),
        }
    }

    fn have_changed(&mut self) -> bool {
        self.polled_at = Instant::now();
        self.table.as_ref().is_none_or(has_priority_event)
    }
}

#[cfg(unix)]
fn has_priority_event(file: &fs::File) -> bool {
    use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
    use std::os::fd::AsFd;

    poll(&mut [PollFd::new(file.as_fd(), PollFlags::POLLPRI)], PollTimeout::ZERO) != Ok(0)
}

#[cfg(not(unix))]
fn has_priority_event(_: &fs::File) -> bool {
    true
}

fn read_mountinfo(pid: impl fmt::Display) -> Option<Mounts> {
    Some(Mounts::parse(&fs::read(format!("/proc/{pid}/mountinfo")).ok()?))
}

pub(super) fn view(pid: u32) -> View {
    let ours = current();
    let root = format!("/proc/{pid}/root");
    let namespace = |pid: &str| fs::read_link(format!("/proc/{pid}/ns/mnt")).ok();
    let prefix = fs::read_link(&root).ok();
    if prefix.as_deref() == Some(Path::new("/")) && namespace(&pid.to_string()) == namespace("self")
    {
        return View::plain(ours);
    }
    // Another user's process hides its root folder, but not its mounts.
    match (read_mountinfo(pid), prefix) {
        (Some(mounts), Some(prefix)) => {
            View { root: Some(root.into()), prefix, mounts: Arc::new(mounts) }
        }
        (Some(mounts), None) if mounts != *ours => {
            View { root: None, prefix: "/".into(), mounts: Arc::new(mounts) }
        }
        _ => View::plain(ours),
    }
}

#[test]
fn a_folder_is_found_in_a_container_unless_another_mount_covers_it() {
    let ours = Mounts::parse(b"1 0 8:1 / / rw - ext4 a rw\n2 1 8:2 / /srv rw shared:1 - xfs b rw\n3 1 0:9 / /net rw - nfs4 c rw");
    let theirs = Mounts::parse(
        b"4 0 0:5 / / rw - overlay o rw\n5 4 8:2 /runs /my\\040data rw - xfs b rw\n6 4 8:2 / /srv rw - xfs b rw\n7 6 0:6 / /srv/runs rw - tmpfs t rw",
    );
    let places = theirs.places_of("/srv/runs/demo".as_ref(), &ours);
    assert_eq!(places.iter().map(|(place, _)| place).collect::<Vec<_>>(), ["/my data/demo"]);
    assert_eq!(
        ["/net/a", "/network"].map(|path| ours.holding(path.as_ref()).unwrap().may_hang),
        [true, false]
    );
}

#[test]
fn a_share_on_macos_is_a_mount_under_both_of_its_names() {
    let listed = [
        ("/", "apfs"),
        ("/System/Volumes/Data", "apfs"),
        ("/System/Volumes/Data/Users/a/nas", "smbfs"),
    ];
    let mounts = Mounts::of_macos(listed.map(|(point, kind)| (point.into(), kind.to_owned())));
    let paths = ["/Users/a/nas/x", "/System/Volumes/Data/Users/a/nas", "/Users/a/x"];
    assert_eq!(
        paths.map(|path| mounts.holding(path.as_ref()).unwrap().may_hang),
        [true, true, false]
    );
}

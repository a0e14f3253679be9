//! Free space and type of the filesystem that holds a folder.

use std::io;
use std::path::Path;

#[derive(Debug, Clone, Copy)]
pub struct Share {
    pub available: u64,
    pub total: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct DiskSpace {
    pub bytes: Share,
    /// A total of 0 means that the filesystem has no such limit.
    pub inodes: Share,
}

impl DiskSpace {
    /// Whether even small writes may fail.
    pub fn is_full(&self) -> bool {
        (self.bytes.total > 0 && self.bytes.available < 128 << 10)
            || (self.inodes.total > 0 && self.inodes.available < 16)
    }
}

pub fn disk_space(folder: &Path) -> io::Result<DiskSpace> {
    let space = fs4::statvfs(folder)?;
    let bytes = Share { available: space.available_space(), total: space.total_space() };
    Ok(DiskSpace { bytes, inodes: inodes(folder)? })
}

#[cfg(unix)]
#[allow(clippy::useless_conversion, reason = "the counts have 32 bits on macOS")]
fn inodes(folder: &Path) -> io::Result<Share> {
    let stats = nix::sys::statvfs::statvfs(folder)?;
    Ok(Share { available: stats.files_available().into(), total: stats.files().into() })
}

#[cfg(not(unix))]
fn inodes(_: &Path) -> io::Result<Share> {
    Ok(Share { available: 0, total: 0 })
}

/// The filesystem type, if other machines may write to it.
#[cfg(target_os = "linux")]
pub fn network_kind(folder: &Path) -> io::Result<Option<String>> {
    Ok(shared_kind(nix::sys::statfs::statfs(folder)?.filesystem_type().0 as u32))
}

#[cfg(target_os = "linux")]
fn shared_kind(magic: u32) -> Option<String> {
    const MAGIC_NUMBERS: &[(u32, &str)] = &[
        (0x6969, "NFS"),
        (0x517B, "SMB"),
        (0xFF53_4D42, "SMB"),
        (0xFE53_4D42, "SMB"),
        (0x00C3_6400, "Ceph"),
        (0x0BD0_0BD0, "Lustre"),
        (0x4750_4653, "GPFS"),
        (0x1983_0326, "BeeGFS"),
        (0x0116_1970, "GFS2"),
        (0x7461_636F, "OCFS2"),
        (0x5346_414F, "AFS"),
        (0x6B41_4653, "AFS"),
        (0x0102_1997, "9P"),
        (0x6163_6673, "ACFS"),
        (0x7375_7245, "Coda"),
        (0x0131_11A8, "IBRIX"),
        (0x564C, "NCP"),
        (0x2003_0528, "OrangeFS"),
        (0xAAD7_AAEA, "PanFS"),
        (0x7C7C_6673, "prl_fs"),
        (0xBEEF_DEAD, "StorNext"),
        (0x786F_4256, "vboxsf"),
        (0xBACB_ACBC, "vmhgfs"),
        (0xA501_FCF5, "VxFS"),
        // sshfs, GlusterFS, and the folders that a virtual machine shares with its host.
        (0x6573_5546, "FUSE"),
    ];
    let known = MAGIC_NUMBERS.iter().find(|(number, _)| *number == magic);
    known.map(|(_, name)| (*name).to_owned())
}

#[cfg(target_vendor = "apple")]
pub fn network_kind(folder: &Path) -> io::Result<Option<String>> {
    let stats = nix::sys::statfs::statfs(folder)?;
    let name = stats.filesystem_type_name();
    Ok(super::mounts::may_hang(name).then(|| name.to_owned()))
}

#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
pub fn network_kind(folder: &Path) -> io::Result<Option<String>> {
    use std::path::{Component, Prefix};
    let Some(Component::Prefix(prefix)) = folder.components().next() else {
        return Ok(None);
    };
    Ok(matches!(prefix.kind(), Prefix::UNC(..) | Prefix::VerbatimUNC(..)).then(|| "SMB".to_owned()))
}

#[test]
#[cfg(target_os = "linux")]
fn cluster_and_guest_filesystems_are_shared_and_ext4_is_not() {
    let kinds =
        [0xAAD7_AAEA, 0x786F_4256, 0x7C7C_6673, 0xBACB_ACBC, 0xA501_FCF5, 0xEF53].map(shared_kind);
    assert_eq!(
        kinds.map(Option::unwrap_or_default),
        ["PanFS", "vboxsf", "prl_fs", "vmhgfs", "VxFS", ""]
    );
}

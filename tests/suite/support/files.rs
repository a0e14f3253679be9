//! Trees of files, and their ages.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use walkdir::WalkDir;
use walkdir::os::unix::MetadataExt;

pub fn backdate(path: &Path, seconds: i64) {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap();
    let then = TimeSpec::new(now.as_secs() as i64 - seconds, now.subsec_nanos().into());
    utimensat(nix::fcntl::AT_FDCWD, path, &then, &then, UtimensatFlags::NoFollowSymlink).unwrap();
}

pub fn copy_tree(from: &Path, to: &Path) {
    for entry in WalkDir::new(from).into_iter().map(Result::unwrap) {
        let target = to.join(entry.path().strip_prefix(from).unwrap());
        if entry.file_type().is_dir() {
            fs::create_dir_all(target).unwrap();
        } else {
            fs::copy(entry.path(), &target).unwrap();
            backdate(&target, super::HOURS_AGO);
        }
    }
}

/// Every entry with its mode, and with the content of each small file.
pub fn tree(root: &Path) -> BTreeMap<PathBuf, (u32, Option<String>)> {
    let described = WalkDir::new(root).into_iter().map(Result::unwrap).map(|entry| {
        let metadata = entry.metadata().unwrap();
        let is_small_file = metadata.is_file() && metadata.len() < 1 << 20;
        let content =
            is_small_file.then(|| fs::read(entry.path()).unwrap().escape_ascii().to_string());
        (entry.path().strip_prefix(root).unwrap().to_owned(), (metadata.mode(), content))
    });
    described.collect()
}

/// The same without the doctor's own folder, for a call that may write to the journal.
pub fn pipeline_tree(root: &Path) -> BTreeMap<PathBuf, (u32, Option<String>)> {
    tree(root).into_iter().filter(|(path, _)| path.iter().all(|part| part != ".health")).collect()
}

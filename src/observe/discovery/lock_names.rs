//! The names that people give to locks and pid files.

use std::path::Path;

use crate::sys::{FileKind, Stat, Symlink, System};

/// A larger file is no lock.
pub(crate) const LARGEST_LOCK: u64 = 4 << 10;

/// A name that `may_be_a_lock` contains one of these.
pub(super) const MARKS: [&str; 6] = ["lock", "Lock", "LOCK", "mutex", ".lck", ".pid"];

/// The stems of the files in which package managers and build tools pin versions.
const PINNED_VERSIONS: &str = "cargo yarn package packages pnpm npm bun deno poetry uv pdm pipfile pylock pixi conda requirements gemfile gems \
    composer flake mix pubspec podfile cartfile renv chart dvc terraform gradle buildscript-gradle settings-gradle paket shard rebar \
    stack cabal berksfile policyfile brewfile devbox mise glide gopkg conan module buf lazy skills manifest";

fn pins_versions(name: &str) -> bool {
    let stem = name.trim_start_matches('.').split(['.', '-']).next().unwrap_or_default();
    name.contains("lock") && PINNED_VERSIONS.split_whitespace().any(|known| known == stem)
}

/// Whether the name says that this is a lock or a pid file.
pub(crate) fn is_lock_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let stem = [".json", ".d", ".txt"]
        .iter()
        .find_map(|extension| name.strip_suffix(extension))
        .unwrap_or(&name);
    let last_word = stem.rsplit(['.', '_', '-']).next().unwrap_or_default();
    ["lock", "lck", "lockdir", "lockfile", "mutex", "pid", "pidfile"].contains(&last_word)
        && !pins_versions(&name)
}

/// Also true if `lock` is another word of a name, unless the extension is that of source code, a page or a picture.
pub(super) fn may_be_a_lock(name: &str) -> bool {
    let lower = name.to_lowercase();
    let extension = lower.rsplit_once('.').map_or("", |(_, extension)| extension);
    let has_word = lower.split(|letter: char| !letter.is_alphabetic()).any(|word| word == "lock");
    let is_plain_data = ["", "txt", "json", "tmp", "file"].contains(&extension)
        || extension.starts_with(|first: char| first.is_ascii_digit());
    is_lock_name(name) || (has_word && is_plain_data && !pins_versions(&lower))
}

/// Whether an entry that `may_be_a_lock` by its name is one by its size and type too, and no file that git tracks.
pub(crate) fn looks_like_a_lock(system: &dyn System, path: &Path) -> bool {
    let is_small = |stat: Stat| match stat.stamp.kind {
        FileKind::Folder => {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'.'))
                && system.list_first(path, 4).is_ok_and(|entries| entries.len() < 4)
        }
        FileKind::File => {
            stat.size <= LARGEST_LOCK
                && stat
                    .ownership
                    .is_none_or(|ownership| stat.size == 0 || ownership.mode & 0o111 == 0)
        }
        FileKind::Symlink => !system.is(FileKind::File, path) && !system.is(FileKind::Folder, path),
        FileKind::Special => false,
    };
    system.stat(path, Symlink::Keep).is_ok_and(is_small)
        && system.is_tracked_by_git(path) != Ok(true)
}

#[test]
fn a_package_managers_file_is_no_lock() {
    for name in [
        "run.lock",
        ".lock",
        "LOCK",
        "state.json.lock.d",
        "a_lock",
        "lock.json",
        "w.pid",
        ".mutex",
        "lock.counts.txt",
    ] {
        assert!(may_be_a_lock(name) && MARKS.iter().any(|mark| name.contains(mark)), "{name}");
    }
    for name in [
        "Cargo.lock",
        "package-lock.json",
        ".package-lock.json",
        "pnpm-lock.yaml",
        "uv.lock",
        "lock.rs",
        "clock",
        "lock.svg",
        "block.txt",
    ] {
        assert!(!may_be_a_lock(name), "{name}");
    }
}

//! Finds out what git tracks by reading the index.
//! Running git could execute programs that the repository configures.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use super::read::MIB;
use super::{FileKind, Stamp, System, names};
use crate::base::{Error, ReadError, Unreadable, encoding};

const LARGEST_INDEX: u64 = 1024 * MIB;
const MOST_CACHED: usize = 16;

pub(super) fn is_tracked(system: &dyn System, path: &Path) -> Result<bool, Unreadable> {
    // Git tracks nothing inside `.git`, so stop searching there.
    for work_tree in path.ancestors().skip(1).take_while(|folder| !folder.ends_with(".git")) {
        let Some(index) = index_of(system, work_tree)? else { continue };
        let inside =
            path.strip_prefix(work_tree).unwrap_or(path).iter().map(|name| name.as_encoded_bytes());
        let inside = inside.collect::<Vec<_>>().join(&b'/');
        let is_in_sparse_folder = || {
            let mut folders = (0..inside.len()).filter(|end| inside[*end] == b'/');
            index.is_sparse()
                && folders.any(|end| index.entry_index_by_path(inside[..=end].into()).is_ok())
        };
        if index.entry_index_by_path(inside[..].into()).is_ok()
            || index.path_is_directory(inside[..].into())
            || is_in_sparse_folder()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// None if the folder is not a work tree, or has no index yet.
fn index_of(
    system: &dyn System,
    work_tree: &Path,
) -> Result<Option<Arc<gix_index::File>>, Unreadable> {
    type Cache = HashMap<PathBuf, (Stamp, Arc<gix_index::File>)>;
    static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);

    let mut git_folder = work_tree.join(".git");
    if !system.exists(&git_folder) {
        return Ok(None);
    }
    // In a linked work tree or a submodule, `.git` is a file that points to the git folder.
    if system.is(FileKind::File, &git_folder) {
        let pointer =
            system.bytes(&git_folder, 8 << 10).required().map_err(|cause| cause.at(&git_folder))?;
        let Some(target) = pointer.trim_ascii().strip_prefix(b"gitdir: ") else { return Ok(None) };
        git_folder = work_tree.join(names::from_bytes(target));
    }
    let path = git_folder.join("index");
    let Some(file) = system.regular_file(&path).optional().map_err(|cause| cause.at(&path))? else {
        return Ok(None);
    };
    let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, index)) = cache.get(&path).filter(|(stamp, _)| *stamp == file.stamp) {
        return Ok(Some(index.clone()));
    }
    if file.size > LARGEST_INDEX {
        return Err(ReadError::TooLarge(LARGEST_INDEX).at(path));
    }
    let options = gix_index::decode::Options {
        alloc_limit_bytes: Some(LARGEST_INDEX as usize),
        ..Default::default()
    };
    let index = Error::catching_panics(|| {
        gix_index::File::at(&path, hash_kind(system, &git_folder), false, options)
            .map_err(|error| Error::Failed(error.to_string()))
    });
    let index = Arc::new(index.map_err(|cause| ReadError::content(cause).at(&path))?);
    if cache.len() >= MOST_CACHED {
        cache.clear();
    }
    cache.insert(path, (file.stamp, index.clone()));
    Ok(Some(index))
}

/// Reads the hash algorithm from the config, since the index does not record it.
fn hash_kind(system: &dyn System, git_folder: &Path) -> gix_hash::Kind {
    let read = |path: PathBuf| {
        system
            .bytes(&path, MIB)
            .required()
            .map(|bytes| encoding::decode_lines(&bytes))
            .unwrap_or_default()
    };
    let config = read(git_folder.join(read(git_folder.join("commondir")).trim()).join("config"));
    let says_sha256 =
        |line: &str| line.replace([' ', '\t'], "").eq_ignore_ascii_case("objectformat=sha256");
    if config.lines().any(says_sha256) { gix_hash::Kind::Sha256 } else { gix_hash::Kind::Sha1 }
}

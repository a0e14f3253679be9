//! File names as bytes, since they need not be UTF-8.

use std::ffi::OsString;
use std::path::PathBuf;

pub fn find(text: &[u8], part: &[u8]) -> Option<usize> {
    let first = *part.first()?;
    (0..text.len()).find(|&at| text[at] == first && text[at..].starts_with(part))
}

#[cfg(unix)]
pub fn from_bytes(bytes: &[u8]) -> OsString {
    std::os::unix::ffi::OsStringExt::from_vec(bytes.to_vec())
}

#[cfg(not(unix))]
pub fn from_bytes(bytes: &[u8]) -> OsString {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// Strips the prefix `folder` from a Windows `path`, ignoring case, slash direction and a leading
/// `\\?\`.
pub fn below_on_windows(folder: &str, path: &str) -> Option<PathBuf> {
    let parts = |text: &str| -> Vec<String> {
        let plain = text.strip_prefix(r"\\?\UNC\").or(text.strip_prefix(r"\\?\")).unwrap_or(text);
        plain
            .split(['\\', '/'])
            .filter(|part| !matches!(*part, "" | "."))
            .map(str::to_owned)
            .collect()
    };
    let folder = parts(folder);
    let path = parts(path);
    let (start, rest) = path.split_at_checked(folder.len())?;
    let is_below =
        start.iter().zip(&folder).all(|(one, other)| one.to_lowercase() == other.to_lowercase());
    is_below.then(|| rest.iter().collect())
}

/// macOS shows `/System/Volumes/Data/Users` as `/Users` too, and that is the name that users give.
#[cfg(any(test, target_os = "macos"))]
pub(super) fn without_data_volume(path: &std::path::Path) -> std::path::PathBuf {
    let inside = path.strip_prefix("/System/Volumes/Data").ok();
    inside
        .filter(|inside| *inside != "")
        .map_or_else(|| path.to_owned(), |inside| std::path::Path::new("/").join(inside))
}

#[test]
fn windows_paths_match_in_any_spelling() {
    for (folder, path, expected) in [
        (r"\\?\C:\work\demo", r"C:\work\demo\", Some("")),
        (r"\\?\C:\work\demo", r"c:/Work/demo/topics/T1.md", Some("topics/T1.md")),
        (r"\\?\UNC\server\share\demo", r"\\server\share\demo\topics", Some("topics")),
        (r"\\?\C:\work\demo", r"C:\work\demo-2", None),
        (r"\\?\C:\work\demo", r"D:\work\demo", None),
    ] {
        assert_eq!(below_on_windows(folder, path), expected.map(PathBuf::from), "{path}");
    }
}

//! File names as bytes, since they need not be UTF-8.

use std::ffi::OsString;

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

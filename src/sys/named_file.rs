//! Reads a file that the operator named, such as a layout or a configuration.

use std::fmt;
use std::path::Path;

use super::read::MIB;
use super::real;
use crate::base::{Error, Invalid, ReadError, encoding, text};

const LARGEST_NAMED_FILE: u64 = MIB;

/// Reads and parses the file. Any failure is a usage error (exit 4) that names the file.
pub fn named_file<T>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, Invalid>,
) -> Result<T, Error> {
    let refuse =
        |cause: &dyn fmt::Display| Error::Usage(format!("{}: {cause}", text::of_path(path)));
    let content =
        real().bytes(path, LARGEST_NAMED_FILE).required().map_err(|cause| refuse(&cause))?;
    match encoding::decode_lines(&content) {
        text if text.trim().is_empty() => Err(refuse(&ReadError::Empty)),
        text => parse(&text).map_err(|fault| refuse(&fault)),
    }
}

//! Reads a stage that is a list: the lines of a text file, or a list or map in a JSON file.

use std::path::Path;

use super::state::once_written;
use crate::base::{Fact, ReadError, encoding, json, records::Records, text};
use crate::layout::{IdList, Queue};
use crate::sys::System;
use crate::sys::read::MIB;

const LARGEST_LIST: u64 = 32 * MIB;
const MOST_IDS: usize = 1_000_000;

/// The list's entries, one on each line.
pub(in crate::observe) fn read(
    system: &dyn System,
    root: &Path,
    list: &IdList<'_>,
) -> Fact<String> {
    let path = root.join(list.file);
    let read = || system.bytes(&path, LARGEST_LIST).and_then(|bytes| as_lines(bytes, list.field));
    once_written(system, &path, read)
}

pub(in crate::observe) fn as_lines(
    bytes: Vec<u8>,
    field: Option<&str>,
) -> Result<String, ReadError> {
    let content = match field {
        None => encoding::decode_lines(&bytes),
        Some(field) => members(bytes, field)?,
    };
    if entries(&content).nth(MOST_IDS).is_some() {
        return Err(ReadError::Content(format!("it has over {MOST_IDS} ids")));
    }
    Ok(content)
}

/// The texts and numbers of a list, or the keys of a map.
fn members(bytes: Vec<u8>, field: &str) -> Result<String, ReadError> {
    let is_a_map = json::written_field(&json::text_of(&bytes)?, field)?
        .ok_or_else(|| ReadError::Content(format!("it has no field `{field}`")))?
        .starts_with('{');
    let path = format!("{field}.*").try_into().map_err(ReadError::Content)?;
    let records = Records::parse(bytes, Some(&path), false)?;
    let is_nested = |index| records.text(index).starts_with(['{', '[']);
    if !records.has_container() || (!is_a_map && (0..records.len()).any(is_nested)) {
        return Err(ReadError::Content(format!("`{field}` is neither a list of ids nor a map")));
    }
    let entry = |index| {
        if is_a_map { records.label(index).into() } else { json::plain(records.text(index)) }
    };
    Ok(text::joined((0..records.len()).map(entry), "\n"))
}

pub(in crate::observe) fn entries(content: &str) -> impl Iterator<Item = &str> {
    content.lines().map(str::trim).filter(|entry| !entry.is_empty() && !entry.starts_with('#'))
}

/// An entry is an item's id, the name of its pending file, or a path that ends in that.
pub(in crate::observe) fn id_of<'a>(queue: &Queue, entry: &'a str) -> &'a [u8] {
    let Some(pending) = queue.pending.as_ref().and_then(|named| named.item_path.as_ref()) else {
        return entry.as_bytes();
    };
    let name = entry.trim_end_matches('/').rsplit('/').next().unwrap_or(entry).as_bytes();
    pending.id_in_name(name).unwrap_or(name)
}

//! Logs, read from either end in bounded memory.

use std::borrow::Cow;
use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::base::{ReadError, encoding, json, time};
use crate::sys::read::MIB;
use crate::sys::{Stat, System};

const CHUNK: u64 = MIB / 4;
const LONGEST_LINE: usize = MIB as usize;
const LONGEST_TAIL: u64 = 256 * MIB;

pub(crate) struct LogLine<'a> {
    pub text: Cow<'a, str>,
    /// The byte ranges of the keys and values, if the line is a JSON object.
    members: Option<Vec<(Range<usize>, Range<usize>)>>,
}

impl<'a> LogLine<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        // PowerShell appends lines as UTF-16. Stripping the BOM and the zero bytes makes them
        // readable.
        let text = if bytes.contains(&0) {
            let bytes: Vec<u8> =
                bytes.iter().copied().filter(|byte| !matches!(byte, 0 | 0xfe | 0xff)).collect();
            encoding::decode(bytes.trim_ascii()).into_owned().into()
        } else {
            encoding::decode(bytes.trim_ascii())
        };
        let mut members = Vec::new();
        let add = |key, value| members.push((json::place(&text, key), json::place(&text, value)));
        let is_json = text.starts_with('{')
            && text.ends_with('}')
            && json::for_each_member(&text, add).is_ok();
        Self { members: is_json.then_some(members), text }
    }

    /// The raw JSON text of a field.
    fn raw_field(&self, name: &str) -> Option<&str> {
        let is_wanted = |key: &Range<usize>| {
            json::string(&self.text[key.clone()]).is_some_and(|key| key == name)
        };
        let (_, value) = self.members.as_ref()?.iter().rfind(|(key, _)| is_wanted(key))?;
        Some(&self.text[value.clone()])
    }

    /// The value of a JSON field, if it is a non-empty string.
    pub fn string(&self, name: &str) -> Option<Cow<'_, str>> {
        json::string(self.raw_field(name)?).filter(|text| !text.is_empty())
    }

    /// Like `string`, but also returns other non-null values as JSON text.
    pub fn field(&self, name: &str) -> Option<Cow<'_, str>> {
        match self.raw_field(name)? {
            "null" => None,
            other if !other.starts_with('"') => Some(other.into()),
            _ => self.string(name),
        }
    }

    /// The time in the JSON `field`, or else the first timestamp in the text.
    pub fn time(&self, field: &str) -> Option<SystemTime> {
        let Some(raw) = self.raw_field(field) else { return time::first_in(&self.text) };
        match (json::string(raw), raw.parse::<f64>()) {
            (Some(text), _) => time::first_in(&text),
            (_, Ok(number)) => {
                let seconds = if number > 1e11 { number / 1000.0 } else { number };
                SystemTime::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
            }
            _ => time::first_in(&self.text),
        }
    }
}

/// Visits lines with their times, newest first, until `visit` breaks or a whole chunk is older than
/// `window`. A line without a plausible timestamp gets the latest time possible: that of the next
/// dated line, or the file's mtime. A missing log counts as empty.
pub(crate) fn backwards(
    system: &dyn System,
    path: &Path,
    time_field: &str,
    now: SystemTime,
    window: Duration,
    mut visit: impl FnMut(&LogLine, SystemTime) -> ControlFlow<()>,
) -> Result<(), ReadError> {
    let Some(file) = system.regular_file(path).optional()? else { return Ok(()) };
    let is_recent = |at: SystemTime| time::age(at, now) < window;
    let mut newest_possible = file.stamp.modified.min(now);
    chunks_backwards(system, path, &file, |lines| {
        let mut any_recent = false;
        for line in lines.map(LogLine::new) {
            let dated = line.time(time_field).filter(|at| *at <= now + time::CLOCK_TOLERANCE);
            newest_possible = dated.unwrap_or(newest_possible);
            any_recent |= is_recent(newest_possible);
            visit(&line, newest_possible)?;
        }
        if any_recent || is_recent(newest_possible) {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    })
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// The non-empty lines, last to first.
fn last_to_first(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut end = text.len();
    let starts =
        memchr::memchr2_iter(b'\n', b'\r', text).rev().map(|line_end| line_end + 1).chain([0]);
    let lines =
        starts.map(move |start| &text[start..std::mem::replace(&mut end, start.saturating_sub(1))]);
    lines.filter(|line| !line.is_empty())
}

/// Visits the lines of each chunk, newest first, until `visit` breaks.
pub(super) fn chunks_backwards(
    system: &dyn System,
    path: &Path,
    file: &Stat,
    mut visit: impl FnMut(&mut dyn Iterator<Item = &[u8]>) -> ControlFlow<()>,
) -> Result<(), ReadError> {
    let mut end = file.size;
    let mut partial_line = Vec::new();
    while end > 0 {
        if file.size - end >= LONGEST_TAIL {
            return Err(ReadError::Content(format!(
                "its recent lines take over {} MiB",
                LONGEST_TAIL / MIB
            )));
        }
        let start = end.saturating_sub(CHUNK);
        let mut chunk = system.part(path, file.stamp.id, start..end)?;
        chunk.append(&mut partial_line);
        let first = if start > 0 {
            memchr::memchr2(b'\n', b'\r', &chunk).unwrap_or(chunk.len())
        } else {
            0
        };
        partial_line.extend_from_slice(&chunk[..first.min(LONGEST_LINE)]);
        if visit(&mut last_to_first(&chunk[first..])).is_break() {
            break;
        }
        end = start;
    }
    Ok(())
}

/// Visits the lines from byte `offset` until `visit` breaks, and returns the offset to resume from.
/// An unterminated last line is left for later, unless it is complete JSON. A log that has shrunk
/// is read from the start.
pub(crate) fn forwards(
    system: &dyn System,
    path: &Path,
    offset: u64,
    mut visit: impl FnMut(&LogLine) -> ControlFlow<()>,
) -> Result<u64, ReadError> {
    let Some(file) = system.regular_file(path).optional()? else { return Ok(0) };
    let mut start = if offset > file.size { 0 } else { offset };
    let mut line = Vec::new();
    let mut read_to = start;
    while start < file.size {
        let chunk = system.part(path, file.stamp.id, start..file.size.min(start + CHUNK))?;
        for piece in chunk.split_inclusive(is_line_end) {
            start += piece.len() as u64;
            line.extend_from_slice(&piece[..piece.len().min(LONGEST_LINE - line.len())]);
            if piece.last().is_some_and(is_line_end) {
                read_to = start;
                if visit(&LogLine::new(&line)).is_break() {
                    return Ok(read_to);
                }
                line.clear();
            }
        }
    }
    let last = LogLine::new(&line);
    if last.members.is_some() {
        let _ = visit(&last);
        read_to = start;
    }
    Ok(read_to)
}

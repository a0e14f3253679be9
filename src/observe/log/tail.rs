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
    /// The places of its keys and values, if it is a JSON object.
    members: Option<Vec<(Range<usize>, Range<usize>)>>,
}

impl<'a> LogLine<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        // Without its mark and its zero bytes, a line that PowerShell added as UTF-16 reads like the rest.
        let text = match bytes.contains(&0) {
            true => {
                let bytes: Vec<u8> =
                    bytes.iter().copied().filter(|byte| !matches!(byte, 0 | 0xfe | 0xff)).collect();
                encoding::decode(bytes.trim_ascii()).into_owned().into()
            }
            false => encoding::decode(bytes.trim_ascii()),
        };
        let mut members = Vec::new();
        let add = |key, value| members.push((json::place(&text, key), json::place(&text, value)));
        let is_json = text.starts_with('{')
            && text.ends_with('}')
            && json::for_each_member(&text, add).is_ok();
        Self { members: is_json.then_some(members), text }
    }

    /// The field of a JSON line, as it is written.
    fn written(&self, name: &str) -> Option<&str> {
        let is_it = |key: &Range<usize>| {
            json::string(&self.text[key.clone()]).is_some_and(|key| key == name)
        };
        let (_, value) = self.members.as_ref()?.iter().rfind(|(key, _)| is_it(key))?;
        Some(&self.text[value.clone()])
    }

    /// A field of a JSON line that is a string, and not an empty one.
    pub fn string(&self, name: &str) -> Option<Cow<'_, str>> {
        json::string(self.written(name)?).filter(|text| !text.is_empty())
    }

    /// The same, or any other value but null as JSON.
    pub fn field(&self, name: &str) -> Option<Cow<'_, str>> {
        match self.written(name)? {
            "null" => None,
            other if !other.starts_with('"') => Some(other.into()),
            _ => self.string(name),
        }
    }

    /// From that field of a JSON line, or else the first time in the text.
    pub fn time(&self, field: &str) -> Option<SystemTime> {
        let Some(written) = self.written(field) else { return time::first_in(&self.text) };
        match (json::string(written), written.parse::<f64>()) {
            (Some(text), _) => time::first_in(&text),
            (_, Ok(number)) => {
                let seconds = if number > 1e11 { number / 1000.0 } else { number };
                SystemTime::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
            }
            _ => time::first_in(&self.text),
        }
    }
}

/// Visits lines with their times, newest first, until `visit` breaks or a whole chunk is older
/// than `window`. A line with no credible time of its own is as new as it can be: as the dated
/// line after it, or as the file. A missing log has no lines.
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

/// The lines that are not empty.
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
    let mut unfinished = Vec::new();
    while end > 0 {
        if file.size - end >= LONGEST_TAIL {
            return Err(ReadError::Content(format!(
                "its recent lines take over {} MiB",
                LONGEST_TAIL / MIB
            )));
        }
        let start = end.saturating_sub(CHUNK);
        let mut chunk = system.part(path, file.stamp.id, start..end)?;
        chunk.append(&mut unfinished);
        let first = if start > 0 {
            memchr::memchr2(b'\n', b'\r', &chunk).unwrap_or(chunk.len())
        } else {
            0
        };
        unfinished.extend_from_slice(&chunk[..first.min(LONGEST_LINE)]);
        if visit(&mut last_to_first(&chunk[first..])).is_break() {
            break;
        }
        end = start;
    }
    Ok(())
}

/// Visits the lines from byte `offset` on, until `visit` breaks, and returns where to go on later.
/// That is before a last line with no end, unless it is whole JSON. A log that has shrunk is read anew.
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
